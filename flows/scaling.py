"""Whether columns are in different units, and what puts them on one scale."""

import numpy as np

from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows

# A column with a fifth of another's spread adds 4% as much to a squared distance, so it has no say.
_UNEQUAL = 5.0
# Among so many columns on one scale, the quiet ones are more of the same, like a picture's margins,
# and scaling them up would only amplify noise.
_MANY_ALIKE = 16
_NORMAL_IQR = 1.349


def units_differ(sample: Array, weights: Array, metric: str) -> bool:
    """Whether some columns would have no say merely because of the units that they are in."""
    x = sample[:, sample.min(axis=0) < sample.max(axis=0)].astype(np.float64)
    if x.shape[1] < 2:
        return False
    if metric == "cosine":
        # Only directions count, so the answer must not change when rows are rescaled. A cloud of
        # directions may well lie near one axis, so the evidence must be far stronger.
        unit = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), np.finfo(float).tiny)
        return _unequal(np.sqrt(np.average(unit**2, 0, weights)), _UNEQUAL**2)
    if np.ptp(x.min(axis=0)) == np.ptp(x.max(axis=0)) == 0:
        return False  # one instrument's range, such as 0 and 1, or marks from 1 to 5
    deviations = np.sqrt(np.average((x - np.average(x, 0, weights)) ** 2, 0, weights))
    # Clusters that lie far apart along one column widen it too, but leave most of its range empty.
    return _unequal(deviations, _UNEQUAL) and _unequal(_occupied_lengths(x), _UNEQUAL)


def _unequal(spreads: Array, factor: float) -> bool:
    alike = int((spreads * factor >= spreads.max()).sum())
    return alike < len(spreads) and (alike < _MANY_ALIKE or 2 * alike < len(spreads))


def _occupied_lengths(x: Array) -> Array:
    """Each column's range, were all gaps between neighbouring values as wide as the median one."""
    gaps = (np.diff(np.unique(column)) for column in x.T)
    return np.array([len(one) * np.median(one) for one in gaps])


def standard(rows: Rows, sample: Array) -> tuple[Array, Array]:
    """Each column's weighted mean and standard deviation over all rows; 1 if it is constant."""
    shift = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    mass, sums, squares = reduce_blocks("measuring columns", rows, _moments, shift)
    deviations = np.sqrt(np.maximum(squares / mass - (sums / mass) ** 2, 0))
    return shift + sums / mass, np.where(deviations > 0, deviations, 1.0)


def _moments(block: Block, shift: Array) -> tuple[float, Array, Array]:
    centred = block.x - shift
    return block.w.sum(), block.w @ centred, block.w @ np.square(centred, out=centred)


def robust(rows: Rows, sample: Array, weights: Array) -> tuple[Array, Array]:
    """The sample's medians, and its interquartile ranges in units of a normal deviation.

    A column that is mostly one value has no such range, and takes its standard deviation.
    """
    low, middle, high = np.quantile(
        sample.astype(np.float64), [0.25, 0.5, 0.75], axis=0, weights=weights, method="inverted_cdf"
    )
    spreads = (high - low) / _NORMAL_IQR
    return middle, spreads if spreads.all() else np.where(
        spreads, spreads, standard(rows, sample)[1]
    )
