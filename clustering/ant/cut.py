"""From a shaved tree or a flow tree to flat clusters."""

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs, ByLevel
from swarmcluster.clustering.ant.cut_kernels import (
    UNVISITED,
    propagate_labels,
    propagate_over_links,
)
from swarmcluster.clustering.ant.flow_tree import FlowTree
from swarmcluster.clustering.ant.tree import ComponentTree
from swarmcluster.clustering.ant.tree_kernels import bincount
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array

VOTERS = 5


def _owners(tree: ComponentTree, kept: Array) -> tuple[Array, Array]:
    """For each branch, the kept branch that it merges into, and the level at which it does.

    The first is an index into `kept`. A kept branch is its own, at level 0.
    """
    places = np.full(len(tree["parents"]), -1, np.int32)
    places[kept] = np.arange(len(kept))
    above = np.where(places < 0, tree["parents"], np.arange(len(places)))
    enters = np.where(places < 0, tree["ends"], 0)
    while (places[above] < 0).any():
        enters = np.maximum(enters, enters[above])
        above = above[above]
    return places[above], enters


def cores(tree: ComponentTree, kept: Array) -> Array:
    """Label the nodes in the dense core of each `kept` branch by its index, and others −1.

    A branch's *core* is its component just above the highest level at which it meets another kept
    branch. `kept` is sorted, and holds the parent of each of its branches.
    """
    owners, enters = _owners(tree, kept)
    meets = np.where(kept == 0, np.iinfo(np.int16).max, tree["ends"][kept])
    np.minimum.at(meets, owners[tree["parents"][kept[1:]]], tree["ends"][kept[1:]])
    limits = np.where(enters < meets[owners], meets[owners], 0).astype(np.int16)
    own = tree["node_branches"][:]
    return np.where(tree["node_joined"][:] < limits[own], owners[own], np.int32(-1))


def shaving_profile(tree: ComponentTree, kept: Array, weights: Array) -> Array:
    """The weight left in each kept branch at each level of shaving: (kept, levels)."""
    owners, enters = _owners(tree, kept)
    own = tree["node_branches"][:]
    n_levels = len(tree["level_heights"])
    cells = owners[own] * np.int32(n_levels) + np.maximum(tree["node_joined"][:], enters[own])
    profile = bincount(cells, weights, len(kept) * n_levels).reshape(len(kept), -1).cumsum(axis=1)
    for place in range(len(kept) - 1, 0, -1):
        parent = owners[tree["parents"][kept[place]]]
        end = tree["ends"][kept[place]]
        profile[parent, end:] += profile[place, end:]
        profile[place, end:] = 0
    return profile


def label_the_rest(tree: ComponentTree, arcs: Arcs, core: Array, n_near: int) -> Array:
    """Label the nodes outside the cores (`core` is −1) by a vote of their neighbours.

    They are taken from the densest down. Returns the labels of all nodes.
    """
    labels = np.where(core < 0, np.int32(UNVISITED), core)
    parents = np.arange(len(labels), dtype=np.int32)
    # The second sweep is for local peaks that are not among any labelled node's near neighbours.
    for n_joined in (n_near, arcs.k):
        if labels.min() >= 0:
            break
        unlabelled = ByLevel(arcs)
        for first, neighbours in arcs.targets("labelling shaved rows"):
            nodes = np.flatnonzero(labels[first : first + len(neighbours)] < 0)
            levels = tree["node_levels"][:][first + nodes].astype(np.int32)
            order, _, starts = group(levels, len(tree["level_heights"]))
            nodes = nodes[order].astype(np.int32)
            unlabelled.add(np.column_stack([first + nodes, neighbours[nodes]]), starts)
        for records in unlabelled:
            propagate_labels(records, n_joined, VOTERS, parents, labels)
        propagate_over_links(tree["links"][:0], parents, labels)
    propagate_over_links(tree["links"][:], parents, labels)
    return labels


def flow_labels(tree: FlowTree, k: int) -> Array:
    """Each node's cluster (nodes,), if the k strongest branches are the clusters."""
    owners = tree["parents"].copy()
    owners[:k] = np.arange(k)
    while owners.max() >= k:
        owners = owners[owners]
    return owners[tree["node_branches"][:]]  # type: ignore[no-any-return]


def below_borders(arcs: Arcs, labels: Array, levels: Array, k: int) -> Array:
    """A mask (nodes,) of the noise: nodes in sparser places than their cluster's border.

    Such a node lies below the level of density at which its cluster splits off.

    That is the mean level of the arcs that cross the cluster's border, each at its lower end. The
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


def level_profile(tree: ComponentTree | FlowTree, labels: Array, k: int, weights: Array) -> Array:
    """The weight of each of the first k clusters at or above each level of density.

    The result is (k, levels).
    """
    n_levels = len(tree["level_shares"])
    cells = (
        np.where(labels < 0, k, labels.clip(max=k)) * np.int32(n_levels) + tree["node_levels"][:]
    )
    return bincount(cells, weights, (k + 1) * n_levels).reshape(k + 1, -1)[:k].cumsum(axis=1)
