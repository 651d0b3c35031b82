"""Which branches are clusters, and how many there are.

Mass alone favours the broad, shallow bumps that chance leaves inside a large cluster. A cluster is
also set apart by a short border, so branches are ranked by

    strength = size · ln(1 + depth)^1.5 / √(1 + border)

A branch's *basin* is the nodes that it would get if every branch were a cluster, with its
descendants'. Size counts those nodes, and border the arcs that leave or enter them, over the
number of arcs that touch one node.
"""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.ant.density.components import ComponentTree, order_branches, reorder
from swarmcluster.clustering.ant.density.label_kernels import add_to_parents, count_crossings
from swarmcluster.clustering.ant.density.labels import label_nodes
from swarmcluster.clustering.ant.graph.arcs import LARGE_GRAPH_ARCS, Arcs
from swarmcluster.clustering.ant.graph.sets import bincount
from swarmcluster.clustering.ant.hierarchy import strength_drops
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.search import EXACT_WIDTH

_DEPTH_POWER = 1.5
# In m dimensions without structure, a bump of n nodes has a border near n^(1 − 1/m), so its
# strength grows as n^((m + 1)/2m). Gaussian and uniform samples stay under this multiple of that.
_CHANCE = 0.075
# The same, with n the nodes of the branch itself. Among a million nodes, chance reaches 0.9.
_CHANCE_OF_A_BRANCH = 1.0
_LEAST_STRENGTH = 8.0  # among a few hundred nodes, chance exceeds those multiples but seldom this
_ISOLATED = 0.5  # the border of an isolated branch is under this, and less if the branch is small
_COMPARED_CUTS = 12


class Ranking(NamedTuple):
    """Values for each branch, strongest first."""

    strengths: Array  # infinite for the root
    sizes: Array  # of the basins
    isolated: Array  # whether almost no arc leaves or enters the basin


def rank(tree: ComponentTree, arcs: Arcs, weights: Array) -> tuple[ComponentTree, Ranking]:
    """Compute each branch's strength from its size, depth and border, and sort the tree by it."""
    parents = tree["parents"]
    basins = label_nodes(tree, arcs, len(parents), noise=False)
    used = min(arcs.k, LARGE_GRAPH_ARCS)  # so that borders are alike in small and large graphs
    # A light node counts in full: it may be all that stands for a rare region.
    sizes = bincount(basins, np.maximum(weights, 1), len(parents))
    borders = np.zeros(len(parents))
    add_to_parents(sizes, parents)
    for first, neighbours in arcs.targets("measuring borders"):
        count_crossings(first, neighbours, used, basins, parents, borders)
    borders /= 2 * used
    strengths = sizes * np.log1p(tree["depths"]) ** _DEPTH_POWER / np.sqrt(1 + borders)
    isolated = borders < _ISOLATED * np.minimum(sizes / used**2, 1)
    order, strengths = order_branches(strengths, parents, tree["ends"])
    return reorder(tree, order), Ranking(strengths, sizes[order], isolated[order])


def beyond_chance(ranking: Ranking, n_nodes: int, width: int) -> Array:
    """A mask of the branches that are stronger than those of data without clusters.

    A branch may be that for the number of all nodes, or for its own size.
    """
    return (ranking.strengths > _chance(n_nodes, width, _CHANCE)) | (
        ranking.strengths > _chance(ranking.sizes, width, _CHANCE_OF_A_BRANCH)
    )


def _chance(n_nodes: Array | int, width: int, multiple: float) -> Array:
    """The strength that bumps of so many nodes stay under by chance."""
    dimension = min(width, 2)  # in more, chance is as strong as in a plane unless the data is large
    grown = multiple * n_nodes ** ((dimension + 1) / (2 * dimension))
    return np.asarray(np.maximum(grown, _LEAST_STRENGTH))


def natural_branches(parents: Array, ranking: Ranking, n_nodes: int, width: int) -> Array:
    """A mask of the branches that are clusters: those of the best cut, and all isolated ones.

    If no split is strong for the number of nodes, there is no cut, and only small groups that are
    beyond chance part from the rest. The mask holds its branches' parents.
    """
    if (ranking.strengths[1:2] > _chance(n_nodes, width, _CHANCE)).any():
        kept = np.arange(len(parents)) < _best_cut(parents, ranking, width)
    else:
        kept = beyond_chance(ranking, n_nodes, width)
    kept |= ranking.isolated
    while not kept[above := parents[kept][1:]].all():
        kept[above] = True
    return np.asarray(kept)


def _best_cut(parents: Array, ranking: Ranking, width: int) -> int:
    """The best number of clusters above 1.

    The sharpest drop in strength is often a coarse split that many finer good cuts refine. So the
    best cut is the one that agrees most with the others, each weighted by the square of its drop.
    """
    ks, drops = strength_drops(ranking.strengths, 2, len(parents))
    if width <= EXACT_WIDTH:
        # With so few columns clusters are often thin curves, which random gaps split at short
        # borders. So the drop after the last isolated branch counts double.
        isolated = np.append(ranking.isolated, False)
        drops *= 1 + (isolated[ks - 1] & ~isolated[ks])
    sharpest = np.argsort(-drops, kind="stable")[:_COMPARED_CUTS]
    ks = ks[sharpest]
    drops = drops[sharpest]

    # The cuts are nested, so their adjusted Rand index follows from their shares of joined pairs.
    joined = _joined_pairs(ranking.sizes[: ks.max()], parents)[ks - 1]
    chance = np.outer(joined, joined)
    agreement = (np.minimum.outer(joined, joined) - chance) / (
        np.add.outer(joined, joined) / 2 - chance
    )
    return int(ks[np.argmax(agreement @ drops**2)])


def _joined_pairs(sizes: Array, parents: Array) -> Array:
    """The share of all pairs of nodes that share a cluster, in the cuts into 1, 2, … clusters."""
    left = (sizes / sizes[0]).tolist()
    shares = [1.0]
    for branch in range(1, len(left)):
        left[parents[branch]] -= left[branch]
        shares.append(shares[-1] - 2 * left[parents[branch]] * left[branch])
    return np.array(shares)
