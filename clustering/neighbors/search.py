"""An index's graph, with its recall kept where it is promised, and the neighbours of new rows."""

from collections.abc import Callable, Iterator
from typing import TypedDict

import numpy as np

from swarmcluster.clustering.core.rows import Columns, Rows
from swarmcluster.clustering.core.shuffle import Inbox
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace, checkpointed
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.buckets import bucket_bytes, link_in_buckets
from swarmcluster.clustering.neighbors.index import CELL_ROWS, Index
from swarmcluster.clustering.neighbors.leaders import (
    CHOICES,
    FEWEST_ROWS_EACH,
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
    shuffle,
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
from swarmcluster.clustering.neighbors.store import Store, link_exactly

# An exact search is as quick as any with so few columns, or under a second with so few terms.
_EXACT_WIDTH, _EXACT_TERMS = 3, 2e10
# With so many columns an exact search can skip few cells, and comparing all pairs is quicker.
_ALL_PAIRS_WIDTH = 64
# A leader must stand for well over k nodes, or most neighbours would lie outside its bucket.
_ROWS_PER_NEIGHBOUR = 3
# What follows a failed attempt: a larger budget, and then fewer leaders.
_WIDENING, _COARSENING = 1.5, 4


class Graph(TypedDict):
    """Each node's nearest other nodes, nearest first, one piece a partition."""

    neighbours: list[Piece]  # int64 row numbers if the index has them, otherwise int32 nodes
    distances: list[Piece]
    recall: float
    reach: float | None  # how far `query` should look; None if the search was exact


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
    store = Store.of(index)
    n, width = int(store.node_starts[-1]), store.points[0].shape[1]
    if n == 1:  # it stands as its own neighbour
        neighbours = workspace.write("graph.neighbours", 0, np.zeros((1, k), np.int32))
        distances = workspace.write("graph.distances", 0, np.zeros((1, k), np.float32))
        return Graph(neighbours=[neighbours], distances=[distances], recall=1.0, reach=None)
    graph = None
    if width > _EXACT_WIDTH and n * n * width > _EXACT_TERMS:
        graph = _approximate_graph(store, k, workspace, seed)
        for name in ("leaders", "choices", "prices"):
            workspace.discard(f"graph.{name}")
    return graph or _exact_graph(store, k, workspace)


def _approximate_graph(store: Store, k: int, workspace: Workspace, seed: int) -> Graph | None:
    """The first graph that shows the required recall, if one does."""
    probes = checkpointed(workspace, "graph.probes", lambda: draw_probes(store, k, seed))
    positions = store.by_partition(probes["nodes"])
    for attempt in _attempts(store, k, probes, workspace):
        linked = link_in_buckets(store, *attempt, k, positions, workspace)
        neighbours, distances, found = zip(*linked, strict=True)
        if (recall := recall_of(probes, np.concatenate(found))) >= REQUIRED_RECALL:
            return Graph(
                neighbours=list(neighbours),
                distances=list(distances),
                recall=recall,
                reach=probes["reach"],
            )
    return None


def _attempts(
    store: Store, k: int, probes: Probes, workspace: Workspace
) -> Iterator[tuple[Leaders, Choices, float]]:
    """Ever costlier buckets that should give the planned recall, while they beat an exact search.

    They can fall short where a crowded bucket is cut up, or many neighbours are tied.
    """
    rows_each, n = max(FEWEST_ROWS_EACH, _ROWS_PER_NEIGHBOUR * k), store.node_starts[-1]
    while CHOICES * rows_each < n:
        leaders = place_leaders(store, rows_each, workspace)
        choices = choose_leaders(store, leaders, probes, workspace)
        needed = float(np.quantile(choices.needed, PLANNED_RECALL, method="higher"))
        for budget in (needed, _WIDENING * max(needed, 1.0)):
            # A node that joins f buckets meets f² · rows_each others, and a pair serves two nodes.
            if budget < np.inf and choices.joined(budget) ** 2 * rows_each / 2 < n:
                yield leaders, choices, budget
        rows_each *= _COARSENING


def _exact_graph(store: Store, k: int, workspace: Workspace) -> Graph:
    tasks = [task(_link, store, p, k, workspace) for p in range(len(store.points))]
    neighbours, distances = zip(*run_tasks("finding neighbours", tasks), strict=True)
    return Graph(neighbours=list(neighbours), distances=list(distances), recall=1.0, reach=None)


def _link(store: Store, partition: int, k: int, workspace: Workspace) -> tuple[Piece, Piece]:
    if store.centres.shape[1] < _ALL_PAIRS_WIDTH:
        neighbours, distances = scan_for_nodes(store, partition, k)
    else:
        neighbours, distances = link_exactly(store, partition, slice(None), k)
    if not store.row_numbers:
        neighbours = neighbours.astype(np.int32)
    return (
        workspace.write("graph.neighbours", partition, neighbours),
        workspace.write("graph.distances", partition, distances),
    )


def query(
    index: Index,
    rows: Rows,
    k: int,
    reach: float | None,
    workspace: Workspace,
    decide: Callable[[Array, Array], dict[str, Array]],
) -> Columns:
    """`decide(nodes, distances)` of each row's k nearest nodes, in an index of distinct rows.

    A row that the index holds always finds itself first.
    """
    routes, arrivals = shuffle(rows, index["tree"], workspace, "query", distinct=True)
    store, limit = Store.of(index), np.inf if reach is None else reach
    tasks = [
        task(_answer, store, p, a, k, limit, workspace, decide) for p, a in enumerate(arrivals)
    ]
    answers, nodes = zip(*run_tasks("finding neighbours", tasks), strict=True)
    discard_shuffle(workspace, "query")
    routes["nodes"] = list(nodes)
    return to_row_order(
        routes, {k: [a[k] for a in answers] for k in answers[0]}, workspace, "query"
    )


def _answer(
    store: Store,
    partition: int,
    share: Inbox,
    k: int,
    reach: float,
    workspace: Workspace,
    decide: Callable[[Array, Array], dict[str, Array]],
) -> tuple[dict[str, Piece], Piece]:
    nodes, distances, places = scan_for_rows(store, partition, share.read("x"), k, reach)
    answers = decide(nodes, distances)
    return (
        {key: workspace.write(f"query.answers.{key}", partition, v) for key, v in answers.items()},
        workspace.write("query.nodes", partition, places),
    )
