"""The stages as Prefect tasks. Only paths and settings pass through Prefect, and none is cached."""

import logging
from typing import Any, cast

from swarmcluster.flows.scheduled.settings import switch_off_analytics

switch_off_analytics()

# ruff: noqa: E402
import httpx
from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import Failed

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.flows.dispatch import carry_out
from swarmcluster.flows.job import Job
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.run import Run
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.scheduled import failures
from swarmcluster.flows.scheduled.artifacts import artifact_tables, nameable_columns
from swarmcluster.flows.scheduled.progress import progress_bar
from swarmcluster.flows.stages.stage import Stage, run_stage
from swarmcluster.storage.errors import DamageError, InputError, NoWorkerError
from swarmcluster.storage.store.runs import Generation

RETRY_DELAYS = [5.0, 30.0, 120.0]  # seconds


@flow(name="cluster", persist_result=False)
def cluster_flow(job: Job) -> str:
    """Cluster a job's input as a Prefect flow, with a task for each stage.

    Parameters
    ----------
    job : Job
        What to cluster. With a `cron` line, the run is added to the series at its output.

    Returns
    -------
    str
        Where the run is.

    Examples
    --------
    >>> from swarmcluster.flows import cluster_flow
    >>> cluster_flow.name, list(cluster_flow.parameters.properties)
    ('cluster', ['job'])
    """
    if job.model is not None:
        raise InputError("This job names a model, so it belongs to predict_flow.")
    return _run(job)


@flow(name="predict", persist_result=False)
def predict_flow(job: Job) -> str:
    """Give a job's input the clusters of a stored run, as a Prefect flow.

    Parameters
    ----------
    job : Job
        The input and output, and as its `model` the run to apply.

    Returns
    -------
    str
        Where the new run is.

    Examples
    --------
    >>> from swarmcluster.flows import predict_flow
    >>> predict_flow.name, list(predict_flow.parameters.properties)
    ('predict', ['job'])
    """
    if job.model is None:
        raise InputError("A prediction needs `model`, the run to apply.")
    return _run(job)


def flow_for(job: Job) -> Any:
    """The flow that carries a job out."""
    return cluster_flow if job.model is None else predict_flow


def _run(job: Job) -> str:
    """Carry a job out in a flow, send its notices and metrics to Prefect, and return its URL."""
    handler = _ToPrefect()
    log.setLevel(log.level or logging.INFO)
    log.addHandler(handler)
    failures.leave_out_tracebacks()
    try:
        run = Run(carry_out(job, _as_task))
    except failures.FOR_THE_USER as error:
        return cast(str, failures.final_state(error))  # Prefect raises its error to the caller
    finally:
        log.removeHandler(handler)
    columns = nameable_columns(run)
    for notice in run.notices:
        get_run_logger().warning("%s", failures.without_values(notice, columns))
    try:
        for name, table in artifact_tables(run).items():
            create_table_artifact(table, key=f"swarmcluster-{name}")
    except httpx.HTTPError as error:
        log.warning("The metrics did not reach Prefect: %s", error)
    return run.url


def _as_task(stage: Stage, plan: Plan, generation: Generation) -> None:
    """Run one stage as a Prefect task, which is retried if its fault may pass."""
    refusals: list[Exception] = []

    def work() -> Any:
        """Run the stage. Bad input fails the task without a retry."""
        try:
            with progress_bar(stage.name):
                run_stage(stage, plan, generation)
        except (InputError, DataError) as error:
            refusals.append(error)  # past Prefect, which would record its text
            return Failed(message="The input was refused.")
        return None

    task(
        name=stage.name,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_should_retry,
        cache_policy=NO_CACHE,
        persist_result=False,
    )(work)()
    for error in refusals:
        raise error


def _should_retry(_task: Any, _task_run: Any, state: Any) -> bool:
    """Whether a failed task is worth another try: not after damage, or a long lack of workers."""
    error = state.data
    return isinstance(error, Exception) and not isinstance(error, DamageError | NoWorkerError)


class _ToPrefect(logging.Handler):
    """Shows our notices in the flow run's log."""

    def __init__(self) -> None:
        super().__init__()
        self._logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        """Pass one notice on to Prefect."""
        self._logger.log(record.levelno, "%s", record.getMessage())
