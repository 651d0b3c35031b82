"""Set a worker up for a job: check its version and its access to the output, and size its cache.

Each task carries this along, so it reaches late and restarted workers, and a job that is killed
leaves nothing on the scheduler.
"""

import ctypes
import importlib.metadata
import platform
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
from distributed import get_worker

from swarmcluster.clustering.core.tasks import Guard
from swarmcluster.flows.runtime.allocator import release_freed_memory
from swarmcluster.flows.runtime.budget import INTERPRETER, Budget, cache_room
from swarmcluster.flows.runtime.dask_cluster import PACKAGE, DaskCluster, size_of
from swarmcluster.storage import files
from swarmcluster.storage.errors import DamageError, InputError, StoreError
from swarmcluster.storage.store.cache import limit_cache
from swarmcluster.storage.store.runs import Generation
from swarmcluster.storage.write_behind import writing_behind

_MALLOC_OPTIONS = {-1: 2**24, -3: 2**23 + 2**16}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
_LONG_TASK = 0.5  # seconds; beside so many, faulting a few blocks in again costs nothing
_cache_sizes: dict[str, int] = {}  # by token, for the jobs that this process is set up for


@dataclass(frozen=True)
class WorkerSetup:
    """All that a worker needs in order to be set up for one job."""

    token: str
    generation: Generation
    version: str
    task_memory: int
    memory_limit: int | None
    share: float | None  # of the machine, if the job has started the workers

    def set_up(self, dask_worker: Any) -> None:
        """Check this worker once and size its cache. Raises StoreError if it cannot do the job."""
        if self.token not in _cache_sizes:
            if (theirs := importlib.metadata.version(PACKAGE)) != self.version:
                raise StoreError(
                    f"The worker {dask_worker.address} has {PACKAGE} {theirs}, not {self.version}."
                )
            self._probe(dask_worker)
            _keep_freed_blocks()
            _cache_sizes.setdefault(self.token, self._cache_size(dask_worker))
        limit_cache(_cache_sizes[self.token])

    def free_cache(self) -> None:
        """Empty this worker's cache, and keep it off, since a cancelled task may still start."""
        _cache_sizes[self.token] = 0
        limit_cache(0)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Wrap one task: set its worker up first, and return freed memory after a long one."""
        self.set_up(worker := get_worker())
        started = time.monotonic()
        try:
            with writing_behind():
                yield
        except DamageError:
            self._probe(worker)  # to a worker that has lost the disk, every file is missing
            raise
        if time.monotonic() - started > _LONG_TASK:
            release_freed_memory()

    def _probe(self, worker: Any) -> None:
        """Raise StoreError unless this worker can read and write the output."""
        try:
            self.generation.record()
            # A name of its own, since some stores allow one write a second to a name.
            self.generation.workspace().write("access", secrets.randbits(62), np.zeros(1))
        except (InputError, StoreError) as error:
            raise StoreError(
                f"The worker {worker.address} cannot reach the output, which must be on a shared "
                f"disk or in an object store whose credentials the workers have. {error}"
            ) from None

    def _cache_size(self, worker: Any) -> int:
        """The bytes of chunks that this worker may keep; none if the output is on a disk."""
        if files.is_local(self.generation.url):
            return 0
        size, share = size_of(worker), self.share
        if share is None and size.limit is None:  # else its owner has shared the machine out
            share = min(size.threads / CPU_COUNT, 1.0)
        estimate = INTERPRETER + size.threads * self.task_memory
        return cache_room(estimate, size.usable(self.memory_limit), share)


def _keep_freed_blocks() -> None:
    """Have glibc keep freed memory of a block's size for reuse.

    Dask has it return all but 64 kB, and faulting a block in costs more than reading it.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, n_bytes in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, n_bytes)


@contextmanager
def setting_up_workers(
    cluster: DaskCluster, budget: Budget, generation: Generation, share: float | None
) -> Iterator[Guard]:
    """Set up the present workers, or raise InputError. Yields the guard that sets up others."""
    setup = WorkerSetup(
        secrets.token_hex(8),
        generation,
        importlib.metadata.version(PACKAGE),
        budget.task_memory,
        budget.work.plan.job.memory_limit,
        share,
    )

    def free_caches(workers: list[str] | None = None) -> None:
        """Empty the caches of these workers, or of all."""
        if not files.is_local(generation.url) and cluster.client.status == "running":
            with suppress(StoreError):
                cluster.ask(setup.free_cache, only=workers)

    cluster.on_pause = free_caches
    try:
        for outcome in cluster.ask(setup.set_up).values():
            if isinstance(outcome, StoreError):
                raise InputError(str(outcome))
        yield setup.guard
    finally:
        free_caches()
