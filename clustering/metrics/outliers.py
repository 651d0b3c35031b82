"""How unusual a row is, beside a sample of the rows that a model was fitted to.

A row's *outlier score* is its mean distance to the ten nearest other rows of that sample, over the
usual such distance, or *spacing*, of those ten. So it is about 1 for an ordinary row, in a tight
cluster or a loose one. It follows from the row's values alone, whether the row was fitted or not.
"""

from itertools import pairwise, starmap
from typing import Any, TypedDict

import numpy as np
import scipy.sparse

from swarmcluster.clustering.centres.lookup import (
    Lookup,
    lookup_of,
    nearest_cells,
    nearest_in_cells,
)
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.outlier_kernels import distance_ratios, sparse_nearest

NEIGHBOURS = 10
# A row is sought in so many cells of about 128 rows, but in none over twice as far as the nearest.
_PROBES = 16
_REACH = 4.0
_LEAST_SPACING = 1e-30  # in place of a spacing of zero, when all rows are equal
_HIGHEST = float(np.finfo(np.float32).max)

# A row's spacing counts as no less than the median, or the neighbours of near-copies would be
# outliers, and as no more than this quantile, or a few strays would vouch for all around them.
_BULK = 0.9
# A cluster has a range of its own if it lies outside the whole's, and its median is this many times
# larger or smaller. One with under this share of the weight may be strays or foreign rows.
_OTHER_SCALE = 3
_SMALL_SHARE = 0.03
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


def fit_reference(x: Any, w: Array, clusters: Array, seed: int) -> Reference:
    """Make the reference of sampled rows x, dense or CSR, with their weights and clusters."""
    firsts, counts, w = _distinct(x, w)
    x, clusters = x[firsts], clusters[firsts]
    lookup, sparse = None, x
    if not scipy.sparse.issparse(x):
        lookup, order = lookup_of(x, seed)
        lookup["probes"] = _PROBES
        lookup["reach"] = _REACH
        x, counts, w, clusters, sparse = x[order], counts[order], w[order], clusters[order], None
    reference = Reference(lookup=lookup, sparse=sparse, counts=counts, spacings=w, limit=1.0)
    ids, squared = _nearest(reference, x)
    own = _mean_distances(squared[:, 1:])  # each row finds itself first
    spacings = _in_usual_range(own)
    limit = _limit(distance_ratios(ids, squared, counts, spacings), w) * _RARER ** (1 / x.shape[1])
    for members in _of_other_scales(own, w, clusters):
        spacings[members] = _in_usual_range(own[members])
        scores = distance_ratios(ids[members], squared[members], counts, spacings)
        # Near-copies have a long tail, which must not be far.
        spacings[members] *= max(np.quantile(scores, _ORDINARY) / limit, 1)
    reference["spacings"] = spacings
    reference["limit"] = limit
    return reference


def outlier_scores(reference: Reference, x: Any) -> Array:
    """The float32 score of each of the rows x, which are in the same form as the reference's."""
    ratios = distance_ratios(*_nearest(reference, x), reference["counts"], reference["spacings"])
    return np.asarray(ratios.clip(max=_HIGHEST), np.float32)


def _distinct(x: Any, w: Array) -> tuple[Array, Array, Array]:
    """The position of each distinct row of x, with the number and total weight of its copies."""
    if scipy.sparse.issparse(x):
        spans = starmap(slice, pairwise(x.indptr))
        keys = np.array([x.indices[at].tobytes() + x.data[at].tobytes() for at in spans], object)
    else:
        keys = x.view(f"V{x.itemsize * x.shape[1]}").ravel()
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, np.bincount(places), np.bincount(places, w)


def _nearest(reference: Reference, x: Any) -> tuple[Array, Array]:
    """Each row's nearest reference rows and their squared distances, (n, `NEIGHBOURS` + 1), rising.

    Where fewer are found, the rest are −1 at infinity.
    """
    count = NEIGHBOURS + 1  # one of them may be the row itself
    if (lookup := reference["lookup"]) is None:
        by_term = scipy.sparse.csc_array(reference["sparse"], dtype=np.float64)
        norms = by_term.multiply(by_term).sum(axis=1)
        return sparse_nearest(_arrays(x), _arrays(by_term), norms, count)
    ids, squared = nearest_in_cells(lookup, x, nearest_cells(lookup, x), count)
    if len(few := np.flatnonzero(ids[:, -1] < 0)):  # beside a few strays, in their own cell
        cells = nearest_cells(lookup | {"reach": np.inf}, x[few])
        ids[few], squared[few] = nearest_in_cells(lookup, x[few], cells, count)
    return ids, squared


def _arrays(x: Any) -> tuple[Array, Array, Array]:
    """A compressed sparse matrix's three arrays, in the types that the kernel is compiled for."""
    return x.indptr.astype(np.int64), x.indices.astype(np.int32), x.data.astype(np.float32)


def _mean_distances(squared: Array) -> Array:
    """The mean of each row's distances to the neighbours that were found; 0 without any."""
    is_found = np.isfinite(squared)
    totals = np.sqrt(squared, dtype=np.float64).sum(axis=1, where=is_found)
    return np.asarray(totals / is_found.sum(axis=1).clip(min=1))


def _usual_range(spacings: Array) -> Array:
    """The median and the bulk's edge of those spacings that are not zero."""
    if not spacings.any():
        return np.full(2, _LEAST_SPACING)
    return np.asarray(np.quantile(spacings[spacings > 0], [0.5, _BULK]))


def _in_usual_range(spacings: Array) -> Array:
    """Spacings, clipped to their usual range."""
    return np.asarray(spacings.clip(*_usual_range(spacings)))


def _of_other_scales(spacings: Array, w: Array, clusters: Array) -> list[Array]:
    """The rows of each large cluster that is far tighter or looser than the whole sample."""
    middle, bulk = _usual_range(spacings)
    numbers, places = np.unique(clusters, return_inverse=True)
    is_large = np.bincount(places, w) >= _SMALL_SHARE * w.sum()
    has_own_neighbours = np.bincount(places) > 2 * NEIGHBOURS
    found = []
    for number in numbers[is_large & has_own_neighbours & (numbers >= 0)]:
        members = np.flatnonzero(clusters == number)
        low, high = np.quantile(spacings[members], [0.5, _ORDINARY])
        is_tight = high < middle and low < middle / _OTHER_SCALE
        if is_tight or low > max(bulk, middle * _OTHER_SCALE):
            found.append(members)
    return found


def _limit(scores: Array, w: Array) -> float:
    """The score that nearly all of the sample stays within, not counting its strays."""
    middle, bulk = np.quantile(scores, [0.5, _BULK])
    is_kept = scores <= max(middle + _STRAY * (bulk - middle), 1)
    weights = w[is_kept] if w[is_kept].any() else None
    edge = np.quantile(scores[is_kept], _ORDINARY, weights=weights, method="inverted_cdf")
    return max(float(edge), 1.0)
