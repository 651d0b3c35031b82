"""Where a job's tasks run: threads, worker processes, or a cluster that someone else started."""

import importlib.metadata
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
import numba.core.event
import numpy as np

from swarmcluster.clustering.core.tasks import active_client
from swarmcluster.flows.job import Job
from swarmcluster.flows.resources.notices import log
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.store.runs import Generation

_WAIT_FOR_WORKERS = 600  # seconds: a batch queue or an autoscaler may be slow to supply the first
_COMPILING = "swarmcluster-compiling"
_LOCAL_SETTINGS = {
    # Tasks keep their data in the store. A worker that paused would have nothing to spill, and
    # would never go on.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": 1.0,  # the budget plans up to the limit itself
    "distributed.worker.profile.enabled": False,
    # Dask's own 64 kB has every block faulted in afresh, which costs more than reading it.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**24,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**23 + 2**16,
}


@contextmanager
def given_cluster(job: Job) -> Iterator[Any]:
    """The checked client of the job's address or of the caller; None if the job runs here."""
    if job.scheduler in ("threads", "processes"):
        yield None
        return
    with ExitStack() as stack:
        client = active_client() if job.scheduler is None else stack.enter_context(_connect(job))
        if client is not None:
            _check_versions(client)
        yield client


def _connect(job: Job) -> Any:
    from distributed import Client

    try:
        return Client(job.scheduler)  # TLS and time-outs come from Dask's own settings
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {job.scheduler}: {error}") from error


def _check_versions(client: Any) -> None:
    if not client.nthreads():
        log.info("Waiting for the cluster's first worker.")
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
        except TimeoutError:
            raise InputError(f"The cluster got no worker in {_WAIT_FOR_WORKERS} s.") from None
    # A function of the standard library, which a worker without this package can run too.
    version, name = importlib.metadata.version, "swarmcluster"
    found = client.run(version, name, on_error="return")
    try:
        found["the scheduler"] = client.run_on_scheduler(version, name)
    except ImportError as error:
        found["the scheduler"] = error
    for place, theirs in found.items():
        if theirs != version(name):
            has = f"version {theirs}" if isinstance(theirs, str) else "none"
            raise InputError(
                f"The cluster needs swarmcluster {version(name)} everywhere, but {place} has {has}."
            )


def worker_sizes(client: Any) -> list[tuple[int, int | None]]:
    """Each worker's threads and memory limit."""
    return list(client.run(_size).values())


def _size(dask_worker: Any) -> tuple[int, int | None]:
    return dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit


def check_store_access(client: Any, generation: Generation) -> None:
    """Raise InputError unless every worker can read and write the store."""
    for worker, outcome in client.run(_read_and_write, generation, on_error="return").items():
        if isinstance(outcome, InputError | StoreError):
            raise InputError(
                f"The worker {worker} cannot reach the output, which must be on a shared disk or "
                f"in an object store whose credentials the workers have. {outcome}"
            )


def _read_and_write(generation: Generation) -> None:
    generation.record()
    generation.workspace().write("access", 0, np.zeros(1))


@contextmanager
def computing(job: Job, client: Any, workers: int) -> Iterator[None]:
    """Send the tasks inside to `client`, or else to so many threads or processes started here."""
    with ExitStack() as stack:
        compiling = _CompilerWatch(_announce_compiling)
        stack.enter_context(numba.core.event.install_listener("numba:compile", compiling))
        if client is None and job.scheduler == "processes":
            client = stack.enter_context(_local_processes(workers, job.memory_limit))
            client.subscribe_topic(_COMPILING, compiling.on_start)
            client.run(_watch_compiler)
            from swarmcluster.storage.store.cache import limit_cache

            client.run(limit_cache, 2**29)
            limit_cache(2**27)  # TMP
        if client is None:
            # A pool of our own, so that no task is still writing when a failed attempt is deleted.
            pool = stack.enter_context(ThreadPoolExecutor(workers))
            stack.enter_context(dask.config.set(scheduler="threads", pool=pool))
        else:
            stack.enter_context(_explaining_lost_workers())
        yield


@contextmanager
def _local_processes(workers: int, memory_limit: int | None) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    with (
        dask.config.set(_LOCAL_SETTINGS),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,  # a task's error is raised here, and reported once
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def _explaining_lost_workers() -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise StoreError(
            "Every worker that took one of the tasks died, most likely for lack of memory. "
            "Finished work is kept: give the workers more, and run the same command again."
        ) from error


class _CompilerWatch(numba.core.event.Listener):  # type: ignore[misc]
    """Calls a function the first time that a kernel is not found in numba's cache."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._calls = iter([call])

    def on_start(self, event: Any) -> None:
        for call in self._calls:
            call()

    def on_end(self, event: Any) -> None:
        """Required of a listener."""


def _announce_compiling() -> None:
    log.info("Compiling kernels for this machine. They are cached, so later runs start faster.")


def _watch_compiler(dask_worker: Any) -> None:
    watch = _CompilerWatch(lambda: dask_worker.log_event(_COMPILING, None))
    numba.core.event.register("numba:compile", watch)
