"""Find the end of the range of k when none is given, by quick k-means on a coreset."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from swarmcluster.clustering.centres.k_range import FIRST_END, ROWS_A_CLUSTER, geometric_ks
from swarmcluster.clustering.centres.k_scores import (
    CONVINCING,
    SMALL_CLUSTER,
    Score,
    Scorer,
    SilhouetteSums,
    best_of,
    silhouette_sums,
)
from swarmcluster.clustering.centres.kmeans import kmeans
from swarmcluster.clustering.centres.sample_pca import SamplePca, to_all_columns
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import map_items

_START = 32
_PER_DOUBLING = 4
# A doubling that raises the contrast by less than this factor, or this much, has only split groups.
_RISE = 1.15
_LEAST_RISE = 0.015
# Many clusters side by side look like noise until k comes near their number. So unless some k is
# convincing, the search goes on to `_HORIZON`, and accepts a higher k with twice the contrast.
_HORIZON = 256
_FAR_BETTER = 2.0

_MARGIN = 1.5  # the range ends at this multiple of the best k, since a method's may be higher
_STEPS = 10
_TASKS = 2


def range_end(scorer_for: Callable[[int], Scorer], limit: int, n_rows: int) -> int:
    """Find the highest k worth trying, by doubling k while quick k-means scores better.

    The result is from `FIRST_END` to `limit`.

    `scorer_for(k)` gives a scorer whose coreset has enough rows for k centres.
    """
    scores: list[Score] = []

    def best_up_to(k: int) -> float:
        """The highest contrast so far among the trials with at most k clusters."""
        return max((one.contrast for one in scores if one.k <= k), default=0)

    tried = end = 0
    rising = True
    while tried < limit and (rising or (tried < _HORIZON and best_up_to(end) < CONVINCING)):
        doubled = min(max(2 * tried, _START), limit)
        scorer = scorer_for(doubled)
        limit = min(limit, max(_distinct_rows(scorer.pca) // ROWS_A_CLUSTER, FIRST_END))
        spaced = geometric_ks(min(doubled, limit), _PER_DOUBLING if rising else _PER_DOUBLING // 2)
        if ks := [k for k in spaced if k > max(tried, 1)]:
            scores += _try(scorer, ks)
        tried = doubled
        if rising or best_up_to(tried) > _FAR_BETTER * best_up_to(end):
            end = tried
            before = best_up_to(end // 2)
            rising = best_up_to(end) > max(_RISE * before, before + _LEAST_RISE)
            rising &= n_rows >= SMALL_CLUSTER * 2 * end or best_up_to(end) >= CONVINCING
    best = best_of([one for one in scores if one.k <= end])
    return max(min(math.ceil(_MARGIN * best.k), limit), FIRST_END)


def _distinct_rows(pca: SamplePca) -> int:
    """Count the distinct rows of a coreset, along its leading principal components."""
    x = pca.reduced.x
    return len(np.unique(x.view(f"V{x.shape[1] * x.itemsize}")))


def _try(scorer: Scorer, ks: list[int]) -> list[Score]:
    """Run a quick k-means on the scorer's coreset for each k, and score the results."""
    fit = partial(_fit, scorer.pca, scorer.seed)
    sums_by_k = map_items(f"trying up to {ks[-1]} clusters", fit, ks, _TASKS)
    w = scorer.pca.sample.w
    return scorer.score(sums_by_k, w.sum() ** 2 / (w @ w))


def _fit(pca: SamplePca, seed: int, k: int) -> SilhouetteSums:
    """Run k-means on a coreset's principal components, and sum its silhouette in all columns."""
    sample, reduced, _ = pca
    centres = kmeans(*reduced, k, block_rng(seed, Stream.TRIAL_KMEANS, k), max_iter=_STEPS).centres
    return silhouette_sums(*sample, to_all_columns(sample, reduced, centres))
