"""The loops of k-means. Rows x (n, d) and centres (k, d) are float32, weights w (n,) float64."""

import numpy as np

from swarmcluster.clustering.kernels.distances import (
    aligned,
    distances_to_four,
    fill_panel,
    nearest_in_panel,
)
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel
from swarmcluster.clustering.kernels.simd import CACHE_LINE, LANES, if_less, load, prefetch, store

TRIALS = 4  # candidates for each seed: as many as one sweep of the distance loop takes
_STRETCH = 256  # rows summed at once while looking for a drawn row


@kernel
def assign_and_sum(x: Array, w: Array, centres: Array) -> tuple[Array, Array, float]:
    """Assign rows x (n, d) with weights w (n,) to their nearest centres (k, d), and sum them.

    Returns Σ w x (k, d) and Σ w (k,) by centre, and the error Σ w ‖x − nearest centre‖², as
    float64.
    """
    n, d = x.shape
    sums = np.zeros((len(centres), d))
    mass = np.zeros(len(centres))
    error = 0.0
    panel = aligned(d * LANES)
    found = aligned(2 * LANES)
    for start in range(0, n, LANES):
        stop = min(start + LANES, n)
        fill_panel(x, start, stop, panel, 0)
        nearest_in_panel(panel, centres, found)
        for i in range(stop - start):
            row = np.uintp(start + i)
            label = np.uintp(np.int32(found[i]))
            weight = w[row]
            mass[label] += weight
            error += weight * found[LANES + i]
            for j in range(0, d, CACHE_LINE):
                prefetch(x, (stop + i) * d + j)
            for j in range(d):
                sums[label, j] += weight * x[row, j]
    return sums, mass, error


@inlined
def _weighted_sum(w: Array, values: Array, at: int, start: int, stop: int) -> float:
    """Σ w[i] · values[at + i] for i from `start` up to `stop`."""
    total = 0.0
    for i in range(start, stop):
        total += w[np.uintp(i)] * values[np.uintp(at + i)]
    return total


@inlined
def _draw(w: Array, squared: Array, target: float) -> int:
    """The first row at which the running sum of w·squared, both (n,), passes `target`.

    With a uniform target, that draws a row in proportion to its error.
    """
    start = 0
    while start + _STRETCH < len(w):
        stretch = _weighted_sum(w, squared, 0, start, start + _STRETCH)
        if stretch > target:
            break
        start = start + _STRETCH
        target = target - stretch
    row = start
    for i in range(start, len(w)):
        if w[i] * squared[i] > 0:
            row = i
            target = target - w[i] * squared[i]
            if target < 0:
                break
    return row


@kernel
def greedy_seeds(x: Array, w: Array, squared: Array, draws: Array) -> Array:
    """Pick further seeds among rows x (n, d) by greedy k-means++, and give their numbers.

    There are fewer than asked for if every row has become a seed.

    `squared` (n,) is each row's squared distance to the seeds so far. `draws` (seeds, `TRIALS`) is
    uniform on [0, 1). Of the rows drawn ∝ w·squared, the one that lowers Σ w·squared most is kept.
    """
    n, d = x.shape
    padded = -(-n // LANES) * LANES
    panels = aligned(padded * d)
    least = aligned(padded)
    tried = aligned(TRIALS * padded)
    for start in range(0, n, LANES):
        fill_panel(x, start, min(start + LANES, n), panels, start * d)
    for i in range(padded):
        least[i] = squared[i] if i < n else 0
    seeds = np.empty(len(draws), np.int64)
    drawn = np.empty(TRIALS, np.int64)
    error = _weighted_sum(w, least, 0, 0, n)
    for seed in range(len(draws)):
        if error <= 0:
            return seeds[:seed]
        for trial in range(TRIALS):
            drawn[trial] = _draw(w, least, draws[seed, trial] * error)
        for start in range(0, n, LANES):
            four = distances_to_four(panels, start * d, x, drawn[0], drawn[1], drawn[2], drawn[3])
            old = load(least, start)
            for trial in range(TRIALS):
                store(tried, trial * padded + start, if_less(four[trial], old, four[trial], old))
        best = 0
        error = np.inf
        for trial in range(TRIALS):
            left = _weighted_sum(w, tried, trial * padded, 0, n)
            if left < error:
                best = trial
                error = left
        seeds[seed] = drawn[best]
        for start in range(0, n, LANES):
            store(least, start, load(tried, best * padded + start))
    return seeds
