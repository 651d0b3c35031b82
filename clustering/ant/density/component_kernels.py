"""The loops that grow the tree and link its components.

Level 0 is the highest. Sets of nodes are kept by union-find, in `parents` (nodes,).
"""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.ant.graph.sets import find
from swarmcluster.clustering.kernels.jit import Array, kernel


class Forest(NamedTuple):
    """The components so far. All arrays have one entry a node."""

    heights: Array
    weights: Array
    parents: Array
    next_nodes: Array  # a circular list of each component that is too small to be a branch
    sizes: Array  # at the root of such a component: its size
    branches: Array  # the branch that the node first belonged to, or −1; at a root, the current one
    joined: Array  # the level at which it first did
    slots: Array  # scratch, −1 between calls


class Branches(NamedTuple):
    """The branches so far."""

    min_size: float  # a component of this size starts one
    used: Array  # (1,): how many there are
    weights: Array  # Σ w
    sums: Array  # Σ w · height
    parents: Array  # the branch that it ended in, or −1
    ends: Array  # the level at which it did


@kernel
def sort_arcs(
    first: int, neighbours: Array, levels: Array, arc_levels: Array
) -> tuple[Array, Array]:
    """Sort the arcs of `neighbours` (n, k) by the level at which they join the tree.

    Returns their ends (m, 2), and where each level starts.

    Arc a from i to j is at arc_levels[max(levels_i, levels_j), a]. The last level is left out.
    """
    n = len(neighbours)
    used = arc_levels.shape[1]
    last = len(arc_levels) - 1
    found = np.empty((n, used), np.int16)
    starts = np.zeros(last + 3, np.int64)
    for i in range(n):
        for a in range(used):
            later = max(levels[first + i], levels[np.uintp(neighbours[i, a])])
            found[i, a] = arc_levels[np.uintp(later), a]
            starts[np.uintp(found[i, a] + 2)] += 1
    for level in range(last):
        starts[level + 2] += starts[level + 1]
    arcs = np.empty((starts[last + 1], 2), np.int32)
    for i in range(n):
        for a in range(used):
            if found[i, a] < last:
                place = np.uintp(starts[np.uintp(found[i, a] + 1)])
                arcs[place, 0] = first + i
                arcs[place, 1] = neighbours[i, a]
                starts[np.uintp(found[i, a] + 1)] += 1
    return arcs, starts[: last + 1]


@kernel
def contract(forest: Forest, new_nodes: Array, arcs: Array) -> tuple[Array, Array, Array]:
    """Turn arcs (m, 2) between nodes into a graph between their components.

    It has no loops or repeats. `arcs` is overwritten.

    Returns the roots that it touches, with the `new_nodes`, and its CSR `indptr` and `indices`.
    """
    parents = forest.parents
    slots = forest.slots
    roots = np.empty(min(len(new_nodes) + 2 * len(arcs), len(parents)), np.int32)
    count = kept = 0
    for node in new_nodes:
        if parents[node] == node:
            roots[count] = node
            slots[node] = count
            count += 1
    for a in range(len(arcs)):
        ends = find(parents, arcs[a, 0]), find(parents, arcs[a, 1])
        if ends[0] != ends[1]:
            for root in ends:
                if slots[np.uintp(root)] < 0:
                    roots[count] = root
                    slots[np.uintp(root)] = count
                    count += 1
            arcs[kept, 0] = slots[np.uintp(ends[0])]
            arcs[kept, 1] = slots[np.uintp(ends[1])]
            kept += 1
    starts = np.zeros(count + 2, np.int32)
    for a in range(kept):
        starts[np.uintp(arcs[a, 0] + 2)] += 1
    for r in range(count):
        slots[roots[r]] = -1
        starts[r + 2] += starts[r + 1]
    targets = np.empty(kept + 1, np.int32)
    for a in range(kept):
        targets[np.uintp(starts[np.uintp(arcs[a, 0] + 1)])] = arcs[a, 1]
        starts[np.uintp(arcs[a, 0] + 1)] += 1

    seen = np.zeros(count, np.int32)
    kept = 0
    start = 0
    for r in range(count):
        for a in range(start, starts[r + 1]):
            target = targets[kept] = targets[np.uintp(a)]
            kept += seen[np.uintp(target)] != r + 1
            seen[np.uintp(target)] = r + 1
        start = starts[r + 1]
        starts[r + 1] = kept
    return roots[:count], starts[: count + 1], targets[:kept]


