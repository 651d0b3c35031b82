"""Share a number of rows out among strata, and draw them, with one block in memory at a time.

A row's *stratum* is a number from 0, or −1 if it must not be drawn.
"""

from collections.abc import Sequence

import numpy as np

from swarmcluster.clustering.core.rows import Readable, read
from swarmcluster.clustering.kernels.jit import Array


def count_strata(strata: Sequence[Readable], n_strata: int) -> Array:
    """The number of rows in each stratum."""
    sizes = np.zeros(n_strata + 1, np.int64)
    for block in strata:
        np.add.at(sizes, read(block), 1)
    return sizes[:-1]


def share_out(total: int, sizes: Array, weights: Array) -> Array:
    """Divide `total` in proportion to the weights, giving none more than its size.

    Each first gets one, in their order. One without weight gets only what the others cannot take.
    """
    is_open = (sizes > 0) & (weights > 0)
    if total >= (room := int(sizes[is_open].sum())):
        others = np.where(is_open, 0, sizes)
        more = share_out(total - room, others, others) if total > room else 0
        return np.asarray(sizes - others + more)
    quotas = np.zeros(len(sizes), np.int64)
    at = np.flatnonzero(is_open)[:total]
    if len(at) < total:
        quotas[at] = _in_proportion(total - len(at), sizes[at] - 1, weights[at])
    quotas[at] += 1
    return quotas


def _in_proportion(total: int, sizes: Array, weights: Array) -> Array:
    """Whole numbers near min(size, level × weight), at the level where they sum to `total`."""
    order = np.argsort(sizes / weights, kind="stable")  # in which they fill up
    left = total - (np.cumsum(sizes[order]) - sizes[order])
    level = (left / np.cumsum(weights[order][::-1])[::-1]).max()
    exact = np.minimum(sizes, level * weights)
    quotas: Array = exact.astype(np.int64)
    remainders = np.where(quotas < sizes, exact - quotas, -1)
    quotas[np.argsort(-remainders, kind="stable")[: total - quotas.sum()]] += 1
    return quotas


def draw(
    strata: Sequence[Readable], sizes: Array, quotas: Array, rng: np.random.Generator
) -> list[Array]:
    """Draw exactly its quota of each stratum at random. Gives rising positions in each block."""
    unseen, wanted = sizes.copy(), np.append(quotas, 0)
    drawn = []
    for block in map(read, strata):
        rows = np.flatnonzero(wanted[block] > 0)
        rows = rows[np.argsort(block[rows] + rng.random(len(rows)) / 2)]
        own, firsts, here = np.unique(block[rows], return_index=True, return_counts=True)
        # A block takes its share of what is still wanted, and at least what later ones cannot give.
        taken = rng.binomial(here, wanted[own] / unseen[own])
        unseen[own] -= here
        taken = taken.clip(wanted[own] - unseen[own], wanted[own])
        wanted[own] -= taken
        is_taken = np.arange(len(rows)) < np.repeat(firsts + taken, here)
        drawn.append(np.sort(rows[is_taken]).astype(np.int32))
    return drawn


def positions_of(chosen: Sequence[Array], starts: Sequence[int]) -> Array:
    """Positions within blocks, as positions in the whole table."""
    return np.concatenate([at + np.int64(start) for at, start in zip(chosen, starts, strict=True)])
