"""`--join`: add the columns of another file to each row, by a key or by the name of its file."""

import posixpath
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.inference.by_sample import guess_kind
from swarmcluster.flows.job import Job
from swarmcluster.flows.sources.events.slices import Slice, write_slices
from swarmcluster.flows.sources.keys import as_keys, hashes
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.exclusion import in_joined_file, is_excluded
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.readers.names import find_spelling
from swarmcluster.storage.readers.numbers import BadValue, are_numbers, without_missing
from swarmcluster.storage.readers.reader import InputFile
from swarmcluster.storage.table.portions import whole_files
from swarmcluster.storage.table.reading import FirstLook, Reading
from swarmcluster.storage.table.sampling import SAMPLE_ROWS
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import count, listed

MOST_BYTES = 2**29
"""The limit on the joined file in memory. Each process that reads the input holds it."""

_HASH = ""  # the column of the keys' hashes; no reader gives this name


class Lookup:
    """The joined columns, sorted by the hashes of their keys. A reader calls it on each batch."""

    def __init__(self, table: pa.Table, key: str | None, lines: dict[str, int]) -> None:
        """Join by the input's column `key`, or else by the `lines` of the files' URLs."""
        self.table = table
        self.key = key
        self.lines = lines
        self._stored: Slice | None = None

    def __call__(self, file: InputFile, batch: pa.Table) -> pa.Table:
        """A batch with the joined columns, which are null where a row has no match."""
        for name, column in zip(
            self.columns, self.table.take(self.rows(file, batch)).columns[1:], strict=True
        ):
            batch = batch.append_column(name, column)
        return batch

    @cached_property
    def table(self) -> pa.Table:
        """The table, as a worker reads it."""
        assert self._stored is not None
        return self._stored.read()

    @property
    def columns(self) -> list[str]:
        """The names of the joined columns."""
        return list(self.table.column_names[1:])

    def rows(self, file: InputFile, batch: pa.Table) -> pa.Array:
        """The row of the table for each row of a batch, or null."""
        if self.key is None:
            return pa.repeat(pa.scalar(self.lines.get(file.url), pa.int64()), len(batch))
        key = find_spelling(self.key, batch.column_names)
        return self.matches(batch[key]) if key else pa.nulls(len(batch), pa.int64())

    def matches(self, column: pa.Array) -> pa.Array:
        """The row of the table for each key, or null."""
        keys, known = as_keys(column), self.table[_HASH].to_numpy()
        wanted = hashes(keys)
        rows = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        return pa.array(rows, mask=(known[rows] != wanted) | np.asarray(keys.is_null()))

    def store(self, url: str) -> None:
        """Keep the table in the workspace, so that tasks do not carry it."""
        (self._stored,) = write_slices(url, [self.table])

    def __getstate__(self) -> dict[str, Any]:
        """All but the table, if that is stored."""
        return {n: one for n, one in vars(self).items() if n != "table" or self._stored is None}


