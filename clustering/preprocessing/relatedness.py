"""How much of a column's variation another column explains.

Columns are compared through their contingency table, so that numbers and categories are treated
alike, and a relation need not be a straight line.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.jit import Array

FEW_VALUES = 12
"""A column of numbers with no more different values than this may be a code, as months are."""
_MOST_BINS = 8
_ROWS_A_BIN = 25
_CHANCE = 3.0  # standard deviations by which the share must pass what chance explains
# So much explained, either way, makes two coded columns one fact, as city and state are.
_RESTATED = 0.95
RESTATES = 1.0


class Binned(NamedTuple):
    """A column as small whole numbers, with −1 where it is missing."""

    bins: Array
    is_ordered: bool
    is_coded: bool  # whether each bin is one value


def binned(values: Array) -> Binned:
    """Bin a column of numbers: by value if it has few, and otherwise by quantile."""
    known = values[np.isfinite(values)]
    edges = np.unique(known)[:-1]
    if not (is_coded := len(edges) < FEW_VALUES):
        count = np.clip(len(known) // _ROWS_A_BIN, 2, _MOST_BINS)
        edges = np.unique(np.quantile(known, np.arange(1, count) / count, method="lower"))
    return Binned(np.where(np.isfinite(values), np.searchsorted(edges, values), -1), True, is_coded)


def relatedness(column: Binned, others: Sequence[Binned]) -> Array:
    """The share of a column's variance that each of the `others` explains.

    It is 0 where that is no more than chance would explain, and 1 where the two are one fact.
    """
    shares = np.zeros(len(others))
    for place, other in enumerate(others):
        table = _contingency(other.bins, column.bins)
        n = table.sum()
        freedom = len(table) - 1
        if min(table.shape) < 2 or n <= len(table):
            continue
        share = _explained(table, column.is_ordered)
        are_coded = column.is_coded and other.is_coded
        if are_coded and max(share, _explained(table.T, other.is_ordered)) > _RESTATED:
            shares[place] = RESTATES
        elif share > (freedom + _CHANCE * np.sqrt(2 * freedom)) / n:
            shares[place] = min(1 - (1 - share) * (n - 1) / (n - 1 - freedom), _RESTATED)
    return shares


def _contingency(a: Array, b: Array) -> Array:
    """Count the rows with each pair of bins of two columns, leaving out empty bins."""
    both = (a >= 0) & (b >= 0)
    width = int(b.max(initial=0)) + 1
    table = np.bincount(a[both] * width + b[both], minlength=(a.max(initial=0) + 1) * width)
    table = table.reshape(-1, width)
    return table[table.any(axis=1)][:, table.any(axis=0)]


def _explained(table: Array, is_ordered: bool) -> float:
    """The share of one variable's variation that another explains, from their `table` of counts.

    It is Goodman and Kruskal's τ of the table's columns given its rows, or η² of the columns' ranks
    if they are ordered and that is higher.
    """
    rows = table.sum(axis=1)
    columns = table.sum(axis=0) / table.sum()
    alike = columns @ columns
    tau = (np.sum(table**2 / rows[:, None]) / table.sum() - alike) / (1 - alike)
    ranks = np.cumsum(columns) - columns / 2 - 0.5
    eta = np.sum((table @ ranks) ** 2 / rows) / table.sum() / (columns @ ranks**2)
    return float(max(tau, eta if is_ordered else 0))
