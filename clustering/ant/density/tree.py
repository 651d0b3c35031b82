"""Grow the density tree: shave the graph, rank the branches, and find the natural clusters."""

import math
from typing import final

import numpy as np

from swarmcluster.clustering.ant.density.components import ComponentTree, grow_components, reorder
from swarmcluster.clustering.ant.density.labels import label_nodes, shaving_profile
from swarmcluster.clustering.ant.density.ranking import beyond_chance, natural_branches, rank
from swarmcluster.clustering.ant.graph.arcs import NEAR_ARCS
from swarmcluster.clustering.ant.graph.pheromone import NodeScores
from swarmcluster.clustering.ant.hierarchy import Ground, Hierarchy, TreeKind

# An arc beyond the near ones appears _OFFSET · ln(rank / near ones) below its lower end. Without
# these arcs, a thin cluster with a random gap would stay in two down to the last level.
_OFFSET = 4.0
_FEWEST_NODES = 3  # of a branch


@final
class DensityTree(ComponentTree, Hierarchy):
    """A component tree with its branches ranked."""


def grains(ground: Ground) -> list[int]:
    """The numbers of near arcs that can connect components, from the usual one down to none."""
    # On a line any run of wide spacings cuts the graph, unless arcs reach well past it.
    found = [ground.arcs.k if ground.points[0].shape[1] == 1 else min(ground.arcs.k, NEAR_ARCS)]
    while found[-1]:
        found.append(found[-1] * 2 // 3)
    return found


def grow(ground: Ground, n_near: int, fewest_nodes: float | None = None) -> DensityTree:
    """Build the hierarchy by shaving, with each node's `n_near` nearest arcs at full height."""
    arcs, points, nodes = ground[:3]
    width = points[0].shape[1]
    weights = nodes["weights"][:]
    n_arcs = min(arcs.k, int(math.e * n_near))  # later arcs would be too low to matter
    ranks = np.arange(1, n_arcs + 1)
    offsets = _OFFSET * np.log(np.maximum(ranks / max(n_near, 1), 1))
    limit = ground.size_limit(weights, fewest_nodes or min(3 * n_near // 4, _FEWEST_NODES))
    scores = NodeScores(np.empty(0), nodes["heights"][:], nodes["unit_height"])
    tree = grow_components(arcs, points, scores, weights, offsets, *limit)
    del scores, limit

    tree, ranking = rank(tree, arcs, weights)
    natural = natural_branches(tree["parents"], ranking, len(weights), width)
    order = np.argsort(~natural, kind="stable")
    tree = reorder(tree, order)
    return DensityTree(
        **tree,
        kind="density",
        strengths=np.maximum.accumulate(ranking.strengths[order][::-1])[::-1].copy(),
        splits_at=tree["level_shares"][tree["ends"]],
        n_clusters=int(natural.sum()),
        n_clear=int(np.sum(natural | beyond_chance(ranking, len(weights), width))),
    )


TREE = TreeKind(grains, grow, label_nodes, shaving_profile)
