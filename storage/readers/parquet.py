"""Parquet files, streamed however large their row groups are."""

import json
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from swarmcluster.storage import files
from swarmcluster.storage.readers import matrices, spark
from swarmcluster.storage.readers.names import distinct_names, match_names
from swarmcluster.storage.readers.numbers import BadValue
from swarmcluster.storage.readers.parquet_sizes import Gauge, Sizes
from swarmcluster.storage.readers.reader import BATCH_BYTES, Reader, spread

MAGIC = b"PAR1"

_MOST_BATCH_ROWS = 2**16
_LARGEST_FETCHED = 2**26
_BUFFER_BYTES = 2**23  # shared among the columns, so that none is read whole
_JUDGED_VECTORS = 64
_MEASURED_GROUPS = 16


class ParquetReader(Reader):
    """Fields of structs become columns of their own, as `outer.inner`."""

    format, suffixes = "Parquet", (".parquet", ".pq", ".parq")
    is_nested = True

    def boundaries(self) -> list[int]:
        with self._stream() as stream:
            return _starts(pyarrow.parquet.read_metadata(stream))

    def uneven_bytes(self, features: frozenset[str]) -> int:
        with self._stream() as stream:
            metadata = pyarrow.parquet.read_metadata(stream)
            gauge = Gauge(stream, metadata, self._leaves(metadata))
            stored = [metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)]
            # By size, so that the few row groups with long rows are among those that are measured.
            chosen = spread(sorted(range(len(stored)), key=stored.__getitem__), _MEASURED_GROUPS)
            measured = sum(gauge.uneven_bytes(group, features) for group in chosen)
            return int(measured * sum(stored) // max(sum(stored[group] for group in chosen), 1))

    def _stream(self) -> Any:
        is_local = files.is_local(self.file.url)
        return pa.OSFile(self.file.url) if is_local else self.opened(read_ahead=False)

    def _leaves(self, metadata: Any) -> list[int]:
        """The stored columns to read: not those of a top-level column that is excluded."""
        fields, leaves, at = metadata.schema.to_arrow_schema(), list[int](), 0
        kept = set(self.kept_of(distinct_names(fields.names)))
        for place, field in enumerate(fields):
            own = range(at, at := at + _n_leaves(field.type))
            if place in kept:
                leaves += own
        return leaves

    def _batches(self) -> Iterator[pa.Table]:
        with self._stream() as stream:
            metadata = pyarrow.parquet.read_metadata(stream)
            self.check_width(metadata.num_columns)
            self.n_rows = metadata.num_rows
            if not self.n_rows:
                return
            rows, starts = self.rows or range(self.n_rows), _starts(metadata)
            groups = [i for i, at in enumerate(starts[:-1]) if at in rows and starts[i + 1] > at]
            # From an object store a row group comes in a few requests, if it can be held.
            largest = max((metadata.row_group(i).total_byte_size for i in groups), default=0)
            at_once = not files.is_local(self.file.url) and largest <= _LARGEST_FETCHED
            file = pyarrow.parquet.ParquetFile(
                stream,
                metadata=metadata,
                pre_buffer=at_once,
                buffer_size=0 if at_once else _BUFFER_BYTES // metadata.num_columns,
                page_checksum_verification=True,
            )
            self._note_saved_index(file.schema_arrow)
            leaves, widths = self._leaves(metadata), self._vector_widths(file)
            made_dense = 8 * sum(widths.values()) - 8 * (self.sparse_width or 0)
            gauge, at = Gauge(stream, metadata, leaves), rows.start
            steps = {group: _steps(gauge.sizes(group), made_dense) for group in groups}
            for (size, at_a_time), alike in groupby(groups, steps.__getitem__):
                for some in [[group] for group in alike] if at_once else [[*alike]]:
                    for table in _gathered(file.reader.iter_batches(at_a_time, some, leaves), size):
                        yield self._flat(table, widths, at)
                        at += len(table)

    def _vector_widths(self, file: Any) -> dict[str, int]:
        """Of the columns of Spark's vectors to decode. Only one can be clustered as sparse."""
        schema = file.schema_arrow
        kept = map(schema.field, self.kept_of(schema.names))
        if not (names := [field.name for field in kept if spark.is_vector(field.type)]):
            return {}
        shapes: dict[str, tuple[int, bool]] = {}
        for first in file.iter_batches(_JUDGED_VECTORS, columns=names):
            found = {name: spark.shape_of(first[name]) for name in names}
            shapes = {name: shape for name, shape in found.items() if shape[0]} | shapes
            if len(shapes) == len(names):
                break
        widths = {name: shapes[name][0] for name in names if name in shapes}
        wide = [n for n in widths if shapes[n][1] and widths[n] > matrices.WIDEST_MADE_DENSE]
        wanted = [*match_names(self.options.columns or ["features"], wide).values()]
        self._sparse = (wanted or (wide[::-1] if self.options.columns is None else []) or [""])[0]
        self.sparse_width = widths.get(self._sparse)
        return {n: width for n, width in widths.items() if n not in wide or n == self._sparse}

    def _flat(self, table: pa.Table, widths: dict[str, int], start: int) -> pa.Table:
        columns, names = table.columns, table.column_names
        for name, width in widths.items():
            try:
                x = spark.to_matrix(table[name].combine_chunks(), width)
            except BadValue as bad:
                cell = f"{self.where(start + bad.row)}, column {name!r}"
                raise self.error(bad.problem, cell) from None
            if name == self._sparse:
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
                names[place : place + 1] = [f"{names[place]}.{field.name}" for field in kind]
            else:
                place += 1
        return pa.table(columns, distinct_names(names)) if columns else table

    def _note_saved_index(self, schema: pa.Schema) -> None:
        described = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
        self.index_columns = [c for c in described.get("index_columns", []) if isinstance(c, str)]


def _starts(metadata: pyarrow.parquet.FileMetaData) -> list[int]:
    """Where each row group starts, and where the last one ends."""
    return [0, *accumulate(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))]


def _steps(sizes: Sizes, more_bytes: int) -> tuple[int, int]:
    """The rows of a batch, and of one read. Powers of two, so that they end where blocks do."""
    fitting = max(BATCH_BYTES // max(sizes.row_bytes + more_bytes, 1), 1)
    size = min(1 << fitting.bit_length() - 1, _MOST_BATCH_ROWS)
    return size, min(size, sizes.most_rows)


def _n_leaves(kind: pa.DataType) -> int:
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
            held, n_rows, n_bytes = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)
