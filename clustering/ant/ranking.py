"""Which branches are clusters, and how many there are.

Mass alone favours the broad, shallow bumps that chance leaves inside a large cluster. A cluster is
also set apart by a short border, so branches are ranked by

    strength = size · ln(1 + depth)^1.5 / √(1 + border)

A branch's *basin* is the nodes that it would get if every branch were a cluster, with its
descendants'. Size counts those nodes, and border the arcs that leave or enter them, over the
number of arcs that touch one node.
"""

from typing import final

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.cut_kernels import add_to_parents, count_crossings
from swarmcluster.clustering.ant.tree import ComponentTree, order_branches, reorder
from swarmcluster.clustering.ant.tree_kernels import bincount
from swarmcluster.clustering.kernels.jit import Array

_DEPTH_POWER = 1.5
_BORDER_ARCS = 15
# In m dimensions without structure, a bump of n nodes has a border near n^(1 − 1/m), so its
# strength grows as n^((m + 1)/2m). On small data chance is as strong in any dimension as in a
# plane. The multiples are those that Gaussian and uniform samples stay under.
_CHANCE = 0.075
_CHANCE_ON_A_LINE = 0.15
_SMALL_DATA = 2000

_CHANCE_OF_A_BRANCH = 0.5
_FEW_NODES = 10
_CHANCE_DROP = 10.0
# Among a few hundred nodes or fewer, chance splits pass those tests but seldom this strength. Real
# groups of a dozen nodes cannot reach it, so it is no more than a share of the nodes.
_LEAST_STRENGTH = 8.0
_LEAST_STRENGTH_A_NODE = 0.2
# An isolated branch's border is under this, and under this share of its size.
_ISOLATED_BORDER = 0.5
_ISOLATED_SHARE = 0.002
# With so few columns clusters are often thin curves, which random gaps split at short borders. The
# drop after the last isolated branch then counts double.
_THIN_WIDTH = 3
_COMPARED_CUTS = 12
_NEGLIGIBLE = 2.0  # the strength of a handful of nodes; ratios below it mean nothing
_OTHER_CUTS = 5
_APART = 1.25  # the least ratio between two cuts that are offered
_FINEST = 4  # the finest cut that is offered, as a multiple of the best number of clusters
_FINEST_OF_FEW = 32  # or this many clusters, if that is more


@final
class ShavedTree(ComponentTree):
    """A component tree with its branches ranked, strongest first."""

    strengths: Array  # (branches,): infinite for the root
    sizes: Array  # (branches,): of the basins
    isolated: Array  # (branches,): whether almost no arc leaves or enters the basin


def rank(tree: ComponentTree, arcs: Arcs, basins: Array, weights: Array) -> ShavedTree:
    """Compute each branch's strength from its size, depth and border, and sort by it.

    `basins` (nodes,) is each node's branch in the finest cut.
    """
    parents = tree["parents"]
    used = min(arcs.k, _BORDER_ARCS)
    # A light node counts in full: it may be all that stands for a rare region.
    sizes = bincount(basins, np.maximum(weights, 1), len(parents))
    borders = np.zeros(len(parents))
    add_to_parents(sizes, parents)
    for first, neighbours in arcs.targets("measuring borders"):
        count_crossings(first, neighbours, used, basins, parents, borders)
    borders /= 2 * used
    strengths = sizes * np.log1p(tree["depths"]) ** _DEPTH_POWER / np.sqrt(1 + borders)
    isolated = borders < np.minimum(_ISOLATED_BORDER, _ISOLATED_SHARE * sizes)
    order, strengths = order_branches(strengths, parents, tree["ends"])
    tree = reorder(tree, order)
    return ShavedTree(**tree, strengths=strengths, sizes=sizes[order], isolated=isolated[order])


def best_cut(tree: ShavedTree, width: int, low: int, high: int) -> int | None:
    """The best number of clusters above 1 from `low` to `high`, or None if the tree has none.

    The sharpest drop in strength is often a coarse split that many finer good cuts refine. So the
    best cut is the one that agrees most with the others, each weighted by the square of its drop.
    """
    ks, drops = strength_drops(tree["strengths"], low, high)
    if not len(ks):
        return None
    if width <= _THIN_WIDTH:
        isolated = np.append(tree["isolated"], False)
        drops *= 1 + (isolated[ks - 1] & ~isolated[ks])
    sharpest = np.argsort(-drops, kind="stable")[:_COMPARED_CUTS]
    ks = ks[sharpest]
    drops = drops[sharpest]

    # The cuts are nested, so their adjusted Rand index follows from their shares of joined pairs.
    joined = _joined_pairs(tree["sizes"][: ks.max()], tree["parents"])[ks - 1]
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


def has_structure(tree: ShavedTree, k: int, n_nodes: int, dimension: float) -> bool:
    """Whether any split of the cut at k is stronger than those of data without clusters.

    A split passes if it is strong for the number of nodes, for its own size, or against the next.
    """
    if k < 2:
        return False
    strengths = tree["strengths"][1:k]
    sizes = tree["sizes"][1:k]
    if strengths[0] < min(_LEAST_STRENGTH, _LEAST_STRENGTH_A_NODE * n_nodes):
        return False
    power = (dimension + 1) / (2 * dimension)
    if dimension == 1:
        whole = _CHANCE_ON_A_LINE * n_nodes
    else:
        whole = _CHANCE * min(n_nodes, _SMALL_DATA) ** 0.75 * max(n_nodes / _SMALL_DATA, 1) ** power
    own = _CHANCE_OF_A_BRANCH * (sizes + _FEW_NODES) ** max(power, 0.75)
    following = _CHANCE_DROP * (tree["strengths"][k : k + 1].sum() + _NEGLIGIBLE)
    return bool((strengths > np.minimum(whole, own)).any() or strengths[-1] > following)


def with_isolated(tree: ShavedTree, k: int) -> Array:
    """The numbers of the k strongest branches, and of all isolated ones with their ancestors."""
    parents = tree["parents"]
    kept = tree["isolated"] | (np.arange(len(parents)) < k)
    while not kept[above := parents[kept][1:]].all():
        kept[above] = True
    return np.flatnonzero(kept)


def strength_drops(strengths: Array, low: int, high: int) -> tuple[Array, Array]:
    """The numbers of clusters k from `low` to `high`, and how far strength drops after each.

    The drop is √k · ln(strength_k / strength_k+1), since successive ratios shrink as k grows.
    """
    levelled = np.append(strengths, 0) + _NEGLIGIBLE
    notable = max(int(np.sum(strengths > _NEGLIGIBLE)), low, 2)
    ks = np.arange(max(low, 2), min(high, notable, len(strengths)) + 1)
    return ks, np.sqrt(ks) * np.log(levelled[ks - 1] / levelled[ks])


def good_cuts(strengths: Array, best: int | None) -> list[int]:
    """Good numbers of clusters: `best`, then up to five others from coarse to fine.

    Each of those has the sharpest drop in strength within its band of k. The sharpest come first.
    """
    cuts = [best] if best else []
    finest = min(max(_FINEST * (best or 1), _FINEST_OF_FEW), len(strengths) - 1)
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
