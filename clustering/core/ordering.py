"""An order of rows and columns that follows from their values, and samples that are drawn in it.

A choice that is made on such a sample is the same however a table is sorted.
"""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.passes import sample_rows
from swarmcluster.clustering.core.rows import Rows, block_rng
from swarmcluster.clustering.kernels.jit import Array

WHOLE_VALUES = 2**21
"""Rows with up to so many values in all are ordered whole. Of more, only a random sample is."""
_ROUNDS = 2  # the second tells apart columns that hold the same values in different rows


class Order(NamedTuple):
    """The places of an array's rows and columns, in the order of their hashes."""

    rows: Array
    columns: Array


def by_content(x: Array, seed: int = 0) -> Order:
    """Order the rows and the columns of x (n, d) in a way that no permutation of either changes.

    Columns are hashed by their values and their rows' hashes, and then rows by the columns'.
    """
    bits = np.asarray(x, np.float32).view(np.uint32)
    of_rows = np.full(len(x), block_rng(seed).integers(2**63), np.uint64) | np.uint64(1)
    for _ in range(_ROUNDS):
        of_columns = _mixed(np.einsum("i,ij->j", of_rows, bits))
        of_rows = _mixed(np.einsum("ij,j->i", bits, of_columns))
    return Order(np.argsort(of_rows), np.argsort(of_columns))


def _mixed(sums: Array) -> Array:
    """Scatter 64-bit numbers over the odd ones, so that near ones end far apart."""
    sums = (sums ^ (sums >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((sums ^ (sums >> np.uint64(29))) | np.uint64(1))


def pool_size(n_rows: int, width: int, size: int) -> int:
    """How many rows to fetch for a sample of `size`: all of them if they are few enough."""
    return n_rows if n_rows * width <= WHOLE_VALUES else min(size, n_rows)


def spaced(order: Array, size: int) -> Array:
    """At most `size` places of an order, at even steps, so that equal rows keep their share."""
    size = min(size, len(order))
    return order[np.arange(size) * len(order) // max(size, 1)]


def sample_by_content(rows: Rows, size: int, seed: int) -> tuple[Array, Array, Array]:
    """Draw up to `size` dense rows: their values, their weights, and the order of their columns."""
    x, w = sample_rows(rows, pool_size(len(rows), rows.width, size), seed)
    order = by_content(x, seed)
    drawn = spaced(order.rows, size)
    return x[drawn].take(order.columns, axis=1), w[drawn], order.columns
