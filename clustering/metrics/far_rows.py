"""When a row lies beyond the reach of a model's clusters, so that a refit counts it for none."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array

# The limit lies past nearly every training row by half the width of their distances' upper tail. A
# multiple of the quantile would be too wide in high dimensions, where distances crowd together.
_NEARLY_ALL = 0.999
_MARGIN = 0.5

SAMPLE_ROWS = 200_000
"""So many training distances leave 200 beyond the highest quantile that is taken."""


def far_distance(distances: Array) -> float:
    """The clusters' reach, from a sample of the training rows' distances to the model."""
    middle, high = np.quantile(distances[np.isfinite(distances)], [0.5, _NEARLY_ALL])
    return float(high + _MARGIN * (high - middle))
