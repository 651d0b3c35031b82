"""Leaders are means of a few dozen nodes. A node joins the buckets of its nearest leaders.

Its choice of rank r, counted from 0, has the *price* r · (1 − d₀² / dᵣ²), where dᵣ is the distance
to that leader, and it joins those that are within a *budget*. So a node that clearly belongs to one
leader joins few buckets, and a node between many leaders joins many.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.distances import squared_distances
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.bucket_kernels import (
    budgets_needed,
    price_choices,
    rank_leaders,
)
from swarmcluster.clustering.neighbors.index import CELL_ROWS, REMOTE_CELLS
from swarmcluster.clustering.neighbors.list_kernels import SLOTS, empty_lists
from swarmcluster.clustering.neighbors.pair_kernels import QUICK, make_scratch
from swarmcluster.clustering.neighbors.probes import Probes
from swarmcluster.clustering.neighbors.store import Store

CHOICES = SLOTS
"""The most buckets that a node joins."""

FEWEST_ROWS_EACH = 64
"""Nodes for each leader. More leaders would save few pairs, and take longer to choose from."""

# A node looks at no more leaders than this, which keeps the cost linear in the number of nodes.
# While the leaders are being placed, only its nearest matters and far fewer will do.
_SHORTLIST, _PLACING_SHORTLIST, _PLACING_STEPS = 1024, 96, 2
_CELLS_AT_A_TIME = 64  # whose distances to all cells are held


class Leaders(NamedTuple):
    """Leaders are numbered through all cells in order."""

    points: list[Piece]  # for each partition: (leaders, d)
    starts: Array  # (cells + 1,): each cell's first leader
    rows_each: int  # the nodes that one leader stands for


class Choices(NamedTuple):
    """Each node's nearest leaders."""

    ranked: list[Piece]  # for each partition: (nodes, CHOICES) int32, nearest first, or −1
    prices: list[Piece]  # likewise, float32
    needed: Array  # (probes, k): the budget with which a probe meets each true neighbour; 0 if tied
    sample: Array  # the probes' prices

    def joined(self, budget: float) -> float:
        """How many buckets a node joins with this budget, on average."""
        return float(np.count_nonzero(self.sample <= budget) / len(self.sample))


