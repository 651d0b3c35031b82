"""The base of all encoders. An encoder turns one kind of column into numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcluster.clustering.core.rows import Readable
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.embedder.model import Embedder
from swarmcluster.flows.job import Job
from swarmcluster.flows.record.declared import Notation
from swarmcluster.storage.table.stored import Table

COLUMNS = "{columns}"
"""Stands for the columns' names in what `describe` returns. Equal phrases are then joined."""


class Role(Enum):
    """What the steps of the preparation may do to an encoder's numbers."""

    MEASUREMENT = auto()  # skew and strays are evened out, and it is scaled
    VECTOR = auto()  # it is changed only by the options that the user gives
    INDICATOR = auto()  # 0 or 1 for each level of a category; gaps are 0
    FIXED = auto()  # gaps are filled, and only a step for its own kind changes it


class Content(Enum):
    """What the encoded rows are. Only encoders of a TABLE stand beside others."""

    TABLE = auto()
    SPARSE = auto()
    WORDS = auto()
    EMBEDDED = auto()

    @property
    def is_text(self) -> bool:
        """Whether the rows are made from documents."""
        return self in (Content.WORDS, Content.EMBEDDED)


class Training(NamedTuple):
    """What an encoder is fitted to."""

    table: Table
    job: Job
    workspace: Workspace
    embedder: Embedder | None = None


class Source(NamedTuple):
    """Where an encoder's values are in a table."""

    key: str  # the blocks of sources with the same key are read once
    blocks: Sequence[Readable]
    pick: Callable[[Any], Any] | None = None  # takes the encoder's values from a block


@dataclass(frozen=True)
class Encoder(ABC):
    """Turns the values of its `columns` into numbers. Most kinds take one column.

    A subclass is a frozen dataclass. Its fields are what `fit` has learnt, and are stored with the
    run, so each is JSON or a NumPy array.
    """

    form: ClassVar[str] = "raw"  # in which the table keeps the column: see `Feature`
    role: ClassVar[Role] = Role.MEASUREMENT
    content: ClassVar[Content] = Content.TABLE
    can_be_given: ClassVar[bool] = True  # whether the setting `kinds` may name it
    is_identity: ClassVar[bool] = False  # whether `transform` returns the table's own numbers
    counts_as_one: ClassVar[bool] = False  # whether the step `Balance` scales its FIXED numbers
    has_steps: ClassVar[bool] = False  # whether its few values leave gaps that are no valleys
    keeps_numbers: ClassVar[bool] = False  # whether plain numbers are kept in the form "number"
    why_zero: ClassVar[str] = "only zeros, and so no direction"  # what a row of zeros has

    columns: list[str]

    @classmethod
    def recognises(cls, name: str, sample: pa.Array) -> bool:
        """Whether a column is of this kind, to judge by its name and a sample of its values.

        It is asked of columns of any type, but not of vectors, IDs and class labels.
        """
        return False

    @classmethod
    def may_be_numbers(cls, name: str) -> bool:
        """Whether `recognises` is to be asked about plain numbers under this name."""
        return True

    @classmethod
    def likely_width(cls, sample: pa.Array) -> int:
        """About how many numbers a column with this sample becomes, for the sizes of blocks."""
        return 1

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        """Learn what `transform` needs from the table, such as a category's levels."""
        return cls(columns)

    @abstractmethod
    def transform(self, values: Any) -> Any:
        """Encode one block as floats (rows, width), with NaN where a value is missing.

        For the form "raw", `values` is an Arrow array of the column as it was read: text, if it
        comes from a CSV file. It may hold nulls and empty strings.
        """

    def in_full(self, values: Any) -> Any:
        """Encode one block with what `transform` leaves out, to tell how unusual its rows are."""
        return self.transform(values)

    @abstractmethod
    def names(self) -> list[str]:
        """A name for each of the encoded columns, for profiles and messages."""

    def with_decimal(self, mark: str) -> Self:
        """The encoder for text that has this decimal mark."""
        return self

    def describe(self) -> str:
        """What was done to the column, as a phrase for the summary; "" if nothing was."""
        return ""

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return len(self.names())

    def widths(self) -> dict[str, int]:
        """The number of encoded columns that each input column becomes."""
        return {self.columns[0]: self.width}

    def profiled(self) -> list[tuple[str, str, int]]:
        """The name, form and width of each thing that the clusters' profiles show."""
        return [(name, "number", 1) for name in self.names()]

    def notation(self) -> Notation:
        """How profiles write its values, if not as plain numbers."""
        return Notation()

    def source(self, table: Table, columns: list[str]) -> Source:
        """Where the values are in a table, which spells the columns' names as `columns` does."""
        blocks = table.raw(columns[0])
        return Source(f"raw {columns[0]}", [partial(_indexable, one) for one in blocks], _as_arrow)

    def advice(self, table: Table) -> list[str]:
        """Notices for the run that fits it."""
        return []

    def mismatches(self, table: Table, columns: list[str]) -> list[str]:
        """Notices of the values in a later table that the fit did not prepare it for."""
        return []


def feature_source(table: Table, columns: list[str]) -> Source:
    """The source of columns that the table keeps in its array of features."""
    assert table.features is not None
    held = side_by_side({feature.name: feature.width for feature in table.layout.features})
    if [name for name, span in held.items() if span] == columns:
        return Source("features", table.features)
    places = np.array([place for name in columns for place in held[name]], int)
    return Source("features", table.features, partial(_in_columns, places))


def side_by_side(widths: dict[str, int]) -> dict[str, range]:
    """The range of places that each name takes when all are laid out in their order."""
    ranges, start = {}, 0
    for name, width in widths.items():
        ranges[name] = range(start, start + width)
        start += width
    return ranges


def _in_columns(places: Array, x: Array) -> Array:
    """Select columns of a block."""
    return x[:, places]


def _indexable(read: Callable[[], pa.Array]) -> Any:
    """Read a raw block as an array from which rows can be selected as from NumPy's."""
    return pd.arrays.ArrowExtensionArray(read())


def _as_arrow(values: Any) -> pa.Array:
    """Undo `_indexable`."""
    return pa.chunked_array([pa.array(values)]).combine_chunks()
