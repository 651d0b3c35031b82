"""The scalable bee colony: a search for the k centres of least squared error on a coreset.

A *candidate* is a set of centres, which the bee paper calls a food source. A bee's *visit* to it
tries some *moves*, each of which puts one centre elsewhere. A task runs one *shard* of the
candidates for a round of cycles. Between rounds, the best replaces the worst of each other shard.
"""

from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from swarmcluster.clustering.centres.colony_kernels import draw_member, link_members, try_move
from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import lloyd, seed_centres
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import map_items
from swarmcluster.clustering.kernels.distances import nearest, two_nearest
from swarmcluster.clustering.kernels.jit import Array

SHARD_CANDIDATES = 2
SCOUT_AFTER = 25  # failed visits in a row
_FIRST_STEPS = 10  # Lloyd's steps for a new candidate
_SETTLING_STEPS = 2  # and after a visit
_ROUND_CYCLES = 5
_MOST_TASKS = 8
_COPY_SHARE = 0.25  # the share of moves that copy a centre of another candidate
_CLUSTERS_A_MOVE = 64  # moves are local, so a visit tries one more for every so many clusters
# A successful visit ends by assigning all rows again, which at large k costs far more than a move.
# So a visit's moves are also multiplied by k over the first number, up to the second.
_CLUSTERS_A_VISIT = 512
_MOST_VISITS_IN_ONE = 32
# From this k on, every start has about the same error, and only moves lower it. A shard then holds
# one candidate, and takes no Lloyd's steps beyond those within each move.
_LARGE_K = 2 * _CLUSTERS_A_VISIT
# Among thousands of centres some move always gains a little, so their number is capped.
_MOVES_A_CENTRE = 6
_FEWEST_MOVES = 1000
# Mending a missed cluster gains about one cluster's error. Far smaller gains are no progress.
PROGRESS = 0.02
_error = attrgetter("error")


class Candidate(NamedTuple):
    """A set of centres, its squared error, and how many visits in a row have not lowered that."""

    centres: Array
    error: float
    failures: int = 0


_Job = tuple[int, int, list[Candidate]]  # k, a shard's number, and its candidates


class Assignment(NamedTuple):
    """Each row's nearest centre, and the squared errors that follow."""

    labels: Array
    squared: Array  # (n,) d₁², to the nearest centre; d₂² is to the next
    errors: Array  # (k,) Σ w d₁²
    removal_costs: Array  # (k,) Σ w (d₂² − d₁²): the rise in error if this centre were removed


def assign_rows(sample: Coreset, centres: Array) -> Assignment:
    """Assign the sample's rows to their nearest centres, and sum the errors by cluster."""
    labels, squared, second = two_nearest(sample.x, centres)
    errors = np.bincount(labels, sample.w * squared, len(centres))
    removal_costs = np.bincount(labels, sample.w * (second - squared), len(centres))
    return Assignment(labels, squared, errors, removal_costs)


