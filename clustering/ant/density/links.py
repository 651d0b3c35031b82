"""*Links* join the components that are disconnected even when no node is shaved.

The paper's tree starts from those components and ignores the distances between them. Here a link
has the height that a node in its gap would have, so that a gap counts as a valley in density.
"""

from collections.abc import Iterable

import numpy as np

from swarmcluster.clustering.ant.density.component_kernels import Forest, crossing_arcs
from swarmcluster.clustering.ant.graph.arcs import Arcs
from swarmcluster.clustering.ant.graph.islands import bridge_islands
from swarmcluster.clustering.ant.graph.sets import join_in_order
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array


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
