"""Clusters as means of rows: finding the means, and placing rows in one or more clusters.

Under cosine a row belongs to the mean whose direction is nearest. The mean's length is kept, since
it says how similar the cluster's rows typically are to that direction.
"""

from typing import Any

import numpy as np
import scipy.sparse

from swarmcluster.clustering.core.coreset import Coreset
from swarmcluster.clustering.core.distance_kernels import nearest
from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.kmeans import as_centres
from swarmcluster.clustering.core.kmeans_kernels import assign_and_sum

# A few steps mend the borders that micro-clusters drew; many would forget the hierarchy.
_STEPS = 3
_TILE_VALUES = 2**18  # rows × clusters at once
# No k stands out if the best is in the last fifth of those tried and its silhouette is weak. A knee
# counts if it explains a tenth more of the error than an even decline would.
_LATE, _WEAK, _KNEE = 0.8, 0.5, 0.1


def targets(means: Array, cosine: bool) -> Array:
    """The points to whose nearest a row belongs."""
    lengths = np.linalg.norm(means, axis=1, keepdims=True) if cosine else 1.0
    return as_centres(means / np.maximum(lengths, 1e-30))


def means_by_label(x: Array, w: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """Each of k clusters' weighted mean and weight."""
    shares = scipy.sparse.csr_array((w, (labels, np.arange(len(w)))), (k, len(w)))
    mass = np.bincount(labels, w, k)
    return as_centres(shares @ x / mass[:, None]), mass


def refine(sample: Coreset, means: Array, cosine: bool) -> tuple[Array, Array]:
    """The means and weights after a few k-means steps, which keep their number and order."""
    means = means.copy()
    for _ in range(_STEPS):
        points = targets(means, cosine)
        sums, mass, _ = assign_and_sum(*sample, points)
        held = mass > 0
        means[held] = sums[held] / mass[held, None]
        if not held.all():
            far = np.argsort(-nearest(sample.x, points)[1], kind="stable")
            means[~held] = sample.x[far[: np.count_nonzero(~held)]]
    return means, mass


def knee(by_k: dict[str, list[float]], best: int) -> int | None:
    """Where the error stops falling fast, if it has such a place and the `best` k is no peak."""
    ks, error = np.array(by_k["k"]), np.array(by_k["inertia"])
    if best <= max(_LATE * ks[-1], 1) or np.interp(best, ks, by_k["silhouette"]) >= _WEAK:
        return None
    lead = (error[0] - error) / (error[0] - error[-1]) - (ks - ks[0]) / (ks[-1] - ks[0])
    return int(ks[lead.argmax()]) if lead.max() > _KNEE else None


def assign(
    x: Array, means: Array, mass: Array, cosine: bool, most: int, threshold: float
) -> dict[str, Any]:
    """Each row's nearest cluster, and up to `most` − 1 others.

    It joins another if it has `threshold` times as much of that one as a typical row would have if
    it were an even mix of the two.
    """
    points = targets(means, cosine)
    labels, squared = nearest(x, points)
    member_of, membership = np.full((len(x), most), -1, np.int32), np.zeros((len(x), most), "f4")
    member_of[:, 0], membership[:, 0] = labels, 1
    typical = mass @ np.linalg.norm(means, axis=1) / mass.sum() if cosine else 1.0
    mix = _mix_directions if cosine else _mix_points
    step = max(_TILE_VALUES // len(means), 1)
    for start in range(0, len(x) if most > 1 else 0, step):
        tile = slice(start, start + step)
        first, other, even = mix(x[tile], labels[tile], points)
        rows = np.arange(len(other))
        other[other < threshold * typical * even] = 0
        other[rows, labels[tile]] = 0
        for place in range(1, most):
            best = other.argmax(axis=1)
            part = other[rows, best]
            joins = part > 0
            member_of[tile, place] = np.where(joins, best, -1)
            ratio = part / np.maximum(np.maximum(first[rows, best], part), 1e-30)
            membership[tile, place] = np.minimum(ratio, membership[tile, place - 1])
            other[rows, best] = 0
    membership /= membership.sum(axis=1, keepdims=True)
    return {
        "labels": labels,
        "distance": np.sqrt(squared),
        "member_of": member_of,
        "membership": membership,
    }


def _mix_directions(x: Array, labels: Array, points: Array) -> tuple[Array, Array, Any]:
    """The least-squares a and b of x ≈ a · its own direction + b · another, for each other one.

    A high cosine with a second cluster says little if the two clusters are alike; b is the part
    that the first cannot explain. Last comes the b of the direction midway between the two.
    """
    own, place = np.unique(labels, return_inverse=True)
    x, points = x.astype(np.float64), points.astype(np.float64)
    cosines, alike = x @ points.T, np.maximum(points[own] @ points.T, 0)[place]
    main = cosines[np.arange(len(x)), labels, None]
    b = (cosines - alike * main) / np.maximum(1 - alike**2, 1e-6)
    return main - alike * b, b, 1 / np.sqrt(2 + 2 * alike)


def _mix_points(x: Array, labels: Array, points: Array) -> tuple[Array, Array, Any]:
    """1 − b and b, where x lies the share b of the way from its own mean to each other; and ½."""
    own, place = np.unique(labels, return_inverse=True)
    points = points.astype(np.float64)
    lengths = np.square(points).sum(axis=1)
    gaps = (lengths[own, None] + lengths - 2 * points[own] @ points.T)[place]
    along = (x - points[labels]) @ points.T
    along -= along[np.arange(len(x)), labels, None]
    b = np.divide(along, gaps, out=np.zeros_like(along), where=gaps > 0)
    return 1 - b, b, 0.5
