"""One block of rows, from the readers' batches to the table's arrays. Blocks are independent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.numbers import BadValue, are_numbers, quoted, without_missing
from swarmcluster.storage.readers.reader import AnyReader
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import Array, StoredArray
from swarmcluster.storage.table import stored as table
from swarmcluster.storage.table.layout import Layout

UNREAD_CELLS = 64  # more than a scale has levels
_CELL_LENGTH = 200
_EXACT_INTEGERS = 2**53
_TILE_CELLS = 2**17  # so few that their rows are still in the cache for the next column
_GROUP_CELLS = 2**14  # short columns are converted together, since each call to Arrow has its cost


class Part(NamedTuple):
    """Consecutive rows of one file."""

    reader: AnyReader
    start: int  # within the file
    rows: pa.Table
    decimal: str | None  # the decimal mark, where the user or the file has given it
    usual_decimals: str  # the marks that are taken as decimal when nothing says otherwise

    def slice(self, offset: int, length: int) -> "Part":
        """Up to `length` of the rows, from `offset` on."""
        return self._replace(start=self.start + offset, rows=self.rows.slice(offset, length))


class BadCell(Exception):
    """The error for a value that cannot be used. `explained` finds its line, which is slow."""

    def __init__(self, part: Part, row: int, column: str, problem: str) -> None:
        """Name the value's row within a part and its column, and say what is wrong with it."""
        self.reader = part.reader
        self.row = part.start + row
        self.cell = values.plain(part.rows[column].take([row]))
        self.column = column
        self.problem = problem

    def explained(self) -> InputError:
        """The InputError that gives the value's place as its format counts it."""
        place = f"{self.reader.where(self.row)}, column {self.column!r}"
        return self.reader.error(self.problem, place)


