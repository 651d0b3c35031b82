"""From a density tree to flat clusters: each branch's dense core, then the nodes around it."""

import numpy as np

from swarmcluster.clustering.ant.density.components import ComponentTree
from swarmcluster.clustering.ant.density.label_kernels import (
    UNVISITED,
    propagate_labels,
    propagate_over_links,
)
from swarmcluster.clustering.ant.graph.arcs import NEAR_ARCS, Arcs, ByLevel
from swarmcluster.clustering.ant.graph.sets import bincount
from swarmcluster.clustering.ant.graph.votes import VOTERS
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array


def label_nodes(tree: ComponentTree, arcs: Arcs, k: int, noise: bool) -> Array:
    """Each node's branch among the first k. With `noise`, those outside the cores get −1."""
    labels = cores(tree, k)
    return labels if noise else _label_the_rest(tree, arcs, labels)


def _owners(tree: ComponentTree, k: int) -> tuple[Array, Array]:
    """For each branch, the one among the first k that it merges into, and the level of that.

    One of those k is its own, at level 0.
    """
    above = tree["parents"].copy()
    enters = tree["ends"].copy()
    above[:k] = np.arange(k)
    enters[:k] = 0
    while above.max() >= k:
        enters = np.maximum(enters, enters[above])
        above = above[above]
    return above, enters


def cores(tree: ComponentTree, k: int) -> Array:
    """Label the nodes in the dense core of each of the first k branches, and others −1.

    A branch's *core* is its component just above the highest level at which it meets another of
    those branches.
    """
    owners, enters = _owners(tree, k)
    meets = tree["ends"][:k].copy()
    meets[0] = np.iinfo(np.int16).max
    np.minimum.at(meets, tree["parents"][1:k], tree["ends"][1:k])
    limits = np.where(enters < meets[owners], meets[owners], 0).astype(np.int16)
    own = tree["node_branches"][:]
    return np.where(tree["node_joined"][:] < limits[own], owners[own], np.int32(-1))


def shaving_profile(tree: ComponentTree, k: int, weights: Array) -> Array:
    """The weight left in each of the first k branches at each level of shaving: (k, levels)."""
    owners, enters = _owners(tree, k)
    own = tree["node_branches"][:]
    n_levels = len(tree["level_heights"])
    cells = owners[own] * np.int32(n_levels) + np.maximum(tree["node_joined"][:], enters[own])
    profile = bincount(cells, weights, k * n_levels).reshape(k, -1).cumsum(axis=1)
    for branch in range(k - 1, 0, -1):
        end = tree["ends"][branch]
        profile[tree["parents"][branch], end:] += profile[branch, end:]
        profile[branch, end:] = 0
    return profile


def _label_the_rest(tree: ComponentTree, arcs: Arcs, core: Array) -> Array:
    """Label the nodes outside the cores (`core` is −1) by a vote of their neighbours.

    They are taken from the densest down. Returns the labels of all nodes.
    """
    labels = np.where(core < 0, np.int32(UNVISITED), core)
    parents = np.arange(len(labels), dtype=np.int32)
    # The second sweep is for local peaks that are not among any labelled node's near neighbours.
    for n_joined in (NEAR_ARCS, arcs.k):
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
