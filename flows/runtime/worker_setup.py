"""What a worker does before it works for a job: prove that it can, and size its cache of chunks.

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
from swarmcluster.flows.runtime.dask_cluster import PACKAGE, Cluster, size_of
from swarmcluster.storage import files
from swarmcluster.storage.errors import DamageError, InputError, StoreError
from swarmcluster.storage.store.cache import limit_cache
from swarmcluster.storage.store.runs import Generation
from swarmcluster.storage.write_behind import writing_behind

_MALLOC_OPTIONS = {-1: 2**24, -3: 2**23 + 2**16}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
_LONG_TASK = 0.5  # seconds; beside so many, faulting a few blocks in again costs nothing
_cache_sizes: dict[str, int] = {}  # by token, for the jobs that this process was admitted to


@dataclass(frozen=True)
class Admission:
    """What a job asks of each worker."""

    token: str
    generation: Generation
    version: str
    task_memory: int
    memory_limit: int | None
    share: float | None  # of the machine, if the job has started the workers

    def admit(self, dask_worker: Any) -> None:
        """Raise StoreError if this worker cannot work for the job."""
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
        """For good, since a cancelled task may still start."""
        _cache_sizes[self.token] = 0
        limit_cache(0)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Around each task."""
        self.admit(worker := get_worker())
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
        if files.is_local(self.generation.url):
            return 0
        size, share = size_of(worker), self.share
        if share is None and size.limit is None:  # else its owner has shared the machine out
            share = min(size.threads / CPU_COUNT, 1.0)
        estimate = INTERPRETER + size.threads * self.task_memory
        return cache_room(estimate, size.usable(self.memory_limit), share)


def _keep_freed_blocks() -> None:
    """Dask has glibc return all but 64 kB, and faulting a block in costs more than reading it."""
    if platform.libc_ver()[0] == "glibc":
        for option, n_bytes in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, n_bytes)


@contextmanager
def admitting(
    cluster: Cluster, budget: Budget, generation: Generation, share: float | None
) -> Iterator[Guard]:
    """Admit the workers that are there, or raise InputError, and give the guard for the others."""
    admission = Admission(
        secrets.token_hex(8),
        generation,
        importlib.metadata.version(PACKAGE),
        max(cost.task for cost in budget.stages.values()),
        budget.work.plan.job.memory_limit,
        share,
    )

    def free_caches(workers: list[str] | None = None) -> None:
        if not files.is_local(generation.url) and cluster.client.status == "running":
            with suppress(StoreError):
                cluster.ask(admission.free_cache, only=workers)

    cluster.on_pause = free_caches
    try:
        for outcome in cluster.ask(admission.admit).values():
            if isinstance(outcome, StoreError):
                raise InputError(str(outcome))
        yield admission.guard
    finally:
        free_caches()
