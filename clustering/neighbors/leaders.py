"""Leaders are means of a few dozen nodes. A node joins the buckets of its nearest leaders.

Its choice of rank r, counted from 0, has the *price* r · (1 − d₀² / dᵣ²), where dᵣ is the distance
to that leader, and it joins those that are within a *budget*. So a node that clearly belongs to one
leader joins few buckets, and a node between many leaders joins many.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.codes import QUICK
from swarmcluster.clustering.kernels.distances import squared_distances
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.lists import SLOTS, empty_lists
from swarmcluster.clustering.kernels.pairs import make_scratch
from swarmcluster.clustering.neighbors.bucket_kernels import price_choices, rank_leaders
from swarmcluster.clustering.neighbors.index import CELL_ROWS, IndexView
from swarmcluster.clustering.neighbors.probes import PLANNED_RECALL, Probes

CHOICES = SLOTS  # the most buckets that a node joins
# Nodes for each leader. More leaders would save few pairs, and take longer to choose from.
# Rounding a wide row for each of its buckets costs more, so it joins fewer and larger ones.
MIN_LEADER_SIZE = 64
_WIDE_LEADER_SIZE = 128
_WIDE = 256
# A node looks at no more leaders than this, which keeps the cost linear in the number of nodes.
# While the leaders are being placed, only its nearest matters and far fewer will do.
SHORTLIST = 1024
_PLACING_SHORTLIST = 96
_PLACING_STEPS = 2

CELLS_AT_A_TIME = 64  # whose distances to all cells are held
# A leader must stand for well over k nodes, or most neighbours would lie outside its bucket.
_ROWS_PER_NEIGHBOUR = 3
# What follows a failed attempt: a larger budget, and then fewer leaders.
_BUDGET_FACTOR = 1.5
_LEADER_SIZE_FACTOR = 4


class Leaders(NamedTuple):
    """The centres of the buckets in which nodes are compared, numbered cell by cell."""

    points: list[Piece]  # for each partition: (leaders, d)
    starts: Array  # (cells + 1,): each cell's first leader
    leader_size: int  # the mean number of nodes for each leader


class Choices(NamedTuple):
    """Each node's nearest leaders."""

    leaders: Leaders
    ranked: list[Piece]  # for each partition: (nodes, CHOICES) int32, nearest first, or −1
    prices: list[Piece]  # likewise, float32
    needed: Array  # (probes, k): the budget with which a probe meets each true neighbour; 0 if tied
    sample: Array  # the probes' prices

    def joined(self, budget: float) -> float:
        """How many buckets a node joins with this budget, on average."""
        return float(np.count_nonzero(self.sample <= budget) / len(self.sample))


def attempts(
    view: IndexView, k: int, probes: Probes, workspace: Workspace
) -> Iterator[tuple[Choices, float]]:
    """Yield ever costlier settings for the approximate graph: nodes' leaders, and a budget.

    It ends when an exact search would be cheaper.

    Each should give the planned recall, but can fall short where a crowded bucket is cut up, or
    many neighbours are tied.
    """
    least = _WIDE_LEADER_SIZE if view.centres.shape[1] >= _WIDE else MIN_LEADER_SIZE
    leader_size = max(least, _ROWS_PER_NEIGHBOUR * k)
    n = view.node_starts[-1]
    while CHOICES * leader_size < n:
        leaders = _place_leaders(view, leader_size, workspace)
        choices = _choose_leaders(view, leaders, probes, workspace)
        needed = float(np.quantile(choices.needed, PLANNED_RECALL, method="higher"))
        for budget in (needed, _BUDGET_FACTOR * max(needed, 1.0)):
            # A node that joins f buckets meets f² · leader_size others; a pair serves two nodes.
            if budget < np.inf and choices.joined(budget) ** 2 * leader_size / 2 < n:
                yield choices, budget
        leader_size *= _LEADER_SIZE_FACTOR


def _place_leaders(view: IndexView, leader_size: int, workspace: Workspace) -> Leaders:
    """Fit a bucket centre for about every `leader_size` nodes, by k-means in each partition."""
    tasks = [task(_place, view, p, leader_size, workspace) for p in range(len(view.points))]
    points, counts = zip(*run_tasks("placing leaders", tasks), strict=True)
    return Leaders(list(points), np.append(0, np.concatenate(counts).cumsum()), leader_size)


