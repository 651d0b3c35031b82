"""Find *clumps*: near-duplicates that are each other's only neighbours, and look like clusters."""

import math
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.ant.graph.arcs import NEAR_ARCS, REMOTE, Arcs, points_at
from swarmcluster.clustering.ant.graph.clump_kernels import (
    inner_radii,
    join_inner_arcs,
    shortest_exits,
)
from swarmcluster.clustering.ant.graph.sets import join_in_order
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.distances import squared_distances
from swarmcluster.clustering.kernels.jit import Array

# A group's *separation* is its gap to all other rows over its longest arc. Groups are found at the
# first of these, and at the second they are surely copies. In between, a group is *tight* at a
# separation of half its rows: the more rows, the more it takes to call them one point.
_LOOSE = 2.0
_COPIES = 200.0
_FEW_GROUPS = 100  # are an answer that can be read, and too few to be clustered in their turn

_MEASURED = 256
_NODES_AT_ONCE = 2**14


class Clumps(NamedTuple):
    """Which nodes to merge."""

    centres: Array  # for each node, the most central node of its clump, or itself
    ambiguous: bool  # whether the clumps could be small clusters instead


def find_clumps(arcs: Arcs, points: list[Piece]) -> Clumps | None:
    """Find groups of near-duplicate nodes; None if too few and small to be worth merging.

    A tight group is a clump if it lies amid other rows. If most rows lie in separate groups of at
    most √nodes, all such groups are clumps, unless they are few and each could be a cluster.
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
    tight = groups & (gaps >= np.clip(sizes / 2, _LOOSE, _COPIES) * widths)
    clumps = tight & small & tight[sets[nearest]] & (tight.sum() > _FEW_GROUPS)
    clumps[tight] |= gaps[tight] <= REMOTE * points_at(arcs.distances, nearest[tight])[:, -1]
    is_mostly = 2 * sizes[small & (gaps >= _LOOSE * widths)].sum() > n
    if is_mostly:
        if small.sum() <= _FEW_GROUPS and np.median(sizes[small]) >= NEAR_ARCS:
            return None
        clumps |= small
    if not _worth_merging(sizes[clumps], n):
        return None
    are_copies = 2 * sizes[clumps & (gaps >= _COPIES * widths)].sum() > n
    return Clumps(_centres(arcs, sets, clumps), ambiguous=bool(is_mostly and not are_copies))


def _centres(arcs: Arcs, sets: Array, is_clump: Array) -> Array:
    """For each node, the one with the shortest arcs in its set if that is a clump, or else itself.

    The first node would do as well, but then the result would depend on the order of the rows.
    """
    lengths = np.concatenate([piece[:].sum(axis=1) for piece in arcs.distances])
    nodes = np.flatnonzero(is_clump[sets])
    nodes = nodes[np.argsort(-lengths[nodes])]
    of_sets = np.zeros(len(is_clump), np.int32)
    of_sets[sets[nodes]] = nodes  # the last one stays
    return np.where(is_clump[sets], of_sets[sets], np.arange(len(sets), dtype=np.int32))


def _worth_merging(sizes: Array, n_nodes: int) -> bool:
    """Whether clumps justify a new graph: one fills its near arcs, or they have most nodes."""
    return bool(sizes.max(initial=0) >= NEAR_ARCS or 2 * sizes.sum() > n_nodes)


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
