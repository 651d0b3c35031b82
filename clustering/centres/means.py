"""The weighted mean of each cluster, in memory and in one pass over `Rows`."""

import numpy as np

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array


def means_by_label(x: Array, w: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """The means (k, d) and weights (k,) of dense rows x (n, d) with weights w (n,), as float64.

    Negative labels are left out. A cluster without weight has a mean of zeros.
    """
    sums, mass = sums_by_label(x, w, np.require(labels, np.int32, ["C", "W"]), k)
    return safe_divide(sums, mass[:, None]), mass


def cluster_means(rows: Rows, k: int) -> tuple[Array, Array]:
    """Each cluster's weighted mean and weight, in one pass over rows with `labels` attached."""
    sums, mass = reduce_blocks("averaging clusters", rows, _sums, k)
    return safe_divide(sums, mass[:, None]), mass


def _sums(block: Block, k: int) -> tuple[Array, Array]:
    """A block's weighted sum of rows (k, d) and total weight (k,), by its `labels` column."""
    return sums_by_label(block.x, block.w, np.array(block.columns["labels"], np.int32), k)


def safe_divide(totals: Array, weights: Array) -> Array:
    """totals / weights, leaving a total as it is where the weight is zero."""
    return np.asarray(totals / np.where(weights > 0, weights, 1))
