"""Divide the nodes into *height levels*, numbered from the highest down."""

import numpy as np

from swarmcluster.clustering.ant.graph.sets import bincount
from swarmcluster.clustering.kernels.jit import Array

_PERCENTILES = 100
_QUANTILE_SAMPLE = 2**18  # nodes; more would not move a percentile


def shaved_shares(levels: Array, weights: Array, n_levels: int) -> Array:
    """For each level of density, the share of the nodes' weight that is at sparser levels."""
    present = np.cumsum(bincount(levels, weights, n_levels))
    return 1 - present / present[-1]  # type: ignore[no-any-return]


def shaving_levels(heights: Array, weights: Array) -> tuple[Array, Array]:
    """Divide nodes into up to 100 levels by the weighted percentiles of their heights.

    Returns the falling thresholds, and each node's level, where 0 is the highest.
    """
    step = -(-len(heights) // _QUANTILE_SAMPLE)
    order = np.argsort(heights[::step])
    below = np.cumsum(weights[::step][order], dtype=np.float64)
    at = np.searchsorted(below, below[-1] * np.arange(1, _PERCENTILES) / _PERCENTILES)
    thresholds = np.unique(heights[::step][order[at]])[::-1]
    return thresholds, level_of(heights, thresholds)


def level_of(heights: Array, thresholds: Array) -> Array:
    """Each height's level, as int16: how many of the falling thresholds lie above it."""
    parts = np.array_split(heights, -(-len(heights) // _QUANTILE_SAMPLE))
    return np.concatenate([np.searchsorted(-thresholds, -part).astype(np.int16) for part in parts])


def height_profile(labels: Array, k: int, levels: Array, n_levels: int, weights: Array) -> Array:
    """The weight of each of the first k labels at or above each height level: (k, levels)."""
    cells = np.where(labels < 0, k, labels.clip(max=k)) * np.int32(n_levels) + levels
    return bincount(cells, weights, (k + 1) * n_levels).reshape(k + 1, -1)[:k].cumsum(axis=1)
