"""What is known about the blocks that have been written, merged in their order."""

from collections import Counter
from typing import Any, Self

import pyarrow as pa

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.numbers import quoted
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.stored import FAMILIES
from swarmcluster.storage.table.writer import UNREAD_CELLS, Written, as_bytes, from_bytes
from swarmcluster.storage.wording import count

MOST_CATEGORIES = 1_000  # each becomes a column
MOST_CLASSES = 1_000_000
MOST_LEVEL_CHARACTERS = 2**25  # of a column's different values together


class Tally:
    """The results of consecutive blocks, from `first_block` on."""

    def __init__(self, layout: Layout, first_block: int = 0) -> None:
        """Start with no blocks."""
        self.layout = layout
        self.first_block = first_block
        self.n_rows = 0
        self.several_classes = False
        self.types: dict[str, pa.DataType] = {}
        self.parsed: set[str] = set()
        self.family_bytes: dict[str, list[int]] = {family: [] for family in FAMILIES}
        # None for a column that was only guessed to be a category, and has too many values.
        self.levels: dict[str, set[str] | None] = {}
        self._level_characters: Counter[str] = Counter()
        # The first different cells among described numbers that are none, and the count of all.
        self.unread: dict[str, list[str]] = {}
        self.n_unread: Counter[str] = Counter()

    def add(self, block: Written) -> None:
        """Take in the next block."""
        one = Tally(self.layout)
        one.n_rows = block.n_rows
        one.several_classes = block.several_classes
        one.types = block.types
        one.parsed = block.parsed
        one.unread = block.unread
        one.family_bytes = {family: [size] for family, size in block.family_bytes.items()}
        one.levels = {name: set(found.to_pylist()) for name, found in block.levels.items()}
        one.n_unread = Counter(block.n_unread)
        self.extend(one)

    def extend(self, other: "Tally") -> None:
        """Take in the blocks that follow."""
        self.n_rows += other.n_rows
        self.several_classes |= other.several_classes
        self.parsed |= other.parsed
        for name, kind in other.types.items():
            self.types[name] = values.common_type([self.types.get(name, kind), kind])
        for family, lengths in other.family_bytes.items():
            self.family_bytes[family] += lengths
        for name, found in other.levels.items():
            self._add_levels(name, found)
        for name, cells in other.unread.items():
            self.unread[name] = [*dict.fromkeys(self.unread.get(name, []) + cells)][:UNREAD_CELLS]
        self.n_unread += other.n_unread

    def _add_levels(self, name: str, found: set[str] | None) -> None:
        """Take in more distinct values of a column.

        Past the limits, that is an InputError if the user named the column. Otherwise its values
        are no longer kept.
        """
        if found is None or (levels := self.levels.setdefault(name, set())) is None:
            self.levels[name] = None
            return
        self._level_characters[name] += sum(map(len, found - levels))
        levels |= found
        is_long = self._level_characters[name] > MOST_LEVEL_CHARACTERS
        if name == self.layout.truth or (self.layout.chosen and name in self.layout.categories):
            check_levels(name, len(levels), self.layout)
            if is_long:
                raise InputError(
                    f"The different values of {name!r} have over {MOST_LEVEL_CHARACTERS:,} "
                    "characters, which is the limit for classes. Is it the column for --text?"
                )
        elif is_long or len(levels) > MOST_CATEGORIES:
            self.levels[name] = None

    def unread_notices(self) -> list[str]:
        """A notice for each described column of numbers in which some cells could not be read."""
        return [
            f"The profile of {name!r} leaves out {count(self.n_unread[name], 'cell')} that could "
            f"not be read as a number, such as {quoted(pa.scalar(self.unread[name][0]))}."
            for name in self.layout.described_numbers
            if name in self.unread
        ]

    def to_nested(self) -> dict[str, Any]:
        """All of it as a value that a checkpoint can hold."""
        return {
            "counts": [self.first_block, self.n_rows, self.several_classes],
            "types": as_bytes(pa.schema(self.types).empty_table()),
            "parsed": sorted(self.parsed),
            "family_bytes": self.family_bytes,
            "levels": {n: None if its is None else sorted(its) for n, its in self.levels.items()},
            "unread": self.unread,
            "n_unread": dict(self.n_unread),
        }

    @classmethod
    def from_nested(cls, layout: Layout, saved: dict[str, Any]) -> Self:
        """The tally that `to_nested` saved."""
        tally = cls(layout)
        schema = from_bytes(saved["types"]).schema
        tally.first_block, tally.n_rows, tally.several_classes = saved["counts"]
        tally.types = dict(zip(schema.names, schema.types, strict=True))
        tally.parsed = set(saved["parsed"])
        tally.family_bytes = saved["family_bytes"]
        tally.levels = {n: None if its is None else set(its) for n, its in saved["levels"].items()}
        tally.unread = saved["unread"]
        tally.n_unread = Counter(saved["n_unread"])
        return tally


def check_levels(name: str, count: int, layout: Layout) -> None:
    """Raise InputError for a truth or a category with too many different values."""
    if name == layout.truth:
        if count > MOST_CLASSES:
            raise InputError(f"--truth {name!r} has over {MOST_CLASSES:,} classes, the limit.")
    elif count > MOST_CATEGORIES:
        raise InputError(
            f"{name!r} has over {MOST_CATEGORIES:,} different values, which is the limit for a "
            "categorical column. Take it out of --columns, or give it as --text."
        )
