"""The paper's four colonies, on its objective: the sum of unsquared distances to cluster means.

A candidate (the paper's food source) is a set of centres that assigns the rows. It is scored by the
means of those clusters, which may lie elsewhere. The paper defines no move, so that is ours.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.colony import SCOUT_AFTER
from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import lloyd
from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array, kernel

VARIANTS = ("abc", "kabc", "abck", "kabck")
MOST_ROWS = 20_000  # every one of some 10,000 moves reads all rows
CANDIDATES = 10
PATIENCE = 100
_SHIFTING = 0.75  # the share of moves that shift a centre
_SHIFT = 0.3  # how far at most, as a share of the way to a row
_JUMP_STEPS = 5
_KMEANS_STEPS = 100
_FINALISTS = 3  # the paper's p: how many of the best solutions end with k-means
_objective = attrgetter("objective")


class FoodSource(NamedTuple):
    """A candidate solution: a set of centres, each row's cluster, and the objective."""

    centres: Array
    labels: Array
    objective: float


@kernel
def distance_to_means(x: Array, w: Array, labels: Array, means: Array) -> float:
    """Sum the rows' weighted, unsquared distances to the means of their clusters.

    Σ w_i ‖x_i − means[labels_i]‖, for x (n, d), w and labels (n,), and means (k, d).
    """
    total = 0.0
    for i in range(len(x)):
        squared = 0.0
        c = labels[i]
        for j in range(x.shape[1]):
            squared += (x[i, j] - means[c, j]) ** 2
        total += w[i] * np.sqrt(squared)
    return total


def evaluate(rows: Coreset, centres: Array) -> FoodSource:
    """Score centres by the sum of rows' distances to their cluster's mean.

    The score is infinite if a cluster is empty.
    """
    labels = nearest(rows.x, centres)[0]
    means, mass = means_by_label(*rows, labels, len(centres))
    objective = distance_to_means(*rows, labels, means) if mass.all() else np.inf
    return FoodSource(centres, labels, objective)


def run_colony(
    rows: Coreset,
    k: int,
    variant: str,
    rng: np.random.Generator,
    *,
    patience: int,
    start: Array | None,
) -> tuple[Array, list[float]]:
    """Search for k centres by the paper's artificial bee colony, in one of its variants.

    Returns the best centres, and the least objective after each cycle. `start` is a first
    candidate. The search ends after `patience` cycles without a gain.
    """
    distinct = np.unique(rows.x, axis=0)

    def k_means(centres: Array) -> FoodSource:
        """The candidate that k-means reaches from these centres."""
        return evaluate(rows, lloyd(*rows, centres, max_iter=_KMEANS_STEPS, tol=0).centres)

    def new_candidate(with_k_means: bool) -> FoodSource:
        """A candidate of k random distinct rows, improved by k-means if asked."""
        centres = distinct[rng.choice(len(distinct), min(k, len(distinct)), replace=False)]
        return k_means(centres) if with_k_means else evaluate(rows, centres)

    candidates = [new_candidate(variant.startswith("k")) for _ in range(CANDIDATES)]
    if start is not None:
        candidates[0] = evaluate(rows, start)
    failures = np.zeros(CANDIDATES, int)

    def visit(i: int) -> None:
        """Try one random move on candidate i; keep it if it is better, or count a failure."""
        tried = _neighbour(rows, candidates[i], rng)
        if tried.objective < candidates[i].objective:
            candidates[i] = tried
            failures[i] = 0
        else:
            failures[i] += 1

    best = min(candidates, key=_objective)
    curve = [best.objective]
    stalled = 0
    while stalled < patience and min(candidate.objective for candidate in candidates) > 0:
        for employed in range(CANDIDATES):
            visit(employed)
        odds = 1 / np.clip([candidate.objective for candidate in candidates], 1e-300, 1e300)
        for onlooker in rng.choice(CANDIDATES, CANDIDATES, p=odds / odds.sum()):
            visit(onlooker)
        best = min(best, *candidates, key=_objective)
        for scout in np.flatnonzero(failures >= SCOUT_AFTER):
            candidates[scout] = new_candidate(variant == "kabck")
            failures[scout] = 0
        best = min(best, *candidates, key=_objective)
        stalled = 0 if best.objective < curve[-1] else stalled + 1
        curve.append(best.objective)
        report("cycles without a gain", stalled, patience)
    if variant.endswith("k"):
        # k-means lowers another objective, so its results count only where they are better.
        finalists = sorted([best, *candidates], key=_objective)[:_FINALISTS]
        best = min(best, *(k_means(candidate.centres) for candidate in finalists), key=_objective)
        curve.append(best.objective)
    return best.centres, curve


def _neighbour(rows: Coreset, candidate: FoodSource, rng: np.random.Generator) -> FoodSource:
    """A random variation of a candidate: one centre shifts, or jumps to any row.

    A shift is along the line to one of the centre's rows. A few k-means steps follow a jump.
    """
    centres = candidate.centres.copy()
    c = rng.integers(len(candidate.centres))
    members = np.flatnonzero(candidate.labels == c)
    if len(members) and rng.random() < _SHIFTING:
        member = rows.x[members[rng.integers(len(members))]]
        centres[c] += rng.uniform(-_SHIFT, _SHIFT) * (member - centres[c])
        return evaluate(rows, centres)
    centres[c] = rows.x[rng.integers(len(rows.x))]
    settled = lloyd(*rows, centres, max_iter=_JUMP_STEPS, tol=0).centres
    return evaluate(rows, settled) if len(settled) == len(centres) else candidate
