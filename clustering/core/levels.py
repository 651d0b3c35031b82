"""Three nested levels of clusters: coarse ones, a model's own, and fine ones."""

import math
from typing import Any

import numpy as np

from swarmcluster.clustering.kernels.jit import Array

COARSE = "cluster_coarse"
FINE = "cluster_fine"
_DOZEN = 12  # families that a reader takes in at a glance


def coarse_counts(k: int) -> range:
    """How many coarse clusters may hold k clusters: from √k, towards a dozen. 11 to 14 hold 130."""
    root = math.sqrt(k)
    fewest = min(max(round(root), 2), k)
    most = min(round(np.clip(_DOZEN, 1.2 * root, 2 * root)), k - 1)
    return range(fewest, max(most, fewest) + 1)


def fine_counts(k: int) -> range:
    """How many fine clusters k clusters may be divided into."""
    return range(2 * k, 3 * k + 1)


def clearest_count(gains: Array, counts: range) -> int:
    """The number of clusters, among `counts`, after which one more gains least by comparison.

    `gains[i]` is what going from i + 1 clusters to i + 2 gains. Their ratios shrink as the number
    grows, so they are weighted by it. The result is below `counts` only if the gains end sooner.
    """
    if len(gains) < counts[0] or len(counts) == 1:
        return min(counts[0], len(gains) + 1)
    tried = np.array(counts[: len(gains) - counts[0] + 1])
    gains = np.maximum(gains.astype(np.float64), np.finfo(np.float32).tiny)
    return int(tried[np.argmax(tried * gains[tried - 2] / gains[tried - 1])])


def distinct_levels(outputs: dict[str, Any], parents: tuple[Array, Array] | None) -> Any:
    """Stack the outputs of the levels as columns, coarse to fine, without any that repeats another.

    `parents` are the model's `level_parents`. Dask arrays give a Dask array.
    """
    columns = [outputs["labels"]]
    if parents is not None:
        coarse, labels = parents
        if len(np.unique(coarse)) < len(coarse):
            columns.insert(0, outputs[COARSE])
        if len(np.unique(labels)) < len(labels):
            columns.append(outputs[FINE])
    return np.stack(columns, axis=1)
