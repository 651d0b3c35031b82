"""What gets agglomerated: distinct rows or micro-clusters, and their dissimilarities."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.metrics.pairwise import euclidean_distances

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import as_centres, kmeans
from swarmcluster.clustering.centres.many_centres import many_centres_of
from swarmcluster.clustering.core.passes import take_rows
from swarmcluster.clustering.core.rows import Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.distances import nearest, squared_distances
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.overlap.centres import refine

MOST_LEAVES = 6000
"""The agglomeration holds three square arrays, 576 MB for this many leaves."""
MOST_RETRIED = 512
"""Up to so many micro-clusters are placed several times. More are placed once, by region."""

# √n micro-clusters have √n rows each, enough to average out a document's noise. The bounds leave a
# few for each topic of a small collection, and keep the cost of a pass linear in the rows.
_FEWEST_MICRO = 64
_MOST_MICRO = 256
_MICRO_A_CLUSTER = 4
_MOST_SPARE = 1000

_KMEANS_STEPS = 10
_TILE = 256  # sparse rows compared with all leaves at once


def micro_count(n_rows: int, k: int) -> int:
    """How many micro-clusters to agglomerate into k clusters."""
    by_rows = min(max(math.isqrt(n_rows), _FEWEST_MICRO), _MOST_MICRO)
    return min(max(by_rows, min(_MICRO_A_CLUSTER * k, k + _MOST_SPARE)), MOST_LEAVES, n_rows)


def micro_clusters(
    sample: Coreset, count: int, cosine: bool, seed: int, start: int
) -> tuple[Array, Array]:
    """The means and weights of up to `count` k-means clusters of the sample."""
    if count > MOST_RETRIED:
        found = many_centres_of(sample, count, seed)
    else:
        found = kmeans(
            *sample,
            count,
            block_rng(seed, Stream.OVERLAP_MICROCLUSTERS, start),
            max_iter=_KMEANS_STEPS,
        )
    means, mass = refine(sample, found.centres, cosine)
    return means[mass > 0], mass[mass > 0]


def distinct_rows(rows: Rows) -> tuple[Any, Array]:
    """Load all rows that have weight, merging equal ones; return them and their weights.

    They keep their order, and sparse rows stay sparse.
    """
    x, w = take_rows(rows, np.arange(len(rows)))
    x = x[w > 0]
    w = w[w > 0]
    if scipy.sparse.issparse(x):
        x.sum_duplicates()
        x.eliminate_zeros()
        spans = map(slice, x.indptr[:-1], x.indptr[1:])
        keys = [x.indices[span].tobytes() + x.data[span].tobytes() for span in spans]
    else:
        keys = [row.tobytes() for row in x + np.float32(0)]  # −0 becomes 0
    first: dict[bytes, int] = {}
    owner = [first.setdefault(key, i) for i, key in enumerate(keys)]
    kept = list(first.values())
    return x[kept], np.bincount(owner, w)[kept]


def between_rows(x: Any, cosine: bool) -> Array:
    """The dissimilarities (n, n) of rows: 1 − cosine of unit rows, or else their distance."""
    if scipy.sparse.issparse(x):
        d = np.concatenate([tile.astype(np.float32) for tile in _sparse_tiles(x, x)])
        np.fill_diagonal(d, 0)
    else:
        d = squared_distances(x, x)
    return np.asarray(np.multiply(d, 0.5, out=d) if cosine else np.sqrt(d, out=d))


def between_means(means: Array, w: Array, *, centred: bool) -> Array:
    """The dissimilarities (n, n) of micro-clusters: 1 − the mean cosine between their rows.

    That is 1 − the product of their means.

    `centred` takes the cosines about the mean of all rows, so that what every document has in
    common, such as a house style, does not count as similarity.
    """
    u = means.astype(np.float64)
    if centred:
        middle = w @ u / w.sum()
        mean_square = 1 - 2 * u @ middle + middle @ middle  # of the rows' distances from it
        u = (u - middle) / np.sqrt(np.maximum(mean_square, 1e-6))[:, None]
    return np.asarray(1 - u @ u.T, np.float32)


def nearest_leaf(x: Any, leaves: Any) -> Array:
    """For each row the number of the nearest leaf. The rows may be sparse if the leaves are."""
    if scipy.sparse.issparse(leaves):
        return np.concatenate([tile.argmin(axis=1) for tile in _sparse_tiles(x, leaves)])
    return nearest(x, as_centres(leaves))[0]


def _sparse_tiles(x: Any, y: Any) -> Any:
    """Yield the squared distances from sparse rows x to all of y, a few rows of x at a time."""
    y = y.astype(np.float64)
    for start in range(0, x.shape[0], _TILE):
        yield euclidean_distances(x[start : start + _TILE].astype(np.float64), y, squared=True)
