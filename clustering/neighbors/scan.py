"""Search by cells: each row scans only the cells that could, or probably do, hold a neighbour.

This gives the exact graph, the neighbours of rows that are not in the index, and those in a radius.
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
    own = _read(view, partition)
    homes = view.cell_range(partition)
    lists = empty_lists(len(own.x), k + 1, np.int64)
    queries = Queries(own.x, view.cell_offsets(partition), homes, *lists)
    _search(queries, view, _cells(view), partition, own, EXACT)
    return drop_self(queries.best, queries.ids, own.ids, k)


def query(
    index: Index,
    rows: Rows,
    k: int,
    effort: QueryEffort,
    workspace: Workspace,
    to_outputs: Callable[[Array, Array], dict[str, Array]],
) -> Columns:
    """Find each row's k nearest nodes in an index of distinct rows, and store outputs of them.

    The outputs are what `to_outputs(nodes, distances)` returns.

    A row that the index holds always finds itself first.
    """
    batches = batches_of(rows)
    outputs = Columns()
    for first in range(0, len(batches), _BATCHES_A_ROUND):
        some = batches[first:][:_BATCHES_A_ROUND]
        own = Prefixed(workspace, f"round{first}")
        for key, pieces in _query_batches(index, rows, some, k, effort, own, to_outputs).items():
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
) -> Columns:
    """Do `query` for some batches: send rows to their partitions, search, and restore order."""
    most = partition_rows(rows.width)  # a small index may be asked about any number of rows
    routes, arrivals = send_to_partitions(
        rows, batches, index["tree"], workspace, "query", distinct=True, most_rows=most
    )
    view = IndexView.of(index)
    tasks = [
        task(_answer, view, number, *arrived, k, effort, workspace, to_outputs)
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
) -> tuple[dict[str, Piece], Piece]:
    """Find the nearest nodes of the rows sent to one partition, and store their outputs.

    Returns those outputs, sorted by cell, and each row's place in them.
    """
    x = received.read("x")
    cells = _cells(view)
    queries, places = _by_home(x, cells, view.cell_range(partition), k)
    if len(x):
        _search(queries, view, cells, partition, _read(view, partition), effort)

    answers = to_outputs(queries.ids[:, :k], np.sqrt(queries.best[:, :k]))
    return (
        {key: workspace.write(f"query.answers.{key}", number, v) for key, v in answers.items()},
        workspace.write("query.nodes", number, places),
    )


def scan_within(
    view: IndexView, partition: int, x: Array | None, k: int, limit: float, effort: QueryEffort
) -> tuple[Queries, Array]:
    """Find up to k of one partition's nodes under the squared distance `limit` from each row.

    The rows are x, or else the nodes themselves. Returns them sorted by cell, with lists of
    positions in the partition, and each row's place among them. A row's search ends once it has k,
    so that a crowd is not compared pair by pair. Such a list need not hold the nearest.
    """
    points = view.points[partition][:]
    own = Partition(points, np.arange(len(points)), 0)
    inside = view.cell_range(partition)
    cells = Cells(view.centres[:][inside], view.radii[inside], view.cell_offsets(partition))
    inside = np.arange(len(inside))
    if x is None:
        queries = Queries(points, cells.starts, inside, *empty_lists(len(points), k, np.int64))
        places = own.ids
    else:
        queries, places = _by_home(x, cells, inside, k)
    queries.best[:] = limit
    visit = _visitor(effort)
    visit(queries, cells, np.arange(len(queries.homes)), queries.homes, own, np.inf)
    queries.best[queries.ids[:, k - 1] >= 0, k - 1] = 0
    groups, wanted = plan_visits(queries, cells, inside, effort["margin"]).T.copy()
    visit(queries, cells, groups, wanted, own, effort["margin"])
    return queries, places


def _by_home(x: Array, cells: Cells, inside: Array, k: int) -> tuple[Queries, Array]:
    """Sort rows by their nearest of the cells `inside`, as queries. Also gives each row's place."""
    order, places, starts = group(find_nearest(x, cells.centres[inside])[0], len(inside))
    used = np.flatnonzero(np.diff(starts))
    lists = empty_lists(len(x), k, np.int64)
    bounds = np.append(starts[used], len(x))
    return Queries(x.take(order, axis=0), bounds, inside[used], *lists), places


def _visitor(effort: QueryEffort) -> Callable[..., None]:
    """The function that compares queries with the nodes of the cells that they visit."""
    if effort["screened"]:
        return partial(_screen, CAREFUL if effort["margin"] < np.inf else None)
    return scan


def _cells(view: IndexView) -> Cells:
    """Load the centres, radii and starts of all cells of an index."""
    return Cells(view.centres[:], view.radii, view.cell_starts)


def _read(view: IndexView, partition: int) -> Partition:
    """Load one partition's nodes and their ids."""
    return Partition(view.points[partition][:], view.ids(partition), view.node_starts[partition])


def _search(
    queries: Queries, view: IndexView, cells: Cells, home: int, own: Partition, effort: QueryEffort
) -> None:
    """Fill the queries' neighbour lists, scanning ever more distant cells.

    It visits each query's own cell, then its partition, then the others, one in memory at a time.

    Every round shrinks the radii with which the next is planned.
    """
    margin = effort["margin"]
    visit = _visitor(effort)
    if not effort["screened"]:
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
