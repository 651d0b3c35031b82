"""How far a set of centres stands out from what k-means finds in noise.

Its *silhouette* is 1 − the mean of (distance to a row's own centre) / (distance to the next). That
is high for some k on any data, so it is set against a *baseline*: what k-means scores on a uniform
box with the data's covariance. A box is the hardest case without structure, since it cuts more
cleanly than a Gaussian.
"""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.coreset import Coreset
from swarmcluster.clustering.core.distance_kernels import two_nearest
from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.k_range import FIRST_END, ladder
from swarmcluster.clustering.core.kmeans import kmeans
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.spread import AXES, Spread, widen
from swarmcluster.clustering.core.tasks import run_tasks, task

WORTH_DOUBLING = 1.1
"""Twice the clusters must have so many times the contrast. Real groups divide without end."""

_BOX_ROWS, _BOX_ROWS_A_CENTRE, _MOST_BOXES, _BOX_STREAM = 4096, 32, 4, 111
_BOX_STEPS, _FEWEST_BOX_STEPS = 300, 15
# A lead over the baseline, in standard deviations of one row's ratio, is clear if it passes three
# standard errors plus an allowance for the two sides' different optimisers. On a handful of rows
# no lead could do that, so one whole deviation is always enough.
_STANDARD_ERRORS, _ALLOWANCE, _ALWAYS_CLEAR = 3.0, 0.1, 1.0
# A cluster is a few strays if it has fewer rows than this, and less of the largest one's weight.
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.01
# Beside a small far cluster every other row has a fine silhouette, whatever lies among them. So a
# lead counts in full only if this share of the weight is outside the largest cluster.
_PARTED = 0.2


class Tally(NamedTuple):
    """Sums over the rows of each cluster, all (k,). A ratio is that of the silhouette."""

    count: Array  # of rows with weight
    mass: Array  # Σ w
    ratio: Array  # Σ w ratio
    ratio2: Array  # Σ w ratio²
    error: Array  # Σ w distance²


class Score(NamedTuple):
    """What the rows say about one set of centres."""

    k: int
    inertia: float
    silhouette: float
    baseline: float
    parted: float  # the share of the weight that is neither in the largest cluster nor stray
    contrast: float  # the lead over the baseline, over what is left to 1; 0 unless it is clear

    @property
    def merit(self) -> float:
        """The contrast, less the price of so many clusters."""
        return float(self.contrast / WORTH_DOUBLING ** np.log2(self.k))


def tally(x: Array, w: Array, centres: Array) -> Tally:
    """Give rows x (n, d) of weights w (n,) to their nearest centres, and sum up each cluster."""
    labels, squared, second = two_nearest(x, centres)
    ratio2 = np.divide(squared, second, out=np.ones_like(squared), where=second > 0)
    labels = labels.astype(np.intp)
    terms = (w > 0, w, w * np.sqrt(ratio2), w * ratio2, w * squared)
    return Tally(*(np.bincount(labels, term, len(centres)) for term in terms))


def score(tallies: list[Tally], n: float, spread: Spread, seed: int) -> list[Score]:
    """Each tally against noise, for rows that are as informative as n of equal weight."""
    sizes = np.array([_effective_size(one.mass) for one in tallies])
    baselines, deviations = _baseline(spread, sizes, max(round(n), 2), seed)
    needed = min(_ALLOWANCE + _STANDARD_ERRORS / np.sqrt(min(n, _BOX_ROWS)), _ALWAYS_CLEAR)
    scores = []
    for one, baseline, deviation in zip(tallies, baselines.tolist(), deviations, strict=True):
        k, inertia, silhouette = len(one.mass), float(one.error.sum()), _silhouette(one)[0]
        lead, parted = silhouette - baseline, _parted(one)
        gone = 0.0  # the share of the way from the baseline to a perfect score
        if inertia == 0 and silhouette > 0.5:
            gone = 1.0
        elif lead > needed * deviation:
            gone = lead / (1 - baseline)
        gone *= min(parted / _PARTED, 1)
        contrast = gone / max(1 - gone, 1e-9)
        scores.append(Score(k, inertia, silhouette, baseline * (k > 1), parted, contrast))
    return scores


