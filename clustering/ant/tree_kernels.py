"""The loops that grow the tree. Level 0 is the highest; sets of nodes are kept by union-find."""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, inlined, kernel


class Forest(NamedTuple):
    """The components so far. All arrays have one entry a node."""

    parents: Array
    rings: Array  # the next node of the same component, while it is too light to be a branch
    loads: Array  # at a root, likewise: the component's weight
    branches: Array  # the branch that the node first belonged to, or −1; at a root, the current one
    joined: Array  # the level at which it first did
    slots: Array  # scratch, −1 between calls


class Growth(NamedTuple):
    """The branches so far."""

    used: Array  # (1,): how many there are
    weights: Array  # Σ w
    sums: Array  # Σ w · height
    parents: Array  # the branch that it ended in, or −1
    ends: Array  # the level at which it did


@inlined
def find(parents: Array, node: int) -> int:
    """The root of a node's set."""
    while parents[np.uintp(node)] != node:
        above = parents[np.uintp(parents[np.uintp(node)])]
        parents[np.uintp(node)] = above
        node = above
    return node


@kernel
def sort_arcs(first: int, neighbours: Array, levels: Array, delays: Array) -> tuple[Array, Array]:
    """The arcs (m, 2) in order of level, and where each level starts.

    A node's a-th arc is at delays[the level of its later end, a]. The last level is left out.
    """
    n, used, last = len(neighbours), delays.shape[1], len(delays) - 1
    found, starts = np.empty((n, used), np.int16), np.zeros(last + 3, np.int64)
    for i in range(n):
        for a in range(used):
            later = max(levels[first + i], levels[np.uintp(neighbours[i, a])])
            found[i, a] = delays[np.uintp(later), a]
            starts[np.uintp(found[i, a] + 2)] += 1
    for level in range(last):
        starts[level + 2] += starts[level + 1]
    arcs = np.empty((starts[last + 1], 2), np.int32)
    for i in range(n):
        for a in range(used):
            if found[i, a] < last:
                place = np.uintp(starts[np.uintp(found[i, a] + 1)])
                arcs[place, 0], arcs[place, 1] = first + i, neighbours[i, a]
                starts[np.uintp(found[i, a] + 1)] += 1
    return arcs, starts[: last + 1]


@kernel
def contract(forest: Forest, fresh: Array, arcs: Array) -> tuple[Array, Array, Array]:
    """The graph that arcs (m, 2) make between components, without loops or repeats.

    Returns the roots that it touches, with the `fresh` nodes, and its CSR `indptr` and `indices`.
    """
    parents, slots = forest.parents, forest.slots
    roots = np.empty(min(len(fresh) + 2 * len(arcs), len(parents)), np.int32)
    count = kept = 0
    for node in fresh:
        if parents[node] == node:
            roots[count], slots[node] = node, count
            count += 1
    for a in range(len(arcs)):
        ends = find(parents, arcs[a, 0]), find(parents, arcs[a, 1])
        if ends[0] != ends[1]:
            for root in ends:
                if slots[np.uintp(root)] < 0:
                    roots[count], slots[np.uintp(root)] = root, count
                    count += 1
            arcs[kept, 0], arcs[kept, 1] = slots[np.uintp(ends[0])], slots[np.uintp(ends[1])]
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

    seen, kept, start = np.zeros(count, np.int32), 0, 0
    for r in range(count):
        for a in range(start, starts[r + 1]):
            target = targets[kept] = targets[np.uintp(a)]
            kept += seen[np.uintp(target)] != r + 1
            seen[np.uintp(target)] = r + 1
        start, starts[r + 1] = starts[r + 1], kept
    return roots[:count], starts[: count + 1], targets[:kept]


@kernel
def arcs_between(roots: Array, starts: Array, targets: Array, groups: Array) -> Array:
    """The arcs (m, 2) of a contracted graph whose ends lie in different groups."""
    arcs, kept = np.empty((len(targets), 2), np.int32), 0
    for r in range(len(roots)):
        for a in range(starts[r], starts[r + 1]):
            arcs[kept, 0], arcs[kept, 1] = roots[r], roots[np.uintp(targets[a])]
            kept += groups[r] != groups[np.uintp(targets[a])]
    return arcs[:kept]


@kernel
def merge(
    forest: Forest,
    growth: Growth,
    roots: Array,
    groups: Array,
    weights: Array,
    heights: Array,
    lightest: float,
    level: int,
    height: float,
) -> None:
    """Merge the components of each group. The branch with most mass above `height` goes on.

    A group without a branch starts one once it weighs `lightest`.
    """
    parents, rings, loads, branches, joined, _ = forest
    leaders, masses = np.zeros(len(roots), np.int32), np.zeros(len(roots))
    for r in range(len(roots)):
        branch, mass = branches[roots[r]], 1.0
        if branch >= 0:
            mass = 2.0 + max(growth.sums[branch] - growth.weights[branch] * height, 0.0)
        if mass > masses[groups[r]]:
            leaders[groups[r]], masses[groups[r]] = roots[r], mass

    for r in range(len(roots)):
        root, leader = roots[r], leaders[groups[r]]
        branch, main = branches[root], branches[leader]
        if root != leader:
            parents[root] = leader
            if branch >= 0:
                growth.parents[branch], growth.ends[branch] = main, level
                growth.weights[main] += growth.weights[branch]
                growth.sums[main] += growth.sums[branch]
                continue
            if main < 0:
                rings[root], rings[leader] = rings[leader], rings[root]
                loads[leader] += loads[root]
        if main < 0 and loads[leader] >= lightest:
            root, main = leader, growth.used[0]
            growth.used[0] += 1
            growth.parents[main] = -1
        while main >= 0 and branches[root] < 0:
            branches[root], joined[root] = main, level
            growth.weights[main] += weights[root]
            growth.sums[main] += np.float64(weights[root]) * heights[root]
            root = rings[root]


@kernel
def raise_parents(values: Array, parents: Array, upward: Array) -> None:
    """Raise each branch's value to its descendants'. `upward` lists children before parents."""
    for branch in upward:
        if parents[branch] >= 0:
            values[parents[branch]] = max(values[parents[branch]], values[branch])


@kernel
def totals(keys: Array, weights: Array, count: int) -> Array:
    """`np.bincount(keys, weights, count)` without its 16 bytes of copies a node."""
    sums = np.zeros(count)
    for i in range(len(keys)):
        sums[keys[i]] += weights[i]
    return sums
