"""Columns that hold a set of tags in each row: "a;b", "['a', 'b']", or a list."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names, parsed
from swarmcluster.flows.columns.encoder import COLUMNS, Encoder, Role, Training
from swarmcluster.storage.readers import numbers, values
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

_MOST_TAGS = 256  # the commonest; each becomes a column
_MOST_COUNTED = 16 * _MOST_TAGS  # in a block, so that a long tail takes no memory
_SEPARATORS = ";", "|", ",", "\n", "#", "/"
_ANY_SEPARATOR = f"[{''.join(_SEPARATORS)}]"
_PRINTED = r"(?s)^(?:array\(|\[|\{|\(['\"]|set\(\))"
_PRINTED_MARKS = r"""^array\(|,\s*dtype=[^)]*\)$|np\.str_\(|^set\(\)$"""
_BETWEEN_PRINTED = r"""['"]\s+['"]|,"""  # NumPy prints no commas
_AROUND = " \t\r\n'\"[]{}"
_SEVERAL = 0.05  # of the rows have more than one tag, at least
_MOST_WORDS = 4  # of a tag, on average
_MOVING = 1 / 3  # of all tags that are written stand in varying places, at least
_LONGEST_CELL = 400  # on average


@dataclass(frozen=True)
class Tags(Encoder):
    """Makes a column of 0 and 1 for each common tag. An empty cell is a gap, an empty list none."""

    role = Role.FIXED
    counts_as_one = True
    has_steps = True

    separator: str
    tags: list[str]

    @classmethod
    def recognises(cls, name: str, sample: pa.Array) -> bool:
        is_list = values.is_list(sample.type) and not pa.types.is_nested(sample.type.value_type)
        if not (is_list or values.is_text(sample.type)) or names.is_name_or_address(name):
            return False
        if sample.nbytes > _LONGEST_CELL * len(sample):
            return False
        are_lists = is_list or values.mostly_bracketed(sample)
        if not (are_lists or pc.any(pc.match_substring_regex(sample, _ANY_SEPARATOR)).as_py()):
            return False
        separator = separator_of(sample)
        cells = parsed.short_cells(sample)
        if separator == "," and parsed.are_nearly_all(numbers.are_numbers(cells)):
            return False  # the commas are decimal marks, and any other cell is a fault
        rows, tags = _split(sample, separator)
        if not len(tags) or pc.mean(pc.count_substring(tags, " ")).as_py() + 1 > _MOST_WORDS:
            return False
        found = pd.DataFrame({"row": rows, "tag": pc.utf8_lower(tags).to_pandas()})
        if are_lists:
            return bool(found["tag"].duplicated(keep=False).mean() > 0.5) and not _measure(tags)
        return not _measure(tags) and _are_sets(found, separator)

    @classmethod
    def may_be_numbers(cls, name: str) -> bool:
        return False

    @classmethod
    def likely_width(cls, sample: pa.Array) -> int:
        _, tags = _split(sample, separator_of(sample))
        return min(1 << len(pc.unique(tags)).bit_length(), _MOST_TAGS)

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        table, name = training.table, columns[0]
        separator = _commonest_separator(parsed.tally(table, name, _count_separators))
        spellings = parsed.tally(table, name, partial(_count_tags, separator))
        counts: Counter[str] = Counter()
        usual: dict[str, str] = {}
        for spelling in parsed.commonest(spellings):
            counts[usual.setdefault(spelling.lower(), spelling)] += spellings[spelling]
        # A tag that one row has makes it like no other.
        if not (tags := [tag for tag in parsed.commonest(counts)[:_MOST_TAGS] if counts[tag] > 1]):
            raise DataError(f"No two rows of {name!r} share a tag. Leave it out with --exclude.")
        return cls(columns, separator, sorted(tags))

    def transform(self, values: pa.Array) -> Array:
        rows, tags = _split(values, self.separator)
        places = pc.index_in(pc.utf8_lower(tags), pc.utf8_lower(pa.array(self.tags)))
        places = places.fill_null(-1).to_numpy()
        x = np.zeros((len(values), self.width), np.float32)
        x[rows[places >= 0], places[places >= 0]] = 1
        x[_are_gaps(values)] = np.nan
        return x

    def names(self) -> list[str]:
        return [f"{self.columns[0]}={tag}" for tag in self.tags]

    def describe(self) -> str:
        return f"took {COLUMNS} as sets of {len(self.tags)} tags"

    def profiled(self) -> list[tuple[str, str, int]]:
        return [(self.columns[0], "tags", self.width)]

    def mismatches(self, table: Table, columns: list[str]) -> list[str]:
        counts = parsed.tally(table, columns[0], partial(_count_tags, self.separator))
        known = {tag.lower() for tag in self.tags}
        if not (others := [tag for tag in parsed.commonest(counts) if tag.lower() not in known]):
            return []
        return [
            f"{columns[0]!r} has tags that were rare or absent in the fit, and do not count: "
            f"{listed(map(repr, others))}."
        ]


def separator_of(sample: pa.Array) -> str:
    """What stands between the tags of a sample."""
    return _commonest_separator(_count_separators(sample))


def in_one_spelling(column: pa.Array, separator: str) -> pa.Array:
    """Each cell's tags as text such as "a;b": once each, in lower case and in order."""
    rows, tags = _split(column, separator)
    keys = ["row", "tag"]
    pairs = pa.table([rows, pc.utf8_lower(tags)], keys).group_by(keys).aggregate([])
    pairs = pairs.sort_by([(key, "ascending") for key in keys])
    starts = np.searchsorted(pairs["row"].to_numpy(), np.arange(len(column) + 1))
    return pc.binary_join(pa.ListArray.from_arrays(starts, pairs["tag"].combine_chunks()), ";")


def _are_sets(found: pd.DataFrame, separator: str) -> bool:
    """Whether the parts of text, by row, are tags rather than the fields of a name or an address.

    Each field keeps its place, counted from the start or from the end, and a tag does not.
    """
    by_row = found.groupby("row")["tag"]
    sizes = by_row.size()
    if (sizes > 1).mean() < _SEVERAL or (separator == "/" and sizes.nunique() == 1):
        return False
    places = found.assign(first=by_row.cumcount(), last=by_row.cumcount(ascending=False))
    moves = places.groupby("tag")[["first", "last"]].transform("nunique").min(axis=1) > 1
    return bool(moves.mean() >= _MOVING)


def _measure(tags: pa.Array) -> bool:
    """Whether the parts of cells are numbers with fractions."""
    return parsed.are_nearly_all(numbers.are_numbers(tags)) and bool(
        pc.any(pc.match_substring(tags, ".")).as_py()
    )


def _are_gaps(column: pa.Array) -> Array:
    """Which cells are missing. "None" is an answer: that no tag applies."""
    if values.is_list(column.type):
        return np.asarray(column.is_null())
    text = values.as_text(column)
    is_none = pc.equal(pc.ascii_lower(text), "none").fill_null(False)
    return np.asarray(pc.and_not(numbers.without_missing(text).is_null(), is_none))


def _split(column: pa.Array, separator: str) -> tuple[Array, pa.Array]:
    """Each (row, tag) pair of a column, as two arrays."""
    if not values.is_list(column.type):
        text = parsed.as_cells(column)
        printed = pc.replace_substring_regex(text, _PRINTED_MARKS, "")
        printed = pc.replace_substring_regex(printed, r"""['"]\)|^\(|\)$""", "'")
        printed = pc.replace_substring_regex(printed, _BETWEEN_PRINTED, separator)
        text = pc.if_else(pc.match_substring_regex(text, _PRINTED), printed, text)
        column = pc.split_pattern(text, separator)
    counts = pc.list_value_length(column).fill_null(0).to_numpy()
    tags = pc.utf8_trim(values.as_text(column.flatten()), _AROUND).fill_null("")
    is_named = np.asarray(pc.not_equal(tags, ""))
    return np.repeat(np.arange(len(column)), counts)[is_named], tags.filter(is_named)


def _count_separators(column: pa.Array) -> Counter[Any]:
    """Count the cells of text that hold each of the separators."""
    if not values.is_text(column.type):
        return Counter()
    plain = column.filter(pc.invert(pc.match_substring_regex(column, _PRINTED)))
    return Counter({s: pc.sum(pc.match_substring(plain, s)).as_py() or 0 for s in _SEPARATORS})


def _commonest_separator(counts: Counter[Any]) -> str:
    """The separator of a column. The likelier ones win unless they are far rarer: "C#;CI/CD"."""
    most = max(counts.values(), default=0)
    return next(one for one in _SEPARATORS if 2 * counts[one] >= most)


def _count_tags(separator: str, column: pa.Array) -> Counter[Any]:
    """Count the commonest tags of a block."""
    counts = parsed.counted(_split(column, separator)[1])
    return Counter({tag: counts[tag] for tag in parsed.commonest(counts)[:_MOST_COUNTED]})