def resize(sample: Coreset, centres: Array | None, k: int, rng: Generator) -> Array:
    """Make k centres from any number or none, by dropping the least useful or seeding more."""
    while centres is not None and len(centres) > k:
        # Two close centres are each cheap to remove, but not both, so only a few go at a time.
        count = max(1, (len(centres) - k) // 4)
        cheapest = assign_rows(sample, centres).removal_costs.argsort()[:count]
        centres = np.delete(centres, cheapest, axis=0)
    return seed_centres(*sample, k, rng, centres)


@dataclass
class Colony:
    """The state of the bee colony's search for k centres."""

    k: int
    shards: list[list[Candidate]]  # each is empty until its first task has run
    curve: list[float]  # the least error after each cycle

    @property
    def best(self) -> Candidate:
        """The candidate with the least error in any shard."""
        return min((candidate for shard in self.shards for candidate in shard), key=_error)

    def has_stalled(self, patience: int, progress: float) -> bool:
        """Whether the last `patience` cycles gained under `progress` of one cluster's error.

        It is also true if no gain is possible.
        """
        if self.k == 1 or self.curve[-1] == 0:
            return True
        earlier = self.curve[-patience - 1] if len(self.curve) > patience else np.inf
        return self.curve[-1] > earlier * (1 - progress / self.k)

    def share_best(self) -> None:
        """Copy the best candidate over the worst in each shard that has none as good."""
        best = self.best
        for shard in self.shards:
            shard.sort(key=_error)
            if shard[0].error > best.error:
                shard[-1] = best


def search(
    sample: Coreset,
    ks: list[int],
    seed: int,
    *,
    shards: int,
    patience: int,
    progress: float = PROGRESS,
    start: Array | None = None,
) -> list[Colony]:
    """Search for the centres of least error by a bee colony for each k, side by side.

    Their first candidates begin at `start`, if that is given.

    A colony stops when `patience` cycles gain under `progress` of an average cluster's error.
    """
    colonies = active = [Colony(k, [[] for _ in range(shards)], []) for k in ks]
    cycles = min(_ROUND_CYCLES, patience)
    rounds = max(map(_most_rounds, ks))
    report("foraging", 0, rounds * cycles)
    for round_ in range(rounds):
        jobs = [(colony.k, i, colony.shards[i]) for colony in active for i in range(shards)]
        run = partial(_run_shard, sample, start, cycles, seed, round_)
        results = iter(map_items(None, run, jobs, _MOST_TASKS))  # progress is counted in cycles
        for colony in active:
            candidates, curves = zip(*islice(results, shards), strict=True)
            colony.shards = list(candidates)
            colony.curve += np.min(curves, axis=0).tolist()
            colony.share_best()
        active = [colony for colony in active if not colony.has_stalled(patience, progress)]
        report("foraging", (round_ + 1 if active else rounds) * cycles, rounds * cycles)
        if not active:
            break
    return colonies


def _moves_a_visit(k: int) -> int:
    """How many moves of a centre a bee tries in one visit to a candidate of k centres."""
    return (1 + k // _CLUSTERS_A_MOVE) * min(max(k // _CLUSTERS_A_VISIT, 1), _MOST_VISITS_IN_ONE)


def _most_rounds(k: int) -> int:
    """The most rounds of tasks that a colony of k centres may run.

    It follows from a cap on moves. A candidate has two visits a cycle on average.
    """
    n_moves = max(_MOVES_A_CENTRE * k, _FEWEST_MOVES)
    return max(round(n_moves / (2 * _ROUND_CYCLES * _moves_a_visit(k))), 1)


def _run_shard(
    sample: Coreset, start: Array | None, cycles: int, seed: int, round_: int, job: _Job
) -> tuple[list[Candidate], list[float]]:
    """Improve one shard's candidates for some cycles; return them and the least error by cycle."""
    k, number, candidates = job
    shard = _Shard(sample, k, block_rng(seed, Stream.COLONY, k, number, round_), candidates, start)
    curve = [] if candidates else [shard.least_error()]
    for _ in range(cycles):
        shard.cycle()
        curve.append(shard.least_error())
    return shard.candidates, curve


class _OtherCentres(NamedTuple):
    """Another candidate's centres. They are drawn by their squared distance from this one's."""

    centres: Array
    nearest_own: Array  # for each, the nearest centre of this candidate
    cumulative: Array  # the running sum of the squared distances to those


class _Shard:
    """A few candidates, and the bee cycle that improves them."""

    def __init__(
        self, sample: Coreset, k: int, rng: Generator, given: list[Candidate], start: Array | None
    ) -> None:
        """Take the `given` candidates, or else make new ones from `start` or from seeds."""
        self.sample = sample
        self.k = k
        self.rng = rng
        count = 1 if k >= _LARGE_K else SHARD_CANDIDATES
        self.candidates = list(given) or [self._new_candidate(start) for _ in range(count)]
        self.assignments = [assign_rows(sample, candidate.centres) for candidate in self.candidates]

    def least_error(self) -> float:
        """The squared error of this shard's best candidate."""
        return min(candidate.error for candidate in self.candidates)

    def cycle(self) -> None:
        """Run one bee cycle: try to improve each candidate, then mostly the best ones.

        These are the paper's employed bees and onlookers. Its scouts then replace any candidate but
        the best that has failed too often.
        """
        if self.k == 1 or self.least_error() == 0:
            return
        count = len(self.candidates)
        for employed in range(count):
            self._visit(employed)
        ranked = sorted(range(count), key=lambda i: self.candidates[i].error)
        odds = [1 / rank**2 for rank in range(1, count + 1)]
        for draw in self.rng.random(count):
            self._visit(ranked[np.searchsorted(np.cumsum(odds), draw * sum(odds))])
        for i in sorted(ranked, key=lambda i: self.candidates[i].error)[1:]:
            if self.candidates[i].failures >= SCOUT_AFTER:
                self._replace(i, self._new_candidate(None))

    def _new_candidate(self, start: Array | None) -> Candidate:
        """Make a candidate by a few Lloyd's steps, from `start` or from k-means++ seeds."""
        centres = resize(self.sample, start, self.k, self.rng)
        found = lloyd(*self.sample, centres, max_iter=_FIRST_STEPS)
        return Candidate(found.centres, found.curve[-1])

    def _replace(self, i: int, candidate: Candidate) -> None:
        """Set candidate i, and assign the sample's rows to its centres."""
        self.candidates[i] = candidate
        self.assignments[i] = assign_rows(self.sample, candidate.centres)

    def _visit(self, i: int) -> None:
        """Try to lower candidate i's error by moving its least useful centres to poor clusters."""
        labels, squared, errors, removal_costs = self.assignments[i]
        candidate = self.candidates[i]
        k = len(errors)
        x, w = self.sample
        centres = candidate.centres.copy()
        changed = np.zeros(k, bool)
        first, following = link_members(labels, k)
        cheapest = removal_costs.argsort()
        worst = (-errors).argsort()
        others = cache(partial(self._other_centres, i))
        # Draw from further down both lists with each failed visit, and with each move of this one.
        mean_rank = min(1 + candidate.failures / 4, k / 3)
        n_moves = _moves_a_visit(k)
        mean_ranks = mean_rank * np.arange(1, n_moves + 1)[:, None]
        for ranks in (self.rng.exponential(mean_ranks, (n_moves, 2)).astype(int) % k).tolist():
            moved = int(cheapest[ranks[0]])
            target = int(worst[ranks[1]])
            if self.rng.random() < _COPY_SHARE and others().cumulative[-1] > 0:
                theirs, nearest_own, cumulative = others()
                drawn = cumulative.searchsorted(self.rng.random() * cumulative[-1])
                place = theirs[drawn]
                target = int(nearest_own[drawn])
            else:
                mass = self.rng.random() * errors[target]
                place = x[draw_member(w, squared, following, int(first[target]), mass)]
            if changed[moved] or changed[target]:  # their errors are out of date
                continue
            if try_move(x, w, first, following, squared, centres, moved, target, place):
                changed[moved] = changed[target] = True
        if not changed.any():
            self.candidates[i] = candidate._replace(failures=candidate.failures + 1)
        elif self.k >= _LARGE_K:
            self.assignments[i] = assign_rows(self.sample, centres)
            self.candidates[i] = Candidate(centres, float(self.assignments[i].errors.sum()))
        else:
            settled = lloyd(x, w, centres, max_iter=_SETTLING_STEPS)
            self._replace(i, Candidate(settled.centres, settled.curve[-1]))

    def _other_centres(self, i: int) -> _OtherCentres:
        """The centres of the candidate after i, with how far each is from candidate i's."""
        theirs = self.candidates[(i + 1) % len(self.candidates)].centres
        nearest_own, squared = nearest(theirs, self.candidates[i].centres)
        return _OtherCentres(theirs, nearest_own, np.cumsum(squared, dtype=np.float64))
