"""The loops of fuzzy c-means. Rows x (n, d) and centres (k, d) are float32, weights float64.

Memberships are u_c = r_c / Σ r, with r_c = (least squared distance / that to c)^(1/(m − 1)). Every
r lies in [0, 1], so nothing overflows however near m is to 1. They exist for one tile of rows at a
time, as (k, `TILE`) with three spare rows, since the loops take four clusters at once.
"""

import numpy as np

from swarmcluster.clustering.kernels.distances import aligned, distances_from, fill_panel
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel
from swarmcluster.clustering.kernels.simd import (
    CACHE_LINE,
    LANES,
    Vector,
    fma,
    if_less,
    load,
    power,
    prefetch,
    splat,
    store,
    sum_lanes,
)

TILE = 256  # rows summed in float32 before they join the float64 sums; a multiple of any `LANES`
_TINY = 1e-37  # added to squared distances, so that a row on a centre belongs to it wholly


@inlined
def _distances(panels: Array, panel: int, centres: Array, tile: Array, at: int) -> Vector:
    """Write the squared distances from a panel's rows to all centres (k, d) into `tile`.

    They go to its columns from `at` on. Returns each row's least, as a vector.
    """
    least = splat(np.inf)
    for first in range(0, len(centres), 4):
        four = distances_from(panels, panel, centres, first)
        for i in range(4):
            squared = four[i] + splat(_TINY)
            store(tile, (first + i) * TILE + at, squared)
            least = if_less(squared, least, squared, least)
    return least


@inlined
def _add_products(tile: Array, panels: Array, sums: Array) -> None:
    """Add weighted rows to each cluster's sum: sums (k, d) += tile (k, `TILE`) · rows.

    The `TILE` rows are held in `panels`.
    """
    k, d = sums.shape
    for first in range(0, k, 4):
        for j in range(d):
            a = b = c = e = splat(0.0)
            for at in range(0, TILE, LANES):
                feature = load(panels, at * d + j * LANES)
                column = first * TILE + at
                a = fma(load(tile, column), feature, a)
                b = fma(load(tile, column + TILE), feature, b)
                c = fma(load(tile, column + 2 * TILE), feature, c)
                e = fma(load(tile, column + 3 * TILE), feature, e)
            four = (sum_lanes(a), sum_lanes(b), sum_lanes(c), sum_lanes(e))
            for i in range(4):
                if first + i < k:
                    sums[np.uintp(first + i), np.uintp(j)] += four[i]


@kernel
def fuzzy_sums(x: Array, w: Array, centres: Array, m: float) -> tuple[Array, Array, float, float]:
    """Sum rows x (n, d) with weights w (n,) by their fuzzy memberships u in k centres.

    Returns Σ w uᵐ x (k, d), Σ w uᵐ (k,), the objective Σ w uᵐ ‖x − c‖², and Σ w u², all float64.
    """
    n, d = x.shape
    k = len(centres)
    sums = np.zeros((k, d))
    mass = np.zeros(k)
    objective = 0.0
    squared_memberships = 0.0
    panels = aligned(d * TILE)
    weights = aligned(TILE)
    tile = aligned((k + 3) * TILE)
    exponent = splat(1 / (m - 1))
    one = splat(1.0)
    unit = 1e-300  # weights are taken in units of the heaviest, which float32 can hold
    for i in range(n):
        unit = max(unit, w[i])
    for start in range(0, n, TILE):
        rows = x[start : start + TILE]
        count = min(TILE, n - start)
        for i in range(count):
            weights[i] = w[np.uintp(start + i)] / unit
        if count < TILE:  # copies of the last row, without weight, fill the tile
            rows = np.empty((TILE, d), np.float32)
            for i in range(TILE):
                weights[i] = weights[i] if i < count else 0
                for j in range(d):
                    rows[i, j] = x[min(start + i, n - 1), j]
        for at in range(0, TILE, LANES):
            fill_panel(rows, at, at + LANES, panels, at * d)
            least = _distances(panels, at * d, centres, tile, at)
            for ahead in range(0, d * LANES, CACHE_LINE):
                prefetch(x, (start + TILE + at) * d + ahead)
            total = squares = splat(0.0)
            for c in range(k):
                ratio = least / load(tile, c * TILE + at)
                r = ratio if m == 2 else power(ratio, exponent)
                total = total + r
                squares = fma(r, r, squares)
                store(tile, c * TILE + at, r * ratio)  # which is rᵐ
            top = one / total
            weight = load(weights, at)
            scale = weight * (top * top if m == 2 else power(top, splat(m)))
            for c in range(k):
                share = load(tile, c * TILE + at) * scale
                store(tile, c * TILE + at, share)
                mass[c] += sum_lanes(share)
            objective += sum_lanes(scale * least * total)
            squared_memberships += sum_lanes(weight * squares * top * top)
        _add_products(tile, panels, sums)
    for c in range(k):
        mass[c] *= unit
        for j in range(d):
            sums[c, j] *= unit
    return sums, mass, objective * unit, squared_memberships * unit


@kernel
def top_memberships(x: Array, centres: Array, m: float, count: int) -> tuple[Array, Array, Array]:
    """Each row's `count` nearest clusters and its fuzzy memberships in them, both (n, count).

    Also returns its squared distance to the nearest centre, (n,). x is (n, d) and `centres` (k, d).
    """
    n, d = x.shape
    k = len(centres)
    clusters = np.empty((n, count), np.int32)
    shares = np.empty((n, count), np.float32)
    squared = np.empty(n, np.float32)
    panel = aligned(d * LANES)
    tile = aligned((k + 3) * TILE)
    found = aligned(3 * LANES)
    exponent = splat(1 / (m - 1))
    for start in range(0, n, LANES):
        stop = min(start + LANES, n)
        fill_panel(x, start, stop, panel, 0)
        least = _distances(panel, 0, centres, tile, 0)
        total = splat(0.0)
        store(found, 2 * LANES, least - splat(_TINY))
        for c in range(k):
            total = total + power(least / load(tile, c * TILE), exponent)
        for rank in range(count):
            next_least = splat(np.inf)
            where = splat(0.0)
            for c in range(k):
                to_c = load(tile, c * TILE)
                where = if_less(to_c, next_least, splat(c), where)
                next_least = if_less(to_c, next_least, to_c, next_least)
            store(found, 0, where)
            store(found, LANES, power(least / next_least, exponent) / total)
            for i in range(stop - start):
                clusters[start + i, rank] = found[i]
                shares[start + i, rank] = found[LANES + i]
                tile[int(found[i]) * TILE + i] = np.inf
        for i in range(stop - start):
            squared[start + i] = found[2 * LANES + i]
    return clusters, shares, squared
