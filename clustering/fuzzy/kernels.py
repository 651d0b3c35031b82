"""The loops of fuzzy c-means. Rows x (n, d) and centres (k, d) are float32, weights float64.

Memberships are u_c = r_c / Σ r, with r_c = (least squared distance / that to c)^(1/(m − 1)). Every
r lies in [0, 1], so nothing overflows however near m is to 1. They exist for one tile of rows at a
time, as (k, `TILE`).
"""

import numpy as np

from swarmcluster.clustering.core.distance_kernels import aligned, distances_from, fill_panel
from swarmcluster.clustering.core.jit import Array, inlined, kernel
from swarmcluster.clustering.core.simd import (
    LANES,
    Vector,
    fma,
    if_less,
    load,
    power,
    splat,
    store,
)

TILE = 256  # rows summed in float32 before they join the float64 sums; a multiple of any `LANES`
_TINY = 1e-37  # added to squared distances, so that a row on a centre belongs to it wholly


@inlined
def _distances(panel: Array, centres: Array, tile: Array, at: int) -> Vector:
    """Write the panel's squared distances to columns `at` on of the tile, and return the least."""
    least = splat(np.inf)
    for first in range(0, len(centres), 4):
        four = distances_from(panel, 0, centres, first)
        for i in range(4):
            squared = four[i] + splat(_TINY)
            store(tile, (first + i) * TILE + at, squared)
            least = if_less(squared, least, squared, least)
    return least


@kernel
def fuzzy_sums(x: Array, w: Array, centres: Array, m: float) -> tuple[Array, Array, float, float]:
    """Σ w uᵐ x (k, d), Σ w uᵐ (k,), the objective Σ w uᵐ ‖x − c‖², and Σ w u². All float64."""
    (n, d), k = x.shape, len(centres)
    sums, mass, objective, sharpness = np.zeros((k, d)), np.zeros(k), 0.0, 0.0
    panel, by_row = aligned(d * LANES), aligned(3 * TILE)
    tile = aligned((k + 3) * TILE).reshape(k + 3, TILE)[:k]  # the distance loop may write 3 more
    tile_sums, padded = np.empty((k, d), np.float32), np.zeros((TILE, d), np.float32)
    exponent, one = splat(1 / (m - 1)), splat(1.0)
    for start in range(0, n, TILE):
        count = min(TILE, n - start)
        rows = x[start : start + TILE]
        if count < TILE:
            for i in range(TILE):
                for j in range(d):
                    padded[i, j] = rows[min(i, count - 1), j]
            rows = padded
        for i in range(count):
            by_row[i] = w[np.uintp(start + i)]
        for i in range(count, TILE):
            by_row[i] = 0
        for at in range(0, TILE, LANES):
            fill_panel(rows, at, at + LANES, panel, 0)
            least = _distances(panel, centres, tile, at)
            total = squares = splat(0.0)
            for c in range(k):
                ratio = least / load(tile, c * TILE + at)
                r = ratio if m == 2 else power(ratio, exponent)
                total, squares = total + r, fma(r, r, squares)
                store(tile, c * TILE + at, r * ratio)  # which is rᵐ
            top = one / total
            scale = load(by_row, at) * (top * top if m == 2 else power(top, splat(m)))
            for c in range(k):
                store(tile, c * TILE + at, load(tile, c * TILE + at) * scale)
            store(by_row, TILE + at, least * total)
            store(by_row, 2 * TILE + at, load(by_row, at) * squares * top * top)
            store(by_row, at, scale)
        np.dot(tile, rows, tile_sums)
        for c in range(k):
            held = np.float32(0)
            for i in range(TILE):
                held += tile[c, i]
            mass[c] += held
            for j in range(d):
                sums[c, j] += tile_sums[c, j]
        for i in range(TILE):
            objective += np.float64(by_row[i]) * by_row[TILE + i]
            sharpness += by_row[2 * TILE + i]
    return sums, mass, objective, sharpness


@kernel
def top_memberships(x: Array, centres: Array, m: float, count: int) -> tuple[Array, Array, Array]:
    """Each row's nearest clusters and memberships, (n, count); its least distance², (n,)."""
    (n, d), k = x.shape, len(centres)
    clusters, shares = np.empty((n, count), np.int32), np.empty((n, count), np.float32)
    squared = np.empty(n, np.float32)
    panel, tile, found = aligned(d * LANES), aligned((k + 3) * TILE), aligned(3 * LANES)
    exponent = splat(1 / (m - 1))
    for start in range(0, n, LANES):
        stop = min(start + LANES, n)
        fill_panel(x, start, stop, panel, 0)
        least, total = _distances(panel, centres, tile, 0), splat(0.0)
        store(found, 2 * LANES, least - splat(_TINY))
        for c in range(k):
            total = total + power(least / load(tile, c * TILE), exponent)
        for rank in range(count):
            next_least, where = splat(np.inf), splat(0.0)
            for c in range(k):
                to_c = load(tile, c * TILE)
                where = if_less(to_c, next_least, splat(c), where)
                next_least = if_less(to_c, next_least, to_c, next_least)
            store(found, 0, where)
            store(found, LANES, power(least / next_least, exponent) / total)
            for i in range(stop - start):
                clusters[start + i, rank], shares[start + i, rank] = found[i], found[LANES + i]
                tile[int(found[i]) * TILE + i] = np.inf
        for i in range(stop - start):
            squared[start + i] = found[2 * LANES + i]
    return clusters, shares, squared
