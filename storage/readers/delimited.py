"""CSV and its relatives. Every cell is read as text, since no reader's guess at a type is safe.

Arrow reads the rows. It knows no line numbers and takes no ragged lines, so Python's `csv` reads
what lies above the table, and finds the line of a fault.
"""

import csv
import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice, tee
from typing import IO, Any, ClassVar, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from swarmcluster.storage.readers import numbers, separators, urls, values
from swarmcluster.storage.readers.decoding import advising_on_encoding
from swarmcluster.storage.readers.grid import HEAD_ROWS, GridReader, GridSchema, Record, is_blank
from swarmcluster.storage.readers.reader import BATCH_BYTES, MOST_ROW_CHARACTERS
from swarmcluster.storage.wording import count

_CHARACTER_BYTES = 4
_DECIMAL_CELLS = 20_000
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\r\n]')  # Excel's way to name the delimiter


@dataclass(frozen=True)
class DelimitedSchema(GridSchema):
    """The schema of delimited text, with the way in which its cells are separated."""

    delimiter: str = ","
    is_padded: bool = False  # whether spaces follow each delimiter


class _Parsed(NamedTuple):
    """A batch of rows, and the estimate of the whole file's rows once it has been parsed."""

    rows: pa.Table
    estimate: int


class DelimitedReader(GridReader[DelimitedSchema]):
    """Reads a table whose cells are separated by one character, or by runs of spaces."""

    format = "CSV"
    suffixes: ClassVar[tuple[str, ...]] = (".csv", ".tsv", ".tab", ".psv", ".data", ".dat")
    is_sequential = True

    def inspect(self) -> DelimitedSchema:
        """Find the encoding, the delimiter, the header, the decimal mark and the length."""
        schema = self.with_encoding(DelimitedSchema(self.file.name))
        with advising_on_encoding(schema):
            schema = self._with_delimiter(schema)
            with closing(self._records(schema)) as records:
                head = list(islice(records, HEAD_ROWS))
            schema = self.with_header(schema, head)
            if not head or head[-1].line <= schema.lines_above:
                return schema
            return self._with_decimal_and_length(schema)

    def where(self, row: int) -> str:
        """The line on which a row starts."""
        with closing(self._records(self.schema)) as records:
            return f"line {next(islice(records, row, None)).line:,}"

    def _with_delimiter(self, schema: DelimitedSchema) -> DelimitedSchema:
        """A schema with the delimiter that the user or the first line names, or a sniffed one."""
        with self.opened_as_text(schema.encoding) as (text, _):
            sample = text.read(separators.SAMPLE_CHARACTERS)
        named = _SEPARATOR_LINE.match(sample)
        if self.options.delimiter:
            delimiter = self.options.delimiter
        elif named:
            delimiter = named[1]
        else:
            delimiter = separators.sniff_separator(sample, urls.name_of(self.file.url))
        return replace(
            schema,
            delimiter=delimiter,
            is_padded=separators.is_padded(sample, delimiter),
            # Those who write a decimal comma separate by anything but commas.
            usual_decimals=".," if delimiter == "," else "",
            lines_above=self.options.skip_rows or (1 if named else 0),
        )

    def _with_decimal_and_length(self, schema: DelimitedSchema) -> DelimitedSchema:
        """A schema with the decimal mark and the number of rows that the first batches show."""
        with closing(self._parse_with_retry(schema)) as parsed:
            first_two = list(islice(parsed, 2))
        if not first_two:
            return schema
        first = first_two[0].rows
        decimal = self.options.decimal or _decimal_in(first, schema.usual_decimals)
        if len(first_two) == 1:
            return replace(schema, decimal=decimal, n_rows=len(first))
        return replace(schema, decimal=decimal, n_rows=first_two[1].estimate, is_exact=False)

    def _body(self) -> Iterator[pa.Table]:
        """The rows below the header, checked for stray quotation marks."""
        if not self.schema.n_rows:
            return
        n_rows = 0
        n_checked = 0
        with closing(self._records(self.schema)) as checked:
            for batch, _ in self._parse_with_retry(self.schema):
                n_rows += len(batch)
                if _has_line_break(batch):  # Arrow would let a stray quote swallow rows
                    n_checked += sum(1 for _ in islice(checked, n_rows - n_checked))
                yield batch

    def _parse_with_retry(self, schema: DelimitedSchema) -> Generator[_Parsed, None, None]:
        """Every row once. After a ragged row, or one that outgrows a block, it goes row by row."""
        n_rows = 0
        try:
            for parsed in self._parse(schema, skip=0, by_rows=False):
                n_rows += len(parsed.rows)
                yield parsed
        except pa.ArrowInvalid:
            yield from self._parse(schema, skip=n_rows, by_rows=True)

    def _parse(self, schema: DelimitedSchema, skip: int, *, by_rows: bool) -> Iterator[_Parsed]:
        """The rows that are not blank, after the first `skip` of them. No batch is empty."""
        # Arrow reads many blocks ahead, so they are small, but for one that ends with a long row.
        usual = min(max(BATCH_BYTES // 8, 1024 * len(schema.names)), BATCH_BYTES)
        block_bytes = usual + _CHARACTER_BYTES * MOST_ROW_CHARACTERS if by_rows else usual
        with self.opened_as_text(schema.encoding) as (text, raw):
            pieces = self._whole_rows(text, schema) if by_rows else self._lines(text, schema)
            stream = _Utf8(pieces, raw, usual)
            n_rows = 0
            for block, batch in enumerate(_open_csv(stream, schema, block_bytes)):
                table = _without_blank_rows(pa.table(batch))
                wanted = table[max(skip - n_rows, 0) :]
                n_rows += len(table)
                n_bytes, position = stream.progress
                share_parsed = stream.ends[min(block, len(stream.ends) - 1)] / n_bytes
                estimate = self.estimate_rows(round(n_rows / share_parsed), position)
                if len(wanted):
                    yield _Parsed(wanted, estimate)

    def _whole_rows(self, text: IO[str], schema: DelimitedSchema) -> Iterator[str]:
        """Each row as it is written. Raises InputError for the first that is ragged."""
        for (line, _, cells), written in self._written(text, schema):
            if len(cells) != len(schema.names):
                raise self.error(
                    f"it has {count(len(cells), 'field')}, where the table has "
                    f"{len(schema.names):,}, with {schema.delimiter!r} as the separator. "
                    "Mend the line, or give --delimiter or --skip-rows.",
                    f"line {line:,}",
                )
            if len(written) > MOST_ROW_CHARACTERS:
                raise self._too_long(f"line {line:,}")
            yield written

    def _too_long(self, place: str = "") -> Exception:
        """The error for a row that is past the limit."""
        return self.error(f"a row has over {MOST_ROW_CHARACTERS:,} characters, the limit.", place)

    def _lines(self, text: IO[str], schema: DelimitedSchema) -> Iterator[str]:
        """The text below `lines_above`, without padding, in pieces that end with a line end."""
        for _ in range(schema.lines_above):
            text.readline()
        in_quotes = False
        while lines := text.read(2**16) + (last := text.readline(MOST_ROW_CHARACTERS)):
            if len(last) == MOST_ROW_CHARACTERS:
                raise self._too_long()
            if not lines.endswith(("\r", "\n")):
                lines += "\n"
            if schema.is_padded:
                lines, in_quotes = _without_padding(lines, schema.delimiter, in_quotes)
            yield lines

    def _records(self, schema: DelimitedSchema) -> Generator[Record, None, None]:
        """The rows below `lines_above` that are not blank, with their line numbers."""
        with self.opened_as_text(schema.encoding) as (text, _):
            yield from (record for record, _ in self._written(text, schema))

    def _written(self, text: IO[str], schema: DelimitedSchema) -> Iterator[tuple[Record, str]]:
        """The rows that are not blank, each with its text. Refuses a quotation that never ends."""
        csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_CHARACTERS))
        well_quoted = _well_quoted(schema.delimiter)
        lines, again = tee(
            line for some in self._lines(text, schema) for line in io.StringIO(some, newline="")
        )
        first = schema.lines_above + 1
        try:
            for cells in (reader := csv.reader(lines, delimiter=schema.delimiter)):
                last = schema.lines_above + reader.line_num
                if not well_quoted.fullmatch(written := "".join(islice(again, last - first + 1))):
                    raise csv.Error
                if not is_blank(cells):
                    yield Record(first, last, cells), written
                first = last + 1
        except csv.Error as error:
            within = f" within {MOST_ROW_CHARACTERS:,} characters" if "limit" in str(error) else ""
            message = f"a quotation mark opens a field here, and none closes it{within}."
            raise self.error(message, f"line {first:,}") from None


