"""The loops that decide which cells of an index each query must search.

Queries come grouped by their *home*, the cell with the nearest centre. A query q whose k-th best
distance so far is r visits the cell with centre c and radius R if both hold:

    ‖q − c‖ < R + r                             (otherwise the cell cannot hold a better row)
    ‖q − c‖² − ‖q − home‖² < margin · r²        (otherwise it is unlikely to)

An infinite search margin makes the search exact.
"""

from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.distances import (
    aligned,
    distances_to_four,
    fill_panel,
)
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel
from swarmcluster.clustering.kernels.simd import (
    LANES,
    first_lane,
    lanes_less,
    load,
    splat,
    sqrt,
    store,
)

# Planning stops after so many cells in a row that no query wants, plus a share of those wanted.
_PATIENCE = 32


class Queries(NamedTuple):
    """The queries of one task, and their best neighbours so far."""

    x: Array  # (n, d)
    starts: Array  # (groups + 1,): where each home's queries start
    homes: Array  # (groups,) cell numbers
    best: Array  # (n, a multiple of SLOTS) squared distances, rising
    ids: Array  # likewise, int64
    k: int


class Cells(NamedTuple):
    """All cells of an index."""

    centres: Array  # (cells, d)
    radii: Array  # (cells,)
    starts: Array  # (cells + 1,)


class Buffers(NamedTuple):
    """Scratch for the queries of one home, padded to whole panels."""

    panels: Array
    to_home: Array  # squared distances
    limits: Array  # squared k-th best distances
    to_cells: Array  # squared distances to four cells' centres, one after the other


@kernel
def make_buffers(queries: Queries) -> Buffers:
    """Allocate buffers that are large enough for the largest group of queries."""
    most = 0
    for g in range(len(queries.homes)):
        most = max(most, queries.starts[g + 1] - queries.starts[g] + LANES)
    d = queries.x.shape[1]
    return Buffers(aligned(most * d), aligned(most), aligned(most), aligned(4 * most))


