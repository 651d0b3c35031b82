"""How far the range of k must reach when none is given, by quick k-means on a coreset."""

import math
from collections.abc import Callable

import numpy as np

from swarmcluster.clustering.centres.k_range import FIRST_END, ROWS_A_CLUSTER, ladder
from swarmcluster.clustering.centres.k_scores import (
    CONVINCING,
    SMALL_CLUSTER,
    Score,
    Scorer,
    Tally,
    best_of,
    tally,
)
from swarmcluster.clustering.centres.kmeans import kmeans
from swarmcluster.clustering.centres.spread import Spread, widen
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.tasks import run_tasks, task

_START, _RUNGS = 32, 4
# A doubling that raises the contrast by less than this factor, or this much, has only split groups.
_RISE, _LEAST_RISE = 1.15, 0.015
# Many clusters side by side look like noise until k comes near their number. So unless some k is
# convincing, the search goes on to `_HORIZON`, and takes up a far k that has twice the contrast.
_HORIZON, _FAR_BETTER = 256, 2.0
_ROOM = 1.5  # the range ends this far past the best k here, since a method's own may be higher
_STEPS, _TASKS, _STREAM = 10, 2, 112


def range_end(scorer_for: Callable[[int], Scorer], limit: int, n_rows: int) -> int:
    """From `FIRST_END` to `limit`. `scorer_for(k)` has a coreset with enough rows for k centres."""
    scores: list[Score] = []

    def best_up_to(k: int) -> float:
        return max((one.contrast for one in scores if one.k <= k), default=0)

    tried = end = 0
    rising = True
    while tried < limit and (rising or (tried < _HORIZON and best_up_to(end) < CONVINCING)):
        doubled = min(max(2 * tried, _START), limit)
        scorer = scorer_for(doubled)
        limit = min(limit, max(_distinct_rows(scorer.spread) // ROWS_A_CLUSTER, FIRST_END))
        rungs = ladder(min(doubled, limit), _RUNGS if rising else _RUNGS // 2)
        if ks := [k for k in rungs if k > max(tried, 1)]:
            scores += _try(scorer, ks)
        tried = doubled
        if rising or best_up_to(tried) > _FAR_BETTER * best_up_to(end):
            end = tried
            before = best_up_to(end // 2)
            rising = best_up_to(end) > max(_RISE * before, before + _LEAST_RISE)
            rising &= n_rows >= SMALL_CLUSTER * 2 * end or best_up_to(end) >= CONVINCING
    best = best_of([one for one in scores if one.k <= end])
    return max(min(math.ceil(_ROOM * best.k), limit), FIRST_END)


def _distinct_rows(spread: Spread) -> int:
    x = spread.narrow.x
    return len(np.unique(x.view(f"V{x.shape[1] * x.itemsize}")))


def _try(scorer: Scorer, ks: list[int]) -> list[Score]:
    """The scores of k-means on the coreset, for each k."""
    spread, seed = scorer.spread, scorer.seed
    tasks = [task(_fit, spread, ks[i::_TASKS], seed) for i in range(min(_TASKS, len(ks)))]
    parts = run_tasks(f"trying up to {ks[-1]} clusters", tasks)
    tallies = sorted((one for part in parts for one in part), key=lambda one: len(one.mass))
    w = spread.sample.w
    return scorer.score(tallies, w.sum() ** 2 / (w @ w))


def _fit(spread: Spread, ks: list[int], seed: int) -> list[Tally]:
    sample, narrow, _ = spread
    fits = (kmeans(*narrow, k, block_rng(seed, _STREAM, k), max_iter=_STEPS) for k in ks)
    return [tally(*sample, widen(sample, narrow, fit.centres)) for fit in fits]
