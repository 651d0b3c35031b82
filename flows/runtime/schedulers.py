"""Where a job's tasks run: threads, worker processes, or a cluster that someone else started."""

import asyncio
import gc
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
import numba.core.event
from dask.system import CPU_COUNT

from swarmcluster.clustering.core.tasks import active_client, running_on
from swarmcluster.flows.job import Job
from swarmcluster.flows.runtime.allocator import OBJECTS_BETWEEN_COLLECTIONS
from swarmcluster.flows.runtime.budget import Budget, cache_room
from swarmcluster.flows.runtime.dask_cluster import DaskCluster
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.runtime.worker_setup import setting_up_workers
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store.cache import limit_cache
from swarmcluster.storage.store.runs import Generation

_COMPILING = "swarmcluster-compiling"
_LOCAL_SETTINGS = {
    # Tasks keep their data in the store. A worker that paused would have nothing to spill, and
    # would never go on.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": 1.0,  # the budget plans up to the limit itself
    "distributed.worker.profile.enabled": False,
}

_one_job_at_a_time = threading.Lock()  # for what the jobs of a process share
_cache_sizes: list[int] = []  # one for each job under way


@contextmanager
def given_cluster(job: Job) -> Iterator[DaskCluster | None]:
    """The checked cluster of the job's address or of the caller; None if the job runs here."""
    with ExitStack() as stack:
        if job.scheduler in (None, "threads", "processes"):
            client = None if job.scheduler else active_client()
        else:
            client = stack.enter_context(_connect(job))
        yield client and stack.enter_context(DaskCluster(client, job.wait_for_workers).checked())


def _connect(job: Job) -> Any:
    """Connect to the scheduler at the job's address, or raise InputError."""
    from distributed import Client

    logging.getLogger("distributed.client").addFilter(_is_not_our_hanging_up)
    try:
        # TLS and time-outs come from Dask's own settings.
        return Client(job.scheduler, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {job.scheduler}: {error}") from error


def _is_not_our_hanging_up(record: logging.LogRecord) -> bool:
    """Filter out the traceback that a client logs if it is closed while it seeks its scheduler."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


@contextmanager
def computing(
    budget: Budget, cluster: DaskCluster | None, generation: Generation
) -> Iterator[None]:
    """Send the tasks inside to `cluster`, or else to threads or processes started here."""
    job, starts_here = budget.work.plan.job, cluster is None
    share = 1.0 if budget.shared else 1 / (min(budget.workers, CPU_COUNT) + 1)
    with ExitStack() as stack:
        compiling = _CompilerWatch(_announce_compiling)
        stack.enter_context(numba.core.event.install_listener("numba:compile", compiling))
        if not files.is_local(generation.url):  # a disk has the system's own cache
            estimate = max(map(budget.driver_memory, budget.stages))
            stack.enter_context(_caching(cache_room(estimate, job.memory_limit, share)))
        if cluster is None and job.scheduler == "processes":
            client = stack.enter_context(_local_processes(budget.workers, job.memory_limit))
            client.subscribe_topic(_COMPILING, compiling.on_start)
            client.run(gc.set_threshold, OBJECTS_BETWEEN_COLLECTIONS)
            client.run(_watch_compiler)  # which loads the libraries
            client.run(gc.freeze)
            cluster = DaskCluster(client, job.wait_for_workers)
        if cluster is None:
            # A pool of our own, so that no task is still writing when a failed attempt is deleted.
            stack.enter_context(running_on(stack.enter_context(ThreadPoolExecutor(budget.workers))))
        else:
            each = 1 / (budget.workers + 1) if starts_here else None
            guard = stack.enter_context(setting_up_workers(cluster, budget, generation, each))
            stack.enter_context(running_on(cluster, guard))
        yield


@contextmanager
def _caching(n_bytes: int) -> Iterator[None]:
    """Limit this process's cache of chunks meanwhile. Of several jobs, the lowest limit holds."""
    try:
        with _one_job_at_a_time:
            _cache_sizes.append(n_bytes)
            limit_cache(min(_cache_sizes))
        yield
    finally:
        with _one_job_at_a_time:
            _cache_sizes.remove(n_bytes)
            limit_cache(min(_cache_sizes, default=0))


@contextmanager
def _local_processes(workers: int, memory_limit: int | None) -> Iterator[Any]:
    """Start worker processes of one thread each on this machine, and yield their client."""
    from distributed import Client, LocalCluster

    # The settings are global, and are needed only now: a restarted worker gets a copy.
    with _one_job_at_a_time, dask.config.set(_LOCAL_SETTINGS):
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},  # with Bokeh, it would serve any local user
            security=True,  # or any user of this machine could send the workers code
            silence_logs=logging.CRITICAL,  # a task's error is raised here, and reported once
        )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


class _CompilerWatch(numba.core.event.Listener):  # type: ignore[misc]
    """Calls a function the first time that a kernel is not found in numba's cache."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._calls = iter([call])

    def on_start(self, event: Any) -> None:
        """Call the function, unless that has been done."""
        for call in self._calls:
            call()

    def on_end(self, event: Any) -> None:
        """Do nothing. A listener must have this method."""


def _announce_compiling() -> None:
    """Tell the user why this run starts slowly."""
    log.info("Compiling kernels for this machine. They are cached, so later runs start faster.")


def _watch_compiler(dask_worker: Any) -> None:
    """Have a worker tell the client when it first compiles a kernel."""
    watch = _CompilerWatch(lambda: dask_worker.log_event(_COMPILING, None))
    numba.core.event.register("numba:compile", watch)
