"""Reduce many centres to k by Ward's rule: merge the pair that adds least to the squared error."""

import heapq

import numpy as np

from swarmcluster.clustering.centres.lookup import (
    Lookup,
    lookup_of,
    nearest_cells,
    nearest_in_cells,
)
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel

_NEIGHBOURS = 8  # a centre may merge with so many others
_PROBES = 6  # which are sought in so many cells
_SETTLED_COST = 2.0  # two settled centres merge only for a clear gain over any other pair


def merge_centres(centres: Array, mass: Array, k: int, seed: int, settled: int = 0) -> Array:
    """Reduce centres (m, d) of positive `mass` to at most k, merging pairs by Ward's rule.

    The first `settled` are kept apart unless merging them is clearly cheapest.
    """
    while len(centres) > k:
        lookup, order = lookup_of(centres, seed)
        lookup["probes"] = _PROBES
        found = reduce_blocks("comparing centres", as_rows(centres), _neighbours, lookup)
        others = np.append(order, np.int32(-1))[np.concatenate(found)]
        centres = centres.copy()
        mass = mass.copy()
        is_kept = merge_pairs(centres, mass, others, len(centres) - k, settled)
        centres = centres[is_kept]
        mass = mass[is_kept]
        settled = int(is_kept[:settled].sum())
    return centres


def _neighbours(block: Block, lookup: Lookup) -> list[Array]:
    """The numbers of each row's few nearest centres in a lookup, as one array in a list."""
    return [nearest_in_cells(lookup, block.x, nearest_cells(lookup, block.x), _NEIGHBOURS + 1)[0]]


@inlined
def _cost(centres: Array, mass: Array, a: int, b: int, settled: int) -> float:
    """The error that merging centres a and b adds: m_a m_b / (m_a + m_b) · ‖a − b‖².

    It counts for more if both are among the first `settled`.
    """
    squared = np.float32(0)
    for j in range(centres.shape[1]):
        squared += (centres[a, j] - centres[b, j]) ** 2
    factor = _SETTLED_COST if max(a, b) < settled else 1.0
    return float(factor * squared * mass[a] * (mass[b] / (mass[a] + mass[b])))


@inlined
def _root(owners: Array, a: int) -> int:
    """The centre that centre a has been merged into, by union-find in `owners` (m,)."""
    while owners[a] != a:
        owners[a] = owners[owners[a]]
        a = owners[a]
    return a


@kernel
def merge_pairs(centres: Array, mass: Array, others: Array, count: int, settled: int) -> Array:
    """Merge up to `count` pairs of centres (m, d) in place, the cheapest first.

    A merge costs m_a m_b / (m_a + m_b) · ‖a − b‖², for the weights m in `mass` (m,).

    Centre a may merge with `others[a]` (m, neighbours), in which −1 is none, and with whatever
    those have merged into. The earlier of two takes their mean. Returns which centres are left.
    """
    owners = np.arange(len(centres))
    heap = [(np.inf, 0, 0)]
    for a in range(len(centres)):
        for b in others[a]:
            if b > a or (0 <= b < a and a not in others[b]):
                heap.append((_cost(centres, mass, a, b, settled), a, int(b)))
    heapq.heapify(heap)
    while count and len(heap) > 1:
        listed, a, b = heapq.heappop(heap)
        a = _root(owners, a)
        b = _root(owners, b)
        a, b = min(a, b), max(a, b)
        if a == b:
            continue
        cost = _cost(centres, mass, a, b, settled)
        if cost > listed * (1 + 1e-5):  # one of them has merged since
            heapq.heappush(heap, (cost, a, b))
            continue
        share = mass[b] / (mass[a] + mass[b])
        for j in range(centres.shape[1]):
            centres[a, j] += share * (centres[b, j] - centres[a, j])
        mass[a] += mass[b]
        owners[b] = a
        count -= 1
    return np.asarray(owners == np.arange(len(centres)))
