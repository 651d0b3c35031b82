"""One pass over a dense table: a sample of its encoded rows, and what only all rows can tell."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, block_rng
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.preparation.transform import encoded_rows, needed_layout, spans
from swarmcluster.flows.record.declared import Transform
from swarmcluster.storage.table.stored import Table

# Medians and quartiles come from a sample, within about 1% of the ranks.
_SAMPLE_ROWS, _SAMPLE_VALUES, _FEWEST_SAMPLED = 2**14, 2**22, 256
_ROWS_AT_ONCE = 64  # NumPy pays for each step down a column, which dominates if rows are short


class Sample(NamedTuple):
    """Rows in the table's order, with their gaps, and three facts about each whole column."""

    x: Array
    w: Array
    n_missing: Array
    lowest: Array
    highest: Array
    is_whole: bool  # whether all of the table's values and weights are finite

    def known(self, column: int) -> Array:
        """The finite values of one column, as float64."""
        values = self.x[:, column]
        return values[np.isfinite(values)].astype(np.float64)


def draw_sample(table: Table, transform: Transform) -> Sample:
    """A sample in the transform's encoded columns. Rows without weight are left out."""
    rows = encoded_rows(table, transform)
    size = min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // max(rows.width, 1), _FEWEST_SAMPLED), len(rows))
    positions = np.sort(block_rng(0).choice(len(rows), size, replace=False))
    found = reduce_blocks("checking values", rows, _inspect, positions, combine=_merge)
    x, w = found[0].whole(), found[1].whole()
    return Sample(x[w > 0], w[w > 0], *found[2:])


_Found = tuple[Gathered, Gathered, Array, Array, Array, bool]


def _inspect(block: Block, positions: Array) -> _Found:
    x = block.x
    lowest, highest = _column_ranges(x)
    is_whole = bool(np.isfinite(lowest).all() and np.isfinite(highest).all())
    n_missing = np.zeros(x.shape[1], np.int64)
    if not is_whole:
        n_missing, finite = np.isnan(x).sum(axis=0), np.isfinite(x)
        lowest, highest = (
            x.min(0, initial=np.inf, where=finite),
            x.max(0, initial=-np.inf, where=finite),
        )
    first, last = np.searchsorted(positions, [block.start, block.start + len(x)])
    chosen = positions[first:last] - block.start
    is_whole &= not np.isnan(block.w).any()
    return (
        Gathered.of(x[chosen]),
        Gathered.of(block.w[chosen]),
        n_missing,
        lowest,
        highest,
        is_whole,
    )


def _column_ranges(x: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value, or NaN."""
    n_rows, width = x.shape
    fold = math.gcd(n_rows, _ROWS_AT_ONCE)
    folded = x.reshape(n_rows // fold, fold, width)
    return folded.min(axis=0).min(axis=0), folded.max(axis=0).max(axis=0)


def _merge(a: _Found, b: _Found) -> _Found:
    ends = np.minimum(a[3], b[3]), np.maximum(a[4], b[4])
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], *ends, a[5] and b[5]


def drop_features(transform: Transform, names: set[str]) -> Array:
    """Take features out of a transform that has no steps yet; return its columns that stay."""
    layout = needed_layout(transform)
    stay = [j for name, span in spans(transform).items() if name not in names for j in span]
    levels = zip(layout.categories, transform["levels"], strict=True)
    transform["levels"] = [its for name, its in levels if name not in names]
    features = [feature for feature in layout.features if feature.name not in names]
    transform["layout"] = replace(layout, features=features).to_json()
    return np.array(stay, np.int64)


def in_columns(sample: Sample, columns: Array) -> Sample:
    """A sample with only some of its columns."""
    if len(columns) == sample.x.shape[1]:
        return sample
    x, w, n_missing, lowest, highest, is_whole = sample
    return Sample(x[:, columns], w, n_missing[columns], lowest[columns], highest[columns], is_whole)