def _place(
    view: IndexView, partition: int, leader_size: int, workspace: Workspace
) -> tuple[Piece, Array]:
    """Fit one partition's bucket centres by a few k-means steps, and store them.

    Also returns how many of them were seeded in each cell.
    """
    x = view.points[partition][:]
    offsets = view.cell_offsets(partition)
    centres = view.centres[:][view.cell_range(partition)]
    seeds = np.arange(min(leader_size, len(x)) // 2, len(x), leader_size)
    # A rare, remote group has a small cell, which must not go without a leader.
    missed = (np.diff(np.searchsorted(seeds, offsets)) == 0) & (leader_size <= CELL_ROWS)
    seeds = np.union1d(seeds, offsets[:-1][missed])
    points = x[seeds]
    ones = np.ones(len(x))
    count = _PLACING_SHORTLIST * leader_size // CELL_ROWS
    near = _nearest_cells(centres, np.arange(len(centres)), count)
    for _ in range(_PLACING_STEPS):
        lists = empty_lists(len(x), 1)
        starts = np.searchsorted(seeds, offsets)
        rank_leaders(
            x, offsets, centres, points, starts, near, lists, make_scratch(x.shape[1], QUICK)
        )
        sums, sizes = sums_by_label(x, ones, lists.ids[:, 0].copy(), len(points))
        kept = sizes > 0
        seeds = seeds[kept]
        points = (sums[kept] / sizes[kept, None]).astype(np.float32)
    counts = np.diff(np.searchsorted(seeds, offsets))
    return workspace.write("graph.leaders", partition, points), counts


def _choose_leaders(
    view: IndexView, leaders: Leaders, probes: Probes, workspace: Workspace
) -> Choices:
    """Rank and price the nearest leaders of every node, and see what budget the probes need."""
    pairs = np.column_stack([probes["nodes"], probes["neighbours"]])
    probed, places = np.unique(pairs, return_inverse=True)
    by_partition = enumerate(view.by_partition(probed))
    tasks = [task(_choose, view, leaders, p, some, workspace) for p, some in by_partition]
    ranked, prices, *seen = zip(*run_tasks("choosing leaders", tasks), strict=True)
    their_ranked, their_prices = map(np.concatenate, seen)
    places = places.reshape(pairs.shape)
    needed = np.where(probes["tied"], 0, budgets_needed(their_ranked, their_prices, places))
    return Choices(leaders, list(ranked), list(prices), needed, their_prices[places[:, 0]])


def _choose(
    view: IndexView, leaders: Leaders, partition: int, probed: Array, workspace: Workspace
) -> tuple[Piece, Piece, Array, Array]:
    """Find and price the nearest leaders of one partition's nodes, and store both.

    Also returns both for the `probed` nodes.
    """
    x = view.points[partition][:]
    centres = view.centres[:]
    cells = view.cell_range(partition)
    near = _nearest_cells(centres, cells, SHORTLIST * leaders.leader_size // CELL_ROWS)
    numbers, points, starts = _read_leaders(view, leaders, near)
    lists = empty_lists(len(x), CHOICES)
    scratch = make_scratch(x.shape[1], QUICK)
    offsets = view.cell_offsets(partition)
    rank_leaders(x, offsets, centres[cells], points, starts, near, lists, scratch)
    ranked = np.append(numbers, -1).astype(np.int32)[lists.ids]  # an empty slot's −1 picks the last
    prices = price_choices(lists.best)
    return (
        workspace.write("graph.choices", partition, ranked),
        workspace.write("graph.prices", partition, prices),
        ranked[probed],
        prices[probed],
    )


def budgets_needed(ranked: Array, prices: Array, groups: Array) -> Array:
    """The least budget at which a node shares a bucket with each of its true neighbours.

    Entry (i, j) is for groups[i, 0] and groups[i, 1 + j], and is infinite if no budget does.

    `groups` (p, 1 + k) holds positions in the nodes' choices `ranked` and their `prices` (n, f).
    """
    own = groups[:, 0]
    needed = []
    for other in groups[:, 1:].T:
        shared = ranked[own, :, None] == ranked[other, None, :]
        dearer = np.maximum(prices[own, :, None], prices[other, None, :])
        needed.append(dearer.min(axis=(1, 2), where=shared, initial=np.inf))
    return np.column_stack(needed)


def _read_leaders(view: IndexView, leaders: Leaders, cells: Array) -> tuple[Array, Array, Array]:
    """Load only the leaders of these cells: their numbers, points, and each cell's start."""
    counts = np.diff(leaders.starts)
    wanted = np.zeros(len(leaders.starts) - 1, bool)
    wanted[cells] = True
    numbers = np.flatnonzero(wanted.repeat(counts))
    firsts = leaders.starts[view.first_cells]
    points = np.empty((len(numbers), view.centres.shape[1]), np.float32)
    for p, (start, stop) in enumerate(pairwise(np.searchsorted(numbers, firsts))):
        if start < stop:
            points[start:stop] = leaders.points[p][:][numbers[start:stop] - firsts[p]]
    return numbers, points, np.append(0, (counts * wanted).cumsum())


def _nearest_cells(centres: Array, cells: Array, count: int) -> Array:
    """For each of `cells`, the `count` cells whose centres are nearest to its own, in order.

    Equal rows fill many cells with one centre. Ties go to the cells that follow the cell itself, so
    that those rows are spread over many leaders.
    """
    total = len(centres)
    count = min(count, len(centres))
    found = []
    for first in range(0, len(cells), CELLS_AT_A_TIME):
        some = cells[first : first + CELLS_AT_A_TIME]
        # Distances are not negative, so their bits sort as they do.
        bits = squared_distances(centres[some], centres).view(np.int32).astype(np.int64)
        keys = bits << 32 | (np.arange(total) - some[:, None]) % total
        keys = np.sort(np.partition(keys, count - 1, axis=1)[:, :count], axis=1)
        found.append(((keys & 0xFFFFFFFF) + some[:, None]) % total)
    return np.concatenate(found)
