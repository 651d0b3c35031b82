"""Search by cells: each row scans only the cells that could, or probably do, hold a neighbour.

This gives the exact graph, the neighbours of rows that are not in the index, and the neighbours
within a radius. A search within a radius ends for a row once it has k, so that a crowd of rows is
not compared pair by pair. Such a full list need not hold the nearest, and its last distance is 0.
"""

from collections.abc import Callable
from functools import partial
from typing import TypedDict

import numpy as np

from swarmcluster.clustering.core.rows import Columns, Rows
from swarmcluster.clustering.core.shuffle import Inbox
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Prefixed, Workspace
from swarmcluster.clustering.kernels.codes import CAREFUL
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.lists import Lists, drop_self, empty_lists
from swarmcluster.clustering.kernels.pairs import compare, make_scratch
from swarmcluster.clustering.kernels.screening import find_nearest
from swarmcluster.clustering.neighbors.index import Index, IndexView
from swarmcluster.clustering.neighbors.partitions import (
    batches_of,
    discard_shuffle,
    partition_rows,
    send_to_partitions,
    to_row_order,
)
from swarmcluster.clustering.neighbors.scan_kernels import Partition, bound_from_home, scan
from swarmcluster.clustering.neighbors.visit_kernels import Cells, Queries, list_visits, plan_visits

_BATCHES_A_ROUND = 256  # since the routes of a round take room for each batch and inbox


class QueryEffort(TypedDict):
    """How new rows are searched for."""

    margin: float  # as `visit_kernels` defines it; infinite for an exact search
    screened: bool  # whether integer products choose the pairs that are measured


EXACT = QueryEffort(margin=np.inf, screened=False)


def scan_for_nodes(view: IndexView, partition: int, k: int) -> tuple[Array, Array]:
    """Find the exact k nearest others of a partition's nodes, by scanning nearby cells.

    Returns their ids and distances, both (nodes, k).
    """
    queries = scan_partition(view, partition, k + 1, EXACT)
    return drop_self(queries.best, queries.ids, view.ids(partition), k)


def scan_partition(
    view: IndexView, partition: int, k: int, effort: QueryEffort, limit: float = np.inf
) -> Queries:
    """Find the k nearest nodes of a partition's nodes, under the squared distance `limit`."""
    own = _read(view, partition)
    lists = empty_lists(len(own.x), k, np.int64)
    queries = Queries(own.x, view.cell_offsets(partition), view.cell_range(partition), *lists)
    _search(queries, view, _cells(view), partition, own, effort, limit)
    return queries


def query(
    index: Index,
    rows: Rows,
    k: int,
    effort: QueryEffort,
    workspace: Workspace,
    to_outputs: Callable[[Array, Array], dict[str, Array]],
    limit: float = np.inf,
) -> Columns:
    """Find each row's k nearest nodes in an index of distinct rows, and store outputs of them.

    The outputs are what `to_outputs(nodes, distances)` returns. Only nodes under the squared
    distance `limit` count.

    A row that the index holds always finds itself first.
    """
    batches = batches_of(rows)
    outputs = Columns()
    for first in range(0, len(batches), _BATCHES_A_ROUND):
        some = batches[first:][:_BATCHES_A_ROUND]
        own = Prefixed(workspace, f"round{first}")
        found = _query_batches(index, rows, some, k, effort, own, to_outputs, limit)
        for key, pieces in found.items():
            outputs.setdefault(key, []).extend(pieces)
    return outputs


def _query_batches(
    index: Index,
    rows: Rows,
    batches: list[range],
    k: int,
    effort: QueryEffort,
    workspace: Workspace,
    to_outputs: Callable[[Array, Array], dict[str, Array]],
    limit: float,
) -> Columns:
    """Do `query` for some batches: send rows to their partitions, search, and restore order."""
    most = partition_rows(rows.width)  # a small index may be asked about any number of rows
    routes, arrivals = send_to_partitions(
        rows, batches, index["tree"], workspace, "query", distinct=True, most_rows=most
    )
    view = IndexView.of(index)
    tasks = [
        task(_answer, view, number, *arrived, k, effort, workspace, to_outputs, limit)
        for number, arrived in enumerate(arrivals)
    ]
    answers, nodes = zip(*run_tasks("finding neighbours", tasks), strict=True)
    discard_shuffle(workspace, "query")
    routes["nodes"] = list(nodes)
    by_inbox = {key: [answer[key] for answer in answers] for key in answers[0]}
    return to_row_order(routes, by_inbox, workspace, "query")


