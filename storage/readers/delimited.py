"""CSV and its relatives. Every cell is read as text, since no reader's guess at a type is safe."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import clevercsv
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from swarmcluster.storage.readers import numbers, values
from swarmcluster.storage.readers.grid import HEAD_ROWS, GridSource, Record
from swarmcluster.storage.readers.source import BATCH_BYTES, MOST_ROW_CHARACTERS

_SNIFFED_CHARACTERS, _SNIFFED_LINES = 2**16, 100
_DECIMAL_CELLS = 20_000
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\r\n]')  # Excel's way to name the delimiter
_NO_EVIDENCE = re.compile(r""""(?:[^"]++|"")*+"|[\\/'~\x00]""")
_LONE_NUMBER = re.compile(r"[-+]?[\d.]*(,[\d.]+)?")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)")


class DelimitedSource(GridSource):
    """Read in pieces of whole records: by Arrow, and by Python where a piece is irregular."""

    _lines_above: int | None = None

    def where(self, row: int) -> str:
        for line, text in self._pieces():
            if row < (n_rows := len(self._parse(text, line))):
                records = (record for record in self._records(text, line) if not record.is_blank())
                return f"line {next(islice(records, row, None)).line:,}"
            row -= n_rows
        return "the last line"

    def _body(self) -> Iterator[pa.Table]:
        n_rows = 0
        for line, text in self._pieces():
            batch = self._parse(text, line)
            if self.decimal is None and not n_rows:
                head = batch[: max(_DECIMAL_CELLS // batch.num_columns, 5)].columns[:HEAD_ROWS]
                self.decimal = numbers.decimal_shown(map(values.plain, head), self.usual_decimals)
            n_rows += len(batch)
            self.estimate_rows(round(n_rows / self._share_used), finished=False)
            yield batch
        self.estimate_rows(n_rows, finished=True)

    def _pieces(self) -> Iterator[tuple[int, str]]:
        """Whole records below the header, and the line at which each piece starts."""
        with self.opened_as_text() as stream:
            text, line, n_used = stream.read(BATCH_BYTES), 1, 0
            if self._lines_above is None:
                self._choose_delimiter(text)
            while text:
                more = stream.read(BATCH_BYTES)
                if not more and text[-1] not in "\r\n":
                    text += "\n"
                elif text[-1] == "\r" and more.startswith("\n"):
                    text, more = text + "\n", more[1:] or stream.read(BATCH_BYTES)
                end = self._end_of_records(text)
                if end:
                    n_used += end
                    self._share_used = n_used / (n_used - end + len(text) + len(more))
                    if self._lines_above is None:
                        self._lines_above = self._read_head(text[:end])
                    start = 0
                    while line <= self._lines_above and (skipped := _LINE.match(text, start, end)):
                        start, line = skipped.end(), line + 1
                    if piece := text[start:end]:
                        yield line, piece
                    line += _count_lines(piece)
                text = text[end:]
                if len(text) > MOST_ROW_CHARACTERS or (text and not more):
                    raise self.error(
                        "a quotation mark opens a field here, and none closes it."
                        if not more
                        else f"the row has over {MOST_ROW_CHARACTERS:,} characters, which is the "
                        "limit. Perhaps a quotation mark is not closed.",
                        f"line {line:,}",
                    )
                text += more

    def _choose_delimiter(self, text: str) -> None:
        named = _SEPARATOR_LINE.match(text)
        self._delimiter = self.options.delimiter or (named[1] if named else self._sniff(text))
        d = re.escape(self._delimiter)
        lines = [line for line in text[:_SNIFFED_CHARACTERS].splitlines()[-6:-1] if line.strip()]
        self._spaced = self._delimiter == " " or (
            self._delimiter != "\t"
            and any(f"{self._delimiter} " in line for line in lines)
            and not any(re.search(f"{d}[^ ]", re.sub('"[^"]*"', "", line)) for line in lines)
            and f"{self._delimiter} " in text.lstrip()[:_SNIFFED_CHARACTERS].partition("\n")[0]
        )
        # A quotation mark opens a field only at its start; elsewhere it may stand for inches.
        inside = rf"[^{d}\r\n{' ' * self._spaced}]"
        # One that spans lines must close at a field's end, or two stray ones would swallow rows.
        quoted = rf'"(?:[^"]++|"")*+"(?= *[{d}\r\n])|"(?:[^"\r\n]++|"")*+"'
        marks = rf'(?<={inside})"|{quoted}'
        self._closed_quotes = re.compile(rf'(?:[^"]++|{marks})*+')
        self._whole_records = re.compile(rf'(?:(?:[^"\r\n]++|{marks})*+[\r\n])*+')
        # Those who write a decimal comma separate by semicolons, and programs write points.
        self.usual_decimals = {",": ".,", ";": ""}.get(self._delimiter, ".")

    def _sniff(self, text: str) -> str:
        # What is quoted says nothing, and the sniffer takes long over what could be an escape.
        plain = _NO_EVIDENCE.sub("x", text[:_SNIFFED_CHARACTERS])
        lines = [line for line in re.split(r"[\r\n]+", plain) if line.strip()][: _SNIFFED_LINES + 1]
        if len(lines) > 2 and len(text) > _SNIFFED_CHARACTERS:
            lines.pop()  # it may be cut short
        heading, *below = lines or [""]
        if below and not re.search(r"[,;\t|]", heading) and all(map(_LONE_NUMBER.fullmatch, below)):
            return ";"  # one column, whose commas are within its numbers
        suffixes = self.file.url.lower().rpartition("/")[2].split(".")[1:]
        usual = "\t" if "tsv" in suffixes else ","
        possible = ",;\t|" if {"csv", "tsv"} & set(suffixes) else ",;\t| "
        common = [one for one in possible if 2 * sum(one in line for line in lines) >= len(lines)]
        if len(common) < 2 or not lines:
            return common[0] if len(common) == 1 else usual
        dialect = clevercsv.Sniffer().sniff("\n".join(lines), common)
        return (dialect and dialect.delimiter) or usual

    def _end_of_records(self, text: str) -> int:
        """Just past the last line end that lies outside quotes."""
        end = text.rfind("\n") + 1 or text.rfind("\r") + 1
        # The first pattern is the quicker, and the second knows where records end.
        if '"' not in text or self._closed_quotes.fullmatch(text, 0, end):
            return end
        return next(self._whole_records.finditer(text, 0, end)).end()

    def _read_head(self, text: str) -> int:
        records = self._records(text, 1)
        wanted = (r for r in records if r.line > (self.options.skip_rows or 0) and not r.is_blank())
        head = list(islice(wanted, bool(_SEPARATOR_LINE.match(text)), HEAD_ROWS))
        return self.find_header(head) if head else _count_lines(text)

    def _records(self, text: str, line: int) -> Iterator[Record]:
        csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_CHARACTERS + BATCH_BYTES))
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=self._spaced)
        first = line
        for cells in reader:
            yield Record(first, line + reader.line_num - 1, cells)
            first = line + reader.line_num

    def _parse(self, text: str, line: int) -> pa.Table:
        if self._spaced:
            return self.table_of(self._records(text, line))
        data = text.encode()
        try:
            batch = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=self.names, block_size=len(data) // 2 + 1),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values='"' in text),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self.names, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return self.table_of(self._records(text, line))
        return _without_blank_rows(batch)


def _without_blank_rows(batch: pa.Table) -> pa.Table:
    blank = pa.scalar(True)
    for column in batch.itercolumns():
        blank = pc.and_(blank, pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)))
        if not pc.any(blank).as_py():
            return batch
    return batch.filter(pc.invert(blank))


def _count_lines(text: str) -> int:
    lone_returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return text.count("\n") + lone_returns
