"""*Links* join the components that are disconnected even when no node is shaved.

The paper's tree starts from those components and ignores the distances between them. Here a link
has the height that a node in its gap would have, so that a gap counts as a valley in density.
"""

from collections.abc import Iterable

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.tree_kernels import Forest, crossing_arcs, join_in_order
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array

# Gaps between islands are measured among a sample of nodes, at a cost of its size squared.
_SAMPLE_TERMS = 2**30
_LARGEST_SAMPLE = 2**13


def link_components(
    arcs: Arcs, points: list[Piece], forest: Forest, unit_height: float
) -> tuple[Array, Array]:
    """Find the links that join the graph's components into one tree.

    Returns their ends (m, 2) and heights, highest first.

    Arcs serve as links whatever their direction. *Islands*, which no arc joins, are bridged.
    """

    def with_heights(ends: Array, lengths: Array) -> tuple[Array, Array]:
        """The links' ends, and the density height that a node in each one's gap would have."""
        across = unit_height - np.log(np.maximum(lengths, np.finfo(np.float32).tiny))
        across += np.log(forest.weights[ends].min(axis=1, initial=1)) / 2
        return ends, np.minimum(forest.heights[ends].min(axis=1), across)

    def highest_first(parts: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
        """Concatenate links' ends and heights, and sort them by falling height."""
        ends, heights = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(-heights, kind="stable")
        return ends[order], heights[order]

    parts = arcs.with_lengths("linking components")
    crossing = (with_heights(*crossing_arcs(*part, forest.parents)) for part in parts)
    ends, heights = highest_first(crossing)
    islands = forest.parents.copy()
    needed = join_in_order(islands, ends)
    bridges = with_heights(*bridge_islands(points, islands))
    del islands
    ends = ends[needed]
    heights = heights[needed]
    return highest_first([(ends, heights), bridges])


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
