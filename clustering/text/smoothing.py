"""Let the terms of short texts stand for their subjects.

Two headlines on one subject seldom share a word, and the leading components of such rows are single
frequent words. So each term takes the mean direction of the documents that use it, and a document
is again the sum of its terms. The result is still a basis, so a new document needs no others.
"""

from collections.abc import Iterator

import numpy as np
from sklearn.preprocessing import normalize

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.sparse import Reduction, in_columns, sum_over_blocks

# A round is taken for each of these that the mean number of terms in a document is below. A longer
# text has enough words of its own, and smoothing would only blur related subjects.
_SHORT = (48, 24)
# Averaging draws all terms toward the mean document, so half of that is taken out. With much more
# gone, the texts of a subject that outnumbers all others would have no common direction.
_MEAN_KEPT = 0.5


def smooth(rows: Rows, reduction: Reduction) -> Reduction:
    """Adapt an SVD basis to short texts: each term takes its documents' mean direction.

    It takes up to two rounds, and none if these TF-IDF rows have enough terms.
    """
    rows = in_columns(rows, reduction["columns"])
    basis = reduction["basis"]
    terms, documents = reduce_blocks("measuring documents", rows, _lengths)
    for _ in range(sum(terms < length * documents for length in _SHORT)):
        totals = sum_over_blocks("smoothing terms", rows, _directions_by_term, basis)
        sums = totals[:, :-1]
        mass = totals[:, -1:]
        mean = sums.sum(axis=0) / mass.sum()
        means = (sums - (1 - _MEAN_KEPT) * mass * mean) / np.where(mass > 0, mass, 1)
        basis = np.ascontiguousarray(means, np.float32)
    return Reduction(columns=reduction["columns"], basis=basis)


def _lengths(block: Block) -> Array:
    """A block's weighted count of terms, and the weight of its documents that have any."""
    terms = np.diff(block.x.indptr)
    return np.array([block.w @ terms, block.w @ (terms > 0)])


def _directions_by_term(blocks: Iterator[Block], basis: Array) -> Array:
    """For each term, sum the unit directions of the documents that use it, and their weight.

    That is Xᵀ W [Z, 1], where Z is X · basis with rows of unit length.
    """
    total = np.zeros((len(basis), basis.shape[1] + 1))
    for block in blocks:
        directions = normalize(block.x @ basis)
        total += block.x.T @ (block.w[:, None] * np.c_[directions, np.ones(len(directions))])
    return total
