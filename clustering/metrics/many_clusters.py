"""Which of very many clusters are looked at closely. All of them are counted and averaged."""

import numpy as np

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.jit import Array

MANY_CLUSTERS = 5000
"""With more than this, nothing is done for every pair of clusters, or for each in each block."""
# A summary or report lists so many of the largest and of the smallest clusters.
LARGEST_SHOWN = 100
SMALLEST_SHOWN = 20

_DRAWN = 1000  # clusters' silhouettes vary by about 0.15, so these fix the mean to 0.005
_WIDEST = 100  # the greatest diameter is sought in these, since a stray row widens its cluster
MOST_MEASURED = 2 * _DRAWN + _WIDEST + LARGEST_SHOWN + SMALLEST_SHOWN
"""About the most that `chances_of_measuring` adds up to."""


def at_both_ends(sizes: Array, numbers: Array, n_largest: int, n_smallest: int) -> Array:
    """The largest and the smallest clusters that have rows, by falling size and rising number."""
    order = np.lexsort((numbers, -sizes))[: np.count_nonzero(sizes)]
    return np.concatenate([order[:n_largest], order[n_largest:][-n_smallest:]])


def shown_clusters(sizes: Array, numbers: Array) -> Array:
    """The clusters that a report lists of very many: the largest and smallest, by size."""
    return at_both_ends(sizes, numbers, LARGEST_SHOWN, SMALLEST_SHOWN)


def chances_of_measuring(mass: Array, spreads: Array, shown: Array) -> Array:
    """Each cluster's chance to be in the sample that is scored when there are very many.

    It suits both a mean over rows and a mean over clusters. The widest and the `shown` are certain.
    """
    has_weight = mass > 0
    shares = np.maximum(safe_divide(mass, mass.sum()), has_weight / max(has_weight.sum(), 1))
    chances: Array = _DRAWN * shares
    widest = np.argsort(-spreads, kind="stable")[:_WIDEST]
    chances[widest] = 1
    chances[shown] = 1
    return chances.clip(max=1)


def draw_clusters(chances: Array, seed: int) -> Array:
    """Draw each cluster independently with its chance, and return the sorted labels drawn."""
    return np.flatnonzero(block_rng(seed, Stream.MEASURED_CLUSTERS).random(len(chances)) < chances)
