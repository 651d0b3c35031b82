"""The scalable colony: food sources are sets of centres, scored by squared error on a coreset.

A task runs a whole *shard* of the population for a round of cycles. Between rounds, the best source
of all takes the place of the worst in each shard that lacks it.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.colony_kernels import draw_member, link_members, try_move
from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import kmeans, lloyd, seed_centres
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.kernels.distances import nearest, two_nearest
from swarmcluster.clustering.kernels.jit import Array

SHARD_SOURCES = 2
SCOUT_AFTER = 25  # failed visits in a row
_FIRST_STEPS, _SETTLING_STEPS = 10, 2  # of Lloyd, for a new source and after a move
_ROUND_CYCLES, _MOST_TASKS = 5, 8
_BORROWING = 0.25  # the share of moves
_CLUSTERS_A_MOVE = 64  # moves are local, so a visit tries one more for every so many clusters
# A visit that gains ends with a sweep of all rows and centres, beside which a move costs ever
# less as k grows. So for every so many clusters, a visit does the moves of one more, up to a limit.
_CLUSTERS_A_VISIT, _MOST_VISITS_IN_ONE = 512, 32
# From this k on, every start has about the same error, and only moves lower it. A shard then works
# one source, and leaves it to the moves' own repairs to settle it.
_LARGE = 2 * _CLUSTERS_A_VISIT
# Among thousands of centres some move always gains a little, so a source gets only so many.
_MOVES_A_CENTRE, _FEWEST_MOVES = 6, 1000
# Mending a missed cluster gains about one cluster's error. Far smaller gains are no progress.
PROGRESS = 0.02
_STREAM = 121
_error = attrgetter("error")


class Source(NamedTuple):
    """A solution, and how many visits in a row have failed to improve it."""

    centres: Array
    error: float
    failures: int = 0


class Survey(NamedTuple):
    """What the rows say about a source's clusters."""

    labels: Array
    squared: Array
    errors: Array  # (k,) Σ w d₁²
    losses: Array  # (k,) Σ w (d₂² − d₁²): what the error would gain without this centre


def survey(sample: Coreset, centres: Array) -> Survey:
    """Give each row to its nearest centre, and sum up each cluster."""
    labels, squared, second = two_nearest(sample.x, centres)
    errors = np.bincount(labels, sample.w * squared, len(centres))
    losses = np.bincount(labels, sample.w * (second - squared), len(centres))
    return Survey(labels, squared, errors, losses)


