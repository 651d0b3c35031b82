"""Carry a job out: check it, hold its output, run the stages that are not done, and publish."""

import operator
import os
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.progress import in_stage, report
from swarmcluster.flows.job import Job
from swarmcluster.flows.plan import Plan, plan_job
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.record.permissions import permissions_for
from swarmcluster.flows.runtime import schedulers
from swarmcluster.flows.runtime.budget import Budget, budget_of, check_disk, check_memory
from swarmcluster.flows.runtime.dask_cluster import Cluster
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.stage_table import STAGES, run_stage, stages_of
from swarmcluster.flows.stages.ingest import measure_input
from swarmcluster.storage import files
from swarmcluster.storage.errors import DamageError, InputError, StoreError
from swarmcluster.storage.store import arrays, runs
from swarmcluster.storage.store.runs import Generation

StageRunner = Callable[[str, Plan, Generation], None]
"""`run_stage`, or something that calls it, such as a Prefect task."""


def carry_out(job: Job, runner: StageRunner = run_stage) -> Generation:
    """Fit or predict. A job with a `cron` line adds a dated run to the series at its output."""
    if job.cron is None:
        return run_plan(plan_job(job), runner)
    with runs.writing(job.output, runs.SERIES, permissions_for(job.output, job.inputs)) as series:
        plan = _next_in_series(job)
        run = run_plan(plan, runner)
        series.point_to(Parts(run).url.rpartition("/")[2])
        for url in _unfinished_in_series(job.output):
            files.remove(url)
        if job.keep is not None:
            files.flush(Parts(run).url)
            files.flush(job.output, only=[arrays.METADATA])
            _prune_series(job.output, Parts(run).url, job.keep)
        return run


def dry_run(job: Job) -> Budget:
    """Make every check that `carry_out` makes before it starts, and write nothing."""
    runs.check_output(job.output, runs.RUN if job.cron is None else runs.SERIES)
    plan = plan_job(job) if job.cron is None else _next_in_series(job)
    if _existing_run(plan) is None:
        files.check_writable(plan.job.output)
    with schedulers.given_cluster(job) as cluster:
        return _checked_budget(plan, cluster)


def run_plan(plan: Plan, runner: StageRunner = run_stage) -> Generation:
    """Run the stages that are not done yet, and return the published run."""
    job = plan.job
    if (done := _existing_run(plan)) is not None:
        runs.mend_root(job.output)
        log.info("%s already holds this run. --overwrite would do it again.", job.output)
        return done
    with schedulers.given_cluster(job) as cluster:
        budget = _checked_budget(plan, cluster)
        permissions = permissions_for(job.output, job.inputs, plan.model, plan.previous)
        with runs.writing(job.output, runs.RUN, permissions) as writer:
            if (done := _existing_run(plan)) is not None:  # another writer came first
                return done
            resumed = runs.unfinished(job.output, plan.key())
            generation = resumed or writer.begin(plan.record())
            if resumed:
                writer.enter(resumed)
            try:
                with schedulers.computing(budget, cluster, generation):
                    _run_stages(budget, cluster, generation, writer, runner)
            except (InputError, DataError):
                if resumed is None:  # bad input leaves the disk as it was
                    writer.drop(generation)
                raise
            except DamageError as error:
                if not error.url.startswith(generation.url):
                    raise
                writer.drop(generation)  # or every rerun would meet the same damage
                raise StoreError(f"{error} Run the command again to start afresh.") from error
            with in_stage("publish"):
                report("clearing the workspace", 0, 1)
                writer.publish(generation)
    return generation


def _run_stages(
    budget: Budget,
    cluster: Cluster | None,
    generation: Generation,
    writer: runs.Writer,
    runner: StageRunner,
) -> None:
    plan, finished = budget.work.plan, Parts(generation).record["stages"]
    if finished:
        log.info("Resuming after the stages that are finished: %s.", ", ".join(finished))
    for name in stages_of(plan):
        if name not in finished:
            writer.lease.check()
            if STAGES[name].grows_with_k:
                _check_for_clusters(
                    name, len(Parts(generation).numbering["numbers"]), budget, cluster
                )
            runner(name, plan, generation)


def _check_for_clusters(stage: str, k: int, budget: Budget, cluster: Cluster | None) -> None:
    """The first budget had to guess the number of clusters."""
    work = replace(budget.work, n_clusters=k)
    if any(map(operator.gt, cost := STAGES[stage].cost(work), budget.stages[stage])):
        sizes = None if cluster is None else cluster.sizes()
        try:
            check_memory(replace(budget, work=work, stages={stage: cost}), sizes)
        except InputError as error:
            raise StoreError(f"{k:,} clusters were found. {error} Finished work is kept.") from None


def _existing_run(plan: Plan) -> Generation | None:
    """The plan's run if the output holds it, or None if it may be written. Refuses another run."""
    output = plan.job.output
    runs.check_output(output)
    if plan.job.overwrite or (current := runs.published(output)) is None:
        return None
    try:
        if not plan.made(current):
            raise InputError(
                f"{output} holds a run of other input or settings. "
                "Pass --overwrite to replace it, or choose another output."
            )
        Parts(current).check_whole()
    except DamageError as error:
        raise StoreError(f"{error} Pass --overwrite to make the run again.") from error
    return current


def _checked_budget(plan: Plan, cluster: Cluster | None) -> Budget:
    work = measure_input(plan)
    costs = {name: STAGES[name].cost(work) for name in stages_of(plan)}
    budget = budget_of(work, costs, None if cluster is None else cluster.sizes())
    if runs.unfinished(plan.job.output, plan.key()) is None:  # else it has some of its room already
        check_disk(budget, plan.job.output)
    return budget


def _next_in_series(job: Job) -> Plan:
    """The plan for a new dated run after the latest, or for one that was interrupted."""
    if job.model is None and (latest := runs.published(job.output)) is not None:
        job = job.model_copy(update={"previous": Parts(latest).url})
    plan = plan_job(job)
    now = datetime.now(UTC)
    fresh = f"{job.output}/{now:%Y-%m-%dT%H%M%S}.{now.microsecond // 1000:03}Z.zarr"
    resumable = (u for u in _unfinished_in_series(job.output) if runs.unfinished(u, plan.key()))
    return replace(plan, job=plan.job.model_copy(update={"output": next(resumable, fresh)}))


def _unfinished_in_series(series: str) -> list[str]:
    return [url for url, is_whole in _runs_in_series(series).items() if not is_whole]


def _runs_in_series(series: str) -> dict[str, bool]:
    """Whether each dated run is whole, the oldest first."""
    dated = [f"{series}/{name}" for name in files.names(series) if runs.DATED.fullmatch(name)]
    roots = {url: runs.read_root(url) for url in dated}
    return {
        url: root["current"] is not None
        for url, root in roots.items()
        if root and root["swarmcluster"] == runs.RUN
    }


def _prune_series(series: str, latest: str, keep: int) -> None:
    """Leave the latest run and the `keep - 1` before it. A failure here does not undo the run."""
    older = [url for url, is_whole in _runs_in_series(series).items() if is_whole and url < latest]
    for url in older[::-1][keep - 1 :]:
        if os.path.islink(url):  # to a run that lies elsewhere
            continue
        try:
            with runs.writing(url) as writer:
                generation = runs.open_generation(url)
                writer.point_to(None)  # so that half of it is never taken for a run
                writer.drop(generation)
            files.remove(url)
        except StoreError as error:
            log.warning("The old run %s was not deleted. %s", url, error)
