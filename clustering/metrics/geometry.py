"""How tight the clusters are and how far apart. Noise takes no part."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import poch

from swarmcluster.clustering.centres.means import means_by_label, safe_divide
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace, Workspace
from swarmcluster.clustering.kernels.distances import squared_distances
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.cluster_stats import (
    Outermost,
    Sample,
    cluster_stats,
    dense_block,
)
from swarmcluster.clustering.metrics.counts import Counts, count_rows
from swarmcluster.clustering.metrics.many_clusters import (
    MANY_CLUSTERS,
    chances_of_measuring,
    draw_clusters,
    shown_clusters,
)
from swarmcluster.clustering.metrics.moments import Moments, cluster_moments

FIGURES = ("silhouette", "davies_bouldin", "dunn", "spread")

# Silhouettes lie in [−1, 1] and vary by about 0.2, so 3,000 of them fix the mean to 0.005.
_SILHOUETTE_ROWS = 3000
_FEWEST_SILHOUETTES = 4

_FEWEST_OF_MANY = 2  # each is compared with every centre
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
    silhouettes: Array  # NaN for one of very many that was not measured
    nearest: Array  # the cluster with the nearest centre, or −1
    sample: Sample
    from_centre: Array  # the distance of each row of the sample


class _Measured(NamedTuple):
    """What the passes over the features give."""

    moments: Moments  # of all clusters
    clusters: Array  # the rising labels of those that the rest is of
    chances: Array  # with which each of those was drawn
    outermost: Outermost
    sample: Sample


def measure(
    rows: Rows,
    k: int,
    *,
    metric: str = "euclidean",
    seed: int = 0,
    numbers: Array | None = None,
    workspace: Workspace | None = None,
) -> Geometry:
    """Compute the silhouette, Davies-Bouldin, Dunn and spread of labelled rows, in one pass.

    The rows are prepared, and have `labels` from −1 to k − 1 attached.

    Very many clusters take a second reading, for a sample of the clusters. That sample has all that
    a reader is shown, among which `numbers` decide between equal sizes.
    """
    counts = count_rows(rows, k)
    shown = shown_clusters(counts.sizes[:k], np.arange(k) if numbers is None else numbers)
    found = _read(rows.viewed(dense_block), counts, shown, seed, workspace or MemoryWorkspace())
    mass = found.moments.mass
    centres = found.moments.means
    spreads = found.moments.spreads
    from_centre = _from_centre(found.sample, centres)
    figures: dict[str, float | None] = dict.fromkeys(FIGURES)
    silhouettes = np.zeros(k)
    nearest = np.full(k, -1)
    if mass.any():
        figures["spread"] = float(np.sqrt(np.average(spreads**2, weights=mass)))
    if np.count_nonzero(mass) > 1:
        compared, silhouettes, nearest = _compare(found, from_centre, metric)
        figures |= compared
    return Geometry(
        figures, counts, centres, spreads, silhouettes, nearest, found.sample, from_centre
    )


def _read(rows: Rows, counts: Counts, shown: Array, seed: int, workspace: Workspace) -> _Measured:
    """Read the rows for all clusters' moments, and for outermost rows and a sample of each.

    Among very many clusters, only a sample of the clusters gets the last two.
    """
    k = len(counts.sizes) - 1
    if k <= MANY_CLUSTERS:
        moments, outermost, sample = cluster_stats(rows, counts, np.arange(k), seed)
        return _Measured(moments, np.arange(k), np.ones(k), outermost, sample)
    moments = cluster_moments("averaging clusters", rows, k, workspace)
    chances = chances_of_measuring(moments.mass, moments.spreads, shown)
    clusters = draw_clusters(chances, seed)
    _, outermost, sample = cluster_stats(rows, counts, clusters, seed)
    return _Measured(moments, clusters, chances[clusters], outermost, sample)


def _from_centre(sample: Sample, centres: Array) -> Array:
    """Each sampled row's distance to its centre. That of noise is to the origin."""
    k = len(centres)
    bounds = sample.bounds(k)
    distances = np.empty(len(sample.x), np.float32)
    for c in np.flatnonzero(np.diff(bounds)):
        own = slice(*bounds[c : c + 2])
        centre = centres[c].astype(np.float32) if c < k else 0
        distances[own] = np.linalg.norm(sample.x[own] - centre, axis=1)
    return distances


