"""Choose a distance within which rows hardly ever lie by chance."""

import numpy as np

from swarmcluster.clustering.core.passes import sample_rows
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.lists import empty_lists
from swarmcluster.clustering.kernels.pairs import compare_within, make_scratch
from swarmcluster.clustering.neighbors.partitions import merge_equal_rows, partition_rows

_SAMPLE = 4096  # so few that most rows have no near copy among them
_NEAR, _FAR = 5, 10  # the ranks of the neighbours that are measured
_CHANCE = 1e-4  # of a row having another within the radius, if it has no copy
_SHARE = 0.2  # of the spacing. In many dimensions, chance alone would allow nearly all of it.


def cautious_radius(rows: Rows, seed: int, densest: float) -> float:
    """A radius that is small beside the spacing of the rows, in the `densest` share of them.

    The number of rows within r of a row grows as r to the power of their dimension. Both that and
    the spacing are measured on a sample. Too few rows to measure give 0.
    """
    x, w = sample_rows(rows, min(_SAMPLE, partition_rows(rows.width)), seed)
    x = merge_equal_rows(x, w)[0]
    if len(x) <= 2 * _FAR:
        return 0.0
    near, far = _neighbour_distances(x)[:, [_NEAR - 1, _FAR - 1]].T
    spacing = float(np.quantile(near, densest))
    if not spacing > 0:
        return 0.0
    # Chosen by the far neighbour, since choosing by the near one would inflate their ratio.
    is_dense = (far <= max(np.quantile(far, 2 * densest), np.sort(far)[2 * _FAR])) & (near > 0)
    ratios = far[is_dense] / near[is_dense]
    if not len(ratios):
        return 0.0
    inverse_dimension = np.mean(np.log(ratios)) / np.log(_FAR / _NEAR)
    within_spacing = _NEAR * len(rows) / len(w)
    return spacing * min(float((_CHANCE / within_spacing) ** inverse_dimension), _SHARE)


def _neighbour_distances(x: Array) -> Array:
    """The distances from each row to its nearest others, rising."""
    lists = empty_lists(len(x), _FAR)
    rows = np.arange(len(x), dtype=np.int32)
    compare_within(x, rows, np.median(x[::16], axis=0), lists, make_scratch(x.shape[1]))
    return np.sqrt(lists.best[:, :_FAR], dtype=np.float64)
