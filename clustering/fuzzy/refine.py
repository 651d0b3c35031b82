"""The second stage: decide again between the top two clusters of each ambiguous row.

Both methods come down to one hyperplane for each pair of clusters, so that is what the model keeps.
"""

from functools import cache
from typing import TypedDict

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.fuzzy.cmeans import fit_in_memory
from swarmcluster.clustering.fuzzy.kernels import top_memberships
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.pca import leading_axis

_PAPER_STEPS = 300
_PAPER_TOL = 1e-6


class Rules(TypedDict):
    """The hyperplanes that decide ambiguous rows, one for each pair of clusters.

    A row between clusters a < b goes to b if normal · x > threshold, and otherwise to a.
    """

    pairs: Array  # (p,) rising values of a·k + b
    normals: Array  # (p, d)
    thresholds: Array  # (p,)


Plane = tuple[Array, float]


def learn_rules(sample: Coreset, centres: Array, m: float, kind: str | None, limit: float) -> Rules:
    """Fit a separating hyperplane for each pair of clusters that share ambiguous rows.

    Those have a top membership below `limit`. `kind` is the estimator's `refine`.
    """
    k = len(centres)
    planes = {}
    if kind is not None and k > 1:
        clusters, shares, _ = top_memberships(sample.x, centres, m, 2)
        ambiguous = np.flatnonzero(shares[:, 0] < limit)
        pairs = _pairs(clusters[ambiguous], k)
        second_stage = (
            _Whitened(sample, np.where(shares[:, 0] < limit, -1, clusters[:, 0]))
            if kind == "whitened"
            else _AsPublished(sample, m, clusters, shares)
        )
        for pair in np.unique(pairs).tolist():
            if plane := second_stage.plane(pair // k, pair % k, ambiguous[pairs == pair]):
                planes[pair] = plane
    return Rules(
        pairs=np.array(list(planes), np.int64),
        normals=np.reshape([plane[0] for plane in planes.values()], (-1, centres.shape[1])),
        thresholds=np.array([plane[1] for plane in planes.values()]),
    )


def decide(rules: Rules, x: Array, clusters: Array, ambiguous: Array, k: int) -> Array:
    """Label rows by their top cluster, or by the hyperplane of their top two if `ambiguous`.

    `clusters` (n, 2 or more) lists each row's strongest clusters.
    """
    labels = clusters[:, 0].copy()
    if len(rules["pairs"]):
        rows = np.flatnonzero(ambiguous)
        pairs = _pairs(clusters[rows], k)
        rule = np.searchsorted(rules["pairs"], pairs).clip(max=len(rules["pairs"]) - 1)
        known = rules["pairs"][rule] == pairs
        rows = rows[known]
        pairs = pairs[known]
        rule = rule[known]
        beyond = np.einsum("ij,ij->i", x[rows], rules["normals"][rule]) > rules["thresholds"][rule]
        labels[rows] = np.where(beyond, pairs % k, pairs // k)
    return labels


def _pairs(clusters: Array, k: int) -> Array:
    """Encode each row's top two clusters, a < b, as the one number a·k + b."""
    first, second = clusters[:, :2].astype(np.int64).T
    return np.asarray(np.minimum(first, second) * k + np.maximum(first, second))


class _Whitened:
    """Picks the nearer mean of unambiguous rows, whitened by the pair's pooled covariance."""

    def __init__(self, sample: Coreset, confident_in: Array) -> None:
        """Take the coreset, and each row's cluster or −1 if the row is ambiguous."""
        self._sample = sample
        self._confident_in = confident_in
        self._counts = np.bincount(confident_in + 1)[1:]
        self._moments = cache(self._moments_of)

    def plane(self, a: int, b: int, ambiguous: Array) -> Plane | None:
        """The linear discriminant between clusters a and b, from their unambiguous rows.

        Returns its normal and threshold, or None if those rows are too few or all equal.
        """
        d = self._sample.x.shape[1]
        if b >= len(self._counts) or self._counts[[a, b]].min() < 2 * d:
            return None
        mean_a, scatter_a = self._moments(a)
        mean_b, scatter_b = self._moments(b)
        pooled = scatter_a + scatter_b
        shrinkage = d / self._counts[[a, b]].sum()
        if not (level := np.trace(pooled) / d):
            return None
        # This moves every eigenvalue toward their mean, without computing any.
        normal = np.linalg.solve(
            (1 - shrinkage) * pooled / level + shrinkage * np.eye(d), mean_b - mean_a
        )
        return normal, float(normal @ (mean_a + mean_b) / 2)

    def _moments_of(self, cluster: int) -> tuple[Array, Array]:
        """The weighted mean and scatter matrix of a cluster's unambiguous rows."""
        x, w = (values[self._confident_in == cluster] for values in self._sample)
        mean = w @ x / w.sum()
        return mean, (x - mean).T * w @ (x - mean)


class _AsPublished:
    """A second fuzzy c-means on the pair's ambiguous rows, along the data's first component."""

    def __init__(self, sample: Coreset, m: float, clusters: Array, shares: Array) -> None:
        """Project the coreset on its first component, and keep its top two memberships."""
        self._w = sample.w
        self._m = m
        self._clusters = clusters
        self._shares = shares
        self._mean = np.average(sample.x, axis=0, weights=sample.w)
        self._axis = leading_axis(sample.x - self._mean, sample.w)[1]
        self._scores = ((sample.x - self._mean) @ self._axis).astype(np.float32)

    def plane(self, a: int, b: int, ambiguous: Array) -> Plane | None:
        """The hyperplane between a and b that halves their `ambiguous` rows by fuzzy c-means.

        Returns its normal, along the first component, and its threshold; None if the rows do not
        differ there.
        """
        scores = self._scores[ambiguous, None]
        w = self._w[ambiguous]
        ends = np.array([scores.min(axis=0), scores.max(axis=0)])
        if ends[0] == ends[1]:
            return None
        centres = fit_in_memory(Coreset(scores, w), ends, self._m, _PAPER_STEPS, _PAPER_TOL).centres
        # The upper new cluster is b if its memberships agree with b's more than with a's.
        new, new_shares, _ = top_memberships(scores, centres, self._m, 2)
        old = self._clusters[ambiguous]
        old_shares = self._shares[ambiguous]
        to_upper = np.where(new == 1, new_shares, -new_shares).sum(axis=1)
        to_b = np.where(old == b, old_shares, -old_shares).sum(axis=1)
        sign = 1.0 if w @ (to_upper * to_b) >= 0 else -1.0
        return sign * self._axis, sign * float(centres.mean() + self._mean @ self._axis)
