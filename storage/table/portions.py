"""Divide the input into *portions*, each of which one task reads: files, or ranges of their rows.

The table has blocks of one length, whatever files they come from. A portion whose place in the
table is known writes the blocks that it holds whole. The rows at its ends, and all rows of one
whose place is not known, are kept as *fragments* until every portion has been counted.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.reader import AnyReader

# A portion is a sixteenth of the input, so that small clusters are kept busy, within these bytes.
_PORTIONS = 16
SMALLEST = 2**21
_LARGEST = 2**28
_COUNTED_AT_ONCE = 16


class Section(NamedTuple):
    """A file, or a range of its rows."""

    reader: AnyReader
    file: int  # its place among the input's files
    rows: range | None = None  # None for all


class Portion(NamedTuple):
    """The consecutive sections that one task reads."""

    number: int
    sections: list[Section]
    start: int | None  # its first row's place in the table
    is_last: bool = False


def whole_files(readers: list[AnyReader]) -> list[Section]:
    """A section for all of each file."""
    return [Section(reader, file) for file, reader in enumerate(readers)]


def divide(readers: list[AnyReader]) -> list[Portion]:
    """Divide the input into portions, which follow from the files alone."""
    total = sum(reader.file.size for reader in readers)
    wanted = min(max(total // _PORTIONS, SMALLEST), _LARGEST)
    if total <= wanted:
        return [Portion(0, whole_files(readers), start=0, is_last=True)]
    with ThreadPoolExecutor(_COUNTED_AT_ONCE) as pool:
        boundaries = list(pool.map(boundaries_of, readers))
    portions: list[Portion] = []
    start: int | None = 0
    room = 0.0
    for file, (reader, bounds) in enumerate(zip(readers, boundaries, strict=True)):
        for rows, size in _ranges(bounds, reader.file.size, wanted):
            if room < size / 2 or not portions:
                portions.append(Portion(len(portions), [], start))
                room = wanted
            portions[-1].sections.append(Section(reader, file, rows))
            room -= size
            start = None if start is None or rows is None else start + len(rows)
    return [*portions[:-1], portions[-1]._replace(is_last=True)]


def boundaries_of(reader: AnyReader) -> list[int] | None:
    """A reader's boundaries; None if its file has a fault, which reading will meet in its turn."""
    with suppress(InputError):
        return reader.boundaries()
    return None


def _ranges(bounds: list[int] | None, size: int, wanted: int) -> list[tuple[range | None, float]]:
    """A file's ranges of about `wanted` bytes, with their bytes. None is all of the file."""
    if bounds is None:
        return [(None, size)]
    ends = [0]
    row_bytes = size / max(bounds[-1], 1)
    for end in bounds:
        if (end - ends[-1]) * row_bytes >= wanted:
            ends.append(end)
    if len(ends) == 1 or ends[-1] < bounds[-1]:
        ends.append(bounds[-1])
    return [(range(a, b), (b - a) * row_bytes) for a, b in pairwise(ends)]
