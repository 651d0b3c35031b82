"""Compare all pairs between two sets of rows, or within one, and keep each row's nearest.

Only the pairs whose bound from `codes` could enter a list are measured.
"""

from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.codes import (
    AHEAD,
    Codes,
    Rounding,
    bound_panel,
    empty_codes,
    encode,
    fill_code_panel,
    rounding_for,
    squared_gap,
)
from swarmcluster.clustering.kernels.distances import aligned
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel
from swarmcluster.clustering.kernels.lists import Lists, holds, insert
from swarmcluster.clustering.kernels.simd import (
    CACHE_LINE,
    LANES,
    SQUARE,
    count_lanes,
    first_lane,
    lanes_less,
    load,
    prefetch,
    splat,
    transpose_square,
)

BLOCK = 384
"""Rows that are compared at a time. Their matrix of bounds should stay in the cache."""

# An odd number of cache lines, so that a column of the matrix spreads over the whole cache.
STRIDE = BLOCK + CACHE_LINE
_MIRROR = BLOCK * STRIDE  # where the transposed matrix starts
_WORD = 64  # bounds that one mask covers
_BISECTIONS = 10  # for a row's cut-off; one that finds none in them measures more pairs


class Scratch(NamedTuple):
    """The buffers and settings of `compare` and `compare_within`."""

    rows: Codes
    others: Codes
    panel: Array
    bounds: Array  # two matrices of BLOCK rows, STRIDE apart
    masks: Array
    chosen: Array
    rounding: Rounding


