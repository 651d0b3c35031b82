"""Build the k-nearest-neighbour graph of an index, and find the neighbours of new rows."""

from collections.abc import Callable, Iterator
from typing import TypedDict

import numpy as np

from swarmcluster.clustering.core.rows import Columns, Rows
from swarmcluster.clustering.core.shuffle import Inbox
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace, checkpointed
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.brute_force import exact_neighbours
from swarmcluster.clustering.neighbors.buckets import bucket_bytes, bucket_neighbours
from swarmcluster.clustering.neighbors.index import CELL_ROWS, Index, IndexView
from swarmcluster.clustering.neighbors.leaders import (
    CHOICES,
    MIN_LEADER_SIZE,
    Choices,
    Leaders,
    choose_leaders,
    leader_bytes,
    place_leaders,
)
from swarmcluster.clustering.neighbors.list_kernels import SLOTS
from swarmcluster.clustering.neighbors.pair_kernels import scratch_bytes
from swarmcluster.clustering.neighbors.partitions import (
    discard_shuffle,
    partition_rows,
    send_to_partitions,
    to_row_order,
)
from swarmcluster.clustering.neighbors.probes import (
    PLANNED_RECALL,
    REQUIRED_RECALL,
    Probes,
    draw_probes,
    recall_of,
)
from swarmcluster.clustering.neighbors.scan import scan_for_nodes, scan_for_rows

# An exact search is as quick as any with so few columns, or under a second with so few terms.
_EXACT_WIDTH, _EXACT_TERMS = 3, 2e10
# With so many columns an exact search can skip few cells, and comparing all pairs is quicker.
_ALL_PAIRS_WIDTH = 64
# A leader must stand for well over k nodes, or most neighbours would lie outside its bucket.
_ROWS_PER_NEIGHBOUR = 3
# What follows a failed attempt: a larger budget, and then fewer leaders.
_BUDGET_FACTOR, _LEADER_SIZE_FACTOR = 1.5, 4


class Graph(TypedDict):
    """Each node's nearest other nodes, nearest first, one piece a partition."""

    neighbours: list[Piece]  # int64 row numbers if the index has them, otherwise int32 nodes
    distances: list[Piece]
    recall: float
    search_margin: float | None  # for `query`, see `scan_kernels`; None if the graph is exact


def search_bytes(n: int, width: int, k: int) -> int:
    """The most memory that a task of building or searching an index of n rows takes."""
    rows = min(n, int(1.3 * partition_rows(width)))
    most = rows * (5 * 4 * width + 24 * (k + SLOTS))  # forming cells, or scanning them
    if width > _EXACT_WIDTH:
        most = max(most, leader_bytes(n, rows, width), bucket_bytes(n, rows, width, k))
        most += scratch_bytes(width)
    return most + 12 * width * n // CELL_ROWS


def build_graph(index: Index, k: int, workspace: Workspace, seed: int) -> Graph:
    """Every node's k nearest others: exact where that is cheap, otherwise with measured recall."""
    view = IndexView.of(index)
    n, width = int(view.node_starts[-1]), view.points[0].shape[1]
    if n == 1:  # it stands as its own neighbour
        neighbours = workspace.write("graph.neighbours", 0, np.zeros((1, k), np.int32))
        distances = workspace.write("graph.distances", 0, np.zeros((1, k), np.float32))
        return Graph(neighbours=[neighbours], distances=[distances], recall=1.0, search_margin=None)
    graph = None
    if width > _EXACT_WIDTH and n * n * width > _EXACT_TERMS:
        graph = _approximate_graph(view, k, workspace, seed)
        for name in ("leaders", "choices", "prices"):
            workspace.discard(f"graph.{name}")
    return graph or _exact_graph(view, k, workspace)


def _approximate_graph(view: IndexView, k: int, workspace: Workspace, seed: int) -> Graph | None:
    """The first attempt's graph that has the required recall on the probes, or None."""
    probes = checkpointed(workspace, "graph.probes", lambda: draw_probes(view, k, seed))
    positions = view.by_partition(probes["nodes"])
    for attempt in _attempts(view, k, probes, workspace):
        searched = bucket_neighbours(view, *attempt, k, positions, workspace)
        neighbours, distances, found = map(list, zip(*searched, strict=True))
        if (recall := recall_of(probes, np.concatenate(found))) >= REQUIRED_RECALL:
            margin = probes["search_margin"]
            return Graph(
                neighbours=neighbours, distances=distances, recall=recall, search_margin=margin
            )
    return None


def _attempts(
    view: IndexView, k: int, probes: Probes, workspace: Workspace
) -> Iterator[tuple[Leaders, Choices, float]]:
    """Leaders, choices and budgets of rising cost, while they are cheaper than an exact search.

    Each should give the planned recall, but can fall short where a crowded bucket is cut up, or
    many neighbours are tied.
    """
    leader_size, n = max(MIN_LEADER_SIZE, _ROWS_PER_NEIGHBOUR * k), view.node_starts[-1]
    while CHOICES * leader_size < n:
        leaders = place_leaders(view, leader_size, workspace)
        choices = choose_leaders(view, leaders, probes, workspace)
        needed = float(np.quantile(choices.needed, PLANNED_RECALL, method="higher"))
        for budget in (needed, _BUDGET_FACTOR * max(needed, 1.0)):
            # A node that joins f buckets meets f² · rows_each others, and a pair serves two nodes.
            if budget < np.inf and choices.joined(budget) ** 2 * leader_size / 2 < n:
                yield leaders, choices, budget
        leader_size *= _LEADER_SIZE_FACTOR


def _exact_graph(view: IndexView, k: int, workspace: Workspace) -> Graph:
    tasks = [task(_exact_part, view, p, k, workspace) for p in range(len(view.points))]
    neighbours, distances = map(list, zip(*run_tasks("finding neighbours", tasks), strict=True))
    return Graph(neighbours=neighbours, distances=distances, recall=1.0, search_margin=None)


def _exact_part(view: IndexView, p: int, k: int, workspace: Workspace) -> tuple[Piece, Piece]:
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


def query(
    index: Index,
    rows: Rows,
    k: int,
    margin: float | None,
    workspace: Workspace,
    to_outputs: Callable[[Array, Array], dict[str, Array]],
) -> Columns:
    """`to_outputs(nodes, distances)` of each row's k nearest nodes, in an index of distinct rows.

    A row that the index holds always finds itself first.
    """
    routes, arrivals = send_to_partitions(rows, index["tree"], workspace, "query", distinct=True)
    view, limit = IndexView.of(index), np.inf if margin is None else margin
    tasks = [
        task(_answer, view, p, a, k, limit, workspace, to_outputs) for p, a in enumerate(arrivals)
    ]
    answers, nodes = zip(*run_tasks("finding neighbours", tasks), strict=True)
    discard_shuffle(workspace, "query")
    routes["nodes"] = list(nodes)
    return to_row_order(
        routes, {k: [a[k] for a in answers] for k in answers[0]}, workspace, "query"
    )


def _answer(
    view: IndexView,
    partition: int,
    received: Inbox,
    k: int,
    margin: float,
    workspace: Workspace,
    to_outputs: Callable[[Array, Array], dict[str, Array]],
) -> tuple[dict[str, Piece], Piece]:
    nodes, distances, places = scan_for_rows(view, partition, received.read("x"), k, margin)
    answers = to_outputs(nodes, distances)
    return (
        {key: workspace.write(f"query.answers.{key}", partition, v) for key, v in answers.items()},
        workspace.write("query.nodes", partition, places),
    )
