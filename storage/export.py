"""Tables out to CSV, Parquet or standard output: a block at a time, and whole or not at all."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.wording import count

STANDARD_OUTPUT, ANNDATA = "-", ".h5ad"

# A spreadsheet runs a cell that starts so, even after spaces, unless it is only a signed number.
_FORMULA = r"^(?:[\t\r]|[\s\p{Z}]*[-+=@＝＋－＠])"  # noqa: RUF001
_SIGNED_NUMBER = r"^ *[-+](?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"
_ROW_GROUP_BYTES = 2**25


def check_target(file: str) -> None:
    """Raise InputError unless an export can be written to this name."""
    if file == STANDARD_OUTPUT:
        return
    if not file.lower().endswith((".csv", ".parquet", ANNDATA)):
        raise InputError(
            f"Cannot export to {file}: name a .csv or .parquet file, - to print CSV, or .h5ad for "
            "a copy of an AnnData."
        )
    url = files.absolute(file)
    if files.is_local(url) and os.path.isdir(url):
        raise InputError(f"Cannot export to {file}: it is a folder.")


def write_tables(file: str, tables: Iterable[pa.Table]) -> list[str]:
    """Write one or more tables of one schema as one file, and return notices for the user."""
    check_target(file)
    if file.lower().endswith(ANNDATA):
        raise InputError(f"Cannot export this table to {file}: name a .csv or .parquet file.")
    if file == STANDARD_OUTPUT:
        sys.stdout.flush()
        _write_csv(sys.stdout.buffer, tables, escape=False)
        sys.stdout.buffer.flush()
        return []
    with _replacing(files.absolute(file)) as stream:
        if file.lower().endswith(".parquet"):
            _write_parquet(stream, tables)
            return []
        n_escaped = _write_csv(stream, tables, escape=True)
    notice = (
        f"{count(n_escaped, 'value')} that a spreadsheet would run as a formula got a ' in front. "
        "Parquet and standard output keep every value as it is."
    )
    return [notice] if n_escaped else []


@contextmanager
def replacing_file(url: str) -> Iterator[str]:
    """A local path whose content takes the place of `url` only if nothing goes wrong."""
    if files.is_local(url):
        with _draft_of(url) as (_, draft):
            yield draft
        return
    with tempfile.TemporaryDirectory(prefix="swarmcluster-") as folder, _replacing(url) as stream:
        yield (path := f"{folder}/draft")
        with open(path, "rb") as written:
            shutil.copyfileobj(written, stream)


@contextmanager
def _replacing(url: str) -> Iterator[IO[bytes]]:
    with _draft_of(url) as (fs, draft), fs.open(draft, "wb") as stream:
        yield stream


@contextmanager
def _draft_of(url: str) -> Iterator[tuple[Any, str]]:
    """A file system, and a path in it that is moved to `url` only if nothing goes wrong."""
    with files.explained("write", url):
        local = files.is_local(url)
        fs, path = files.filesystem(os.path.realpath(url) if local else url)
        folder, _, name = path.rpartition("/")
        draft = f"{folder}/.{name}.{secrets.token_hex(4)}{files.UNFINISHED}"
        try:
            if not fs.async_impl:  # object stores have no folders to make
                fs.makedirs(folder or "/", exist_ok=True)
            if kept_mode := local and os.path.exists(path) and os.stat(path).st_mode:
                os.close(os.open(draft, os.O_CREAT, 0o600))  # a private file stays private
            yield fs, draft
            if kept_mode:
                os.chmod(draft, kept_mode)
            (os.replace if local else fs.mv)(draft, path)
        except BaseException:
            with suppress(OSError):
                fs.rm_file(draft)
            raise


def _write_parquet(stream: IO[bytes], tables: Iterable[pa.Table]) -> None:
    first = next(tables := iter(tables))
    with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
        held: list[pa.Table] = []
        for table in chain([first], tables):
            held.append(table)
            if sum(one.nbytes for one in held) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(held))
                held = []
        if held:
            writer.write_table(pa.concat_tables(held))


def _write_csv(stream: IO[bytes], tables: Iterable[pa.Table], *, escape: bool) -> int:
    """Returns how many cells were escaped. Text is quoted, so that no separator splits it."""
    n_escaped = 0
    for place, table in enumerate(tables):
        names, n_in_names = _cells(pa.array(table.column_names, pa.string()), escape)
        columns, counts = zip(*(_cells(column, escape) for column in table.columns), strict=True)
        options = pyarrow.csv.WriteOptions(include_header=not place)
        pyarrow.csv.write_csv(pa.table(list(columns), names.to_pylist()), stream, options)
        n_escaped += sum(counts) + n_in_names * (not place)
    return n_escaped


def _cells(column: Any, escape: bool) -> tuple[Any, int]:
    """A column that Arrow can write as CSV, and how many formulas in it were escaped."""
    if values.is_numeric(column.type):
        return column, 0
    text = values.as_text(column)
    if not escape or not pc.any(risky := pc.match_substring_regex(text, _FORMULA)).as_py():
        return text, 0
    risky = pc.and_not(risky, pc.match_substring_regex(text, _SIGNED_NUMBER))
    escaped = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    return escaped, pc.sum(risky).as_py()
