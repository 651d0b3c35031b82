"""The rows that the report's map will show."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.geometry import Geometry
from swarmcluster.flows.parts import MapSample

# Half of the map's rows are shared out by size and half equally, so that small clusters show.
# Rows that need no embedding cost nothing to draw, so a flat map gets more.
_MAP_ROWS, _FLAT_MAP_ROWS, _FEWEST_ON_MAP = 1400, 5000, 8
_MAP_DIMENSIONS = 32


def map_sample(geometry: Geometry, in_units: Array | None, seed: int) -> MapSample:
    """Some rows of every cluster: in the user's own one or two columns, or principal components."""
    sample, sizes = geometry.sample, geometry.counts.sizes
    budget = _FLAT_MAP_ROWS if sample.x.shape[1] <= 2 else _MAP_ROWS
    quota = budget / 2 * (sizes / sizes.sum() + 1 / np.count_nonzero(sizes))
    shown = sample.ranks() < quota.clip(_FEWEST_ON_MAP)[sample.labels]
    x, labels = sample.x[shown], sample.labels[shown]
    plain = in_units is not None and _only_rescaled(in_units[shown], x)
    if in_units is not None and plain:
        x = in_units[shown]
    elif x.shape[1] > 2:
        x = x - x.mean(axis=0)
        x = x @ randomized_svd(x, _MAP_DIMENSIONS, n_iter=1, random_state=seed)[2].T
    return MapSample(points=x, labels=np.where(labels < len(sizes) - 1, labels, -1), plain=plain)


def _only_rescaled(original: Array, prepared: Array) -> bool:
    """Whether a plot of the original columns shows the rows as the method saw them."""
    if original.shape != prepared.shape or original.shape[1] > 2:
        return False
    a, b = (safe_divide(x - x.min(axis=0), np.ptp(x, axis=0)) for x in (original, prepared))
    return np.allclose(a, b, atol=0.01)
