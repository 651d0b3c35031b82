"""Least squared error at a large k, by the partitioned k-means.

The regions get twice the centres that are wanted, and the cheapest pairs are then merged. That
moves centres to the regions that need them, and leaves no group without one, which is what the
colony's moves do at a small k.
"""

import math
from functools import partial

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
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.workspace import MemoryWorkspace, Workspace, checkpointed
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.screening import find_nearest

MOST_MEASURED = 4096
"""Up to so many centres, a row is compared with all. Past that, a lookup is quicker."""

# The colony takes time in proportion to k × columns, and from here on too long. In few columns the
# regions need many centres each, or their borders would be most of them.
_LARGE_VALUES = 2**14
_FEWEST_CLUSTERS = 32
_ALWAYS_LARGE = 512

_SURPLUS = 2
_MOST_STEPS = 100
# On real embeddings and images, further steps would gain about half a percent in all.
_TOL_A_ROOT = 4e-6
_MOST_TOL = 3e-3
# Rows for each centre of a region: to fit it, and to draw its seed from. Steps beyond these few
# would only fit the centres to the region's borders.
_FITTING_ROWS = 32
_SEEDING_ROWS = 6
_REGION_STEPS = 4

_FEWEST_STORED_ROWS = 2**14  # fewer would save no time to speak of
_LATE_SEEDS = 4  # one seed in so many is drawn from all of a region's rows
_TINY = 1e-37  # in place of a squared distance of zero, to divide by
# A given start is offered a new seed for every so many centres, drawn from so many rows each.
_CENTRES_A_NEW_SEED = 8
_MOST_NEW_SEEDS = 512
_DRAWN_ROWS = 32

_MERGING_BYTES = 600  # for each centre that is left: the pairs that wait to be merged


def is_large(k: int, width: int) -> bool:
    """Whether k centres of this width are so many that they are better fitted by region."""
    return k >= _ALWAYS_LARGE or (k >= _FEWEST_CLUSTERS and k * width >= _LARGE_VALUES)


def tolerance(k: int, width: int) -> float:
    """The default share of the error that a Lloyd's step must gain; higher if steps cost more."""
    return min(_TOL_A_ROOT * math.sqrt(k * width), _MOST_TOL)


def _stored_rows(n_rows: int, k: int) -> int:
    """About how many rows to sort by region: a sample, or all if k is too large to scan."""
    wanted = max(_SURPLUS * _FITTING_ROWS * k, _FEWEST_STORED_ROWS)
    return n_rows if k > MOST_MEASURED else min(wanted, n_rows)


