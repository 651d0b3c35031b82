"""Clusters as means of rows.

Under cosine a row belongs to the mean whose direction is nearest. The mean's length is kept, since
it says how similar the cluster's rows typically are to that direction.
"""

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import Totals, as_centres, converge
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array

# A few steps correct the borders that micro-clusters drew; many would lose the hierarchy.
FEW_STEPS = 3


def as_points(means: Array, cosine: bool) -> Array:
    """Clusters' means as float32 points to assign rows to, of unit length under cosine."""
    lengths = np.linalg.norm(means, axis=1, keepdims=True) if cosine else 1.0
    return as_centres(means / np.maximum(lengths, 1e-30))


def refine(
    sample: Coreset, means: Array, cosine: bool, steps: int = FEW_STEPS
) -> tuple[Array, Array]:
    """Improve clusters' means by a few Lloyd's steps on a sample, keeping every cluster.

    Returns the means (k, d) and their weights (k,).
    """
    mass = np.zeros(len(means))

    def sweep(means: Array) -> Totals:
        """Sum the sample's rows by nearest mean, giving any empty cluster a far row."""
        nonlocal mass
        points = as_points(means, cosine)
        sums, mass, error = Totals.of(*sample, points)
        # The hierarchy numbers the clusters, so none may be dropped: an empty one takes a far row.
        if (empty := mass == 0).any():
            far = np.argsort(-nearest(sample.x, points)[1], kind="stable")
            sums[empty] = sample.x[far[: empty.sum()]]
        return Totals(sums, np.where(empty, 1, mass), error)

    return converge(sweep, means, max_iter=steps, tol=0, last_sweep=False).centres, mass
