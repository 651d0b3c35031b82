"""The loops over sets of nodes: union-find, in `parents` (nodes,), and sums by label."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, inlined, kernel


@inlined
def find(parents: Array, node: int) -> int:
    """The root of a node's set in the union-find array `parents`, shortening the path to it."""
    while parents[np.uintp(node)] != node:
        above = parents[np.uintp(parents[np.uintp(node)])]
        parents[np.uintp(node)] = above
        node = above
    return node


@kernel
def join_in_order(parents: Array, ends: Array) -> Array:
    """Join the union-find sets of each pair in `ends` (m, 2), as Kruskal's method does.

    Returns a mask (m,) of the pairs that were still apart.

    Afterwards every node points straight at its root.
    """
    needed = np.empty(len(ends), np.bool_)
    for e in range(len(ends)):
        a = find(parents, ends[e, 0])
        b = find(parents, ends[e, 1])
        needed[e] = a != b
        parents[max(a, b)] = min(a, b)
    for node in range(len(parents)):
        parents[node] = find(parents, node)
    return needed


@kernel
def bincount(keys: Array, weights: Array, count: int) -> Array:
    """Sum `weights` (n,) by their `keys` (n,) into `count` bins, as `np.bincount` does.

    It makes none of that function's copies, which take 16 bytes a node.
    """
    sums = np.zeros(count)
    for i in range(len(keys)):
        sums[keys[i]] += weights[i]
    return sums


def renumber(labels: Array) -> Array:
    """Relabel groups as int32 from 0 up without gaps, keeping their order."""
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)
