"""The distance loops that all methods share.

A *panel* is `LANES` rows stored column by column, shape (d, LANES), so that one vector holds the
same feature of all of them. Distances are sums of squared differences, not ‖x‖² − 2x·y + ‖y‖²:
that costs one more addition a term and loses nothing to cancellation, however far from the origin
the data lie. All arrays of rows are C-contiguous float32.
"""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, inlined, kernel
from swarmcluster.clustering.kernels.simd import (
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    Vector,
    add_squared_gap,
    if_less,
    row_starts,
    splat,
    store,
    tile_sums,
    transpose_tile,
)

# Four centres' sums are just enough to keep AVX2's multipliers busy, so any delay stalls them.
_CENTRES_AT_ONCE = 4 if LANES == 64 else 6
_squared_gaps = tile_sums(add_squared_gap)
_gaps_to_centres = tile_sums(add_squared_gap, _CENTRES_AT_ONCE)
_centre_starts = row_starts(_CENTRES_AT_ONCE)


@inlined
def aligned(size: int) -> Array:
    """Allocate `size` uninitialised float32 values that start on a cache line."""
    spare = np.empty(size + 16, np.float32)
    skip = (-np.int64(spare.ctypes.data) % 64) // 4
    return spare[skip : skip + size]


@inlined
def fill_panel(x: Array, start: int, stop: int, panels: Array, at: int) -> None:
    """Copy x[start:stop], at most `LANES` rows, column by column to `panels` at offset `at`.

    Spare lanes are infinitely far from everything.
    """
    d = x.shape[1]
    if stop - start < LANES:
        for i in range(d * LANES):
            panels[np.uintp(at + i)] = np.inf
    tiled = (stop - start) // TILE_ROWS * TILE_ROWS if d >= TILE_COLUMNS else 0
    for i in range(0, tiled, TILE_ROWS):
        for column in range(0, d, TILE_COLUMNS):
            j = min(column, d - TILE_COLUMNS)  # the last tile overlaps the one before
            transpose_tile(x, (start + i) * d + j, d, panels, at + j * LANES + i)
    for j in range(d):
        for i in range(tiled, stop - start):
            panels[np.uintp(at + j * LANES + i)] = x[np.uintp(start + i), np.uintp(j)]


@inlined
def distances_to_four(
    panels: Array, at: int, y: Array, a: int, b: int, c: int, e: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Squared distances from the panel at offset `at` to the rows a, b, c and e of y (m, d)."""
    d = y.shape[1]
    return _squared_gaps(panels, at, y, (a * d, b * d, c * d, e * d), d)  # type: ignore[no-any-return]


@inlined
def distances_from(panels: Array, at: int, y: Array, first: int) -> tuple[Vector, ...]:
    """Squared distances from the panel at `at` to four rows of y (m, d), from `first` on.

    The last row stands in for any past the end.
    """
    last = len(y) - 1
    return distances_to_four(
        panels, at, y, first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    )


@inlined
def nearest_in_panel(panel: Array, centres: Array, found: Array) -> None:
    """Find the nearest of the centres (k, d) for each of a panel's `LANES` rows.

    found[:LANES] gets the centres' numbers, the first of equals, and found[LANES:] the squared
    distances.
    """
    k, d = centres.shape
    least = splat(np.inf)
    where = splat(0.0)
    for first in range(0, k, _CENTRES_AT_ONCE):
        some = _gaps_to_centres(panel, 0, centres, _centre_starts(first, k - 1, d), d)
        for i in range(_CENTRES_AT_ONCE):
            where = if_less(some[i], least, splat(first + i), where)
            least = if_less(some[i], least, some[i], least)
    store(found, 0, where)
    store(found, LANES, least)


@kernel
def nearest(x: Array, centres: Array) -> tuple[Array, Array]:
    """The number of each row's nearest centre, and the squared distance to it.

    x is (n, d) and `centres` (k, d). The results are int32 and float32 (n,).
    """
    n, d = x.shape
    labels = np.empty(n, np.int32)
    squared = np.empty(n, np.float32)
    panel = aligned(d * LANES)
    found = aligned(2 * LANES)
    for start in range(0, n, LANES):
        stop = min(start + LANES, n)
        fill_panel(x, start, stop, panel, 0)
        nearest_in_panel(panel, centres, found)
        for i in range(stop - start):
            labels[start + i] = found[i]
            squared[start + i] = found[LANES + i]
    return labels, squared


@kernel
def two_nearest(x: Array, centres: Array) -> tuple[Array, Array, Array]:
    """Each row's nearest centre, and its squared distances to that and to the second nearest.

    x is (n, d), `centres` (k, d) and the results (n,). The last is infinite if k is 1.
    """
    n, d = x.shape
    labels = np.empty(n, np.int32)
    squared = np.empty(n, np.float32)
    second = np.empty(n, np.float32)
    panel = aligned(d * LANES)
    found = aligned(3 * LANES)
    for start in range(0, n, LANES):
        stop = min(start + LANES, n)
        fill_panel(x, start, stop, panel, 0)
        least = splat(np.inf)
        runner_up = splat(np.inf)
        where = splat(0.0)
        for first in range(0, len(centres), 4):
            four = distances_from(panel, 0, centres, first)
            for i in range(4):
                if first + i < len(centres):
                    loser = if_less(four[i], least, least, four[i])
                    runner_up = if_less(loser, runner_up, loser, runner_up)
                    where = if_less(four[i], least, splat(first + i), where)
                    least = if_less(four[i], least, four[i], least)
        store(found, 0, where)
        store(found, LANES, least)
        store(found, 2 * LANES, runner_up)
        for i in range(stop - start):
            labels[start + i] = found[i]
            squared[start + i] = found[LANES + i]
            second[start + i] = found[2 * LANES + i]
    return labels, squared, second


@kernel
def squared_distances(x: Array, y: Array) -> Array:
    """The squared distances between all rows of x (n, d) and of y (m, d): float32 (n, m).

    The whole matrix is held, so n × m must be small.
    """
    n, d = x.shape
    m = len(y)
    out = np.empty((n, m), np.float32)
    panel = aligned(d * LANES)
    tile = aligned(LANES)
    for start in range(0, m, LANES):
        stop = min(start + LANES, m)
        fill_panel(y, start, stop, panel, 0)
        for first in range(0, n, 4):
            four = distances_from(panel, 0, x, first)
            for i in range(min(4, n - first)):
                store(tile, 0, four[i])
                for lane in range(stop - start):
                    out[first + i, np.uintp(start + lane)] = tile[lane]
    return out


@kernel
def unit_rows(x: Array) -> Array:
    """Scale each row of x (n, d) to unit length, as float32. No row may be zero."""
    out = np.empty(x.shape, np.float32)
    for i in range(len(x)):
        squared = 0.0
        for j in range(x.shape[1]):
            squared += np.float64(x[i, j]) * x[i, j]
        shrink = 1 / np.sqrt(squared)
        for j in range(x.shape[1]):
            out[i, j] = x[i, j] * shrink
    return out