def cost(n_rows: int, width: int, k: int) -> Cost:
    """The memory and disk that `ManyCentres` needs to fit k centres."""
    stored = _stored_rows(n_rows, k)
    sums = 8 * k * (width + 1)
    if k <= MOST_MEASURED:
        block_rows = rows_per_block(width)
        lloyd_step = 4 * min(block_rows, n_rows) * (4 * width + 160) + 20 * sums
        n_results = min(len(block_groups(-(-n_rows // block_rows))), MOST_UNMERGED)
    else:
        lloyd_step = lookup_bytes(n_rows, width) + sums
        n_results = 0  # the sums go through the workspace
    return Cost(
        task=COMPILER_BYTES + max(region_bytes(stored, width), lloyd_step),
        driver=COMPILER_BYTES + (5 + n_results) * sums + _MERGING_BYTES * k + 2**24,
        disk=2 * stored * (4 * width + 8) + 6 * sums,  # relays write the rows once more
    )


def many_centres_of(sample: Coreset, k: int, seed: int, start: Array | None = None) -> Solution:
    """Fit a large k to a coreset by region, loosely, as a start for another method."""
    search = ManyCentres(as_rows(*sample), k, seed, MemoryWorkspace())
    return search.fit(start, _MOST_STEPS, _MOST_TOL)


class ManyCentres:
    """k-means for a large k: fit each region, merge down to k, then take Lloyd's steps."""

    def __init__(self, rows: Rows, k: int, seed: int, workspace: Workspace) -> None:
        """Take the rows and k. Nothing is read until `fit`."""
        self._rows = rows
        self._k = k
        self._seed = seed
        self._workspace = workspace
        self._sorted: Regions | None = None
        self._tuning_rows: Array | None = None

    def fit(self, start: Array | None, max_iter: int, tol: float) -> Solution:
        """Fit the k centres, starting from the regions or from the centres in `start`.

        `start` may have any number of centres, and is ignored if that is under half of k.
        """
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
        if self._sorted is not None:
            discard_delivered(self._sorted.inboxes, self._workspace)
        return found

    @property
    def _regions(self) -> Regions:
        """The rows by region, sorted when they are first needed."""
        if self._sorted is None:
            rows = self._rows
            k = self._k
            plan = plan_regions(rows, math.isqrt(k // 2) or 1, self._seed)
            share = _stored_rows(len(rows), k) / len(rows)
            self._sorted = sort_by_region(rows, plan, self._workspace, self._seed, share)
        return self._sorted

    def _from_regions(self) -> Array:
        """k starting centres: fit twice as many across the regions, and merge the closest."""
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
        """k starting centres from `start`, with new seeds where they clearly lower the error."""
        spare = min(-(-self._k // _CENTRES_A_NEW_SEED), _MOST_NEW_SEEDS)
        centres = start
        settled = len(start)
        while True:
            wanted = max(self._k, len(centres)) + spare
            totals = self._sweep(seeded := self._seeded(centres, wanted))
            is_held = totals.mass > 0
            centres = totals.means()
            settled = int(is_held[:settled].sum())
            # Seeds can take all of a centre's rows. Fewer than wanted mean that no row is left.
            if len(centres) >= self._k or len(seeded) < wanted:
                return merge_centres(centres, totals.mass[is_held], self._k, self._seed, settled)

    def _seeded(self, centres: Array, wanted: int) -> Array:
        """Add k-means++ seeds to the centres until there are `wanted`, or no row is left."""
        while len(centres) < wanted:
            count = min(wanted - len(centres), 2 * _MOST_NEW_SEEDS)
            rng = block_rng(self._seed, Stream.MANY_CENTRES_SEEDS, len(centres), 0)
            seeds = _more_seeds(self._draw(centres, _DRAWN_ROWS * count), centres, count, rng)
            if not len(seeds):
                break
            centres = np.concatenate([centres, seeds])
        return centres

    def _draw(self, centres: Array, count: int) -> Ranked:
        """Draw up to `count` rows, each in proportion to its squared distance from a centre."""
        is_measured = self._k <= MOST_MEASURED
        rows = self._rows if is_measured else self._regions.rows
        given = centres if is_measured else self._lookup(centres)[0], count, self._seed
        merge = partial(highest, count)
        drawn: Ranked = reduce_blocks("finding far rows", rows, _draw, *given, combine=merge)
        return drawn

    def _sweep(self, centres: Array) -> Totals:
        """Sum all rows by their nearest centre, found by a lookup if there are very many."""
        if self._k <= MOST_MEASURED:
            return totals_over_rows("moving centres", self._rows, centres)
        lookup, order = self._lookup(centres)
        mended = mend(self._regions.rows, lookup, self._workspace, "mended")
        sums = np.empty(centres.shape)
        mass = np.empty(len(centres))
        first = 0
        for means, weights in zip(mended.lookup["parts"], mended.mass, strict=True):
            own = order[first : first + means.shape[0]]
            mass[own] = weights[:]
            sums[own] = means[:] * mass[own, None]
            first += len(own)
        return Totals(sums, mass, mended.error)

    def _lookup(self, centres: Array) -> tuple[Lookup, Array]:
        """Build and tune a lookup of the centres, with its parts in the workspace.

        Also returns the position in `centres` of each of the lookup's centres.
        """
        if self._tuning_rows is None:
            self._tuning_rows = sample_rows(self._rows, TUNING_ROWS, self._seed)[0]
        lookup, order = lookup_of(centres, self._seed)
        parts = [
            self._workspace.write("lookup", p, one[:]) for p, one in enumerate(lookup["parts"])
        ]
        return tuned(lookup, self._tuning_rows, MENDING_PROBES)[0] | {"parts": parts}, order


def _fit_region(seed: int, x: Array, w: Array, quota: int, region: int) -> tuple[Array, Array]:
    """Run k-means for up to `quota` centres on a region's rows; return them and their weights."""
    rng = block_rng(seed, Stream.MANY_CENTRES_SEEDS, region)
    late = quota // _LATE_SEEDS
    some = slice(_SEEDING_ROWS * (quota - late))
    seeds = seed_centres(x[some], w[some], quota - late, rng)
    # A small group may have no row among those few. Its rows are then far from every seed.
    squared = find_nearest(x, seeds, exact=False)[1]
    drawn = _by_error(x, w, squared, _SEEDING_ROWS * quota // 2, rng)
    seeds = np.concatenate([seeds, _more_seeds(drawn, seeds, quota - len(seeds), rng)])
    found = converge(
        partial(Totals.of, x, w), seeds, max_iter=_REGION_STEPS, tol=0, last_sweep=False
    )
    return as_centres(found.centres), found.mass


def _draw(block: Block, centres: Array | Lookup, count: int, seed: int) -> Ranked:
    """Draw up to `count` of a block's rows, in proportion to their squared error."""
    if isinstance(centres, dict):
        squared = look_up(centres, block.x)[1]
    else:
        squared = find_nearest(block.x, centres, exact=False)[1]
    rng = block_rng(seed, Stream.DRAW_BY_ERROR, block.number)
    return _by_error(block.x, block.w, squared, count, rng)


def _by_error(x: Array, w: Array, squared: Array, count: int, rng: np.random.Generator) -> Ranked:
    """Draw up to `count` rows in proportion to w · squared, by priority sampling.

    A row's key is that error divided by a uniform random number.
    """
    return Ranked(w * squared / (1 - rng.random(len(w))), x, w).top(count).above(0)


def _more_seeds(drawn: Ranked, centres: Array, count: int, rng: np.random.Generator) -> Array:
    """Pick up to `count` new centres among the `drawn` rows, by greedy k-means++."""
    if not len(drawn.w):
        return drawn.x
    squared = find_nearest(drawn.x, centres, exact=False)[1]
    # A drawn row stands for its own error, or for the lowest priority if that is more.
    w = np.maximum(drawn.w, drawn.key.min() / np.maximum(squared, _TINY))
    return np.asarray(drawn.x[greedy_seeds(drawn.x, w, squared, rng.random((count, TRIALS)))])
