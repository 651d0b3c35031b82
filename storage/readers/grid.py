"""A table among cells laid out for people: titles, a header, units, blank rows, a total."""

import math
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage.readers import numbers
from swarmcluster.storage.readers.exclusion import distinct_headings
from swarmcluster.storage.readers.names import distinct_names
from swarmcluster.storage.readers.numbers import is_missing, is_number
from swarmcluster.storage.readers.reader import Batches, Reader, ReadLog
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.wording import count

HEAD_ROWS = 200
"""The header is looked for among so many rows."""

_BODY_ROWS = 20  # the last of those rows, which show what the data looks like
_JUDGED_COLUMNS = 200
_UNIT = re.compile(r"\s*(\(.*\)|\[.*\]|[-–—]+|[$€£¥₩₹%]|°[CF]?|(?i:units?):?)\s*")
_DASH = re.compile(r"\s*[-–—]+\s*")  # as a unit, it says that there is none
_TOTAL = re.compile(
    r"\s*((grand )?totals?|sum|summe|gesamt|totale?|totaal|합계|合計|合计):?\s*", re.I
)
_ID_NAME = re.compile(r"(?i:(.*[ _])?(id|name))|.*[a-z]I[dD]")


class Record(NamedTuple):
    """A row of cells, and the lines or rows of the file that it takes, counted from 1."""

    line: int
    last_line: int
    cells: list[str]


def is_blank(cells: list[str]) -> bool:
    """Whether a row's cells are all empty or spaces."""
    return not any(map(str.strip, cells))


@dataclass(frozen=True)
class GridSchema(FileSchema):
    """The schema of a table among cells, with its header."""

    names: Sequence[str] = ()  # of the columns
    lines_above: int = 0  # of the data


Grid = TypeVar("Grid", bound=GridSchema)


class GridReader(Reader[Grid]):
    """The base of the readers of CSV files and worksheets: finds the header, and drops a total."""

    numbers_are_text = True

    @abstractmethod
    def _body(self) -> Iterator[pa.Table]:
        """The rows below the header, as text, without the blank ones."""

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the rows below the header, but for a last one that holds totals."""
        last = None
        n_rows = 0
        for batch in filter(len, self._body()):
            if last is not None:
                yield last
            last = batch
            n_rows += len(batch)
        if last is None:
            return
        if self._is_total(last[-1:], n_rows - 1):
            log.notice(self.file, "the last row holds totals, and was left out.")
            last = last[:-1]
        yield last

    def _is_total(self, row: pa.Table, n_above: int) -> bool:
        """Whether the last row holds a column's sum. "Total" alone could be a company's name."""
        cells = [column[0].as_py() for column in row.columns]
        places = [place for place, cell in enumerate(cells) if is_number(cell)]
        if n_above < 2 or not places or not any(map(_TOTAL.fullmatch, cells)):
            return False
        sums = dict.fromkeys(places, 0.0)
        for batch in self._body():
            for place in places:
                sums[place] += self._sum(batch[place])
        # Those sums include the row itself. Cells are rounded, so the match is not exact.
        stated = {place: self._sum(row[place]) for place in places}
        return any(v and math.isclose(sums[p], 2 * v, rel_tol=1e-3) for p, v in stated.items())

    def _sum(self, text: pa.ChunkedArray) -> float:
        """The sum of a column of text; NaN if a cell is no number."""
        try:
            values = numbers.parse_numbers(text.combine_chunks(), self.schema.decimal, ".,")
        except numbers.BadValue:
            return math.nan
        return float(pc.sum(values).as_py() or 0)

    def with_header(self, schema: Grid, head: Sequence[Record]) -> Grid:
        """A schema with the columns' names, and the number of lines above the data.

        `head` is the first records below `--skip-rows` that are not blank.
        """
        skip = self.options.skip_rows
        if not head:
            return replace(schema, lines_above=skip or 0)
        self.check_width(max(len(record.cells) for record in head))
        shape = _Shape([record.cells for record in head[len(head) // 2 :][-_BODY_ROWS:]])
        top = 0 if skip is not None else shape.top([record.cells for record in head])
        notices = list(schema.notices)
        if top:
            notices.append(f"skipped {count(head[top].line - 1, 'line')} above the table.")
        first, *below = head[top:]
        if self._is_header(first, below, shape):
            names = distinct_headings(shape.headings(first.cells), self.options.exclude)
            lines_above = first.last_line
            if len(below) > 1 and shape.is_units(below[0].cells):
                notices.append(f"line {below[0].line} was taken as units, and skipped.")
                lines_above = below[0].last_line
        else:
            names = distinct_names([""] * shape.width)
            lines_above = first.line - 1
            if self.options.header is None:
                notices.append(
                    "it has no header, so its columns are called column_1, column_2 and so on."
                )
        return replace(schema, names=names, lines_above=lines_above, notices=notices)

    def _is_header(self, first: Record, below: Sequence[Record], shape: "_Shape") -> bool:
        """Whether the table's first row names its columns. Raises InputError if that is unclear."""
        if self.options.header is not None:
            return self.options.header
        n_words, n_numbers = shape.count(first.cells)
        if n_words >= n_numbers or _counts_up(first.cells, [record.cells for record in below]):
            return True
        if any(_ID_NAME.fullmatch(cell.strip()) for cell in first.cells):
            return True
        if n_words:
            raise self.error(
                "it holds both words and numbers above columns of numbers. Say whether it names "
                "the columns with --header or --no-header.",
                f"line {first.line}",
            )
        return False