def _compare(
    found: _Measured, from_centre: Array, metric: str
) -> tuple[dict[str, float | None], Array, Array]:
    """Compute the silhouette, Davies-Bouldin and Dunn, which need two clusters or more.

    Also returns each cluster's silhouette, and the cluster with the nearest centre.
    """
    mass = found.moments.mass
    sample = found.sample
    k = len(mass)
    filled = np.flatnonzero(mass)
    has_weight = mass[found.clusters] > 0
    measured = found.clusters[has_weight]
    stands_for = 1 / found.chances[has_weight]
    counted = np.flatnonzero((sample.w > 0) & (sample.labels < k))
    # A slice spares a copy of the sample, unless some rows weigh nothing.
    which = slice(len(counted)) if counted[-1] < len(counted) else counted
    inside = sample.take(which)
    distances = from_centre[which]
    centres = found.moments.means.astype(np.float32)[filled]
    radii = _radii(_mean_by_cluster(distances, inside, k), found.moments.spreads, measured)
    places = np.searchsorted(filled, measured)
    closest, apart, similarity = _compare_centres(centres, radii[filled], places)
    widest = _greatest_diameter(inside, distances, found.outermost, k)
    nearest = np.full(k, -1)
    nearest[measured] = filled[closest]
    silhouettes = np.where(mass > 0, np.nan, 0)
    silhouettes[measured] = _silhouettes(inside, found.moments, centres, metric)[measured]
    silhouette = np.average(silhouettes[measured], weights=mass[measured] * stands_for)
    davies_bouldin = np.average(similarity, weights=stands_for)
    figures = {
        "silhouette": float(silhouette),
        "davies_bouldin": float(davies_bouldin) if apart.all() else None,
        "dunn": float(apart.min() / widest) if widest else None,
    }
    return figures, silhouettes, nearest


def _radii(sampled: Array, spreads: Array, measured: Array) -> Array:
    """Each cluster's mean distance to its centre: `sampled` if it was `measured`, else estimated.

    The estimate is its root mean square spread, times the measured clusters' ratio of the two.
    """
    radii = spreads * safe_divide(sampled[measured].sum(), spreads[measured].sum())
    radii[measured] = sampled[measured]
    return np.asarray(radii)


def _mean_by_cluster(values: Array, sample: Sample, k: int) -> Array:
    """Each cluster's weighted mean of `values`, which has one for each row of the sample."""
    return means_by_label(values[:, None], sample.sampling_weights, sample.labels, k)[0][:, 0]


