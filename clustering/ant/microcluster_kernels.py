"""The second step of finding a row's micro-cluster."""

import numpy as np

from swarmcluster.clustering.core.distance_kernels import nearest
from swarmcluster.clustering.core.jit import Array, kernel


@kernel
def nearest_within(x: Array, rows: Array, centres: Array, starts: Array) -> tuple[Array, Array]:
    """`nearest` of x[rows[r] : rows[r + 1]] among centres[starts[r] : starts[r + 1]], for all r."""
    labels, squared = np.empty(len(x), np.int32), np.empty(len(x), np.float32)
    for r in range(len(rows) - 1):
        found, distances = nearest(x[rows[r] : rows[r + 1]], centres[starts[r] : starts[r + 1]])
        for i in range(len(found)):
            labels[rows[r] + i], squared[rows[r] + i] = starts[r] + found[i], distances[i]
    return labels, squared
