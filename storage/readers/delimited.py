"""CSV and its relatives. Every cell is read as text, since no reader's guess at a type is safe.

Arrow reads the rows. It knows no line numbers and takes no ragged lines, so Python's `csv` reads
what lies above the table, and finds the line of a fault.
"""

import csv
import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice, tee
from typing import IO, ClassVar

import clevercsv
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from swarmcluster.storage.readers import numbers, urls, values
from swarmcluster.storage.readers.grid import HEAD_ROWS, GridReader, Record, is_blank
from swarmcluster.storage.readers.reader import BATCH_BYTES, MOST_ROW_CHARACTERS
from swarmcluster.storage.wording import count

_SNIFFED_CHARACTERS, _SNIFFED_LINES = 2**16, 100
_CHARACTER_BYTES = 4
_DECIMAL_CELLS = 20_000
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\r\n]')  # Excel's way to name the delimiter
# What is quoted says nothing of the delimiter, and what could be an escape slows the sniffer.
_NO_EVIDENCE = re.compile(r""""(?:[^"]++|"")*+"|[\\/'~\x00]""")
_LONE_NUMBER = re.compile(r"[-+]?[\d.]*(,[\d.]+)?")


class DelimitedReader(GridReader):
    """A table whose cells are parted by one character, or by runs of spaces."""

    format = "CSV"
    suffixes: ClassVar[tuple[str, ...]] = (".csv", ".tsv", ".tab", ".psv", ".data", ".dat")
    is_sequential = True
    _lines_above: int | None = None
    _padded = False  # whether spaces follow each delimiter

    def where(self, row: int) -> str:
        with closing(self._records(self._lines_above)) as records:
            return f"line {next(islice(records, row, None)).line:,}"

    def _body(self) -> Iterator[pa.Table]:
        if self._lines_above is None and not self._read_head():
            return
        n_rows = n_checked = 0
        with closing(self._records(self._lines_above)) as checked:
            for batch in self._parse_with_retry():
                if self.decimal is None and not n_rows:
                    self.decimal = self._decimal_in(batch)
                n_rows += len(batch)
                if _has_line_break(batch):  # Arrow would let a stray quote swallow rows
                    n_checked += sum(1 for _ in islice(checked, n_rows - n_checked))
                yield batch
        self.n_rows, self.exact = n_rows, True

    def _parse_with_retry(self) -> Iterator[pa.Table]:
        """Every row once. After a ragged row, or one that outgrows a block, it goes row by row."""
        n_rows = 0
        try:
            for batch in filter(len, self._parse(skip=0, by_rows=False)):
                n_rows += len(batch)
                yield batch
        except pa.ArrowInvalid:
            yield from filter(len, self._parse(skip=n_rows, by_rows=True))

    def _parse(self, skip: int, *, by_rows: bool) -> Iterator[pa.Table]:
        """The rows that are not blank, after the first `skip` of them."""
        # Arrow reads many blocks ahead, so they are small, but for one that ends with a long row.
        usual = min(max(BATCH_BYTES // 8, 1024 * len(self.names)), BATCH_BYTES)
        block_bytes = usual + _CHARACTER_BYTES * MOST_ROW_CHARACTERS * by_rows
        with self.opened_as_text() as text:
            pieces = self._whole_rows(text) if by_rows else self._lines(text, self._lines_above)
            stream, n_rows = _Utf8(pieces, self._raw, usual), 0
            batches = pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(column_names=self.names, block_size=block_bytes),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=self._skip_if_blank,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self.names, pa.string()), check_utf8=False
                ),
            )
            for block, batch in enumerate(batches):
                table = _without_blank_rows(pa.table(batch))
                first, n_rows = max(skip - n_rows, 0), n_rows + len(table)
                n_bytes, position = stream.progress
                share_parsed = stream.ends[min(block, len(stream.ends) - 1)] / n_bytes
                self.estimate_rows(round(n_rows / share_parsed), position)
                yield table[first:]

    def _skip_if_blank(self, row: pyarrow.csv.InvalidRow) -> str:
        """What Arrow is to do with a row that has too few or too many cells."""
        cells = next(csv.reader([row.text], delimiter=self._delimiter), [])
        return "skip" if is_blank(cells) else "error"

    def _decimal_in(self, batch: pa.Table) -> str | None:
        head = batch[: max(_DECIMAL_CELLS // batch.num_columns, 5)].columns[:HEAD_ROWS]
        return numbers.decimal_shown(map(values.plain, head), self.usual_decimals)

    def _whole_rows(self, text: IO[str]) -> Iterator[str]:
        """Each row as it is written. Raises InputError for the first that is ragged."""
        for (line, _, cells), written in self._written(text, self._lines_above):
            if len(cells) != len(self.names):
                raise self.error(
                    f"it has {count(len(cells), 'field')}, where the table has "
                    f"{len(self.names):,}. Mend the line, or give --delimiter or --skip-rows.",
                    f"line {line:,}",
                )
            if len(written) > MOST_ROW_CHARACTERS:
                raise self._too_long(f"line {line:,}")
            yield written

    def _too_long(self, place: str = "") -> Exception:
        return self.error(f"a row has over {MOST_ROW_CHARACTERS:,} characters, the limit.", place)

    def _read_head(self) -> bool:
        """Find the delimiter and the header. Returns whether there is any row below that."""
        with self.opened_as_text() as text:
            sample = text.read(_SNIFFED_CHARACTERS)
        named = _SEPARATOR_LINE.match(sample)
        self._delimiter = d = self.options.delimiter or (named[1] if named else self._sniff(sample))
        # Those who write a decimal comma separate by semicolons, and programs write points.
        self.usual_decimals = {",": ".,", ";": ""}.get(d, ".")
        lines = _NO_EVIDENCE.sub("x", sample).strip().splitlines()
        ends = "\n".join(lines[:1] + lines[-6:-1])
        tight = re.search(f"{re.escape(d)}[^ \n]", ends)
        self._padded = d == " " or (d != "\t" and f"{d} " in ends and not tight)
        with closing(self._records(self.options.skip_rows or bool(named))) as records:
            head = list(islice(records, HEAD_ROWS))
        if head:
            self._lines_above = self.find_header(head)
        return bool(head) and head[-1].line > (self._lines_above or 0)

    def _sniff(self, sample: str) -> str:
        lines = [line for line in _NO_EVIDENCE.sub("x", sample).splitlines() if line.strip()]
        is_cut_short = len(lines) > 2 and len(sample) == _SNIFFED_CHARACTERS
        heading, *below = lines[: min(_SNIFFED_LINES, len(lines) - is_cut_short)] or [""]
        if below and not re.search(r"[,;\t|]", heading) and all(map(_LONE_NUMBER.fullmatch, below)):
            return ";"  # one column, whose commas are within its numbers
        suffixes = set(urls.name_of(self.file.url).lower().split(".")[1:])
        possible = [*",;\t|", *([] if {"csv", "tsv"} & suffixes else " ")]
        usual, lines = "\t" if "tsv" in suffixes else ",", [heading, *below]
        # In a table of one column, the sniffer would take one stray mark for the delimiter.
        common = [mark for mark in possible if 2 * sum(mark in one for one in lines) >= len(lines)]
        if len(common) < 2:
            return common[0] if common else usual
        dialect = clevercsv.Sniffer().sniff("\n".join(lines), common)
        return (dialect and dialect.delimiter) or usual

    def _lines(self, text: IO[str], skip: int | None) -> Iterator[str]:
        """The text below `skip` lines, without padding, in pieces that end with a line end."""
        for _ in range(skip or 0):
            text.readline()
        in_quotes = False
        while lines := text.read(2**16) + (last := text.readline(MOST_ROW_CHARACTERS)):
            if len(last) == MOST_ROW_CHARACTERS:
                raise self._too_long()
            if not lines.endswith(("\r", "\n")):
                lines += "\n"
            if self._padded:
                lines, in_quotes = _without_padding(lines, self._delimiter, in_quotes)
            yield lines

    def _records(self, skip: int | None) -> Generator[Record, None, None]:
        """The rows that are not blank, with their lines."""
        with self.opened_as_text() as text:
            yield from (record for record, _ in self._written(text, skip))

    def _written(self, text: IO[str], skip: int | None) -> Iterator[tuple[Record, str]]:
        """Those rows, each with its text. Refuses a quotation that never ends."""
        csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_CHARACTERS))
        well_quoted = _well_quoted(self._delimiter)
        lines, again = tee(
            line for some in self._lines(text, skip) for line in io.StringIO(some, newline="")
        )
        first = (skip or 0) + 1
        try:
            for cells in (reader := csv.reader(lines, delimiter=self._delimiter)):
                last = (skip or 0) + reader.line_num
                if not well_quoted.fullmatch(written := "".join(islice(again, last - first + 1))):
                    raise csv.Error
                if not is_blank(cells):
                    yield Record(first, last, cells), written
                first = last + 1
        except csv.Error as error:
            within = f" within {MOST_ROW_CHARACTERS:,} characters" * ("limit" in str(error))
            message = f"a quotation mark opens a field here, and none closes it{within}."
            raise self.error(message, f"line {first:,}") from None


