"""The coarse and the fine clusters: a model's own joined, and its hierarchy cut lower down."""

from typing import TypedDict

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import as_centres
from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.clustering.core.inputs import NOISE
from swarmcluster.clustering.core.levels import (
    COARSE,
    FINE,
    clearest_count,
    coarse_counts,
    fine_counts,
)
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.overlap.centres import as_points, refine
from swarmcluster.clustering.overlap.hierarchy import Hierarchy, partition

LINKAGE_BYTES = 8  # times the square of k: the distances of all pairs of clusters, and a copy


class OtherCuts(TypedDict):
    """What gives a row its coarse and its fine cluster, once its main cluster is known."""

    coarse: Array  # int32: the coarse label of each label
    parents: Array  # int32, rising: the label of each fine label
    points: Array  # of the fine clusters; a row gets the nearest of those in its cluster


def coarse_labels(means: Array) -> Array:
    """The coarse label of each cluster, from a clear cut of Ward's linkage of their means.

    The top of the hierarchy itself often parts only a few oddities from one giant.
    """
    if len(means) == 1:
        return np.zeros(1, np.int32)
    tree = linkage(means, "ward")
    count = clearest_count(tree[::-1, 2], coarse_counts(len(means)))
    return np.asarray(fcluster(tree, count, "maxclust") - 1, np.int32)


def fine_points(
    hierarchy: Hierarchy, leaves: Coreset, sample: Coreset, labels: Array, k: int, cosine: bool
) -> tuple[Array, Array]:
    """The fine clusters' labels and points, from a clear cut of the hierarchy below k.

    Each cluster's parts are refined on those rows of the sample that have its label in `labels`.
    """
    count = clearest_count(hierarchy["heights"][::-1], fine_counts(k))
    fine = partition(hierarchy["merges"], count)
    means = as_centres(means_by_label(*leaves, fine, count)[0])
    parents = np.empty(count, np.int32)
    parents[fine] = partition(hierarchy["merges"], k)
    points = [
        _refined(Coreset(sample.x[rows], sample.w[rows]), means[parts], cosine)
        for rows, parts in zip(_positions(labels, k), _positions(parents, k), strict=True)
    ]
    return np.repeat(np.arange(k, dtype=np.int32), list(map(len, points))), np.concatenate(points)


def _refined(rows: Coreset, means: Array, cosine: bool) -> Array:
    """The points of one cluster's parts, moved to fit its rows, without those that get none."""
    if len(means) == 1 or len(rows.w) < len(means):
        return as_points(means[:1], cosine)
    points = as_points(refine(rows, means, cosine)[0], cosine)
    return points.take(np.unique(nearest(rows.x, points)[0]), axis=0)


def level_outputs(x: Array, labels: Array, cuts: OtherCuts | None) -> dict[str, Array]:
    """The coarse and the fine cluster of rows x with these main clusters, if there are `cuts`."""
    if cuts is None:
        return {}
    k = len(cuts["coarse"])
    points = as_centres(cuts["points"])
    starts = np.searchsorted(cuts["parents"], np.arange(k + 1))
    fine = np.full(len(x), NOISE, np.int32)
    for label, rows in enumerate(_positions(labels, k)):
        if len(rows):
            first = starts[label]
            fine[rows] = first + nearest(x[rows], points[first : starts[label + 1]])[0]
    return {COARSE: np.where(labels < 0, labels, cuts["coarse"][labels]), FINE: fine}


def _positions(labels: Array, k: int) -> list[Array]:
    """For each of k labels, the positions that have it."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(k)))[1:]