@dataclass
class Written:
    """What the table's record needs to know about a block."""

    n_rows: int
    types: dict[str, pa.DataType] = field(default_factory=dict)
    parsed: set[str] = field(default_factory=set)  # features that were text in their file
    family_bytes: dict[str, int] = field(default_factory=dict)
    levels: dict[str, pa.Array] = field(default_factory=dict)
    several_classes: bool = False
    # The first different cells among described numbers that are none, and the count of all.
    unread: dict[str, list[str]] = field(default_factory=dict)
    n_unread: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class BlockWriter:
    """Converts and stores a table's blocks. They share no chunk, so threads can work at once."""

    url: str
    layout: Layout
    dtype: str
    block_rows: int
    stamp: int  # of its arrays

    def holds_exactly(self, part: Part) -> bool:
        """Whether the table's float type holds every value of the types of a part's features."""
        if self.dtype == "float64":
            return True
        fields = zip(part.rows.column_names, part.rows.schema.types, strict=True)
        types = {kind for name, kind in fields if name in self.layout.numeric}
        return all(map(values.fits_float32, types))

    def write(self, block: int, parts: Sequence[Part]) -> Written:
        """Store the parts of one block, and return what the table's record needs to know."""
        layout = self.layout
        written = Written(sum(len(part.rows) for part in parts))
        columns = [_columns(part) for part in parts]
        if layout.weight:
            weights = [_weights(p, c, layout.weight) for p, c in zip(parts, columns, strict=True)]
            self._put(table.WEIGHT, block, np.concatenate(weights))
        if layout.described_numbers:
            self._write_described(block, parts, columns, written)
        in_features = self._write_features(block, parts, columns, written)
        kept = {}
        always = [*layout.levelled, *layout.kinds]
        for name in dict.fromkeys([*(name for one in columns for name in one), *always]):
            if name in in_features:
                written.types[name] = values.common_type([one[name].type for one in columns])
                continue
            pieces = [
                one.get(name, pa.nulls(len(p.rows))) for p, one in zip(parts, columns, strict=True)
            ]
            kept[name] = values.joined(
                [*map(values.as_ids, pieces)] if name == layout.id else pieces
            )
            written.types[name] = kept[name].type
        self._record_levels(kept, written)
        if layout.id:
            ids = kept[layout.id]
            self._put_ids(block, values.as_text(ids).fill_null(""))
            is_exact = values.is_text(ids.type) and not ids.null_count
            if is_exact and layout.needed.count(layout.id) == 1:
                del kept[layout.id]
        for family in table.FAMILIES:
            held = {n: one for n, one in kept.items() if table.family_of(n, layout) == family}
            written.family_bytes[family] = self._write_family(family, block, held) if held else 0
        return written

    def parsed(self, part: Part) -> pa.Table:
        """A part's rows, with numbers for its features' text. Raises what `write` would."""
        columns = _columns(part)
        layout = self.layout
        if layout.weight:
            _weights(part, columns, layout.weight)
        if layout.width and not layout.sparse:
            x = self._dense(part, columns)
            at = 0
            for name, form, width in layout.features if part.reader.numbers_are_text else []:
                if width:
                    flat = pa.array(x[:, at : (at := at + width)].ravel(), pa.float64())
                    columns[name] = (
                        flat if form == "number" else pa.FixedSizeListArray.from_arrays(flat, width)
                    )
        return pa.table(columns)

    def array(self, name: str, n_rows: int) -> StoredArray:
        """The handle of one of the table's arrays, as long as it is so far."""
        widths = {
            table.FEATURES: self.layout.width,
            table.DESCRIBED: len(self.layout.described_numbers),
        }
        row_shape = (widths[name],) if name in widths else ()
        dtype = {table.FEATURES: self.dtype, table.ID: arrays.STRING}.get(name, "float64")
        chunk_rows = min(self.block_rows, n_rows)
        return StoredArray(
            f"{self.url}/{name}", (n_rows, *row_shape), dtype, chunk_rows, self.stamp
        )

    def _put(self, name: str, block: int, rows: Any) -> None:
        """Write one block of one of the table's arrays."""
        start = block * self.block_rows
        self.array(name, start + len(rows)).write(start, rows)

    def _put_ids(self, block: int, ids: pa.Array) -> None:
        """Write one block of IDs, padded to a whole chunk."""
        array = self.array(table.ID, block * self.block_rows + len(ids))
        if n_spare := array.chunk_rows - len(ids):
            ids = pa.concat_arrays([ids, pa.repeat("", n_spare)])
        array.write_encoded(block, _vlen_utf8(ids))

    def _write_described(
        self,
        block: int,
        parts: Sequence[Part],
        columns: list[dict[str, pa.Array]],
        written: Written,
    ) -> None:
        """Write a block's described numbers, and note the cells that are no numbers."""
        numbers = []
        for name in self.layout.described_numbers:
            read = [_described(p, c.get(name)) for p, c in zip(parts, columns, strict=True)]
            numbers.append(np.concatenate([x for x, _ in read]))
            if len(unread := pa.concat_arrays([cells for _, cells in read])):
                first = pc.utf8_slice_codeunits(pc.unique(unread)[:UNREAD_CELLS], 0, _CELL_LENGTH)
                written.unread[name] = first.to_pylist()
                written.n_unread[name] = len(unread)
        self._put(table.DESCRIBED, block, np.column_stack(numbers))

    def _write_features(
        self,
        block: int,
        parts: Sequence[Part],
        columns: list[dict[str, pa.Array]],
        written: Written,
    ) -> set[str]:
        """Write a block's features, and return the columns that can be rebuilt from them."""
        numeric = [feature.name for feature in self.layout.features if feature.width]
        if self.layout.sparse:
            matrix = _sparse(values.joined([one.pop(numeric[0]) for one in columns]), self.layout)
            arrays.write_sparse(f"{self.url}/{table.SPARSE}/{block}", matrix.astype(self.dtype))
            return set()
        if not numeric:
            return set()
        pieces = [self._dense(part, one) for part, one in zip(parts, columns, strict=True)]
        self._put(table.FEATURES, block, pieces[0] if len(parts) == 1 else np.concatenate(pieces))
        inexact = {
            name
            for part, one in zip(parts, columns, strict=True)
            for name in numeric
            if not part.reader.numbers_are_text and not _is_exact_as_float(one[name])
        }
        for part, one, x in zip(parts, columns, pieces, strict=True):
            if part.reader.numbers_are_text:
                written.parsed.update(numeric)
                self._replace_text(one, x, inexact)
        return set(numeric) - inexact

    def _replace_text(self, columns: dict[str, pa.Array], x: Array, needed: set[str]) -> None:
        """Replace the features' text in `columns` by their numbers from `x`.

        Those not `needed` become empty arrays, since only their type is recorded.
        """
        at = 0
        number = pa.array([], pa.float64())
        vector = pa.array([], pa.list_(pa.float64()))
        for name, form, width in self.layout.features:
            if width and name in needed:
                rows = x[:, at] if form == "number" else list(x[:, at : at + width])
                columns[name] = pa.array(rows, from_pandas=True)
            elif width:
                columns[name] = number if form == "number" else vector
            at += width

    def _dense(self, part: Part, columns: dict[str, pa.Array]) -> Array:
        """A part's numbers and vectors side by side, as (n, width)."""
        n = len(part.rows)
        features = [f for f in self.layout.features if f.width]
        made: list[Array] = []  # (n, some columns) each
        group: list[str] = []
        for place, (name, form, width) in enumerate(features):
            if form == "vector":
                with _locating_faults(part, [name]):
                    made.append(values.to_vectors(columns[name], width))
                continue
            group.append(name)
            after = features[place + 1] if place + 1 < len(features) else None
            joins = after and after.form == form and columns[after.name].type == columns[name].type
            if not joins or len(group) * n >= _GROUP_CELLS:
                made.append(_numbers(part, columns, group).reshape(-1, n).T)
                group = []
        return _side_by_side(made, self.dtype)

    def _record_levels(self, kept: dict[str, pa.Array], written: Written) -> None:
        """Note a block's distinct classes."""
        layout = self.layout
        for name in layout.levelled:
            separator = layout.truth_separator if name == layout.truth else None
            rows, classes = values.to_classes(kept[name], separator, layout.words.get(name, []))
            written.levels[name] = pc.unique(classes)
            written.several_classes |= name == layout.truth and bool((np.diff(rows) == 0).any())

    def _write_family(self, family: str, block: int, columns: dict[str, pa.Array]) -> int:
        """Store one block of a family of columns, and return its bytes."""
        data = as_bytes(pa.table(columns))
        array = StoredArray(
            f"{self.url}/{family}/{block}", data.shape, "uint8", len(data), self.stamp
        )
        array.write(0, data)
        array.describe([f"byte_{block}"])
        return len(data)


