"""Search an index, one task a partition, and keep the recall where it is promised."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

import numpy as np

from swarmcluster.clustering.core.distance_kernels import nearest
from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.rows import Columns, Rows, block_rng
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace, remember
from swarmcluster.clustering.neighbors.index import CELL_ROWS, Index, node_starts
from swarmcluster.clustering.neighbors.layout_kernels import group
from swarmcluster.clustering.neighbors.partitions import (
    Arrivals,
    discard_shuffle,
    partition_rows,
    shuffle,
    to_row_order,
)
from swarmcluster.clustering.neighbors.search_kernels import (
    SLOTS,
    Cells,
    Partition,
    Queries,
    bound_from_home,
    drop_self,
    plan_visits,
    scan,
)
from swarmcluster.clustering.neighbors.sketch import Sketcher, fit_sketcher

# Recall is promised at 0.95. Measured on this many probes it has a standard error near 0.004, so a
# search is planned for, and must show, a little more.
_PROBES, _PLANNED_RECALL, _REQUIRED_RECALL = 512, 0.96, 0.955
_LEAST_REACH, _WIDENINGS = 0.05, (1.0, 1.5, 3.0, np.inf)
# An exact search is as quick as any with so few columns, or under a second with so few terms.
_EXACT_WIDTH, _EXACT_TERMS = 3, 2e10


class Graph(TypedDict):
    """Each node's nearest other nodes, nearest first, one piece a partition."""

    neighbours: list[Piece]  # int64 row numbers if the index has them, otherwise int32 nodes
    distances: list[Piece]
    recall: float
    reach: float | None  # None if the search was exact


class _Store(NamedTuple):
    """The part of an index that a search task needs."""

    points: list[Piece]
    row_numbers: list[Piece]
    centres: Piece
    radii: Array
    cell_starts: Array
    first_cells: Array

    @classmethod
    def of(cls, index: Any) -> "_Store":
        return cls(*(index[name] for name in cls._fields))

    def cells(self) -> Cells:
        return Cells(self.centres[:], self.radii, self.cell_starts)

    def cell_range(self, partition: int) -> Array:
        return np.arange(self.first_cells[partition], self.first_cells[partition + 1])

    def read(self, partition: int) -> Partition:
        points, first = self.points[partition][:], self.cell_starts[self.first_cells[partition]]
        nodes = np.arange(first, first + len(points))
        ids = self.row_numbers[partition][:] if self.row_numbers else nodes
        return Partition(points, points, ids, first)


