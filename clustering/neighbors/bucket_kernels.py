"""The loops that choose each node's buckets, and search the buckets."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel
from swarmcluster.clustering.neighbors.list_kernels import Lists
from swarmcluster.clustering.neighbors.pair_kernels import Scratch, compare, compare_within

# Leaders are offered so many at a time, until the last ones change the first few choices of less
# than this share of the nodes.
_BATCH, _WORTHWHILE, _FIRST_FEW = 192, 0.1, 6
# A node joins so many buckets at no price. A rare group that the partitions cut up has a leader
# for each part, and must still find itself.
_FREE = 3


@kernel
def rank_leaders(
    x: Array, borders: Array, origins: Array, leaders: Array, starts: Array, near: Array,
    lists: Lists, scratch: Scratch,
) -> None:  # fmt: skip
    """List the nearest leaders of each group x[borders[g] : borders[g + 1]], around origins[g].

    A group goes through the cells near[g] for as long as that pays. Cell c has the leaders
    leaders[starts[c] : starts[c + 1]]. The rest is as `compare` takes it.
    """
    batch, watched = np.empty(_BATCH, np.int32), min(_FIRST_FEW, lists.k) - 1
    for g in range(len(near)):
        rows = np.empty(borders[g + 1] - borders[g], np.int32)
        before = np.empty(len(rows), np.float32)
        for i in range(len(rows)):
            rows[i], before[i] = borders[g] + i, np.inf
        at, leader, improved = 0, starts[near[g, 0]], len(rows)
        while at < near.shape[1] and improved > _WORTHWHILE * len(rows):
            size = improved = 0
            while at < near.shape[1] and size < _BATCH:
                if leader < starts[near[g, at] + 1]:
                    batch[size], size, leader = leader, size + 1, leader + 1
                else:
                    at += 1
                    leader = starts[near[g, min(at, near.shape[1] - 1)]]
            compare(x, rows, leaders, batch[:size], origins[g], lists, scratch)
            for i in range(len(rows)):
                now = lists.best[rows[i], watched]
                improved, before[i] = improved + (now < before[i]), now


@kernel
def price_choices(squared: Array) -> Array:
    """r · (1 − squared[i, 0] / squared[i, r]) as float32, for rising squared distances (n, f).

    The first few are free, a missing leader costs infinity, and 0 / 0 counts as 0.
    """
    prices = np.empty(squared.shape, np.float32)
    for i in range(len(squared)):
        for r in range(squared.shape[1]):
            price = r * (1 - squared[i, 0] / squared[i, r]) if squared[i, r] > 0 else r
            prices[i, r] = np.inf if squared[i, r] == np.inf else price * (r >= _FREE)
    return prices


@kernel
def budgets_needed(ranked: Array, prices: Array, groups: Array) -> Array:
    """The least budget with which groups[i, 0] shares a bucket with groups[i, 1 + j], or infinity.

    `groups` (p, 1 + k) holds positions in the nodes' choices `ranked` and their `prices` (n, f).
    """
    needed = np.empty((len(groups), groups.shape[1] - 1), np.float32)
    for i in range(len(groups)):
        for j in range(needed.shape[1]):
            a, b, least = groups[i, 0], groups[i, 1 + j], np.float32(np.inf)
            for r in range(ranked.shape[1]):
                for s in range(ranked.shape[1]):
                    if ranked[a, r] == ranked[b, s]:
                        least = min(least, max(prices[a, r], prices[b, s]))
            needed[i, j] = least
    return needed


@kernel
def enrol(ranked: Array, prices: Array, budget: float, n_buckets: int) -> tuple[Array, Array]:
    """int32 pairs (ranked[i, r], i) with prices[i, r] ≤ budget, sorted; and each bucket's first."""
    starts = np.zeros(n_buckets + 2, np.int64)
    for i in range(len(ranked)):
        for r in range(ranked.shape[1]):
            starts[ranked[i, r] + 2] += prices[i, r] <= budget
    for bucket in range(n_buckets):
        starts[bucket + 2] += starts[bucket + 1]
    pairs = np.empty((starts[-1], 2), np.int32)
    for i in range(len(ranked)):
        for r in range(ranked.shape[1]):
            if prices[i, r] <= budget:
                at = starts[ranked[i, r] + 1]
                pairs[at, 0], pairs[at, 1], starts[ranked[i, r] + 1] = ranked[i, r], i, at + 1
    return pairs, starts[:-1]


@kernel
def search_buckets(
    x: Array, members: Array, starts: Array, leaders: Array, largest: int,
    lists: Lists, scratch: Scratch,
) -> None:  # fmt: skip
    """Compare all pairs in each bucket x[members[starts[b] : starts[b + 1]]], around leaders[b].

    A bucket of more than `largest` is cut into equal runs, and only pairs in a run are compared.
    """
    for b in range(len(leaders)):
        first, size = starts[b], starts[b + 1] - starts[b]
        runs = -(-size // largest)
        for run in range(runs):
            rows = members[first + size * run // runs : first + size * (run + 1) // runs]
            compare_within(x, rows, leaders[b], lists, scratch)
