"""Score a set of centres against what k-means finds in noise.

Its *silhouette* is 1 − the mean *ratio* (distance to a row's own centre) / (distance to the next).
That is high for some k on any data, so it is compared with a *baseline*: what k-means scores on a
uniform box with the data's covariance. A box is the hardest case without structure, since it cuts
more cleanly than a Gaussian. The *contrast* is (silhouette − baseline) / (1 − silhouette).
"""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.k_range import FIRST_END, geometric_ks
from swarmcluster.clustering.centres.kmeans import kmeans
from swarmcluster.clustering.centres.sample_pca import AXES, sample_pca, to_all_columns
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.kernels.distances import two_nearest
from swarmcluster.clustering.kernels.jit import Array

# Real groups divide without end, so the contrast creeps up with k. Each doubling of k past the
# first number is penalised by the second, or by the third times the highest contrast if less.
_FREE_CLUSTERS = 16
_PENALTY = 0.02
_PENALTY_SHARE = 0.1

CONVINCING = 1.0  # the contrast of a silhouette halfway from the baseline to 1
FAINT = 1 / 3  # and of one a quarter of the way
# Clusters of fewer rows gain contrast from any few that are alike, such as versions of a story.
SMALL_CLUSTER = 50

_BOX_ROWS = 4096
_BOX_ROWS_A_CENTRE = 32
_MOST_BOXES = 4
_BOX_STEPS = 300
_FEWEST_BOX_STEPS = 15
# A lead over the baseline, in standard deviations of one row's ratio, is significant if it passes
# three standard errors plus an allowance for the two sides' different optimisers. On a handful of
# rows no lead could do that, so one whole deviation is always enough.
_STANDARD_ERRORS = 3.0
_ALLOWANCE = 0.1
_ALWAYS_CLEAR = 1.0
# A cluster counts as outliers if it has fewer rows than this, and less of the largest's weight.
_FEWEST_ROWS = 10
_LEAST_SHARE = 0.01
# Beside a small far cluster every other row has a fine silhouette, whatever lies among them. So a
# lead counts in full only if this share of the weight is outside the largest cluster.
LEAST_SPLIT = 0.2


class SilhouetteSums(NamedTuple):
    """Sums over the rows of each cluster, all (k,), from which a `Score` is computed."""

    rows: Array  # the number that have weight
    mass: Array  # Σ w
    ratio: Array  # Σ w ratio
    ratio2: Array  # Σ w ratio²
    error: Array  # Σ w distance²


class Score(NamedTuple):
    """The scores of one set of centres."""

    k: int
    inertia: float
    silhouette: float
    baseline: float
    split_share: float  # the share of the weight outside the largest cluster, less outliers
    contrast: float  # 0 unless the lead over the baseline is significant
    standard_error: float = 0.0  # of the contrast


def silhouette_sums(x: Array, w: Array, centres: Array) -> SilhouetteSums:
    """Assign rows x (n, d) to their nearest centres, and sum what a silhouette needs."""
    labels, squared, second = two_nearest(x, centres)
    ratio2 = np.divide(squared, second, out=np.ones_like(squared), where=second > 0)
    labels = labels.astype(np.intp)
    terms = (w > 0, w, w * np.sqrt(ratio2), w * ratio2, w * squared)
    return SilhouetteSums(*(np.bincount(labels, term, len(centres)) for term in terms))


def best_of(scores: list[Score]) -> Score:
    """Pick the smallest k that scores within a standard error of the best.

    The score is the contrast with noise, less a penalty for many clusters. If no k beats noise, the
    first is picked.
    """
    penalty = min(_PENALTY, _PENALTY_SHARE * max(one.contrast for one in scores))

    def penalised(one: Score) -> float:
        """A score's contrast, less the penalty for each doubling of k past the free ones."""
        return float(one.contrast - penalty * np.log2(max(one.k / _FREE_CLUSTERS, 1)))

    clear = [one for one in scores if one.contrast > 0] or scores[:1]
    top = max(clear, key=penalised)
    return min(one for one in clear if penalised(one) >= penalised(top) - top.standard_error)


class Scorer:
    """Turns `SilhouetteSums` into scores, against uniform noise with a coreset's covariance."""

    def __init__(self, sample: Coreset, seed: int) -> None:
        """Find the coreset's principal components, which give the noise its shape."""
        self.pca = sample_pca(sample)
        self.seed = seed
        self._boxes: dict[tuple[int, int], Array] = {}  # `_silhouette`, by k and number of rows

    def score(self, sums_by_k: list[SilhouetteSums], n: float) -> list[Score]:
        """Turn each clustering's sums into a `Score`, comparing its silhouette with noise.

        n is the effective sample size of the rows that were summed.
        """
        sizes = np.array([_effective_size(one.mass) for one in sums_by_k])
        baselines, deviations = self._baseline(sizes, max(round(n), 2))
        needed = min(_ALLOWANCE + _STANDARD_ERRORS / np.sqrt(min(n, _BOX_ROWS)), _ALWAYS_CLEAR)
        cases = zip(sums_by_k, baselines.tolist(), (needed * deviations).tolist(), strict=True)
        return [_score(sums, baseline, lead, n) for sums, baseline, lead in cases]

    def _baseline(self, sizes: Array, n: int) -> Array:
        """The silhouette that k-means gets on n rows of uniform noise, for each k in `sizes`.

        Returns its mean and standard deviation, (2, len(sizes)). A fractional k is interpolated.
        """
        sample, _, sides = self.pca
        if not len(sides):
            return np.zeros((2, len(sizes)))
        # Few centres fit a box better at some numbers than at others. For many the curve is smooth.
        known = np.union1d(np.arange(2, FIRST_END + 1), geometric_ks(2 * int(sizes.max()), 2)[1:])
        ks = known[np.unique([known.searchsorted(sizes, "right") - 1, known.searchsorted(sizes)])]
        rows = np.clip(_BOX_ROWS_A_CENTRE * ks, _BOX_ROWS, max(len(sample.w), _BOX_ROWS))
        boxes = list(zip(ks.tolist(), np.minimum(rows, n).tolist(), strict=True))
        if new := [box for box in boxes if box not in self._boxes]:
            halves = [task(_cut_boxes, sides, new[i::2], self.seed) for i in range(len(new[:2]))]
            for found in run_tasks("scoring uniform noise", halves):
                self._boxes |= found
        scores = np.transpose([self._boxes[box] for box in boxes])
        return np.array([np.interp(sizes, ks, line) for line in scores])


