"""One sheet of an Excel workbook. Its cells become text, so that it is read as its CSV would be."""

import zipfile
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from typing import IO, Any

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from swarmcluster.storage.readers.grid import HEAD_ROWS, GridReader, Record, is_blank
from swarmcluster.storage.readers.numbers import decimal_shown
from swarmcluster.storage.readers.reader import BATCH_BYTES
from swarmcluster.storage.readers.workbook_sizes import measure_sheets

# A sheet is whole in memory, as the rectangle that its values span.
_CELL_BYTES = 112  # in the list of cells as it grows, and in the rectangle
MOST_UNPACKED_BYTES = 2**30
MOST_CELLS = 30_000_000
_TEXT_BYTES = 32  # of a cell in a batch, beside its characters


class WorkbookReader(GridReader):
    """The sheet that the user names, or else the visible one with the most cells."""

    format, suffixes = "a workbook", (".xlsx", ".xlsm")

    def where(self, row: int) -> str:
        return f"sheet {self._sheet.name}, row {next(islice(self._data(), row, None)).line:,}"

    def uneven_bytes(self, features: frozenset[str]) -> int:
        with self.opened() as stream:
            return max(sheet.text_bytes for sheet in measure_sheets(zipfile.ZipFile(stream)))

    def _batches(self) -> Iterator[pa.Table]:
        yield from super()._batches()
        del self._sheet  # so that many workbooks are not all in memory

    def _body(self) -> Iterator[pa.Table]:
        self.decimal = self.decimal or self._decimal_in_text() or "."
        self._rows_above = self.find_header(list(islice(self._records(), HEAD_ROWS)))
        self.n_rows, self.exact = self._sheet.total_height + 1 - self._rows_above, False
        batch, size = list[list[str]](), 0
        for record in self._data():
            batch.append(record.cells)
            size += _TEXT_BYTES * len(record.cells) + sum(map(len, record.cells))
            if size >= BATCH_BYTES:
                yield self._table(batch)
                batch, size = [], 0
        if batch:
            yield self._table(batch)

    def _table(self, rows: list[list[str]]) -> pa.Table:
        columns = zip(*rows, strict=True)
        return pa.table([pa.array(column, pa.string()) for column in columns], self.names)

    def _decimal_in_text(self) -> str | None:
        """The decimal mark of numbers stored as text. `_text` writes the others with it too."""
        head = islice(self._sheet.iter_rows() if self._sheet.height else (), HEAD_ROWS)
        columns = islice(zip(*head, strict=True), HEAD_ROWS)
        texts = ([cell for cell in cells if isinstance(cell, str)] for cells in columns)
        return decimal_shown((pa.array(text, pa.string()) for text in texts), usual=".")

    def _data(self) -> Iterator[Record]:
        return (record for record in self._records() if record.line > self._rows_above)

    def _records(self) -> Iterator[Record]:
        for line, values in enumerate(self._sheet.iter_rows() if self._sheet.height else (), 1):
            cells = [self._text(value) for value in values]
            if line > (self.options.skip_rows or 0) and not is_blank(cells):
                yield Record(line, line, cells)

    def _text(self, value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", self.decimal or ".")
        return str(value)

    @cached_property
    def _sheet(self) -> Any:
        with self.opened() as stream:
            self._check_size(stream)
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
        load = partial(book.get_sheet_by_name, load_merged_cells=False)
        if (wanted := self.options.sheet) is not None:
            for name in book.sheet_names:
                if name.strip().casefold() == wanted.strip().casefold():
                    return load(name)
            raise self.error(f"it has no sheet {wanted!r}. It has {', '.join(book.sheet_names)}.")
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        sheet = max(map(load, names), key=lambda one: one.height * one.width)
        if len(names) > 1:
            self.notice(f"read its largest sheet, {sheet.name}. --sheet names another.")
        return sheet

    def _check_size(self, stream: IO[bytes]) -> None:
        """Refuse what cannot be held, and set `held_bytes`."""
        archive, advice = zipfile.ZipFile(stream), "Save the table as CSV or Parquet."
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
        self.held_bytes = self.file.size + sum(needs[-2:])  # the largest so far, and the next
