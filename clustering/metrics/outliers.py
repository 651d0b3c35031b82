"""How unusual a row is, beside a sample of the rows that a model was fitted to.

A row's *outlier score* is its mean distance to the ten nearest rows of that sample, over the same
distance of those ten. So it is about 1 for an ordinary row, in a tight cluster or a loose one.
"""

from itertools import pairwise, starmap
from typing import Any, TypedDict

import numpy as np
import scipy.sparse
from sklearn.metrics.pairwise import euclidean_distances

from swarmcluster.clustering.centres.lookup import (
    Lookup,
    lookup_of,
    nearest_cells,
    nearest_in_cells,
)
from swarmcluster.clustering.kernels.jit import Array

NEIGHBOURS = 10
# A row is sought in so many cells of about 128 rows, but in none over twice as far as the nearest.
_PROBES = 16
_REACH = 4.0
_PAIRS_AT_ONCE = 2**20
_LEAST_SPACING = 1e-30  # in place of a spacing of zero, when all rows are equal

# A row's spacing counts as no less than the median, or the neighbours of near-copies would be
# outliers, and as no more than this quantile, or a few strays would vouch for all around them.
_BULK = 0.9
# A score this many times further above the median than the bulk's is a stray's, and sets no limit.
_STRAY = 5
_ORDINARY = 0.99
# Past the limit, rows are this many times rarer than at that share's edge. In a few columns that
# leaves a wide margin. In many, where all distances are alike, there is no room for one.
_RARER = 4


class Reference(TypedDict):
    """The distinct rows of a sample, with what is needed to score other rows against them."""

    lookup: Lookup | None  # holds dense rows
    sparse: Any  # CSR, or None
    counts: Array  # of each row's copies in the sample
    spacings: Array  # each row's usual distance to its neighbours
    limit: float  # a row with a higher score is far


def fit_reference(x: Any, w: Array, seed: int) -> Reference:
    """Make the reference of sampled rows x, dense or CSR, that stand for the weights w."""
    x, counts, w = _distinct(x, w)
    lookup, sparse = None, x
    if not scipy.sparse.issparse(x):
        lookup, order = lookup_of(x, seed)
        lookup["probes"] = _PROBES
        lookup["reach"] = _REACH
        x, counts, w, sparse = x[order], counts[order], w[order], None
    reference = Reference(lookup=lookup, sparse=sparse, counts=counts, spacings=w, limit=1.0)
    ids, distances = _nearest(reference, x, NEIGHBOURS + 1)
    reference["spacings"] = _spacings(distances[:, 1:])
    others = counts[ids]
    others[:, 0] -= 1  # each row finds itself first
    scores = _scores(reference, ids, distances, others)
    reference["limit"] = _limit(scores, w) * _RARER ** (1 / x.shape[1])
    return reference


def outlier_scores(reference: Reference, x: Any) -> Array:
    """The score of each of the float32 rows x, which are in the same form as the reference's."""
    ids, distances = _nearest(reference, x, NEIGHBOURS)
    return _scores(reference, ids, distances, reference["counts"][ids])


def _distinct(x: Any, w: Array) -> tuple[Any, Array, Array]:
    """The distinct rows of x, with the number and the total weight of each one's copies."""
    if scipy.sparse.issparse(x):
        spans = starmap(slice, pairwise(x.indptr))
        keys = [x.indices[span].tobytes() + x.data[span].tobytes() for span in spans]
    else:
        keys = [row.tobytes() for row in x]
    _, firsts, places = np.unique(np.array(keys, object), return_index=True, return_inverse=True)
    return x[firsts], np.bincount(places), np.bincount(places, w)


def _nearest(reference: Reference, x: Any, count: int) -> tuple[Array, Array]:
    """Each row's nearest reference rows and their distances, (n, count), nearest first.

    Where fewer are found, the rest are infinitely far.
    """
    if (lookup := reference["lookup"]) is not None:
        ids, squared = nearest_in_cells(lookup, x, nearest_cells(lookup, x), count)
        if len(few := np.flatnonzero(ids[:, -1] < 0)):  # beside a few strays, in their own cell
            cells = nearest_cells(lookup | {"reach": np.inf}, x[few])
            ids[few], squared[few] = nearest_in_cells(lookup, x[few], cells, count)
        return ids, np.sqrt(squared, dtype=np.float64)
    points = reference["sparse"]
    count = min(count, points.shape[0])
    step = max(_PAIRS_AT_ONCE // points.shape[0], 1)
    ids = np.empty((x.shape[0], count), np.int64)
    distances = np.empty(ids.shape)
    for start in range(0, len(ids), step):
        some = slice(start, start + step)
        squared = euclidean_distances(x[some], points, squared=True)
        nearest = np.argpartition(squared, np.arange(count), axis=1)[:, :count]
        ids[some] = nearest
        distances[some] = np.sqrt(np.take_along_axis(squared, nearest, axis=1))
    return ids, distances


def _spacings(distances: Array) -> Array:
    """Each reference row's mean distance to its neighbours, kept within the usual range."""
    spacings = _mean(distances, np.isfinite(distances))
    if not spacings.any():
        return np.full(len(spacings), _LEAST_SPACING)
    return np.asarray(spacings.clip(*np.quantile(spacings[spacings > 0], [0.5, _BULK])))


def _scores(reference: Reference, ids: Array, distances: Array, counts: Array) -> Array:
    """Score rows by their nearest reference rows, of which there are `counts` copies."""
    so_far = (counts * np.isfinite(distances)).cumsum(axis=1).clip(max=NEIGHBOURS)
    taken = np.diff(so_far, axis=1, prepend=0)
    spacings = _mean(reference["spacings"][ids], taken)
    return np.asarray(_mean(distances, taken) / np.where(spacings > 0, spacings, 1))


def _mean(values: Array, weights: Array) -> Array:
    """The weighted mean of each row; 0 for one without weight."""
    totals = (np.where(weights > 0, values, 0) * weights).sum(axis=1)
    return np.asarray(totals / np.maximum(weights.sum(axis=1), 1))


def _limit(scores: Array, w: Array) -> float:
    """The score that nearly all of the sample stays within, not counting its strays."""
    middle, bulk = np.quantile(scores, [0.5, _BULK])
    is_kept = scores <= max(middle + _STRAY * (bulk - middle), 1)
    weights = w[is_kept] if w[is_kept].any() else None
    edge = np.quantile(scores[is_kept], _ORDINARY, weights=weights, method="inverted_cdf")
    return max(float(edge), 1.0)
