"""The loops that lay pheromone. Values for arcs are (n, k), for the nodes from `first` on."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel


@kernel
def flow_step(
    first: int,
    neighbours: Array,
    distances: Array,
    stretch: float,
    ants: Array,
    arriving: Array,
    pheromone: Array,
) -> None:
    """Move the ants one step, evenly over each node's arcs (n, k), and lay their pheromone.

    With f_i = ants_i/k, an arc to j adds f_i to arriving_j, and f_i/(1 + stretch·d_ij) to
    pheromone_j. Those three arrays are (nodes,).
    """
    n, k = neighbours.shape
    for i in range(n):
        flow = np.float32(ants[first + i] / k)
        for a in range(k):
            j = np.uintp(neighbours[i, a])
            arriving[j] += flow
            pheromone[j] += flow / (np.float32(1) + np.float32(stretch) * distances[i, a])


@kernel
def neighbourhood_means(first: int, neighbours: Array, values: Array, means: Array) -> None:
    """Set means_i to the mean of `values` (nodes,) over node i and its `neighbours` (n, k)."""
    n, k = neighbours.shape
    for i in range(n):
        total = np.float64(values[first + i])
        for a in range(k):
            total += values[np.uintp(neighbours[i, a])]
        means[first + i] = total / (k + 1)
