"""From a tree that grew from the flow to flat clusters."""

from typing import Any

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.tree_kernels import totals
from swarmcluster.clustering.kernels.jit import Array


def flow_labels(tree: dict[str, Any], k: int) -> Array:
    """Each node's place among the k strongest branches."""
    owners = np.where(np.arange(len(tree["parents"])) < k, -1, tree["parents"])
    owners[:k] = np.arange(k)
    while owners.max() >= k:
        owners = owners[owners]
    return owners[tree["node_branches"]]  # type: ignore[no-any-return]


def below_borders(arcs: Arcs, labels: Array, levels: Array, k: int) -> Array:
    """Which nodes are shaved before their cluster parts from the others.

    A cluster parts at the mean level of the arcs that cross its border, each at its lower end. It
    always loses the last level, and keeps those above its own mean.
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


def flow_profile(tree: dict[str, Any], k: int, weights: Array) -> Array:
    """The weight that each of the k strongest branches has down to each level: (k, levels)."""
    n_levels = len(tree["level_shares"])
    cells = flow_labels(tree, k) * np.int32(n_levels) + tree["node_levels"]
    return totals(cells, weights, k * n_levels).reshape(k, -1).cumsum(axis=1)
