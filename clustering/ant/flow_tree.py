"""The hierarchy from the ants' flow, for data in which the pheromone shows few valleys.

The clusters are Louvain communities, joined by `borders`. The leaves are smaller communities within
them. Leaves merge within their cluster, and then clusters with each other, always the pair with the
most flow for its weight. At a merge the heavier branch continues and the lighter one ends.
"""

from collections.abc import Callable
from typing import TypedDict, final

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from swarmcluster.clustering.ant.agglomeration import Groups, MergedPair
from swarmcluster.clustering.ant.borders import join_communities
from swarmcluster.clustering.ant.communities import LouvainEffort, coarsen, find_communities
from swarmcluster.clustering.ant.links import bridge_islands
from swarmcluster.clustering.ant.tree import shaved_shares, shaving_levels
from swarmcluster.clustering.ant.tree_kernels import bincount
from swarmcluster.clustering.ant.walk import Walk
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array

# The clusters must be stable from seed to seed. Leaves serve only for finer cuts.
_THOROUGH = LouvainEffort(sweeps=10, tries=24)
_QUICK = LouvainEffort(sweeps=3, tries=1)
# In few dimensions every border is short, so modularity cuts a class at each slight narrowing. Its
# resolution there falls with the intrinsic dimension. The power was chosen on real sets.
_FULL_DIMENSION = 8
_DIMENSION_POWER = 1.5

_MOST_BORDERS = 12  # of a leaf, so that merging takes nearly linear time where all leaves touch
# Factors on the cost that put merges in order: those within a cluster, then those of a cluster that
# is under `min_size`, then those between clusters.
_SMALL_CLUSTER = 1e30
_BETWEEN_CLUSTERS = 1e60


@final
class FlowTree(TypedDict):
    """A hierarchy grown from the ants' flow, with its branches strongest first.

    Parents come before their children.
    """

    parents: Array  # (branches,): the branch that each merges into; −1 for the root
    strengths: Array  # (branches,): infinite for the root
    n_clusters: int  # so many of the first branches are the clusters
    level_shares: Array  # (levels,): the share of all weight that lies below each
    node_branches: Piece  # (nodes,)
    node_levels: Piece  # (nodes,): by height, for the `strength` output, noise and the diagram


def grow_flow_tree(
    walk: Walk,
    at_borders: Callable[[], Walk] | None,
    points: list[Piece],
    heights: Piece,
    dimension: float,
    resolution: float,
    sizes: Array,
    min_size: float,
    rng: np.random.Generator,
) -> FlowTree:
    """Build the hierarchy from the ants' flow: find communities, join them, and subdivide.

    A higher `resolution` gives smaller leaves. `dimension` is the data's intrinsic one. A group is
    a branch only if its nodes' `sizes` sum to at least `min_size`. `at_borders` makes the walk by
    which communities are joined, if that is another.
    """
    weights = walk.weights
    communities = find_communities(walk, 1 / weights.sum(dtype=float), _THOROUGH, rng)
    means, mass = _means(points, weights, communities)
    joined = join_communities(at_borders() if at_borders else walk, points, communities, means, rng)
    if dimension < _FULL_DIMENSION:
        coarser = (dimension / _FULL_DIMENSION) ** _DIMENSION_POWER
        joined = coarsen(walk, joined[communities], coarser, rng)[joined]

    # These weights give each community the null model that it would have as a graph of its own.
    scaled = weights / np.sqrt(mass, dtype=np.float32)[communities]
    inner = walk.within(communities)._replace(weights=scaled)
    leaves = find_communities(inner, resolution, _QUICK, rng)
    sums, mass = sums_by_label(means, mass, joined, joined.max() + 1)
    clusters = np.empty(leaves.max() + 1, np.int32)
    clusters[leaves] = joined[communities]
    leaf_weights = bincount(leaves, weights, len(clusters))
    flows = _borders(walk.between(leaves)[0], clusters, leaf_weights, sums / mass[:, None])

    groups = Groups(flows, leaf_weights)
    sizes = bincount(leaves, sizes, len(clusters))
    parents, strengths, branches, n_clusters = _branches(groups, clusters, sizes, min_size)
    thresholds, levels = shaving_levels(heights[:], weights)
    return FlowTree(
        parents=parents,
        strengths=strengths,
        n_clusters=n_clusters,
        level_shares=shaved_shares(levels, weights, len(thresholds) + 1),
        node_branches=branches[leaves],
        node_levels=levels,
    )


