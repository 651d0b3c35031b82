"""Search by cells: a row visits those that could hold a neighbour, or are likely to.

This gives the exact graph, and answers for rows that are not in the index.
"""

import numpy as np

from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.list_kernels import drop_self, empty_lists
from swarmcluster.clustering.neighbors.scan_kernels import (
    Cells,
    Partition,
    Queries,
    bound_from_home,
    plan_visits,
    scan,
)
from swarmcluster.clustering.neighbors.store import Store


def scan_for_nodes(store: Store, partition: int, k: int) -> tuple[Array, Array]:
    """The ids and distances, both (nodes, k), of exactly the nearest others of each node."""
    own, homes = _read(store, partition), store.cell_range(partition)
    lists = empty_lists(len(own.x), k + 1, np.int64)
    queries = Queries(own.x, store.cell_borders(partition), homes, *lists)
    _search(queries, store, _cells(store), partition, own, np.inf)
    return drop_self(queries.best, queries.ids, own.ids, k)


def scan_for_rows(
    store: Store, partition: int, x: Array, k: int, reach: float
) -> tuple[Array, Array, Array]:
    """For rows that belong in a partition: their nearest nodes and distances, both (n, k).

    The results are in an order of their own; the third says where each row of x is in them.
    """
    cells, inside = _cells(store), store.cell_range(partition)
    order, places, starts = group(nearest(x, cells.centres[inside])[0], len(inside))
    used = np.flatnonzero(np.diff(starts))
    lists = empty_lists(len(x), k, np.int64)
    queries = Queries(x.take(order, axis=0), np.append(starts[used], len(x)), inside[used], *lists)
    if len(x):
        _search(queries, store, cells, partition, _read(store, partition), reach)
    return lists.ids[:, :k], np.sqrt(lists.best[:, :k]), places


def _cells(store: Store) -> Cells:
    return Cells(store.centres[:], store.radii, store.cell_starts)


def _read(store: Store, partition: int) -> Partition:
    return Partition(store.points[partition][:], store.ids(partition), store.node_starts[partition])


def _search(
    queries: Queries, store: Store, cells: Cells, home: int, own: Partition, reach: float
) -> None:
    """Visit each query's own cell, then its partition, then the others, one in memory at a time.

    Every round shrinks the radii with which the next is planned.
    """
    bound_from_home(queries, cells.starts, own.x, own.first_node)
    inside = store.cell_range(home)
    scan(queries, cells, np.arange(len(queries.homes)), queries.homes, own, np.inf)
    groups, wanted = plan_visits(queries, cells, inside, reach).T.copy()
    scan(queries, cells, groups, wanted, own, reach)

    outside = np.delete(np.arange(len(cells.radii)), inside)
    groups, wanted = plan_visits(queries, cells, outside, reach).T
    partitions = np.searchsorted(store.first_cells, wanted, side="right") - 1
    order, _, starts = group(partitions.astype(np.int32), len(store.points))
    for other in np.argsort(-np.diff(starts), kind="stable")[: np.count_nonzero(np.diff(starts))]:
        pairs = order[starts[other] : starts[other + 1]]
        scan(queries, cells, groups[pairs], wanted[pairs], _read(store, other), reach)
