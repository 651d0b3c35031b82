"""The neighbour graph as a stream, so that memory grows with the nodes and not with the arcs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.core.workspace import MemoryWorkspace, Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array

BAND_VALUES = 2**22
HELD_ARCS = 2**24  # up to so many arcs, values for each arc stay in memory
_SPILL = "ant.by_level"
# Beyond small data, 15 neighbours find the same clusters as 30 in half the time.
LARGE_GRAPH_ARCS = 15
_SMALL_GRAPH = 2**16
NEAR_ARCS = 8  # so many of a node's arcs suffice to hold a cloud together
REMOTE = 2.5  # radii of its nearest node; a group of copies that lies further out is a rare cluster


def arc_count(n_nodes: int, width: int) -> int:
    """The usual number of neighbours of a node: √nodes up to a limit, and twice that on a line."""
    most = LARGE_GRAPH_ARCS * (2 if n_nodes <= _SMALL_GRAPH else 1)
    if width == 1:
        return 2 * min(math.isqrt(n_nodes), 2 * LARGE_GRAPH_ARCS)
    return min(max(math.isqrt(n_nodes), 2), most)


def stream(label: str, *columns: list[Piece]) -> Iterator[tuple[Any, ...]]:
    """Read columns of the graph one partition at a time, reporting progress under `label`.

    Each item is the number of the partition's first node, followed by its array of each column.
    """
    first = 0
    count = len(columns[0])
    report(label, 0, count)
    for done, pieces in enumerate(zip(*columns, strict=True), 1):
        yield first, *(piece[:] for piece in pieces)
        first += pieces[0].shape[0]
        report(label, done, count)


class Arcs(NamedTuple):
    """Each node's nearest others and their distances, (nodes, k) a partition."""

    neighbours: list[Piece]
    distances: list[Piece]
    workspace: Workspace  # for values derived from the arcs

    @property
    def n_nodes(self) -> int:
        """The number of nodes in the graph."""
        return sum(piece.shape[0] for piece in self.neighbours)

    @property
    def k(self) -> int:
        """The number of neighbours that each node has."""
        return self.neighbours[0].shape[1]

    def outer_dimension(self) -> float:
        """Estimate the intrinsic dimension from the longest arcs, which noise affects least.

        Twice as many neighbours lie within 2^(1/dimension) times the distance.
        """
        half = max(self.k // 2, 1)
        ends = np.concatenate([piece[:][:, [half - 1, -1]] for piece in self.distances])
        ends = ends[ends[:, 0] > 0]
        growth = float(np.median(np.log(ends[:, 1] / ends[:, 0]))) if len(ends) else 0.0
        return math.log(self.k / half) / growth if growth else 0.0

    def scratch(self) -> Workspace:
        """The workspace for values derived from the arcs: memory, unless the graph is large."""
        return MemoryWorkspace() if self.n_nodes * self.k <= HELD_ARCS else self.workspace

    def targets(self, label: str) -> Iterator[tuple[int, Array]]:
        """Yield each partition's first node and its nodes' neighbours, reporting progress."""
        return stream(label, self.neighbours)

    def with_lengths(self, label: str) -> Iterator[tuple[int, Array, Array]]:
        """Yield each partition's first node, and its nodes' neighbours and distances."""
        return stream(label, self.neighbours, self.distances)


class ByLevel:
    """Takes records partition by partition, and gives them back level by level.

    A large graph's are kept in the workspace. They are read a band of levels at a time, since a
    read for each level of each partition would be slow.
    """

    def __init__(self, arcs: Arcs) -> None:
        """Start with no records, in the scratch workspace of these arcs."""
        self._workspace = arcs.scratch()
        self._pieces: list[Piece] = []
        self._starts: list[Array] = []

    def add(self, records: Array, starts: Array) -> None:
        """Store one partition's records (m, width), sorted by level, with each level's start."""
        self._pieces.append(self._workspace.write(_SPILL, len(self._pieces), records))
        self._starts.append(starts)

    def __iter__(self) -> Iterator[Array]:
        """Yield each level's records from all partitions, once only: they are then discarded."""
        ends = np.sum(self._starts, axis=0) * self._pieces[0].shape[1]
        low = 0
        while low < len(ends) - 1:
            stop = max(int(np.searchsorted(ends, ends[low] + BAND_VALUES, "right")) - 1, low + 1)
            parts = [
                np.split(piece[int(at[low]) : int(at[stop])], at[low + 1 : stop] - at[low])
                for piece, at in zip(self._pieces, self._starts, strict=True)
            ]
            yield from map(np.concatenate, zip(*parts, strict=True))
            del parts
            low = stop
        self._workspace.discard(_SPILL)


def points_at(points: list[Piece], nodes: Array) -> Array:
    """Fetch the rows of the given node numbers from partitioned `points`, in that order.

    The result has the shape of `nodes` and one more axis. Each partition is read once.
    """
    found = np.empty((*nodes.shape, points[0].shape[1]), np.float32)
    first = 0
    for piece in points:
        if (own := (nodes >= first) & (nodes < first + piece.shape[0])).any():
            found[own] = piece[:][nodes[own] - first]
        first += piece.shape[0]
    return found