class _Utf8(io.RawIOBase):
    """Pieces of text as a stream of bytes, for Arrow to read in blocks."""

    def __init__(self, pieces: Iterator[str], raw: IO[bytes], usual: int) -> None:
        self._pieces, self._raw, self._buffer = pieces, raw, bytearray()
        self._usual = usual  # a block ends with the piece that takes it past so many bytes
        self.ends: list[int] = []  # of the blocks so far
        self.progress = 0, 0  # in the text and in the file, as one value for another thread

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        while len(self._buffer) <= self._usual and (piece := next(self._pieces, "").encode()):
            self._buffer += piece
            self.progress = self.progress[0] + len(piece), self._raw.tell()
        # Arrow drops the LF of a CR LF that two blocks share, even within quotes.
        if self._buffer[size - 1 : size + 1] == b"\r\n":
            size -= 1
        block = bytes(self._buffer[:size])
        del self._buffer[:size]
        self.ends.append(self.progress[0] - len(self._buffer))
        return block


def _well_quoted(delimiter: str) -> re.Pattern[str]:
    """A pattern for the text of a row in which every quotation ends."""
    d = re.escape(delimiter)
    within_a_field = rf'(?<=[^{d}\r\n])"'  # it may stand for inches
    on_one_line = r'"(?:[^"\r\n]++|"")*+"'
    # This must end where its field does, or two stray marks would swallow the rows between them.
    over_lines = rf'"(?:[^"]++|"")*+"(?= *[{d}\r\n])'
    return re.compile(rf'(?:[^"]++|{within_a_field}|{on_one_line}|{over_lines})*+')


def _without_padding(lines: str, delimiter: str, in_quotes: bool) -> tuple[str, bool]:
    """Lines without the spaces before each field and at each end, and whether they end in quotes.

    `in_quotes` says whether they start in quotes. Quoted text is left as it is.
    """
    field_start = rf"(?<![^\r\n{re.escape(delimiter)}])"
    quotation = r'"(?:[^"]++|"")*+(?:"|\Z)'
    padding = rf"{field_start}(?: *({quotation})| +)| +(?![^\r\n])"
    # The space that is added at the end survives only within a quotation.
    opening = '"' if in_quotes else ""
    lines = re.sub(padding, r"\1", f"{opening}{lines} ")
    return lines.removeprefix(opening).removesuffix(" "), lines.endswith(" ")


def _has_line_break(batch: pa.Table) -> bool:
    texts = (chunk.buffers()[2].to_pybytes() for one in batch.columns for chunk in one.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _without_blank_rows(batch: pa.Table) -> pa.Table:
    blank = pa.scalar(True)
    for column in batch.itercolumns():
        blank = pc.and_(blank, pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)))
        if not pc.any(blank).as_py():
            return batch
    return batch.filter(pc.invert(blank))
