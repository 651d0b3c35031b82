"""The neighbour graph as a stream, so that memory grows with the nodes and not with the arcs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.tasks import report
from swarmcluster.clustering.core.workspace import Piece

# A step that needs arcs in another order takes them in bands of about this many, a pass for each.
BAND_ARCS = 2**23


class Arcs(NamedTuple):
    """Each node's nearest others and their distances, (nodes, k) a partition."""

    neighbours: list[Piece]
    distances: list[Piece]

    @property
    def n_nodes(self) -> int:
        return sum(piece.shape[0] for piece in self.neighbours)

    @property
    def k(self) -> int:
        return self.neighbours[0].shape[1]

    def targets(self, label: str) -> Iterator[tuple[int, Array]]:
        """Each partition's first node and neighbours."""
        first = 0
        for done, piece in enumerate(self.neighbours):
            report(label, done, len(self.neighbours))
            yield first, piece[:]
            first += piece.shape[0]
        report(label, len(self.neighbours), len(self.neighbours))

    def with_lengths(self, label: str) -> Iterator[tuple[int, Array, Array]]:
        """Each partition's first node, neighbours and distances."""
        for (first, neighbours), distances in zip(self.targets(label), self.distances, strict=True):
            yield first, neighbours, distances[:]


def bands(counts: Array, most: int) -> Iterator[tuple[int, int]]:
    """Ranges of levels whose counts sum to at most `most`, or that hold a single level."""
    first, ends = 0, np.cumsum(counts)
    while first < len(counts):
        stop = max(
            int(np.searchsorted(ends, ends[first] - counts[first] + most, "right")), first + 1
        )
        yield first, stop
        first = stop
