"""One pass over a dense table: a sample of its encoded rows, and what only all rows can tell."""

import math
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.ordering import by_content, pool_size, spaced
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.kernels.jit import Array

# Medians and quartiles come from a sample, within about 1% of the ranks.
_SAMPLE_ROWS, _SAMPLE_VALUES, _FEWEST_SAMPLED = 2**14, 2**22, 256
_ROWS_AT_ONCE = 64  # NumPy pays for each step down a column, which dominates if rows are short


class Sample(NamedTuple):
    """Rows in an order of their own, with their gaps, and three facts about each whole column."""

    x: Array
    w: Array
    n_missing: Array
    lowest: Array
    highest: Array
    is_finite: bool  # whether all of the table's values and weights are

    @property
    def largest(self) -> float | None:
        """The largest magnitude in the whole table; None unless all its values are finite."""
        return float(max(self.highest.max(), -self.lowest.min())) if self.is_finite else None

    def known(self, column: int) -> Array:
        """The finite values of one column, as float64."""
        values = self.x[:, column]
        return values[np.isfinite(values)].astype(np.float64)

    def in_columns(self, columns: list[int]) -> "Sample":
        """The sample with only these columns, in this order."""
        if columns == list(range(self.x.shape[1])):
            return self
        return self._replace(
            x=self.x[:, columns],
            n_missing=self.n_missing[columns],
            lowest=self.lowest[columns],
            highest=self.highest[columns],
        )


def draw_sample(rows: Rows) -> Sample:
    """Sample a table's encoded rows. Rows without weight are left out."""
    size = min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // max(rows.width, 1), _FEWEST_SAMPLED), len(rows))
    n_pooled = pool_size(len(rows), rows.width, size)
    positions = np.sort(block_rng(0).choice(len(rows), n_pooled, replace=False))
    found = reduce_blocks("checking values", rows, _inspect, positions, combine=_merge)
    x, w = found.x.whole(), found.w.whole()
    order = by_content(x).rows
    drawn = spaced(order[w[order] > 0], size)
    return Sample(x[drawn], w[drawn], found.n_missing, found.lowest, found.highest, found.is_finite)


def evenly_spaced(x: Array, most: int) -> Array:
    """At most so many of the rows, at even steps."""
    return x[:: math.ceil(len(x) / most)]


class _Found(NamedTuple):
    """The part of a `Sample` that some blocks give."""

    x: Gathered
    w: Gathered
    n_missing: Array
    lowest: Array
    highest: Array
    is_finite: bool


def _inspect(block: Block, positions: Array) -> _Found:
    """Take a block's rows at the sampled positions, and each column's range and count of gaps."""
    x = block.x
    lowest, highest = _column_ranges(x)
    is_finite = bool(np.isfinite(lowest).all() and np.isfinite(highest).all())
    n_missing = np.zeros(x.shape[1], np.int64)
    if not is_finite:
        n_missing = np.isnan(x).sum(axis=0)
        finite = np.isfinite(x)
        lowest = x.min(0, initial=np.inf, where=finite)
        highest = x.max(0, initial=-np.inf, where=finite)
    first, last = np.searchsorted(positions, [block.start, block.start + len(x)])
    chosen = positions[first:last] - block.start
    is_finite &= not np.isnan(block.w).any()
    rows, weights = Gathered.of(x[chosen]), Gathered.of(block.w[chosen])
    return _Found(rows, weights, n_missing, lowest, highest, is_finite)


def _column_ranges(x: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value, or NaN if it has a gap."""
    n_rows, width = x.shape
    fold = math.gcd(n_rows, _ROWS_AT_ONCE)
    folded = x.reshape(n_rows // fold, fold, width)
    return folded.min(axis=0).min(axis=0), folded.max(axis=0).max(axis=0)


def _merge(a: _Found, b: _Found) -> _Found:
    """Join what two runs of blocks gave."""
    return _Found(
        a.x + b.x,
        a.w + b.w,
        a.n_missing + b.n_missing,
        np.minimum(a.lowest, b.lowest),
        np.maximum(a.highest, b.highest),
        a.is_finite and b.is_finite,
    )
