"""Tell whether new values are distributed as earlier ones were, from a summary of those.

Every comparison is of two shares, such as those of the values above an earlier quantile. A
difference counts if it is both beyond chance, which decides for few rows, and large enough to
matter, which decides for many.
"""

from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
from scipy.special import rel_entr

from swarmcluster.clustering.kernels.jit import Array

FALSE_ALARMS = 0.01
"""The chance of any false finding, which is divided among all comparisons."""
SMALL_EFFECT = 0.2
"""Cohen's h from which a difference matters: 50% against 60%, 5% against 10%, or 0 against 1%."""

_LEVELS = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]
_QUARTILES = np.searchsorted(_LEVELS, [0.25, 0.75])
# A value must pass a quantile by this share of the interquartile range, and by more than float32
# rounds. Otherwise another way of rounding would move all the values that tie with it.
_SLACK = 0.02
_ROUNDING = 2 * float(np.finfo(np.float32).eps)
_MARGIN = 0.05  # of the usual range, on either side of it


class Distributions(TypedDict):
    """A summary of some series of numbers. The last axis of each array is the series."""

    n_rows: int
    known: Array  # how many values are no gap
    zeros: Array
    knots: Array  # quantiles of the values other than 0, which a mostly empty column still has
    below: Array  # for each knot, how many values are less
    above: Array


class Difference(NamedTuple):
    """Pairs of shares, and Cohen's h for each: 2 arcsin √now − 2 arcsin √before, without sign."""

    before: Array
    now: Array
    size: Array  # 0 where chance could explain the difference


class Differences(NamedTuple):
    """How each series differs. `higher` and `lower` have a row for each knot."""

    gaps: Difference
    zeros: Difference
    higher: Difference  # the shares above the knot; of size 0 unless there are more now
    lower: Difference

    @property
    def in_values(self) -> Array:
        """The largest difference among each series' known values."""
        return np.asarray(np.vstack([self.zeros.size, self.higher.size, self.lower.size]).max(0))


def difference(k_before: Any, n_before: Any, k_now: Any, n_now: Any, n_tests: Any) -> Difference:
    """Compare the shares k / n, as one of `n_tests` comparisons. The arguments broadcast.

    Under equal shares, half the G statistic exceeds t with a chance of about exp(−t) at most.
    Unlike the normal approximation, that holds for counts of a few rows.
    """
    before = k_before / np.maximum(n_before, 1)
    now = k_now / np.maximum(n_now, 1)
    pooled = (k_before + k_now) / np.maximum(n_before + n_now, 1)
    with np.errstate(invalid="ignore"):  # a side without rows gives NaN, and so no finding
        surprise = n_before * _divergence(before, pooled) + n_now * _divergence(now, pooled)
    size = 2 * np.abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(before)))
    return Difference(before, now, np.where(surprise > np.log(n_tests / FALSE_ALARMS), size, 0.0))


def summarise(values: Array) -> Distributions:
    """Summarise the columns of values (rows, series), in which NaN is a gap."""
    ordered = _Ordered(values)
    knots = ordered.knots()
    return Distributions(
        n_rows=len(values),
        known=ordered.known,
        zeros=ordered.zeros,
        knots=knots,
        below=ordered.below(knots),
        above=ordered.above(knots),
    )


def select(summary: Distributions, series: Any) -> Distributions:
    """The summary of the series at some places."""
    return Distributions(
        n_rows=summary["n_rows"],
        known=summary["known"][series],
        zeros=summary["zeros"][series],
        knots=summary["knots"][:, series],
        below=summary["below"][:, series],
        above=summary["above"][:, series],
    )


def compare(before: Distributions, values: Array, n_series: Any) -> Differences:
    """Compare values (rows, series) with a summary. Each series has 1 / `n_series` of the risk."""
    knots = before["knots"].astype(np.float64)
    low, high = knots[_QUARTILES]
    slack = np.maximum(_SLACK * (high - low), _ROUNDING * np.abs(knots))
    n_tests = 2 * (len(knots) + 1) * n_series
    ordered = _Ordered(values)
    known = ordered.known

    def grown(k_before: Array, k_now: Array) -> Difference:
        """The difference in the shares beyond each knot, where those have grown."""
        found = difference(k_before, before["known"], k_now, known, n_tests)
        return found._replace(size=np.where(found.now > found.before, found.size, 0.0))

    n_before = before["n_rows"]
    n_now = len(values)
    return Differences(
        gaps=difference(n_before - before["known"], n_before, n_now - known, n_now, n_tests),
        zeros=difference(before["zeros"], before["known"], ordered.zeros, known, n_tests),
        higher=grown(before["above"], ordered.above(knots + slack)),
        lower=grown(before["below"], ordered.below(knots - slack)),
    )


def share_outside(before: Distributions, values: Array) -> float:
    """The share of values (rows, series) that lie outside the range of nearly all earlier ones."""
    low, high = before["knots"][[0, -1]]
    has_zeros = before["zeros"] > _LEVELS[0] * before["known"]
    low = np.where(has_zeros, np.minimum(low, 0), low)
    high = np.where(has_zeros, np.maximum(high, 0), high)
    margin = _MARGIN * (high - low)
    return float(np.mean((values < low - margin) | (values > high + margin)))


def _divergence(p: Array, q: Array) -> Array:
    """The Kullback-Leibler divergence between two coins."""
    return np.asarray(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


class _Ordered:
    """Some series, sorted, so that their values are counted by bisection."""

    def __init__(self, values: Array) -> None:
        """Sort each column of values (rows, series). Its gaps come last."""
        self.series = np.array(values.T, order="C")
        self.series.sort(axis=1)
        self.known = np.count_nonzero(~np.isnan(self.series), axis=1).astype(np.int32)
        self.zeros = np.count_nonzero(self.series == 0, axis=1).astype(np.int32)

    def knots(self) -> Array:
        """Each series' quantiles (knots, series) without its zeros; 0 if it has no other value."""
        last = np.maximum(self.known - self.zeros - 1, 0)
        ranks = np.round(_LEVELS[:, None] * last).astype(np.int64)
        ranks += self.zeros * (ranks >= np.count_nonzero(self.series < 0, axis=1))
        ranks = ranks.clip(max=self.series.shape[1] - 1)
        return np.asarray(np.nan_to_num(np.take_along_axis(self.series.T, ranks, axis=0)))

    def below(self, limits: Array, side: Literal["left", "right"] = "left") -> Array:
        """How many values are less than each of the limits (any, series); or equal, if "right"."""
        pairs = zip(self.series, limits.T, strict=True)
        return np.array([one.searchsorted(its, side) for one, its in pairs], np.int32).T

    def above(self, limits: Array) -> Array:
        """How many values are greater than each of the limits."""
        return np.asarray(self.known - self.below(limits, "right"))
