"""Detect columns that are in different units, and find each column's centre and scale."""

import numpy as np

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.tails import FENCE, usual_spread

# A column with a fifth of another's spread adds a negligible 4% as much to a squared distance.
_UNEQUAL = 5.0
# If so many columns share one scale, those of low variance are in the same unit, like a picture's
# margins, and scaling them up would only amplify noise.
MANY_ALIKE = 16
# A wide gap is a visible share of the range, and far more than the usual step between values.
_WIDE_GAP_SHARE = 0.05
_WIDE_GAP_STEPS = 10

_NORMAL_IQR = 1.349


def share_a_unit(sample: Array, weights: Array, metric: str = "euclidean") -> bool:
    """Whether the columns of a sample (n, d) are on like scales, and so need no scaling.

    Missing and stray values do not count.
    """
    known = np.isfinite(sample)
    if known.all() and not _units_differ(sample, weights, metric):
        return True
    if metric == "cosine":
        return False
    columns = (
        column[its].astype(np.float64) for column, its in zip(sample.T, known.T, strict=True)
    )
    middle, sd = np.transpose([*map(usual_spread, columns)])
    reach = np.where(sd > 0, FENCE * sd, np.inf)
    clipped = np.where(known, sample, middle).clip(middle - reach, middle + reach)
    return not _units_differ(clipped, weights, metric)


def _units_differ(sample: Array, weights: Array, metric: str) -> bool:
    """Whether some columns of a finite sample spread so much less that their unit must differ."""
    x = sample[:, sample.min(axis=0) < sample.max(axis=0)].astype(np.float64)
    if x.shape[1] < 2:
        return False
    if metric == "cosine":
        # Only directions count, so the answer must not change when rows are rescaled. A cloud of
        # directions may well lie near one axis, so the evidence must be far stronger.
        unit = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), np.finfo(float).tiny)
        return _unequal(np.sqrt(np.average(unit**2, 0, weights)), _UNEQUAL**2)
    if 2 * np.ptp(x, axis=0).min() >= np.ptp(x):
        return False  # all span one range, such as 0 to 1 or marks from 1 to 5, however rarely
    deviations = np.sqrt(np.average((x - np.average(x, 0, weights)) ** 2, 0, weights))
    if not _unequal(deviations, _UNEQUAL):
        return False
    # Clusters that lie far apart along one column widen it too, but that is no matter of units.
    return _unequal(np.array([_within_gaps(column) for column in x.T]), _UNEQUAL)


def _unequal(spreads: Array, factor: float) -> bool:
    """Whether some spreads are over `factor` times below the largest, and few are like it."""
    alike = int((spreads * factor >= spreads.max()).sum())
    return alike < len(spreads) and (alike < MANY_ALIKE or 2 * alike < len(spreads))


def _within_gaps(column: Array) -> float:
    """The pooled standard deviation of a column's values, in groups split at its wide gaps."""
    ordered = np.sort(column)
    gaps = np.diff(ordered)
    wide = gaps > max(_WIDE_GAP_SHARE * gaps.sum(), _WIDE_GAP_STEPS * np.median(gaps[gaps > 0]))
    stretches = np.split(ordered, np.flatnonzero(wide) + 1)
    return float(np.sqrt(sum(len(one) * one.var() for one in stretches) / len(column)))


def standard(rows: Rows, sample: Array) -> tuple[Array, Array]:
    """Each column's weighted mean and standard deviation over all rows, in one pass.

    A constant column's deviation is given as 1.
    """
    shift = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    mass, sums, squares = reduce_blocks("measuring columns", rows, _moments, shift)
    deviations = np.sqrt(np.maximum(squares / mass - (sums / mass) ** 2, 0))
    return shift + sums / mass, np.where(deviations > 0, deviations, 1.0)


def _moments(block: Block, shift: Array) -> tuple[float, Array, Array]:
    """A block's total weight, and each column's weighted sum and sum of squares about `shift`."""
    centred = block.x - shift
    return block.w.sum(), block.w @ centred, block.w @ np.square(centred, out=centred)


def robust(rows: Rows, sample: Array, weights: Array) -> tuple[Array, Array]:
    """Each column's median in the sample, and its interquartile range as a normal deviation.

    A column that is mostly one value has no such range, and takes its standard deviation.
    """
    low, middle, high = np.quantile(
        sample.astype(np.float64), [0.25, 0.5, 0.75], axis=0, weights=weights, method="inverted_cdf"
    )
    spreads = (high - low) / _NORMAL_IQR
    if not spreads.all():
        spreads = np.where(spreads, spreads, standard(rows, sample)[1])
    return middle, spreads
