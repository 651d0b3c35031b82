"""The weighted mean of each cluster, in memory and in one pass over `Rows`."""

import numpy as np

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array


def cluster_means(rows: Rows, k: int) -> tuple[Array, Array]:
    """The means (k, d) and weights (k,) of prepared rows with `labels` attached, as float64.

    Negative labels are left out. A cluster without weight has a mean of zeros.
    """
    sums, mass = reduce_blocks("averaging clusters", rows, _sums, k)
    return sums / np.where(mass > 0, mass, 1)[:, None], mass


def _sums(block: Block, k: int) -> tuple[Array, Array]:
    return sums_by_label(block.x, block.w, np.array(block.columns["labels"], np.int32), k)
