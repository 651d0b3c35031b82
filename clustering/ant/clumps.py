"""Clumps of near-duplicates, which use up each other's arcs and so would pass for clusters."""

import math

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.clump_kernels import inner_radii, join_inner_arcs, shortest_exits
from swarmcluster.clustering.ant.link_kernels import join_in_order
from swarmcluster.clustering.ant.links import points_at
from swarmcluster.clustering.core.distance_kernels import squared_distances
from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.workspace import Piece

# A clump's gap to all other rows is at least this many times its longest arc, and half as many
# times as it has rows: the more there are, the more it takes to call them one point.
_JUMP = 10.0
_REMOTE = 4.0  # radii of its nearest row; a tight group that lies further out is a rare cluster
# Clumps are worth a second graph if one holds this many nodes, or all of them this share.
_HARMFUL_SIZE, _HARMFUL_SHARE = 8, 0.25
_MEASURED, _NODES_AT_ONCE = 256, 2**14


def find_clumps(arcs: Arcs, points: list[Piece]) -> Array | None:
    """For each node, the first node of its clump, or itself. None if clumps do no harm.

    A clump has at most √nodes rows, so that a few tight clusters are not taken for clumps.
    """
    n = arcs.n_nodes
    radii = np.concatenate([inner_radii(piece[:], _JUMP) for piece in arcs.distances])
    roots = np.arange(n, dtype=np.int32)
    for part in arcs.with_lengths("looking for near-duplicates"):
        join_inner_arcs(*part, radii, _JUMP, roots)
    join_in_order(roots, np.empty((0, 2), np.int32))
    firsts = np.flatnonzero(roots == np.arange(n, dtype=np.int32))
    sets = np.searchsorted(firsts, roots).astype(np.int32)
    sizes = np.bincount(sets)
    small = (sizes > 1) & (sizes <= math.sqrt(n))
    if not _harmful(sizes[small], n):
        return None

    widths = np.zeros(len(firsts), np.float32)
    np.maximum.at(widths, sets, radii)
    gaps, nearest = np.full(len(firsts), np.inf, np.float32), np.zeros(len(firsts), np.int32)
    for part in arcs.with_lengths("looking for near-duplicates"):
        shortest_exits(*part, sets, gaps, nearest)
    if len(closed := np.flatnonzero(small & (gaps == np.inf))):
        gaps[closed], nearest[closed] = _measure_gaps(points, sets, firsts[closed])

    tight = small & (gaps >= np.maximum(_JUMP, sizes / 2) * widths)
    among_clumps = tight[sets[nearest]] & (tight.sum() > arcs.k)
    clumps = tight & (among_clumps | (gaps <= _REMOTE * radii[nearest]))
    if not _harmful(sizes[clumps], n):
        return None
    return np.where(clumps[sets], roots, np.arange(n, dtype=np.int32))


def _harmful(sizes: Array, n_nodes: int) -> bool:
    return bool(sizes.max(initial=0) >= _HARMFUL_SIZE or sizes.sum() >= _HARMFUL_SHARE * n_nodes)


def _measure_gaps(points: list[Piece], sets: Array, nodes: Array) -> tuple[Array, Array]:
    """Each node's distance to the nearest node of another set, and that node.

    Of many nodes only a sample is measured, and the others get its median.
    """
    measured = np.arange(len(nodes))[:: -(-len(nodes) // _MEASURED)]
    x, own, first = points_at(points, nodes[measured]), sets[nodes[measured], None], 0
    least, found = np.full(len(x), np.inf, np.float32), np.zeros(len(x), np.int32)
    for piece in points:
        for some in np.array_split(piece[:], -(-piece.shape[0] // _NODES_AT_ONCE)):
            squared = squared_distances(x, some)
            squared[sets[first : first + len(some)] == own] = np.inf
            nearer = squared.min(axis=1) < least
            least[nearer], found[nearer] = squared[nearer].min(1), first + squared[nearer].argmin(1)
            first += len(some)
    places = np.full(len(nodes), np.argsort(least)[len(x) // 2])
    places[measured] = np.arange(len(x))
    return np.sqrt(least)[places], found[places]
