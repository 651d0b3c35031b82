"""Choosing the number of clusters, the same way for every method that has centres.

Each candidate's *silhouette* is 1 − the mean of (distance to its own centre) / (distance to the
next). That is high for some k on any data, so it is set against its *baseline*: what k-means scores
on a uniform box with the data's covariance. A box is the hardest case without structure, since it
cuts more cleanly than a Gaussian. If no candidate clearly beats it, the rows are one cluster.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from swarmcluster.clustering.core.coreset import Coreset
from swarmcluster.clustering.core.distance_kernels import two_nearest
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import check_enough_rows, check_number
from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.kmeans import kmeans
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.tasks import run_tasks, task

ClusterCount: TypeAlias = int | tuple[int, int] | None

DEFAULT_MOST = 30  # the end of the range that is tried if no k is given
MOST_CANDIDATES = 200

_BOX_ROWS, _MOST_BOXES, _BOX_STREAM = 4096, 4, 111
_BOX_STEPS, _FEWEST_BOX_STEPS = 300, 15
# A lead over the baseline, in standard deviations of one row's ratio, is clear if it passes three
# standard errors plus an allowance for the two sides' different optimisers. On a handful of rows
# no lead could do that, so one whole deviation is always enough.
_STANDARD_ERRORS, _ALLOWANCE, _ALWAYS_CLEAR = 3.0, 0.1, 1.0
_NEAR_THE_END = 0.9  # scores that still rise at the range's end may peak just before it by chance


def check_cluster_count(n_clusters: Any, most: float = np.inf) -> None:
    """Raise DataError unless this is None, a k, or a range (A, B)."""
    if isinstance(n_clusters, tuple | list):
        if len(n_clusters) != 2:
            raise DataError(f"A range of n_clusters is a pair (A, B), not {n_clusters!r}.")
        low, high = n_clusters
        check_number("The start of the range of n_clusters", low, 1, most, whole=True)
        most = min(most, low + MOST_CANDIDATES - 1)
        check_number("The end of the range of n_clusters", high, low, most, whole=True)
    elif n_clusters is not None:
        check_number("n_clusters", n_clusters, 1, most, whole=True)


def candidate_counts(n_clusters: ClusterCount, n_rows: int) -> range:
    """The k to try. Unless more are asked for, clusters have two rows on average."""
    if n_clusters is None:
        return range(1, max(1, min(DEFAULT_MOST, n_rows // 2)) + 1)
    low, high = n_clusters if isinstance(n_clusters, tuple | list) else (n_clusters, n_clusters)
    check_enough_rows(low, n_rows)
    return range(int(low), min(int(high), n_rows) + 1)


class Choice(NamedTuple):
    """The outcome of comparing candidates."""

    best: int  # a position among the candidates
    table: dict[str, list[float]]  # k, inertia, silhouette and baseline, for each distinct k
    notices: list[str]


def choose(rows: Rows, sample: Coreset, candidates: list[Array], ks: range, seed: int) -> Choice:
    """Score the centres found for each of `ks` in one pass over all rows, and pick one set."""
    # Too few distinct rows give several candidates the same size.
    sizes, places = np.unique([len(centres) for centres in candidates], return_index=True)
    distinct = [candidates[place] for place in places]
    *tallies, weights = reduce_blocks("scoring each k", rows, _tally_all, distinct)
    n = weights[0] ** 2 / weights[1]  # as many equal weights would be as informative
    silhouette = np.array([_silhouette(tally)[0] for tally in tallies])
    baseline, deviation = _baseline(sample, sizes, min(max(round(n), 2), _BOX_ROWS), seed)

    lead = silhouette - baseline
    needed = min(_ALLOWANCE + _STANDARD_ERRORS / np.sqrt(min(n, _BOX_ROWS)), _ALWAYS_CLEAR)
    exact = np.array([tally[3].sum() == 0 for tally in tallies]) & (silhouette > 0.5)
    clear = (sizes > 1) & ((lead > needed * deviation) | exact)
    notices = []
    if clear.any():
        # The share of the way from the baseline to a perfect score. Within a standard error of the
        # highest, fewer clusters win.
        room = np.maximum(1 - baseline, 1e-9)
        merit = np.where(clear, lead / room, -np.inf)
        doubt = 0 if exact.any() else (deviation / room)[merit.argmax()] / np.sqrt(n)
        best = int(np.argmax(merit >= merit.max() - doubt))
    else:
        best = 0 if sizes[0] == 1 else int(lead.argmax())
        notices.append(
            f"No k from {ks[0]} to {ks[-1]} separates the rows better than it would separate "
            "uniform noise." + " Give k to segment them anyway." * bool(sizes[0] == 1)
        )
    k = sizes[best]
    could_rise = k > max(_NEAR_THE_END * ks[-1], 1) and 2 * ks[-1] + 1 < len(rows)
    if not exact[best] and (could_rise or k == ks[0] > 1):
        where = "at" if k in (ks[0], ks[-1]) else "near"
        notices.append(
            f"The best k, {k}, is {where} the end of the range {ks[0]}..{ks[-1]}. Try a wider one."
        )
    table = {
        "k": sizes.tolist(),
        "inertia": [float(tally[3].sum()) for tally in tallies],
        "silhouette": silhouette.tolist(),
        "baseline": baseline.tolist(),
    }
    return Choice(int(places[best]), table, notices)


def _tally_all(block: Block, candidates: list[Array]) -> tuple[Array, ...]:
    weights = np.array([block.w.sum(), block.w @ block.w])
    return *(_tally(block.x, block.w, centres) for centres in candidates), weights


def _tally(x: Array, w: Array, centres: Array) -> Array:
    """By cluster, shape (5, k): rows, Σ w, Σ w ratio, Σ w distance² and Σ w ratio²."""
    labels, squared, second = two_nearest(x, centres)
    ratio2 = np.divide(squared, second, out=np.ones_like(squared), where=second > 0)
    labels = labels.astype(np.intp)
    terms = (w > 0, w, w * np.sqrt(ratio2), w * squared, w * ratio2)
    return np.array([np.bincount(labels, term, len(centres)) for term in terms])


def _silhouette(tally: Array) -> tuple[float, float]:
    """The mean and standard deviation of 1 − ratio; 0 for one cluster, or a row that is alone."""
    count, mass, ratio, _, ratio2 = tally
    if len(mass) == 1:
        return 0.0, 0.0
    # A row draws its own centre toward it. Measure to the centre of the others instead.
    stretch = count / np.maximum(count - 1, 1)
    mean = np.where(count > 1, stretch * ratio, mass).sum() / mass.sum()
    square = np.where(count > 1, stretch**2 * ratio2, mass).sum() / mass.sum()
    return float(1 - mean), float(np.sqrt(max(square - mean**2, 0)))


def _baseline(sample: Coreset, sizes: Array, n: int, seed: int) -> Array:
    """`_silhouette` for each size on boxes of n rows, shape (2, sizes)."""
    share = sample.w / sample.w.sum()
    centred = (sample.x - share @ sample.x) * np.sqrt(share)[:, None]
    narrow = centred if len(centred) >= centred.shape[1] else centred.T
    variances = np.linalg.eigvalsh(narrow.T @ narrow)
    if variances[-1] <= 0:
        return np.zeros((2, len(sizes)))
    sides = np.sqrt(variances[variances > 1e-9 * variances[-1]] / variances[-1])
    halves = [task(_score_boxes, sides, sizes[odd::2], n, seed) for odd in (0, 1)]
    scores = np.empty((len(sizes), 2))
    scores[::2], scores[1::2] = run_tasks("scoring uniform noise", halves)
    return scores.T


def _score_boxes(sides: Array, sizes: Array, n: int, seed: int) -> Array:
    rng, w = block_rng(seed, _BOX_STREAM), np.ones(n)
    count = min(_BOX_ROWS // n, _MOST_BOXES)  # small boxes vary, so several are averaged
    scores = np.zeros((len(sizes), 2))
    for _ in range(count):
        box = (rng.random((n, len(sides))) * sides).astype(np.float32)
        for place, k in enumerate(sizes):
            # A few centres turn only slowly into the box's axes, which is where they score best.
            steps = max(_BOX_STEPS // k, _FEWEST_BOX_STEPS)
            fits = [kmeans(box, w, k, rng, max_iter=steps, tol=1e-6) for _ in range(2)]
            centres = min(fits, key=lambda fit: fit.curve[-1]).centres
            scores[place] += _silhouette(_tally(box, w, centres))
    return scores / count
