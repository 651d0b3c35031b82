"""Least squared error at a large k, by the partitioned k-means.

The regions get twice the centres that are wanted, and the cheapest pairs are then merged. That
moves centres to the regions that need them, and leaves no group without one, which is what the
colony's moves do at a small k.
"""

import math
from functools import cached_property, partial

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.estimator import COMPILER_BYTES
from swarmcluster.clustering.centres.kmeans import (
    Checkpoint,
    Ranked,
    Solution,
    Totals,
    as_centres,
    converge,
    highest,
    seed_centres,
    totals_over_rows,
)
from swarmcluster.clustering.centres.kmeans_kernels import TRIALS, greedy_seeds
from swarmcluster.clustering.centres.lookup import (
    MENDING_PROBES,
    TUNING_ROWS,
    Lookup,
    look_up,
    lookup_bytes,
    lookup_of,
    tuned,
)
from swarmcluster.clustering.centres.merging import merge_centres
from swarmcluster.clustering.centres.partitioned import fit_regions, mend, quotas, region_bytes
from swarmcluster.clustering.centres.regions import (
    Regions,
    plan_regions,
    sort_by_region,
    sorting_bytes,
)
from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.passes import (
    MOST_UNMERGED,
    block_groups,
    reduce_blocks,
    sample_rows,
)
from swarmcluster.clustering.core.rows import Block, Rows, block_rng, rows_per_block
from swarmcluster.clustering.core.shuffle import discard_delivered
from swarmcluster.clustering.core.workspace import MemoryWorkspace, Workspace, checkpointed
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.screening import find_nearest

MOST_MEASURED = 4096
"""Up to so many centres, a row is compared with all. Past that, a lookup is quicker."""
TOL = 3e-3
"""The share of the error under which a step's gain is not worth a pass at a large k."""

# The colony takes time in proportion to k × columns, and from here on too long. In few columns the
# regions need many centres each, or their borders would be most of them.
_LARGE_VALUES, _FEWEST_CLUSTERS, _ALWAYS_LARGE = 2**14, 32, 512
_SURPLUS = 2
# Rows for each centre of a region: to fit it, and to draw its seed from. Steps beyond these few
# would only fit the centres to the region's borders.
_FITTING_ROWS, _SEEDING_ROWS, _REGION_STEPS = 32, 6, 3
_FEWEST_STORED_ROWS = 2**14  # fewer would save no time to speak of
# A given start is offered a new seed for every so many centres, drawn from so many rows each.
_CENTRES_A_NEW_SEED, _MOST_NEW_SEEDS, _DRAWN_ROWS = 8, 512, 32
_MERGING_BYTES = 600  # for each centre that is left: the pairs that wait to be merged
_SEEDING_STREAM, _DRAWING_STREAM = 145, 146


def is_large(k: int, width: int) -> bool:
    """Whether k centres are too many for a search among all of them at once."""
    return k >= _ALWAYS_LARGE or (k >= _FEWEST_CLUSTERS and k * width >= _LARGE_VALUES)


def _stored_rows(n_rows: int, k: int) -> int:
    """About how many rows are stored by region: a sample, unless mending needs them all."""
    wanted = max(_SURPLUS * _FITTING_ROWS * k, _FEWEST_STORED_ROWS)
    return n_rows if k > MOST_MEASURED else min(wanted, n_rows)