def _means(points: list[Piece], weights: Array, labels: Array) -> tuple[Array, Array]:
    """The weighted mean of the nodes with each label, and their total weight."""
    count = int(labels.max()) + 1
    first = 0
    sums = np.zeros((count, points[0].shape[1]))
    for piece in points:
        own = slice(first, first + piece.shape[0])
        first = own.stop
        sums += sums_by_label(piece[:], weights[own].astype(np.float64), labels[own], count)[0]
    mass = bincount(labels, weights, count)
    return sums / mass[:, None], mass


def _borders(flows: csr_array, clusters: Array, leaf_weights: Array, means: Array) -> csr_array:
    """Choose which leaves may merge: a connected, symmetric (leaves, leaves) matrix of flow.

    Within a cluster it has each leaf's strongest flows. Flow between clusters is assigned to their
    heaviest leaves. Those also get edges of about one ant: to the disconnected parts of their
    cluster, and along a minimum spanning tree of the clusters' `means`, the shorter the stronger.
    """
    by_weight = np.argsort(-leaf_weights, kind="stable")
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

    bridges, lengths = bridge_islands([means.astype(np.float32)], np.arange(len(means)))
    lengths = np.maximum(lengths, 1e-3 * lengths.max(initial=1e-20))
    ants = (np.median(lengths) / lengths) ** 2 if len(bridges) else lengths
    linked = np.hstack([[part_heads, heads[clusters[part_heads]]], heads[bridges].T])
    links = csr_array((np.append(np.ones(len(part_heads)), ants), linked), flows.shape)
    return within.maximum(within.T) + between + links + links.T


def _merge(
    groups: Groups, clusters: Array, sizes: Array, min_size: float
) -> tuple[list[MergedPair], list[float]]:
    """Merge the leaves into one tree: first within clusters, then between them.

    Returns the merges in order, and the size of every group: the leaves, then one for each merge.
    """
    cluster_of = clusters.tolist()
    size_of = sizes.tolist()
    merges = []

    def cost(a: int, b: int) -> float:
        """The product of two groups' weights over their flow; far more across clusters."""
        # Without the one ant that is added, a few stray nodes would be the last to merge.
        value = groups.weights[a] * groups.weights[b] / (groups.borders[a][b] + 1)
        if cluster_of[a] == cluster_of[b]:
            return value
        small = min(size_of[a], size_of[b]) < min_size
        return (value + 1) * (_SMALL_CLUSTER if small else _BETWEEN_CLUSTERS)

    for merge in groups.merges(cost):
        cluster_of.append(cluster_of[merge.heavier])
        size_of.append(size_of[merge.heavier] + size_of[merge.lighter])
        merges.append(merge)
    return merges, size_of


def _branches(
    groups: Groups, clusters: Array, sizes: Array, min_size: float
) -> tuple[Array, Array, Array, int]:
    """Merge the leaves, and turn the merges into branches ranked by strength.

    Returns the branches' parents and strengths, each leaf's branch, and the number of clusters.

    Each merge of two parts of at least `min_size` gives a branch. Within a cluster its strength is
    the cost over the weight, the inverse of the normalised cut. So a small group with little
    outflow splits off before a large uniform one is halved.
    """
    merges, size_of = _merge(groups, clusters, sizes, min_size)
    branch_of = np.zeros(len(size_of), np.int32)
    limits = np.full(len(size_of), np.inf)
    parents = [-1]
    values = [np.inf]
    for new, (cost, heavier, lighter) in reversed(list(enumerate(merges, len(sizes)))):
        branch_of[[heavier, lighter]] = branch_of[new]
        limits[[heavier, lighter]] = limits[new]
        if min(size_of[heavier], size_of[lighter]) >= min_size:
            branch_of[lighter] = len(parents)
            parents.append(branch_of[new])
            values.append(
                min(cost if cost >= _BETWEEN_CLUSTERS else cost / groups.weights[new], limits[new])
            )
            limits[[heavier, lighter]] = values[-1]

    order = np.argsort(np.negative(values), kind="stable")
    places = np.argsort(order).astype(np.int32)
    strengths = np.array(values)[order]
    n_clusters = int(np.sum(strengths >= _BETWEEN_CLUSTERS))
    if n_clusters > 1:  # remove the factor, but keep the clusters above all other branches
        below = strengths[n_clusters : n_clusters + 1].sum() + 1
        strengths[:n_clusters] *= 2 * below / strengths[n_clusters - 1]
    ranked_parents = np.append(np.int32(-1), places[np.array(parents)[order[1:]]])
    return ranked_parents, strengths, places[branch_of[: len(sizes)]], n_clusters