def _answer(
    view: IndexView,
    number: int,
    partition: int,
    received: Inbox,
    k: int,
    effort: QueryEffort,
    workspace: Workspace,
    to_outputs: Callable[[Array, Array], dict[str, Array]],
    limit: float,
) -> tuple[dict[str, Piece], Piece]:
    """Find the nearest nodes of the rows sent to one partition, and store their outputs.

    Returns those outputs, sorted by cell, and each row's place in them.
    """
    x = received.read("x")
    cells = _cells(view)
    inside = view.cell_range(partition)
    order, places, starts = group(find_nearest(x, cells.centres[inside])[0], len(inside))
    x = x.take(order, axis=0)
    used = np.flatnonzero(np.diff(starts))
    lists = empty_lists(len(x), k, np.int64)
    if len(x):
        queries = Queries(x, np.append(starts[used], len(x)), inside[used], *lists)
        _search(queries, view, cells, partition, _read(view, partition), effort, limit)

    answers = to_outputs(lists.ids[:, :k], np.sqrt(lists.best[:, :k]))
    return (
        {key: workspace.write(f"query.answers.{key}", number, v) for key, v in answers.items()},
        workspace.write("query.nodes", number, places),
    )


def _cells(view: IndexView) -> Cells:
    """Load the centres, radii and starts of all cells of an index."""
    return Cells(view.centres[:], view.radii, view.cell_starts)


def _read(view: IndexView, partition: int) -> Partition:
    """Load one partition's nodes and their ids."""
    return Partition(view.points[partition][:], view.ids(partition), view.node_starts[partition])


def _search(
    queries: Queries,
    view: IndexView,
    cells: Cells,
    home: int,
    own: Partition,
    effort: QueryEffort,
    limit: float,
) -> None:
    """Fill the queries' neighbour lists, scanning ever more distant cells.

    It visits each query's own cell, then its partition, then the others, one in memory at a time.

    Every round shrinks the radii with which the next is planned.
    """
    margin = effort["margin"]
    visit: Callable[..., None]
    visit = partial(_screen, CAREFUL if margin < np.inf else None) if effort["screened"] else scan
    if limit < np.inf:
        queries.best[:] = limit
        visit = partial(_until_full, visit)
    elif not effort["screened"]:
        bound_from_home(queries, cells.starts, own.x, own.first_node)
    inside = view.cell_range(home)
    visit(queries, cells, np.arange(len(queries.homes)), queries.homes, own, np.inf)
    groups, wanted = plan_visits(queries, cells, inside, margin).T.copy()
    visit(queries, cells, groups, wanted, own, margin)

    outside = np.delete(np.arange(len(cells.radii)), inside)
    groups, wanted = plan_visits(queries, cells, outside, margin).T
    partitions = np.searchsorted(view.first_cells, wanted, side="right") - 1
    order, _, starts = group(partitions.astype(np.int32), len(view.points))
    for other in np.argsort(-np.diff(starts), kind="stable")[: np.count_nonzero(np.diff(starts))]:
        pairs = order[starts[other] : starts[other + 1]]
        visit(queries, cells, groups[pairs], wanted[pairs], _read(view, other), margin)


def _until_full(visit: Callable[..., None], queries: Queries, *arguments: object) -> None:
    """Make a visit, then end the search for the queries whose lists are full."""
    visit(queries, *arguments)
    last = queries.k - 1
    queries.best[queries.ids[:, last] >= 0, last] = 0


def _screen(
    epsilon: float | None,
    queries: Queries,
    cells: Cells,
    groups: Array,
    wanted: Array,
    part: Partition,
    margin: float,
) -> None:
    """Update the lists of groups[p] with the nodes of cell wanted[p], using integer bounds.

    It does the work of `scan` for wide rows. The bounds pay only if all queries of a cell come at
    once, so they are first sorted by cell.
    """
    visitors, visited = list_visits(queries, cells, groups, wanted, margin).T
    order, _, starts = group(visited.copy(), len(cells.radii))
    lists = Lists(queries.best, queries.ids, queries.k)
    scratch = make_scratch(part.x.shape[1], epsilon)
    queries.ids[:] -= part.first_node  # `compare` lists positions in the partition
    for cell in np.flatnonzero(np.diff(starts)):
        rows = visitors[order[starts[cell] : starts[cell + 1]]]
        nodes = np.arange(*(cells.starts[cell : cell + 2] - part.first_node), dtype=np.int32)
        compare(queries.x, rows, part.x, nodes, cells.centres[cell], lists, scratch)
    queries.ids[:] += part.first_node
