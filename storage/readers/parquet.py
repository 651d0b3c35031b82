"""Parquet files, streamed however large their row groups are."""

import json
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from swarmcluster.storage import files
from swarmcluster.storage.readers.names import distinct_names
from swarmcluster.storage.readers.reader import BATCH_BYTES, Reader

_MOST_BATCH_ROWS = 2**16
_LARGEST_FETCHED = 2**27
_BUFFER_BYTES = 2**23  # shared among the columns, so that none is read whole


class ParquetReader(Reader):
    """Fields of structs become columns of their own, as `outer.inner`."""

    format, suffixes = "Parquet", (".parquet", ".pq", ".parq")
    is_nested = True

    def boundaries(self) -> list[int]:
        with self._stream() as stream:
            return _starts(pyarrow.parquet.read_metadata(stream))

    def _stream(self) -> Any:
        is_local = files.is_local(self.file.url)
        return pa.OSFile(self.file.url) if is_local else self.opened(read_ahead=False)

    def _batches(self) -> Iterator[pa.Table]:
        with self._stream() as stream:
            metadata = pyarrow.parquet.read_metadata(stream)
            self.check_width(metadata.num_columns)
            self.n_rows = metadata.num_rows
            if not self.n_rows:
                return
            rows = self.rows or range(self.n_rows)
            groups = [group for group, start in enumerate(_starts(metadata)[:-1]) if start in rows]
            # From an object store a row group comes in a few requests, if it can be held.
            largest = max(metadata.row_group(group).total_byte_size for group in groups)
            at_once = not files.is_local(self.file.url) and largest <= _LARGEST_FETCHED
            file = pyarrow.parquet.ParquetFile(
                stream,
                metadata=metadata,
                pre_buffer=at_once,
                buffer_size=0 if at_once else _BUFFER_BYTES // metadata.num_columns,
                page_checksum_verification=True,
            )
            self._note_saved_index(file.schema_arrow)
            size = _batch_rows(metadata)
            for some in [[group] for group in groups] if at_once else [groups]:
                for batch in file.iter_batches(size, some):
                    table = pa.Table.from_batches([batch])
                    while any(map(pa.types.is_struct, table.schema.types)):
                        table = table.flatten()
                    yield table.rename_columns(distinct_names(table.column_names))

    def _note_saved_index(self, schema: pa.Schema) -> None:
        described = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
        self.index_columns = [c for c in described.get("index_columns", []) if isinstance(c, str)]


def _starts(metadata: pyarrow.parquet.FileMetaData) -> list[int]:
    """Where each row group starts, and where the last one ends."""
    return [0, *accumulate(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))]


def _batch_rows(metadata: pyarrow.parquet.FileMetaData) -> int:
    """A power of two, so that batches and blocks end together."""
    group = max(map(metadata.row_group, range(metadata.num_row_groups)), key=lambda g: g.num_rows)
    n_values = sum(group.column(place).num_values for place in range(group.num_columns))
    # Repeated values are stored once, so the stored size can be far below the size in memory.
    row_bytes = max(group.total_byte_size, 4 * n_values) / group.num_rows
    return min(1 << max(int(BATCH_BYTES / row_bytes), 64).bit_length() - 1, _MOST_BATCH_ROWS)