class Join:
    """The file of `--join`, matched to an input."""

    def __init__(self, job: Job, look: FirstLook, key: str | None) -> None:
        """Read the file, and find how it goes with the input, whose ID may be known to be `key`."""
        assert job.join is not None
        self.name = job.join.rpartition("/")[2]
        table, self.orders, self.files, self.excluded, self.notices = _read(job.join, job.exclude)
        self.inputs = [reader.file for reader in look.readers]
        own, key = self._keys(table, look, key, by_key_only=job.per is not None)
        keys = as_keys(table[own]) if key else _file_keys(table[own].to_pylist())
        table = self._without_repeats(table.drop_columns(own), keys, own)
        lines = {} if key else _lines(self.inputs, table[own])
        self._labels = table[own]
        self.lookup = Lookup(table.drop_columns(own), key, lines)

    def sample(self) -> dict[str, pa.Array]:
        """Some values of each joined column. The order of the hashes makes them a fair sample."""
        rows = self.lookup.table[:SAMPLE_ROWS]
        return {name: values.plain(rows[name]) for name in self.lookup.columns}

    def name_apart(self, taken: Collection[str]) -> None:
        """Rename the joined columns that the input has too."""
        table = self.lookup.table
        spelt = [f"joined_{n}" if n and find_spelling(n, taken) else n for n in table.column_names]
        self.lookup.table = table.rename_columns(spelt)
        renamed = zip(table.column_names, spelt, strict=True)
        self.orders = {new: self.orders[old] for old, new in renamed if old in self.orders}

    def unmatched(self, table: Table, *, must_match: bool) -> list[str]:
        """Notices of the rows on either side that have no match. Refuses a join without any."""
        lookup, is_used = self.lookup, np.zeros(len(self._labels), bool)
        if lookup.key is None:
            is_used[list(lookup.lines.values())] = True
            lacking = [file.name for file in self.inputs if file.url not in lookup.lines]
            n_lacking, what = len(lacking), f"{len(lacking):,} of {count(len(self.inputs), 'file')}"
        else:
            n_lacking, lacking = 0, []
            for block in range(len(table.sizes)):
                keys = table.read(block, [str(find_spelling(lookup.key, table.schema.names))])[0]
                rows = lookup.matches(keys)
                is_used[rows.drop_null().to_numpy()] = True
                n_lacking += rows.null_count
                lacking = lacking or _first(keys.filter(rows.is_null()))
            what = f"{n_lacking:,} of {count(table.n_rows, 'row')}"
        unused = _first(self._labels.filter(~is_used))
        if must_match and not is_used.any():
            raise InputError(
                f"{self.name} matches no row: it has keys such as {_shown(unused)}, and "
                f"{lookup.key!r} has others, such as {_shown(lacking)}. Write them alike."
            )
        notices = list(self.notices)
        if n_lacking:
            notices.append(
                f"{self.name} has no line for {what}, such as {_shown(lacking)}. "
                "Their joined columns are empty."
            )
        if unused:
            lines = count(int((~is_used).sum()), "line")
            notices.append(
                f"{self.name}: nothing in the input matches {lines}, such as {_shown(unused)}."
            )
        return notices

    def _keys(
        self, table: pa.Table, look: FirstLook, key: str | None, *, by_key_only: bool
    ) -> tuple[str, str | None]:
        """The file's column of keys, and the input's; None for that if they are files' names."""
        columns = sorted(table.column_names)
        key = find_spelling(key or look.schema.id_column, look.sample)
        if key and (own := find_spelling(key, columns)):
            return own, key
        texts = [name for name in columns if values.is_text(table[name].type)]
        if not by_key_only:
            found = {
                n: len(_lines(self.inputs, _file_keys(table[n][: 2**16].to_pylist())))
                for n in texts
            }
            if any(found.values()):
                return max(found, key=found.__getitem__), None
            shared = {own: its for own in columns if (its := find_spelling(own, look.sample))}
            ids = [
                own
                for own in shared
                if names.is_id(own) or names.is_serial(own) or names.is_entity(own)
            ]
            unique = [n for n in ids or shared if len(pc.unique(table[n])) == len(table)]
            if len(likely := unique or ids or [*shared]) == 1:
                return likely[0], shared[likely[0]]
            if likely:
                raise InputError(
                    f"{self.name} shares {listed(map(repr, likely))} with the input. "
                    "Name the column to join by with --id."
                )
        # Numbers would match by chance, but words show themselves that they are the same IDs.
        ours = values.as_text(as_keys(look.sample[key] if key else pa.nulls(0))).drop_null()
        words = ours.filter(pc.invert(are_numbers(ours)))
        for name in texts:
            if pc.any(pc.is_in(as_keys(table[name]), words)).as_py():
                return name, key
        wanted = f"a column {key!r}" if key else "a column of IDs that the input has too"
        files = "" if by_key_only else ", or one with the names of the input's files"
        raise InputError(f"{self.name} needs {wanted}{files}. It has {listed(map(repr, columns))}.")

    def _without_repeats(self, table: pa.Table, keys: pa.Array, own: str) -> pa.Table:
        """The lines by the hashes of their keys, each key once. Refuses a key with unlike lines."""
        if keys.null_count == len(keys):
            raise InputError(f"{self.name} has no keys in {own!r}.")
        if keys.null_count:
            self.notices.append(
                f"{self.name}: left out {count(keys.null_count, 'line')} with no {own!r}."
            )
        table = table.add_column(0, _HASH, pa.array(hashes(keys))).append_column(own, keys)
        table = table.filter(keys.is_valid()).sort_by(_HASH).combine_chunks()
        repeats = np.flatnonzero(np.diff(table[_HASH].to_numpy()) == 0)
        if not len(repeats):
            return table
        differs = np.zeros(len(repeats), bool)
        for column in table.columns:
            first, second = (
                values.as_text(column.take(at)).fill_null("") for at in (repeats, repeats + 1)
            )
            differs |= np.asarray(pc.not_equal(first, second))
        if differs.any():
            unlike = pc.unique(table[own].take(repeats[differs]))
            raise InputError(
                f"{self.name} has different lines for {count(len(unlike), 'value')} of {own!r}, "
                f"such as {_shown(_first(unlike))}. Keep one line for each."
            )
        self.notices.append(f"{self.name}: left out {count(len(repeats), 'repeated line')}.")
        return table.take(np.delete(np.arange(len(table)), repeats)).combine_chunks()


