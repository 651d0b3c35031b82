"""Columns that hold a string of zeros and ones in each row, such as a molecule's fingerprint."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import parsed
from swarmcluster.flows.columns.encoder import COLUMNS, Role, Training
from swarmcluster.storage.readers import values

_BITS = "^(?:0b)?[01]+$"
_FEWEST_FLAGS = 6  # fewer make so few patterns that they are a code
_FEWEST_OF_A_VECTOR = 64


@dataclass(frozen=True)
class Bits(parsed.Parsed):
    """Takes a long string of bits as a vector."""

    role = Role.VECTOR
    expected = "a string of as many bits as the others"

    length: int

    @classmethod
    def recognises(cls, name: str, sample: pa.Array) -> bool:
        return _length_of(sample) >= _FEWEST_OF_A_VECTOR

    @classmethod
    def likely_width(cls, sample: pa.Array) -> int:
        return max(_count_lengths(sample), default=1)

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        if not (lengths := parsed.tally(training.table, columns[0], _count_lengths)):
            raise DataError(f"No cell of {columns[0]!r} is a string of zeros and ones.")
        return cls(columns, parsed.commonest(lengths)[0])

    def read(self, cells: pa.Array) -> Array:
        digits = _digits(cells)
        fits = np.asarray(pc.equal(pc.binary_length(digits), self.length).fill_null(False))
        x = np.full((len(cells), self.length), np.nan, np.float32)
        if fits.any():
            packed = digits.filter(fits).cast(pa.binary(self.length))
            characters = np.frombuffer(packed.buffers()[1], np.uint8, len(packed) * self.length)
            x[fits] = characters.reshape(-1, self.length) == ord("1")
        return x

    def names(self) -> list[str]:
        return [f"{self.columns[0]}[{place}]" for place in range(self.length)]

    def describe(self) -> str:
        return f"read {COLUMNS} as {self.length:,} bits"

    def profiled(self) -> list[tuple[str, str, int]]:
        return [(self.columns[0], "vector", self.length)]


@dataclass(frozen=True)
class Flags(Bits):
    """Takes a short string of bits as one column among others."""

    role = Role.FIXED
    counts_as_one = True

    @classmethod
    def recognises(cls, name: str, sample: pa.Array) -> bool:
        return _length_of(sample) >= _FEWEST_FLAGS


def _digits(cells: pa.Array) -> pa.Array:
    """The bits of each cell, or null if it has anything else."""
    bits = pc.if_else(pc.match_substring_regex(cells, _BITS), cells, None)
    return pc.replace_substring(bits, "0b", "")


def _count_lengths(column: pa.Array) -> Counter[Any]:
    """Count a column's strings of bits by their length."""
    return parsed.counted(pc.binary_length(_digits(parsed.as_cells(column))))


def _length_of(sample: pa.Array) -> int:
    """The number of bits that nearly all cells of a sample have, if they differ; otherwise 0."""
    if not values.is_text(sample.type) or not (lengths := _count_lengths(sample)):
        return 0
    cells = parsed.as_cells(sample).drop_null()
    length = parsed.commonest(lengths)[0]
    is_usual = lengths[length] >= parsed.NEARLY_ALL * len(cells)
    return length if is_usual and len(pc.unique(cells)) > 2 else 0
