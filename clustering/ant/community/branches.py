"""Merge the leaves into one tree, and rank its branches.

Leaves merge within their cluster, and then clusters with each other. At a merge the heavier part
continues, and the lighter one ends as a branch. The *contrast* of two parts is what their merge
adds to the squared error, as in Ward's method, over the root of the flow between them. So parts
stand out if they lie far apart and few ants cross.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from swarmcluster.clustering.ant.community.agglomeration import Groups
from swarmcluster.clustering.ant.graph.islands import bridge_islands
from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.clustering.kernels.jit import Array

_MOST_BORDERS = 12  # of a leaf, so that merging takes nearly linear time where all leaves touch
# A split's *leak* is its normalised cut, times the distance of its parts' means in ants' steps. It
# is 0.5 to 1 between the halves of a cloud, of any size and dimension. Parts are clear below the
# first of these. Below the second, modularity took them for one community only for being small.
_CLEAR = 0.4
_DISTINCT = 0.15


class Leaves(NamedTuple):
    """The smallest groups of the tree."""

    clusters: Array  # (leaves,)
    weights: Array  # (leaves,)
    means: Array  # (leaves, d)
    steps: Array  # (leaves,): how far an ant's step goes in any one direction
    is_unjoined: Array  # (leaves,): whether its cluster is a single community
    flows: csr_array  # (leaves, leaves), symmetric


class Branches(NamedTuple):
    """The fields of a `Hierarchy` that follow from the leaves, and each leaf's branch."""

    parents: Array
    strengths: Array
    n_clusters: int
    n_clear: int
    of_leaves: Array


class _Grade(IntEnum):
    """What a split divides. Branches are ranked by this first."""

    CLOUD = 0
    PARTS = 1
    CLUSTERS = 2


class _Split(NamedTuple):
    """A merge, seen from above."""

    heavier: int
    lighter: int
    rank: tuple[_Grade, float] | None  # with its strength; None if a part is too small for a branch


def rank_branches(leaves: Leaves, sizes: Array, min_size: float, resolution: float) -> Branches:
    """Turn the leaves into ranked branches, each with leaves whose `sizes` sum to `min_size`.

    `resolution` is that of the communities, and lowers the leak at which they are divided again.
    """
    splits = _merge(leaves, sizes, min_size, _DISTINCT * resolution)
    branch_of = np.zeros(len(sizes) + len(splits), np.int32)
    ranks = [(_Grade.CLUSTERS, math.inf)]
    limits = ranks * len(branch_of)  # no split is ranked above the one that made its group
    parents = [-1]
    for whole, (heavier, lighter, rank) in reversed(list(enumerate(splits, len(sizes)))):
        branch_of[heavier] = branch_of[lighter] = branch_of[whole]
        limits[heavier] = limits[lighter] = min(rank or limits[whole], limits[whole])
        if rank:
            branch_of[lighter] = len(parents)
            parents.append(branch_of[whole])
            ranks.append(limits[lighter])

    grades, strengths = np.array(ranks).T
    order = np.lexsort((-strengths, -grades))
    places = np.argsort(order).astype(np.int32)
    strengths = strengths[order]
    n_clear, n_clusters = (int(np.sum(grades >= one)) for one in (_Grade.PARTS, _Grade.CLUSTERS))
    for count in (n_clear, n_clusters):
        if 1 < count < len(strengths):  # each grade ends with a drop
            strengths[:count] *= max(2 * (strengths[count] + 1) / strengths[count - 1], 1)
    ranked_parents = np.append(np.int32(-1), places[np.array(parents)[order[1:]]])
    return Branches(ranked_parents, strengths, n_clusters, n_clear, places[branch_of[: len(sizes)]])


