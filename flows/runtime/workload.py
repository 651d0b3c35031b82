"""How much a plan has to cluster: the figures from which each stage works out its cost."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.passes import MOST_UNMERGED, block_groups
from swarmcluster.clustering.core.rows import rows_per_block
from swarmcluster.clustering.core.tasks import active_client
from swarmcluster.clustering.metrics.many_clusters import MANY_CLUSTERS
from swarmcluster.clustering.metrics.moments import n_summing_tasks
from swarmcluster.flows.embedder.encode import model_bytes
from swarmcluster.flows.methods import AUTO, FOR_TOPICS, estimator_class
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.table.sizes import MOST_LOAD

MB = 2**20
SAMPLE_BYTES = 64 * MB  # what scaling and scoring collect in the submitting process
COPIES_OF_A_BLOCK = 8  # in units of float32: the table's float64 values and what is made of them

_REDUCED_WIDTH = 128  # an upper bound for text and wide sparse rows
_REDUCING = 256 * MB  # their vocabulary and projection
_HANDLE_BYTES = 8 * 2**10  # of handles and tasks for each block
_USUAL_LOAD = 4 * MB
# Text is split into terms. Where it is reduced, that is done in the room for the reduction.
_COPIES_OF_A_LOAD, _COPIES_OF_TEXT = 6, 24
_CLASS_BYTES, _FOUND_CLASS_BYTES = 120, 100  # for each class, and for each task that meets it
_COUNTS_BYTES = 10 * MB  # of one task
_LIKELY_CLUSTERS = 100  # when k is still to be found
# For each cluster and column: a mean and a scatter, and what adding two of them takes besides.
_MOMENT_BYTES, _ADDING_BYTES = 16, 8


def stored_output_bytes(run: Parts) -> int:
    """What the outputs of one row take in a finished run."""
    outputs = run.outputs.values()
    return sum(np.dtype(one.dtype).itemsize * math.prod(one.shape[1:]) for one in outputs)


@dataclass(frozen=True)
class Workload:
    """A plan with the size of its input."""

    plan: Plan
    n_rows: int
    exact: bool  # whether `n_rows` was counted, or judged from the files' sizes
    table_width: int
    reduced: bool  # whether the rows are text or sparse
    table_bytes: int
    load_bytes: int = 0  # the part of those that is no dense features
    has_text: bool = False
    held_bytes: int = 0  # by the reader of a file that cannot be streamed
    n_classes: int = 0  # of the truth
    n_clusters: int | None = None  # once they are found

    @property
    def dense_width(self) -> int:
        """The columns of a row before `--components`."""
        if self.plan.encoder is not None:
            return self.plan.encoder["width"]
        return _REDUCED_WIDTH if self.reduced else self.table_width

    @property
    def width(self) -> int:
        """The columns of a prepared row."""
        return self.plan.job.components or self.dense_width

    @property
    def block_bytes(self) -> int:
        """What a task needs to work on one block."""
        n_rows = min(rows_per_block(self.dense_width), self.n_rows)
        copies = _COPIES_OF_TEXT if self.has_text and not self.reduced else _COPIES_OF_A_LOAD
        return COPIES_OF_A_BLOCK * 4 * self.dense_width * n_rows + copies * self.block_load

    @property
    def block_load(self) -> int:
        """The most that a block holds beside its features. Unseen rows may be long."""
        return min(self.load_bytes, MOST_LOAD) if self.exact or not self.load_bytes else MOST_LOAD

    @property
    def n_blocks(self) -> int:
        """About how many blocks the table has."""
        return max(self.n_rows // rows_per_block(self.dense_width), self.load_bytes // _USUAL_LOAD)

    @property
    def n_results(self) -> int:
        """How many tasks' results of one pass the submitting process holds."""
        return min(len(block_groups(self.n_blocks + 1)), MOST_UNMERGED)

    @property
    def likely_clusters(self) -> int:
        """The number of clusters, or a guess while it is not known."""
        known = self.plan.model if self.plan.kind != "recut" else None
        if self.n_clusters is None and known is not None:
            return len(Parts(known).numbering["numbers"])
        return self.n_clusters or int(np.max(self.plan.job.k or _LIKELY_CLUSTERS))

    def moments_cost(self, k: int) -> Cost:
        """What a pass for the moments of k clusters needs, beside a block."""
        cells = k * self.dense_width
        adding = (_MOMENT_BYTES + _ADDING_BYTES) * cells
        if k <= MANY_CLUSTERS:
            return Cost(2 * _MOMENT_BYTES * cells, (self.n_results + 1) * adding, disk=0)
        n_tasks = n_summing_tasks(self.n_rows, self.n_blocks + 1, k)
        return Cost(adding, adding, disk=n_tasks * _MOMENT_BYTES * cells)

    @property
    def counting_bytes(self) -> int:
        """What the submitting process needs for the tasks' counts of terms."""
        counts = min(self.n_results * _COUNTS_BYTES, _COPIES_OF_A_LOAD * self.load_bytes)
        return counts * self.has_text

    @property
    def class_bytes(self) -> int:
        """What the submitting process needs for the classes that the tasks find."""
        found = min(self.n_rows, MOST_UNMERGED * self.n_classes)
        return _FOUND_CLASS_BYTES * found + _CLASS_BYTES * self.n_classes

    @property
    def handle_bytes(self) -> int:
        """What the submitting process needs in any stage to keep track of the blocks."""
        return _HANDLE_BYTES * self.n_blocks

    @property
    def reduction_bytes(self) -> int:
        """What a process needs for the vocabulary, the projection or the covariance."""
        covariance = 3 * 8 * self.dense_width**2 * bool(self.plan.job.components)
        return _REDUCING * self.reduced + covariance

    @property
    def encoder(self) -> Cost:
        """The loaded model, in whichever processes run the tasks."""
        plan = self.plan
        size = model_bytes(plan.encoder) if plan.encoder and plan.embeds else 0
        in_threads = plan.job.scheduler == "threads" or not (plan.job.scheduler or active_client())
        return Cost(0, size, 0) if in_threads else Cost(size, 0, 0)

    @cached_property
    def fit(self) -> Cost:
        """The method's own estimate, or the most of those that `auto` may take.

        Raises DataError if a method cannot take so many rows, or so few.
        """
        if self.plan.model is not None and not self.plan.fits:
            model = Parts(self.plan.model)
            own, method = Cost(**model.cost), estimator_class(model.choice["method"])
            n_new = self.n_rows * (self.plan.kind == "predict")
            return own._replace(task=own.task + method.labelling_bytes(n_new, self.width))
        return Cost(*map(max, zip(*map(self._cost_of, self._estimators), strict=True)))

    @property
    def output_bytes(self) -> int:
        """The most that the method's outputs take for one row."""
        if self.plan.model is not None and not self.plan.fits:
            return stored_output_bytes(Parts(self.plan.model))
        return max(estimator.output_bytes for estimator in self._estimators)

    def sample_fit(self, n_rows: int) -> int:
        """The memory of one task that fits a sample of so many rows by itself."""
        costs = []
        for estimator in self._estimators:
            with suppress(DataError):  # it is then not fitted
                costs.append(
                    estimator.cost(int(min(n_rows, estimator.most_refit_rows)), self.width)
                )
        return max((max(cost.task, cost.driver) for cost in costs), default=0)

    @cached_property
    def _estimators(self) -> list[Clusterer]:
        job = self.plan.job
        if job.method == AUTO and self.table_width == 0 and self.plan.encoder is None:
            return [job.new_estimator(FOR_TOPICS)]
        return job.estimators()

    def _cost_of(self, estimator: Clusterer) -> Cost:
        # An estimate of the rows must not refuse a job that the true count would allow.
        n, refusals = self.n_rows, []
        for n_rows in [n] if self.exact else [n, n // 2, n * 2]:
            try:
                return estimator.cost(max(n_rows, 1), self.width)
            except DataError as refusal:
                refusals.append(refusal)
        raise refusals[0]
