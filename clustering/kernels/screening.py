"""Each row's nearest centre, by whichever kernel is quicker for the shape."""

import numpy as np

from swarmcluster.clustering.kernels.codes import (
    CAREFUL,
    Codes,
    Rounding,
    bound_panel,
    empty_codes,
    encode,
    fill_code_panel,
    rounding_for,
    squared_gap,
)
from swarmcluster.clustering.kernels.distances import aligned, nearest
from swarmcluster.clustering.kernels.integer_simd import HAS_INTEGER_PRODUCTS
from swarmcluster.clustering.kernels.jit import Array, kernel
from swarmcluster.clustering.kernels.simd import (
    LANES,
    first_lane,
    if_less,
    lanes_less,
    load,
    splat,
    store,
)

# Rounding a row to integers, and measuring its few candidates, must be small beside the products.
_NARROWEST = 64
_FEWEST_CENTRES = 32 + LANES
_FEWEST_ROWS = 256

_CENTRES_FOR_ORIGIN = 32
_STRETCH = 1024  # centres whose bounds to a panel are held at once


def is_screened(x: Array, centres: Array) -> bool:
    """Whether integer products find the nearest centres sooner than float32 distances do."""
    k, width = centres.shape
    is_large = width >= _NARROWEST and k >= _FEWEST_CENTRES
    return HAS_INTEGER_PRODUCTS and is_large and len(x) >= _FEWEST_ROWS


def find_nearest(x: Array, centres: Array, *, exact: bool = True) -> tuple[Array, Array]:
    """The number of each row's nearest centre, and the squared distance to it.

    Many wide centres are first screened by integer products. Unless `exact`, those are of bytes,
    and about one row in 100,000 gets a centre that is only nearly the nearest.
    """
    if not is_screened(x, centres):
        return nearest(x, centres)
    # The bounds are tightest near the origin, which a mean would let one far centre pull away.
    some = np.sort(centres[:: -(-len(centres) // _CENTRES_FOR_ORIGIN)], axis=0)
    origin = some[len(some) // 2]
    k, width = centres.shape
    rounding = rounding_for(x.shape[1], None if exact else CAREFUL)
    codes = empty_codes(-(-k // 4) * 4, width, rounding)
    encode(centres, np.arange(k, dtype=np.int32), origin, rounding, codes)
    return _screen(x, centres, codes, origin, rounding, empty_codes(LANES, width, rounding))


@kernel
def _screen(
    x: Array, centres: Array, codes: Codes, origin: Array, rounding: Rounding, own: Codes
) -> tuple[Array, Array]:
    """Find each row's nearest centre and squared distance, skipping most by integer bounds.

    x is (n, d) and `centres` (k, d). `codes` are the rounded centres, and `own` is room for `LANES`
    rounded rows.

    A row is measured against its centre of least bound, and then against any whose bound is less
    than that distance.
    """
    n, d = x.shape
    k = len(centres)
    in_bytes = rounding.in_bytes
    labels = np.zeros(n, np.int32)
    squared = np.empty(n, np.float32)
    panel = aligned(own.words.shape[1] * LANES)
    bounds = aligned(_STRETCH * LANES)
    best = aligned(LANES)
    found = aligned(2 * LANES)
    rows = np.empty(LANES, np.int32)
    for start in range(0, n, LANES):
        count = min(LANES, n - start)
        for i in range(LANES):
            rows[i] = start + i
            best[i] = np.inf
        encode(x, rows[:count], origin, rounding, own)
        fill_code_panel(own, 0, in_bytes, panel)
        for first in range(0, k, _STRETCH):
            size = min(_STRETCH, k - first)
            zero = np.intp(0)
            lanes = np.intp(LANES)
            bound_panel(panel, own, zero, codes, first, first + size, in_bytes, bounds, zero, lanes)
            least = splat(np.inf)
            where = splat(0.0)
            for c in range(size):
                bound = load(bounds, c * LANES)
                where = if_less(bound, least, splat(c), where)
                least = if_less(bound, least, bound, least)
            store(found, 0, where)
            store(found, LANES, least)
            for i in range(count):
                if found[LANES + i] < best[i]:
                    c = int(found[i])
                    bounds[c * LANES + i] = np.inf
                    gap = squared_gap(x, (start + i) * d, centres, (first + c) * d, d)
                    if gap < best[i]:
                        best[i] = gap
                        labels[start + i] = first + c
            for c in range(size):
                mask = lanes_less(load(bounds, c * LANES), load(best, 0))
                while mask:
                    i = first_lane(mask)
                    mask &= mask - np.uint64(1)
                    gap = squared_gap(x, (start + i) * d, centres, (first + c) * d, d)
                    if gap < best[i] or (gap == best[i] and first + c < labels[start + i]):
                        best[i] = gap
                        labels[start + i] = first + c
        for i in range(count):
            squared[start + i] = best[i]
    return labels, squared
