"""The hierarchy from where the ants go, for data in which the pheromone shows few valleys.

Communities that open borders join are the clusters. Smaller communities within those are the
leaves. Leaves merge within their cluster, and then clusters with each other, always the pair with
the most flow for its size. As in a shaved tree, a branch is a leaf with all that it goes on as.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from swarmcluster.clustering.ant.agglomeration import Groups, Merge
from swarmcluster.clustering.ant.borders import join_communities
from swarmcluster.clustering.ant.communities import Effort, find_communities
from swarmcluster.clustering.ant.links import bridge_islands
from swarmcluster.clustering.ant.tree_kernels import totals
from swarmcluster.clustering.ant.walk import Walk
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array

# Clusters deserve steady communities. Leaves serve only for finer cuts.
_THOROUGH, _QUICK = Effort(sweeps=10, tries=24), Effort(sweeps=3, tries=1)
_BORDERS = 12  # of a leaf, so that merging takes nearly linear time where all leaves touch
# Factors on the cost that put merges in order: those within a cluster, then those of a cluster that
# is too light to stand alone, then those between clusters.
_NEXT, _LAST = 1e30, 1e60


def grow_flow_tree(
    walk: Walk,
    points: list[Piece],
    resolution: float,
    loads: Array,
    lightest: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """`parents` and `strengths` of the branches, strongest first; `node_branches`; `n_clusters`.

    A higher `resolution` gives smaller leaves. A part whose `loads` sum to less than `lightest` is
    no branch. The first `n_clusters` branches are the clusters.
    """
    weights = walk.weights
    communities = find_communities(walk, 1 / weights.sum(dtype=float), _THOROUGH, rng)
    sums, mass = _sums(points, weights, communities)
    joined = join_communities(walk, points, communities, sums / mass[:, None], rng)

    # With these weights, chance is that within each community on its own.
    scaled = weights / np.sqrt(mass, dtype=np.float32)[communities]
    inner = walk.within(communities)._replace(weights=scaled)
    leaves = find_communities(inner, resolution, _QUICK, rng)
    sums, mass = sums_by_label(sums / mass[:, None], mass, joined, joined.max() + 1)
    clusters = np.empty(leaves.max() + 1, np.int32)
    clusters[leaves] = joined[communities]
    sizes = totals(leaves, weights, len(clusters))
    flows = _borders(walk.between(leaves)[0], clusters, sizes, sums / mass[:, None])

    loads = totals(leaves, loads, len(sizes))
    tree = _branches(Groups(flows, sizes), clusters, loads, lightest)
    return tree | {"node_branches": tree["node_branches"][leaves]}


def _sums(points: list[Piece], weights: Array, labels: Array) -> tuple[Array, Array]:
    """Σ w x and Σ w for each label."""
    count, first = int(labels.max()) + 1, 0
    sums = np.zeros((count, points[0].shape[1]))
    for piece in points:
        own = slice(first, first := first + piece.shape[0])
        sums += sums_by_label(piece[:], weights[own].astype(np.float64), labels[own], count)[0]
    return sums, totals(labels, weights, count)


def _borders(flows: csr_array, clusters: Array, sizes: Array, means: Array) -> csr_array:
    """The borders over which leaves merge, with their flows. They connect all leaves.

    Within a cluster they are each leaf's strongest. A cluster's heaviest leaf carries all its flow
    to other clusters, and links of about one ant: to the parts of it that no flow reaches, and
    along a shortest spanning tree of the clusters' `means`, the shorter the stronger.
    """
    by_size = np.argsort(-sizes, kind="stable")
    heads = by_size[np.unique(clusters[by_size], return_index=True)[1]]
    pairs = flows.tocoo()
    ends = np.array([pairs.row, pairs.col])
    inside = clusters[pairs.row] == clusters[pairs.col]
    between = csr_array((pairs.data[~inside], heads[clusters[ends[:, ~inside]]]), flows.shape)

    order = np.flatnonzero(inside)[np.lexsort((-pairs.data[inside], pairs.row[inside]))]
    ranks = np.arange(len(order)) - np.searchsorted(pairs.row[order], pairs.row[order])
    kept = order[ranks <= _BORDERS]
    within = csr_array((pairs.data[kept], ends[:, kept]), flows.shape)
    parts = connected_components(within, directed=False)[1]
    loose = by_size[np.unique(parts[by_size], return_index=True)[1]]

    bridges, lengths = bridge_islands([means.astype(np.float32)], np.arange(len(means)))
    lengths = np.maximum(lengths, 1e-3 * lengths.max(initial=1e-20))
    ants = (np.median(lengths) / lengths) ** 2 if len(bridges) else lengths
    linked = np.hstack([[loose, heads[clusters[loose]]], heads[bridges].T])
    links = csr_array((np.append(np.ones(len(loose)), ants), linked), flows.shape)
    return within.maximum(within.T) + between + links + links.T


def _merge(
    groups: Groups, clusters: Array, loads: Array, lightest: float
) -> tuple[list[Merge], list[float]]:
    """All merges in order, and the load of every group that they take or make."""
    cluster_of, load_of, merges = clusters.tolist(), loads.tolist(), []

    def cost(a: int, b: int) -> float:
        # Without the one ant that is added, a few stray nodes would be the last to merge.
        value = groups.weights[a] * groups.weights[b] / (groups.borders[a][b] + 1)
        if cluster_of[a] == cluster_of[b]:
            return value
        return (value + 1) * (_NEXT if min(load_of[a], load_of[b]) < lightest else _LAST)

    for merge in groups.merges(cost):
        cluster_of.append(cluster_of[merge.heavier])
        load_of.append(load_of[merge.heavier] + load_of[merge.lighter])
        merges.append(merge)
    return merges, load_of


def _branches(groups: Groups, clusters: Array, loads: Array, lightest: float) -> dict[str, Any]:
    """The ranked tree over `groups`, in which `node_branches` is each leaf's branch.

    Each merge that is undone starts a branch, unless one of its parts is too light. Within a
    cluster its strength is the cost over the weight, the inverse of the normalised cut. So a small
    group that keeps its ants splits off before a large even one is halved.
    """
    merges, load_of = _merge(groups, clusters, loads, lightest)
    branch_of, limits = np.zeros(len(load_of), np.int32), np.full(len(load_of), np.inf)
    parents, values = [-1], [np.inf]
    for new, (cost, heavier, lighter) in reversed(list(enumerate(merges, len(loads)))):
        branch_of[[heavier, lighter]], limits[[heavier, lighter]] = branch_of[new], limits[new]
        if min(load_of[heavier], load_of[lighter]) >= lightest:
            branch_of[lighter] = len(parents)
            parents.append(branch_of[new])
            values.append(min(cost if cost >= _LAST else cost / groups.weights[new], limits[new]))
            limits[[heavier, lighter]] = values[-1]

    order = np.argsort(np.negative(values), kind="stable")
    places, strengths = np.argsort(order).astype(np.int32), np.array(values)[order]
    n_clusters = int(np.sum(strengths >= _LAST))
    if n_clusters > 1:  # onto one falling scale, which keeps the ratios on either side
        below = strengths[n_clusters : n_clusters + 1].sum() + 1
        strengths[:n_clusters] *= 2 * below / strengths[n_clusters - 1]
    return {
        "parents": np.append(np.int32(-1), places[np.array(parents)[order[1:]]]),
        "strengths": strengths,
        "node_branches": places[branch_of[: len(loads)]],
        "n_clusters": n_clusters,
    }
