"""JSON Lines, parsed by Python: Arrow's reader would turn an ID that looks like a date into one."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any

import pyarrow as pa

from swarmcluster.storage.readers.decoding import advising_on_encoding
from swarmcluster.storage.readers.exclusion import distinct_headings
from swarmcluster.storage.readers.reader import (
    BATCH_BYTES,
    MOST_ROW_CHARACTERS,
    Batches,
    Reader,
    ReadLog,
)
from swarmcluster.storage.readers.schema import FileSchema

MOST_NESTING = 32
MOST_LIST_CHARACTERS = 2**26
_OBJECT_BYTES = 16  # that Python takes for each character of a list of objects


class JsonReader(Reader[FileSchema]):
    """Reads one object a line, or one list of objects. Inner objects become `outer.inner`."""

    format = "JSON Lines"
    suffixes = (".jsonl", ".ndjson", ".json")
    is_sequential = True

    def inspect(self) -> FileSchema:
        """Find the encoding, and count the objects of a list or estimate those of the lines."""
        schema = self.with_encoding(FileSchema(self.file.name, fixed_columns=False, is_nested=True))
        n_rows = 0
        size = 0
        with advising_on_encoding(schema), self.opened_as_text(schema.encoding) as (stream, raw):
            for number, line in _filled_lines(stream):
                if not n_rows and _opens_list(line):
                    values, length = self._list(line, number, stream)
                    return replace(schema, n_rows=len(values), held_bytes=_OBJECT_BYTES * length)
                n_rows += 1
                size += len(line)
                if size > BATCH_BYTES // 4:
                    estimate = self.estimate_rows(n_rows, raw.tell())
                    return replace(schema, n_rows=estimate, is_exact=False)
        return replace(schema, n_rows=n_rows)

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the objects as tables, each with the columns that its own objects have."""
        objects: list[dict[str, Any]] = []
        names: dict[str, None] = {}
        size = 0
        for _, length, row in self._objects():
            objects.append(row)
            names.update(dict.fromkeys(row))
            size += length
            # Python's objects take many times the room of their text.
            if max(size, len(objects) * len(names)) > BATCH_BYTES // 4:
                yield _table(objects, list(names), self.options.exclude)
                objects = []
                names = {}
                size = 0
        yield _table(objects, list(names), self.options.exclude)

    def where(self, row: int) -> str:
        """A row's line, or its number in the list."""
        return next(islice(self._objects(), row, None))[0]

    def _objects(self) -> Iterator[tuple[str, int, dict[str, Any]]]:
        """Where each object is, its length in the file, and its values."""
        with self.opened_as_text(self.schema.encoding) as (stream, _):
            for place, length, value in self._values(stream):
                if not isinstance(value, dict):
                    raise self.error('each row must be an object, like {"name": value}.', place)
                if any(isinstance(member, dict | list) for member in value.values()):
                    value = dict(self._flat(value, "", 1, place))
                yield place, length, value

    def _values(self, stream: IO[str]) -> Iterator[tuple[str, int, Any]]:
        """Where each line's value or list's member is, its length in the file, and the value."""
        for place, (number, line) in enumerate(_filled_lines(stream)):
            if place == 0 and _opens_list(line):
                values, length = self._list(line, number, stream)
                for count, value in enumerate(values, 1):
                    yield f"object {count:,}", length // len(values), value
            else:
                yield f"line {number:,}", len(line), self._parse(line, number, MOST_ROW_CHARACTERS)

    def _list(self, line: str, number: int, stream: IO[str]) -> tuple[list[Any], int]:
        """The list that starts on a line and fills the rest of the stream, and its characters."""
        text = line + stream.read(MOST_LIST_CHARACTERS)
        return self._parse(text, number, MOST_LIST_CHARACTERS), len(text)

    def _parse(self, text: str, line: int, limit: int) -> Any:
        """Parse the JSON value that starts on a line, if it has at most `limit` characters."""
        if len(text) > limit:
            raise self.error(
                f"one JSON value has over {limit:,} characters, which is the limit. "
                "Write one object a line.",
                f"line {line:,}",
            )
        try:
            return json.loads(text.rstrip(), strict=False)
        except RecursionError:
            raise self._too_deep(f"line {line:,}") from None
        except json.JSONDecodeError as error:
            raise self.error(
                f"it is not JSON ({error.msg}, character {error.colno}). "
                "Each line must hold one whole object.",
                f"line {line + error.lineno - 1:,}",
            ) from None

    def _flat(self, value: Any, prefix: str, depth: int, place: str) -> Iterator[tuple[str, Any]]:
        """Yield an object's members: inner objects as `outer.inner`, nested lists as text."""
        if depth > MOST_NESTING:
            raise self._too_deep(place)
        for key, member in value.items():
            if isinstance(member, dict):
                yield from self._flat(member, f"{prefix}{key}.", depth + 1, place)
            elif isinstance(member, list) and {list, dict} & set(map(type, member)):
                if depth + _depth(member) > MOST_NESTING:
                    raise self._too_deep(place)
                yield prefix + key, _as_text(member)
            else:
                yield prefix + key, member

    def _too_deep(self, place: str) -> Exception:
        """The error for values that are nested past the limit."""
        return self.error(f"values are nested more than {MOST_NESTING} deep, the limit.", place)


def _filled_lines(stream: IO[str]) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers. One past the limit is cut just past it."""
    lines = iter(lambda: stream.readline(MOST_ROW_CHARACTERS + 1), "")
    return ((number, line) for number, line in enumerate(lines, 1) if not line.isspace())


def _opens_list(line: str) -> bool:
    """Whether a line starts a JSON list."""
    return line.lstrip().startswith("[")


def _depth(value: Any) -> int:
    """How deep lists and objects are nested in a value."""
    depth = 0
    level = [value]
    while level := [v for v in level if isinstance(v, dict | list)]:
        depth += 1
        level = [m for v in level for m in (v.values() if isinstance(v, dict) else v)]
    return depth


def _table(rows: list[dict[str, Any]], names: list[str], exclude: list[str]) -> pa.Table:
    """Objects as a table with these columns."""
    columns = [_column([row.get(name) for row in rows]) for name in names]
    return pa.table(columns or [pa.nulls(len(rows))], distinct_headings(names or [""], exclude))


def _column(values: list[Any]) -> pa.Array:
    """Values as an Arrow array: typed if they are of one kind, and otherwise as text."""
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, UnicodeEncodeError):
        return pa.array([None if v is None else _as_text(v) for v in values], pa.string())


def _as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # half an emoji, left by a cut, is no UTF-8