def as_bytes(rows: pa.Table) -> Array:
    """A table in Arrow's stream format, as uint8. It is measured first, so that no buffer grows."""

    def write(sink: Any) -> Any:
        """Write the rows into a sink, and return that."""
        with pa.ipc.new_stream(sink, rows.schema) as stream:
            stream.write_table(rows)
        return sink

    data = np.empty(write(pa.MockOutputStream()).size(), np.uint8)
    write(pa.FixedSizeBufferWriter(pa.py_buffer(data)))
    return data


def from_bytes(data: Array) -> pa.Table:
    """The table that `as_bytes` wrote."""
    return pa.ipc.open_stream(pa.py_buffer(data)).read_all()


def _columns(part: Part) -> dict[str, pa.Array]:
    """A part's columns by name, each as one Arrow array that is not chunked or encoded."""
    return dict(zip(part.rows.column_names, map(values.plain, part.rows.columns), strict=True))


@contextmanager
def _locating_faults(part: Part, names: Sequence[str]) -> Iterator[None]:
    """Turn a BadValue in the concatenated columns `names` into a BadCell."""
    try:
        yield
    except BadValue as bad:
        column, row = divmod(bad.row, len(part.rows))
        raise BadCell(part, row, names[column], bad.problem) from None


def _numbers(part: Part, columns: dict[str, pa.Array], names: Sequence[str]) -> Array:
    """Some columns of one type as numbers, one column after the other."""
    cells = pa.concat_arrays([columns[name] for name in names]) if names[1:] else columns[names[0]]
    with _locating_faults(part, names):
        return values.to_numbers(cells, part.decimal, part.usual_decimals)


