"""Keep a column's long tail, and its stray values, from deciding the clusters."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array

# An amount has a long tail if its skewness is over the first, and its 99th percentile is the second
# times its median. A half-normal column has 1.0 and 3.8, and an exponential one 2.0 and 6.6.
_SKEWED = 1.5
_LONG_TAIL = 4.5

_REFUNDS = 0.05  # the share of an amount's values that may be negative
_TRIMMED = 0.025  # of each end, when a column's usual spread is measured
FENCE = 4.0
"""Standard deviations from the mean. One normal value in 16,000 lies beyond."""
ROOM = 2.0
"""Values beyond a fence keep their order, within so many more standard deviations."""


def cofactor_of(values: Array) -> float:
    """The c for which arcsinh(x / c) evens out a long-tailed column; 0 if it has no such tail.

    It is the lower quartile of the positive values, so that most are compared by their ratios,
    but the smallest do not make a new tail.
    """
    positive = values[values > 0]
    if len(positive) < 2 or np.mean(values < 0) > _REFUNDS:
        return 0.0
    quartile, median, top = np.quantile(positive, [0.25, 0.5, 0.99], method="lower")
    bulk = np.clip(values, np.quantile(values, 0.01), top) / top  # a few strays are no tail
    skewness = np.mean((bulk - bulk.mean()) ** 3) / (bulk.std() ** 3 or 1)
    # A far group makes a column skewed too, but leaves a gap that a tail does not.
    logs = np.log(np.sort(positive[(positive >= median) & (positive <= top)]))
    is_tail = top > _LONG_TAIL * median and np.diff(logs).max() < np.ptp(logs) / 2
    return float(quartile) if skewness > _SKEWED and is_tail else 0.0


def usual_spread(values: Array) -> tuple[float, float]:
    """The mean and standard deviation of finite values, after clipping 2.5% at each end."""
    if not len(values):
        return 0.0, 0.0
    low = np.quantile(values, _TRIMMED, method="higher")
    high = np.quantile(values, 1 - _TRIMMED, method="lower")
    bulk = values.clip(low, high)
    return float(bulk.mean()), float(bulk.std())


def pull_in(x: Array, fences: Array) -> Array:
    """Soften outliers in rows (n, d): move each value beyond a column's fence towards it.

    `fences` (3, d) holds each column's low and high fence, and the room r beyond them. An excess e
    becomes e · r / (|e| + r).
    """
    low, high, room = fences
    inside = x.clip(low, high)
    excess = x - inside
    return np.asarray(inside + excess * (room / (np.abs(excess) + room)))
