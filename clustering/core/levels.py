"""Three nested levels of clusters: coarse ones, a model's own, and fine ones."""

import math
from typing import Any

import numpy as np

from swarmcluster.clustering.kernels.jit import Array

COARSE = "cluster_coarse"
FINE = "cluster_fine"


def coarse_counts(k: int) -> range:
    """How many coarse clusters may hold k clusters: about 1.2 √k, so 11 to 16 hold 130."""
    fewest = min(max(round(math.sqrt(k)), 2), k)
    return range(fewest, max(round(1.4 * math.sqrt(k)), fewest) + 1)


def fine_counts(k: int) -> range:
    """How many fine clusters k clusters may be divided into."""
    return range(2 * k, 3 * k + 1)


def clearest_count(gains: Array, counts: range) -> int:
    """The number of clusters, among `counts`, after which one more gains least by comparison.

    `gains[i]` is what going from i + 1 clusters to i + 2 gains. The result is below `counts` only
    if the gains end sooner.
    """
    if len(gains) < counts[0] or len(counts) == 1:
        return min(counts[0], len(gains) + 1)
    tried = np.array(counts[: len(gains) - counts[0] + 1])
    gains = np.maximum(gains.astype(np.float64), np.finfo(np.float32).tiny)
    return int(tried[np.argmax(gains[tried - 2] / gains[tried - 1])])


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
