"""Carry out a job: choose its verb, and add its run to a series if it has a schedule."""

import os
from dataclasses import replace
from datetime import UTC, datetime

from swarmcluster.flows.job import Job
from swarmcluster.flows.pipeline import StageRunner, check_plan, run_plan
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.record.permissions import permissions_for
from swarmcluster.flows.runtime.budget import Budget
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.stages.stage import run_stage
from swarmcluster.flows.verbs import fit, predict, refit
from swarmcluster.storage import files
from swarmcluster.storage.errors import StoreError
from swarmcluster.storage.store import arrays, runs
from swarmcluster.storage.store.runs import Generation


def carry_out(job: Job, runner: StageRunner = run_stage) -> Generation:
    """Fit or predict. A job with a `cron` line adds a dated run to the series at its output."""
    if job.cron is None:
        return run_plan(plan_job(job), runner)
    with runs.writing(job.output, runs.SERIES, permissions_for(job.output, job.inputs)) as series:
        run = run_plan(_next_in_series(job), runner)
        url = Parts(run).url
        series.point_to(url.rpartition("/")[2])
        for unfinished in _dated_runs(job.output, whole=False):
            files.remove(unfinished)
        if job.keep is not None:
            files.flush(url)
            files.flush(job.output, only=[arrays.METADATA])
            _prune_series(job.output, url, job.keep)
        return run


def dry_run(job: Job) -> Budget:
    """Make every check that `carry_out` makes before it starts, and write nothing."""
    runs.check_output(job.output, runs.RUN if job.cron is None else runs.SERIES)
    return check_plan(plan_job(job) if job.cron is None else _next_in_series(job))


def plan_job(job: Job) -> Plan:
    """Plan a prediction if the job names a `model`, a refit if a `previous` run, or else a fit."""
    if job.model is not None:
        return predict.plan(job, job.model)
    return fit.plan(job) if job.previous is None else refit.plan(job, job.previous)


def _next_in_series(job: Job) -> Plan:
    """Plan a new dated run after the latest, or the rest of one that was interrupted."""
    if job.model is None and (latest := runs.published(job.output)) is not None:
        job = job.model_copy(update={"previous": Parts(latest).url})
    plan = plan_job(job)
    now = datetime.now(UTC)
    fresh = f"{job.output}/{now:%Y-%m-%dT%H%M%S}.{now.microsecond // 1000:03}Z.zarr"
    unfinished = _dated_runs(job.output, whole=False)
    output = next((url for url in unfinished if runs.unfinished(url, plan.key())), fresh)
    return replace(plan, job=plan.job.model_copy(update={"output": output}))


def _dated_runs(series: str, *, whole: bool) -> list[str]:
    """The URLs of a series' whole runs, or of its unfinished ones, the oldest first."""
    dated = [f"{series}/{name}" for name in files.names(series) if runs.DATED.fullmatch(name)]
    roots = {url: runs.read_root(url) for url in dated}
    return [
        url
        for url, root in roots.items()
        if root and root["swarmcluster"] == runs.RUN and (root["current"] is not None) == whole
    ]


def _prune_series(series: str, latest: str, keep: int) -> None:
    """Delete all but the latest run and the `keep - 1` before it. A failure is only a warning."""
    older = [url for url in _dated_runs(series, whole=True) if url < latest]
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