def _silhouette(sums: Tally) -> tuple[float, float]:
    """The mean and standard deviation of 1 − ratio; 0 for one cluster, or a row that is alone."""
    count, mass, ratio, ratio2, _ = sums
    if len(mass) == 1:
        return 0.0, 0.0
    # A row draws its own centre toward it. Measure to the centre of the others instead.
    stretch = count / np.maximum(count - 1, 1)
    mean = np.where(count > 1, stretch * ratio, mass).sum() / mass.sum()
    square = np.where(count > 1, stretch**2 * ratio2, mass).sum() / mass.sum()
    return float(1 - mean), float(np.sqrt(max(square - mean**2, 0)))


def _parted(sums: Tally) -> float:
    stray = (sums.count < _FEWEST_ROWS) & (sums.mass < _LEAST_SHARE * sums.mass.max())
    return float(np.sort(sums.mass[~stray])[:-1].sum() / sums.mass.sum())


def _effective_size(mass: Array) -> float:
    """How many equal clusters have the entropy of these, at least 2. Strays hardly add to it."""
    shares = mass[mass > 0] / mass.sum()
    return float(np.clip(np.exp(-shares @ np.log(shares)), 2, max(len(mass), 2)))


def _baseline(spread: Spread, sizes: Array, n: int, seed: int) -> Array:
    """`_silhouette` of boxes cut into each of `sizes`, which need not be whole: (2, sizes)."""
    if not len(spread.deviations):
        return np.zeros((2, len(sizes)))
    # A few centres fit a box better at some numbers than at others. For many, the curve is smooth.
    known = np.union1d(np.arange(2, FIRST_END + 1), ladder(2 * int(sizes.max()))[1:])
    around = [np.searchsorted(known, sizes, "right") - 1, np.searchsorted(known, sizes)]
    ks = known[np.unique(around)]
    rows = np.minimum(np.maximum(np.minimum(_BOX_ROWS_A_CENTRE * ks, len(spread.sample.w)), _BOX_ROWS), n)
    halves = [task(_cut_boxes, spread.deviations, ks[i::2], rows[i::2], seed) for i in (0, 1)]
    scores = np.empty((len(ks), 2))
    scores[::2], scores[1::2] = run_tasks("scoring uniform noise", halves)
    return np.array([np.interp(sizes, ks, column) for column in scores.T])


def _cut_boxes(sides: Array, ks: Array, rows: Array, seed: int) -> Array:
    """`_silhouette` of k-means for each k on a box of so many `rows`, as (ks, 2)."""
    drawn = max(rows.max(initial=0), _BOX_ROWS)
    noise = block_rng(seed, _BOX_STREAM).random((drawn, len(sides)), np.float32)
    noise *= sides.astype(np.float32)
    scores = np.zeros((len(ks), 2))
    for place, (k, n) in enumerate(zip(ks.tolist(), rows.tolist(), strict=True)):
        rng = block_rng(seed, _BOX_STREAM, k)
        # A few centres turn only slowly into the box's axes, which is where they score best.
        steps, tries = max(_BOX_STEPS // k, _FEWEST_BOX_STEPS), 1 + (k <= FIRST_END)
        count = min(max(_BOX_ROWS // n, 1), _MOST_BOXES)  # small boxes vary, so several are averaged
        for x in np.split(noise[: count * n], count):
            box = Coreset(x, np.ones(n))
            narrow = Coreset(np.ascontiguousarray(x[:, :AXES]), box.w)
            fits = [kmeans(*narrow, k, rng, max_iter=steps, tol=1e-6) for _ in range(tries)]
            centres = widen(box, narrow, min(fits, key=lambda fit: fit.curve[-1]).centres)
            scores[place] += np.divide(_silhouette(tally(*box, centres)), count)
    return scores
