"""Columns whose few values have an order: low to high, S to XL, ranges, or as a file declares."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import parsed
from swarmcluster.flows.columns.category import level_key
from swarmcluster.flows.columns.encoder import COLUMNS, Role, Training
from swarmcluster.flows.columns.orders import NO_ANSWER, SCALES, scale_of
from swarmcluster.flows.record.declared import Notation
from swarmcluster.storage.readers import numbers, values
from swarmcluster.storage.table.tally import MOST_CATEGORIES
from swarmcluster.storage.wording import listed

FEWEST_LEVELS = 3
"""Two levels are as well a category."""
_MOST_LEVELS = 30  # more are measurements, among which a word is an error
_GAPS = pa.array(sorted(numbers.MISSING - {"none", "nil"}))  # these two are the foot of a scale


@dataclass(frozen=True)
class Ordered(parsed.Parsed):
    """Numbers the levels from 1. A new level of the same scale goes between its neighbours."""

    role = Role.FIXED
    counts_as_one = True
    expected = "a level of the column's scale"

    levels: list[str]
    scale: str | None  # one of `SCALES`; None if the file has declared the order

    @classmethod
    def recognises(cls, name: str, sample: pa.Array) -> bool:
        if not len(parsed.short_cells(sample)):
            return False
        distinct = pc.unique(_as_cells(sample).drop_null())
        if len(distinct) > 3 * _MOST_LEVELS or pc.all(numbers.are_numbers(distinct)).as_py():
            return False
        keys = set(map(level_key, distinct.to_pylist())) - NO_ANSWER
        return FEWEST_LEVELS <= len(keys) <= _MOST_LEVELS and scale_of(keys) is not None

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        name = columns[0]
        if declared := training.table.layout.orders.get(name):
            return cls(columns, declared, None)
        counts = parsed.tally(training.table, name, _count_levels)
        spellings = {level_key(one): one for one in reversed(parsed.commonest(counts))}
        keys = spellings.keys() - NO_ANSWER
        by_key = Counter({key: counts[spellings[key]] for key in keys})
        # Rare levels that fit no scale with the others are slips, which the sample did not show.
        ranked = parsed.commonest(by_key)
        while ranked and (scale := scale_of(ranked)) is None:
            ranked.pop()
        if not ranked or sum(map(by_key.__getitem__, ranked)) < parsed.NEARLY_ALL * by_key.total():
            raise DataError(
                f"The order of {name!r} is not known: {listed(map(repr, sorted(counts)))}. Number "
                "the values, as in '1 poor', or give them as an ordered category of pandas."
            )
        ranked.sort(key=lambda key: (SCALES[str(scale)](key), key))
        return cls(columns, [spellings[key] for key in ranked], scale)

    def text(self, column: pa.Array) -> pa.Array:
        return _as_cells(column)

    def read(self, cells: pa.Array) -> Array:
        known = {level_key(level): rank for rank, level in enumerate(self.levels, 1)}
        keys = list(map(level_key, cells.to_pylist()))
        ranks = np.array([known.get(key, np.nan) for key in keys], float)
        if self.scale is not None and (new := np.flatnonzero(np.isnan(ranks))).size:
            score = SCALES[self.scale]
            scores = [score(keys[i]) for i in new]
            ranks[new] = np.interp(scores, list(map(score, known)), list(known.values()))
        return ranks[:, None]

    def describe(self) -> str:
        return f"ranked {COLUMNS} from {self.levels[0]} to {self.levels[-1]}"

    def notation(self) -> Notation:
        return Notation(first=1, labels=self.levels)


def _as_cells(column: pa.Array) -> pa.Array:
    """A column as trimmed text, with null for each gap."""
    text = pc.utf8_trim_whitespace(values.as_text(column))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _GAPS), None, text)


def _count_levels(column: pa.Array) -> Counter[str]:
    """Count a block's values. Raises DataError if they are too many for a scale."""
    counts = parsed.counted(_as_cells(column))
    if len(counts) > MOST_CATEGORIES:
        raise DataError(f"An ordered column can have at most {MOST_CATEGORIES:,} values.")
    return counts
