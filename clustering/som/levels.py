"""The coarse and the fine clusters of a chain: its clusters joined, and each of them cut again."""

from collections.abc import Callable, Sequence

import numpy as np

from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.clustering.core.levels import clearest_count, coarse_counts, fine_counts
from swarmcluster.clustering.kernels.jit import Array

Cut = Callable[[Array, Array, Sequence[int]], list[Array]]
"""One of `CUTS`."""

_MOST_PARTS = 12  # of one cluster, which bounds the time of its cuts


def coarse_labels(cut: Cut, means: Array, hits: Array, labels: Array) -> Array:
    """Each node's coarse cluster, from a cut of the chain of the clusters' centres."""
    k = int(labels.max()) + 1
    counts = coarse_counts(k)
    centres, mass = means_by_label(means, hits, labels, k)
    cuts, gains = _cuts(cut, centres, mass, counts[-1] + 1)
    coarse: Array = cuts[clearest_count(gains, counts) - 1]
    return coarse[labels]


def fine_labels(cut: Cut, means: Array, hits: Array, labels: Array) -> Array:
    """Each node's fine cluster. Of all further cuts within clusters, those that gain most count."""
    k = int(labels.max()) + 1
    members = [np.flatnonzero(labels == label) for label in range(k)]
    found = [_cuts(cut, means[nodes], hits[nodes], _MOST_PARTS) for nodes in members]
    # A cluster's cuts are made in their order, so none may rank above an earlier one.
    gains = np.concatenate([np.minimum.accumulate(its_gains) for _, its_gains in found])
    owners = np.repeat(np.arange(k), [len(its_gains) for _, its_gains in found])
    order = np.argsort(-gains, kind="stable")
    count = clearest_count(np.append(np.full(k - 1, np.inf), gains[order]), fine_counts(k))
    n_parts = 1 + np.bincount(owners[order[: count - k]], minlength=k)
    fine = np.empty(len(labels), np.int32)
    for label, (cuts, _) in enumerate(found):
        fine[members[label]] = n_parts[:label].sum() + cuts[n_parts[label] - 1]
    return fine


def _cuts(cut: Cut, means: Array, hits: Array, most: int) -> tuple[list[Array], Array]:
    """Cut points into 1 to `most` parts; also give the squared error that each new part saves."""
    cuts = cut(means, hits, range(1, min(most, len(means)) + 1))
    errors = []
    for parts in cuts:
        centres = means_by_label(means, hits, parts, int(parts.max()) + 1)[0]
        errors.append(hits @ np.square(means - centres[parts]).sum(axis=1))
    return cuts, -np.diff(errors)
