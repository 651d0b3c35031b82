"""One sheet of an Excel workbook. Its cells become text, so that it is read as its CSV would be."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, Any

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from swarmcluster.storage.readers.grid import HEAD_ROWS, GridReader, GridSchema, Record, is_blank
from swarmcluster.storage.readers.numbers import decimal_shown
from swarmcluster.storage.readers.reader import BATCH_BYTES, Batches, ReadLog
from swarmcluster.storage.readers.workbook_sizes import measure_sheets

# A sheet is whole in memory, as the rectangle that its values span.
_CELL_BYTES = 112  # in the list of cells as it grows, and in the rectangle
MOST_UNPACKED_BYTES = 2**30
MOST_CELLS = 30_000_000
_TEXT_BYTES = 32  # of a cell in a batch, beside its characters


@dataclass(frozen=True)
class WorkbookSchema(GridSchema):
    """The schema of a workbook, with the sheet that holds the table."""

    sheet: str = ""


class WorkbookReader(GridReader[WorkbookSchema]):
    """Reads the sheet that the user names, or else the visible one with the most cells."""

    format = "a workbook"
    suffixes = (".xlsx", ".xlsm")
    # A sheet loads slowly and only as a whole, so it is kept from `inspect` to the end of `read`.
    _loaded: Any = None

    def inspect(self) -> WorkbookSchema:
        """Check the workbook's size, and find its sheet, the decimal mark and the header."""
        with self.opened() as stream:
            held_bytes = self._checked_size(stream)
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
        names = self._candidates(book)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = max(sheets, key=lambda one: one.height * one.width)
        notice = f"read its largest sheet, {sheet.name}. --sheet names another."
        schema = WorkbookSchema(
            self.file.name,
            sheet=sheet.name,
            held_bytes=held_bytes,
            decimal=self.options.decimal or _decimal_in_text(sheet) or ".",
            lines_above=self.options.skip_rows or 0,
            notices=[notice] if len(names) > 1 else [],
        )
        schema = self.with_header(schema, list(islice(_records(sheet, schema), HEAD_ROWS)))
        self._loaded = sheet
        return replace(schema, n_rows=sheet.total_height + 1 - schema.lines_above, is_exact=False)

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the table's rows, and then free the sheet, since there may be many workbooks."""
        try:
            yield from super().read(rows, log)
        finally:
            self._loaded = None

    def where(self, row: int) -> str:
        """The sheet, and a row's number as Excel shows it."""
        record = next(islice(_records(self._sheet(), self.schema), row, None))
        return f"sheet {self.schema.sheet}, row {record.line:,}"

    def variable_length_bytes(self, features: frozenset[str]) -> int:
        """The bytes of text in the sheet that has the most."""
        with self.opened() as stream:
            return max(sheet.text_bytes for sheet in measure_sheets(zipfile.ZipFile(stream)))

    def _body(self) -> Iterator[pa.Table]:
        """The rows below the header, as text, without the blank ones."""
        self._loaded = self._sheet()
        batch: list[list[str]] = []
        size = 0
        for record in _records(self._loaded, self.schema):
            batch.append(record.cells)
            size += _TEXT_BYTES * len(record.cells) + sum(map(len, record.cells))
            if size >= BATCH_BYTES:
                yield self._table(batch)
                batch = []
                size = 0
        if batch:
            yield self._table(batch)

    def _table(self, rows: list[list[str]]) -> pa.Table:
        """Rows of cells as a table of text."""
        columns = zip(*rows, strict=True)
        return pa.table([pa.array(column, pa.string()) for column in columns], self.schema.names)

    def _sheet(self) -> Any:
        """The schema's sheet, loaded from the file unless it is in memory."""
        name = self.schema.sheet
        if (loaded := self._loaded) is not None:
            return loaded
        with self.opened() as stream:
            book = CalamineWorkbook.from_filelike(stream)
        return book.get_sheet_by_name(name, load_merged_cells=False)

    def _candidates(self, book: CalamineWorkbook) -> list[str]:
        """The name of the sheet that `--sheet` asks for, or else those of all visible ones."""
        if (wanted := self.options.sheet) is None:
            return [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
                and sheet.typ == SheetTypeEnum.WorkSheet
            ]
        for name in book.sheet_names:
            if name.strip().casefold() == wanted.strip().casefold():
                return [name]
        raise self.error(f"it has no sheet {wanted!r}. It has {', '.join(book.sheet_names)}.")

    def _checked_size(self, stream: IO[bytes]) -> int:
        """The memory that loading the sheets takes. Raises InputError past the limits."""
        archive = zipfile.ZipFile(stream)
        advice = "Save the table as CSV or Parquet."
        size = sum(member.file_size for member in archive.infolist())
        sheets = list(measure_sheets(archive)) if size <= MOST_UNPACKED_BYTES else []
        if (size := size + sum(sheet.text_bytes for sheet in sheets)) > MOST_UNPACKED_BYTES:
            raise self.error(
                f"it unpacks to {size:,} bytes, and the limit is {MOST_UNPACKED_BYTES:,}. {advice}"
            )
        for sheet in sheets:
            if sheet.n_cells > MOST_CELLS:
                raise self.error(
                    f"a sheet reaches to cell {sheet.corner}, and the limit is "
                    f"{MOST_CELLS:,} cells. {advice}"
                )
        needs = sorted(_CELL_BYTES * sheet.n_cells + 2 * sheet.text_bytes for sheet in sheets)
        return self.file.size + sum(needs[-2:])  # the largest so far, and the next


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """A sheet's rows of values, from its first row on."""
    return iter(sheet.iter_rows() if sheet.height else ())


def _decimal_in_text(sheet: Any) -> str | None:
    """The decimal mark of the numbers that a sheet's first rows hold as text."""
    columns = islice(zip(*islice(_rows(sheet), HEAD_ROWS), strict=True), HEAD_ROWS)
    texts = ([cell for cell in cells if isinstance(cell, str)] for cells in columns)
    return decimal_shown((pa.array(text, pa.string()) for text in texts), usual="")


def _records(sheet: Any, schema: WorkbookSchema) -> Iterator[Record]:
    """The rows below `lines_above` that are not blank, as text, with their numbers."""
    for line, values in enumerate(_rows(sheet), 1):
        cells = [_as_text(value, schema.decimal or ".") for value in values]
        if line > schema.lines_above and not is_blank(cells):
            yield Record(line, line, cells)


def _as_text(value: Any, decimal: str) -> str:
    """A cell's value as text. A number gets the decimal mark of those that are stored as text."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return str(value)
