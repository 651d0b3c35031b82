"""Build hierarchies over the leaves, and pick the one that gives the tightest k clusters."""

from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import as_centres
from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.overlap import leaves
from swarmcluster.clustering.overlap.centres import FEW_STEPS, as_points, refine
from swarmcluster.clustering.overlap.hierarchy import Hierarchy, agglomerate, partition
from swarmcluster.clustering.overlap.hierarchy_kernels import Rule

# A micro-cluster that straddles two topics ties them together for good, so several sets are tried:
# as many as make up this number of micro-clusters, up to a limit.
_MICRO_IN_ALL = 2 * leaves.MOST_RETRIED
_MOST_STARTS = 8
# Topics of words have vague borders, so their cuts vary more. They get more sets, and enough steps
# to settle.
_MOST_STARTS_FOR_WORDS = 16
_STEPS_FOR_WORDS = 20

_COMPARED_ROWS = 2048  # enough to tell how well two cuts agree


class GrowthSettings(NamedTuple):
    """How to agglomerate."""

    rule: Rule
    cosine: bool
    most: int  # the most clusters that a leaf may be in
    refit: bool
    on_rows: bool  # whether the leaves are rows, and not micro-clusters
    words: bool  # whether the rows were made from words


def grow(x: Any, w: Array, settings: GrowthSettings) -> list[Hierarchy]:
    """Agglomerate leaves x with weights w into one hierarchy, or two to choose from.

    Micro-clusters under cosine get a plain and a centred one.

    Without centring, general documents draw whole topics together while oddities stay apart. With
    it, one dominant topic falls to pieces. Both are cheap, and each cut takes the tighter.
    """
    merge = partial(agglomerate, w=w, rule=settings.rule, most=settings.most, refit=settings.refit)
    if settings.on_rows or not settings.cosine:
        return [merge(leaves.between_rows(x, settings.cosine))]
    return [merge(leaves.between_means(x, w, centred=centred)) for centred in (False, True)]


def tightest_cut(
    hierarchies: list[Hierarchy],
    x: Array,
    w: Array,
    k: int,
    sample: Coreset,
    settings: GrowthSettings,
) -> tuple[Hierarchy, Array, Array]:
    """Cut each hierarchy into k clusters, and keep the one whose clusters are most compact.

    Returns that hierarchy, with its clusters' means and weights.
    """
    k = min(k, len(w))
    found = [means_by_label(x, w, partition(one["merges"], k), k) for one in hierarchies]
    cuts = [(one, as_centres(m), mass) for one, (m, mass) in zip(hierarchies, found, strict=True)]
    hierarchy, means, mass = max(cuts, key=lambda cut: _tightness(cut[1], cut[2], settings.cosine))
    if settings.on_rows:
        return hierarchy, means, mass
    steps = _STEPS_FOR_WORDS if settings.words else FEW_STEPS
    return hierarchy, *refine(sample, means, settings.cosine, steps)


def _tightness(means: Array, mass: Array, cosine: bool) -> float:
    """A score of how compact clusters are, from their means and weights; higher is better.

    The sum of the rows' cosines with their clusters; or a constant less their squared error.
    """
    return float(mass @ np.linalg.norm(means.astype(np.float64), axis=1) ** (1 if cosine else 2))


def best_micro_clusters(
    sample: Coreset, count: int, k: int, settings: GrowthSettings, seed: int
) -> tuple[Array, Array]:
    """The means and weights of the set of micro-clusters that gives the best k clusters.

    That is the tightest cut; but for words the one that agrees most with the others, since the
    tightest spends clusters on form letters and recurring notices.
    """
    if count > leaves.MOST_RETRIED:
        return leaves.micro_clusters(sample, count, settings.cosine, seed, 0)
    starts = min(_MICRO_IN_ALL // count, _MOST_STARTS_FOR_WORDS if settings.words else _MOST_STARTS)
    tasks = [task(_try, sample, count, k, settings, seed, start) for start in range(starts)]
    tries = run_tasks("placing micro-clusters", tasks)
    merits = _agreement(tries) if settings.words else [one.tightness for one in tries]
    best: _Attempt = tries[int(np.argmax(merits))]
    return best.means, best.mass


class _Attempt(NamedTuple):
    """A set of micro-clusters, and what its cut is like."""

    means: Array
    mass: Array
    tightness: float
    labels: Array  # of some of the sample's rows


def _try(
    sample: Coreset, count: int, k: int, settings: GrowthSettings, seed: int, start: int
) -> _Attempt:
    """Fit one set of micro-clusters, agglomerate them, and measure their cut into k clusters."""
    x, w = leaves.micro_clusters(sample, count, settings.cosine, seed, start)
    _, means, mass = tightest_cut(grow(x, w, settings), x, w, k, sample, settings)
    some = np.ascontiguousarray(sample.x[:: -(-len(sample.x) // _COMPARED_ROWS)])
    labels = nearest(some, as_points(means, settings.cosine))[0]
    return _Attempt(x, w, _tightness(means, mass, settings.cosine), labels)


def _agreement(tries: list[_Attempt]) -> list[float]:
    """For each attempt, the sum of its cut's adjusted Rand indices with the others' cuts."""
    sums = np.zeros(len(tries))
    for a, b in combinations(range(len(tries)), 2):
        sums[[a, b]] += adjusted_rand_score(tries[a].labels, tries[b].labels)
    return list(sums)
