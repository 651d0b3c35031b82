"""The bounds in bytes on a row and a block.

A block's rows follow from the width of its features. What it holds beside those, such as text, is
its *load*, and may grow anywhere in the input. A block whose load is too great is never made:
the input is read again in shorter ones.
"""

import pyarrow as pa

from swarmcluster.storage.readers.reader import MOST_ROW_CHARACTERS
from swarmcluster.storage.table.layout import Layout

MOST_LOAD = MOST_ROW_CHARACTERS
"""Bytes, for a block and so for a row."""

_NUMBER_BYTES = 32  # a feature's value, even as text
_SPARSE_SHARE = 0.25  # such rows are stored as they come, and are not copied as text is


class NeedsShorterBlocks(Exception):
    """Later rows are far longer than the first. Blocks of `n_rows` may do."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows


def load_of(rows: pa.Table, layout: Layout) -> int:
    """The load of some rows that have all of a layout's columns."""
    places = [place for place, name in enumerate(rows.column_names) if name not in layout.numeric]
    others = rows.select(places).nbytes
    if layout.sparse:
        return int(others + _SPARSE_SHARE * (rows.nbytes - others))
    return int(max(others, rows.nbytes - _NUMBER_BYTES * layout.width * len(rows)))


def fitting_rows(n_rows: int, load: int) -> int:
    """How many rows like these make a block with room to spare: a power of two."""
    return 1 << max(n_rows * MOST_LOAD * 3 // 4 // max(load, 1), 1).bit_length() - 1


def check_load(n_rows: int, load: int) -> None:
    """Raise NeedsShorterBlocks if the first rows of a block are already too much."""
    if load > MOST_LOAD and n_rows > 1:
        raise NeedsShorterBlocks(fitting_rows(n_rows, load))


def overlong_row(rows: pa.Table, layout: Layout) -> int | None:
    """The first row whose load is past the limit."""
    if rows.get_total_buffer_size() <= MOST_LOAD or load_of(rows, layout) <= MOST_LOAD:
        return None
    if (half := len(rows) // 2) == 0:
        return 0
    for start, some in ((0, rows[:half]), (half, rows[half:])):
        if (row := overlong_row(some, layout)) is not None:
            return start + row
    return None


def first_bytes(column: pa.Array, n_bytes: int) -> pa.Array:
    """A copy of a column's first values, within so many bytes, but at least one."""
    while len(column) > 1 and column.nbytes > n_bytes:
        column = column[: len(column) // 2]
    return pa.concat_arrays([column])
