"""Choosing k from a range, the same way for every method that has centres."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from swarmcluster.clustering.centres.k_range import geometric_ks
from swarmcluster.clustering.centres.k_scores import (
    CONVINCING,
    FAINT,
    LEAST_SPLIT,
    SMALL_CLUSTER,
    Score,
    Scorer,
    best_of,
    silhouette_sums,
)
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array

Proposer: TypeAlias = Callable[[list[int]], list[Array]]
"""A method's centres for each of some rising k; fewer than k if it cannot fill them."""

_EVERY_K_UP_TO = 12  # among so few clusters, one more changes the score too much to be skipped
BETWEEN = 8  # further k that a pass tries between the neighbours of the best
_NEAR_THE_END = 0.9  # scores that still rise at the range's end may peak just before it by chance


class Choice(NamedTuple):
    """The chosen centres, with the scores of all that were tried."""

    centres: Array
    table: dict[str, list[float]]  # k, inertia, silhouette and baseline, for each k that was tried
    notices: list[str]


def first_tries(ks: range, *, given: bool) -> list[int]:
    """The k to score first: all of a given range; otherwise the lowest, then a geometric series."""
    return list(ks) if given else sorted({*ks[:_EVERY_K_UP_TO], *geometric_ks(ks[-1])})


def choose(
    rows: Rows, scorer: Scorer, propose: Proposer, first: list[int], bounds: range
) -> Choice:
    """Find the k whose centres, as `propose` gives them, score best on all rows.

    It tries the `first` values and then others near the best, with one pass a round.

    `bounds` holds every k that is allowed. A best k at either end of it gets a notice.
    """
    scores: dict[int, Score] = {}
    asked: set[int] = set()
    candidates: dict[int, Array] = {}
    ks = first
    while ks:
        asked |= set(ks)
        # Too few distinct rows give several candidates the same size. The first of them counts.
        new = {len(one): one for one in reversed(propose(ks)) if len(one) not in scores}
        if new:
            *sums_by_k, weights = reduce_blocks("scoring each k", rows, _sums_by_k, [*new.values()])
            n = weights[0] ** 2 / weights[1]  # the effective sample size
            scores |= {one.k: one for one in scorer.score(sums_by_k, n)}
        ranked = sorted(scores.values())
        candidates = candidates | new
        best = _best([one for one in ranked if one.k in candidates])
        candidates = {best.k: candidates[best.k]}
        ks = _around(best.k, asked)
        if ranked[-1].split_share < LEAST_SPLIT and ranked[-1].k == (end := max(asked)):
            # The highest k has only split off outliers, as a hierarchy may. Try higher ones.
            ks = [k for k in geometric_ks(min(2 * end, bounds[-1])) if k > end] or ks
    names = ("k", "inertia", "silhouette", "baseline")
    table = {name: [getattr(one, name) for one in ranked] for name in names}
    centres = candidates[best.k]
    end = max(asked)
    notices = _notices(best, end, bounds, len(rows))
    peak = max(ranked, key=lambda one: one.contrast)
    late = peak.k > _NEAR_THE_END * end and 2 * best.k > end
    if late and end < bounds[-1] and best.contrast < CONVINCING:
        # The scores still rise at the end of the range, so they favour no k.
        if best.contrast < FAINT and len(rows) < SMALL_CLUSTER * peak.k:
            (centres,) = propose([_knee(ranked)])
        notices = [
            f"These clusters keep dividing, so {len(centres)} is no more right than other numbers. "
            "Give k for broader or finer ones."
        ]
    return Choice(centres, table, notices)


def _knee(scores: list[Score]) -> int:
    """The elbow of the error curve: the k whose inertia is furthest below a straight line.

    That line runs from the first k's inertia to the last's.
    """
    ks, error = np.transpose([(one.k, one.inertia) for one in scores])
    return int(ks[np.argmax(np.interp(ks, ks[[0, -1]], error[[0, -1]]) - error)])


def _sums_by_k(block: Block, candidates: list[Array]) -> tuple[Any, ...]:
    """A block's `SilhouetteSums` for each set of centres, followed by its [Σ w, Σ w²]."""
    weights = np.array([block.w.sum(), block.w @ block.w])
    return *(silhouette_sums(block.x, block.w, centres) for centres in candidates), weights


def _best(scores: list[Score]) -> Score:
    """The score of the k to choose, which is usually that of `best_of`.

    If no k beats noise and 1 is not allowed, it is the best that splits off more than outliers.
    """
    best = best_of(scores)
    if best.contrast > 0 or best.k == 1:
        return best
    return max(scores, key=lambda one: (one.split_share > 0, one.silhouette - one.baseline))


def _around(k: int, asked: set[int]) -> list[int]:
    """Values of k not yet tried, evenly spaced between the tried ones on either side of k."""
    below = max((other for other in asked if other < k), default=k)
    above = min((other for other in asked if other > k), default=k)
    return sorted({round(other) for other in np.linspace(below, above, BETWEEN + 2)} - asked - {k})


def _notices(best: Score, end: int, bounds: range, n_rows: int) -> list[str]:
    """Notices that the best k is no better than noise, or lies at an end of the range."""
    k = best.k
    low = bounds[0]
    high = bounds[-1]
    notices = []
    if best.contrast == 0:
        notice = (
            f"No k from {low} to {end} separates the rows better than it would separate "
            "uniform noise."
        )
        if k == 1:
            notice += " Give k to segment them anyway."
        notices.append(notice)
    could_rise = k > max(_NEAR_THE_END * high, 1) and 2 * high + 1 < n_rows
    if best.inertia > 0 and (could_rise or k == low > 1):
        where = "at" if k in (low, high) else "near"
        notices.append(
            f"The best k, {k}, is {where} the end of the range {low}..{high}. Try a wider one."
        )
    return notices
