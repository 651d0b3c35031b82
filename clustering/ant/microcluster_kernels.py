"""The loops that find a row's nearest micro-clusters, and count their votes."""

import numpy as np

from swarmcluster.clustering.kernels.distances import aligned, distances_from, fill_panel, nearest
from swarmcluster.clustering.kernels.jit import Array, kernel
from swarmcluster.clustering.kernels.simd import LANES, if_less, load, splat, store


@kernel
def nearest_within(x: Array, rows: Array, centres: Array, starts: Array) -> tuple[Array, Array]:
    """Each row's nearest centre in its own region, and the squared distance: both (n,).

    Region r has x[rows[r] : rows[r + 1]] and centres[starts[r] : starts[r + 1]].
    """
    labels, squared = np.empty(len(x), np.int32), np.empty(len(x), np.float32)
    for r in range(len(rows) - 1):
        found, distances = nearest(x[rows[r] : rows[r + 1]], centres[starts[r] : starts[r + 1]])
        for i in range(len(found)):
            labels[rows[r] + i], squared[rows[r] + i] = starts[r] + found[i], distances[i]
    return labels, squared


@kernel
def nearest_few(x: Array, centres: Array, count: int) -> tuple[Array, Array]:
    """Each row's `count` nearest centres and their squared distances, (n, count), nearest first.

    Where there are fewer centres, the rest are centre 0 at infinity.
    """
    n, d = x.shape
    found, squared = np.empty((n, count), np.int32), np.empty((n, count), np.float32)
    panel, least, where = aligned(d * LANES), aligned(count * LANES), aligned(count * LANES)
    for start in range(0, n, LANES):
        stop = min(start + LANES, n)
        fill_panel(x, start, stop, panel, 0)
        for at in range(0, count * LANES, LANES):
            store(least, at, splat(np.inf))
            store(where, at, splat(0.0))
        for first in range(0, len(centres), 4):
            four = distances_from(panel, 0, centres, first)
            for i in range(min(4, len(centres) - first)):
                distance, centre = four[i], splat(first + i)
                for at in range(0, count * LANES, LANES):  # an insertion sort in every lane
                    held, holder = load(least, at), load(where, at)
                    store(least, at, if_less(distance, held, distance, held))
                    store(where, at, if_less(distance, held, centre, holder))
                    centre = if_less(distance, held, holder, centre)
                    distance = if_less(distance, held, held, distance)
        for i in range(stop - start):
            for rank in range(count):
                found[start + i, rank] = where[rank * LANES + i]
                squared[start + i, rank] = least[rank * LANES + i]
    return found, squared


@kernel
def weighted_vote(labels: Array, squared: Array) -> Array:
    """For each row of (n, voters), the label with the most Σ 1/squared; the earliest if tied."""
    winners = np.empty(len(labels), np.int32)
    for i in range(len(labels)):
        most = -1.0
        for label in labels[i]:
            total = 0.0
            for j in range(labels.shape[1]):
                total += (labels[i, j] == label) / (squared[i, j] + 1e-100)
            if total > most:
                most, winners[i] = total, label
    return winners
