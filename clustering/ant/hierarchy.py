"""What every kind of tree grows from, what it gives, and how a number of clusters is read off it.

A hierarchy is a list of *branches*, strongest first. Each splits off from an earlier one, so the
first k branches are a cut into k clusters, and every cut is nested in the coarser ones.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

import numpy as np

from swarmcluster.clustering.ant.graph.arcs import Arcs
from swarmcluster.clustering.ant.graph.pheromone import Nodes
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array

_NEGLIGIBLE = 2.0  # the strength of a handful of nodes; ratios below it mean nothing

# These only choose the other cuts that are offered.
_OTHER_CUTS = 5
_APART = 1.25  # the least ratio between two of them
_FINEST = 4  # the finest, as a multiple of the best number of clusters
_FINEST_OF_FEW = 32  # or this many clusters, if that is more


class Ground(NamedTuple):
    """What a tree grows from."""

    arcs: Arcs
    points: list[Piece]
    nodes: Nodes
    of_microclusters: bool  # whether the nodes are those
    min_cluster_size: float | None  # the user's, in unscaled weight
    seed: int

    def size_limit(self, weights: Array, usual: float) -> tuple[Array, float]:
        """Each node's size, and the least total size of a branch: `usual` nodes, or the user's."""
        if self.min_cluster_size is None:
            return np.maximum(weights, 1), usual
        return weights.copy(), self.min_cluster_size / self.nodes["mean_weight"] * (1 - 1e-6)


class Hierarchy(TypedDict):
    """Branches, strongest first, and the nodes in them. A kind of tree may store more."""

    kind: str  # its key in `TREES`
    parents: Array  # (branches,): the branch that each splits off from; −1 for the root
    strengths: Array  # (branches,): infinite for the root
    splits_at: Array  # (branches,): the share of all weight that is shaved by then, or 0
    depths: Array  # (branches,): the mean height of its nodes above that, or 0
    n_clusters: int  # so many of the first branches are the natural clusters
    n_clear: int  # so many stand out at all; the others only serve to reach a given k
    level_shares: Array  # (height levels,): the share of all weight that lies below each
    node_branches: Piece  # (nodes,)
    node_levels: Piece  # (nodes,): height levels


class TreeKind(NamedTuple):
    """One way to grow a hierarchy and to cut it."""

    # The values of its setting: the usual one, then those that give ever more branches.
    grains: Callable[[Ground], list[int]]
    grow: Callable[[Ground, int], Hierarchy]
    # (tree, arcs, k, noise): each node's branch among the first k, or −1 for noise if that is set.
    label: Callable[[Any, Arcs, int, bool], Array]
    # (tree, k, weights): the weight left in each of those branches at each height level.
    profile: Callable[[Any, int, Array], Array]


def owners(parents: Array, k: int) -> Array:
    """For each branch, the one among the first k that it is part of."""
    above = parents.copy()
    above[:k] = np.arange(k)
    while above.max() >= k:
        above = above[above]
    return above


def strength_drops(strengths: Array, low: int, high: int) -> tuple[Array, Array]:
    """The numbers of clusters k from `low` to `high`, and how far strength drops after each.

    The drop is √k · ln(strength_k / strength_k+1), since successive ratios shrink as k grows.
    """
    levelled = np.append(strengths, 0) + _NEGLIGIBLE
    notable = max(int(np.sum(strengths > _NEGLIGIBLE)), low, 2)
    ks = np.arange(max(low, 2), min(high, notable, len(strengths)) + 1)
    return ks, np.sqrt(ks) * np.log(levelled[ks - 1] / levelled[ks])


def best_count(tree: Hierarchy, low: int, high: int) -> int:
    """The natural number of clusters if it is in this range, or else that of the sharpest drop."""
    if low <= tree["n_clusters"] <= high:
        return tree["n_clusters"]
    ks, drops = strength_drops(tree["strengths"], low, min(high, 2 * low + tree["n_clusters"]))
    return int(ks[drops.argmax()]) if len(ks) else 1


def good_cuts(tree: Hierarchy) -> list[int]:
    """Good numbers of clusters above 1: the best, then up to five others from coarse to fine.

    Each of those has the sharpest drop in strength within its band of k. The sharpest come first.
    """
    strengths = tree["strengths"]
    best = best_count(tree, 2, len(strengths))
    cuts = [best] if best > 1 else []
    finest = min(max(_FINEST * best, _FINEST_OF_FEW), len(strengths) - 1)
    ks, drops = strength_drops(strengths, 2, finest)
    if len(ks) > 1:
        bands = np.searchsorted(np.geomspace(2, ks[-1] + 1, _OTHER_CUTS + 1), ks, side="right")
        taken = set()
        for at in np.argsort(-drops, kind="stable"):
            k = int(ks[at])
            if bands[at] not in taken and all(max(k / cut, cut / k) >= _APART for cut in cuts):
                cuts.append(k)
                taken.add(bands[at])
    return cuts
