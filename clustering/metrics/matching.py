"""Stable cluster numbers: the previous model labels today's rows, and clusters match by overlap.

That needs no IDs and no centres, so it serves every method and every shape of cluster.
"""

from typing import Any

import numpy as np
import scipy.sparse

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array

# Two clusters that share less of their union than this have only stray rows in common.
_LEAST_JACCARD = 0.1
# The reach lies past nearly every training row by half the width of their distances' upper tail. A
# multiple of the quantile would be too wide in high dimensions, where distances crowd together.
_NEARLY_ALL, _MARGIN = 0.999, 0.5


def reach_of(distances: Array) -> float:
    """The distance beyond which a row is far from everything in training, from a sample."""
    middle, high = np.quantile(distances[np.isfinite(distances)], [0.5, _NEARLY_ALL])
    return float(high + _MARGIN * (high - middle))


def count_pairs(old: Array, new: Array, shape: tuple[int, int]) -> Any:
    """How many rows have each pair of labels. Row and column 0 count the negative labels."""
    at = np.maximum(old, -1) + 1, np.maximum(new, -1) + 1
    counts = np.ones(len(old), np.int64)
    return scipy.sparse.csr_array((counts, at), shape=(shape[0] + 1, shape[1] + 1))


def overlaps(old: list[Piece], new: list[Piece], shape: tuple[int, int]) -> Any:
    """`count_pairs` for two labellings of the same blocks."""
    rows = Rows({"x": old, "new": new}, [piece.shape[0] for piece in old], 1)
    return reduce_blocks("matching clusters", rows, _count_block, shape)


def _count_block(block: Block, shape: tuple[int, int]) -> Any:
    return count_pairs(block.x, block.columns["new"], shape)


def match(evidence: list[Any], old_numbers: Array, next_number: int, n_clusters: int) -> Array:
    """The number for each new cluster, from tables of `count_pairs`, the most trusted first.

    The pairs that overlap most are settled first, so after a split or a merge the number stays with
    the larger part. Other clusters get numbers that no run before has used.
    """
    numbers, taken = np.full(n_clusters, -1, np.int32), set()
    for counts in evidence:
        pairs = counts.tocoo()
        union = counts.sum(axis=1)[pairs.row] + counts.sum(axis=0)[pairs.col] - pairs.data
        jaccard = pairs.data / union
        for at in np.lexsort((pairs.col, pairs.row, -jaccard)):
            old, new = pairs.row[at] - 1, pairs.col[at] - 1
            if jaccard[at] < _LEAST_JACCARD:
                break
            if min(old, new) >= 0 and old not in taken and numbers[new] < 0:
                numbers[new] = old_numbers[old]
                taken.add(old)
    fresh = numbers < 0
    numbers[fresh] = next_number + np.arange(fresh.sum())
    return numbers


def renumber(labels: Array, numbers: Array) -> Array:
    """Stable numbers in place of a model's labels. Negative labels keep their meaning."""
    return np.append(numbers, [-2, -1]).astype(np.int32)[labels]


def cluster_means(rows: Rows, labels: list[Piece], n_clusters: int) -> tuple[Array, Array]:
    """Each cluster's weighted mean, and whether it has any weight. Negative labels are left out."""
    labelled = rows.attach(labels=labels)
    sums, masses = reduce_blocks("averaging clusters", labelled, _sum_block, n_clusters)
    sums = sums.toarray() if scipy.sparse.issparse(sums) else sums
    return sums / np.where(masses > 0, masses, 1)[:, None], masses > 0


def _sum_block(block: Block, n_clusters: int) -> tuple[Any, Array]:
    labels = block.columns["labels"]
    kept = np.flatnonzero(labels >= 0)
    shape = n_clusters, len(labels)
    members = scipy.sparse.csr_array((block.w[kept], (labels[kept], kept)), shape=shape)
    return members @ block.x, members.sum(axis=1)