def resize(sample: Coreset, centres: Array, k: int, rng: np.random.Generator) -> Array:
    """k centres from any number: drop those that are cheapest to lose, or seed more."""
    while len(centres) > k:
        # Neighbours are cheap because of each other, so only a few go at a time.
        count = max(1, (len(centres) - k) // 4)
        centres = np.delete(centres, survey(sample, centres).losses.argsort()[:count], axis=0)
    return seed_centres(*sample, k, rng, centres)


@dataclass
class Colony:
    """The search for one k."""

    k: int
    shards: list[list[Source]]  # empty until a task founds them
    start: Array | None
    curve: list[float]  # the least error after each cycle

    @property
    def best(self) -> Source:
        return min((source for shard in self.shards for source in shard), key=_error)

    def has_stalled(self, patience: int, progress: float) -> bool:
        """Whether `patience` cycles have brought no progress, or none is possible."""
        if self.k == 1 or self.curve[-1] == 0:
            return True
        earlier = self.curve[-patience - 1] if len(self.curve) > patience else np.inf
        return self.curve[-1] > earlier * (1 - progress / self.k)

    def trade(self) -> None:
        """Give the best source to every shard that has none as good."""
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
    """Run a colony for each k, in shared rounds. All first sources grow from `start`, if given.

    A colony stops when `patience` cycles gain under `progress` of an average cluster's error.
    """
    colonies = active = [Colony(k, [[] for _ in range(shards)], start, []) for k in ks]
    cycles, rounds = min(_ROUND_CYCLES, patience), max(map(_most_rounds, ks))
    report("foraging", 0, rounds * cycles)
    for round_ in range(rounds):
        jobs = [(colony, shard) for colony in active for shard in range(shards)]
        batches = [jobs[i::_MOST_TASKS] for i in range(min(len(jobs), _MOST_TASKS))]
        tasks = [
            task(_run_shards, sample, [_only(*job) for job in batch], cycles, seed, round_)
            for batch in batches
        ]
        curves: dict[int, list[list[float]]] = {colony.k: [] for colony in active}
        done = run_tasks(None, tasks)  # progress is counted in cycles, over all rounds
        for batch, results in zip(batches, done, strict=True):
            for (colony, shard), (sources, curve) in zip(batch, results, strict=True):
                colony.shards[shard] = sources
                curves[colony.k].append(curve)
        for colony in active:
            colony.curve += np.min(curves[colony.k], axis=0).tolist()
            colony.trade()
        active = [colony for colony in active if not colony.has_stalled(patience, progress)]
        report("foraging", (round_ + 1 if active else rounds) * cycles, rounds * cycles)
        if not active:
            break
    return colonies


def _moves_a_visit(k: int) -> int:
    return (1 + k // _CLUSTERS_A_MOVE) * min(max(k // _CLUSTERS_A_VISIT, 1), _MOST_VISITS_IN_ONE)


def _most_rounds(k: int) -> int:
    """A source has two visits a cycle on average: an employed bee's and an onlooker's."""
    moves = max(_MOVES_A_CENTRE * k, _FEWEST_MOVES)
    return max(round(moves / (2 * _ROUND_CYCLES * _moves_a_visit(k))), 1)


def _only(colony: Colony, shard: int) -> tuple[Colony, int]:
    return replace(colony, shards=[colony.shards[shard]], curve=[]), shard


def _run_shards(
    sample: Coreset, jobs: list[tuple[Colony, int]], cycles: int, seed: int, round_: int
) -> list[tuple[list[Source], list[float]]]:
    results = []
    for colony, number in jobs:
        shard = _Shard(sample, colony, block_rng(seed, _STREAM, colony.k, number, round_))
        curve = [] if colony.shards[0] else [shard.least_error()]
        for _ in range(cycles):
            shard.cycle()
            curve.append(shard.least_error())
        results.append((shard.sources, curve))
    return results


class _Lacking(NamedTuple):
    """Another source's centres, to be drawn by their distance from those of this one."""

    centres: Array
    homes: Array  # the nearest centre of this source
    running: Array  # the running sum of the squared distances to those


class _Shard:
    """A few sources and the bees that work them."""

    def __init__(self, sample: Coreset, colony: Colony, rng: np.random.Generator) -> None:
        self.sample, self.k, self.rng = sample, colony.k, rng
        count = 1 if self.k >= _LARGE else SHARD_SOURCES
        self.sources = list(colony.shards[0]) or [
            self._discover(colony.start) for _ in range(count)
        ]
        self.surveys = [survey(sample, source.centres) for source in self.sources]

    def least_error(self) -> float:
        return min(source.error for source in self.sources)

    def cycle(self) -> None:
        """Employed bees visit every source, onlookers the better ones, and scouts start anew."""
        if self.k == 1 or self.least_error() == 0:
            return
        count = len(self.sources)
        for employed in range(count):
            self._visit(employed)
        ranked = sorted(range(count), key=lambda i: self.sources[i].error)
        appeal = [1 / rank**2 for rank in range(1, count + 1)]
        for draw in self.rng.random(count):
            self._visit(ranked[np.searchsorted(np.cumsum(appeal), draw * sum(appeal))])
        for i in sorted(ranked, key=lambda i: self.sources[i].error)[1:]:
            if self.sources[i].failures >= SCOUT_AFTER:
                self._replace(i, self._discover(None))

    def _discover(self, start: Array | None) -> Source:
        if start is None:
            found = kmeans(*self.sample, self.k, self.rng, max_iter=_FIRST_STEPS)
        else:
            centres = resize(self.sample, start, self.k, self.rng)
            found = lloyd(*self.sample, centres, max_iter=_FIRST_STEPS)
        return Source(found.centres, found.curve[-1])

    def _replace(self, i: int, source: Source) -> None:
        self.sources[i], self.surveys[i] = source, survey(self.sample, source.centres)

    def _visit(self, i: int) -> None:
        """Move centres that are cheap to lose into clusters of high error."""
        source, (labels, squared, errors, losses) = self.sources[i], self.surveys[i]
        k, (x, w) = len(source.centres), self.sample
        centres, spent = source.centres.copy(), np.zeros(k, bool)
        first, following = link_members(labels, k)
        cheapest, worst = losses.argsort(), (-errors).argsort()
        lacking = cache(partial(self._lacking, i))
        # The search reaches further down both lists the longer it has failed, and with each
        # move of a visit.
        reach, moves = min(1 + source.failures / 4, k / 3), _moves_a_visit(k)
        reaches = reach * np.arange(1, moves + 1)[:, None]
        for ranks in (self.rng.exponential(reaches, (moves, 2)).astype(int) % k).tolist():
            moved, target = int(cheapest[ranks[0]]), int(worst[ranks[1]])
            if self.rng.random() < _BORROWING and lacking().running[-1] > 0:
                theirs, homes, running = lacking()
                drawn = running.searchsorted(self.rng.random() * running[-1])
                place, target = theirs[drawn], int(homes[drawn])
            else:
                mass = self.rng.random() * errors[target]
                place = x[draw_member(w, squared, following, int(first[target]), mass)]
            if spent[moved] or spent[target]:  # the survey no longer holds for these
                continue
            if try_move(x, w, first, following, squared, centres, moved, target, place):
                spent[moved] = spent[target] = True
        if not spent.any():
            self.sources[i] = source._replace(failures=source.failures + 1)
        elif self.k >= _LARGE:
            self.surveys[i] = survey(self.sample, centres)
            self.sources[i] = Source(centres, float(self.surveys[i].errors.sum()))
        else:
            settled = lloyd(x, w, centres, max_iter=_SETTLING_STEPS)
            self._replace(i, Source(settled.centres, settled.curve[-1]))

    def _lacking(self, i: int) -> _Lacking:
        theirs = self.sources[(i + 1) % len(self.sources)].centres
        homes, squared = nearest(theirs, self.sources[i].centres)
        return _Lacking(theirs, homes, np.cumsum(squared, dtype=np.float64))
