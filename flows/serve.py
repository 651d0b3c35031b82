"""Run jobs on their schedules through a Prefect server."""

import os
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from swarmcluster.flows.job import Job
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.scheduled.settings import api_url, switch_off_analytics
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.store import runs

# Prefect doubles its pause from 2 s, so a request outlasts 8 minutes without a server, not one.
_API_RETRIES = "8"


def serve_jobs(jobs: Sequence[Job]) -> None:
    """Make a deployment of each job, and start its runs as they fall due, until interrupted."""
    for job in jobs:
        if job.cron is None:
            raise InputError(f'The job {job.name} needs a schedule, such as cron = "0 2 * * *".')
        for setting in ("name", "output"):
            if sum(getattr(other, setting) == getattr(job, setting) for other in jobs) > 1:
                raise InputError(f"Two jobs have the {setting} {getattr(job, setting)}.")
        job.check_params()
        runs.check_output(job.output, runs.SERIES)
    switch_off_analytics()
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", _API_RETRIES)
    deployments = [_deployment(job) for job in jobs]
    _check_api()
    from prefect import serve

    for job in jobs:
        log.info("Serving %s at %r (%s), into %s.", job.name, job.cron, job.timezone, job.output)
    # One process a job, and one more for the runs that will find their series in use.
    serve(*deployments, limit=len(jobs) + 1, print_starting_message=False)


def run_as_flow(job: Job) -> str:
    """Carry a job out now, through the configured API, and return where the run is."""
    _check_api()
    import httpx

    from swarmcluster.flows.prefect_flows import flow_for

    try:
        return str(flow_for(job)(job))
    except httpx.TransportError as error:
        raise StoreError(
            f"The Prefect API has stopped answering: {error}. Finished work is kept: run the same "
            "command again."
        ) from error
    except httpx.HTTPStatusError as error:
        raise _refusal(error.response) from error


def _check_api() -> None:
    """Raise unless a Prefect API is configured, answers, and lets this user in."""
    if api_url() is None:
        raise InputError(
            "Schedules need a Prefect server. Start one with `prefect server start`, and set "
            "PREFECT_API_URL=http://127.0.0.1:4200/api."
        )
    switch_off_analytics()
    import httpx
    from prefect import get_client

    with get_client(sync_client=True) as client:
        try:
            if (fault := client.api_healthcheck()) is not None:
                raise fault
            client.read_flows(limit=1)  # a server lets anyone check its health
        except httpx.HTTPStatusError as error:
            raise _refusal(error.response) from error
        except Exception as error:  # of the network, or of a server that is not Prefect's
            raise StoreError(
                f"The Prefect API that is configured does not answer: {error}. Start it, or set "
                "PREFECT_API_URL to nothing to run without Prefect."
            ) from error


def _refusal(response: Any) -> StoreError:
    """The error for an answer of the API that is no success."""
    if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        advice = "Set valid credentials in PREFECT_API_AUTH_STRING, or PREFECT_API_KEY for Cloud"
    else:
        advice = "Check that PREFECT_API_URL is the API's address, which often ends in /api"
    return StoreError(
        f"The Prefect API that is configured answers {response.status_code} "
        f"{response.reason_phrase}. {advice}, or set PREFECT_API_URL to nothing to run without "
        "Prefect."
    )


def _deployment(job: Job) -> Any:
    """The Prefect deployment that runs a job on its schedule, or an InputError."""
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.types.entrypoint import EntrypointType
    from pydantic import ValidationError

    from swarmcluster.flows.prefect_flows import flow_for

    try:
        return flow_for(job).to_deployment(
            name=job.name or job.method,
            schedules=[CronSchedule(cron=job.cron or "", timezone=job.timezone)],
            parameters={"job": job.model_dump(mode="json", exclude_defaults=True)},
            # The series' lease keeps runs apart. Prefect's limit would too, but a server that
            # restarts forgets who holds it, and then ends the run.
            concurrency_limit=None,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"The job {job.name} has a bad {fault['loc'][0]}: {cause}") from None
