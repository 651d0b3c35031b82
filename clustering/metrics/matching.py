"""Match the clusters of two labellings by their overlap, so that numbers can carry over.

That needs no centres, so it serves every method and every shape of cluster.
"""

from typing import Any

import numpy as np
import scipy.sparse

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array

# Two clusters that share less of their union than this have only stray rows in common.
_LEAST_JACCARD = 0.1


def count_pairs(old: Array, new: Array, shape: tuple[int, int]) -> Any:
    """Count the rows with each pair of an old and a new label, as a sparse matrix.

    Label c is at index c + 1. Row and column 0 count the negative labels.
    """
    at = np.maximum(old, -1) + 1, np.maximum(new, -1) + 1
    counts = np.ones(len(old), np.int64)
    return scipy.sparse.csr_array((counts, at), shape=(shape[0] + 1, shape[1] + 1))


def overlaps(rows: Rows, shape: tuple[int, int]) -> Any:
    """Count the rows with each pair of attached `old` and `new` labels, in one pass."""
    return reduce_blocks("matching clusters", rows, _count_block, shape)


def _count_block(block: Block, shape: tuple[int, int]) -> Any:
    """Count one block's rows with each pair of its `old` and `new` labels."""
    return count_pairs(block.columns["old"], block.columns["new"], shape)


def regrouped(counts: Any, old_groups: Array, new_groups: Array) -> Any:
    """Add up a table of `count_pairs` by groups, given each old and each new label's group."""
    pairs = counts.tocoo()
    old = np.append(0, old_groups + 1)
    new = np.append(0, new_groups + 1)
    at = old[pairs.row], new[pairs.col]
    return scipy.sparse.csr_array((pairs.data, at), shape=(old.max() + 1, new.max() + 1))


def match(tables: list[Any], old_numbers: Array, next_number: int, n_clusters: int) -> Array:
    """Give each new cluster the number of the old one that it overlaps most, or a new number.

    `tables` are from `count_pairs`, the most trusted first.

    Pairs are matched by falling Jaccard index, so after a split or a merge the number stays with
    the larger part. Unmatched clusters get new numbers, from `next_number` on.
    """
    numbers = np.full(n_clusters, -1, np.int32)
    taken = set()
    for counts in tables:
        pairs, jaccard = _jaccard(counts)
        for at in np.lexsort((pairs.col, pairs.row, -jaccard)):
            old = pairs.row[at] - 1
            new = pairs.col[at] - 1
            if jaccard[at] < _LEAST_JACCARD:
                break
            if min(old, new) >= 0 and old not in taken and numbers[new] < 0:
                numbers[new] = old_numbers[old]
                taken.add(old)
    fresh = numbers < 0
    numbers[fresh] = next_number + np.arange(fresh.sum())
    return numbers


def best_jaccard(old: Array, new: Array, k: int) -> Array:
    """For each of k old clusters, its highest Jaccard index with a new one."""
    counts = count_pairs(old, new, (k, int(new.max()) + 1))
    pairs, jaccard = _jaccard(counts)
    best = np.zeros(k + 1)
    np.maximum.at(best, pairs.row, jaccard * (pairs.col > 0))
    return best[1:]


def _jaccard(counts: Any) -> tuple[Any, Array]:
    """The entries of a table of label pairs in COO form, and the Jaccard index of each."""
    pairs = counts.tocoo()
    union = counts.sum(axis=1)[pairs.row] + counts.sum(axis=0)[pairs.col] - pairs.data
    return pairs, pairs.data / union


def renumber(labels: Array, numbers: Array) -> Array:
    """Replace each label c by numbers[c], leaving −1 and −2 as they are."""
    return np.append(numbers, [-2, -1]).astype(np.int32)[labels]
