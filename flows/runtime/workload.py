"""How much a plan has to cluster, and the sizes in bytes from which stages work out their costs."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.passes import MOST_UNMERGED, block_groups
from swarmcluster.clustering.core.rows import rows_per_block
from swarmcluster.clustering.metrics.many_clusters import MANY_CLUSTERS
from swarmcluster.clustering.metrics.moments import n_summing_tasks
from swarmcluster.flows.embedder.model import Embedder
from swarmcluster.flows.methods import AUTO, FOR_TOPICS, estimator_class
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.sizes import MOST_NON_FEATURE_BYTES

MB = 2**20
NOTHING = Cost(0, 0, 0)
SAMPLE_BYTES = 64 * MB  # what scaling and scoring collect in the submitting process
COPIES_OF_A_BLOCK = 8  # in units of float32: the table's float64 values and what is made of them
COPIES_OF_A_SAMPLE = 4  # likewise, of rows that are gathered to be fitted

_REDUCED_WIDTH = 128  # an upper bound for text and wide sparse rows
_REDUCING = 256 * MB  # their vocabulary and projection
_USUAL_NON_FEATURE_BYTES = 4 * MB  # of a block
# Text is split into terms. Where it is reduced, that is done in the room for the reduction.
_COPIES_OF_NON_FEATURES, _COPIES_OF_TEXT = 6, 24
_CLASS_BYTES, _FOUND_CLASS_BYTES = 120, 100  # for each class, and for each task that meets it
_LIKELY_CLUSTERS = 100  # when k is still to be found
# For each cluster and column: a mean and a scatter, and what adding two of them takes besides.
_MOMENT_BYTES, _ADDING_BYTES = 16, 8


def in_turn(*costs: Cost) -> Cost:
    """The cost of things done one after another: the most memory of any, and the disk of all."""
    tasks, drivers, disks = zip(*costs, strict=True)
    return Cost(max(tasks), max(drivers), sum(disks))


def stored_output_bytes(run: Parts) -> int:
    """The bytes that the outputs of one row take in a finished run."""
    outputs = run.outputs.values()
    return sum(np.dtype(one.dtype).itemsize * math.prod(one.shape[1:]) for one in outputs)


@dataclass(frozen=True)
class Workload:
    """A plan with the size of its input."""

    plan: Plan
    layout: Layout
    n_rows: int
    exact: bool  # whether `n_rows` was counted, or judged from the files' sizes
    table_width: int  # with categories encoded; 0 for text
    table_bytes: int
    non_feature_bytes: int  # the part of those that is no dense features, such as text
    n_classes: int  # of the truth
    embedder: Embedder | None  # whose vectors the rows are
    held_bytes: int = 0  # by the reader of a file that cannot be streamed
    joined_bytes: int = 0  # the memory that the file of `--join` takes
    spilled_bytes: int = 0  # the disk that a log's events take until they are added up
    n_clusters: int | None = None  # once they are found

    # Counts.

    @property
    def is_reduced(self) -> bool:
        """Whether the rows are made from text or from a sparse matrix."""
        return self.layout.sparse or self.layout.by_words

    @property
    def dense_width(self) -> int:
        """The number of columns of a row before `--components`."""
        if self.embedder is not None:
            return self.embedder["width"]
        return _REDUCED_WIDTH if self.is_reduced else self.table_width

    @property
    def width(self) -> int:
        """The number of columns of a prepared row."""
        return self.plan.job.components or self.dense_width

    @property
    def n_blocks(self) -> int:
        """About how many blocks the table has."""
        by_features = self.n_rows // rows_per_block(self.dense_width)
        return max(by_features, self.non_feature_bytes // _USUAL_NON_FEATURE_BYTES)

    @property
    def n_results(self) -> int:
        """How many tasks' results of one pass the submitting process holds."""
        return min(len(block_groups(self.n_blocks + 1)), MOST_UNMERGED)

    @property
    def likely_clusters(self) -> int:
        """The number of clusters, or a guess while it is not known."""
        known = self.n_clusters or self.plan.n_clusters
        return known or int(np.max(self.plan.job.k or _LIKELY_CLUSTERS))

    @cached_property
    def estimators(self) -> list[Clusterer]:
        """The estimators that the job may fit to this input."""
        job = self.plan.job
        if job.method == AUTO and self.layout.by_words and self.embedder is None:
            return [job.new_estimator(FOR_TOPICS)]
        return job.estimators()

    # What any stage needs.

    @property
    def non_feature_bytes_of_block(self) -> int:
        """The most that a block holds beside its features. Rows that were not seen may be long."""
        if self.exact or not self.non_feature_bytes:
            return min(self.non_feature_bytes, MOST_NON_FEATURE_BYTES)
        return MOST_NON_FEATURE_BYTES

    @property
    def block_bytes(self) -> int:
        """The bytes that a task needs for one block. The budget counts them in every stage."""
        n_rows = min(rows_per_block(self.dense_width), self.n_rows)
        has_keywords = self.layout.text and not self.is_reduced
        copies = _COPIES_OF_TEXT if has_keywords else _COPIES_OF_NON_FEATURES
        features = COPIES_OF_A_BLOCK * 4 * self.dense_width * n_rows
        return features + copies * self.non_feature_bytes_of_block

    def beyond_block(self, n_bytes: int) -> int:
        """By how much a task's total of bytes exceeds `block_bytes`; 0 if it does not."""
        return max(n_bytes - self.block_bytes, 0)

    # What several stages add.

    @cached_property
    def method(self) -> Cost:
        """The bytes that the method needs beyond a block; under `auto`, the costliest method.

        Raises DataError if a method cannot take so many rows, or so few.
        """
        if self.plan.fits:
            own = Cost(*map(max, zip(*map(self._cost_of_fit, self.estimators), strict=True)))
        else:
            source = self.plan.source
            own, method = Cost(**source.cost), estimator_class(source.choice["method"])
            n_new = 0 if self.plan.fitted_rows else self.n_rows
            own = own._replace(task=own.task + method.labelling_bytes(n_new, self.width))
        return own._replace(task=self.beyond_block(own.task))

    @property
    def output_bytes(self) -> int:
        """The most that the method's outputs take for one row."""
        if self.plan.fits:
            return max(estimator.output_bytes for estimator in self.estimators)
        return stored_output_bytes(self.plan.source)

    def moments_cost(self, k: int) -> Cost:
        """Estimate the bytes for a pass that finds the means and radii of k clusters."""
        cells = k * self.dense_width
        adding = (_MOMENT_BYTES + _ADDING_BYTES) * cells
        if k <= MANY_CLUSTERS:
            return Cost(2 * _MOMENT_BYTES * cells, (self.n_results + 1) * adding, disk=0)
        n_tasks = n_summing_tasks(self.n_rows, self.n_blocks + 1, k)
        return Cost(adding, adding, disk=n_tasks * _MOMENT_BYTES * cells)

    @property
    def class_bytes(self) -> int:
        """The bytes that the submitting process needs for the classes of `--truth`."""
        found = min(self.n_rows, MOST_UNMERGED * self.n_classes)
        return _FOUND_CLASS_BYTES * found + _CLASS_BYTES * self.n_classes

    @property
    def reduction_bytes(self) -> int:
        """The bytes that a process needs for the vocabulary, the projection or the covariance."""
        covariance = 3 * 8 * self.dense_width**2 if self.plan.job.components else 0
        return covariance + (_REDUCING if self.is_reduced else 0)

    def _cost_of_fit(self, estimator: Clusterer) -> Cost:
        """An estimator's own cost. If the rows are estimated, it may take half or twice as many."""
        n, refusals = self.n_rows, []
        for n_rows in [n] if self.exact else [n, n // 2, n * 2]:
            try:
                return estimator.cost(max(n_rows, 1), self.width)
            except DataError as refusal:
                refusals.append(refusal)
        raise refusals[0]
