"""Search by cells: each row scans only the cells that could, or probably do, hold a neighbour.

This gives the exact graph, and the neighbours of rows that are not in the index.
"""

import numpy as np

from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.index import IndexView
from swarmcluster.clustering.neighbors.list_kernels import drop_self, empty_lists
from swarmcluster.clustering.neighbors.scan_kernels import (
    Cells,
    Partition,
    Queries,
    bound_from_home,
    plan_visits,
    scan,
)


def scan_for_nodes(view: IndexView, partition: int, k: int) -> tuple[Array, Array]:
    """The ids and distances, both (nodes, k), of each node's exact nearest neighbours."""
    own, homes = _read(view, partition), view.cell_range(partition)
    lists = empty_lists(len(own.x), k + 1, np.int64)
    queries = Queries(own.x, view.cell_offsets(partition), homes, *lists)
    _search(queries, view, _cells(view), partition, own, np.inf)
    return drop_self(queries.best, queries.ids, own.ids, k)


def scan_for_rows(
    view: IndexView, partition: int, x: Array, k: int, margin: float
) -> tuple[Array, Array, Array]:
    """For rows that belong in a partition: their nearest nodes and distances, both (n, k).

    The results are in an order of their own; the third says where each row of x is in them.
    """
    cells, inside = _cells(view), view.cell_range(partition)
    order, places, starts = group(nearest(x, cells.centres[inside])[0], len(inside))
    used = np.flatnonzero(np.diff(starts))
    lists = empty_lists(len(x), k, np.int64)
    queries = Queries(x.take(order, axis=0), np.append(starts[used], len(x)), inside[used], *lists)
    if len(x):
        _search(queries, view, cells, partition, _read(view, partition), margin)
    return lists.ids[:, :k], np.sqrt(lists.best[:, :k]), places


def _cells(view: IndexView) -> Cells:
    return Cells(view.centres[:], view.radii, view.cell_starts)


def _read(view: IndexView, partition: int) -> Partition:
    return Partition(view.points[partition][:], view.ids(partition), view.node_starts[partition])


def _search(
    queries: Queries, view: IndexView, cells: Cells, home: int, own: Partition, margin: float
) -> None:
    """Visit each query's own cell, then its partition, then the others, one in memory at a time.

    Every round shrinks the radii with which the next is planned.
    """
    bound_from_home(queries, cells.starts, own.x, own.first_node)
    inside = view.cell_range(home)
    scan(queries, cells, np.arange(len(queries.homes)), queries.homes, own, np.inf)
    groups, wanted = plan_visits(queries, cells, inside, margin).T.copy()
    scan(queries, cells, groups, wanted, own, margin)

    outside = np.delete(np.arange(len(cells.radii)), inside)
    groups, wanted = plan_visits(queries, cells, outside, margin).T
    partitions = np.searchsorted(view.first_cells, wanted, side="right") - 1
    order, _, starts = group(partitions.astype(np.int32), len(view.points))
    for other in np.argsort(-np.diff(starts), kind="stable")[: np.count_nonzero(np.diff(starts))]:
        pairs = order[starts[other] : starts[other + 1]]
        scan(queries, cells, groups[pairs], wanted[pairs], _read(view, other), margin)
