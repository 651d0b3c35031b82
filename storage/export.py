"""Tables out to CSV, Parquet or standard output: a block at a time, and whole or not at all."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.permissions import EVERYONE, Permissions
from swarmcluster.storage.readers import values
from swarmcluster.storage.replacing import replacing
from swarmcluster.storage.wording import count

if TYPE_CHECKING:
    import pandas as pd

STANDARD_OUTPUT = "-"
ANNDATA = ".h5ad"
MARK = "swarmcluster_export"
"""The key that marks an export, in the formats that have metadata."""

# A spreadsheet runs a cell that starts so, even after spaces, unless it is only a signed number.
_FORMULA = r"^(?:[\t\r]|[\s\p{Z}]*[-+=@＝＋－＠])"  # noqa: RUF001
_SIGNED_NUMBER = r"^ *[-+](?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"
_ROW_GROUP_BYTES = 2**25
_LONGEST_HEADING = 2**24


class Heading(NamedTuple):
    """The column names of a table's file, and the signs that we have written it."""

    names: list[str]
    is_marked: bool = False  # which proves it, but only Parquet has room for a mark
    is_quoted: bool = False  # as in our CSV, though other programs quote too


def free_name(name: str, taken: set[str]) -> str:
    """A heading for an input column that is not in `taken`, to which it is added."""
    while name in taken:
        name += "_input"
    taken.add(name)
    return name


def to_frame(table: pa.Table, exact: Iterable[str]) -> "pd.DataFrame":
    """A table as a frame. Whole numbers in the `exact` columns stay whole beside a gap."""
    import pandas as pd

    frame = table.to_pandas()
    for name in exact:
        if pa.types.is_integer(table[name].type) and table[name].null_count:  # floats lose digits
            frame[name] = table[name].to_pandas(types_mapper=pd.ArrowDtype).array
    return frame


def check_target(file: str) -> None:
    """Raise InputError unless an export can be written to this name."""
    if file == STANDARD_OUTPUT:
        return
    if not file.lower().endswith((".csv", ".parquet", ANNDATA)):
        raise InputError(
            f"Cannot export to {file}: name a .csv or .parquet file, - to print CSV, or .h5ad for "
            "a copy of an AnnData."
        )


def heading_of(file: str, stream: IO[bytes]) -> Heading:
    """The heading of an existing CSV or Parquet file; without names if it cannot be read."""
    with suppress(pa.ArrowException, csv.Error, ValueError):
        if file.lower().endswith(".parquet"):
            footer = pyarrow.parquet.read_metadata(stream)
            names = footer.schema.to_arrow_schema().names
            mark = (footer.metadata or {}).get(MARK.encode())
            return Heading(names, is_marked=mark == _mark(names, footer.num_rows).encode())
        line = stream.read(_LONGEST_HEADING).partition(b"\n")[0].decode()
        names = next(csv.reader([line]))
        quoted = ",".join('"' + name.replace('"', '""') + '"' for name in names)
        return Heading(names, is_quoted=line == quoted)
    return Heading([])


def lines_of(file: str, stream: IO[bytes], names: list[str]) -> Iterator[pa.RecordBatch]:
    """Some columns of an existing file, in batches. Those of a CSV file are text."""
    stream.seek(0)
    if file.lower().endswith(".parquet"):
        yield from pyarrow.parquet.ParquetFile(stream).iter_batches(columns=names)
        return
    types = dict.fromkeys(names, pa.string())
    yield from pyarrow.csv.open_csv(
        stream,
        pyarrow.csv.ReadOptions(use_threads=False, block_size=_LONGEST_HEADING),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=types, include_columns=names),
    )


def _mark(names: list[str], n_rows: int) -> str:
    """The metadata that marks an export: its columns and its number of rows.

    Other programs pass a Parquet file's metadata on, so the mark must vouch for the content.
    """
    return json.dumps({"columns": names, "rows": n_rows})


def write_tables(
    file: str, tables: Iterable[pa.Table], permissions: Permissions = EVERYONE
) -> list[str]:
    """Write one or more tables of one schema as one file, and return notices for the user."""
    check_target(file)
    if file.lower().endswith(ANNDATA):
        raise InputError(f"Cannot export this table to {file}: name a .csv or .parquet file.")
    if file == STANDARD_OUTPUT:
        sys.stdout.flush()
        _write_csv(sys.stdout.buffer, tables, escape=False)
        sys.stdout.buffer.flush()
        return []
    with replacing(files.absolute(file), permissions) as stream:
        if file.lower().endswith(".parquet"):
            _write_parquet(stream, tables)
            return []
        n_escaped = _write_csv(stream, tables, escape=True)
    notice = (
        f"{count(n_escaped, 'value')} that a spreadsheet would run as a formula got a ' in front. "
        "Parquet and standard output keep every value as it is."
    )
    return [notice] if n_escaped else []


def _write_parquet(stream: IO[bytes], tables: Iterable[pa.Table]) -> None:
    """Write tables as one Parquet file, in row groups of about 32 MB, marked as an export."""
    first = next(tables := iter(tables))
    with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
        held: list[pa.Table] = []
        n_rows = 0
        for table in chain([first], tables):
            held.append(table)
            n_rows += len(table)
            if sum(one.nbytes for one in held) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(held))
                held = []
        if held:
            writer.write_table(pa.concat_tables(held))
        writer.add_key_value_metadata({MARK: _mark(first.schema.names, n_rows)})


def _write_csv(stream: IO[bytes], tables: Iterable[pa.Table], *, escape: bool) -> int:
    """Write tables as one CSV file with quoted text, and return how many cells were escaped."""
    n_escaped = 0
    for place, table in enumerate(tables):
        names, n_in_names = _cells(pa.array(table.column_names, pa.string()), escape)
        columns, counts = zip(*(_cells(column, escape) for column in table.columns), strict=True)
        options = pyarrow.csv.WriteOptions(include_header=not place)
        pyarrow.csv.write_csv(pa.table(list(columns), names.to_pylist()), stream, options)
        n_escaped += sum(counts)
        if not place:
            n_escaped += n_in_names
    return n_escaped


def _cells(column: Any, escape: bool) -> tuple[Any, int]:
    """A column that Arrow can write as CSV, and how many formulas in it were escaped."""
    if values.is_numeric(column.type):
        return column, 0
    text = values.as_text(column)
    if not escape or not pc.any(risky := formulas(text)).as_py():
        return text, 0
    escaped = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    return escaped, pc.sum(risky).as_py()


def formulas(text: pa.Array) -> pa.Array:
    """Mark the cells that a spreadsheet would run as a formula."""
    if not pc.any(risky := pc.match_substring_regex(text, _FORMULA)).as_py():
        return risky
    return pc.and_not(risky, pc.match_substring_regex(text, _SIGNED_NUMBER))
