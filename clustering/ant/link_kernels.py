"""The loops that join disconnected components. `parents` (nodes,) is their union-find forest."""

import numpy as np

from swarmcluster.clustering.ant.tree_kernels import find
from swarmcluster.clustering.kernels.jit import Array, kernel


@kernel
def crossing_arcs(
    first: int, neighbours: Array, distances: Array, parents: Array
) -> tuple[Array, Array]:
    """Each node's shortest arc to each other component: the ends (m, 2) and the lengths (m,)."""
    n, k = neighbours.shape
    ends, lengths = np.empty((n * k, 2), np.int32), np.empty(n * k, np.float32)
    roots_seen, count = np.empty(k + 1, np.int64), 0
    for i in range(n):
        roots_seen[0], known = find(parents, first + i), 1
        for a in range(k):
            root, at = find(parents, neighbours[i, a]), 0
            while at < known and roots_seen[at] != root:
                at += 1
            if at == known:
                roots_seen[known] = root
                ends[count, 0], ends[count, 1] = first + i, neighbours[i, a]
                lengths[count] = distances[i, a]
                known, count = known + 1, count + 1
    return ends[:count].copy(), lengths[:count].copy()


@kernel
def join_in_order(parents: Array, ends: Array) -> Array:
    """Kruskal's step: join the sets of each pair (m, 2). Returns which (m,) were still apart.

    Afterwards every node points straight at its root.
    """
    needed = np.empty(len(ends), np.bool_)
    for e in range(len(ends)):
        a, b = find(parents, ends[e, 0]), find(parents, ends[e, 1])
        needed[e], parents[max(a, b)] = a != b, min(a, b)
    for node in range(len(parents)):
        parents[node] = find(parents, node)
    return needed
