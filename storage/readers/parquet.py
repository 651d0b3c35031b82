"""Parquet files, streamed however large their row groups are."""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from swarmcluster.storage import files
from swarmcluster.storage.readers import matrices, spark, values
from swarmcluster.storage.readers.exclusion import excluded_fields
from swarmcluster.storage.readers.names import distinct_names, match_names
from swarmcluster.storage.readers.numbers import BadValue
from swarmcluster.storage.readers.parquet_sizes import SizeEstimator, Sizes
from swarmcluster.storage.readers.reader import BATCH_BYTES, Batches, Reader, ReadLog, evenly_spaced
from swarmcluster.storage.readers.schema import FileSchema

MAGIC = b"PAR1"

_MOST_BATCH_ROWS = 2**16
_LARGEST_FETCHED = 2**26
_BUFFER_BYTES = 2**23  # shared among the columns, so that none is read whole
_JUDGED_VECTORS = 64
_MEASURED_GROUPS = 16


@dataclass(frozen=True)
class ParquetSchema(FileSchema):
    """The schema of a Parquet file, with its row groups and its columns of Spark's vectors."""

    starts: Sequence[int] = ()  # where each row group starts, and where the last one ends
    vector_widths: Mapping[str, int] = field(default_factory=dict)  # of those that are decoded
    sparse_column: str | None = None  # the one of them that stays sparse


class ParquetReader(Reader[ParquetSchema]):
    """Reads a Parquet file. Fields of structs become columns of their own, as `outer.inner`."""

    format = "Parquet"
    suffixes = (".parquet", ".pq", ".parq")

    def inspect(self) -> ParquetSchema:
        """Read the footer, and the first of any Spark vectors."""
        with self._stream() as stream:
            metadata = pyarrow.parquet.read_metadata(stream)
            self.check_width(metadata.num_columns)
            if not metadata.num_rows:
                return ParquetSchema(self.file.name, is_nested=True, starts=_starts(metadata))
            file = _open(stream, metadata, at_once=False)
            widths, sparse_column = self._vectors(file)
            categories = _categories(metadata)
            hidden = excluded_fields(file.schema_arrow, self.options)
            ordered = [name for name, kind in categories.items() if kind.ordered]
            orders = _orders(file, [name for name in ordered if name not in hidden])
        fields = file.schema_arrow
        return ParquetSchema(
            self.file.name,
            n_rows=metadata.num_rows,
            is_nested=True,
            index_columns=_saved_index(fields),
            categories=list(categories),
            orders=orders,
            sparse_width=widths[sparse_column] if sparse_column else None,
            excluded=list(hidden.values()),
            float64_columns=[one.name for one in fields if values.needs_float64(one.type)],
            starts=_starts(metadata),
            vector_widths=widths,
            sparse_column=sparse_column,
        )

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the row groups that start within `rows`, in batches whose size suits each."""
        schema = self.schema
        if not schema.n_rows:
            return
        rows = rows or range(schema.n_rows)
        starts = schema.starts
        groups = [i for i, at in enumerate(starts[:-1]) if at in rows and starts[i + 1] > at]
        made_dense = 8 * sum(schema.vector_widths.values()) - 8 * (schema.sparse_width or 0)
        with self._stream() as stream:
            metadata = pyarrow.parquet.read_metadata(stream)
            # From an object store a row group comes in a few requests, if it can be held.
            largest = max((metadata.row_group(i).total_byte_size for i in groups), default=0)
            at_once = not files.is_local(self.file.url) and largest <= _LARGEST_FETCHED
            file = _open(stream, metadata, at_once=at_once)
            leaves = self._leaves(metadata)
            estimator = SizeEstimator(stream, metadata, leaves)
            steps = {group: _steps(estimator.sizes(group), made_dense) for group in groups}
            at = rows.start
            for (size, at_a_time), alike in groupby(groups, steps.__getitem__):
                for some in [[group] for group in alike] if at_once else [[*alike]]:
                    for table in _gathered(file.reader.iter_batches(at_a_time, some, leaves), size):
                        yield self._flat(table, at)
                        at += len(table)

    def boundaries(self) -> list[int]:
        """Where each row group starts, and where the last one ends."""
        return list(self.schema.starts)

    def variable_length_bytes(self, features: frozenset[str]) -> int:
        """Estimate the bytes of the text and lists from a few row groups."""
        with self._stream() as stream:
            metadata = pyarrow.parquet.read_metadata(stream)
            estimator = SizeEstimator(stream, metadata, self._leaves(metadata))
            stored = [metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)]
            # By size, so that the few row groups with long rows are among those that are measured.
            by_size = sorted(range(len(stored)), key=stored.__getitem__)
            chosen = evenly_spaced(by_size, _MEASURED_GROUPS)
            measured = sum(estimator.variable_length_bytes(group, features) for group in chosen)
            return int(measured * sum(stored) // max(sum(stored[group] for group in chosen), 1))

    def _stream(self) -> Any:
        """Open the file for Arrow, which chooses the ranges to fetch by itself."""
        is_local = files.is_local(self.file.url)
        return pa.OSFile(self.file.url) if is_local else self.opened(read_ahead=False)

    def _leaves(self, metadata: Any) -> list[int]:
        """The stored columns to read: not those of a top-level column that is excluded."""
        fields = metadata.schema.to_arrow_schema()
        excluded = excluded_fields(fields, self.options)
        leaves: list[int] = []
        start = 0
        for name, kind in zip(fields.names, fields.types, strict=True):
            stop = start + _n_leaves(kind)
            if name not in excluded:
                leaves += range(start, stop)
            start = stop
        return leaves

    def _vectors(self, file: Any) -> tuple[dict[str, int], str | None]:
        """The widths of the columns of Spark's vectors to decode, and the one to keep sparse.

        Only one can be clustered as sparse, so the other wide and sparse ones are not decoded.
        """
        fields = file.schema_arrow
        excluded = excluded_fields(fields, self.options)
        names = [f.name for f in fields if f.name not in excluded and spark.is_vector(f.type)]
        if not names:
            return {}, None
        shapes: dict[str, tuple[int, bool]] = {}
        for first in file.iter_batches(_JUDGED_VECTORS, columns=names):
            found = {name: spark.shape_of(first[name]) for name in names}
            shapes = {name: shape for name, shape in found.items() if shape[0]} | shapes
            if len(shapes) == len(names):
                break
        widths = {name: shapes[name][0] for name in names if name in shapes}
        wide = [n for n in widths if shapes[n][1] and widths[n] > matrices.WIDEST_MADE_DENSE]
        wanted = [*match_names(self.options.columns or ["features"], wide).values()]
        if not wanted and self.options.columns is None:
            wanted = wide[-1:]
        sparse = wanted[0] if wanted else None
        return {n: width for n, width in widths.items() if n not in wide or n == sparse}, sparse

    def _flat(self, table: pa.Table, start: int) -> pa.Table:
        """The batch at row `start`, with Spark's vectors decoded and structs taken apart."""
        columns = table.columns
        names = table.column_names
        for name, width in self.schema.vector_widths.items():
            try:
                x = spark.to_matrix(table[name].combine_chunks(), width)
            except BadValue as bad:
                cell = f"{self.where(start + bad.row)}, column {name!r}"
                raise self.error(bad.problem, cell) from None
            if name == self.schema.sparse_column:
                columns[names.index(name)] = matrices.sparse_column(x)
            else:
                x = x.toarray()
                x[table[name].is_null().to_numpy()] = float("nan")
                columns[names.index(name)] = matrices.dense_column(x)
        place = 0
        while place < len(columns):
            kind = columns[place].type
            if pa.types.is_struct(kind) and not spark.is_vector(kind):
                columns[place : place + 1] = columns[place].flatten()
                names[place : place + 1] = [f"{names[place]}.{member.name}" for member in kind]
            else:
                place += 1
        return pa.table(columns, distinct_names(names)) if columns else table


