"""Where the ants go: the flow along each arc, and between groups of nodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from swarmcluster.clustering.ant.community.kernels import arc_flows
from swarmcluster.clustering.ant.graph.arcs import NEAR_ARCS, REMOTE, Arcs, stream
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array

_FLOWS = "ant.flows"
# Flows between groups are kept for this many pairs, or for one pair a node if that is more.
KEPT_PAIRS = 2**21


class Walk(NamedTuple):
    """The graph as a stream of flows. A node sends out as many ants as it weighs."""

    targets: list[Piece]  # for each partition: (nodes, k) int32
    flows: list[Piece]  # likewise, float32
    weights: Array
    radii: Array  # (nodes,): the mean length of each one's arcs
    workspace: Workspace

    @classmethod
    def on(cls, arcs: Arcs, k: int, weights: Array) -> "Walk":
        """Compute the flow along each node's k nearest arcs, by dividing its weight among them."""
        workspace = arcs.scratch()
        radii = np.concatenate([piece[:][:, :k].mean(axis=1) for piece in arcs.distances])
        np.maximum(radii, np.float32(1e-18), out=radii)
        walk = cls([], [], weights, radii, workspace)
        for p, (first, neighbours, distances) in enumerate(arcs.with_lengths("sending ants")):
            targets = np.ascontiguousarray(neighbours[:, :k], np.int32)
            flows = arc_flows(first, targets, distances, radii, weights, NEAR_ARCS, REMOTE)
            walk.targets.append(workspace.write(f"{_FLOWS}.targets", p, targets))
            walk.flows.append(workspace.write(f"{_FLOWS}.all", p, flows))
        return walk

    def parts(self, label: str) -> Iterator[tuple[int, Array, Array]]:
        """Yield each partition's first node, targets and flows, reporting progress."""
        return stream(label, self.targets, self.flows)

    def within(self, labels: Array) -> "Walk":
        """The same walk without the flow between nodes of different labels."""
        kept = []
        for p, (first, targets, flows) in enumerate(self.parts("closing borders")):
            inside = labels[targets] == labels[first : first + len(flows), None]
            kept.append(self.workspace.write(f"{_FLOWS}.within", p, flows * inside))
        return self._replace(flows=kept)

    def between(self, labels: Array, factors: Array | None = None) -> tuple[csr_array, bool]:
        """Sum the flow between each two groups of nodes, as a sparse symmetric matrix.

        Also returns whether the matrix is complete.

        An entry is the mean of the two directions, and the diagonal is the flow within a group. The
        weakest pairs are left out if there are too many to hold. With `factors` (nodes,), an arc's
        flow is multiplied by the smaller factor of its two ends.
        """
        count = int(labels.max()) + 1
        complete = True
        total = csr_array((count, count), dtype=np.float32)
        for first, targets, flows in self.parts("measuring flow"):
            n, k = targets.shape
            if factors is not None:
                flows = flows * np.minimum(factors[targets], factors[first : first + n, None])
            starts = np.arange(n + 1, dtype=np.int32) * np.int32(k)
            to_groups = csr_array((flows.ravel(), labels[targets.ravel()], starts), (n, count))
            part = members(labels[first : first + n], count) @ to_groups
            if (excess := part.nnz - max(n, KEPT_PAIRS * n // len(labels))) > 0:
                part.data[np.argpartition(part.data, excess)[:excess]] = 0
                part.eliminate_zeros()
                complete = False
            total += part
        return (total + total.T) / 2, complete

    def discard(self) -> None:
        """Delete the walk's targets and flows from the workspace."""
        for name in ("targets", "all", "within"):
            self.workspace.discard(f"{_FLOWS}.{name}")


def members(labels: Array, count: int) -> csr_array:
    """The sparse (count, nodes) matrix that is 1 where a node has that label."""
    starts = np.arange(len(labels) + 1, dtype=np.int32)
    ones = np.ones(len(labels), np.float32)
    return csr_array((ones, labels.astype(np.int32), starts), (len(labels), count)).T.tocsr()