def leader_bytes(n: int, rows: int, width: int) -> int:
    """The most memory that a task of this module takes, if a partition has so many `rows`."""
    # Every cell may have a shortlist of its own, and a leader beyond its share.
    held = min(n // FEWEST_ROWS_EACH, _SHORTLIST * (rows // CELL_ROWS + REMOTE_CELLS)) * 5 // 4
    sorting = 40 * _CELLS_AT_A_TIME * (n // CELL_ROWS)
    return rows * (5 * width + 16 * CHOICES) + held * (4 * width + 24) + sorting


def place_leaders(store: Store, rows_each: int, workspace: Workspace) -> Leaders:
    """About one leader for every `rows_each` nodes, by a few k-means steps in each partition."""
    tasks = [task(_place, store, p, rows_each, workspace) for p in range(len(store.points))]
    points, counts = zip(*run_tasks("placing leaders", tasks), strict=True)
    return Leaders(list(points), np.append(0, np.concatenate(counts).cumsum()), rows_each)


def _place(
    store: Store, partition: int, rows_each: int, workspace: Workspace
) -> tuple[Piece, Array]:
    """A partition's leaders, and how many of them set out from each cell."""
    x, borders = store.points[partition][:], store.cell_borders(partition)
    centres = store.centres[:][store.cell_range(partition)]
    seeds = np.arange(min(rows_each, len(x)) // 2, len(x), rows_each)
    # A rare, remote group has a small cell, which must not go without a leader.
    missed = (np.diff(np.searchsorted(seeds, borders)) == 0) & (rows_each <= CELL_ROWS)
    seeds = np.union1d(seeds, borders[:-1][missed])
    points, ones = x[seeds], np.ones(len(x))
    count = _PLACING_SHORTLIST * rows_each // CELL_ROWS
    near = _nearest_cells(centres, np.arange(len(centres)), count)
    for _ in range(_PLACING_STEPS):
        lists, starts = empty_lists(len(x), 1), np.searchsorted(seeds, borders)
        rank_leaders(
            x, borders, centres, points, starts, near, lists, make_scratch(x.shape[1], QUICK)
        )
        sums, sizes = sums_by_label(x, ones, lists.ids[:, 0].copy(), len(points))
        kept = sizes > 0
        seeds, points = seeds[kept], (sums[kept] / sizes[kept, None]).astype(np.float32)
    counts = np.diff(np.searchsorted(seeds, borders))
    return workspace.write("graph.leaders", partition, points), counts


def choose_leaders(store: Store, leaders: Leaders, probes: Probes, workspace: Workspace) -> Choices:
    """Rank and price the nearest leaders of every node, and see what budget the probes need."""
    pairs = np.column_stack([probes["nodes"], probes["neighbours"]])
    watched, places = np.unique(pairs, return_inverse=True)
    shares = enumerate(store.by_partition(watched))
    tasks = [task(_choose, store, leaders, p, some, workspace) for p, some in shares]
    ranked, prices, *seen = zip(*run_tasks("choosing leaders", tasks), strict=True)
    their_ranked, their_prices = map(np.concatenate, seen)
    places = places.reshape(pairs.shape)
    needed = np.where(probes["tied"], 0, budgets_needed(their_ranked, their_prices, places))
    return Choices(list(ranked), list(prices), needed, their_prices[places[:, 0]])


def _choose(
    store: Store, leaders: Leaders, partition: int, watched: Array, workspace: Workspace
) -> tuple[Piece, Piece, Array, Array]:
    x, centres, cells = store.points[partition][:], store.centres[:], store.cell_range(partition)
    near = _nearest_cells(centres, cells, _SHORTLIST * leaders.rows_each // CELL_ROWS)
    numbers, points, starts = _read_leaders(store, leaders, near)
    lists, scratch = empty_lists(len(x), CHOICES), make_scratch(x.shape[1], QUICK)
    borders = store.cell_borders(partition)
    rank_leaders(x, borders, centres[cells], points, starts, near, lists, scratch)
    ranked = np.append(numbers, -1).astype(np.int32)[lists.ids]  # an empty slot's −1 picks the last
    prices = price_choices(lists.best)
    return (
        workspace.write("graph.choices", partition, ranked),
        workspace.write("graph.prices", partition, prices),
        ranked[watched],
        prices[watched],
    )


def _read_leaders(store: Store, leaders: Leaders, cells: Array) -> tuple[Array, Array, Array]:
    """The numbers and points of these cells' leaders only, and where each cell's start in them."""
    counts, wanted = np.diff(leaders.starts), np.zeros(len(leaders.starts) - 1, bool)
    wanted[cells] = True
    numbers, firsts = np.flatnonzero(wanted.repeat(counts)), leaders.starts[store.first_cells]
    points = np.empty((len(numbers), store.centres.shape[1]), np.float32)
    for p, (start, stop) in enumerate(pairwise(np.searchsorted(numbers, firsts))):
        if start < stop:
            points[start:stop] = leaders.points[p][:][numbers[start:stop] - firsts[p]]
    return numbers, points, np.append(0, (counts * wanted).cumsum())


def _nearest_cells(centres: Array, cells: Array, count: int) -> Array:
    """For each of `cells`, the `count` with the nearest centres, nearest first.

    Equal rows fill many cells with one centre. Of those, each takes the ones that follow itself, so
    that no few leaders draw all the rows.
    """
    total, count, found = len(centres), min(count, len(centres)), []
    for first in range(0, len(cells), _CELLS_AT_A_TIME):
        some = cells[first : first + _CELLS_AT_A_TIME]
        # Distances are not negative, so their bits sort as they do.
        bits = squared_distances(centres[some], centres).view(np.int32).astype(np.int64)
        keys = bits << 32 | (np.arange(total) - some[:, None]) % total
        keys = np.sort(np.partition(keys, count - 1, axis=1)[:, :count], axis=1)
        found.append(((keys & 0xFFFFFFFF) + some[:, None]) % total)
    return np.concatenate(found)
