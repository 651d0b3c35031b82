"""Sorting and summing rows by an integer key."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel


@kernel
def group(keys: Array, n_groups: int) -> tuple[Array, Array, Array]:
    """A stable counting sort of int32 keys (n,): the order (n,), its inverse, and group starts."""
    starts = np.zeros(n_groups + 2, np.int64)
    for key in keys:
        starts[key + 2] += 1
    for g in range(n_groups):
        starts[g + 2] += starts[g + 1]
    order = np.empty(len(keys), np.int32)
    places = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        place = starts[keys[i] + 1]
        starts[keys[i] + 1] += 1
        order[place] = i
        places[i] = place
    return order, places, starts[:-1]


@kernel
def add_by_label(x: Array, w: Array, labels: Array, sums: Array, mass: Array) -> None:
    """Add each weighted row of x (n, d) to its label's `sums` (k, d) and `mass` (k,).

    Those are float64. Negative labels are skipped.
    """
    for i in range(len(x)):
        label = labels[i]
        weight = w[i]
        if label >= 0:
            mass[label] += weight
            for j in range(x.shape[1]):
                sums[np.uintp(label), j] += weight * x[i, j]


def sums_by_label(x: Array, w: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """Sum weighted rows x (n, d) by label: float64 Σ w x (k, d), and Σ w (k,).

    Negative labels are skipped.
    """
    sums = np.zeros((k, x.shape[1]))
    mass = np.zeros(k)
    add_by_label(x, w, labels, sums, mass)
    return sums, mass
