"""Clusters as means of rows.

Under cosine a row belongs to the mean whose direction is nearest. The mean's length is kept, since
it says how similar the cluster's rows typically are to that direction.
"""

import numpy as np
import scipy.sparse

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import as_centres
from swarmcluster.clustering.centres.kmeans_kernels import assign_and_sum
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array

# A few steps mend the borders that micro-clusters drew; many would forget the hierarchy.
_STEPS = 3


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