def _score(sums: SilhouetteSums, baseline: float, needed: float, n: float) -> Score:
    """Compute the `Score` of one clustering of n rows, against noise's `baseline` silhouette.

    Its contrast is 0 unless its silhouette leads by more than `needed`.
    """
    k = len(sums.mass)
    inertia = float(sums.error.sum())
    silhouette, deviation = _silhouette(sums)
    lead = silhouette - baseline
    split_share = _split_share(sums)
    # The share of the way from the baseline to a perfect score.
    if inertia == 0 and silhouette > 0.5:
        progress = 1.0
    else:
        progress = lead / (1 - baseline) if lead > needed else 0.0
    counted = min(split_share / LEAST_SPLIT, 1)
    left = max(1 - counted * progress, 1e-9)
    contrast = counted * progress / left
    noise = deviation / float(np.sqrt(n))
    error = counted * noise / ((1 - baseline) * left) if 0 < progress < 1 else 0.0
    return Score(k, inertia, silhouette, baseline if k > 1 else 0.0, split_share, contrast, error)


def _silhouette(sums: SilhouetteSums) -> tuple[float, float]:
    """The mean and standard deviation of the rows' silhouettes by centres, from their sums.

    A row's is 1 − (distance to its centre) / (distance to the next), corrected for small clusters.
    It is 0 if there is one cluster, or the row is alone.
    """
    count, mass, ratio, ratio2, _ = sums
    if len(mass) == 1:
        return 0.0, 0.0
    # A row pulls its own centre toward it, so measure to the mean of the other rows instead.
    stretch = count / np.maximum(count - 1, 1)
    # The mean of m rows is off by chance, which adds 1/m to squared distances from outside it. The
    # next centre's m is unknown, so the largest other cluster's gives the least correction.
    second, most = np.maximum(np.sort(count)[-2:], 1)
    m = np.where(count < most, most, second)
    typical = np.divide(stretch**2 * ratio2, mass, out=np.ones(len(mass)), where=mass > 0)
    stretch = stretch / np.sqrt(1 - np.minimum(typical / m, 1 / (m + 1)))
    mean = np.where(count > 1, stretch * ratio, mass).sum() / mass.sum()
    square = np.where(count > 1, stretch**2 * ratio2, mass).sum() / mass.sum()
    return float(1 - mean), float(np.sqrt(max(square - mean**2, 0)))


def _split_share(sums: SilhouetteSums) -> float:
    """The share of the weight outside the largest cluster, not counting clusters of outliers."""
    outliers = (sums.rows < _FEWEST_ROWS) & (sums.mass < _LEAST_SHARE * sums.mass.max())
    return float(np.sort(sums.mass[~outliers])[:-1].sum() / sums.mass.sum())


def _effective_size(mass: Array) -> float:
    """How many equal clusters would have the entropy of these clusters' weights; at least 2."""
    shares = mass[mass > 0] / mass.sum()
    return float(np.clip(np.exp(-shares @ np.log(shares)), 2, max(len(mass), 2)))


def _cut_boxes(
    sides: Array, boxes: list[tuple[int, int]], seed: int
) -> dict[tuple[int, int], Array]:
    """For each (k, n), the silhouette of k-means on n uniform rows in a box with these sides.

    Each is a mean and a standard deviation.
    """
    drawn = max(_BOX_ROWS, *(n for _, n in boxes))
    noise = block_rng(seed, Stream.UNIFORM_NOISE).random((drawn, len(sides)), np.float32)
    noise *= sides.astype(np.float32)
    scores = {}
    for k, n in boxes:
        rng = block_rng(seed, Stream.UNIFORM_NOISE, k)
        count = np.clip(_BOX_ROWS // n, 1, _MOST_BOXES)  # small boxes vary, so several are averaged
        cuts = [_cut_box(x, k, rng) for x in np.split(noise[: count * n], count)]
        scores[k, n] = np.mean(cuts, axis=0)
    return scores


def _cut_box(x: Array, k: int, rng: np.random.Generator) -> tuple[float, float]:
    """Run k-means on rows of noise, and return the mean and deviation of its silhouette."""
    box = Coreset(x, np.ones(len(x)))
    reduced = Coreset(np.ascontiguousarray(x[:, :AXES]), box.w)
    # A few centres turn only slowly into the box's axes, which is where they score best.
    steps = max(_BOX_STEPS // k, _FEWEST_BOX_STEPS)
    tries = 2 if k <= FIRST_END else 1
    fits = [kmeans(*reduced, k, rng, max_iter=steps, tol=1e-6) for _ in range(tries)]
    centres = min(fits, key=lambda fit: fit.curve[-1]).centres
    return _silhouette(silhouette_sums(*box, to_all_columns(box, reduced, centres)))
