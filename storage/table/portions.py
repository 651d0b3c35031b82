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
from swarmcluster.storage.readers.reader import Reader

# A portion is a sixteenth of the input, so that small clusters are kept busy, within these bytes.
_PORTIONS, SMALLEST, _LARGEST = 16, 2**21, 2**28
_COUNTED_AT_ONCE = 16


class Portion(NamedTuple):
    """Readers that have not been opened, in the input's order."""

    number: int
    readers: list[Reader]
    files: list[int]  # each reader's place among the input's files
    start: int | None  # its first row's place in the table
    is_last: bool = False


def divide(readers: list[Reader]) -> list[Portion]:
    """The portions, which follow from the files alone."""
    total = sum(reader.file.size for reader in readers)
    wanted = min(max(total // _PORTIONS, SMALLEST), _LARGEST)
    if total <= wanted:
        return [Portion(0, [one.anew() for one in readers], list(range(len(readers))), 0, True)]
    with ThreadPoolExecutor(_COUNTED_AT_ONCE) as pool:
        boundaries = list(pool.map(_boundaries, readers))
    portions: list[Portion] = []
    start: int | None = 0
    room = 0.0
    for file, (reader, bounds) in enumerate(zip(readers, boundaries, strict=True)):
        for rows, size in _sections(bounds, reader.file.size, wanted):
            if room < size / 2 or not portions:
                portions.append(Portion(len(portions), [], [], start))
                room = wanted
            portions[-1].readers.append(reader.anew(rows))
            portions[-1].files.append(file)
            room, start = room - size, None if start is None or rows is None else start + len(rows)
    return [*portions[:-1], portions[-1]._replace(is_last=True)]


def _boundaries(reader: Reader) -> list[int] | None:
    with suppress(InputError), reader.explained():  # reading will meet the fault, in its turn
        return reader.anew().boundaries()
    return None


def _sections(bounds: list[int] | None, size: int, wanted: int) -> list[tuple[range | None, float]]:
    """A file's ranges of about `wanted` bytes, with their bytes. None is all of the file."""
    if bounds is None:
        return [(None, size)]
    ends, row_bytes = [0], size / max(bounds[-1], 1)
    for end in bounds:
        if (end - ends[-1]) * row_bytes >= wanted:
            ends.append(end)
    if len(ends) == 1 or ends[-1] < bounds[-1]:
        ends.append(bounds[-1])
    return [(range(a, b), (b - a) * row_bytes) for a, b in pairwise(ends)]
