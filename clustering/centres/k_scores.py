"""How far a set of centres stands out from what k-means finds in noise.

Its *silhouette* is 1 − the mean of (distance to a row's own centre) / (distance to the next). That
is high for some k on any data, so it is set against a *baseline*: what k-means scores on a uniform
box with the data's covariance. A box is the hardest case without structure, since it cuts more
cleanly than a Gaussian.
"""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.k_range import FIRST_END, ladder
from swarmcluster.clustering.centres.kmeans import kmeans
from swarmcluster.clustering.centres.spread import AXES, spread_of, widen
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.kernels.distances import two_nearest
from swarmcluster.clustering.kernels.jit import Array

# Real groups divide without end, so the contrast creeps up with k. Each doubling of k past a
# few is charged this much; where all contrast is faint, this share of the highest.
_FREE_CLUSTERS, _PRICE, _PRICE_SHARE = 16, 0.02, 0.1
CONVINCING = 1.0  # the contrast halfway from the baseline to a perfect score
# Clusters of fewer rows gain contrast from any few that are alike, such as versions of a story.
SMALL_CLUSTER = 50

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
PARTED = 0.2


class Tally(NamedTuple):
    """Sums over the rows of each cluster, all (k,). A ratio is that of the silhouette."""

    rows: Array  # the number that have weight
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
    doubt: float = 0.0  # its standard error


def tally(x: Array, w: Array, centres: Array) -> Tally:
    """Give rows x (n, d) of weights w (n,) to their nearest centres, and sum up each cluster."""
    labels, squared, second = two_nearest(x, centres)
    ratio2 = np.divide(squared, second, out=np.ones_like(squared), where=second > 0)
    labels = labels.astype(np.intp)
    terms = (w > 0, w, w * np.sqrt(ratio2), w * ratio2, w * squared)
    return Tally(*(np.bincount(labels, term, len(centres)) for term in terms))


def best_of(scores: list[Score]) -> Score:
    """The least k within a standard error of the highest contrast less price; else the first."""
    price = min(_PRICE, _PRICE_SHARE * max(one.contrast for one in scores))

    def merit(one: Score) -> float:
        return float(one.contrast - price * np.log2(max(one.k / _FREE_CLUSTERS, 1)))

    clear = [one for one in scores if one.contrast > 0] or scores[:1]
    top = max(clear, key=merit)
    return min(one for one in clear if merit(one) >= merit(top) - top.doubt)


class Scorer:
    """Sets tallies against noise that has the spread of a coreset."""

    def __init__(self, sample: Coreset, seed: int) -> None:
        self.spread, self.seed = spread_of(sample), seed
        self._boxes: dict[tuple[int, int], Array] = {}  # `_silhouette`, by k and number of rows

    def score(self, tallies: list[Tally], n: float) -> list[Score]:
        """A score for each tally, of rows that are as informative as n of equal weight."""
        sizes = np.array([_effective_size(one.mass) for one in tallies])
        baselines, deviations = self._baseline(sizes, max(round(n), 2))
        needed = min(_ALLOWANCE + _STANDARD_ERRORS / np.sqrt(min(n, _BOX_ROWS)), _ALWAYS_CLEAR)
        bars = zip(tallies, baselines.tolist(), (needed * deviations).tolist(), strict=True)
        return [_score(sums, baseline, lead, n) for sums, baseline, lead in bars]

    def _baseline(self, sizes: Array, n: int) -> Array:
        """`_silhouette` of boxes cut into each of `sizes`, which need not be whole: (2, sizes)."""
        sample, _, sides = self.spread
        if not len(sides):
            return np.zeros((2, len(sizes)))
        # Few centres fit a box better at some numbers than at others. For many the curve is smooth.
        known = np.union1d(np.arange(2, FIRST_END + 1), ladder(2 * int(sizes.max()), 2)[1:])
        ks = known[np.unique([known.searchsorted(sizes, "right") - 1, known.searchsorted(sizes)])]
        rows = np.clip(_BOX_ROWS_A_CENTRE * ks, _BOX_ROWS, max(len(sample.w), _BOX_ROWS))
        boxes = list(zip(ks.tolist(), np.minimum(rows, n).tolist(), strict=True))
        if new := [box for box in boxes if box not in self._boxes]:
            halves = [task(_cut_boxes, sides, new[i::2], self.seed) for i in range(len(new[:2]))]
            for found in run_tasks("scoring uniform noise", halves):
                self._boxes |= found
        scores = np.transpose([self._boxes[box] for box in boxes])
        return np.array([np.interp(sizes, ks, line) for line in scores])