def _weights(part: Part, columns: dict[str, pa.Array], name: str) -> Array:
    """A part's weights. Raises BadCell for one that is negative or infinite."""
    weights = _numbers(part, columns, [name])
    if len(bad := np.flatnonzero((weights < 0) | np.isinf(weights))):
        row = int(bad[0])
        problem = f"the weight is {quoted(columns[name][row])}, but must be finite and 0 or more."
        raise BadCell(part, row, name, problem)
    return weights


def _described(part: Part, cells: pa.Array | None) -> tuple[Array, pa.Array]:
    """A part's cells of a described column as float64, and the text of those that are no numbers.

    These are NaN, since a column that is not clustered should not stop a run.
    """
    cells = pa.nulls(len(part.rows)) if cells is None else cells
    readable = cells
    if values.is_text(cells.type):
        cells = without_missing(cells)
        readable = pc.if_else(are_numbers(cells, part.decimal), cells, None)
    try:
        x = values.to_numbers(readable, part.decimal, part.usual_decimals).astype(np.float64)
    except BadValue:
        x = np.full(len(cells), np.nan)
    unread = cells.filter(pc.and_not(np.isnan(x), pc.is_null(cells, nan_is_null=True)))
    return x, values.as_text(unread)


def _side_by_side(parts: list[Array], dtype: str) -> Array:
    """Join arrays of the same rows into one C-ordered array, a few rows at a time."""
    if len(parts) == 1:
        return np.ascontiguousarray(parts[0], dtype)
    x = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)), dtype)
    step = max(_TILE_CELLS // len(parts), 1)
    for start in range(0, len(x), step):
        tile = slice(start, start + step)
        np.concatenate([part[tile] for part in parts], axis=1, out=x[tile], casting="unsafe")
    return x


def _vlen_utf8(texts: pa.Array) -> Array:
    """Zarr's encoding of strings, without Python objects: the count, then each length and text."""
    n = len(texts)
    numbers = pa.concat_arrays([pa.array([n], pa.int32()), pc.binary_length(texts)])
    parts = pa.concat_arrays(
        [numbers.view(pa.binary(4)).cast(pa.binary()), texts.view(pa.binary())]
    )
    order = np.zeros(2 * n + 1, np.int32)
    order[1::2] = np.arange(1, n + 1)
    order[2::2] = np.arange(n + 1, 2 * n + 1)
    _, ends, data = parts.take(order).buffers()
    return np.frombuffer(data, np.uint8, np.frombuffer(ends, np.int32)[len(order)])


def _sparse(lists: pa.Array, layout: Layout) -> Any:
    """A column of lists of index and value as a CSR matrix."""
    import scipy.sparse

    indices, data = (one.to_numpy(zero_copy_only=False) for one in lists.flatten().flatten())
    bounds = lists.offsets.to_numpy()
    shape = len(lists), layout.width
    matrix = scipy.sparse.csr_array((data, indices, bounds - bounds[0]), shape, copy=True)
    matrix.sum_duplicates()
    return matrix


def _is_exact_as_float(column: pa.Array) -> bool:
    """Whether a column can be rebuilt exactly from its float64 values."""
    kind = column.type
    if values.is_list(kind):
        whole = not column.null_count and pc.min(pc.list_value_length(column)).as_py()
        return bool(whole) and _is_exact_as_float(column.flatten())
    if pa.types.is_floating(kind):
        return not column.null_count
    if pa.types.is_integer(kind) and kind.bit_width == 64:
        return all(abs(end or 0) <= _EXACT_INTEGERS for end in pc.min_max(column).as_py().values())
    return bool(pa.types.is_integer(kind) or pa.types.is_boolean(kind))
