"""One sheet of an Excel workbook. Its cells become text, so that it is read as its CSV would be."""

import re
import zipfile
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from typing import IO, Any

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from swarmcluster.storage.readers.grid import HEAD_ROWS, GridReader, Record, is_blank
from swarmcluster.storage.readers.numbers import decimal_shown

# A sheet is whole in memory, at 32 bytes for each cell of the rectangle that it uses.
MOST_UNPACKED_BYTES = 2**30
MOST_CELLS = 30_000_000
_BATCH_CELLS = 2**18
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')


class WorkbookReader(GridReader):
    """The sheet that the user names, or else the visible one with the most cells."""

    format, suffixes = "a workbook", (".xlsx", ".xlsm")

    def where(self, row: int) -> str:
        return f"sheet {self._sheet.name}, row {next(islice(self._data(), row, None)).line:,}"

    def _batches(self) -> Iterator[pa.Table]:
        yield from super()._batches()
        del self._sheet  # so that many workbooks are not all in memory

    def _body(self) -> Iterator[pa.Table]:
        self.decimal = self.decimal or self._decimal_in_text() or "."
        self._rows_above = self.find_header(list(islice(self._records(), HEAD_ROWS)))
        self.n_rows, self.exact = self._sheet.total_height + 1 - self._rows_above, False
        records = self._data()
        while batch := list(islice(records, _BATCH_CELLS // (self._sheet.width + 1) + 1)):
            columns = zip(*(record.cells for record in batch), strict=True)
            yield pa.table([pa.array(column, pa.string()) for column in columns], self.names)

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
        archive, advice = zipfile.ZipFile(stream), "Save the table as CSV or Parquet."
        if (size := sum(member.file_size for member in archive.infolist())) > MOST_UNPACKED_BYTES:
            raise self.error(
                f"it unpacks to {size:,} bytes, and the limit is {MOST_UNPACKED_BYTES:,}. {advice}"
            )
        for name in archive.namelist():
            if "worksheets/" in name and (last := _LAST_CELL.search(archive.open(name).read(4096))):
                width = sum((c - ord("@")) * 26**i for i, c in enumerate(reversed(last[1])))
                if width * int(last[2]) > MOST_CELLS:
                    raise self.error(
                        f"a sheet reaches to cell {(last[1] + last[2]).decode()}, and the limit is "
                        f"{MOST_CELLS:,} cells. {advice}"
                    )
