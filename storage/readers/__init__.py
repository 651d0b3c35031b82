"""Readers: each turns one format into a stream of Arrow tables, and judges no column."""

from collections.abc import Sequence
from contextlib import closing, suppress

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import locations
from swarmcluster.storage.readers.delimited import DelimitedSource
from swarmcluster.storage.readers.documents import DocumentSource
from swarmcluster.storage.readers.json_lines import JsonSource
from swarmcluster.storage.readers.matrices import NpySource, NpzSource, ZarrSource
from swarmcluster.storage.readers.numbers import is_number
from swarmcluster.storage.readers.parquet import ParquetSource
from swarmcluster.storage.readers.source import InputFile, Source
from swarmcluster.storage.readers.workbook import WorkbookSource

_READERS: dict[str, type[Source]] = {
    locations.CSV: DelimitedSource,
    locations.TEXT: DelimitedSource,
    locations.PARQUET: ParquetSource,
    locations.JSON: JsonSource,
    locations.WORKBOOK: WorkbookSource,
    locations.NPY: NpySource,
    locations.NPZ: NpzSource,
    locations.ZARR: ZarrSource,
}


def open_sources(inputs: Sequence[str], options: InputOptions) -> tuple[list[Source], list[str]]:
    """A reader for each file, and notices about the files passed over."""
    found, notices = locations.find_files(inputs)
    texts = len(found) > 1 and all(file.format == locations.TEXT for file in found)
    if texts and not _are_tables(found, options):
        return [DocumentSource(found, options)], notices
    return [_READERS[file.format](file, options) for file in found], notices


def _are_tables(found: list[InputFile], options: InputOptions) -> bool:
    """Whether .txt files hold tables of numbers, as instruments write them, and not prose."""
    if options.delimiter:
        return True
    for file in found[:2]:
        with suppress(InputError), closing(DelimitedSource(file, options).batches()) as batches:
            batch = next(batches, None)
            if batch is not None and len(batch) > 1:
                cells = [column[-1].as_py() for column in batch.columns]
                if 2 * sum(map(is_number, cells)) >= len(cells):
                    continue
        return False
    return True