@kernel
def arcs_between(roots: Array, starts: Array, targets: Array, groups: Array) -> Array:
    """List the arcs (m, 2) of a graph of components whose ends lie in different `groups`.

    `starts` and `targets` are the graph in CSR form. Its ends are given as their `roots`.
    """
    arcs = np.empty((len(targets), 2), np.int32)
    kept = 0
    for r in range(len(roots)):
        for a in range(starts[r], starts[r + 1]):
            arcs[kept, 0] = roots[r]
            arcs[kept, 1] = roots[np.uintp(targets[a])]
            kept += groups[r] != groups[np.uintp(targets[a])]
    return arcs[:kept]


@kernel
def merge(
    forest: Forest, grown: Branches, roots: Array, groups: Array, level: int, height: float
) -> None:
    """Merge the components `roots` (m,) that have the same value in `groups` (m,).

    The branch with most mass above `height` continues. A group without a branch starts one once its
    size is `grown.min_size`.
    """
    heights, weights, parents, next_nodes, sizes, branches, joined, _ = forest
    survivors = np.zeros(len(roots), np.int32)
    masses = np.zeros(len(roots))
    for r in range(len(roots)):
        branch = branches[roots[r]]
        mass = 1.0
        if branch >= 0:
            mass = 2.0 + max(grown.sums[branch] - grown.weights[branch] * height, 0.0)
        if mass > masses[groups[r]]:
            survivors[groups[r]] = roots[r]
            masses[groups[r]] = mass

    for r in range(len(roots)):
        root = roots[r]
        survivor = survivors[groups[r]]
        branch = branches[root]
        main = branches[survivor]
        if root != survivor:
            parents[root] = survivor
            if branch >= 0:
                grown.parents[branch] = main
                grown.ends[branch] = level
                grown.weights[main] += grown.weights[branch]
                grown.sums[main] += grown.sums[branch]
                continue
            if main < 0:
                next_nodes[root], next_nodes[survivor] = next_nodes[survivor], next_nodes[root]
                sizes[survivor] += sizes[root]
        if main < 0 and sizes[survivor] >= grown.min_size:
            root = survivor
            main = grown.used[0]
            grown.used[0] += 1
            grown.parents[main] = -1
        while main >= 0 and branches[root] < 0:
            branches[root] = main
            joined[root] = level
            grown.weights[main] += weights[root]
            grown.sums[main] += np.float64(weights[root]) * heights[root]
            root = next_nodes[root]


@kernel
def crossing_arcs(
    first: int, neighbours: Array, distances: Array, parents: Array
) -> tuple[Array, Array]:
    """Each node's shortest arc to each other component: the ends (m, 2) and the lengths (m,).

    `neighbours` and `distances` (n, k) are those from node `first` on.
    """
    n, k = neighbours.shape
    ends = np.empty((n * k, 2), np.int32)
    lengths = np.empty(n * k, np.float32)
    roots_seen = np.empty(k + 1, np.int64)
    count = 0
    for i in range(n):
        roots_seen[0] = find(parents, first + i)
        known = 1
        for a in range(k):
            root = find(parents, neighbours[i, a])
            at = 0
            while at < known and roots_seen[at] != root:
                at += 1
            if at == known:
                roots_seen[known] = root
                ends[count, 0] = first + i
                ends[count, 1] = neighbours[i, a]
                lengths[count] = distances[i, a]
                known = known + 1
                count = count + 1
    return ends[:count].copy(), lengths[:count].copy()


@kernel
def raise_parents(values: Array, parents: Array, upward: Array) -> None:
    """Raise each branch's entry in `values` (branches,) to the highest of its descendants'.

    `upward` lists the branches with children before their `parents`.
    """
    for branch in upward:
        if parents[branch] >= 0:
            values[parents[branch]] = max(values[parents[branch]], values[branch])
