"""What a job will need, stage by stage, and whether the machines have it."""

import os
import shutil
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from dask.system import CPU_COUNT
from dask.utils import format_bytes
from distributed.system import MEMORY_LIMIT

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.rows import rows_per_block
from swarmcluster.flows.methods import make_estimator
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.prepare.rows import check_options, needed_layout
from swarmcluster.flows.previous.id_join import IDS_A_TASK
from swarmcluster.flows.results.run import Run
from swarmcluster.flows.stages import stages_of
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.table.ingest import probe

MB = 2**20
INTERPRETER = 345 * MB
"""Python with its libraries, and numba while it compiles, in each process."""

_READING = 256 * MB  # the readers' batches, which do not grow with the input
_SAMPLES = 64 * MB  # what scaling and scoring collect in the submitting process
_REDUCED_WIDTH = 128  # an upper bound for text and wide sparse rows
_REDUCING = 256 * MB  # their vocabulary and projection
_COPIES_OF_A_BLOCK = 8  # in units of float32: the table's float64 values and what is made of them
_BLOCK_HANDLES = 8 * 2**10  # bytes of handles and tasks for each block, in the submitting process
_OUTPUT_BYTES = 128  # a row's outputs, in the workspace and again in the run
_ID_BYTES = 200  # in both runs, while they are sorted and joined
_SCORED_ROWS, _SCORED_EACH = 20_000, 24  # the score stage's sample: in all, and of each cluster
_SUM_BYTES = 32  # its sums, for each cluster and column
_LIKELY_CLUSTERS = 100  # when k is still to be found


class Size(NamedTuple):
    """How much there is to cluster."""

    n_rows: int
    exact: bool  # whether `n_rows` was counted, or judged from the files' sizes
    width: int  # of the table
    reduced: bool  # whether it is text or sparse
    table_bytes: int


@dataclass(frozen=True)
class Budget:
    """Upper estimates for a plan, and the workers that will carry it out."""

    size: Size
    stages: dict[str, Cost]
    workers: int
    threads: int  # tasks that one process runs at a time
    shared: bool  # whether tasks run in the submitting process

    def driver_memory(self, stage: str) -> int:
        """The submitting process's peak in a stage."""
        cost = self.stages[stage]
        return INTERPRETER + cost.driver + self.shared * self.threads * cost.task

    def worker_memory(self, stage: str) -> int:
        """A worker process's peak in a stage; 0 if there is none."""
        return 0 if self.shared else INTERPRETER + self.threads * self.stages[stage].task

    @property
    def disk(self) -> int:
        """The store's peak, before the workspace is cleared."""
        return sum(cost.disk for cost in self.stages.values())


def budget_of(plan: Plan, cluster: list[tuple[int, int | None]] | None) -> Budget:
    """A budget that fits, or an InputError. `cluster` has each worker's threads and memory."""
    job, size = plan.job, _size_of(plan)
    stages = _costs(plan, size)
    machine = MEMORY_LIMIT  # a container's share, if this is one
    limit = job.memory_limit or machine
    if cluster is not None:
        for threads, theirs in cluster:
            budget = Budget(size, stages, len(cluster), threads, shared=False)
            _check_memory(
                budget, limit, min(filter(None, [theirs, job.memory_limit]), default=None)
            )
        return Budget(size, stages, len(cluster), max(threads for threads, _ in cluster), False)

    # Results never depend on the number of workers, so take as many as there is room for.
    shared = job.scheduler != "processes"
    for workers in [job.workers] if job.workers else range(CPU_COUNT, 0, -1):
        budget = Budget(size, stages, workers, workers if shared else 1, shared)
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


def _size_of(plan: Plan) -> Size:
    source = None if plan.source is None else Run(plan.source)
    if source is not None and plan.kind == "recut":
        table = source.table
        reduced = table.sparse or table.layout.by_words
        return Size(table.n_rows, True, table.width, reduced, files.size(table.url))
    like = None if source is None else needed_layout(source.transform)
    found = probe(plan.job.inputs, plan.job, like=like)
    if source is None:
        check_options(found.layout, plan.job)
    reduced = found.sparse or found.layout.by_words
    return Size(found.n_rows, found.exact, found.width, reduced, found.table_bytes)


def _costs(plan: Plan, size: Size) -> dict[str, Cost]:
    n = size.n_rows
    given_width = _REDUCED_WIDTH if size.reduced else size.width
    width = plan.job.components or given_width
    block = _COPIES_OF_A_BLOCK * 4 * given_width * min(rows_per_block(given_width), n)
    handles = _BLOCK_HANDLES * (n // rows_per_block(given_width))
    reducing = _REDUCING * size.reduced + 3 * 8 * given_width**2 * bool(plan.job.components)
    prepare = Cost(block + reducing, _SAMPLES + reducing, n * (4 * width + 16))

    # A stored model needs no more to label rows than it needed to be fitted.
    fit = (
        _fit_cost(make_estimator(plan.job), size, width)
        if plan.source is None
        else Cost(*plan.source.load("cost"))
    )
    k = int(np.max(plan.job.k or _LIKELY_CLUSTERS))
    sums = _SUM_BYTES * k * given_width
    sample = min(max(_SCORED_ROWS, _SCORED_EACH * k), n) * 4 * (width + given_width)
    scoring = _SAMPLES + reducing + 2 * sample + sums
    reading = min(_READING, _SAMPLES + _COPIES_OF_A_BLOCK * size.table_bytes)
    joining = _ID_BYTES * min(n, IDS_A_TASK) * (plan.previous is not None)
    costs = {
        "ingest": Cost(0, reading, size.table_bytes),
        "prepare": prepare,
        "graph": fit._replace(disk=0),
        "fit": fit,
        "label": Cost(max(fit.task, block, joining), fit.driver, n * _OUTPUT_BYTES),
        "score": Cost(block + scoring, fit.driver + scoring, MB + sums),
        "compare": Cost(block, fit.driver, 0),
    }
    if plan.source is not None:
        costs["borrow"] = fit._replace(disk=files.size(plan.source.url))
    if plan.previous is not None:
        old = Cost(*plan.previous.load("cost"))
        disk = prepare.disk + n * _OUTPUT_BYTES
        costs["recall"] = Cost(max(old.task, prepare.task), old.driver + reading, disk)
    return {
        name: costs[name]._replace(driver=costs[name].driver + handles) for name in stages_of(plan)
    }


def _fit_cost(estimator: Clusterer, size: Size, width: int) -> Cost:
    """An estimate of the rows must not refuse a job that the true count would allow."""
    guesses = [size.n_rows] if size.exact else [size.n_rows, size.n_rows // 2, size.n_rows * 2]
    refusals = []
    for n_rows in guesses:
        try:
            return estimator.cost(max(n_rows, 1), width)
        except DataError as refusal:
            refusals.append(refusal)
    raise refusals[0]
