"""How much a plan has to cluster: the figures from which each stage works out its cost."""

from dataclasses import dataclass
from functools import cached_property

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.rows import rows_per_block
from swarmcluster.flows.parts import Parts
from swarmcluster.flows.plan import Plan

MB = 2**20
SAMPLE_BYTES = 64 * MB  # what scaling and scoring collect in the submitting process
COPIES_OF_A_BLOCK = 8  # in units of float32: the table's float64 values and what is made of them
OUTPUT_BYTES = 128  # a row's outputs, in the workspace and again in the run

_REDUCED_WIDTH = 128  # an upper bound for text and wide sparse rows
_REDUCING = 256 * MB  # their vocabulary and projection
_HANDLE_BYTES = 8 * 2**10  # of handles and tasks for each block


@dataclass(frozen=True)
class Workload:
    """A plan with the size of its input."""

    plan: Plan
    n_rows: int
    exact: bool  # whether `n_rows` was counted, or judged from the files' sizes
    table_width: int
    reduced: bool  # whether the rows are text or sparse
    table_bytes: int

    @property
    def dense_width(self) -> int:
        """The columns of a row before `--components`."""
        return _REDUCED_WIDTH if self.reduced else self.table_width

    @property
    def width(self) -> int:
        """The columns of a prepared row."""
        return self.plan.job.components or self.dense_width

    @property
    def block_bytes(self) -> int:
        """What a task needs to work on one block."""
        n_rows = min(rows_per_block(self.dense_width), self.n_rows)
        return COPIES_OF_A_BLOCK * 4 * self.dense_width * n_rows

    @property
    def handle_bytes(self) -> int:
        """What the submitting process needs in any stage to keep track of the blocks."""
        return _HANDLE_BYTES * (self.n_rows // rows_per_block(self.dense_width))

    @property
    def reduction_bytes(self) -> int:
        """What a process needs for the vocabulary, the projection or the covariance."""
        covariance = 3 * 8 * self.dense_width**2 * bool(self.plan.job.components)
        return _REDUCING * self.reduced + covariance

    @cached_property
    def fit(self) -> Cost:
        """The method's own estimate. Raises DataError if it cannot take so many rows, or so few."""
        if self.plan.model is not None:
            return Cost(**Parts(self.plan.model).cost)
        # An estimate of the rows must not refuse a job that the true count would allow.
        n, estimator, refusals = self.n_rows, self.plan.job.new_estimator(), []
        for n_rows in [n] if self.exact else [n, n // 2, n * 2]:
            try:
                return estimator.cost(max(n_rows, 1), self.width)
            except DataError as refusal:
                refusals.append(refusal)
        raise refusals[0]
