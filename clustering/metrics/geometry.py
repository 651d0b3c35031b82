"""How tight the clusters are and how far apart. Noise takes no part."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.kernels.distances import squared_distances
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.cluster_stats import Outermost, Sample, cluster_stats
from swarmcluster.clustering.metrics.counts import Counts, count_rows
from swarmcluster.clustering.metrics.moments import Moments

FIGURES = ("silhouette", "davies_bouldin", "dunn", "spread")

# Silhouettes lie in [−1, 1] and vary by about 0.2, so 3,000 of them fix the mean to 0.005.
_SILHOUETTE_ROWS, _FEWEST_SILHOUETTES = 3000, 4
# A row's nearest other cluster by mean distance is sought among the nearest by RMS distance, which
# the moments give exactly. So the cost does not grow as k².
_NEAREST_OTHERS = 5
# Both ends of a diameter lie far from the mean; one is sought among so many of the farthest rows.
_DIAMETER_ENDS = 128
_PAIRS_AT_ONCE = 2**21


class Geometry(NamedTuple):
    """The result of `measure`. Arrays are by cluster, and zero for an empty one."""

    figures: dict[str, float | None]  # None where there is no answer, as for a single cluster
    counts: Counts
    centres: Array
    spreads: Array  # root mean square distance to the centre
    silhouettes: Array
    nearest: Array  # the cluster with the nearest centre, or −1
    sample: Sample
    from_centre: Array  # the distance of each row of the sample


def measure(rows: Rows, k: int, *, metric: str = "euclidean", seed: int = 0) -> Geometry:
    """Score prepared rows that have `labels` from −1 to k − 1 attached, reading them once."""
    counts = count_rows(rows, k)
    found, sample = cluster_stats(rows, counts, seed)
    mass, centres = found.moments.mass, found.moments.means
    filled, spreads = np.flatnonzero(mass), np.sqrt(found.moments.variances.sum(axis=1))
    with_noise = np.pad(centres, [(0, 1), (0, 0)]).astype(np.float32)
    groups = zip(np.split(sample.x, sample.bounds(k)[1:-1]), with_noise, strict=True)
    from_centre = np.concatenate([np.linalg.norm(x - centre, axis=1) for x, centre in groups])
    figures: dict[str, float | None] = dict.fromkeys(FIGURES)
    silhouettes, nearest = np.zeros(k), np.full(k, -1)
    if len(filled):
        figures["spread"] = float(np.sqrt(np.average(spreads**2, weights=mass)))
    if len(filled) > 1:
        counted = np.flatnonzero((sample.w > 0) & (sample.labels < k))
        # A slice spares a copy of the sample, unless some rows weigh nothing.
        which = slice(len(counted)) if counted[-1] < len(counted) else counted
        inside, distances = sample.take(which), from_centre[which]
        radii = _mean_by_cluster(distances, inside, k)
        closest, apart, similarity = _compare_centres(with_noise[filled], radii[filled])
        widest = _greatest_diameter(inside, distances, found.outermost, k)
        nearest[filled], silhouettes = filled[closest], _silhouettes(inside, found.moments, metric)
        figures["silhouette"] = float(np.average(silhouettes, weights=mass))
        figures["davies_bouldin"] = float(similarity.mean()) if apart.all() else None
        figures["dunn"] = float(apart.min() / widest) if widest else None
    return Geometry(figures, counts, centres, spreads, silhouettes, nearest, sample, from_centre)


def _mean_by_cluster(values: Array, sample: Sample, k: int) -> Array:
    return means_by_label(values[:, None], sample.sampling_weights, sample.labels, k)[0][:, 0]


def _tiles(x: Array, y: Array) -> Iterator[tuple[Array, Array]]:
    """Some rows of x at a time, and their squared distances to all of y."""
    step = max(_PAIRS_AT_ONCE // len(y), 1)
    for start in range(0, len(x), step):
        part = x[start : start + step]
        yield np.arange(start, start + len(part)), squared_distances(part, y)


def _compare_centres(centres: Array, radii: Array) -> tuple[Array, Array, Array]:
    """Each centre's nearest other, its distance, and Davies-Bouldin's max (r_i + r_j) / d_ij."""
    nearest, (apart, similarity) = np.zeros(len(centres), int), np.zeros((2, len(centres)))
    for part, squared in _tiles(centres, centres):
        between = np.sqrt(squared)
        between[np.arange(len(part)), part] = np.inf
        nearest[part], apart[part] = between.argmin(axis=1), between.min(axis=1)
        between[between == 0] = np.inf
        similarity[part] = ((radii[part, None] + radii) / between).max(axis=1)
    return nearest, apart, similarity


def _greatest_diameter(sample: Sample, from_centre: Array, outer: Outermost, k: int) -> float:
    """The longest distance found within any cluster: never more than the true one."""
    bounds, outer_bounds = sample.bounds(k), np.searchsorted(outer.labels, np.arange(k + 1))
    longest = 0.0
    for c in np.flatnonzero(np.diff(bounds)):
        own, extreme = slice(*bounds[c : c + 2]), outer.x[slice(*outer_bounds[c : c + 2])]
        farthest = sample.x[own][np.argsort(-from_centre[own])[:_DIAMETER_ENDS]]
        pairs = squared_distances(
            np.vstack([extreme, farthest]), np.vstack([extreme, sample.x[own]])
        )
        longest = max(longest, float(pairs.max()))
    return float(np.sqrt(longest))


def _silhouettes(sample: Sample, found: Moments, metric: str) -> Array:
    """Each cluster's mean of (b − a) / max(a, b).

    a is a row's mean distance to the others of its cluster, and b the least mean distance to
    another cluster. A row alone in its cluster scores 0.
    """
    k, bounds = len(found.mass), sample.bounds(len(found.mass))
    share = np.maximum(found.mass / found.mass.sum(), 1 / np.count_nonzero(found.mass))
    quota = np.ceil(_SILHOUETTE_ROWS * share).clip(_FEWEST_SILHOUETTES)
    scored = sample.take(sample.ranks() < quota[sample.labels])
    targets = np.column_stack([scored.labels, _nearest_others(scored, found)])
    totals = np.zeros(targets.size)
    order = np.argsort(targets, axis=None, kind="stable")
    for pairs in np.split(order, np.flatnonzero(np.diff(targets.flat[order])) + 1):
        members = slice(*bounds[targets.flat[pairs[0]] :][:2])
        for part, squared in _tiles(scored.x[pairs // targets.shape[1]], sample.x[members]):
            distances = squared / 2 if metric == "cosine" else np.sqrt(squared, out=squared)
            totals[pairs[part]] = np.einsum("ij,j->i", distances, sample.sampling_weights[members])
    others = np.bincount(sample.labels, sample.sampling_weights, k)[targets]
    # A row of weight 3 is three rows: it has two neighbours at distance 0, and is not its own.
    others[:, 0] += np.maximum(scored.w - 1, 0) - scored.sampling_weights
    alone = others[:, 0] <= 1e-12 * scored.sampling_weights
    others[alone, 0] = 1
    means = totals.reshape(targets.shape) / others
    a, b = means[:, 0], means[:, 1:].min(axis=1)
    scores = np.divide(b - a, np.maximum(a, b), out=np.zeros(len(a)), where=~alone & (a != b))
    return _mean_by_cluster(scores, scored, k)


def _nearest_others(scored: Sample, found: Moments) -> Array:
    """For each row, the other clusters to which its root mean square distance is least."""
    filled = np.flatnonzero(found.mass > 0)
    variances = found.variances[filled].sum(axis=1).astype(np.float32)
    others = np.empty((len(scored.x), min(_NEAREST_OTHERS, len(filled) - 1)), np.int64)
    for part, squared in _tiles(scored.x, found.means[filled].astype(np.float32)):
        squared += variances
        squared[np.arange(len(part)), np.searchsorted(filled, scored.labels[part])] = np.inf
        for place in range(others.shape[1]):
            best = squared.argmin(axis=1)
            others[part, place], squared[np.arange(len(part)), best] = filled[best], np.inf
    return others