@kernel
def _take_group(queries: Queries, g: int, centres: Array, scratch: Buffers) -> int:
    """Load group g's queries into `scratch`, with their distances to home and k-th best.

    Returns their number, rounded up to whole panels.
    """
    x = queries.x
    start = queries.starts[g]
    stop = queries.starts[g + 1]
    size = -(-(stop - start) // LANES) * LANES
    for at in range(0, size, LANES):
        fill_panel(x, start + at, min(start + at + LANES, stop), scratch.panels, at * x.shape[1])
    _measure(scratch, size, centres, queries.homes, g, g)
    for i in range(size):
        scratch.to_home[i] = scratch.to_cells[i]
        scratch.limits[i] = queries.best[start + i, queries.k - 1] if start + i < stop else 0
    return int(size)


@kernel
def _measure(scratch: Buffers, size: int, centres: Array, cells: Array, at: int, last: int) -> None:
    """Compute the loaded queries' squared distances to four cells' centres, into `scratch`.

    The cells are cells[at : at + 4], not going past `last`.
    """
    a = cells[at]
    b = cells[min(at + 1, last)]
    c = cells[min(at + 2, last)]
    e = cells[min(at + 3, last)]
    for i in range(0, size, LANES):
        four = distances_to_four(scratch.panels, i * centres.shape[1], centres, a, b, c, e)
        store(scratch.to_cells, i, four[0])
        store(scratch.to_cells, size + i, four[1])
        store(scratch.to_cells, 2 * size + i, four[2])
        store(scratch.to_cells, 3 * size + i, four[3])


@inlined
def _visitors(
    to_cells: Array, at: int, to_home: Array, limits: Array, i: int, radius: float, margin: float
) -> Any:
    """A bit mask of the `LANES` queries from i on that may have a nearer neighbour in a cell.

    to_cells[at + i] is a query's squared distance to the centre of that cell, which has this
    `radius`.
    """
    squared = load(to_cells, at + i)
    limit = load(limits, i)
    likely = lanes_less(squared - load(to_home, i), splat(margin) * limit)
    if not likely:
        return likely
    possible = splat(radius) + sqrt(limit)
    return likely & lanes_less(squared, possible * possible)


@inlined
def list_visitors(
    queries: Queries, cells: Cells, groups: Array, wanted: Array, p: int, since: int,
    margin: float, scratch: Buffers, visitors: Array,
) -> tuple[int, int]:  # fmt: skip
    """Write to `visitors` the queries of groups[p] that should visit cell wanted[p].

    Call it for each p in turn, since `scratch` carries over. `since` is the p at which the present
    group began. Returns the number of visitors, and `since` for the next call.
    """
    start = queries.starts[groups[p]]
    size = -(-(queries.starts[groups[p] + 1] - start) // LANES) * LANES
    if p == 0 or groups[p] != groups[p - 1]:
        _take_group(queries, groups[p], cells.centres, scratch)
        since = p
    if (p - since) % 4 == 0:
        _measure(scratch, size, cells.centres, wanted, p, len(wanted) - 1)
    _, to_home, limits, to_cells = scratch
    at = (p - since) % 4 * size
    radius = cells.radii[wanted[p]]
    count = 0
    for first in range(0, size, LANES):
        mask = _visitors(to_cells, at, to_home, limits, first, radius, margin)
        while mask:
            visitors[np.uintp(count)] = start + first + first_lane(mask)
            mask &= mask - np.uint64(1)
            count += 1
    return count, since


@inlined
def _sift_down(keys: Array, items: Array, at: int, size: int) -> None:
    """Restore a min-heap of `size` keys and their items, by moving entry `at` down."""
    key = keys[at]
    item = items[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and keys[child + 1] < keys[child]
        if key <= keys[child]:
            break
        keys[at] = keys[child]
        items[at] = items[child]
        at = child
    keys[at] = key
    items[at] = item


@kernel
def plan_visits(queries: Queries, cells: Cells, allowed: Array, margin: float) -> Array:
    """List the (group, cell) pairs (m, 2) where the cell may hold a neighbour of some query.

    Only `allowed` cells other than the group's home count. Pairs are by group, nearest cell first.
    """
    d = queries.x.shape[1]
    count = len(allowed)
    centres = np.empty((count, d), np.float32)
    for c in range(count):
        for j in range(d):
            centres[c, j] = cells.centres[allowed[c], j]
    panels = aligned((count + LANES) * d)
    apart = aligned(4 * (count + LANES))
    for at in range(0, count, LANES):
        fill_panel(centres, at, min(at + LANES, count), panels, at * d)
    keys = np.empty(count, np.float32)
    heap = np.empty(count, np.int64)
    batch = np.empty(4, np.int64)
    scratch = make_buffers(queries)
    pairs = np.empty((count + 1, 2), np.int64)
    found = 0
    _, to_home, limits, to_cells = scratch
    homes = queries.homes
    last = len(queries.homes) - 1

    for g in range(len(homes)):
        if g % 4 == 0:
            a = homes[g]
            b = homes[min(g + 1, last)]
            c = homes[min(g + 2, last)]
            e = homes[min(g + 3, last)]
            for at in range(0, count, LANES):
                four = distances_to_four(panels, at * d, cells.centres, a, b, c, e)
                for i in range(4):
                    store(apart, i * (count + LANES) + at, sqrt(four[i]))
        size = _take_group(queries, g, cells.centres, scratch)

        # By the triangle inequality, no query wants a cell whose centre is further from home.
        possible = likely = np.float32(0)
        for i in range(queries.starts[g + 1] - queries.starts[g]):
            if limits[i] > 0:
                out = np.sqrt(to_home[i])
                possible = max(possible, out + np.sqrt(limits[i]))
                likely = max(likely, out + np.sqrt(to_home[i] + np.float32(margin) * limits[i]))
        waiting = 0
        for c in range(count):
            distance = apart[g % 4 * (count + LANES) + c]
            keys[waiting] = distance
            heap[waiting] = allowed[c]
            near = distance < min(likely, possible + cells.radii[allowed[c]])
            waiting += near and allowed[c] != homes[g]
        for at in range(waiting // 2 - 1, -1, -1):
            _sift_down(keys, heap, at, waiting)

        if found + waiting > len(pairs):
            grown = np.empty((2 * len(pairs), 2), np.int64)
            for i in range(found):
                grown[i, 0] = pairs[i, 0]
                grown[i, 1] = pairs[i, 1]
            pairs = grown
        first = found
        unwanted = 0
        while waiting and (margin == np.inf or unwanted < _PATIENCE + (found - first) // 4):
            taken = min(4, waiting)
            for i in range(taken):
                waiting -= 1
                batch[i] = heap[0]
                keys[0] = keys[waiting]
                heap[0] = heap[waiting]
                _sift_down(keys, heap, 0, waiting)
            _measure(scratch, size, cells.centres, batch, 0, taken - 1)
            for i in range(taken):
                unwanted += 1
                radius = cells.radii[batch[i]]
                for at in range(0, size, LANES):
                    if _visitors(to_cells, i * size, to_home, limits, at, radius, margin):
                        pairs[found, 0] = g
                        pairs[found, 1] = batch[i]
                        found = found + 1
                        unwanted = 0
                        break
    return pairs[:found]


@kernel
def list_visits(
    queries: Queries, cells: Cells, groups: Array, wanted: Array, margin: float
) -> Array:
    """Expand (group, cell) pairs into the (query, cell) pairs worth searching: int32 (m, 2).

    The pairs given are (groups[p], wanted[p]).
    """
    scratch = make_buffers(queries)
    visitors = np.empty(len(scratch.limits), np.int64)
    pairs = np.empty((len(visitors), 2), np.int32)
    since = 0
    found = 0
    for p in range(len(groups)):
        count, since = list_visitors(
            queries, cells, groups, wanted, p, since, margin, scratch, visitors
        )
        if found + count > len(pairs):
            pairs = np.concatenate((pairs, pairs))
        for v in range(count):
            pairs[found + v, 0] = visitors[v]
            pairs[found + v, 1] = wanted[p]
        found += count
    return pairs[:found]
