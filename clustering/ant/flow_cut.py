"""From a flow tree to flat clusters."""

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.flow_tree import FlowTree
from swarmcluster.clustering.ant.tree_kernels import bincount
from swarmcluster.clustering.kernels.jit import Array


def flow_labels(tree: FlowTree, k: int) -> Array:
    """Each node's cluster (nodes,), if the k strongest branches are the clusters."""
    owners = np.where(np.arange(len(tree["parents"])) < k, -1, tree["parents"])
    owners[:k] = np.arange(k)
    while owners.max() >= k:
        owners = owners[owners]
    return owners[tree["node_branches"][:]]  # type: ignore[no-any-return]


def below_borders(arcs: Arcs, labels: Array, levels: Array, k: int) -> Array:
    """The noise mask (nodes,): which nodes lie below the level at which their cluster splits off.

    That is the mean level of the arcs that cross the cluster's border, each at its lower end. The
    lowest level is always noise, and levels above the cluster's own mean never are.
    """
    sums, counts = np.full(k, levels.max() - 1.0), np.ones(k)
    for first, neighbours in arcs.targets("measuring borders"):
        nodes, ranks = np.nonzero(labels[neighbours] != labels[first:][: len(neighbours), None])
        ends = first + nodes, neighbours[nodes, ranks]
        for end in ends:
            sums += np.bincount(labels[end], np.maximum(*(levels[e] for e in ends)), k)
            counts += np.bincount(labels[end], minlength=k)
    own = np.bincount(labels, levels, k) / np.bincount(labels, minlength=k)
    limits = np.maximum(np.minimum(sums / counts, levels.max() - 1), own)
    return (levels > limits[labels]) & (k > 1)  # type: ignore[no-any-return]


def flow_profile(tree: FlowTree, k: int, weights: Array) -> Array:
    """Each of the k strongest branches' weight at or above each level: (k, levels)."""
    n_levels = len(tree["level_shares"])
    cells = flow_labels(tree, k) * np.int32(n_levels) + tree["node_levels"][:]
    return bincount(cells, weights, k * n_levels).reshape(k, -1).cumsum(axis=1)
