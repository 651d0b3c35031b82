"""Grow the community tree: find communities, join them into clusters, and divide those again."""

import numpy as np

from swarmcluster.clustering.ant.community.borders import join_communities
from swarmcluster.clustering.ant.community.branches import Leaves, rank_branches
from swarmcluster.clustering.ant.community.giants import open_giants
from swarmcluster.clustering.ant.community.louvain import agreed_communities, find_communities
from swarmcluster.clustering.ant.community.walk import Walk
from swarmcluster.clustering.ant.graph.arcs import NEAR_ARCS, Arcs
from swarmcluster.clustering.ant.graph.heights import height_profile, shaved_shares, shaving_levels
from swarmcluster.clustering.ant.graph.sets import bincount
from swarmcluster.clustering.ant.hierarchy import Ground, Hierarchy, TreeKind, owners
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.workspace import Piece, Prefixed
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array

_LEAF_RESOLUTIONS = [1, 6, 36]  # within each community; the later ones only for a large k

# Arcs of a node that carry flow. More would blur small groups, among micro-clusters sooner.
_FLOW_ARCS = 20
# More rows make an ant's steps shorter, and modularity would cut the same data ever finer. To cover
# the same ground, an ant needs rows^(2/dimension) steps, and the resolution is one over those.
_FULL_RESOLUTION_NODES = 20_000


def grow(ground: Ground, leaf_resolution: int) -> Hierarchy:
    """Build the hierarchy from the ants' flow. A higher `leaf_resolution` gives more branches."""
    arcs, nodes = ground.arcs, ground.nodes
    rng = block_rng(ground.seed, Stream.FLOW_TREE)
    weights = nodes["weights"][:]
    n_arcs = min(arcs.k, NEAR_ARCS if ground.of_microclusters else _FLOW_ARCS)
    walk = Walk.on(arcs, n_arcs, weights)

    resolution = min(_FULL_RESOLUTION_NODES / len(weights), 1) ** (2 / nodes["outer_dimension"])
    communities = agreed_communities(walk, resolution / weights.sum(dtype=float), rng)
    clusters = _clusters(ground, walk, communities, rng)
    node_leaves, leaves = _leaves(ground, walk, communities, clusters, leaf_resolution, rng)
    walk.discard()

    # A few outliers often happen to be each other's nearest, and then keep their ants.
    sizes, min_size = ground.size_limit(weights, min(n_arcs, NEAR_ARCS))
    sizes = bincount(node_leaves, sizes, len(leaves.weights))
    branches = rank_branches(leaves, sizes, min_size, resolution)
    thresholds, levels = shaving_levels(nodes["heights"][:], weights)
    return Hierarchy(
        kind="community",
        parents=branches.parents,
        strengths=branches.strengths,
        splits_at=np.zeros(len(branches.parents)),
        depths=np.zeros(len(branches.parents)),
        n_clusters=branches.n_clusters,
        n_clear=branches.n_clear,
        level_shares=shaved_shares(levels, weights, len(thresholds) + 1),
        node_branches=branches.of_leaves[node_leaves],
        node_levels=levels,
    )


def _clusters(ground: Ground, walk: Walk, communities: Array, rng: np.random.Generator) -> Array:
    """Each community's cluster: join those that no valley parts, then open uneven giants."""
    arcs, points, nodes = ground[:3]
    at_borders = walk
    if ground.of_microclusters:
        # On the few arcs of micro-clusters, the cuts through one cloud look deeper than they are.
        apart = arcs._replace(workspace=Prefixed(arcs.workspace, "borders"))
        at_borders = Walk.on(apart, min(arcs.k, _FLOW_ARCS), walk.weights)
    means = _means(points, walk.weights, communities)[0]
    joined = join_communities(at_borders, points, communities, means, nodes["outer_dimension"], rng)
    if at_borders is not walk:
        at_borders.discard()
    return open_giants(walk, points, communities, joined, rng)


def _leaves(
    ground: Ground,
    walk: Walk,
    communities: Array,
    clusters: Array,
    resolution: int,
    rng: np.random.Generator,
) -> tuple[Array, Leaves]:
    """Divide each community into leaves. Returns each node's leaf, and the leaves."""
    # These weights give each community the null model that it would have as a graph of its own.
    mass = bincount(communities, walk.weights, len(clusters))
    scaled = walk.weights / np.sqrt(mass, dtype=np.float32)[communities]
    inner = walk.within(communities)._replace(weights=scaled)
    labels = find_communities(inner, resolution, rng)
    means, weights = _means(ground.points, walk.weights, labels)
    of_leaves = np.empty(len(weights), np.int32)
    of_leaves[labels] = clusters[communities]
    radii = bincount(labels, walk.weights * walk.radii, len(weights)) / weights
    return labels, Leaves(
        clusters=of_leaves,
        weights=weights,
        means=means,
        steps=radii / np.sqrt(ground.nodes["outer_dimension"]),
        is_unjoined=np.bincount(clusters)[of_leaves] == 1,
        flows=walk.between(labels)[0],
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


def label_nodes(tree: Hierarchy, arcs: Arcs, k: int, noise: bool) -> Array:
    """Each node's branch among the first k. With `noise`, those below their border get −1."""
    labels: Array = owners(tree["parents"], k)[tree["node_branches"][:]]
    if noise:
        labels[_below_borders(arcs, labels, tree["node_levels"][:], k)] = -1
    return labels


def _below_borders(arcs: Arcs, labels: Array, levels: Array, k: int) -> Array:
    """A mask (nodes,) of the noise: nodes in sparser places than their cluster's border.

    The border lies at the mean height level of the arcs that cross it, each at its lower end. The
    lowest level is always noise, and levels above the cluster's own mean never are.
    """
    sums = np.full(k, levels.max() - 1.0)
    counts = np.ones(k)
    for first, neighbours in arcs.targets("measuring borders"):
        nodes, ranks = np.nonzero(labels[neighbours] != labels[first:][: len(neighbours), None])
        ends = first + nodes, neighbours[nodes, ranks]
        for end in ends:
            sums += np.bincount(labels[end], np.maximum(*(levels[e] for e in ends)), k)
            counts += np.bincount(labels[end], minlength=k)
    own = np.bincount(labels, levels, k) / np.bincount(labels, minlength=k)
    limits = np.maximum(np.minimum(sums / counts, levels.max() - 1), own)
    return (levels > limits[labels]) & (k > 1)  # type: ignore[no-any-return]


def _profile(tree: Hierarchy, k: int, weights: Array) -> Array:
    """The weight of each of the first k branches at or above each height level."""
    labels = owners(tree["parents"], k)[tree["node_branches"][:]]
    return height_profile(labels, k, tree["node_levels"][:], len(tree["level_shares"]), weights)


TREE = TreeKind(lambda _: _LEAF_RESOLUTIONS, grow, label_nodes, _profile)
