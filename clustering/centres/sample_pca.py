"""PCA of a coreset, so that trial k-means can run on few columns."""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import Totals, as_centres
from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array

AXES = 64  # the differences between clusters' means lie mostly along the leading axes
# A row is far out past twice the radius that holds nine tenths of the weight; in a Gaussian that is
# 3.3σ or more. Far rows drag the mean, so they are looked for again without those already found.
_BULK = 0.9
_FAR_OUT = 2.0
_TRIMS = 3


class SamplePca(NamedTuple):
    """A coreset and its principal components, which are fitted without its outliers."""

    sample: Coreset
    reduced: Coreset  # the same rows along the leading `AXES`; `sample` itself if it is no wider
    deviations: Array  # standard deviations along all axes, falling, over the first; no zeros


def sample_pca(sample: Coreset) -> SamplePca:
    """The principal components of the sample, fitted without its outliers."""
    share = _bulk_shares(sample)
    mean = share @ sample.x
    centred = sample.x - mean
    centred *= np.sqrt(share)[:, None]
    tall = len(centred) >= centred.shape[1]
    variances, vectors = np.linalg.eigh(centred.T @ centred if tall else centred @ centred.T)
    count = np.count_nonzero(variances > 1e-9 * variances[-1])
    deviations = np.sqrt(variances[::-1][:count] / variances[-1])
    if min(centred.shape) <= AXES:
        return SamplePca(sample, sample, deviations)
    axes = vectors[:, -AXES:] if tall else np.linalg.qr(centred.T @ vectors[:, -AXES:])[0]
    reduced = (sample.x - as_centres(mean)) @ as_centres(axes)
    return SamplePca(sample, Coreset(reduced, sample.w), deviations)


def _bulk_shares(sample: Coreset) -> Array:
    """Each row's share of the total weight, with zero for rows that lie far from the mean."""
    w = sample.w
    for _ in range(_TRIMS):
        squared = nearest(sample.x, as_centres((w @ sample.x / w.sum())[None]))[1]
        order = squared.argsort(kind="stable")
        edge = squared[order[np.searchsorted(sample.w[order].cumsum(), _BULK * sample.w.sum())]]
        bulk = squared <= _FAR_OUT**2 * edge
        # If the remaining rows are all equal, they give no scale for what is far.
        if np.array_equal(bulk, w > 0) or not np.ptp(sample.x[bulk], axis=0).any():
            break
        w = sample.w * bulk
    return np.asarray(w / w.sum())


def to_all_columns(sample: Coreset, reduced: Coreset, centres: Array) -> Array:
    """Carry centres from a coreset's principal components back to its original columns.

    Each becomes the mean of its rows, and one Lloyd's step follows.
    """
    if reduced.x.shape == sample.x.shape:
        return centres
    means, mass = means_by_label(*sample, nearest(reduced.x, centres)[0], len(centres))
    return Totals.of(*sample, as_centres(means[mass > 0])).means()