class _Shape:
    """What rows of data look like: how many cells they have, and which hold numbers."""

    def __init__(self, body: list[list[str]]) -> None:
        """Find the usual width, and the filled and numeric columns, of some rows of data."""
        self.width = Counter(map(len, body)).most_common(1)[0][0]
        body = [cells for cells in body if len(cells) == self.width]
        columns = list(zip(*body, strict=True))
        self.filled = [place for place, cells in enumerate(columns) if any(map(str.strip, cells))]
        self.numeric = [
            place
            for place in self.filled[:_JUDGED_COLUMNS]
            if 2 * sum(map(is_number, columns[place]))
            > sum(not is_missing(c) for c in columns[place])
        ]
        self.has_dashes = any(_DASH.fullmatch(cell) for p in self.numeric for cell in columns[p])

    def count(self, cells: list[str]) -> tuple[int, int]:
        """How many words and how many numbers a row has in the columns of numbers."""
        given = [cells[p] for p in self.numeric if p < len(cells) and not is_missing(cells[p])]
        n_numbers = sum(map(is_number, given))
        return len(given) - n_numbers, n_numbers

    def top(self, rows: list[list[str]]) -> int:
        """The row at which the table starts: its header, or its first data if it has none."""
        top = None
        for place, cells in enumerate(rows):
            n_words, n_numbers = self.count(cells)
            if top is None:
                if self._spans(cells) or (len(cells) == self.width and n_numbers > max(n_words, 1)):
                    top = place
                    if n_numbers > n_words:
                        break
            elif n_numbers or not self._spans(cells) or self.is_units(cells):
                break
            elif self._names_all(cells) and (
                not self._names_all(rows[top]) or n_words == len(self.filled) == 2
            ):
                top = place  # the row above holds details of the export, or names groups of columns
            else:
                break
        return top or 0

    def is_units(self, cells: list[str]) -> bool:
        """Whether a row holds units: words or dashes over the numbers, and no data elsewhere."""
        n_words, n_numbers = self.count(cells)
        n_dashes = sum(bool(_DASH.fullmatch(cells[p])) for p in self.numeric if p < len(cells))
        if n_words or not self.has_dashes:  # otherwise they are gaps, as further down
            n_words += n_dashes
        plain = {p for p, cell in enumerate(cells) if cell.strip() and not _UNIT.fullmatch(cell)}
        if n_numbers or not n_words or self.width > _JUDGED_COLUMNS:
            return False
        if len(self.numeric) == len(self.filled) and plain:
            # Only its repeats tell it from a header.
            return n_words > 1 and (n_dashes > 0 or not self._names_all(cells))
        return not plain or (n_words > 1 and plain <= set(self.numeric))

    def headings(self, cells: list[str]) -> list[str]:
        """The header's cells, made as many as the data's."""
        # NumPy writes its header as a comment.
        cells = cells[1:] if cells[0] == "#" and len(cells) > self.width else list(cells)
        cells[0] = cells[0].removeprefix("# ")
        while len(cells) > self.width and not cells[-1].strip():
            cells.pop()
        if len(cells) == self.width - 1:
            # R leaves out the heading of its row names; others end only the data with a separator.
            cells = ["", *cells] if self.width - 1 in self.filled else [*cells, ""]
        if not cells[0].strip() and 0 in self.filled and self.width > 1:
            cells[0] = "Unnamed: 0"
        return cells

    def _spans(self, cells: list[str]) -> bool:
        """Whether a row fills most of the table's columns, unlike a title or a note."""
        given = sum(bool(cell.strip()) for cell in cells)
        if len(self.filled) <= 2:
            return given >= len(self.filled) or (len(cells) > 1 and bool(cells[1].strip()))
        return 2 * given > len(self.filled) or given >= len(self.filled) - 1

    def _names_all(self, cells: list[str]) -> bool:
        """Whether a row gives each filled column its own name. The first may lack one."""
        names = [cells[p].strip() if p < len(cells) else "" for p in self.filled]
        return all(names[1:]) and len(set(names)) == len(names)


def _counts_up(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row numbers its columns, as 0, 1, 2, years or wavelengths do."""

    def step(row: list[str]) -> tuple[float, float, int] | None:
        """The first number, the step and the count, if a row's numbers are evenly spaced."""
        values = [float(cell) for cell in row if re.fullmatch(r"\s*\d+(\.\d+)?\s*", cell)]
        steps = {round(b - a, 6) for a, b in pairwise(values)}
        whole_row = len(values) == sum(map(is_number, row))
        return (values[0], steps.pop(), len(values)) if len(steps) == 1 and whole_row else None

    if (found := step(cells)) is None or found[1] <= 0:
        return False
    start, size, n_values = found
    if size == 1 and (start == 0 or 1900 <= start <= 2100):
        # Two or three such cells could be data, unless the data is written with decimals.
        has_decimals = any(re.search(r"\d[.,]\d", cell) for row in below[:3] for cell in row)
        if start or (has_decimals and not any("." in cell for cell in cells)):
            return True
    return n_values >= 4 and not any(step(row) for row in below[:_BODY_ROWS])
