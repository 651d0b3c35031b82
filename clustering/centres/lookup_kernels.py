"""The loops of a lookup: sort rows by the cells that they visit, and search those cells."""

import numpy as np

from swarmcluster.clustering.kernels.distances import (
    aligned,
    distances_from,
    fill_panel,
    nearest_in_panel,
)
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel
from swarmcluster.clustering.kernels.simd import (
    CACHE_LINE,
    LANES,
    first_lane,
    if_less,
    lanes_less,
    load,
    prefetch,
    splat,
    store,
)

_STRETCH = 256  # points whose distances to a panel are held at once, within the first-level cache
_ABOVE = np.float32(1 + 1e-6)
_TINY = np.float32(1e-37)  # so that a row on a point still has that point within reach


@kernel
def visitors(cells: Array, n_cells: int) -> tuple[Array, Array]:
    """Invert the rows' lists of cells: give the row numbers by cell, and each cell's start.

    `cells` (n, probes) int32 lists each row's cells, and then −1.
    """
    starts = np.zeros(n_cells + 2, np.int64)
    for cell in cells.reshape(-1):
        starts[cell + 2] += cell >= 0
    for cell in range(n_cells):
        starts[cell + 2] += starts[cell + 1]
    rows = np.empty(starts[-1], np.int32)
    for i in range(len(cells)):
        for j in range(cells.shape[1]):
            if cells[i, j] < 0:
                break
            after = np.uintp(cells[i, j] + 1)
            rows[np.uintp(starts[after])] = i
            starts[after] += 1
    return rows, starts[:-1]


@inlined
def _insert(best: Array, ids: Array, row: int, squared: float, id_: int) -> None:
    """Insert a point in a row's sorted list of nearest points, if it is near enough.

    `best` and `ids` (n, count) are the rising squared distances and the points' numbers.
    """
    at = best.shape[1] - 1
    if squared < best[np.uintp(row), np.uintp(at)]:
        while at > 0 and squared < best[np.uintp(row), np.uintp(at - 1)]:
            best[np.uintp(row), np.uintp(at)] = best[np.uintp(row), np.uintp(at - 1)]
            ids[np.uintp(row), np.uintp(at)] = ids[np.uintp(row), np.uintp(at - 1)]
            at -= 1
        best[np.uintp(row), np.uintp(at)] = squared
        ids[np.uintp(row), np.uintp(at)] = id_


@inlined
def _offer_stretch(
    panel: Array, rows: Array, points: Array, first: int, reach: float,
    best: Array, ids: Array, tile: Array, limits: Array,
) -> None:  # fmt: skip
    """Compare a panel's `rows` with up to `_STRETCH` points, and update their nearest lists.

    The points (m, d) are numbered from `first`. `best`, `ids` and `reach` are as in `search_cells`;
    `tile` and `limits` are scratch.
    """
    for c in range(0, len(points), 4):
        four = distances_from(panel, 0, points, c)
        for i in range(4):
            store(tile, (c + i) * LANES, four[i])
    # Split the points into `count` subsets. Their minima would fill a list, so the largest of
    # those bounds the list's last distance.
    count = best.shape[1]
    least = splat(np.inf)
    filling = splat(0.0)
    for subset in range(count):
        own = splat(np.inf)
        for c in range(subset, len(points), count):
            squared = load(tile, c * LANES)
            own = if_less(squared, own, squared, own)
        least = if_less(own, least, own, least)
        filling = if_less(filling, own, own, filling)
    store(limits, 0, least)
    store(limits, LANES, filling * splat(_ABOVE) + splat(_TINY))
    for i in range(len(rows)):
        within = np.float32(reach) * (min(limits[i], best[rows[i], 0]) + _TINY)
        limits[i] = min(within, limits[LANES + i], best[rows[i], count - 1])
    limit = load(limits, 0)  # spare lanes are at infinity, which is under no limit
    for c in range(len(points)):
        mask = lanes_less(load(tile, c * LANES), limit)
        while mask:
            lane = first_lane(mask)
            mask &= mask - np.uint64(1)
            row = rows[np.uintp(lane)]
            _insert(best, ids, row, tile[np.uintp(c * LANES + lane)], first + c)


@kernel
def search_cells(
    x: Array, rows: Array, bounds: Array, points: Array, starts: Array, reach: float,
    best: Array, ids: Array,
) -> None:  # fmt: skip
    """Update the nearest points of rows x (n, d) with the points of each cell that they visit.

    Cell c is visited by rows[bounds[c] : bounds[c + 1]]. It has the points numbered from starts[c]
    to starts[c + 1], and `points` begins with number starts[0]. `best` and `ids` (n, count) are the
    rows' least squared distances so far, rising, and whose they are. A point may be left out if it
    is at more than `reach` times a row's least.
    """
    d = x.shape[1]
    gathered = np.empty((LANES, d), np.float32)
    panel = aligned(d * LANES)
    tile = aligned((_STRETCH + 3) * LANES)
    found = aligned(2 * LANES)
    for cell in range(len(bounds) - 1):
        own = points[starts[cell] - starts[0] : starts[cell + 1] - starts[0]]
        for start in range(bounds[cell], bounds[cell + 1], LANES):
            some = rows[start : min(start + LANES, bounds[cell + 1])]
            for i in range(len(some)):
                for j in range(d):
                    gathered[i, j] = x[np.uintp(some[i]), j]
            for coming in rows[start + len(some) : start + len(some) + LANES]:
                prefetch(best, coming * best.shape[1])
                for j in range(0, d, CACHE_LINE):
                    prefetch(x, coming * d + j)
            fill_panel(gathered, 0, len(some), panel, 0)
            if best.shape[1] == 1:
                nearest_in_panel(panel, own, found)
                for i in range(len(some)):
                    _insert(best, ids, some[i], found[LANES + i], starts[cell] + np.int32(found[i]))
                continue
            for c in range(0, len(own), _STRETCH):
                stretch = own[c : c + _STRETCH]
                first = starts[cell] + c
                _offer_stretch(panel, some, stretch, first, reach, best, ids, tile, found)


@kernel
def probed_cells(homes: Array, best: Array, ids: Array, reach: float) -> Array:
    """List the cells that each row will search: (n, count) int32, padded with −1.

    The first is its home, from `homes` (n,). The others are those of its nearest cells `ids` (n,
    count) whose squared distance in `best` is under `reach` times the least.
    """
    n, count = ids.shape
    cells = np.full((n, count), -1, np.int32)
    for i in range(n):
        cells[i, 0] = homes[i]
        taken = 1
        limit = np.float32(reach) * (best[i, 0] + _TINY)
        for j in range(count):
            if taken < count and ids[i, j] != homes[i] and best[i, j] < limit:
                cells[i, taken] = ids[i, j]
                taken += 1
    return cells
