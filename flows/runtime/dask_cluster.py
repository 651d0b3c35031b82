"""A Dask cluster as a job sees it: checked at the start, and watched so that no wait is silent."""

import importlib.metadata
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, Self

import dask
from dask.delayed import Delayed
from distributed import KilledWorker
from distributed.comm.core import CommClosedError

from swarmcluster.clustering.core.progress import in_stage, report
from swarmcluster.clustering.core.tasks import Workers, WorkerStatus
from swarmcluster.flows.runtime.budget import WorkerSize
from swarmcluster.flows.runtime.notices import log
from swarmcluster.storage.errors import InputError, NoWorkerError, StoreError
from swarmcluster.storage.wording import listed

PACKAGE = "swarmcluster"
_ASK_EVERY = 0.5  # seconds, while there is no first worker
_RESUME = "Finished work is kept: run the same command again"


class DaskCluster(Workers):
    """Workers that may be missing or paused for up to `wait` seconds at a time."""

    def __init__(self, client: Any, wait: float) -> None:
        super().__init__(client)
        self.on_pause: Callable[[list[str]], None] = lambda workers: None
        self._wait = wait
        self._stalled_since: float | None = None
        self._named: set[str] = set()

    @contextmanager
    def checked(self) -> Iterator[Self]:
        """Wait for a first worker, and raise InputError unless all have this version."""
        # Functions of the standard library, which run where this package is missing too.
        version = importlib.metadata.version
        with self.explained():
            try:
                check_version("the scheduler", self.client.run_on_scheduler(version, PACKAGE))
            except ImportError:
                check_version("the scheduler", None)
            # An adaptive cluster starts a worker for a task, and keeps the one with the result.
            demand = self.client.submit(int, pure=False)
            with in_stage("cluster"):
                while not self.poll().running:
                    time.sleep(_ASK_EVERY)
            for worker, theirs in self.ask(version, PACKAGE).items():
                check_version(worker, theirs)
        try:
            yield self
        finally:
            demand.release()

    def ask(
        self, function: Callable[..., Any], *arguments: Any, only: Any = None
    ) -> dict[str, Any]:
        """What a function returns or raises on each worker that is not lost meanwhile."""
        with self.explained():
            found = self.client.run(function, *arguments, workers=only, on_error="return")
        return {worker: one for worker, one in found.items() if not isinstance(one, OSError)}

    def sizes(self) -> list[WorkerSize]:
        """Ask each worker for its threads and memory."""
        found = self.ask(size_of)
        for worker, one in found.items():
            if isinstance(one, Exception):
                raise InputError(f"The worker {worker} cannot run swarmcluster: {one}")
        return [WorkerSize(*one) for one in found.values()]

    def run(self, tasks: Sequence[Delayed], count: Callable[[int], None]) -> list[Any]:
        """Compute tasks, with any loss of workers or of the scheduler put in the user's words."""
        with self.explained():
            results = super().run(tasks, count)
        self._stalled_since = None
        return results

    def poll(self) -> WorkerStatus:
        """Ask which workers run. Warns of paused ones, and counts the time without any."""
        status = super().poll()
        if new := sorted(set(status.paused) - self._named):
            self._named.update(new)
            log.warning("Dask has paused %s for lack of memory.", listed(new))
            self.on_pause(new)
        if status.is_stalled:
            self._keep_waiting(status.paused)
        else:
            self._stalled_since = None
        return status

    def _keep_waiting(self, paused: list[str]) -> None:
        """Report the wait for a worker, and raise NoWorkerError once it has lasted too long."""
        if self._stalled_since is None:
            self._stalled_since = time.monotonic()
            lack = "Tasks wait for a paused worker" if paused else "The cluster has no worker"
            log.warning("%s. Waiting up to %g s (--wait-for-workers).", lack, self._wait)
        waited = time.monotonic() - self._stalled_since
        if waited < self._wait:
            report("seconds without a worker", int(waited), max(round(self._wait), 1))
        elif paused:
            raise NoWorkerError(
                f"{listed(paused)} stayed paused for {self._wait:g} s. {_RESUME} on workers with "
                "more memory."
            )
        else:
            raise NoWorkerError(
                f"The cluster had no worker for {self._wait:g} s. {_RESUME}, perhaps with a longer "
                "--wait-for-workers."
            )

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Put the loss of workers or of the scheduler in the user's words."""
        try:
            yield
        except KilledWorker as error:
            raise StoreError(
                "Every worker that took one of the tasks died, most likely for lack of memory. "
                f"{_RESUME} on workers with more."
            ) from error
        except Exception as error:
            is_cut = isinstance(error, CommClosedError | CancelledError)
            if isinstance(error, StoreError) or (self.client.status == "running" and not is_cut):
                raise
            raise StoreError(
                f"The connection to the Dask scheduler was lost. {_RESUME} when it is back."
            ) from error


def check_version(place: str, theirs: object) -> None:
    """Raise InputError unless a place has this process's version."""
    if theirs != (ours := importlib.metadata.version(PACKAGE)):
        has = f"version {theirs}" if isinstance(theirs, str) else "none"
        raise InputError(f"The cluster needs {PACKAGE} {ours} everywhere, but {place} has {has}.")


def size_of(dask_worker: Any) -> WorkerSize:
    """On a worker, find its threads, its memory limit and the share at which Dask stops it."""
    memory = dask_worker.memory_manager
    restart = dask_worker.nanny and dask.config.get("distributed.worker.memory.terminate")
    fraction = min(filter(None, [memory.memory_pause_fraction, restart, 1.0]))
    return WorkerSize(dask_worker.state.nthreads, memory.memory_limit or None, fraction)
