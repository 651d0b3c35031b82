"""Whether each cluster comes back when the rows are resampled: Hennig's cluster-wise Jaccard.

C. Hennig, "Cluster-wise assessment of cluster stability", Computational Statistics & Data Analysis
52 (2007).
"""

from contextlib import suppress
from functools import partial

import numpy as np

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.levels import FINE
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.sample_fit import SampleFit
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import map_items
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import best_jaccard

_DRAWN = 1 - np.exp(-1)  # the share of the rows that a bootstrap sample holds
FEWEST_REFITS = 4
_UNDECIDED = 0.5, 0.95  # more refits are made only if some cluster's mean so far lies between
_MOST_TASKS = 4


def stability(
    estimator: Clusterer, x: Array, w: Array, labels: Array, k: int, n_refits: int, seed: int
) -> Array:
    """For each of k clusters, the mean Jaccard index with its best match in refits of `estimator`.

    x are prepared rows, with `labels` from −1 to k − 1. It is NaN where no refit could tell.
    """
    refit = partial(_refit, estimator, x, w, labels, k, seed)
    found = map_items("refitting on samples", refit, range(FEWEST_REFITS), _MOST_TASKS)
    so_far = _mean(found)
    if n_refits > FEWEST_REFITS and ((so_far > _UNDECIDED[0]) & (so_far < _UNDECIDED[1])).any():
        found += map_items("refitting again", refit, range(FEWEST_REFITS, n_refits), _MOST_TASKS)
    return _mean(found)


def _mean(found: list[Array]) -> Array:
    """Each cluster's mean over the refits, ignoring NaN; NaN if no refit has a value."""
    counts = np.isfinite(found).sum(axis=0)
    return np.where(counts, safe_divide(np.nansum(found, axis=0), counts), np.nan)


def _refit(
    estimator: Clusterer, x: Array, w: Array, labels: Array, k: int, seed: int, number: int
) -> Array:
    """Refit on a random 63% of the rows, and give each cluster's best Jaccard index there.

    The refit gets as many clusters as its rows had.

    A hierarchy on a graph that found its own number does so again. A sample shows shallow valleys
    less well, so its finer cuts count too: its fine level, and the cut at the full number. Coarser
    cuts do not, or a cluster would pass that joins what the samples keep apart.
    """
    drawn = np.flatnonzero(block_rng(seed, Stream.STABILITY_REFITS, number).random(len(x)) < _DRAWN)
    old = labels[drawn]
    best = np.full(k, np.nan)
    present = np.bincount(old[old >= 0], minlength=k) > 0
    if (count := int(present.sum())) < 2:
        return best
    is_free = (
        estimator.has_graph and estimator.can_recut and estimator.get_params()["n_clusters"] is None
    )
    with suppress(DataError):  # too few distinct rows are left
        fit = SampleFit(estimator, x[drawn], w[drawn], n_clusters=None if is_free else count)
        outputs = fit.outputs()
        cuts = [outputs["labels"]]
        if is_free:
            cuts.append(outputs[FINE])
            if fit.estimator.n_clusters_ < count:
                cuts.append(fit.labels(recut=count))
        best = np.max([best_jaccard(old, labels, k) for labels in cuts], axis=0)
    return np.where(present, best, np.nan)
