"""The one model of memory: what a job will need in each stage, and whether the machines have it.

Each process needs

    INTERPRETER + the embedder, if any + tasks × (one block + what the stage adds to a task).

The submitting process also keeps track of the blocks, and holds what the stage adds there.
"""

import shutil
from dataclasses import dataclass, replace
from typing import NamedTuple

from dask.system import CPU_COUNT
from dask.utils import format_bytes
from distributed.system import MEMORY_LIMIT

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows.embedder.encode import model_bytes
from swarmcluster.flows.runtime.workload import MB, Workload
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError

INTERPRETER = 345 * MB
"""Python with its libraries, and numba while it compiles, in each process."""

_HANDLE_BYTES = 8 * 2**10  # of handles and tasks for each block
# Of its usable memory, a process fills no more than this with its estimate and cached chunks. The
# rest is for the allocator's slack. It also keeps a default worker below Dask's spilling, at 70%.
_FILL = 0.85
_OF_THE_MACHINE = 0.5  # the same for a job's processes together, which are not alone there


class WorkerSize(NamedTuple):
    """The threads and memory of one of a cluster's workers."""

    threads: int
    limit: int | None
    fraction: float = 1.0  # of the limit, at which Dask pauses or restarts it

    def usable(self, job_limit: int | None) -> int | None:
        """The bytes that a job may plan with."""
        own = self.limit and int(self.limit * self.fraction)
        return min(filter(None, [own, job_limit]), default=None)


def cache_room(estimate: int, usable: int | None, share: float | None) -> int:
    """The bytes of chunks that this process may keep, if it has that `share` of its machine."""
    bounds = [usable and _FILL * usable, share and _OF_THE_MACHINE * share * MEMORY_LIMIT]
    return max(int(min(filter(None, bounds))) - estimate, 0)


@dataclass(frozen=True)
class Budget:
    """Upper estimates for a plan, and the workers that will carry it out."""

    work: Workload
    stages: dict[str, Cost]  # what each adds
    workers: int
    threads: int  # tasks that one process runs at a time
    shared: bool  # whether tasks run in the submitting process

    @property
    def task_memory(self) -> int:
        """The most that one task needs in any stage."""
        return self.work.block_bytes + max(cost.task for cost in self.stages.values())

    def driver_memory(self, stage: str) -> int:
        """The submitting process's peak in a stage."""
        own = _HANDLE_BYTES * self.work.n_blocks + self.stages[stage].driver
        return own + self._process_memory(stage, self.threads if self.shared else 0)

    def worker_memory(self, stage: str) -> int:
        """A worker process's peak in a stage; 0 if there is none."""
        return 0 if self.shared else self._process_memory(stage, self.threads)

    def _process_memory(self, stage: str, n_tasks: int) -> int:
        """The bytes that a process needs while it runs so many of a stage's tasks at a time."""
        embedder = self.work.plan.embedder  # it stays in each process once it is loaded
        held = INTERPRETER + (0 if embedder is None else model_bytes(embedder))
        return held + n_tasks * (self.work.block_bytes + self.stages[stage].task)

    @property
    def disk(self) -> int:
        """The store's peak, before the workspace is cleared."""
        # Until the ingest ends, rows whose place in the table was not known are stored twice.
        ingesting = 2 * self.work.table_bytes
        return max(ingesting, sum(cost.disk for cost in self.stages.values()))


def budget_of(work: Workload, stages: dict[str, Cost], cluster: list[WorkerSize] | None) -> Budget:
    """Budget a plan for a cluster, or for as many local workers as fit. Refuses one that cannot."""
    job = work.plan.job
    machine = MEMORY_LIMIT  # a container's share, if this is one
    limit = job.memory_limit or machine
    if cluster is not None:
        threads = max((size.threads for size in cluster), default=1)
        check_memory(budget := Budget(work, stages, len(cluster), threads, shared=False), cluster)
        return budget

    # Results never depend on the number of workers, so take as many as there is room for.
    shared = job.scheduler != "processes"
    for workers in [job.workers] if job.workers else range(CPU_COUNT, 0, -1):
        budget = Budget(work, stages, workers, workers if shared else 1, shared)
        if all(
            budget.driver_memory(stage) <= limit
            and budget.driver_memory(stage) + workers * budget.worker_memory(stage) <= machine
            for stage in stages
        ):
            break
    check_memory(budget, None)
    return budget


def check_memory(budget: Budget, cluster: list[WorkerSize] | None) -> None:
    """Raise InputError if a stage needs more than this process has, or any worker."""
    limit = budget.work.plan.job.memory_limit or MEMORY_LIMIT
    for size in [WorkerSize(budget.threads, limit)] if cluster is None else cluster:
        _check_memory(replace(budget, threads=size.threads), limit, size)


def _check_memory(budget: Budget, driver_limit: int, worker: WorkerSize) -> None:
    """Raise InputError, naming the stage, if this process or one such worker lacks the memory."""
    usable, reason = worker.usable(budget.work.plan.job.memory_limit), ""
    if worker.limit and worker.fraction < 1 and usable == worker.usable(None):
        reason = (
            f", since Dask stops a worker at {worker.fraction:.0%} of {format_bytes(worker.limit)}"
        )
    for who, need, limit, why in (
        ("the submitting process", budget.driver_memory, driver_limit, ""),
        ("each worker", budget.worker_memory, usable, reason),
    ):
        stage = max(budget.stages, key=need)
        if limit is not None and need(stage) > limit:
            fewer = ", or run fewer tasks at a time in one process" if budget.threads > 1 else ""
            raise InputError(
                f"This job cannot fit: its {stage} stage needs up to {format_bytes(need(stage))} "
                f"in {who}, and the memory limit is {format_bytes(limit)}{why}. "
                f"Allow more{fewer}."
            )


def check_disk(needed: int, output: str) -> None:
    """Raise InputError if a local disk lacks the room. An object store is taken to have it."""
    if not files.is_local(output):
        return
    with files.explained("write", output):
        output = files.nearest_existing(output)
        free = shutil.disk_usage(output).free
    if needed > free:
        raise InputError(
            f"This job cannot fit: it needs up to {format_bytes(needed)} of disk, and "
            f"{output} has {format_bytes(free)} free."
        )
