"""The Parquet files of a Delta table, as the table's version has their rows and columns."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import spark, urls
from swarmcluster.storage.readers.delta_log import LiveFile, Snapshot
from swarmcluster.storage.readers.names import distinct_names
from swarmcluster.storage.readers.parquet import ParquetReader, ParquetSchema
from swarmcluster.storage.readers.reader import Batches, InputFile, Reader, ReadLog

_STORED_NAME = b"delta.columnMapping.physicalName"


class _Column(NamedTuple):
    """One of a table's columns, or a field of a struct as `outer.inner`."""

    name: str
    stored: str  # its name in the files
    type: pa.DataType


@dataclass(frozen=True, kw_only=True)
class DeltaFile(InputFile):
    """A file of a Delta table. It has the table's `name`, since the user does not know its own."""

    live: LiveFile
    columns: list[_Column]


def files_of(table: Snapshot) -> list[InputFile]:
    """The files that have a table's live rows."""
    if not table.files:
        raise InputError(f"There are no rows of data in version {table.version} of {table.url}.")
    found = list(_columns(list(table.schema), "", "", is_mapped=table.is_mapped))
    names = distinct_names(one.name for one in found)
    stored = distinct_names(one.stored for one in found)
    columns = list(map(_Column, names, stored, (one.type for one in found)))
    return [
        DeltaFile(
            urls.inside(table.url, live.path),
            table.url,
            DeltaReader,
            live.size,
            f"{table.identity} {table.version}",
            version=table.version,
            live=live,
            columns=columns,
        )
        for live in table.files
    ]


def _columns(
    fields: list[pa.Field], outer: str, stored_outer: str, *, is_mapped: bool
) -> Iterator[_Column]:
    """Yield the columns that some fields make, with structs taken apart."""
    for field in fields:
        own = (field.metadata or {}).get(_STORED_NAME, b"").decode() if is_mapped else ""
        name = outer + field.name
        stored = stored_outer + (own or field.name)
        if pa.types.is_struct(field.type) and not spark.is_vector(field.type):
            yield from _columns(list(field.type), f"{name}.", f"{stored}.", is_mapped=is_mapped)
        else:
            yield _Column(name, stored, field.type)


class DeltaReader(Reader[ParquetSchema]):
    """Reads the live rows of one file of a Delta table. Rows are counted without deleted ones."""

    format = "a Delta table"
    file: DeltaFile

    def __init__(self, file: DeltaFile, options: InputOptions) -> None:
        """Make a reader without opening its file."""
        super().__init__(file, options)
        if any(one.name != one.stored for one in file.columns):  # the file's names mean nothing
            options = options.model_copy(update={"exclude": [], "columns": None})
        self._parquet = ParquetReader(file, options)

    def inspect(self) -> ParquetSchema:
        """Read the file's footer, and leave the deleted rows out of its counts."""
        stored = self._parquet.schema
        starts = (stored.starts - np.searchsorted(self.file.live.deleted, stored.starts)).tolist()
        # What pandas noted in one file does not hold for the table.
        return replace(stored, n_rows=starts[-1], starts=starts, index_columns=(), categories=())

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the live rows of the row groups that start within `rows`."""
        rows = rows or range(self.schema.n_rows)
        groups = np.searchsorted(self.schema.starts, [rows.start, rows.stop])
        at, stop = (self._parquet.schema.starts[group] for group in groups)
        deleted = self.file.live.deleted
        with closing(self._parquet.read(range(at, stop), log)) as batches:
            for batch in batches if at < stop else ():
                first, last = np.searchsorted(deleted, [at, at + len(batch)])
                is_live = np.ones(len(batch), bool)
                is_live[deleted[first:last] - at] = False
                at += len(batch)
                yield self._as_declared(batch.filter(is_live) if first < last else batch)

    def boundaries(self) -> list[int]:
        """Where each row group starts, and where the last one ends."""
        return list(self.schema.starts)

    def variable_length_bytes(self, features: frozenset[str]) -> int:
        """Estimate the bytes of the file's text and lists."""
        stored = frozenset(one.stored for one in self.file.columns if one.name in features)
        return self._parquet.variable_length_bytes(stored)

    def where(self, row: int) -> str:
        """A row's place among the live ones of its file."""
        return f"{super().where(row)} of {urls.name_of(self.file.url)}"

    def _as_declared(self, batch: pa.Table) -> pa.Table:
        """A batch with the table's columns. One that was added after the file is empty."""
        held = dict(zip(batch.column_names, batch.columns, strict=True))
        partition = self.file.live.partition
        columns = {}
        for name, stored, kind in self.file.columns:
            if name in partition:
                columns[name] = pa.repeat(partition[name], len(batch))
            elif stored not in held:
                columns[name] = pa.nulls(len(batch))
            elif pa.types.is_nested(kind):
                columns[name] = held[stored]
            else:  # a type may have been widened, and Spark's timestamps lack their zone
                columns[name] = held[stored].cast(kind, safe=False)
        return pa.table(columns)