def _tiles(x: Array, y: Array) -> Iterator[tuple[Array, Array]]:
    """Yield some row numbers of x at a time, with those rows' squared distances to all of y."""
    step = max(_PAIRS_AT_ONCE // len(y), 1)
    for start in range(0, len(x), step):
        part = x[start : start + step]
        yield np.arange(start, start + len(part)), squared_distances(part, y)


def _compare_centres(centres: Array, radii: Array, some: Array) -> tuple[Array, Array, Array]:
    """For the centres numbered `some`: the nearest other, its distance, and the worst overlap.

    The last is Davies-Bouldin's max (r + r′) / d over the others, for radii r and distance d.
    """
    nearest = np.zeros(len(some), int)
    apart, similarity = np.zeros((2, len(some)))
    for part, squared in _tiles(centres[some], centres):
        between = np.sqrt(squared, out=squared)
        between[np.arange(len(part)), some[part]] = np.inf
        nearest[part] = between.argmin(axis=1)
        apart[part] = between.min(axis=1)
        between[between == 0] = np.inf
        ratios = radii[some[part], None] + radii
        ratios /= between
        similarity[part] = ratios.max(axis=1)
    return nearest, apart, similarity


def _greatest_diameter(sample: Sample, from_centre: Array, outer: Outermost, k: int) -> float:
    """The longest distance found between two rows of one cluster; at most the true one."""
    bounds = sample.bounds(k)
    outer_bounds = np.searchsorted(outer.labels, np.arange(k + 1))
    longest = 0.0
    for c in np.flatnonzero(np.diff(bounds)):
        own = slice(*bounds[c : c + 2])
        extreme = outer.x[slice(*outer_bounds[c : c + 2])]
        farthest = sample.x[own][np.argsort(-from_centre[own])[:_DIAMETER_ENDS]]
        pairs = squared_distances(
            np.vstack([extreme, farthest]), np.vstack([extreme, sample.x[own]])
        )
        longest = max(longest, float(pairs.max()))
    return float(np.sqrt(longest))


def _silhouettes(sample: Sample, found: Moments, centres: Array, metric: str) -> Array:
    """Estimate each cluster's mean silhouette, (b − a) / max(a, b), from the sample.

    a is a row's mean distance to the others of its cluster, and b the least mean distance to
    another cluster. A row alone in its cluster scores 0. `centres` are those of the clusters that
    have weight.
    """
    k = len(found.mass)
    bounds = sample.bounds(len(found.mass))
    share = np.maximum(found.mass / found.mass.sum(), 1 / np.count_nonzero(found.mass))
    fewest = _FEWEST_SILHOUETTES if k <= MANY_CLUSTERS else _FEWEST_OF_MANY
    quota = np.ceil(_SILHOUETTE_ROWS * share).clip(fewest)
    scored = sample.take(sample.ranks() < quota[sample.labels])
    targets = np.column_stack([scored.labels, _nearest_others(scored, found, centres)])
    totals = np.zeros(targets.size)
    is_sampled = np.diff(bounds)[targets] > 0
    order = np.argsort(targets, axis=None, kind="stable")
    order = order[is_sampled.flat[order]]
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
    means = safe_divide(totals.reshape(targets.shape), others)
    lacking = scored.x[np.nonzero(~is_sampled)[0]]
    means[~is_sampled] = _likely_distances(lacking, targets[~is_sampled], found, metric)
    a = means[:, 0]
    b = means[:, 1:].min(axis=1)
    scores = np.divide(b - a, np.maximum(a, b), out=np.zeros(len(a)), where=~alone & (a != b))
    return _mean_by_cluster(scores, scored, k)


def _likely_distances(x: Array, clusters: Array, found: Moments, metric: str) -> Array:
    """Each row's mean distance to the rows of a cluster, judged from that cluster's moments.

    The mean of the squared distance is exact. It is taken to have a gamma distribution, with the
    variance that normal columns would give it.
    """
    gaps = np.square(x - found.means[clusters])
    variances = found.scatter[clusters] / found.mass[clusters, None]
    mean = gaps.sum(axis=1) + variances.sum(axis=1)
    if metric == "cosine":
        return np.asarray(mean / 2)
    variance = (variances * (4 * gaps + 2 * variances)).sum(axis=1)
    varies = variance > 0
    shape = mean[varies] ** 2 / variance[varies]
    distances = np.sqrt(mean)
    distances[varies] *= poch(shape, 0.5) / np.sqrt(shape)
    return np.asarray(distances)


def _nearest_others(scored: Sample, found: Moments, centres: Array) -> Array:
    """For each row, the few other clusters to which its root mean square distance is least."""
    filled = np.flatnonzero(found.mass > 0)
    variances = found.total_variances[filled].astype(np.float32)
    others = np.empty((len(scored.x), min(_NEAREST_OTHERS, len(filled) - 1)), np.int64)
    for part, squared in _tiles(scored.x, centres):
        squared += variances
        squared[np.arange(len(part)), np.searchsorted(filled, scored.labels[part])] = np.inf
        for place in range(others.shape[1]):
            best = squared.argmin(axis=1)
            others[part, place] = filled[best]
            squared[np.arange(len(part)), best] = np.inf
    return others
