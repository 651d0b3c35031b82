"""The principal axes of a coreset, and centres found quickly along the leading ones."""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import as_centres, totals_in_memory
from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array

AXES = 64  # the differences between clusters' means lie mostly along the leading axes
# A row is far out past twice the radius that holds nine tenths of the weight; in a Gaussian that is
# 3.3σ or more. Far rows drag the mean, so they are looked for again without those already found.
_BULK, _FAR_OUT, _TRIMS = 0.9, 2.0, 3


class Spread(NamedTuple):
    """How a coreset lies, leaving its far rows out of the axes."""

    sample: Coreset
    narrow: Coreset  # the same rows along the leading `AXES`; `sample` itself if it is no wider
    deviations: Array  # along all axes that have any, falling, as shares of the first


def spread_of(sample: Coreset) -> Spread:
    """The principal components of the bulk of these rows."""
    share = _bulk_shares(sample)
    mean = share @ sample.x
    centred = sample.x - mean
    centred *= np.sqrt(share)[:, None]
    tall = len(centred) >= centred.shape[1]
    variances, vectors = np.linalg.eigh(centred.T @ centred if tall else centred @ centred.T)
    count = np.count_nonzero(variances > 1e-9 * variances[-1])
    deviations = np.sqrt(variances[::-1][:count] / variances[-1])
    if min(centred.shape) <= AXES:
        return Spread(sample, sample, deviations)
    axes = vectors[:, -AXES:] if tall else np.linalg.qr(centred.T @ vectors[:, -AXES:])[0]
    narrow = (sample.x - as_centres(mean)) @ as_centres(axes)
    return Spread(sample, Coreset(narrow, sample.w), deviations)


def _bulk_shares(sample: Coreset) -> Array:
    """Each row's share of the weight, or zero if it is far out."""
    w = sample.w
    for _ in range(_TRIMS):
        squared = nearest(sample.x, as_centres((w @ sample.x / w.sum())[None]))[1]
        order = squared.argsort(kind="stable")
        edge = squared[order[np.searchsorted(sample.w[order].cumsum(), _BULK * sample.w.sum())]]
        bulk = squared <= _FAR_OUT**2 * edge
        # Without spread of their own, the common rows say nothing about what is far.
        if np.array_equal(bulk, w > 0) or not np.ptp(sample.x[bulk], axis=0).any():
            break
        w = sample.w * bulk
    shares: Array = w / w.sum()
    return shares


def widen(sample: Coreset, narrow: Coreset, centres: Array) -> Array:
    """Centres of `narrow` as centres of `sample`: their rows' means, after a step of Lloyd's."""
    if narrow.x.shape == sample.x.shape:
        return centres
    means, mass = means_by_label(*sample, nearest(narrow.x, centres)[0], len(centres))
    return totals_in_memory(*sample, as_centres(means[mass > 0])).means()
