"""The loops that choose each node's buckets, and search the buckets."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel
from swarmcluster.clustering.kernels.lists import Lists
from swarmcluster.clustering.kernels.pairs import Scratch, compare, compare_within

# Leaders are offered so many at a time, until the last ones change the first few choices of less
# than this share of the nodes.
_BATCH = 192
_WORTHWHILE = 0.1
_FIRST_FEW = 6
# A node always joins so many buckets. A rare group that spans partitions has a leader in each, and
# its nodes must still share a bucket.
_FREE = 3


@kernel
def rank_leaders(
    x: Array, offsets: Array, origins: Array, leaders: Array, starts: Array, near: Array,
    lists: Lists, scratch: Scratch,
) -> None:  # fmt: skip
    """Fill the neighbour list of each row of x (n, d) with its nearest `leaders` (m, d).

    Group g is x[offsets[g] : offsets[g + 1]], and is rounded around origins[g]. It tries the cells
    near[g] in order, until few of its lists improve. Cell c has leaders[starts[c] : starts[c + 1]].
    """
    batch = np.empty(_BATCH, np.int32)
    last_rank = min(_FIRST_FEW, lists.k) - 1
    for g in range(len(near)):
        rows = np.empty(offsets[g + 1] - offsets[g], np.int32)
        before = np.empty(len(rows), np.float32)
        for i in range(len(rows)):
            rows[i] = offsets[g] + i
            before[i] = np.inf
        at = 0
        leader = starts[near[g, 0]]
        improved = len(rows)
        while at < near.shape[1] and improved > _WORTHWHILE * len(rows):
            size = improved = 0
            while at < near.shape[1] and size < _BATCH:
                if leader < starts[near[g, at] + 1]:
                    batch[size] = leader
                    size = size + 1
                    leader = leader + 1
                else:
                    at += 1
                    leader = starts[near[g, min(at, near.shape[1] - 1)]]
            compare(x, rows, leaders, batch[:size], origins[g], lists, scratch)
            for i in range(len(rows)):
                current = lists.best[rows[i], last_rank]
                improved = improved + (current < before[i])
                before[i] = current


@kernel
def price_choices(squared: Array) -> Array:
    """Price each node's nearest leaders by how unlikely their buckets are to help it.

    From rising squared distances (n, f), rank r costs r · (1 − squared[i, 0] / squared[i, r]), as
    float32.

    The first few are free, a missing leader costs infinity, and 0 / 0 counts as 0.
    """
    prices = np.empty(squared.shape, np.float32)
    for i in range(len(squared)):
        for r in range(squared.shape[1]):
            price = r * (1 - squared[i, 0] / squared[i, r]) if squared[i, r] > 0 else r
            prices[i, r] = np.inf if squared[i, r] == np.inf else price * (r >= _FREE)
    return prices


@kernel
def memberships(ranked: Array, prices: Array, budget: float) -> Array:
    """List the (bucket, node) pairs for the leaders that nodes can afford: int32 (m, 2).

    Those are (ranked[i, r], i) with prices[i, r] ≤ budget. Both arrays are (n, f).
    """
    pairs = np.empty((ranked.size, 2), np.int32)
    count = 0
    for i in range(len(ranked)):
        for r in range(ranked.shape[1]):
            pairs[count, 0] = ranked[i, r]
            pairs[count, 1] = i
            count += prices[i, r] <= budget
    return pairs[:count]


@kernel
def search_buckets(
    x: Array, members: Array, starts: Array, leaders: Array, largest: int,
    lists: Lists, scratch: Scratch,
) -> None:  # fmt: skip
    """Update nodes' neighbour lists by comparing all pairs within each bucket.

    Bucket b is x[members[starts[b] : starts[b + 1]]], and is rounded around leaders[b].

    A bucket of more than `largest` is cut into equal runs, and only pairs in a run are compared.
    """
    for b in range(len(leaders)):
        first = starts[b]
        size = starts[b + 1] - starts[b]
        runs = -(-size // largest)
        for run in range(runs):
            rows = members[first + size * run // runs : first + size * (run + 1) // runs]
            compare_within(x, rows, leaders[b], lists, scratch)
