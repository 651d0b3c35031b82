"""Find *clumps*: near-duplicates that are each other's only neighbours, and look like clusters."""

import math
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.clump_kernels import inner_radii, join_inner_arcs, shortest_exits
from swarmcluster.clustering.ant.links import points_at
from swarmcluster.clustering.ant.tree_kernels import join_in_order
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.distances import squared_distances
from swarmcluster.clustering.kernels.jit import Array

# A group's *separation* is its gap to all other rows over its longest arc. A clump is *tight* at a
# separation of half its rows, within these limits: the more rows, the more it takes to call them
# one point.
_TIGHT = 10.0, 100.0
# Where most rows lie in groups of a few, even a slight separation leaves the graph in pieces.
_LOOSE = 2.0
_FEW = (3, 32)

_REMOTE = 2.5  # radii of its nearest row; a tight group that lies further out is a rare cluster
# Clumps are worth a second graph if one holds this many nodes, or all of them this share.
_MERGED_SIZE = 8
_MERGED_SHARE = 0.25

_MEASURED = 256
_NODES_AT_ONCE = 2**14


class Clumps(NamedTuple):
    """Which nodes to merge."""

    firsts: Array  # for each node, the first node of its clump, or itself
    ambiguous: bool  # whether the clumps are so loose that they could be small clusters


def find_clumps(arcs: Arcs, points: list[Piece]) -> Clumps | None:
    """Find groups of near-duplicate nodes; None if too few and small to be worth merging.

    A tight group is a clump if it lies amid other rows. If most rows lie in separate groups of at
    most √nodes, all such groups are clumps.
    """
    n = arcs.n_nodes
    radii = np.concatenate([inner_radii(piece[:], _LOOSE) for piece in arcs.distances])
    roots = np.arange(n, dtype=np.int32)
    for part in arcs.with_lengths("looking for near-duplicates"):
        join_inner_arcs(*part, radii, _LOOSE, roots)
    join_in_order(roots, np.empty((0, 2), np.int32))
    is_first = roots == np.arange(n, dtype=np.int32)
    sets = (np.cumsum(is_first, dtype=np.int32) - 1)[roots]
    sizes = np.bincount(sets)
    groups = (sizes > 1) & (2 * sizes < n)
    if not _worth_merging(sizes[groups], n):
        return None

    widths = np.zeros(len(sizes), np.float32)
    np.maximum.at(widths, sets, radii)
    gaps = np.full(len(sizes), np.inf, np.float32)
    nearest = np.zeros(len(sizes), np.int32)
    for part in arcs.with_lengths("looking for near-duplicates"):
        shortest_exits(*part, sets, gaps, nearest)
    if len(closed := np.flatnonzero(groups & (gaps == np.inf))):
        firsts = np.flatnonzero(is_first)[closed]
        gaps[closed], nearest[closed] = _measure_gaps(points, sets, firsts)

    small = groups & (sizes <= math.sqrt(n))
    tight = groups & (gaps >= np.clip(sizes / 2, *_TIGHT) * widths)
    loose = (gaps >= _LOOSE * widths) & (sizes >= _FEW[0]) & (sizes <= _FEW[1])
    mostly_tight, mostly_loose = (2 * sizes[small & kind].sum() > n for kind in (tight, loose))
    among_clumps = small & tight[sets[nearest]] & (tight.sum() > arcs.k)
    clumps = tight & among_clumps
    clumps[tight] |= gaps[tight] <= _REMOTE * points_at(arcs.distances, nearest[tight])[:, -1]
    if mostly_tight or mostly_loose:
        clumps |= small
    if not _worth_merging(sizes[clumps], n):
        return None
    firsts = np.where(clumps[sets], roots, np.arange(n, dtype=np.int32))
    return Clumps(firsts, bool(mostly_loose and not mostly_tight))


def _worth_merging(sizes: Array, n_nodes: int) -> bool:
    """Whether clumps of these sizes justify a new graph: one is large, or all are many."""
    return bool(sizes.max(initial=0) >= _MERGED_SIZE or sizes.sum() >= _MERGED_SHARE * n_nodes)


def _measure_gaps(points: list[Piece], sets: Array, nodes: Array) -> tuple[Array, Array]:
    """For each of `nodes`, the distance to the nearest node outside its set, and that node.

    Of many nodes only a sample is measured, and the others get its median.
    """
    measured = np.arange(len(nodes))[:: -(-len(nodes) // _MEASURED)]
    x = points_at(points, nodes[measured])
    own = sets[nodes[measured], None]
    first = 0
    least = np.full(len(x), np.inf, np.float32)
    found = np.zeros(len(x), np.int32)
    for piece in points:
        for some in np.array_split(piece[:], -(-piece.shape[0] // _NODES_AT_ONCE)):
            squared = squared_distances(x, some)
            squared[sets[first : first + len(some)] == own] = np.inf
            nearer = squared.min(axis=1) < least
            least[nearer] = squared[nearer].min(1)
            found[nearer] = first + squared[nearer].argmin(1)
            first += len(some)
    places = np.full(len(nodes), np.argsort(least)[len(x) // 2])
    places[measured] = np.arange(len(x))
    return np.sqrt(least)[places], found[places]
