"""The base of the encoders that read their numbers from the text of each cell."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.encoder import Encoder
from swarmcluster.storage.readers import numbers, values
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import count

NEARLY_ALL = 0.9
"""A column is of a kind if this share of its cells is. The others are slips, or say "unknown"."""
_LONGEST_CELL = 80  # on average, of a column that holds one value in each


@dataclass(frozen=True)
class Parsed(Encoder):
    """Reads each different cell of a block once. A cell that it cannot read is a counted gap."""

    expected: ClassVar[str]  # what a cell should be, as in "a duration"

    @classmethod
    def may_be_numbers(cls, name: str) -> bool:
        return False

    @abstractmethod
    def read(self, cells: pa.Array) -> Array:
        """Encode trimmed text without nulls as floats (cells, width), with NaN if it is unfit."""

    def text(self, column: pa.Array) -> pa.Array:
        """A block's cells as trimmed text, with null for each gap."""
        return as_cells(column)

    def transform(self, values: pa.Array) -> Array:
        coded = pc.dictionary_encode(self.text(values))
        distinct = self.read(coded.dictionary)
        gap = np.full((1, self.width), np.nan, distinct.dtype)
        return np.asarray(np.vstack([distinct, gap])[coded.indices.fill_null(-1).to_numpy()])

    def names(self) -> list[str]:
        return self.columns

    def advice(self, table: Table) -> list[str]:
        return self.mismatches(table, self.columns)

    def mismatches(self, table: Table, columns: list[str]) -> list[str]:
        name = columns[0]
        rows = Rows.without_features(table.sizes, cells=table.raw(name))
        found = reduce_blocks("checking cells", rows, _unread, self, combine=_Unread.merged)
        if not found.n_unread:
            return []
        if 1 < found.n_unread == found.n_cells:
            example = numbers.quoted(pa.scalar(found.examples[0]))
            raise DataError(f"No cell of {name!r} is {self.expected}. One is {example}.")
        return [self.unread_notice(name, found.n_unread, found.examples[0])]

    def unread_notice(self, name: str, n_cells: int, example: str) -> str:
        """Say how many cells of a column could not be read, with one of them as an example."""
        return (
            f"{name!r} has {count(n_cells, 'cell')} that could not be read as {self.expected}, "
            f"such as {numbers.quoted(pa.scalar(example))}. They count as missing."
        )


class _Unread(NamedTuple):
    """How many cells of some blocks have a value, and how many of those could not be read."""

    n_cells: int
    n_unread: int
    examples: list[str]  # the first in alphabetical order, if there is any

    def merged(self, other: "_Unread") -> "_Unread":
        """The counts of both."""
        examples = sorted(self.examples + other.examples)[:1]
        return _Unread(self.n_cells + other.n_cells, self.n_unread + other.n_unread, examples)


def _unread(block: Block, encoder: Parsed) -> _Unread:
    """Count one block's cells that an encoder cannot read."""
    text = encoder.text(block.columns["cells"]).drop_null()
    distinct, counts = with_counts(text)
    is_unread = np.isnan(encoder.read(distinct)[:, 0])
    examples = [pc.min(distinct.filter(is_unread)).as_py()] if is_unread.any() else []
    return _Unread(len(text), int(counts[is_unread].sum()), examples)


def as_cells(column: pa.Array) -> pa.Array:
    """Any column as trimmed text, with null for each spelling of a gap."""
    return numbers.without_missing(values.as_text(column))


def short_cells(sample: pa.Array) -> pa.Array:
    """The cells of a sample that have a value; none unless it is text, and that is short."""
    if not values.is_text(sample.type) or sample.nbytes > _LONGEST_CELL * len(sample):
        return pa.array([], pa.string())
    return as_cells(sample).drop_null()


def cells_with_digits(sample: pa.Array) -> pa.Array:
    """The `short_cells` of a sample if nearly all have a digit, and otherwise none."""
    cells = short_cells(sample)
    return cells if are_nearly_all(pc.match_substring_regex(cells, r"\d")) else cells[:0]


def may_be_scores(name: str, cells: pa.Array) -> bool:
    """Whether cells such as "21:15" may be two numbers, and no time.

    A time shows itself by its name, by a leading zero or by the second half of the hour.
    """
    if not are_nearly_all(pc.match_substring_regex(cells, r"^\d+:\d+$")):
        return False
    has_sign = pc.any(pc.match_substring_regex(cells, r"^0\d|:(0|[3-5])\d$")).as_py()
    return names.is_score(name) or not (has_sign or names.is_timed(name))


def with_counts(cells: pa.Array) -> tuple[pa.Array, Array]:
    """The different values of an array, and how often each occurs."""
    counted = pc.value_counts(cells)
    return counted.field("values"), counted.field("counts").to_numpy()


def are_nearly_all(marks: Any) -> bool:
    """Whether there are any booleans, and nearly all are true."""
    return len(marks) > 0 and bool(np.mean(np.asarray(marks)) >= NEARLY_ALL)


def groups(cells: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """What each named group of a pattern matches in each cell; null where that is nothing."""
    found = pc.extract_regex(cells, pattern)
    parts = zip(found.type, found.flatten(), strict=True)
    return {field.name: pc.if_else(pc.equal(part, ""), None, part) for field, part in parts}


def as_floats(digits: pa.Array, decimal: str = ".") -> Array:
    """Text as floats, with NaN for what is no number. `decimal` decides where both marks fit."""
    floats = np.full(len(digits), np.nan)
    if digits.null_count == len(digits):
        return floats
    for mark in sorted(".,", key=lambda one: one == decimal):
        fitting = pc.if_else(numbers.are_numbers(digits, mark), digits, None)
        read = numbers.parse_numbers(fitting, mark, mark).to_numpy(zero_copy_only=False)
        floats = np.where(np.isnan(read), floats, read)
    return floats


def tally(table: Table, name: str, counter: Callable[[pa.Array], Counter[Any]]) -> Counter[Any]:
    """Add up what a function counts in each block of a raw column."""
    rows = Rows.without_features(table.sizes, cells=table.raw(name))
    return reduce_blocks("reading cells", rows, _tally, counter)


def _tally(block: Block, counter: Callable[[pa.Array], Counter[Any]]) -> Counter[Any]:
    """Count one block's cells."""
    return counter(block.columns["cells"])


def counted(cells: pa.Array) -> Counter[Any]:
    """How often each value occurs in an array."""
    distinct, counts = with_counts(cells.drop_null())
    return Counter(dict(zip(distinct.to_pylist(), counts.tolist(), strict=True)))


def commonest(counts: Counter[Any], among: Iterable[Any] | None = None) -> list[Any]:
    """Values by falling count, and then by themselves, so that the rows' order has no effect."""
    return sorted(counts if among is None else among, key=lambda one: (-counts[one], one))
