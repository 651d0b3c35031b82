"""Carry out a job: choose its verb, and add its run to a series if it has a schedule."""

from dataclasses import replace

from swarmcluster.flows import series
from swarmcluster.flows.job import Job
from swarmcluster.flows.pipeline import StageRunner, check_plan, run_plan
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.record.permissions import permissions_for
from swarmcluster.flows.runtime.budget import Budget
from swarmcluster.flows.stages.stage import run_stage
from swarmcluster.flows.verbs import fit, predict, refit
from swarmcluster.storage.readers.locations import pinned
from swarmcluster.storage.store import runs
from swarmcluster.storage.store.runs import Generation


def carry_out(job: Job, runner: StageRunner = run_stage) -> Generation:
    """Fit or predict. A job with a `cron` line adds a dated run to the series at its output."""
    if job.cron is None:
        return run_plan(plan_job(job), runner)
    return series.add_run(
        job.output,
        lambda: run_plan(_next_in_series(job), runner),
        permissions_for(job.output, job.locations),
        is_prediction=job.model is not None,
        keep=job.keep,
    )


def dry_run(job: Job) -> Budget:
    """Make every check that `carry_out` makes before it starts, and write nothing."""
    runs.check_output(job.output, runs.RUN if job.cron is None else runs.SERIES)
    if job.cron is None:
        return check_plan(plan_job(job))
    series.check_kind(job.output, is_prediction=job.model is not None)
    return check_plan(_next_in_series(job))


def plan_job(job: Job) -> Plan:
    """Plan a prediction if the job names a `model`, a refit if a `previous` run, or else a fit."""
    job = job.model_copy(update={"inputs": pinned(job.inputs)})
    if job.model is not None:
        return predict.plan(job, job.model)
    return fit.plan(job) if job.previous is None else refit.plan(job, job.previous)


def _next_in_series(job: Job) -> Plan:
    """Plan a new dated run after the latest, or the rest of one that was interrupted."""
    if job.model is None and (latest := runs.published(job.output)) is not None:
        job = job.model_copy(update={"previous": Parts(latest).url})
    plan = plan_job(job)
    fresh = series.next_url(job.output)
    unfinished = series.dated_runs(job.output, whole=False)
    output = next((url for url in unfinished if runs.unfinished(url, plan.key())), fresh)
    return replace(plan, job=plan.job.model_copy(update={"output": output}))
