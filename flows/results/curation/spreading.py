"""Spread each leaf's part of a sample over the space that the leaf fills.

k-means divides a leaf into *cells*, one for each row that is wanted, and each cell gives the row
nearest its centre. Past the most cells, the further rows come from all cells evenly, at random.
The cells are fitted to a *pilot* sample.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.kmeans import kmeans
from swarmcluster.clustering.centres.lookup import Level, Lookup, nearest_in_cells
from swarmcluster.clustering.core.passes import block_groups, map_blocks
from swarmcluster.clustering.core.rows import Block, block_rng, read
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.screening import find_nearest
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.preparation.vectors import prepared_at, prepared_of
from swarmcluster.flows.results.curation.drawing import count_strata, draw, positions_of, share_out
from swarmcluster.flows.results.curation.pool import Pool

_PILOT_ROWS = 2**15
_PILOT_VALUES = 2**23
_MOST_CELLS = 1024  # of a leaf: every row of it may have to be compared with them all
_STEPS = 5  # of k-means


class Pilot(NamedTuple):
    """Some of a pool's rows as they were clustered, in input order."""

    positions: Array
    leaves: Array
    x: Array


def pilot_rows(width: int) -> int:
    """The most rows of this width that a pilot has."""
    return max(min(_PILOT_ROWS, _PILOT_VALUES // width), 1)


def draw_pilot(pool: Pool) -> Pilot:
    """Draw a pilot, by the square roots of the leaves' sizes so that small ones are seen too."""
    size = min(pilot_rows(len(pool.run.space["offset"])), int(pool.sizes.sum()))
    quotas = share_out(size, pool.sizes, np.sqrt(pool.sizes))
    drawn = draw(pool.leaves, pool.sizes, quotas, pool.rng(Stream.SAMPLE_PILOT))
    positions = positions_of(drawn, pool.run.table.starts)
    leaves = np.concatenate([read(one)[at] for one, at in zip(pool.leaves, drawn, strict=True)])
    return Pilot(positions, leaves, prepared_at(pool.run._parts, positions))


def spread(pool: Pool, pilot: Pilot, quotas: Array) -> list[Array]:
    """Choose each leaf's quota of rows. Gives rising positions in each block."""
    centres, starts, central = _fit_cells(pool, pilot, quotas)
    table = pool.run.table
    firsts = np.split(central % table.block_rows, np.searchsorted(central, table.starts[1:]))
    found = np.bincount(pilot.leaves[np.searchsorted(pilot.positions, central)], None, len(quotas))
    if not (left := quotas - found).any():
        return firsts

    # A leaf's strata are its cells, and then one for its rows if it has no cells.
    bounds = starts + np.arange(len(starts))
    level = Level(points=centres[:0], starts=starts)
    lookup = Lookup(levels=[level], parts=[centres], probes=1, reach=np.inf, doubtful=np.inf)
    transform = load_transform(pool.run.transform)
    rows = transform.encoding.rows(table).attach(leaves=pool.leaves, taken=firsts)
    given = pool.workspace, "cells", _strata, rows.views, transform, lookup, left > 0
    strata = map_blocks("assigning cells", replace(rows, views=()), *given)["stratum"]
    sizes = count_strata(strata, bounds[-1])
    further = np.zeros_like(sizes)
    for leaf in np.flatnonzero(left):
        own = slice(bounds[leaf], bounds[leaf + 1])
        further[own] = share_out(left[leaf], sizes[own], np.ones_like(sizes[own]))
    drawn = draw(strata, sizes, further, pool.rng(Stream.SAMPLE_DRAW))
    return [np.sort(np.append(*both)).astype(np.int32) for both in zip(firsts, drawn, strict=True)]


def _fit_cells(pool: Pool, pilot: Pilot, quotas: Array) -> tuple[Array, Array, Array]:
    """The cells' centres by leaf, each leaf's first cell, and their central rows' positions."""
    order = np.argsort(pilot.leaves, kind="stable")
    ends = np.searchsorted(pilot.leaves[order], np.arange(len(quotas) + 1))
    members = [order[first:last] for first, last in pairwise(ends)]
    counts = np.minimum(quotas, (np.diff(ends) + 1) // 2).clip(max=_MOST_CELLS)
    divided = np.flatnonzero(counts).tolist()
    starts = np.zeros(len(quotas) + 1, np.int64)
    if not divided:
        return pilot.x[:0], starts, pilot.positions[:0]
    jobs = [(leaf, pilot.x[members[leaf]], int(counts[leaf])) for leaf in divided]
    batches = [jobs[group[0] : group[-1] + 1] for group in block_groups(len(jobs))]
    tasks = [task(_cells_of_leaves, batch, pool.seed) for batch in batches]
    fitted = [one for batch in run_tasks("forming cells", tasks) for one in batch]
    central = []
    for leaf, (centres, rows) in zip(divided, fitted, strict=True):
        starts[leaf + 1] = len(centres)
        central.append(pilot.positions[members[leaf][rows]])
    centres = np.concatenate([one[0] for one in fitted])
    return centres, starts.cumsum(), np.sort(np.concatenate(central))


def _cells_of_leaves(jobs: list[tuple[int, Array, int]], seed: int) -> list[tuple[Array, Array]]:
    """For each leaf, its rows and its number of cells: the centres, and each one's nearest row."""
    fitted = []
    for leaf, given, count in jobs:
        x = np.require(given, requirements=["C", "W"])
        rng = block_rng(seed, Stream.SAMPLE_CELLS, leaf)
        centres = kmeans(x, np.ones(len(x)), count, rng, max_iter=_STEPS).centres
        cells, squared = find_nearest(x, centres)
        # Both rows of a cell of two are equally near, and input order must not decide.
        order = np.lexsort((rng.random(len(x)), squared, cells))
        used, firsts = np.unique(cells[order], return_index=True)
        fitted.append((centres[used], order[firsts]))
    return fitted


def _strata(
    block: Block,
    views: Sequence[Callable[[Block], Block]],
    transform: Transform,
    lookup: Lookup,
    is_wanted: Array,
) -> dict[str, Array]:
    """The stratum of each row of a stored block, if its leaf is wanted and it is not `taken`."""
    leaves = block.columns.pop("leaves")
    is_open = (leaves >= 0) & is_wanted[leaves]
    is_open[block.columns.pop("taken")] = False
    starts = lookup["levels"][0]["starts"]
    cells = starts[leaves]
    if len(at := np.flatnonzero(is_open & (np.diff(starts)[leaves] > 1))):
        x = prepared_of(block, at, views, transform)
        nearest = nearest_in_cells(lookup, x, leaves[at, None].astype(np.int32))[0]
        cells[at] = np.maximum(nearest[:, 0], cells[at])  # −1 if all distances overflow
    return {"stratum": np.where(is_open, cells + leaves, -1).astype(np.int32)}
