"""Test each group against the others, and correct for the number of tests.

Results are (groups, measures), with NaN where no test can be made.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy import special, stats

from swarmcluster.storage.store.arrays import Array

_FEWEST = 2  # units on each side, or pairs, from which a variance follows
_ROUNDING = 1e-6  # a deviation so much smaller than the difference is none


class Tested(NamedTuple):
    """The outcome of tests: two-sided p-values, and how many units or pairs each rests on."""

    p: Array
    n: Array


def sums_by(numbers: Array, x: Array, n: int) -> Array:
    """Add up the lines of x that have the same number, from 0 to n − 1. NaN counts as 0."""
    members = (np.ones(len(numbers)), (numbers, np.arange(len(numbers))))
    return np.asarray(scipy.sparse.csr_array(members, (n, len(numbers))) @ np.nan_to_num(x))


def of_others(sums: Array) -> Array:
    """For each group, the sum over all other groups."""
    return np.asarray(sums.sum(axis=0) - sums)


def on_rows(hits: Array, weight: Array, squares: Array, hit_squares: Array | None) -> Tested:
    """Fisher's exact test of each group's share `hits / weight`, by doubling the smaller tail.

    Uneven weights tell less than as many equal ones. So weights are counted in units of
    Σw² / Σw, of a group or of all hits, whichever is largest. That is 1 without weights.
    """
    unit = np.nan_to_num(squares / weight).max(axis=0)
    if hit_squares is not None:
        unit = np.fmax(unit, hit_squares.sum(axis=0) / hits.sum(axis=0))
    k, n = (np.nan_to_num(np.rint(sums / unit)) for sums in (hits, weight))
    total, drawn = n.sum(axis=0), k.sum(axis=0)
    # The tail beyond the expected count. SciPy's upper tail sums few terms, its lower one many.
    is_high = k * total > n * drawn
    tail = stats.hypergeom.sf(
        np.where(is_high, k, drawn - k) - 1, total, np.where(is_high, n, total - n), drawn
    )
    can_differ = (n > 0) & (n < total) & (drawn > 0) & (drawn < total)
    return Tested(np.where(can_differ, np.minimum(2 * tail, 1), np.nan), total + 0 * n)


def on_units(x: Array, groups: Array, n_groups: int) -> Tested:
    """t-tests of each group's units against all others. x is (units, measures), with NaN for gaps.

    The larger p of Welch's test and Student's is taken. Among few units, the first is misled by a
    small group that happens not to vary, and the second by one that varies more than the rest.
    """
    x = x - np.nansum(x, axis=0) / np.isfinite(x).sum(axis=0)
    sums = [sums_by(groups, x**power * np.isfinite(x), n_groups) for power in range(3)]
    own, others = _summary(*sums), _summary(*map(of_others, sums))
    both = [
        stats.ttest_ind_from_stats(*own, *others, equal_var=one).pvalue for one in (False, True)
    ]
    n, gap = own[2] + others[2], own[0] - others[0]
    # If neither side varies there is no t, and p is the chance of so clean a division.
    is_flat = own[1] + others[1] <= _ROUNDING * abs(gap)
    p = np.where(is_flat, 2 / special.binom(n, own[2]), np.maximum(*both))
    can_differ = (np.minimum(own[2], others[2]) >= _FEWEST) & _varies(x)
    return Tested(np.where(can_differ, p, np.nan), n)


def on_pairs(x: Array, groups: Array, pairs: Array, n_groups: int) -> Tested:
    """Paired t-tests of each group against the mean of the same pair's other groups.

    x is (units, measures), with NaN for gaps. Units of one pair and group are averaged first.
    """
    combined, places = np.unique(pairs * n_groups + groups, return_inverse=True)
    pairs, groups = np.divmod(combined, n_groups)
    varies = _varies(x)
    x = x - np.fmin.reduce(x, axis=0)
    x = sums_by(places, x, len(combined)) / sums_by(places, np.isfinite(x) * 1.0, len(combined))
    total, known = (sums_by(pairs, one, pairs[-1] + 1)[pairs] for one in (x, np.isfinite(x) * 1.0))
    gaps = np.where(known > 1, x - (total - x) / (known - 1), np.nan)
    gaps[abs(gaps) < 1e-12 * abs(total)] = 0
    mean, sd, n = _summary(
        *(sums_by(groups, gaps**power * np.isfinite(gaps), n_groups) for power in range(3))
    )
    p = 2 * stats.t.sf(abs(mean) / sd * np.sqrt(n), n - 1)
    # If all differences are equal there is no t, and p is the chance that their signs agree.
    p = np.where(sd <= _ROUNDING * abs(mean), 2.0 ** (1 - n), p)
    return Tested(np.where((n >= _FEWEST) & varies, np.where(mean == 0, 1, p), np.nan), n)


def _summary(n: Array, total: Array, squares: Array) -> tuple[Array, Array, Array]:
    """The mean, the sample's standard deviation and the count, from sums of powers."""
    return total / n, np.sqrt((squares - total**2 / n).clip(0) / (n - 1)), n


def _varies(x: Array) -> Array:
    """Whether each column has two different values."""
    return np.asarray(np.fmax.reduce(x, axis=0) > np.fmin.reduce(x, axis=0))


def adjusted(p: Array) -> Array:
    """Holm's correction of some p-values, among which NaN is no test.

    The chance that any test without a real difference falls below α is then at most α.
    """
    order = np.argsort(p, kind="stable")[: np.count_nonzero(~np.isnan(p))]
    made = np.full(len(p), np.nan)
    made[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return made