def _merge(leaves: Leaves, sizes: Array, min_size: float, distinct: float) -> list[_Split]:
    """Merge the leaves into one group, and list the merges in order.

    Those within a cluster come first, then those of a cluster that is under `min_size`. Light pairs
    go before heavy ones of the same contrast, which keeps the tree balanced.
    """
    groups = Groups(_borders(leaves), leaves.weights)
    weights = groups.weights
    cluster_of = leaves.clusters.tolist()
    size_of = sizes.tolist()
    means = list(leaves.means / np.median(leaves.steps))
    steps = (leaves.steps / np.median(leaves.steps)).tolist()
    is_unjoined = leaves.is_unjoined.tolist()

    def cost(a: int, b: int) -> tuple[int, float, float, float]:
        """The phase and the cost of a merge, then the parts' contrast and leak."""
        line = means[a] - means[b]
        squared = float(line @ line) + 1e-9
        product = weights[a] * weights[b]
        share = product / (weights[a] + weights[b])
        flow = groups.borders[a][b]
        # Without the one ant that is added, a few stray nodes would be the last to merge.
        contrast = share * squared / math.sqrt(flow + 1)
        leak = flow / share * math.sqrt(squared / (steps[a] * steps[b]))
        is_small = min(size_of[a], size_of[b]) < min_size
        phase = 0 if cluster_of[a] == cluster_of[b] else 1 if is_small else 2
        return phase, contrast * math.sqrt(product), contrast, leak

    splits = []
    for (phase, value, contrast, leak), a, b in groups.merges(cost):
        if min(size_of[a], size_of[b]) < min_size:
            rank = None
        elif phase or (is_unjoined[a] and leak < distinct):
            rank = _Grade.CLUSTERS, value
        else:
            # So a small, tight group splits off before a large one is halved.
            strength = contrast / math.sqrt(weights[-1])
            rank = _Grade.PARTS if leak < _CLEAR else _Grade.CLOUD, strength
        splits.append(_Split(a, b, rank))
        cluster_of.append(cluster_of[a])
        is_unjoined.append(is_unjoined[a])
        size_of.append(size_of[a] + size_of[b])
        for values in (means, steps):
            values.append((weights[a] * values[a] + weights[b] * values[b]) / weights[-1])
        means[a] = means[b] = None
    return splits


def _borders(leaves: Leaves) -> csr_array:
    """Choose which leaves may merge: a connected, symmetric (leaves, leaves) matrix of flow.

    Within a cluster it has each leaf's strongest flows. Flow between clusters is assigned to their
    heaviest leaves. Those also border, with next to no flow, the disconnected parts of their
    cluster, and the clusters that are next to theirs in a minimum spanning tree of the means.
    """
    clusters, weights, means = leaves[:3]
    flows = leaves.flows
    by_weight = np.argsort(-weights, kind="stable")
    heads = by_weight[np.unique(clusters[by_weight], return_index=True)[1]]
    pairs = flows.tocoo()
    ends = np.array([pairs.row, pairs.col])
    inside = clusters[pairs.row] == clusters[pairs.col]
    between = csr_array((pairs.data[~inside], heads[clusters[ends[:, ~inside]]]), flows.shape)

    order = np.flatnonzero(inside)[np.lexsort((-pairs.data[inside], pairs.row[inside]))]
    ranks = np.arange(len(order)) - np.searchsorted(pairs.row[order], pairs.row[order])
    kept = order[ranks <= _MOST_BORDERS]
    within = csr_array((pairs.data[kept], ends[:, kept]), flows.shape)
    parts = connected_components(within, directed=False)[1]
    part_heads = by_weight[np.unique(parts[by_weight], return_index=True)[1]]

    centres = means_by_label(means.astype(np.float32), weights, clusters, len(heads))[0]
    bridges = bridge_islands([centres.astype(np.float32)], np.arange(len(heads)))[0]
    linked = np.hstack([[part_heads, heads[clusters[part_heads]]], heads[bridges].T])
    links = csr_array((np.full(linked.shape[1], 1e-9), linked), flows.shape)
    return within.maximum(within.T) + between + links + links.T
