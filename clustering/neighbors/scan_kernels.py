"""The loops that compare queries with the nodes of the cells that they visit."""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.distances import (
    aligned,
    distances_from,
    distances_to_four,
    fill_panel,
)
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel
from swarmcluster.clustering.kernels.lists import insert
from swarmcluster.clustering.kernels.simd import (
    LANES,
    Vector,
    count_lanes,
    first_lane,
    lanes_less,
    load,
    splat,
    splat_at,
    store,
)
from swarmcluster.clustering.neighbors.visit_kernels import (
    Cells,
    Queries,
    list_visitors,
    make_buffers,
)

_SLACK = np.float32(1.001)  # on a bound, so that rounding cannot exclude a row that it counted
_BOUND_STEPS = 10  # of bisection; a query that finds no bound in them starts without one


class Partition(NamedTuple):
    """The nodes of the partition that is being scanned."""

    x: Array  # (n, d)
    ids: Array  # (n,)
    first_node: int


@inlined
def _offer(
    best: Array, ids: Array, width: int, k: int, query: int,
    squared: Vector, tile: Array, point_ids: Array, first: int,
) -> None:  # fmt: skip
    """Insert into a query's neighbour list those of a panel's rows that beat its k-th best.

    `squared` is the vector of their distances, and point_ids[first:] their ids. `best` and `ids`
    are the flat lists.
    """
    at = query * width
    better = lanes_less(squared, splat_at(best, at + k - 1))
    if better:
        store(tile, 0, squared)
    while better:
        lane = first_lane(better)
        better &= better - np.uint64(1)
        insert(best, ids, at, width, tile[np.uintp(lane)], point_ids[np.uintp(first + lane)])


@kernel
def _lay_out(points: Array, first_node: int, starts: Array, wanted: Array) -> tuple[Array, Array]:
    """Copy the `wanted` cells' rows of `points` (n, d) into panels, for the distance loop.

    Returns the flat panels, and each cell's offset in them by cell number.
    """
    d = points.shape[1]
    offsets = np.zeros(len(starts), np.int64)
    total = 0
    for cell in wanted:
        offsets[cell] = 1
    for cell in range(len(starts) - 1):
        total += offsets[cell] * (starts[cell + 1] - starts[cell] + LANES) * d
    panels = aligned(total)
    at = 0
    for cell in range(len(starts) - 1):
        if offsets[cell]:
            offsets[cell] = at
            stop = starts[cell + 1] - first_node
            for start in range(starts[cell] - first_node, stop, LANES):
                fill_panel(points, start, min(start + LANES, stop), panels, at)
                at += LANES * d
    return panels, offsets


@kernel
def bound_from_home(queries: Queries, starts: Array, points: Array, first_node: int) -> None:
    """Fill each query's empty neighbour list with an upper bound on its k-th squared distance.

    The bound comes from counting rows of its home cell, which is far cheaper than the insertions
    that an unbounded first scan would make.
    """
    x = queries.x
    k = queries.k
    d = queries.x.shape[1]
    panels, offsets = _lay_out(points, first_node, starts, queries.homes)
    for g in range(len(queries.homes)):
        home = queries.homes[g]
        last = queries.starts[g + 1] - 1
        rows = starts[home + 1] - starts[home]
        size = -(-rows // LANES) * LANES
        squared = aligned(4 * size)
        guess = np.float32(0)
        for first in range(queries.starts[g], last + 1 if rows > 2 * k else 0, 4):
            for at in range(0, size, LANES):
                four = distances_from(panels, offsets[home] + at * d, x, first)
                for i in range(4):
                    store(squared, i * size + at, four[i])
            for i in range(min(4, last + 1 - first)):
                guess = guess or max(squared[i * size], squared[i * size + 1])
                low = np.float32(0)
                high = np.float32(np.inf)
                for _ in range(_BOUND_STEPS):
                    within = 0
                    for at in range(i * size, (i + 1) * size, LANES):
                        within += count_lanes(lanes_less(load(squared, at), splat(guess)))
                    if within < k:
                        low = guess
                    else:
                        high = guess
                        if within < k + k // 2:
                            break
                    guess = min((low + high) / np.float32(2), guess * np.float32(1.5))
                for slot in range(queries.best.shape[1]):
                    queries.best[first + i, slot] = high * _SLACK


@kernel
def scan(
    queries: Queries, cells: Cells, groups: Array, wanted: Array, part: Partition, margin: float
) -> None:
    """Update the neighbour lists of the queries in groups[p] with the nodes of cell wanted[p].

    `groups` and `wanted` are (m,), and are taken in turn.
    """
    x = queries.x
    k = queries.k
    width = queries.best.shape[1]
    best = queries.best.reshape(-1)
    ids = queries.ids.reshape(-1)
    d = x.shape[1]
    points, point_ids, first_node = part
    panels, offsets = _lay_out(points, first_node, cells.starts, wanted)
    scratch = make_buffers(queries)
    tile = aligned(LANES)
    limits = scratch.limits
    visitors = np.empty(len(limits) + 4, np.int64)
    since = 0
    for p in range(len(groups)):
        cell = wanted[p]
        start = queries.starts[groups[p]]
        count, since = list_visitors(
            queries, cells, groups, wanted, p, since, margin, scratch, visitors
        )

        first = cells.starts[cell] - first_node
        stop = cells.starts[cell + 1] - first_node
        for v in range(0, count, 4):
            a = visitors[v]
            b = visitors[min(v + 1, count - 1)]
            c = visitors[min(v + 2, count - 1)]
            e = visitors[min(v + 3, count - 1)]
            for node in range(first, stop, LANES):
                at = offsets[cell] + (node - first) * d
                to_a, to_b, to_c, to_e = distances_to_four(panels, at, x, a, b, c, e)
                _offer(best, ids, width, k, a, to_a, tile, point_ids, node)
                if b != a:
                    _offer(best, ids, width, k, b, to_b, tile, point_ids, node)
                if c != b:
                    _offer(best, ids, width, k, c, to_c, tile, point_ids, node)
                if e != c:
                    _offer(best, ids, width, k, e, to_e, tile, point_ids, node)
        for v in range(count):
            limits[np.uintp(visitors[v] - start)] = best[np.uintp(visitors[v] * width + k - 1)]
