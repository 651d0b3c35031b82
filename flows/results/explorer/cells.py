"""Choose the input columns that an explorer holds, and read and shorten their cells.

An explorer is passed on, so it holds only what was clustered or described, and what names a row.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.flows.results.report.findings import Findings
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.table.layout import EXCLUDED
from swarmcluster.storage.table.stored import Table

MOST_CLUSTERED = 50  # columns; a cytometer's panel fits, and pixels do not
FEWEST_CHARACTERS = 60  # cells are cut to no less: rows are dropped instead
_WIDEST_VECTOR = 10  # the members of a wider one mean nothing alone


class Cells(NamedTuple):
    """Some rows' input columns."""

    columns: dict[str, pa.Array]
    longest: int | None  # the characters that text was cut to, if any was


def shown_columns(found: Findings) -> tuple[list[str], list[str]]:
    """The names of the input columns to show, and of the clustered ones that are too many."""
    table = found.run.table
    layout = table.layout
    clustered = [
        name
        for name, form, width in layout.features
        if form != "sparse" and width <= _WIDEST_VECTOR
    ]
    telling = []
    if len(clustered) > MOST_CLUSTERED and (stats := found.clustered):
        features = [stats.columns[j].feature for j in stats.distinguishing(MOST_CLUSTERED)]
        telling = list(match_names(features, clustered).values())
    too_many = list(dict.fromkeys(telling + clustered))[MOST_CLUSTERED:]
    names = [
        *layout.texts,
        layout.truth,
        *match_names(found.run.job.describe, table.schema.names).values(),
        *(column.name for column in layout.described),
        *sorted(set(clustered) - set(too_many), key=clustered.index),
        layout.weight,
    ]
    # A run of version 1 holds its excluded columns.
    allowed = {name for name in table.schema.names if layout.left_out.get(name) != EXCLUDED}
    return [n for n in dict.fromkeys(names) if n and n in allowed and n != layout.id], too_many


def read_cells(table: Table, positions: Array, names: list[str], most_bytes: int) -> Cells:
    """Read columns at rising positions, with a column for each member of a vector.

    Text is cut while it is read, so that not much more than `most_bytes` of it is ever held.
    """
    if not names:
        return Cells({}, None)
    parts: list[Cells] = []
    longest = None
    n_bytes = 0
    for some in np.split(positions, np.flatnonzero(np.diff(positions // table.block_rows)) + 1):
        parts.append(shortened(Cells(_columns_at(table, some, names), None), longest))
        n_bytes += text_bytes(parts[-1])
        if n_bytes > 2 * most_bytes and longest != FEWEST_CHARACTERS:
            longest = length_for(_joined(parts), most_bytes)
            parts = [shortened(part, longest) for part in parts]
            n_bytes = sum(map(text_bytes, parts))
    return _joined(parts)


def text_bytes(cells: Cells) -> int:
    """The bytes of all text in some cells."""
    return sum(pc.sum(pc.binary_length(one)).as_py() or 0 for one in _texts(cells).values())


def length_for(cells: Cells, n_bytes: float) -> int:
    """The characters to cut text to, so that about `n_bytes` are left. Short texts stay whole."""
    each = [pc.utf8_length(one).fill_null(0).to_numpy() for one in _texts(cells).values()]
    lengths = np.sort(np.concatenate([[0], *each]))
    totals = np.cumsum(lengths) + lengths * np.arange(len(lengths))[::-1]  # if cut to each length
    wanted = totals[-1] * n_bytes / max(text_bytes(cells), 1)
    return max(int(np.interp(wanted, totals, lengths)), FEWEST_CHARACTERS)


def shortened(cells: Cells, longest: int | None) -> Cells:
    """The cells with all text cut to `longest` characters, of which the last is then "…"."""
    if longest is None:
        return cells
    cut = {}
    for name, text in _texts(cells).items():
        if pc.any(is_long := pc.greater(pc.utf8_length(text), longest)).as_py():
            start = pc.utf8_slice_codeunits(text, 0, longest - 1)
            cut[name] = pc.if_else(is_long, pc.binary_join_element_wise(start, "…", ""), text)
    return Cells(cells.columns | cut, longest) if cut else cells


def _texts(cells: Cells) -> dict[str, pa.Array]:
    """Those of the columns that are text."""
    return {name: one for name, one in cells.columns.items() if values.is_text(one.type)}


def _columns_at(table: Table, positions: Array, names: list[str]) -> dict[str, pa.Array]:
    """Read columns at positions in one block: numbers and dates as such, and all else as text."""
    widths = {name: width for name, form, width in table.layout.features if form == "vector"}
    read = table.take(positions, names)
    columns: dict[str, pa.Array] = {}
    for name in names:
        column = values.plain(read[name])
        if name in widths:
            kind = np.float32 if values.fits_float32(column.type) else np.float64
            members = values.to_vectors(column, widths[name]).astype(kind).T
            columns |= {f"{name}[{j}]": pa.array(one) for j, one in enumerate(members)}
        elif values.is_numeric(column.type) or pa.types.is_temporal(column.type):
            columns[name] = column
        else:
            columns[name] = values.as_text(column)
    return columns


def _joined(parts: list[Cells]) -> Cells:
    """The rows of several parts, one after another."""
    columns = {n: pa.concat_arrays([part.columns[n] for part in parts]) for n in parts[0].columns}
    return Cells(columns, min((part.longest for part in parts if part.longest), default=None))
