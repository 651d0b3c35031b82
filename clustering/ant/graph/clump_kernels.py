"""The loops that find clumps. `neighbours` and `distances` are (n, k), from node `first` on."""

import numpy as np

from swarmcluster.clustering.ant.graph.sets import find
from swarmcluster.clustering.kernels.jit import Array, kernel


@kernel
def inner_radii(distances: Array, jump: float) -> Array:
    """Each node's distance to the last neighbour before its distances (n, k) jump: (n,).

    That is d_ia for the last a with d_i,a+1 > jump · d_ia, or else the last distance.
    """
    n, k = distances.shape
    radii = np.empty(n, np.float32)
    for i in range(n):
        radii[i] = distances[i, k - 1]
        for a in range(k - 1):
            if distances[i, a + 1] > jump * distances[i, a]:
                radii[i] = distances[i, a]
    return radii


@kernel
def join_inner_arcs(
    first: int, neighbours: Array, distances: Array, radii: Array, jump: float, parents: Array
) -> None:
    """Join the union-find sets of neighbours that lie within each other's inner radius.

    Nodes i and j are joined if d_ij ≤ r_i and d_ij ≤ jump · r_j. `radii` r and `parents` are
    (nodes,), and the arcs (n, k) are those from node `first` on.
    """
    for i in range(len(neighbours)):
        for a in range(neighbours.shape[1]):
            j = neighbours[i, a]
            d = distances[i, a]
            if d <= radii[first + i] and d <= jump * radii[np.uintp(j)]:
                own = find(parents, first + i)
                other = find(parents, j)
                parents[max(own, other)] = min(own, other)


@kernel
def shortest_exits(
    first: int, neighbours: Array, distances: Array, sets: Array, gaps: Array, nearest: Array
) -> None:
    """Record the shortest arc that leaves each set of nodes, given `sets` (nodes,).

    gaps[s] = min d_ij over arcs from i in set s to j outside it, and nearest[s] = that j.
    """
    for i in range(len(neighbours)):
        own = sets[first + i]
        for a in range(neighbours.shape[1]):
            if sets[np.uintp(neighbours[i, a])] != own:
                if distances[i, a] < gaps[own]:
                    gaps[own] = distances[i, a]
                    nearest[own] = neighbours[i, a]
                break