def _score(sums: Tally, baseline: float, needed: float, n: float) -> Score:
    k, inertia = len(sums.mass), float(sums.error.sum())
    silhouette, deviation = _silhouette(sums)
    standard_error = deviation / float(np.sqrt(n))
    lead, parted = silhouette - baseline, _parted(sums)
    # The share of the way from the baseline to a perfect score.
    if inertia == 0 and silhouette > 0.5:
        gone = 1.0
    else:
        gone = lead / (1 - baseline) if lead > needed else 0.0
    counted = min(parted / PARTED, 1)
    left = max(1 - counted * gone, 1e-9)
    doubt = counted * standard_error / ((1 - baseline) * left) if 0 < gone < 1 else 0.0
    return Score(k, inertia, silhouette, baseline * (k > 1), parted, counted * gone / left, doubt)


def _silhouette(sums: Tally) -> tuple[float, float]:
    """The mean and standard deviation of 1 − ratio; 0 for one cluster, or a row that is alone."""
    count, mass, ratio, ratio2, _ = sums
    if len(mass) == 1:
        return 0.0, 0.0
    # A row draws its own centre toward it. Measure to the centre of the others instead.
    stretch = count / np.maximum(count - 1, 1)
    # And the mean of m rows is off by chance, which adds 1/m to the squared distance of strangers.
    # The next centre's m is not known, so that of the largest other cluster makes the least of it.
    second, most = np.maximum(np.sort(count)[-2:], 1)
    m = np.where(count < most, most, second)
    typical = np.divide(stretch**2 * ratio2, mass, out=np.ones(len(mass)), where=mass > 0)
    stretch = stretch / np.sqrt(1 - np.minimum(typical / m, 1 / (m + 1)))
    mean = np.where(count > 1, stretch * ratio, mass).sum() / mass.sum()
    square = np.where(count > 1, stretch**2 * ratio2, mass).sum() / mass.sum()
    return float(1 - mean), float(np.sqrt(max(square - mean**2, 0)))


def _parted(sums: Tally) -> float:
    stray = (sums.rows < _FEWEST_ROWS) & (sums.mass < _LEAST_SHARE * sums.mass.max())
    return float(np.sort(sums.mass[~stray])[:-1].sum() / sums.mass.sum())


def _effective_size(mass: Array) -> float:
    """How many equal clusters have the entropy of these, at least 2. Strays hardly add to it."""
    shares = mass[mass > 0] / mass.sum()
    return float(np.clip(np.exp(-shares @ np.log(shares)), 2, max(len(mass), 2)))


def _cut_boxes(
    sides: Array, boxes: list[tuple[int, int]], seed: int
) -> dict[tuple[int, int], Array]:
    """For each (k, n), the `_silhouette` of k-means on n uniform rows in a box with these sides."""
    drawn = max(_BOX_ROWS, *(n for _, n in boxes))
    noise = block_rng(seed, _BOX_STREAM).random((drawn, len(sides)), np.float32)
    noise *= sides.astype(np.float32)
    scores = {}
    for k, n in boxes:
        rng = block_rng(seed, _BOX_STREAM, k)
        count = np.clip(_BOX_ROWS // n, 1, _MOST_BOXES)  # small boxes vary, so several are averaged
        cuts = [_cut_box(x, k, rng) for x in np.split(noise[: count * n], count)]
        scores[k, n] = np.mean(cuts, axis=0)
    return scores


def _cut_box(x: Array, k: int, rng: np.random.Generator) -> tuple[float, float]:
    box = Coreset(x, np.ones(len(x)))
    narrow = Coreset(np.ascontiguousarray(x[:, :AXES]), box.w)
    # A few centres turn only slowly into the box's axes, which is where they score best.
    steps, tries = max(_BOX_STEPS // k, _FEWEST_BOX_STEPS), 2 if k <= FIRST_END else 1
    fits = [kmeans(*narrow, k, rng, max_iter=steps, tol=1e-6) for _ in range(tries)]
    centres = min(fits, key=lambda fit: fit.curve[-1]).centres
    return _silhouette(tally(*box, widen(box, narrow, centres)))
