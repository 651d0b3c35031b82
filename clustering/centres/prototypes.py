"""Fill a row's gaps from the rows that are most like it.

A column's overall median may lie between the groups, and the rows filled with it would then form
a group of their own.
"""

import numpy as np

from swarmcluster.clustering.centres.kmeans import as_centres, kmeans
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array

_MOST_PROTOTYPES = 64
_MOST_VALUES = 2**18
_ROWS_EACH = 8
_FEWEST_ROWS = 3  # the median of fewer would be someone's own row


def prototypes(x: Array, coordinates: Array, seed: int) -> Array:
    """Cluster rows x by their `coordinates` into small groups, and give each one's median.

    The result is (groups, d). It serves to fill the gaps of other rows.
    """
    count = min(_MOST_PROTOTYPES, len(x) // _ROWS_EACH, _MOST_VALUES // x.shape[1])
    points = coordinates - coordinates.mean(axis=0)
    points = as_centres(points / (np.abs(points).max() or 1))
    if count < 2:
        return np.median(x, axis=0, keepdims=True)
    centres = kmeans(points, np.ones(len(x)), count, block_rng(seed), max_iter=5).centres
    labels = nearest(points, centres)[0]
    groups = np.flatnonzero(np.bincount(labels) >= _FEWEST_ROWS)
    return np.array([np.quantile(x[labels == c], 0.5, axis=0, method="lower") for c in groups])


def most_alike(rows: Array, candidates: Array) -> Array:
    """For each of the rows (n, d), the number of the nearest candidate (m, d), ignoring gaps."""
    known = np.isfinite(rows)
    middle = candidates.mean(axis=0)
    rows = np.where(known, rows - middle, 0)
    candidates = candidates - middle
    return np.asarray((known @ candidates.T**2 - 2 * rows @ candidates.T).argmin(axis=1))
