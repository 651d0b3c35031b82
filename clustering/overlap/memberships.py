"""Soft assignment: a row's nearest cluster, and the others that it also belongs to.

A row's *share* of another cluster is the part of it that its own cluster cannot explain, scaled so
that a typical even mix of the two has 1. It joins if that share passes `least_share`, or, under
cosine, by *resemblance*: a high cosine with a cluster that is unlike its own.

Topics of words lie close together and their rows scatter widely, so a large share is often chance.
There a share must be an outlier, and resemblance means being more like the cluster than its own
rows are.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.overlap.centres import as_points

_TILE_VALUES = 2**17  # rows × clusters at once
# A share is no accident if it is four standard deviations above the median row's. The deviation is
# taken from the median too, since mixed rows would inflate it.
_DEVIATIONS = 4
_MAD_TO_DEVIATION = 1.4826
_ROWS_FOR_BAR = 4096
# For words, a resemblance of 1 is this multiple of a typical member's cosine. On news, most of the
# stories that a lower bar would add have only one topic.
_CLOSER = 1.2
_MOST_OPPOSED = -0.5  # smoothing takes part of the mean out of short texts, so topics can oppose


class Topics(NamedTuple):
    """The clusters that rows are assigned to."""

    means: Array
    mass: Array
    cosine: bool
    threshold: float
    words: bool  # whether the rows were made from words


class _Mix(NamedTuple):
    """Arrays (rows, clusters): each row as `own` × its cluster + `other` × the column's cluster."""

    own: Array
    other: Array
    share: Array
    resemblance: Array


def least_joining_share(sample: Coreset, topics: Topics) -> float:
    """How large a part of a row another cluster must explain for the row to join it too.

    It is the least share that is an outlier among the sample's rows, kept from half the threshold
    to all of it. For words there is no upper limit.
    """
    x, w = (np.ascontiguousarray(part[:: -(-len(part) // _ROWS_FOR_BAR)]) for part in sample)
    labels = nearest(x, as_points(topics.means, topics.cosine))[0]
    best = np.concatenate([mix.share.max(axis=1) for _, mix in _mixes(x, labels, topics)])
    median = partial(np.quantile, q=0.5, weights=w, method="inverted_cdf")
    usual = median(best)
    unusual = usual + _DEVIATIONS * _MAD_TO_DEVIATION * median(np.abs(best - usual))
    return float(np.clip(unusual, topics.threshold / 2, None if topics.words else topics.threshold))


def assign(x: Array, topics: Topics, least_share: float, most: int) -> dict[str, Array]:
    """Assign rows x (n, d) to up to `most` clusters each, with memberships that sum to 1.

    Returns `labels`, `distance`, `member_of` and `membership`.
    """
    labels, squared = nearest(x, as_points(topics.means, topics.cosine))
    member_of = np.full((len(x), most), -1, np.int32)
    membership = np.zeros((len(x), most), "f4")
    member_of[:, 0] = labels
    membership[:, 0] = 1
    for tile, mix in _mixes(x, labels, topics) if most > 1 else ():
        joins = (mix.share > least_share) | (mix.resemblance > topics.threshold)
        ratios = np.where(joins, mix.other, 0) / np.maximum(np.maximum(mix.own, mix.other), 1e-30)
        rows = np.arange(len(ratios))
        ratios[rows, labels[tile]] = 0
        for place in range(1, most):
            best = ratios.argmax(axis=1)
            membership[tile, place] = ratio = ratios[rows, best]
            member_of[tile, place] = np.where(ratio > 0, best, -1)
            ratios[rows, best] = 0
    membership /= membership.sum(axis=1, keepdims=True)
    return {
        "labels": labels,
        "distance": np.sqrt(squared),
        "member_of": member_of,
        "membership": membership,
    }


def _mixes(x: Array, labels: Array, topics: Topics) -> Iterator[tuple[slice, _Mix]]:
    """Express each row as a mix of its own cluster and each other one, a tile at a time.

    Yields each tile's slice of the rows, and its `_Mix`.
    """
    points = as_points(topics.means, topics.cosine).astype(np.float64)
    # A mean's length is the mean cosine of its rows with it.
    lengths = np.linalg.norm(topics.means, axis=1)
    typical = np.average(lengths, weights=topics.mass) or 1.0
    bars = np.maximum(_CLOSER * lengths, 1e-30) if topics.words else None
    mix = partial(_mix_directions, typical, bars) if topics.cosine else _mix_points
    step = max(_TILE_VALUES // len(points), 1)
    for start in range(0, len(x), step):
        tile = slice(start, start + step)
        yield tile, mix(x[tile].astype(np.float64), labels[tile], points)


def _mix_directions(
    typical: float, bars: Array | None, x: Array, labels: Array, points: Array
) -> _Mix:
    """Fit each unit row as a · its cluster's direction + b · another's, by least squares.

    An even mix of two directions whose cosine is g has b = 1 / √(2 + 2g). A resemblance of 1 is
    half a typical member's cosine, after the discount 1 − g; or the cluster's cosine in `bars`.
    """
    own, place = np.unique(labels, return_inverse=True)
    rows = np.arange(len(x))
    cosines = x @ points.T
    alike = (points[own] @ points.T)[place]
    alike = np.maximum(alike, 0 if bars is None else _MOST_OPPOSED)
    main = cosines[rows, labels, None]
    b = (cosines - alike * main) / np.maximum(1 - alike**2, 1e-12)
    b[rows, labels] = 0
    resemblance = 2 * cosines * (1 - alike) / typical if bars is None else cosines / bars
    return _Mix(main - alike * b, b, b * np.sqrt(2 + 2 * alike) / typical, resemblance)


def _mix_points(x: Array, labels: Array, points: Array) -> _Mix:
    """Fit each row as (1 − b) · its cluster's mean + b · another's, by least squares."""
    own, place = np.unique(labels, return_inverse=True)
    lengths = np.square(points).sum(axis=1)
    gaps = (lengths[own, None] + lengths - 2 * points[own] @ points.T)[place]
    along = (x - points[labels]) @ points.T
    along -= along[np.arange(len(x)), labels, None]
    b = np.divide(along, gaps, out=np.zeros_like(along), where=gaps > 0)
    return _Mix(1 - b, b, 2 * b, np.zeros(1))
