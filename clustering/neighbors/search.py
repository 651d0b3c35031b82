"""Build the k-nearest-neighbour graph of an index."""

from typing import TypedDict

import numpy as np

from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace, checkpointed
from swarmcluster.clustering.neighbors.brute_force import exact_neighbours
from swarmcluster.clustering.neighbors.buckets import bucket_graph
from swarmcluster.clustering.neighbors.index import Index, IndexView
from swarmcluster.clustering.neighbors.leaders import attempts
from swarmcluster.clustering.neighbors.probes import REQUIRED_RECALL, draw_probes
from swarmcluster.clustering.neighbors.scan import EXACT, QueryEffort, scan_for_nodes

# An exact search is as quick as any with so few columns, or under a second with so few terms.
EXACT_WIDTH = 3
_EXACT_TERMS = 2e10
# With so many columns an exact search can skip few cells, and comparing all pairs is quicker.
_ALL_PAIRS_WIDTH = 64


class Graph(TypedDict):
    """Each node's nearest other nodes, nearest first, one piece a partition."""

    neighbours: list[Piece]  # int64 row numbers if the index has them, otherwise int32 nodes
    distances: list[Piece]
    recall: float
    query_effort: QueryEffort


def build_graph(index: Index, k: int, workspace: Workspace, seed: int) -> Graph:
    """Find every node's k nearest others: exactly if that is cheap, else with measured recall."""
    view = IndexView.of(index)
    n = int(view.node_starts[-1])
    width = view.points[0].shape[1]
    if n == 1:  # it stands as its own neighbour
        neighbours = workspace.write("graph.neighbours", 0, np.zeros((1, k), np.int32))
        distances = workspace.write("graph.distances", 0, np.zeros((1, k), np.float32))
        return Graph(neighbours=[neighbours], distances=[distances], recall=1.0, query_effort=EXACT)
    graph = None
    if not is_exact_cheap(n, n, width):
        graph = _approximate_graph(view, k, workspace, seed)
        for name in ("leaders", "choices", "prices"):
            workspace.discard(f"graph.{name}")
    return graph or _exact_graph(view, k, workspace)


def is_exact_cheap(n_queries: int, n_nodes: int, width: int) -> bool:
    """Whether an exact search is about as quick as any."""
    return width <= EXACT_WIDTH or n_queries * n_nodes * width <= _EXACT_TERMS


def _approximate_graph(view: IndexView, k: int, workspace: Workspace, seed: int) -> Graph | None:
    """Build approximate graphs with rising effort until one has the required recall, or None."""
    probes = checkpointed(workspace, "graph.probes", lambda: draw_probes(view, k, seed))
    for choices, budget in attempts(view, k, probes, workspace):
        neighbours, distances, recall = bucket_graph(view, choices, budget, k, probes, workspace)
        if recall >= REQUIRED_RECALL:
            effort = query_effort(view, probes["search_margin"])
            return Graph(
                neighbours=neighbours, distances=distances, recall=recall, query_effort=effort
            )
    return None


def _exact_graph(view: IndexView, k: int, workspace: Workspace) -> Graph:
    """Build the exact neighbour graph, with one task for each partition."""
    tasks = [task(_exact_part, view, p, k, workspace) for p in range(len(view.points))]
    neighbours, distances = map(list, zip(*run_tasks("finding neighbours", tasks), strict=True))
    effort = query_effort(view, np.inf)
    return Graph(neighbours=neighbours, distances=distances, recall=1.0, query_effort=effort)


def query_effort(view: IndexView, margin: float) -> QueryEffort:
    """The settings for searching this index for new rows, with this search margin."""
    return QueryEffort(margin=margin, screened=view.centres.shape[1] >= _ALL_PAIRS_WIDTH)


def _exact_part(view: IndexView, p: int, k: int, workspace: Workspace) -> tuple[Piece, Piece]:
    """Find and store the exact k neighbours, and their distances, of partition p's nodes."""
    if view.centres.shape[1] < _ALL_PAIRS_WIDTH:
        neighbours, distances = scan_for_nodes(view, p, k)
    else:
        neighbours, distances = exact_neighbours(view, p, slice(None), k)
    if not view.row_numbers:
        neighbours = neighbours.astype(np.int32)
    return (
        workspace.write("graph.neighbours", p, neighbours),
        workspace.write("graph.distances", p, distances),
    )