def _begin(x: Array, starts: Array, homes: Array, k: int) -> Queries:
    shape = (len(x), -(-k // SLOTS) * SLOTS)
    return Queries(x, x, starts, homes, np.full(shape, np.inf, np.float32), np.full(shape, -1), k)


def _search(
    queries: Queries, store: _Store, cells: Cells, home: int, own: Partition, reach: float
) -> None:
    """Visit each query's own cell, then its partition, then the others, one in memory at a time.

    Every round shrinks the radii with which the next is planned.
    """
    bound_from_home(queries, cells.starts, own.x, own.first_node)
    sketch = Sketcher() if reach == np.inf else fit_sketcher(queries, cells.centres)
    queries = queries._replace(sketches=sketch(queries.x))
    own = own._replace(sketches=queries.sketches if own.x is queries.x else sketch(own.x))

    inside = store.cell_range(home)
    scan(queries, cells, np.arange(len(queries.homes)), queries.homes, own, np.inf)
    groups, wanted = plan_visits(queries, cells, inside, reach).T.copy()
    scan(queries, cells, groups, wanted, own, reach)

    outside = np.delete(np.arange(len(cells.radii)), inside)
    groups, wanted = plan_visits(queries, cells, outside, reach).T
    partitions = np.searchsorted(store.first_cells, wanted, side="right") - 1
    order, _, starts = group(partitions.astype(np.int32), len(store.points))
    for other in np.argsort(-np.diff(starts), kind="stable")[: np.count_nonzero(np.diff(starts))]:
        pairs, part = order[starts[other] : starts[other + 1]], store.read(other)
        part = part._replace(sketches=sketch(part.x))
        scan(queries, cells, groups[pairs], wanted[pairs], part, reach)


def search_bytes(n: int, width: int, k: int) -> int:
    """The most memory that a task of building or searching an index of n rows takes."""
    rows = min(n, int(1.3 * partition_rows(width)))
    return rows * (5 * 4 * width + 24 * (k + SLOTS)) + 12 * width * n // CELL_ROWS


def build_graph(index: Index, k: int, workspace: Workspace, seed: int) -> Graph:
    """Every node's k nearest others: exact where that is cheap, otherwise with measured recall."""
    store, starts = _Store.of(index), node_starts(index)
    n, width = int(starts[-1]), index["points"][0].shape[1]
    if n == 1:  # it stands as its own neighbour
        neighbours = workspace.write("graph.neighbours", 0, np.zeros((1, k), np.int32))
        distances = workspace.write("graph.distances", 0, np.zeros((1, k), np.float32))
        return Graph(neighbours=[neighbours], distances=[distances], recall=1.0, reach=None)
    if width <= _EXACT_WIDTH or n * n * width <= _EXACT_TERMS:
        return _graph(store, k, np.inf, [np.empty(0, int)] * len(store.points), workspace)[0]

    nodes = np.sort(block_rng(seed, 2).choice(n, min(n, _PROBES), replace=False))
    probes = np.split(nodes, np.searchsorted(nodes, starts[1:-1]))
    probes = [some - first for some, first in zip(probes, starts, strict=False)]
    kth, reach = remember(workspace, "graph.reach", lambda: _calibrate(store, k, nodes, probes))
    for widening in _WIDENINGS:
        graph, found = _graph(store, k, reach * widening, probes, workspace)
        graph["recall"] = float(np.mean(found <= kth[:, None] * (1 + 1e-6)))
        if graph["recall"] >= _REQUIRED_RECALL:
            break
    return graph


def _graph(
    store: _Store, k: int, reach: float, probes: list[Array], workspace: Workspace
) -> tuple[Graph, Array]:
    """The graph, and the distances that it has for the probes."""
    tasks = [task(_link, store, p, k, reach, some, workspace) for p, some in enumerate(probes)]
    neighbours, distances, found = zip(*run_tasks("finding neighbours", tasks), strict=True)
    graph = Graph(
        neighbours=list(neighbours),
        distances=list(distances),
        recall=1.0,
        reach=None if reach == np.inf else reach,
    )
    return graph, np.concatenate(found)


def _link(
    store: _Store, partition: int, k: int, reach: float, probes: Array, workspace: Workspace
) -> tuple[Piece, Piece, Array]:
    own, homes = store.read(partition), store.cell_range(partition)
    points, _, ids, first = own
    queries = _begin(points, store.cell_starts[homes[0] : homes[-1] + 2] - first, homes, k + 1)
    _search(queries, store, store.cells(), partition, own, reach)
    neighbours, distances = drop_self(queries.best, queries.ids, ids, k)
    if not store.row_numbers:
        neighbours = neighbours.astype(np.int32)
    return (
        workspace.write("graph.neighbours", partition, neighbours),
        workspace.write("graph.distances", partition, distances),
        distances[probes],
    )


def _calibrate(store: _Store, k: int, nodes: Array, probes: list[Array]) -> list[Any]:
    """The probes' true k-th distances, and the least reach that finds enough true neighbours."""
    tasks = [task(_pick, store.points[p], some) for p, some in enumerate(probes) if len(some)]
    x = np.concatenate(run_tasks("choosing probes", tasks))
    tasks = [task(_search_exactly, store, p, x, k + 1) for p in range(len(probes))]
    best, ids = (
        np.hstack(part) for part in zip(*run_tasks("measuring recall", tasks), strict=True)
    )
    order = np.argsort(best, axis=1, kind="stable")[:, 1 : k + 1]  # the first is the probe itself
    limit = np.take_along_axis(best, order[:, -1:], axis=1)

    centres = store.centres[:]

    def to_centre(of: Array) -> Array:
        cells = np.searchsorted(store.cell_starts, of, side="right") - 1
        return np.square(x - centres[cells]).sum(axis=1)  # type: ignore[no-any-return]

    further = np.array([to_centre(of) for of in np.take_along_axis(ids, order, axis=1).T]).T
    needed = (further - to_centre(nodes)[:, None]) / np.where(limit > 0, limit, np.inf)
    return [np.sqrt(limit[:, 0]), max(float(np.quantile(needed, _PLANNED_RECALL)), _LEAST_REACH)]


def _pick(points: Piece, positions: Array) -> Array:
    return points[:][positions]  # type: ignore[no-any-return]


def _search_exactly(store: _Store, partition: int, x: Array, k: int) -> tuple[Array, Array]:
    wanted = store.cell_range(partition)
    queries = _begin(x, np.array([0, len(x)]), wanted[:1], k)
    own = store._replace(row_numbers=[]).read(partition)
    scan(queries, store.cells(), np.zeros_like(wanted), wanted, own, np.inf)
    return queries.best[:, :k], queries.ids[:, :k]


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
    store, limit = _Store.of(index), np.inf if reach is None else reach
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
    store: _Store,
    partition: int,
    share: Arrivals,
    k: int,
    reach: float,
    workspace: Workspace,
    decide: Callable[[Array, Array], dict[str, Array]],
) -> tuple[dict[str, Piece], Piece]:
    x, cells, inside = share.read("x"), store.cells(), store.cell_range(partition)
    order, places, starts = group(nearest(x, cells.centres[inside])[0], len(inside))
    used = np.flatnonzero(np.diff(starts))
    queries = _begin(x.take(order, axis=0), np.append(starts[used], len(x)), inside[used], k)
    if len(x):
        _search(queries, store, cells, partition, store.read(partition), reach)
    answers = decide(queries.ids[:, :k], np.sqrt(queries.best[:, :k]))
    return (
        {key: workspace.write(f"query.answers.{key}", partition, v) for key, v in answers.items()},
        workspace.write("query.nodes", partition, places),
    )
