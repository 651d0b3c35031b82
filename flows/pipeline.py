"""Carry a plan out: check it, hold its output, run the stages that are not done, and publish."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.progress import in_stage, report
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.record.permissions import permissions_for
from swarmcluster.flows.runtime import schedulers
from swarmcluster.flows.runtime.budget import Budget, budget_of, check_disk, check_memory
from swarmcluster.flows.runtime.dask_cluster import DaskCluster
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.stages.ingest import measure_input
from swarmcluster.flows.stages.stage import Stage, run_stage
from swarmcluster.flows.verbs.table import verb_module
from swarmcluster.storage import files
from swarmcluster.storage.errors import DamageError, InputError, StoreError
from swarmcluster.storage.store import runs
from swarmcluster.storage.store.runs import Generation

StageRunner = Callable[[Stage, Plan, Generation], None]
"""`run_stage`, or something that calls it, such as a Prefect task."""


def check_plan(plan: Plan) -> Budget:
    """Make every check that `run_plan` makes before it starts, and write nothing."""
    if _existing_run(plan) is None:
        files.check_writable(plan.job.output)
    with schedulers.given_cluster(plan.job) as cluster:
        return _checked_budget(plan, verb_module(plan.verb).stages(plan), cluster)


def run_plan(plan: Plan, runner: StageRunner = run_stage) -> Generation:
    """Run the stages that are not done yet, and return the published run."""
    job = plan.job
    if (done := _existing_run(plan)) is not None:
        runs.mend_root(job.output)
        log.info("%s already holds this run. --overwrite would do it again.", job.output)
        return done
    stages = verb_module(plan.verb).stages(plan)
    with schedulers.given_cluster(job) as cluster:
        budget = _checked_budget(plan, stages, cluster)
        permissions = permissions_for(job.output, job.locations, plan.model, plan.previous)
        with runs.writing(job.output, runs.RUN, permissions) as writer:
            if (done := _existing_run(plan)) is not None:  # another writer came first
                return done
            resumed = runs.unfinished(job.output, plan.key())
            generation = resumed or writer.begin(plan.record())
            if resumed:
                writer.enter(resumed)
            try:
                with schedulers.computing(budget, cluster, generation):
                    for stage in _still_to_do(stages, generation):
                        writer.lease.check()
                        if stage.grows_with_k:
                            _check_for_clusters(stage, generation, budget, cluster)
                        runner(stage, plan, generation)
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


def _still_to_do(stages: Sequence[Stage], generation: Generation) -> list[Stage]:
    """The stages that a generation has not finished. Tells the user of those that it has."""
    if finished := Parts(generation).record["stages"]:
        log.info("Resuming after the stages that are finished: %s.", ", ".join(finished))
    return [stage for stage in stages if stage.name not in finished]


def _check_for_clusters(
    stage: Stage, generation: Generation, budget: Budget, cluster: DaskCluster | None
) -> None:
    """Check a stage's memory again, now that the number of clusters is known and not guessed."""
    k = len(Parts(generation).numbering["numbers"])
    work = replace(budget.work, n_clusters=k)
    if any(map(operator.gt, cost := stage.cost(work), budget.stages[stage.name])):
        sizes = None if cluster is None else cluster.sizes()
        try:
            check_memory(replace(budget, work=work, stages={stage.name: cost}), sizes)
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
                f"{output} holds a run of other input or settings, or of a much earlier version. "
                "Pass --overwrite to replace it, or choose another output."
            )
        Parts(current).check_whole()
    except DamageError as error:
        raise StoreError(f"{error} Pass --overwrite to make the run again.") from error
    return current


def _checked_budget(plan: Plan, stages: Sequence[Stage], cluster: DaskCluster | None) -> Budget:
    """Estimate each stage's memory and disk, and raise InputError if the machines lack them."""
    work = measure_input(plan)
    costs = {stage.name: stage.cost(work) for stage in stages}
    budget = budget_of(work, costs, None if cluster is None else cluster.sizes())
    if runs.unfinished(plan.job.output, plan.key()) is None:  # else it has some of its room already
        check_disk(budget.disk, plan.job.output)
    return budget
