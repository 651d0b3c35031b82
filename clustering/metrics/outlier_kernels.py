"""The loops of the outlier score: the nearest of some sparse rows, and the score's ratio."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel

_ROUNDING = 1e-12  # of a squared distance from dot products, as a share of the squared length
_SAME = 1e-3  # a row within this share of a reference row's spacing is that row


@kernel
def sparse_nearest(
    x: tuple[Array, Array, Array], columns: tuple[Array, Array, Array], norms: Array, count: int
) -> tuple[Array, Array]:
    """Each sparse row's `count` nearest points and their squared distances: (n, count), rising.

    x is the `indptr`, `indices` and `data` of n rows as CSR, and `columns` those of m points as
    CSC. `norms` (m,) are the points' squared lengths. Past m, the lists have −1 at infinity.
    """
    row_starts, terms, values = x
    term_starts, points, weights = columns
    n = len(row_starts) - 1
    ids = np.full((n, count), -1, np.int32)
    best = np.full((n, count), np.inf, np.float32)
    sums = np.empty(len(norms))
    for i in range(n):
        for point in range(len(norms)):
            sums[point] = norms[point]
        own = 0.0
        for at in range(row_starts[i], row_starts[i + 1]):
            value = np.float64(values[at])
            own += value * value
            for entry in range(term_starts[terms[at]], term_starts[terms[at] + 1]):
                sums[np.uintp(points[np.uintp(entry)])] -= 2 * value * weights[np.uintp(entry)]
        last = np.inf
        for point in range(len(norms)):
            if sums[point] >= last:
                continue
            squared = sums[point] + own
            squared = np.float32(squared if squared > _ROUNDING * own else 0)
            place = count
            while place > 0 and squared < best[i, place - 1]:
                place -= 1
            for later in range(count - 1, place, -1):
                best[i, later] = best[i, later - 1]
                ids[i, later] = ids[i, later - 1]
            if place < count:
                best[i, place] = squared
                ids[i, place] = point
                last = best[i, count - 1] - own
    return ids, best


@kernel
def distance_ratios(ids: Array, squared: Array, counts: Array, spacings: Array) -> Array:
    """Σ distance / Σ spacing over each row's k nearest others: float64 (n,); 0 if there are none.

    `ids` and `squared` (n, k + 1) are the rows' nearest points, rising. A point stands for
    `counts` (m,) equal rows, with the `spacings` (m,). One that equals the row is the row.
    """
    ratios = np.zeros(len(ids))
    for i in range(len(ids)):
        left = ids.shape[1] - 1
        distances = 0.0
        usual = 0.0
        for j in range(ids.shape[1]):
            point = ids[i, j]
            if point < 0:
                break
            distance = np.sqrt(squared[i, j])
            is_itself = j == 0 and distance <= _SAME * spacings[point]
            taken = min(counts[point] - is_itself, left)
            left -= taken
            distances += taken * distance
            usual += taken * spacings[point]
        if usual > 0:
            ratios[i] = distances / usual
    return ratios
