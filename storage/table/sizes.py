"""The bounds in bytes on a row and a block.

A block's rows follow from the width of its features. Its *non-feature bytes*, such as text, may
grow anywhere in the input. A block with too many is never made: the input is read again in shorter
ones.
"""

from dataclasses import dataclass

import pyarrow as pa

from swarmcluster.storage.readers.reader import MOST_ROW_CHARACTERS
from swarmcluster.storage.table.layout import Layout

MOST_NON_FEATURE_BYTES = MOST_ROW_CHARACTERS
"""For a block, and so for a row."""

_NUMBER_BYTES = 32  # a feature's value, even as text
_SPARSE_SHARE = 0.25  # such rows are stored as they come, and are not copied as text is


def non_feature_bytes(rows: pa.Table, layout: Layout) -> int:
    """The bytes that rows with all of a layout's columns take beside their dense features."""
    places = [place for place, name in enumerate(rows.column_names) if name not in layout.numeric]
    others = rows.select(places).nbytes
    if layout.sparse:
        return int(others + _SPARSE_SHARE * (rows.nbytes - others))
    return int(max(others, rows.nbytes - _NUMBER_BYTES * layout.width * len(rows)))


@dataclass
class BlockSize:
    """The rows and the non-feature bytes of a block that is being filled."""

    layout: Layout
    n_rows: int = 0
    n_bytes: int = 0

    def add(self, rows: pa.Table) -> None:
        """Count some more rows."""
        self.n_rows += len(rows)
        self.n_bytes += non_feature_bytes(rows, self.layout)

    @property
    def is_too_large(self) -> bool:
        """Whether the rows so far are past the limit, and a block of fewer could be within it."""
        return self.n_bytes > MOST_NON_FEATURE_BYTES and self.n_rows > 1

    @property
    def fitting_rows(self) -> int:
        """How many rows like these make a block with room to spare: a power of two."""
        fitting = self.n_rows * MOST_NON_FEATURE_BYTES * 3 // 4 // max(self.n_bytes, 1)
        return 1 << max(fitting, 1).bit_length() - 1


def overlong_row(rows: pa.Table, layout: Layout) -> int | None:
    """The first row whose non-feature bytes are past the limit."""
    limit = MOST_NON_FEATURE_BYTES
    if rows.get_total_buffer_size() <= limit or non_feature_bytes(rows, layout) <= limit:
        return None
    if (half := len(rows) // 2) == 0:
        return 0
    for start, some in ((0, rows[:half]), (half, rows[half:])):
        if (row := overlong_row(some, layout)) is not None:
            return start + row
    return None
