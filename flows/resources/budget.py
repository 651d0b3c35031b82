"""What a job will need, stage by stage, and whether the machines have it."""

import os
import shutil
from dataclasses import dataclass

from dask.system import CPU_COUNT
from dask.utils import format_bytes
from distributed.system import MEMORY_LIMIT

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows.resources.workload import MB, Workload
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError

INTERPRETER = 345 * MB
"""Python with its libraries, and numba while it compiles, in each process."""


@dataclass(frozen=True)
class Budget:
    """Upper estimates for a plan, and the workers that will carry it out."""

    work: Workload
    stages: dict[str, Cost]
    workers: int
    threads: int  # tasks that one process runs at a time
    shared: bool  # whether tasks run in the submitting process

    def driver_memory(self, stage: str) -> int:
        """The submitting process's peak in a stage."""
        cost = self.stages[stage]
        tasks = self.threads * cost.task if self.shared else 0
        return INTERPRETER + self.work.handle_bytes + cost.driver + tasks

    def worker_memory(self, stage: str) -> int:
        """A worker process's peak in a stage; 0 if there is none."""
        return 0 if self.shared else INTERPRETER + self.threads * self.stages[stage].task

    @property
    def disk(self) -> int:
        """The store's peak, before the workspace is cleared."""
        return sum(cost.disk for cost in self.stages.values())


def budget_of(
    work: Workload, stages: dict[str, Cost], cluster: list[tuple[int, int | None]] | None
) -> Budget:
    """A budget that fits, or an InputError. `cluster` has each worker's threads and memory."""
    job = work.plan.job
    machine = MEMORY_LIMIT  # a container's share, if this is one
    limit = job.memory_limit or machine
    if cluster is not None:
        for threads, theirs in cluster:
            budget = Budget(work, stages, len(cluster), threads, shared=False)
            worker_limit = min(filter(None, [theirs, job.memory_limit]), default=None)
            _check_memory(budget, limit, worker_limit)
        return Budget(work, stages, len(cluster), max(threads for threads, _ in cluster), False)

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
    _check_memory(budget, limit, limit)
    return budget


def _check_memory(budget: Budget, driver_limit: int, worker_limit: int | None) -> None:
    for who, need, limit in (
        ("the submitting process", budget.driver_memory, driver_limit),
        ("each worker", budget.worker_memory, worker_limit),
    ):
        stage = max(budget.stages, key=need)
        if limit is not None and need(stage) > limit:
            fewer = ", or run fewer tasks at a time in one process" * (budget.threads > 1)
            raise InputError(
                f"This job cannot fit: its {stage} stage needs up to {format_bytes(need(stage))} "
                f"in {who}, and the memory limit is {format_bytes(limit)}. Allow more{fewer}."
            )


def check_disk(budget: Budget, output: str) -> None:
    """Raise InputError if a local disk lacks the room. An object store is taken to have it."""
    if not files.is_local(output):
        return
    while not os.path.exists(output):
        output = os.path.dirname(output)
    if budget.disk > (free := shutil.disk_usage(output).free):
        raise InputError(
            f"This job cannot fit: it needs up to {format_bytes(budget.disk)} of disk, and "
            f"{output} has {format_bytes(free)} free."
        )
