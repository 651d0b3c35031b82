"""The neighbour graph as a stream, so that memory grows with the nodes and not with the arcs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.tasks import report
from swarmcluster.clustering.core.workspace import Piece

# A step that needs arcs in another order takes them in bands of about this many, a pass for each.
BAND_ARCS = 2**23
_SAMPLED, _NEAR = 8192, 8  # nodes of each partition, and arcs of each, that tell the dimension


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

    def dimension(self) -> float:
        """How many dimensions the data fills locally: 1 / mean ln(d_last/d_a) over near arcs."""
        near = np.concatenate([piece[:_SAMPLED][:, :_NEAR] for piece in self.distances])
        near = near[near[:, 0] > 0]
        spread = np.log(near[:, -1:] / near[:, :-1]).sum(dtype=np.float64)
        return float(near[:, :-1].size / spread) if spread else 2.0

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
