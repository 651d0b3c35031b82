"""JSON Lines, parsed by Python: Arrow's reader would turn an ID that looks like a date into one."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import pyarrow as pa

from swarmcluster.storage.readers.names import distinct_names
from swarmcluster.storage.readers.reader import (
    BATCH_BYTES,
    MOST_ROW_CHARACTERS,
    Reader,
)

MOST_NESTING = 32
MOST_LIST_CHARACTERS = 2**26
_OBJECT_BYTES = 16  # that Python takes for each character of a list of objects


class JsonReader(Reader):
    """One object a line, or one list of objects. Inner objects become columns, as `outer.inner`."""

    format, suffixes = "JSON Lines", (".jsonl", ".ndjson", ".json")
    fixed_columns, is_nested, is_sequential = False, True, True

    def where(self, row: int) -> str:
        return next(islice(self._objects(), row, None))[0]

    def _batches(self) -> Iterator[pa.Table]:
        rows: list[dict[str, Any]] = []
        names: dict[str, None] = {}
        n_rows = size = 0
        for _, length, row in self._objects():
            rows.append(row)
            names.update(dict.fromkeys(row))
            n_rows, size = n_rows + 1, size + length
            # Python's objects take many times the room of their text.
            if max(size, len(rows) * len(names)) > BATCH_BYTES // 4:
                self.estimate_rows(n_rows, self._raw.tell())
                yield _table(rows, list(names))
                rows, names, size = [], {}, 0
        self.n_rows, self.exact = n_rows, True
        yield _table(rows, list(names))

    def _objects(self) -> Iterator[tuple[str, int, dict[str, Any]]]:
        """Where each object is, its length in the file, and its values."""
        with self.opened_as_text() as stream:
            for place, length, value in self._values(stream):
                if not isinstance(value, dict):
                    raise self.error('each row must be an object, like {"name": value}.', place)
                if any(isinstance(member, dict | list) for member in value.values()):
                    value = dict(self._flat(value, "", 1, place))
                yield place, length, value

    def _values(self, stream: IO[str]) -> Iterator[tuple[str, int, Any]]:
        first = True
        lines = iter(lambda: stream.readline(MOST_ROW_CHARACTERS + 1), "")
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            if first and line.lstrip().startswith("["):
                text = line + stream.read(MOST_LIST_CHARACTERS)
                values = self._parse(text, number, MOST_LIST_CHARACTERS)
                self.held_bytes = _OBJECT_BYTES * len(text)
                for count, value in enumerate(values, 1):
                    yield f"object {count:,}", len(text) // len(values), value
            else:
                yield f"line {number:,}", len(line), self._parse(line, number, MOST_ROW_CHARACTERS)
            first = False

    def _parse(self, text: str, line: int, limit: int) -> Any:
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
        return self.error(f"values are nested more than {MOST_NESTING} deep, the limit.", place)


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [v for v in level if isinstance(v, dict | list)]:
        depth += 1
        level = [m for v in level for m in (v.values() if isinstance(v, dict) else v)]
    return depth


def _table(rows: list[dict[str, Any]], names: list[str]) -> pa.Table:
    columns = [_column([row.get(name) for row in rows]) for name in names]
    return pa.table(columns or [pa.nulls(len(rows))], distinct_names(names or [""]))


def _column(values: list[Any]) -> pa.Array:
    """Typed if the values are of one kind; otherwise text, which loses nothing."""
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, UnicodeEncodeError):
        return pa.array([None if v is None else _as_text(v) for v in values], pa.string())


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # half an emoji, left by a cut, is no UTF-8
