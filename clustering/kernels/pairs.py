"""Compare all pairs between two sets of rows, or within one, and keep each row's nearest.

Rows are centred on a nearby origin o, scaled to one length and rounded to int16. Their integer dot
products give a lower bound on each squared distance,

    ‖x − y‖² ≥ (1 − ε)(‖x − o‖² + ‖y − o‖²) − 2 (x − o)·(y − o) as rounded,

where ε covers all rounding. Only a pair whose bound could enter a list is measured, as a sum of
squared differences. So the lists are exact, and the origin decides only how quick they are.

Where the lists need not be exact, wide rows are rounded to int8, which is twice as quick. ε then
covers the likely error, not the worst.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.distances import aligned, fill_panel
from swarmcluster.clustering.kernels.integer_simd import (
    dot_bytes,
    dot_shorts,
    store_bytes,
    store_shorts,
    to_unsigned,
    total_of_bytes,
    total_of_shorts,
)
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel
from swarmcluster.clustering.kernels.lists import Lists, holds, insert
from swarmcluster.clustering.kernels.simd import (
    CACHE_LINE,
    LANES,
    SQUARE,
    Vector,
    count_lanes,
    first_lane,
    fma,
    lanes_less,
    load,
    load_first,
    prefetch,
    splat,
    splat_at,
    store,
    sum_lanes,
    transpose_square,
)

BLOCK = 384
"""Rows that are compared at a time. Their matrix of bounds should stay in the cache."""

# Values of ε for bytes, which err by about 0.004 of the two squared norms at any width. The first
# misses a few neighbours in a thousand; the second hardly ever one, but measures more pairs.
QUICK, CAREFUL = 0.006, 0.02

# An odd number of cache lines, so that a column of the matrix spreads over the whole cache.
_STRIDE = BLOCK + CACHE_LINE
_MIRROR = BLOCK * _STRIDE  # where the transposed matrix starts
# The length of a rounded row: the most at which `dot_shorts` and `dot_bytes` cannot overflow.
_SHORTS_LENGTH, _BYTES_LENGTH = 32000, 110
# Narrower rows gain little from bytes. In wider ones, too many values would round to zero.
_NARROWEST_BYTES, _WIDEST_BYTES = 64, 4096
_WORD = 64  # bounds that one mask covers
_AHEAD = 4  # rows are scattered in memory, and are fetched this many before their turn
_BISECTIONS = 10  # for a row's cut-off; one that finds none in them measures more pairs


class Codes(NamedTuple):
    """A block of rounded rows."""

    words: Array  # a row of 32-bit words for each, with rows to spare
    steps: Array  # (BLOCK,): what one unit of a row stands for
    norms: Array  # (BLOCK,): (1 − ε)‖x − o‖², and infinity past the last row
    sums: Array  # (BLOCK,) int32: of each row's values


class Scratch(NamedTuple):
    """The buffers and settings of `compare` and `compare_within`."""

    rows: Codes
    others: Codes
    panel: Array
    bounds: Array  # two matrices of BLOCK rows, _STRIDE apart
    masks: Array
    chosen: Array
    in_bytes: bool
    epsilon: float  # ε


def make_scratch(width: int, epsilon: float | None = None) -> Scratch:
    """For rows of this many columns. Given `epsilon`, wide ones are rounded to bytes."""
    in_bytes = epsilon is not None and _NARROWEST_BYTES <= width <= _WIDEST_BYTES
    if epsilon is None or not in_bytes:
        # Rounding moves a row by at most √d / 2 units. The rest is for the sums in float32.
        epsilon = (math.sqrt(width) + 1) / _SHORTS_LENGTH
    words = -(-width // (4 if in_bytes else 2))
    rows, others = (
        Codes(
            np.zeros((BLOCK + LANES, words), np.float32),
            np.zeros(BLOCK, np.float32),
            np.zeros(BLOCK, np.float32),
            np.zeros(BLOCK, np.int32),
        )
        for _ in range(2)
    )
    panel, bounds = aligned(words * LANES), aligned(2 * _MIRROR)
    masks, chosen = np.zeros(BLOCK // _WORD, np.uint64), np.zeros(BLOCK + _WORD, np.int32)
    return Scratch(rows, others, panel, bounds, masks, chosen, in_bytes, epsilon)


def scratch_bytes(width: int) -> int:
    """The size of a `Scratch`, or a little more."""
    return 8 * (BLOCK + LANES) * (width + _STRIDE)


@inlined
def _squared_gap(x: Array, at: int, y: Array, to: int, d: int) -> float:
    """Σ (x[at + j] − y[to + j])² for j < d, by flat offsets."""
    total, last = splat(0.0), (d - 1) // LANES * LANES
    for j in range(0, last, LANES):
        gap = load(x, at + j) - load(y, to + j)
        total = fma(gap, gap, total)
    # Behind a branch, this would make numba count references to x and y in the callers' loops.
    gap = load_first(x, at + last, d - last) - load_first(y, to + last, d - last)
    return sum_lanes(fma(gap, gap, total))  # type: ignore[no-any-return]


@kernel
def _encode(
    x: Array, rows: Array, origin: Array, in_bytes: bool, epsilon: float, codes: Codes
) -> None:
    """Round x[rows] − origin, at most BLOCK rows, into `codes`."""
    (words, steps, norms, sums), d = codes, x.shape[1]
    shrink = np.float32(1 - epsilon)
    length = np.float32(_BYTES_LENGTH if in_bytes else _SHORTS_LENGTH)
    for i in range(len(rows)):
        at, to = rows[i] * d, i * words.shape[1]
        coming = rows[min(i + _AHEAD, len(rows) - 1)] * d
        squared = _squared_gap(x, at, origin, 0, d)
        scale = splat(length / np.sqrt(squared) if squared > 0 else np.float32(0))
        along = total = splat(0.0)
        for j in range(0, d, LANES):
            for line in range(0, LANES, CACHE_LINE):
                prefetch(x, coming + j + line)
            gap = load_first(x, at + j, d - j) - load_first(origin, j, d - j)
            if in_bytes:
                rounded = store_bytes(words, to + j // 4, gap * scale)
                along, total = fma(rounded, gap, along), total + rounded
            else:
                store_shorts(words, to + j // 2, gap * scale)
        steps[i], norms[i] = np.sqrt(squared) / length, shrink * squared
        if in_bytes and squared > 0:
            # With this step, the error is at right angles to the row and so hardly shows in its
            # products with rows nearby.
            steps[i], sums[i] = squared / sum_lanes(along), sum_lanes(total)
    for i in range(len(rows), BLOCK):
        steps[i], norms[i] = 0, np.inf


@inlined
def _four_starts(words: Array, first: int) -> tuple[int, int, int, int]:
    count = words.shape[1]
    return first * count, (first + 1) * count, (first + 2) * count, (first + 3) * count


@inlined
def _four_by_shorts(panel: Array, words: Array, first: int) -> tuple[Vector, ...]:
    """Dot products of a panel with the rounded rows from `first` on."""
    a, b, c, e = dot_shorts(panel, 0, words, _four_starts(words, first), words.shape[1])
    return total_of_shorts(a), total_of_shorts(b), total_of_shorts(c), total_of_shorts(e)


@inlined
def _four_by_bytes(panel: Array, words: Array, sums: Array, first: int) -> tuple[Vector, ...]:
    """Likewise, for a panel whose values are 128 too high."""
    a, b, c, e = dot_bytes(panel, 0, words, _four_starts(words, first), words.shape[1])
    return (
        total_of_bytes(a, 128 * sums[first]),
        total_of_bytes(b, 128 * sums[first + 1]),
        total_of_bytes(c, 128 * sums[first + 2]),
        total_of_bytes(e, 128 * sums[first + 3]),
    )


@kernel
def _bound(
    rows: Codes, n: int, others: Codes, m: int, same: bool | np.bool_, scratch: Scratch
) -> None:
    """bounds[i, j] for n rows and m others. If they are the `same`, j ≤ i is enough."""
    (words, steps, norms, sums), panel, bounds = rows, scratch.panel, scratch.bounds
    for j in range(0, m, LANES):
        fill_panel(others.words, j, j + LANES, panel, 0)
        for at in range(0, len(panel) if scratch.in_bytes else 0, LANES):
            store(panel, at, to_unsigned(load(panel, at)))
        for first in range(j if same else 0, -(-n // SQUARE) * SQUARE, 4):
            if scratch.in_bytes:
                four = _four_by_bytes(panel, words, sums, first)
            else:
                four = _four_by_shorts(panel, words, first)
            factors, squares = load(others.steps, j) * splat(-2.0), load(others.norms, j)
            for i in range(4):
                both = squares + splat_at(norms, first + i)
                bound = fma(four[i] * factors, splat_at(steps, first + i), both)
                store(bounds, (first + i) * _STRIDE + j, bound)


@kernel
def _mirror(bounds: Array, n: int, m: int, same: bool) -> None:
    """Complete a triangle, keeping each row from itself; or else write the transposed matrix."""
    to = 0 if same else _MIRROR
    for i in range(0, n, SQUARE):
        for j in range(0, i - i % LANES if same else m, SQUARE):
            transpose_square(bounds, i * _STRIDE + j, to + j * _STRIDE + i, _STRIDE)
    for i in range(n if same else 0):
        bounds[i * _STRIDE + i] = np.inf


@inlined
def _mark(bounds: Array, at: int, m: int, cut: Any, masks: Array) -> int:
    """Mark which of the m bounds from `at` on are under `cut`, and count them."""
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
    """Write the marked positions to `chosen`, four at a time, which spares most branches."""
    count = 0
    for first in range(0, m, _WORD):
        mask, at = masks[np.uintp(first // _WORD)], count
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
    """Measure and list the pairs whose bounds, from offset `matrix` on, are low enough."""
    best, ids, width, k = lists.best.reshape(-1), lists.ids.reshape(-1), lists.ids.shape[1], lists.k
    bounds, masks, chosen = scratch.bounds, scratch.masks, scratch.chosen
    d, m, guess = x.shape[1], len(others), np.float32(0)
    for i in range(len(rows)):
        row, at = rows[i], matrix + i * _STRIDE
        own, last = row * width, np.uintp(row * width + k - 1)
        coming = rows[min(i + _AHEAD, len(rows) - 1)] * width
        for slot in range(0, width, CACHE_LINE):
            prefetch(best, coming + slot)
            prefetch(ids, coming + slot)
        cut = best[last]
        count = _mark(bounds, at, m, cut, masks) if cut > 0 else 0
        if count > 2 * k:
            # Counting is far cheaper than measuring, so look for a cut-off that about k are under.
            low, high = np.float32(0), cut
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
                squared = _squared_gap(x, row * d, y, chosen[c] * d, d)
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
    """Offer all of y[others] to the list of each of x[rows].

    x is (n, d), y (m, d) and `origin` (d,). `rows`, `others` and the n lists' ids are int32.
    """
    in_bytes, epsilon = scratch.in_bytes, scratch.epsilon
    for j in range(0, len(others), BLOCK):
        theirs = others[j : j + BLOCK]
        _encode(y, theirs, origin, in_bytes, epsilon, scratch.others)
        for i in range(0, len(rows), BLOCK):
            ours = rows[i : i + BLOCK]
            _encode(x, ours, origin, in_bytes, epsilon, scratch.rows)
            _bound(scratch.rows, len(ours), scratch.others, len(theirs), np.bool_(False), scratch)
            _select(x, ours, y, theirs, np.intp(0), lists, scratch)


@kernel
def compare_within(x: Array, rows: Array, origin: Array, lists: Lists, scratch: Scratch) -> None:
    """Offer each of x[rows] to the lists of the others, bounding each pair once. As `compare`."""
    in_bytes, epsilon = scratch.in_bytes, scratch.epsilon
    blocks = max(-(-len(rows) // BLOCK), 1)
    size = max(-(-len(rows) // (blocks * _WORD)), 1) * _WORD
    for i in range(0, len(rows), size):
        ours = rows[i : i + size]
        _encode(x, ours, origin, in_bytes, epsilon, scratch.rows)
        for j in range(i, -1, -size):
            theirs, same = rows[j : j + size], i == j
            if not same:
                _encode(x, theirs, origin, in_bytes, epsilon, scratch.others)
            codes = scratch.rows if same else scratch.others
            _bound(scratch.rows, len(ours), codes, len(theirs), same, scratch)
            _mirror(scratch.bounds, len(ours), len(theirs), same)
            _select(x, ours, x, theirs, np.intp(0), lists, scratch)
            if not same:
                _select(x, theirs, x, ours, np.intp(_MIRROR), lists, scratch)
