"""Connect *islands*: groups of nodes that no arc joins."""

import numpy as np

from swarmcluster.clustering.ant.graph.arcs import points_at
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array

# Gaps between islands are measured among a sample of nodes, at a cost of its size squared.
_SAMPLE_TERMS = 2**30
_LARGEST_SAMPLE = 2**13


def bridge_islands(points: list[Piece], islands: Array) -> tuple[Array, Array]:
    """Connect groups of nodes that no arc joins by a minimum spanning tree, from a sample.

    Returns the nodes at the ends of its edges (m, 2), and their lengths (m,).

    `islands` (nodes,) is the root of each node's island.
    """
    roots = np.flatnonzero(islands == np.arange(len(islands), dtype=np.int32))
    if len(roots) == 1:
        return np.empty((0, 2), np.int32), np.empty(0, np.float32)
    size = min(int(np.sqrt(_SAMPLE_TERMS / points[0].shape[1])), _LARGEST_SAMPLE)
    drawn = block_rng(0).choice(len(islands), min(size, len(islands)), replace=False)
    nodes = np.union1d(drawn, roots).astype(np.int32)
    x = points_at(points, nodes)
    groups = np.searchsorted(roots, islands[nodes])

    # Prim's method, an island at a time. If there are more islands than the sample holds, those
    # without a drawn node are only attached to their nearest.
    gaps = np.full(len(nodes), np.inf, np.float32)
    closest_nodes = np.zeros(len(nodes), np.int32)
    waiting = np.arange(len(nodes))
    ends = []
    lengths = []
    in_prim = np.isin(groups, groups[np.isin(nodes, drawn)]) | (len(roots) <= size)
    if len(rest := np.flatnonzero(~in_prim)):
        waiting = np.flatnonzero(in_prim)
        closest, squared = nearest(x[rest], x[waiting])
        ends = list(zip(rest, waiting[closest], strict=True))
        lengths = list(squared)
    newest = groups[waiting[0]]
    while len(waiting := waiting[groups[waiting] != newest]):
        added = np.flatnonzero(groups == newest)
        closest, squared = nearest(x[waiting], x[added])
        nearer = squared < gaps[waiting]
        gaps[waiting[nearer]] = squared[nearer]
        closest_nodes[waiting[nearer]] = added[closest[nearer]]
        best = waiting[gaps[waiting].argmin()]
        ends.append((best, closest_nodes[best]))
        lengths.append(gaps[best])
        newest = groups[best]
    return nodes[np.array(ends)], np.sqrt(np.array(lengths, np.float32))
