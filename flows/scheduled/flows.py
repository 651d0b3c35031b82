"""The stages as Prefect tasks. Only paths and settings pass through Prefect, and none is cached."""

import logging
import time
from typing import Any

from swarmcluster.flows.scheduled.settings import switch_off_analytics

switch_off_analytics()

# ruff: noqa: E402
from prefect import flow, get_run_logger, task
from prefect.artifacts import (
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.progress import Progress, watched_by
from swarmcluster.flows.job import Job
from swarmcluster.flows.pipeline import carry_out
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.resources.notices import log
from swarmcluster.flows.results.summary import metric_rows
from swarmcluster.flows.run import Run
from swarmcluster.flows.stages import run_stage
from swarmcluster.storage.errors import DamageError, InputError
from swarmcluster.storage.store.runs import Generation

RETRY_DELAYS = [5.0, 30.0, 120.0]  # seconds
_UPDATE_EVERY = 5.0  # seconds between updates of a progress bar, each a request to the API


@flow(name="cluster", persist_result=False)
def cluster_flow(job: Job) -> str:
    """Cluster a job's input, and return where the run is."""
    if job.model is not None:
        raise InputError("This job names a model, so it belongs to predict_flow.")
    return _run(job)


@flow(name="predict", persist_result=False)
def predict_flow(job: Job) -> str:
    """Apply the run that the job names as its `model`, and return where the new run is."""
    if job.model is None:
        raise InputError("A prediction needs `model`, the run to apply.")
    return _run(job)


def flow_for(job: Job) -> Any:
    """The flow that carries a job out."""
    return cluster_flow if job.model is None else predict_flow


def _run(job: Job) -> str:
    handler = _ToPrefect()
    log.setLevel(log.level or logging.INFO)
    log.addHandler(handler)
    try:
        run = Run(carry_out(job, _as_task))
    finally:
        log.removeHandler(handler)
    for notice in run.notices:
        get_run_logger().warning("%s", notice)
    table = [{"metric": name, "value": value} for name, value in metric_rows(run)]
    create_table_artifact(table, key="swarmcluster-metrics")
    return run.url


def _as_task(name: str, plan: Plan, generation: Generation) -> None:
    _stage.with_options(name=name, retry_delay_seconds=RETRY_DELAYS)(name, plan, generation)


def _should_retry(_task: Any, _task_run: Any, state: Any) -> bool:
    return not isinstance(state.data, InputError | DataError | DamageError)


@task(
    retries=len(RETRY_DELAYS),
    retry_condition_fn=_should_retry,
    cache_policy=NO_CACHE,
    persist_result=False,
)
def _stage(name: str, plan: Plan, generation: Generation) -> None:
    artifact: Any = create_progress_artifact(0.0, description=name)
    due = time.monotonic() + _UPDATE_EVERY

    def show(progress: Progress) -> None:
        nonlocal due
        stage, step, done, total = progress
        if time.monotonic() > due:
            description = f"{stage}: {step}, {done:,} of {total:,}"
            update_progress_artifact(artifact, 100 * done / max(total, 1), description)
            due = time.monotonic() + _UPDATE_EVERY

    with watched_by(show):
        run_stage(name, plan, generation)
    update_progress_artifact(artifact, 100.0, name)


class _ToPrefect(logging.Handler):
    """Shows our notices in the flow run's log."""

    def __init__(self) -> None:
        super().__init__()
        self._logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.log(record.levelno, "%s", record.getMessage())
