"""How many topics rows that were made from words have.

Their silhouette rises with k on nearly any collection, since each frequent word and each story
told twice makes a tight group. But k topics also spread the rows along k − 1 directions, and those
stand out from the many in which single words vary.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import median_abs_deviation

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.k_scores import CONVINCING, FAINT, SMALL_CLUSTER
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.overlap.centres import as_points

# A direction stands out if its variance is this many standard deviations above the median one's.
# The deviation is taken from the median too, since topics would inflate it.
_DEVIATIONS = 4.5
# Among fewer directions than this the median one may be a topic's, so a clear drop must show it.
_FEWEST_DIRECTIONS = 20
_CLEAR_DROP = 3.0

_NEGLIGIBLE = 1e-6  # of the greatest variance: rounding error in float32 rows
_SAME_TOPIC = 0.8  # clusters with a higher cosine differ only in wording, however tight they are


def topic_count(sample: Coreset, scores: dict[str, list[float]], means: Array, n_rows: int) -> int:
    """Estimate the number of topics in rows made from words.

    If the clusters that the silhouette chose (`means`, among `scores`) are clear, it counts those
    that differ by more than wording. Otherwise it is one more than the principal directions that
    stand out.
    """
    k = len(means)
    place = scores["k"].index(k)
    silhouette = scores["silhouette"][place]
    baseline = scores["baseline"][place]
    needed = FAINT if n_rows >= SMALL_CLUSTER * k else CONVINCING
    if silhouette - baseline < needed * (1 - silhouette) and (count := _directions(sample)) >= 0:
        return count + 1
    points = as_points(means, cosine=True)
    return int(connected_components(points @ points.T > _SAME_TOPIC)[0])


def _directions(sample: Coreset) -> int:
    """Count the principal directions whose variance stands out; −1 if too few to tell."""
    covariance = np.cov(sample.x, rowvar=False, aweights=sample.w, ddof=0)
    variances = np.linalg.eigvalsh(np.atleast_2d(covariance))[::-1]
    variances = variances[variances > _NEGLIGIBLE * abs(variances[0])]
    if len(variances) >= _FEWEST_DIRECTIONS:
        deviation = median_abs_deviation(variances, scale="normal")
        return int((variances > np.median(variances) + _DEVIATIONS * deviation).sum())
    above_the_mean = variances[:-1] * len(variances) > variances.sum()
    drops = (variances[:-1] / variances[1:])[above_the_mean]
    return int(drops.argmax()) + 1 if drops.max(initial=0) >= _CLEAR_DROP else -1
