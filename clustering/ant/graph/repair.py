"""The graph that the ants walk: of the distinct rows, or rebuilt without clumps and layers."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypedDict

import numpy as np

from swarmcluster.clustering.ant.graph.arcs import Arcs
from swarmcluster.clustering.ant.graph.clumps import find_clumps
from swarmcluster.clustering.ant.graph.layers import find_layers
from swarmcluster.clustering.ant.graph.sets import bincount
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Prefixed, Workspace
from swarmcluster.clustering.neighbors.index import Index, IndexView, build_index
from swarmcluster.clustering.neighbors.partitions import to_row_order
from swarmcluster.clustering.neighbors.search import Graph, build_graph


class NodeGraph(TypedDict):
    """Nodes and their arcs, one piece a partition."""

    points: list[Piece]
    weights: list[Piece]
    neighbours: list[Piece]
    distances: list[Piece]
    nodes: Piece | None  # each distinct row's node; None if the distinct rows are the nodes
    ambiguous: bool  # whether its merged clumps could be small clusters instead
    notices: list[str]


def of_distinct_rows(index: Index, graph: Graph) -> NodeGraph:
    """The `NodeGraph` of an index and its neighbours, in which each distinct row is a node."""
    return NodeGraph(
        points=index["points"],
        weights=index["weights"],
        neighbours=graph["neighbours"],
        distances=graph["distances"],
        nodes=None,
        ambiguous=False,
        notices=[],
    )


def arcs_of(graph: NodeGraph, workspace: Workspace) -> Arcs:
    """The graph's neighbours and distances as `Arcs`, which reads them by partition."""
    return Arcs(graph["neighbours"], graph["distances"], workspace)


def repair(
    graph: NodeGraph, k_for: Callable[[int], int], workspace: Workspace, seed: int
) -> NodeGraph:
    """Rebuild the graph if near-duplicates or discrete columns break it up; else return it.

    `k_for(nodes)` is the number of neighbours in a graph of that size.
    """
    merging = task(_merge_clumps, graph, Prefixed(workspace, "clumps"))
    if merged := run_tasks("looking for near-duplicates", [merging])[0]:
        rows, positions, ambiguous = merged
        notice = (
            f"{positions.shape[0] - len(rows):,} rows are near-duplicates of others, "
            "and count as their copies. `swarmcluster duplicates RUN` lists such rows."
        )
        graph = graph | {"nodes": positions, "ambiguous": ambiguous, "notices": [notice]}
        graph = _rebuild(graph, rows, k_for, Prefixed(workspace, "merged"), seed)

    looking = task(find_layers, arcs_of(graph, workspace), graph["points"], seed)
    if jitter := run_tasks("looking for layers", [looking])[0]:
        rows = Rows.of(graph["points"], graph["weights"]).viewed(jitter)
        notice = (
            f"{len(jitter.columns)} column(s) hold only a few evenly spaced values, as flags "
            "and counts do. The layers that these make are not taken for clusters."
        )
        graph = graph | {"notices": [*graph["notices"], notice]}
        graph = _rebuild(graph, rows, k_for, Prefixed(workspace, "spread"), seed)
    return graph


def _merge_clumps(graph: NodeGraph, workspace: Workspace) -> tuple[Rows, Piece, bool] | None:
    """Merge each group of near-duplicate nodes into one weighted row; None if there are none.

    Returns the new rows, each old node's row, and whether the groups could be small clusters
    instead.
    """
    if (clumps := find_clumps(arcs_of(graph, workspace), graph["points"])) is None:
        return None
    centres, ambiguous = clumps
    kept = centres == np.arange(len(centres))
    weights = bincount(centres, np.concatenate([w[:] for w in graph["weights"]]), len(centres))
    x: list[Piece] = []
    w: list[Piece] = []
    first = 0
    for piece in graph["points"]:
        own = slice(first, first + piece.shape[0])
        first = own.stop
        if kept[own].any():
            x.append(workspace.write("x", len(x), piece[:][kept[own]]))
            w.append(workspace.write("w", len(w), weights[own][kept[own]]))
    rows = (np.cumsum(kept, dtype=np.int32) - 1)[centres]
    return Rows.of(x, w), workspace.write("nodes", 0, rows), ambiguous


def _rebuild(
    old: NodeGraph, rows: Rows, k_for: Callable[[int], int], workspace: Workspace, seed: int
) -> NodeGraph:
    """Build a new neighbour graph on `rows`, which replace the nodes of the `old` graph.

    `old["nodes"]` maps the distinct input rows to `rows`, unless it is None.
    """
    index = build_index(rows, workspace, seed, distinct=True)
    starts = IndexView.of(index).node_starts
    graph = of_distinct_rows(index, build_graph(index, k_for(int(starts[-1])), workspace, seed))
    numbers = [np.arange(*ends, dtype=np.int32) for ends in pairwise(starts)]
    of_rows = to_row_order(index["routes"], {"nodes": list(numbers)}, workspace, "rows")["nodes"]
    nodes = np.concatenate([piece[:] for piece in of_rows])
    nodes = nodes if old["nodes"] is None else nodes[old["nodes"][:]]
    graph["ambiguous"] = old["ambiguous"]
    graph["notices"] = old["notices"]
    return graph | {"nodes": workspace.write("nodes", 0, nodes)}