def make_scratch(width: int, epsilon: float | None = None) -> Scratch:
    """Allocate the buffers that `compare` needs for rows of this many columns.

    Given `epsilon`, wide rows are rounded to bytes, which is quicker but not exact.
    """
    rounding = rounding_for(width, epsilon)
    rows = empty_codes(BLOCK, width, rounding)
    others = empty_codes(BLOCK, width, rounding)
    panel = aligned(rows.words.shape[1] * LANES)
    bounds = aligned(2 * _MIRROR)
    masks = np.zeros(BLOCK // _WORD, np.uint64)
    chosen = np.zeros(BLOCK + _WORD, np.int32)
    return Scratch(rows, others, panel, bounds, masks, chosen, rounding)


@kernel
def _bound(
    rows: Codes, n: int, others: Codes, m: int, same: bool | np.bool_, scratch: Scratch
) -> None:
    """Fill `scratch.bounds` with lower bounds on the squared distances of n rows to m others.

    If the two sets are the `same`, only the pairs with j ≤ i are needed.
    """
    panel = scratch.panel
    bounds = scratch.bounds
    in_bytes = scratch.rounding.in_bytes
    for j in range(0, m, LANES):
        fill_code_panel(others, j, in_bytes, panel)
        first = j if same else 0
        stop = -(-n // SQUARE) * SQUARE
        to = first * STRIDE + j
        bound_panel(panel, others, j, rows, first, stop, in_bytes, bounds, to, np.intp(STRIDE))


@kernel
def _mirror(bounds: Array, n: int, m: int, same: bool) -> None:
    """Transpose the (n, m) matrix of bounds, so that each pair serves both of its rows.

    If the two sets are the `same`, that completes the triangle, and the diagonal becomes infinite.
    Otherwise the transpose goes to the second matrix.
    """
    to = 0 if same else _MIRROR
    for i in range(0, n, SQUARE):
        for j in range(0, i - i % LANES if same else m, SQUARE):
            transpose_square(bounds, i * STRIDE + j, to + j * STRIDE + i, STRIDE)
    for i in range(n if same else 0):
        bounds[i * STRIDE + i] = np.inf


@inlined
def _mark(bounds: Array, at: int, m: int, cut: Any, masks: Array) -> int:
    """Set a bit in `masks` for each of the m bounds from `at` on that is under `cut`.

    Returns how many there are.
    """
    count = 0
    for first in range(0, m, _WORD):
        mask = np.uint64(0)
        for j in range(0, _WORD, LANES):
            mask |= lanes_less(load(bounds, at + first + j), splat(cut)) << np.uint64(j)
        mask &= ~np.uint64(0) >> np.uint64(max(first + _WORD - m, 0))
        masks[np.uintp(first // _WORD)] = mask
        count += count_lanes(mask)
    return count


@inlined
def _list_marked(masks: Array, m: int, chosen: Array) -> None:
    """Write the positions of the set bits among the first m of `masks` to `chosen`.

    They go four at a time, which spares most branches.
    """
    count = 0
    for first in range(0, m, _WORD):
        mask = masks[np.uintp(first // _WORD)]
        at = count
        count += count_lanes(mask)
        while True:
            for j in range(4):
                chosen[np.uintp(at + j)] = first + first_lane(mask | np.uint64(1 << 63))
                mask &= mask - np.uint64(1)
            at += 4
            if not mask:
                break


@kernel
def _select(
    x: Array, rows: Array, y: Array, others: Array, matrix: Any, lists: Lists, scratch: Scratch
) -> None:
    """Update the neighbour lists of x[rows] with y[others], measuring only promising pairs.

    Those are the pairs whose lower bound, in `scratch.bounds` from offset `matrix` on, could enter
    the list.
    """
    best = lists.best.reshape(-1)
    ids = lists.ids.reshape(-1)
    width = lists.ids.shape[1]
    k = lists.k
    bounds = scratch.bounds
    masks = scratch.masks
    chosen = scratch.chosen
    d = x.shape[1]
    m = len(others)
    guess = np.float32(0)
    for i in range(len(rows)):
        row = rows[i]
        at = matrix + i * STRIDE
        own = row * width
        last = np.uintp(row * width + k - 1)
        coming = rows[min(i + AHEAD, len(rows) - 1)] * width
        for slot in range(0, width, CACHE_LINE):
            prefetch(best, coming + slot)
            prefetch(ids, coming + slot)
        cut = best[last]
        count = _mark(bounds, at, m, cut, masks) if cut > 0 else 0
        if count > 2 * k:
            # Counting is far cheaper than measuring, so look for a cut-off that about k are under.
            low = np.float32(0)
            high = cut
            cut = min(guess if guess > 0 else min(bounds[at], bounds[at + 1]), high)
            for _ in range(_BISECTIONS):
                count = _mark(bounds, at, m, cut, masks)
                if k <= count <= k + k // 2:
                    break
                low, high = (cut, high) if count < k else (low, cut)
                cut = min((low + high) / np.float32(2), cut * np.float32(1.5))
            else:
                cut = high
                count = _mark(bounds, at, m, cut, masks)
            guess = cut if cut < np.inf else np.float32(0)

        while count:
            _list_marked(masks, m, chosen)
            new = 0
            for c in range(count):
                other = others[np.uintp(chosen[c])]
                chosen[np.uintp(new)] = other
                new += not holds(ids, own, width, other)
            for c in range(new):
                squared = squared_gap(x, row * d, y, chosen[c] * d, d)
                insert(best, ids, own, width, squared, chosen[c])
                if squared == 0 and best[last] == 0:
                    break
            # Bounds understate, so the k-th best may have ended up beyond the cut-off.
            if best[last] <= max(cut, 0):
                break
            cut = best[last]
            count = _mark(bounds, at, m, cut, masks)


# Constants are passed on as NumPy scalars, or numba would compile a copy for each value.
@kernel
def compare(
    x: Array, rows: Array, y: Array, others: Array, origin: Array, lists: Lists, scratch: Scratch
) -> None:
    """Update the nearest-neighbour list of each of x[rows] with all of y[others].

    x is (n, d), y (m, d) and `origin` (d,). `rows`, `others` and the n lists' ids are int32.
    """
    for j in range(0, len(others), BLOCK):
        theirs = others[j : j + BLOCK]
        encode(y, theirs, origin, scratch.rounding, scratch.others)
        for i in range(0, len(rows), BLOCK):
            ours = rows[i : i + BLOCK]
            encode(x, ours, origin, scratch.rounding, scratch.rows)
            _bound(scratch.rows, len(ours), scratch.others, len(theirs), np.bool_(False), scratch)
            _select(x, ours, y, theirs, np.intp(0), lists, scratch)


@kernel
def compare_within(x: Array, rows: Array, origin: Array, lists: Lists, scratch: Scratch) -> None:
    """Update the nearest-neighbour list of each of x[rows] with all the others of them.

    Each pair is bounded only once. The arguments are as for `compare`.
    """
    blocks = max(-(-len(rows) // BLOCK), 1)
    size = max(-(-len(rows) // (blocks * _WORD)), 1) * _WORD
    for i in range(0, len(rows), size):
        ours = rows[i : i + size]
        encode(x, ours, origin, scratch.rounding, scratch.rows)
        for j in range(i, -1, -size):
            theirs = rows[j : j + size]
            same = i == j
            if not same:
                encode(x, theirs, origin, scratch.rounding, scratch.others)
            codes = scratch.rows if same else scratch.others
            _bound(scratch.rows, len(ours), codes, len(theirs), same, scratch)
            _mirror(scratch.bounds, len(ours), len(theirs), same)
            _select(x, ours, x, theirs, np.intp(0), lists, scratch)
            if not same:
                _select(x, theirs, x, ours, np.intp(_MIRROR), lists, scratch)