def _open(stream: Any, metadata: Any, *, at_once: bool) -> Any:
    """Arrow's reader, which fetches each row group `at_once`, or else through small buffers."""
    return pyarrow.parquet.ParquetFile(
        stream,
        metadata=metadata,
        pre_buffer=at_once,
        buffer_size=0 if at_once else _BUFFER_BYTES // metadata.num_columns,
        page_checksum_verification=True,
    )


def _categories(metadata: pyarrow.parquet.FileMetaData) -> dict[str, pa.DictionaryType]:
    """The columns that were written as categories. Arrow restores only those of text."""
    if (written := (metadata.metadata or {}).get(b"ARROW:schema")) is None:
        return {}
    fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
    return {one.name: one.type for one in fields if pa.types.is_dictionary(one.type)}


def _orders(file: Any, names: list[str]) -> dict[str, list[str]]:
    """The values of some ordered categories, in their order; none for those that are not text."""
    orders: dict[str, list[str]] = {name: [] for name in names}
    if names:
        first = next(file.iter_batches(1, columns=names))
        for name, column in zip(first.column_names, first.columns, strict=True):
            if pa.types.is_dictionary(column.type):
                orders[name] = values.as_text(column.dictionary).to_pylist()
    return orders


def _saved_index(fields: pa.Schema) -> list[str]:
    """The columns in which pandas says that it saved a frame's index."""
    described = json.loads((fields.metadata or {}).get(b"pandas", "{}"))
    return [name for name in described.get("index_columns", []) if isinstance(name, str)]


def _starts(metadata: pyarrow.parquet.FileMetaData) -> list[int]:
    """Where each row group starts, and where the last one ends."""
    return [0, *accumulate(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))]


def _steps(sizes: Sizes, more_bytes: int) -> tuple[int, int]:
    """The rows of a batch, and of one read. Powers of two, so that they end where blocks do."""
    fitting = max(BATCH_BYTES // max(sizes.row_bytes + more_bytes, 1), 1)
    size = min(1 << fitting.bit_length() - 1, _MOST_BATCH_ROWS)
    return size, min(size, sizes.most_rows)


def _n_leaves(kind: pa.DataType) -> int:
    """How many stored columns a type takes in Parquet."""
    kind = getattr(kind, "storage_type", kind)
    return sum(_n_leaves(kind.field(i).type) for i in range(kind.num_fields)) or 1


def _gathered(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Small batches joined into tables of `size` rows, or of fewer if they are long."""
    held: list[pa.RecordBatch] = []
    n_rows = n_bytes = 0
    for batch in batches:
        held.append(batch)
        n_rows += len(batch)
        if n_rows >= size or (n_bytes := n_bytes + batch.get_total_buffer_size()) >= BATCH_BYTES:
            yield pa.Table.from_batches(held)
            held = []
            n_rows = 0
            n_bytes = 0
    if held:
        yield pa.Table.from_batches(held)