class _Read(NamedTuple):
    """What the joined file holds."""

    table: pa.Table
    orders: dict[str, list[str]]  # of its ordered categories
    files: list[str]
    excluded: list[str]
    notices: list[str]


def _read(location: str, exclude: list[str]) -> _Read:
    """Read the joined file whole."""
    options = InputOptions.model_validate({"exclude": in_joined_file(exclude)})
    readers, notices = open_readers([location], options)
    batches, n_bytes = [], 0
    with closing(Reading(whole_files(readers))) as reading:
        for part in reading.parts:
            batches.append(part.rows)
            n_bytes += part.rows.nbytes + 8 * len(part.rows)
            n_rows, _ = reading.estimate_rows()
            # The first rows may be longer than the others.
            if max(n_bytes, n_bytes * n_rows // sum(reading.rows_read) // 2) > MOST_BYTES:
                raise part.reader.error(
                    f"it takes over {MOST_BYTES // 2**20} MiB in memory, the limit for --join. "
                    "Keep fewer of its columns, or join it to the input beforehand."
                )
    if not batches:
        raise InputError(f"There are no rows of data in {location}.")
    columns = {}
    for name in reading.names:
        pieces = [b[name] if name in b.column_names else pa.nulls(len(b)) for b in batches]
        column = values.joined([values.plain(piece) for piece in pieces])
        columns[name] = _as_numbers(name, column, part.decimal, part.usual_decimals)
    read = [reader.file.name for reader in readers]
    spellings = (one for name in reading.log.excluded for one in (name, f"joined_{name}"))
    excluded = [name for name in spellings if is_excluded(name, exclude)]
    orders = dict(part.reader.schema.orders)
    return _Read(pa.table(columns), orders, read, excluded, [*notices, *reading.log.notices])


def _as_numbers(name: str, column: pa.Array, decimal: str | None, usual: str) -> pa.Array:
    """Text that is all measurements as numbers, since the input may have another decimal mark."""
    if values.is_text(column.type):
        guess = guess_kind(name, without_missing(column).drop_null()[:SAMPLE_ROWS], len(column))
        if guess.kind == "number" and guess.reason is None and not names.is_code(name):
            with suppress(BadValue):
                x = values.to_numbers(column, decimal, usual)
                return values.as_ids(pa.array(x, from_pandas=True))
    return column


def _file_keys(paths: Iterable[Any]) -> pa.Array:
    """Paths or names of files in lower case, with forward slashes."""
    text = without_missing(pa.array([one and str(one) for one in paths], pa.string()))
    return pc.utf8_lower(pc.replace_substring(text, "\\", "/"))


def _lines(inputs: list[InputFile], keys: pa.Array) -> dict[str, int]:
    """By URL, the line that has the longest end of each file's path, with or without a suffix."""
    lines: dict[tuple[str, ...], list[int]] = {}
    for line, key in enumerate(keys.to_pylist()):
        for end in _ends(key or ""):
            lines.setdefault(end, []).append(line)
    found = {}
    for file in inputs:
        path = file.url.lower()
        stem = posixpath.splitext(path)[0]
        for end in [*_ends(path), *_ends(stem), *_ends(posixpath.splitext(stem)[0])]:
            if len(lines.get(end, [])) == 1:
                found[file.url] = lines[end][0]
                break
    return found


def _ends(path: str) -> list[tuple[str, ...]]:
    """A path's parts, and then those without its first folder, its first two and so on."""
    parts = tuple(path.split("/"))
    return [parts[start:] for start in range(len(parts))]


def _first(keys: Any) -> list[str]:
    """A few keys as text."""
    return list(values.as_text(keys[:3]).fill_null("").to_pylist())


def _shown(keys: list[str]) -> str:
    """A few keys for a message."""
    return listed(map(repr, keys[:3]))
