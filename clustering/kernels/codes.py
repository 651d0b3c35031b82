"""Rows rounded to integers, whose dot products bound their distances from below.

Rows are centred on a nearby origin o, scaled to one length and rounded to int16. Their integer dot
products give a lower bound on each squared distance,

    ‖x − y‖² ≥ (1 − ε)(‖x − o‖² + ‖y − o‖²) − 2 (x − o)·(y − o) as rounded,

where ε covers all rounding. A search measures a pair, as a sum of squared differences, only if its
bound is low enough. So the result is exact, and the origin decides only how quick it is.

Where it need not be exact, wide rows are rounded to int8, which is twice as quick. ε then covers
the likely error, not the worst.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.distances import fill_panel
from swarmcluster.clustering.kernels.integer_simd import (
    HAS_QUICK_BYTES,
    dot_bytes,
    dot_shorts,
    store_bytes,
    store_shorts,
    to_unsigned,
    total_of_bytes,
    total_of_shorts,
)
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel
from swarmcluster.clustering.kernels.simd import (
    CACHE_LINE,
    LANES,
    fma,
    load,
    load_first,
    prefetch,
    splat,
    splat_at,
    store,
    sum_lanes,
)

# Values of ε for bytes, which err by about 0.004 of the two squared norms at any width. The first
# misses a few neighbours in a thousand; the second hardly ever one, but measures more pairs.
QUICK = 0.006
CAREFUL = 0.02

# The length of a rounded row: the most at which `dot_shorts` and `dot_bytes` cannot overflow.
_SHORTS_LENGTH = 32000
_BYTES_LENGTH = 110
# Narrower rows gain little from bytes. In wider ones, too many values would round to zero.
_NARROWEST_BYTES = 64
_WIDEST_BYTES = 4096

AHEAD = 4  # rows are scattered in memory, and are fetched this many before their turn


class Rounding(NamedTuple):
    """How rows are rounded."""

    in_bytes: bool
    epsilon: float  # ε


class Codes(NamedTuple):
    """Rounded rows."""

    words: Array  # a row of 32-bit words for each, with rows to spare
    steps: Array  # (capacity,): what one unit of a row stands for
    norms: Array  # (capacity,): (1 − ε)‖x − o‖², and infinity past the last row
    sums: Array  # (capacity,) int32: of each row's values


def rounding_for(width: int, epsilon: float | None) -> Rounding:
    """Choose how to round rows: to int8 if they are wide and `epsilon` is given, else int16.

    Only the bounds from int16 always hold.
    """
    if epsilon is not None and HAS_QUICK_BYTES and _NARROWEST_BYTES <= width <= _WIDEST_BYTES:
        return Rounding(True, epsilon)
    # Rounding moves a row by at most √d / 2 units. The rest is for the sums in float32.
    return Rounding(False, (math.sqrt(width) + 1) / _SHORTS_LENGTH)


def empty_codes(capacity: int, width: int, rounding: Rounding) -> Codes:
    """Allocate `Codes` for `capacity` rounded rows, which must be a multiple of four."""
    words = np.zeros((capacity + LANES, -(-width // (4 if rounding.in_bytes else 2))), np.float32)
    steps = np.zeros(capacity, np.float32)
    norms = np.zeros(capacity, np.float32)
    return Codes(words, steps, norms, np.zeros(capacity, np.int32))


@inlined
def squared_gap(x: Array, at: int, y: Array, to: int, d: int) -> float:
    """The squared distance between two rows of d values, at flat offsets in x and y.

    That is Σ (x[at + j] − y[to + j])² for j < d.
    """
    total = splat(0.0)
    last = (d - 1) // LANES * LANES
    for j in range(0, last, LANES):
        gap = load(x, at + j) - load(y, to + j)
        total = fma(gap, gap, total)
    # Behind a branch, this would make numba count references to x and y in the callers' loops.
    gap = load_first(x, at + last, d - last) - load_first(y, to + last, d - last)
    return sum_lanes(fma(gap, gap, total))  # type: ignore[no-any-return]


@kernel
def encode(x: Array, rows: Array, origin: Array, rounding: Rounding, codes: Codes) -> None:
    """Round the rows x[rows] − origin to integers, and write them with their scales to `codes`.

    x is (n, d), `rows` (m,) and `origin` (d,).
    """
    words, steps, norms, sums = codes
    d = x.shape[1]
    in_bytes, epsilon = rounding
    shrink = np.float32(1 - epsilon)
    length = np.float32(_BYTES_LENGTH if in_bytes else _SHORTS_LENGTH)
    for i in range(len(rows)):
        at = rows[i] * d
        to = i * words.shape[1]
        coming = rows[min(i + AHEAD, len(rows) - 1)] * d
        squared = squared_gap(x, at, origin, 0, d)
        scale = splat(length / np.sqrt(squared) if squared > 0 else np.float32(0))
        along = total = splat(0.0)
        for j in range(0, d, LANES):
            for line in range(0, LANES, CACHE_LINE):
                prefetch(x, coming + j + line)
            gap = load_first(x, at + j, d - j) - load_first(origin, j, d - j)
            if in_bytes:
                rounded = store_bytes(words, to + j // 4, gap * scale)
                along = fma(rounded, gap, along)
                total = total + rounded
            else:
                store_shorts(words, to + j // 2, gap * scale)
        steps[i] = np.sqrt(squared) / length
        norms[i] = shrink * squared
        if in_bytes and squared > 0:
            # With this step, the error is at right angles to the row and so hardly shows in its
            # products with rows nearby.
            steps[i] = squared / sum_lanes(along)
            sums[i] = sum_lanes(total)
    for i in range(len(rows), len(steps)):
        steps[i] = 0
        norms[i] = np.inf


@inlined
def fill_code_panel(codes: Codes, first: int, in_bytes: bool, panel: Array) -> None:
    """Copy `LANES` rounded rows, from `first` on, into `panel` column by column."""
    fill_panel(codes.words, first, first + LANES, panel, 0)
    for at in range(0, len(panel) if in_bytes else 0, LANES):
        store(panel, at, to_unsigned(load(panel, at)))


@kernel
def bound_panel(
    panel: Array, own: Codes, at: Any, others: Codes, first: int, stop: int, in_bytes: bool,
    bounds: Array, to: Any, stride: Any,
) -> None:  # fmt: skip
    """Compute lower bounds on the squared distances between two sets of rounded rows.

    One set is `panel`, which holds the `LANES` rows of `own` from `at` on. The other is the rows of
    `others` from `first` up to `stop`, taken four at a time. Each of those gets one vector in
    `bounds`, from offset `to` on and `stride` apart.
    """
    words, steps, norms, sums = others
    count = others.words.shape[1]
    factors = load(own.steps, at) * splat(-2.0)
    squares = load(own.norms, at)
    for i in range(first, stop, 4):
        starts = i * count, (i + 1) * count, (i + 2) * count, (i + 3) * count
        if in_bytes:  # the panel's values are 128 too high
            a, b, c, e = dot_bytes(panel, 0, words, starts, count)
            a = total_of_bytes(a, 128 * sums[i])
            b = total_of_bytes(b, 128 * sums[i + 1])
            c = total_of_bytes(c, 128 * sums[i + 2])
            e = total_of_bytes(e, 128 * sums[i + 3])
        else:
            a, b, c, e = dot_shorts(panel, 0, words, starts, count)
            a = total_of_shorts(a)
            b = total_of_shorts(b)
            c = total_of_shorts(c)
            e = total_of_shorts(e)
        dots = a, b, c, e
        for j in range(4):
            both = squares + splat_at(norms, i + j)
            bound = fma(dots[j] * factors, splat_at(steps, i + j), both)
            store(bounds, to + (i + j - first) * stride, bound)