def _open_csv(stream: "_Utf8", schema: DelimitedSchema, block_bytes: int) -> Any:
    """Arrow's reader of rows without a header, which gives every cell as text."""

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        """Tell Arrow to skip a row with too few or too many cells if it is blank."""
        cells = next(csv.reader([row.text], delimiter=schema.delimiter), [])
        return "skip" if is_blank(cells) else "error"

    return pyarrow.csv.open_csv(
        stream,
        pyarrow.csv.ReadOptions(column_names=schema.names, block_size=block_bytes),
        pyarrow.csv.ParseOptions(
            delimiter=schema.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(schema.names, pa.string()), check_utf8=False
        ),
    )


def _decimal_in(batch: pa.Table, usual: str) -> str | None:
    """The decimal mark that the first cells of a batch show, if they show one."""
    head = batch[: max(_DECIMAL_CELLS // batch.num_columns, 5)].columns[:HEAD_ROWS]
    return numbers.decimal_shown(map(values.plain, head), usual)


class _Utf8(io.RawIOBase):
    """Pieces of text as a stream of bytes, for Arrow to read in blocks."""

    def __init__(self, pieces: Iterator[str], raw: IO[bytes], usual: int) -> None:
        """Wrap pieces of text that are being read from the file `raw`."""
        self._pieces = pieces
        self._raw = raw
        self._buffer = bytearray()
        self._usual = usual  # a block ends with the piece that takes it past so many bytes
        self.ends: list[int] = []  # of the blocks so far
        self.progress = 0, 0  # in the text and in the file, as one value for another thread

    def readable(self) -> bool:
        """Always true."""
        return True

    def read(self, size: int = -1) -> bytes:
        """The next block, of at most `size` bytes."""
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
    """Whether any cell of a batch holds a line break."""
    texts = (chunk.buffers()[2].to_pybytes() for one in batch.columns for chunk in one.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _without_blank_rows(batch: pa.Table) -> pa.Table:
    """A batch without the rows whose cells are all empty or spaces."""
    blank = pa.scalar(True)
    for column in batch.itercolumns():
        blank = pc.and_(blank, pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)))
        if not pc.any(blank).as_py():
            return batch
    return batch.filter(pc.invert(blank))
