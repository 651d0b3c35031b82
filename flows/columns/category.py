"""Columns whose values come from a short list."""

import re
import unicodedata
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.encoder import COLUMNS, Encoder, Role, Source, Training
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\u200b\ufeff]")  # colour codes, padding and marks
# What a program adds to a whole number or a day that it writes as a float or as a time.
_EMPTY_FRACTION = re.compile(r"^(-?\d+)\.0+$|^(\d{4}-\d\d-\d\d)[ t]00:00:00(?:\.0+)?$")
_MISSING, _UNSEEN = -1, -2  # in place of a level's number


@dataclass(frozen=True)
class Category(Encoder):
    """Makes a column of 0 and 1 for each level. A level that the fit never saw is 0 in all."""

    form = "category"
    role = Role.INDICATOR

    levels: list[str]

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        found = training.table.levels(columns[0])
        first_spellings = {level_key(level): level for level in reversed(found)}
        return cls(columns, [first_spellings[key] for key in sorted(first_spellings)])

    def transform(self, values: Array) -> Array:
        """Encode the numbers (rows, 1) of the rows' levels."""
        flags = (values == np.arange(len(self.levels))).astype(np.float32)
        return np.where(values == _MISSING, np.float32("nan"), flags)

    def names(self) -> list[str]:
        return [f"{self.columns[0]}={level}" for level in self.levels]

    def describe(self) -> str:
        return f"encoded {COLUMNS} as 0 and 1"

    def profiled(self) -> list[tuple[str, str, int]]:
        return [(self.columns[0], self.form, self.width)]

    def source(self, table: Table, columns: list[str]) -> Source:
        numbers = np.array([*self._numbers_of(table.levels(columns[0])), _MISSING])
        return Source(f"codes {columns[0]}", table.codes(columns[0]), partial(_recoded, numbers))

    def mismatches(self, table: Table, columns: list[str]) -> list[str]:
        found = table.levels(columns[0])
        pairs = zip(found, self._numbers_of(found), strict=True)
        if not (unseen := [level for level, number in pairs if number == _UNSEEN]):
            return []
        return [
            f"{columns[0]!r} has values that the fit never saw: {listed(map(repr, unseen))}. "
            "They count as none of the known ones."
        ]

    def _numbers_of(self, found: list[str]) -> list[int]:
        """For each of a table's levels, the number of the same level here, however it is spelt."""
        exact = {level: number for number, level in enumerate(self.levels)}
        loose = {level_key(level): number for level, number in exact.items()}
        return [exact.get(level, loose.get(level_key(level), _UNSEEN)) for level in found]


def level_key(level: str) -> str:
    """Reduce a level to what all its spellings have in common.

    They may differ in case, spacing, Unicode's forms, a final full stop and what does not show.
    100 and 100.0 are one level too, and so are a day and its midnight.
    """
    shown = _INVISIBLE.sub("", unicodedata.normalize("NFKC", level))
    return _EMPTY_FRACTION.sub(r"\1\2", " ".join(shown.casefold().split()).removesuffix("."))


def _recoded(numbers: Array, codes: Array) -> Array:
    """Translate a block of a table's codes, in which −1 is a gap, to an encoder's numbers."""
    return np.asarray(numbers[codes[:, :1]])