def cost(n_rows: int, width: int, k: int) -> Cost:
    """What `ManyCentres` needs."""
    stored, sums = _stored_rows(n_rows, k), 8 * k * (width + 1)
    if k <= MOST_MEASURED:
        step = rows_per_block(width)
        held = min(len(block_groups(-(-n_rows // step))), MOST_UNMERGED)
        sweeping, results = 4 * min(step, n_rows) * (4 * width + 160) + 20 * sums, held * sums
    else:
        sweeping, results = lookup_bytes(n_rows, width) + sums, 0
    tasks = sorting_bytes(stored, width), region_bytes(stored, width), sweeping
    return Cost(
        task=COMPILER_BYTES + max(tasks),
        driver=COMPILER_BYTES + 5 * sums + _MERGING_BYTES * k + results + 2**24,
        disk=2 * stored * (4 * width + 8) + 6 * sums,  # relays write the rows once more
    )


def many_centres_of(sample: Coreset, k: int, seed: int, start: Array | None = None) -> Solution:
    """`ManyCentres.fit` for rows in memory."""
    return ManyCentres(as_rows(*sample), k, seed, MemoryWorkspace()).fit(start)


class ManyCentres:
    """The search for k centres of some rows."""

    def __init__(self, rows: Rows, k: int, seed: int, workspace: Workspace) -> None:
        self._rows, self._k, self._seed, self._workspace = rows, k, seed, workspace

    def fit(self, start: Array | None, max_iter: int = 100, tol: float = TOL) -> Solution:
        """Centres from the regions, or from any number to `start` with, after Lloyd's steps."""
        first = self._from_regions
        if start is not None and 2 * len(start) >= self._k:  # fewer are no help
            first = partial(self._from_start, start)
        found = converge(
            self._sweep,
            checkpointed(self._workspace, "many", first),
            max_iter=max_iter,
            tol=tol,
            farthest=lambda centres, count: self._draw(centres, count).x,
            checkpoint=Checkpoint(self._workspace, "mending"),
        )
        if "_regions" in self.__dict__:
            discard_delivered(self._regions.inboxes, self._workspace)
        return found

    @cached_property
    def _regions(self) -> Regions:
        rows, k = self._rows, self._k
        plan = plan_regions(rows, math.isqrt(k // 2) or 1, self._seed)
        share = _stored_rows(len(rows), k) / len(rows)
        return sort_by_region(rows, plan, self._workspace, self._seed, share)

    def _from_regions(self) -> Array:
        regions = self._regions
        # Whether a region needs centres by its error or by its rows, the surplus covers it.
        shares = regions.errors / (regions.errors.sum() or 1.0) + regions.mass / regions.mass.sum()
        counts = quotas(shares, 1, regions.counts, _SURPLUS * self._k)
        rows_each = max(_FITTING_ROWS, int(regions.counts.sum()) // (_SURPLUS * self._k))
        found = fit_regions(
            regions, partial(_fit_region, self._seed), counts, rows_each, self._seed
        )
        centres, mass = map(np.concatenate, zip(*found, strict=True))
        del found
        if len(centres) < self._k:  # equal rows left some regions' quotas unfilled
            return self._from_start(centres)
        return merge_centres(centres, mass, self._k, self._seed)

    def _from_start(self, start: Array) -> Array:
        """k centres: those of the start, but for any that a new seed replaces at a clear gain."""
        spare = min(-(-self._k // _CENTRES_A_NEW_SEED), _MOST_NEW_SEEDS)
        centres, wanted = start, max(self._k, len(start)) + spare
        while len(centres) < wanted:
            count = min(wanted - len(centres), 2 * _MOST_NEW_SEEDS)
            seeds = self._new_seeds(centres, count)
            centres = np.concatenate([centres, seeds])
            if not len(seeds):
                break
        totals = self._sweep(centres)
        is_held = totals.mass > 0
        settled = int(is_held[: len(start)].sum())
        return merge_centres(totals.means(), totals.mass[is_held], self._k, self._seed, settled)

    def _new_seeds(self, centres: Array, count: int) -> Array:
        """Up to `count` rows that lower the error most as further centres, by greedy k-means++."""
        drawn = self._draw(centres, _DRAWN_ROWS * count)
        if not len(drawn.w):
            return drawn.x
        squared = find_nearest(drawn.x, centres)[1]
        # Priority sampling: a row stands for its own error, or for the lowest priority drawn.
        floor = drawn.key.min() if len(drawn.w) == _DRAWN_ROWS * count else 0.0
        w = np.maximum(drawn.w, floor / np.maximum(squared, 1e-37))
        draws = block_rng(self._seed, _SEEDING_STREAM, len(centres), 0).random((count, TRIALS))
        return np.asarray(drawn.x[greedy_seeds(drawn.x, w, squared, draws)])

    def _draw(self, centres: Array, count: int) -> Ranked:
        """Up to `count` rows, drawn by their share of the error."""
        is_measured = self._k <= MOST_MEASURED
        rows = self._rows if is_measured else self._regions.rows
        given = centres if is_measured else self._lookup(centres)[0], count, self._seed
        merge = partial(highest, count)
        drawn: Ranked = reduce_blocks("finding far rows", rows, _draw, *given, combine=merge)
        return drawn

    def _sweep(self, centres: Array) -> Totals:
        if self._k <= MOST_MEASURED:
            return totals_over_rows("moving centres", self._rows, centres)
        lookup, order = self._lookup(centres)
        mended = mend(self._regions.rows, lookup, self._workspace, "mended")
        sums, mass = np.empty(centres.shape), np.empty(len(centres))
        first = 0
        for means, weights in zip(mended.lookup["parts"], mended.mass, strict=True):
            own = order[first : first + means.shape[0]]
            mass[own] = weights[:]
            sums[own] = means[:] * mass[own, None]
            first += len(own)
        return Totals(sums, mass, mended.error)

    def _lookup(self, centres: Array) -> tuple[Lookup, Array]:
        """A lookup of the centres whose parts tasks read from the workspace, and their order."""
        lookup, order = lookup_of(centres, self._seed)
        parts = [
            self._workspace.write("lookup", p, one[:]) for p, one in enumerate(lookup["parts"])
        ]
        return tuned(lookup, self._tuning_rows, MENDING_PROBES)[0] | {"parts": parts}, order

    @cached_property
    def _tuning_rows(self) -> Array:
        return np.asarray(sample_rows(self._rows, TUNING_ROWS, self._seed)[0])


def _fit_region(seed: int, x: Array, w: Array, quota: int, region: int) -> tuple[Array, Array]:
    """Up to `quota` centres of a region's rows, and the weight of each one's rows."""
    some = slice(_SEEDING_ROWS * quota)
    seeds = seed_centres(x[some], w[some], quota, block_rng(seed, _SEEDING_STREAM, region))
    found = converge(
        partial(Totals.of, x, w), seeds, max_iter=_REGION_STEPS, tol=0, last_sweep=False
    )
    return as_centres(found.centres), found.mass


def _draw(block: Block, centres: Array | Lookup, count: int, seed: int) -> Ranked:
    if isinstance(centres, dict):
        squared = look_up(centres, block.x)[1]
    else:
        squared = find_nearest(block.x, centres, exact=False)[1]
    uniform = 1 - block_rng(seed, _DRAWING_STREAM, block.number).random(len(squared))
    drawn = Ranked(block.w * squared / uniform, block.x, block.w).top(count)
    return Ranked(*(values[drawn.key > 0] for values in drawn))
