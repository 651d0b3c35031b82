"""A random sample of the input's rows, by which the columns are judged.

Each row has a *draw* between 0 and 1 that follows from its file and its place there. The sample is
the rows with the lowest draws, so tasks can gather it in any portions.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.table.writer import Part, as_bytes, from_bytes

SAMPLE_ROWS = 2**16
"""Enough to show whether a column's values repeat, in up to some hundred million rows."""

SAMPLE_BYTES = 2**24


@dataclass(frozen=True)
class Sample:
    """Some values of each column, in the input's order."""

    columns: dict[str, pa.Array]
    lacked: list[str]  # the columns that the files of most rows lack. They are empty here
    n_rows: int  # of the input; an estimate unless all were seen
    is_fair: bool = True  # whether every row of the input had the same chance
    unread: dict[str, pa.Array] = field(default_factory=dict)  # see `with_unread`

    def with_unread(self, cells: dict[str, pa.Array]) -> Self:
        """The sample with cells that reading could not take as numbers, once for each column.

        They may be too rare to be drawn, and yet show that a column is of another kind.
        """
        new = {name: its for name, its in cells.items() if name not in self.unread}
        columns = dict(self.columns)
        for name, its in new.items():
            drawn = values.as_text(columns[name])
            unseen = its.filter(pc.invert(pc.is_in(values.as_text(its), drawn)))
            if len(unseen):
                columns[name] = values.joined([columns[name], unseen])
        return replace(self, columns=columns, unread=self.unread | new) if new else self


class Sampler:
    """Gathers the rows whose draws are below `share`, which it lowers if they take too much."""

    def __init__(self, share: float = 1.0) -> None:
        """Start with no rows."""
        self.share = share
        self.n_seen = 0
        self._pieces: list[pa.Table] = []
        self._draws: list[Array] = []
        self._n_bytes = 0
        self._names: dict[str, None] = {}
        # Of the rows in files that must have every column, all, and those that have each one.
        self._n_fixed = 0
        self._n_having: Counter[str] = Counter()

    @property
    def has_rows(self) -> bool:
        """Whether any row has been drawn."""
        return bool(self._pieces)

    def add(self, part: Part, file: int) -> None:
        """Draw from some rows of the file that has this place among the input's."""
        rows = part.rows
        draws = _draws(file, part.start, len(rows))
        self.n_seen += len(rows)
        self._names |= dict.fromkeys(rows.column_names)
        if part.reader.schema.fixed_columns:
            self._n_fixed += len(rows)
            self._n_having.update(dict.fromkeys(rows.column_names, len(rows)))
        if len(drawn := np.flatnonzero(draws < self.share)):
            self._hold(rows if len(drawn) == len(rows) else rows.take(drawn), draws[drawn])

    def sample(self, most_rows: int) -> Sample:
        """The sample of the rows with the lowest draws."""
        return self._as_sample(_lowest(*self._joined(), most_rows)[0])

    @classmethod
    def sample_of_all(cls, parts: list[Part]) -> Sample:
        """The sample of a whole input. Its draws go by the rows' values, and not their order."""
        counter = cls(share=0.0)
        for part in parts:
            counter.add(part, 0)
        rows = _stacked([part.rows for part in parts], counter._names)
        draws = _draws(0, 0, len(rows))
        names = sorted(one.name for one in rows.schema if _can_be_sorted(one.type))
        if names and (len(rows) > SAMPLE_ROWS or rows.nbytes > SAMPLE_BYTES):
            order = pc.sort_indices(rows, [(pc.field(name), "ascending") for name in names])
            draws[order.to_numpy()] = draws.copy()
        return counter._as_sample(_lowest(rows, draws, SAMPLE_ROWS)[0])

    def _as_sample(self, rows: pa.Table) -> Sample:
        """The sample that some of the rows make."""
        lacked = [n for n in self._names if 2 * (self._n_fixed - self._n_having[n]) > self.n_seen]
        columns = dict(zip(rows.column_names, map(values.plain, rows.columns), strict=True))
        return Sample(columns | dict.fromkeys(lacked, pa.nulls(len(rows))), lacked, self.n_seen)

    def _hold(self, rows: pa.Table, draws: Array) -> None:
        """Keep some drawn rows, and thin all out if they have become far too large."""
        self._pieces.append(rows)
        self._draws.append(draws)
        self._n_bytes += rows.nbytes
        if self._n_bytes > 2 * SAMPLE_BYTES:
            rows, draws = _lowest(*self._joined(), SAMPLE_ROWS)
            self._pieces = [rows]
            self._draws = [draws]
            self._n_bytes = rows.nbytes
            self.share = float(np.nextafter(draws.max(), 1))

    def _joined(self) -> tuple[pa.Table, Array]:
        """The rows that are held and their draws, without any that a lower share has outdated."""
        rows = _stacked(self._pieces, self._names)
        draws = np.concatenate([np.zeros(0), *self._draws])
        is_drawn = draws < self.share
        return (rows, draws) if is_drawn.all() else (rows.filter(is_drawn), draws[is_drawn])

    def to_nested(self) -> dict[str, Any]:
        """All of it as a value that a checkpoint can hold."""
        rows, draws = self._joined()
        return {
            "share": self.share,
            "n_seen": self.n_seen,
            "n_fixed": self._n_fixed,
            "n_having": [self._n_having[name] for name in rows.column_names],
            "rows": as_bytes(rows),
            "draws": draws,
        }

    def extend(self, saved: dict[str, Any]) -> None:
        """Take in what `to_nested` saved of the rows that follow."""
        rows = from_bytes(saved["rows"])
        spelt = match_names(rows.column_names, self._names)
        names = [spelt.get(name, name) for name in rows.column_names]
        self.share = min(self.share, saved["share"])
        self.n_seen += saved["n_seen"]
        self._names |= dict.fromkeys(names)
        self._n_fixed += saved["n_fixed"]
        self._n_having.update(dict(zip(names, saved["n_having"], strict=True)))
        if len(rows):
            self._hold(rows.rename_columns(names), saved["draws"])


def _can_be_sorted(kind: pa.DataType) -> bool:
    """Whether Arrow sorts by a column of this type."""
    is_number = values.is_numeric(kind) and not pa.types.is_float16(kind)
    return is_number or values.is_text(kind) or pa.types.is_timestamp(kind)


def _draws(file: int, start: int, n_rows: int) -> Array:
    """The draws of consecutive rows of a file."""
    return np.random.Generator(np.random.PCG64(file).advance(start)).random(n_rows)


def _lowest(rows: pa.Table, draws: Array, most_rows: int) -> tuple[pa.Table, Array]:
    """The rows with the lowest draws, and those: `most_rows`, halved until their bytes fit."""
    order = np.argsort(draws)
    n_rows = most_rows
    while True:
        kept = np.sort(order[:n_rows])
        some = rows if len(kept) == len(rows) else rows.take(kept)
        if some.nbytes <= SAMPLE_BYTES or n_rows == 1:
            return some, draws[kept]
        n_rows //= 2


def _stacked(pieces: list[pa.Table], names: Collection[str]) -> pa.Table:
    """Tables one below another, with a column for each name, which is empty where one lacks it."""
    is_even = all(one.schema == pieces[0].schema for one in pieces)
    if pieces and is_even and pieces[0].column_names == [*names]:
        return pa.concat_tables(pieces).combine_chunks()
    held = [dict(zip(one.column_names, one.columns, strict=True)) for one in pieces]
    columns = {}
    for name in names:
        chunks = [
            values.plain(its[name]) if name in its else pa.nulls(len(one))
            for its, one in zip(held, pieces, strict=True)
        ]
        columns[name] = values.joined(chunks or [pa.nulls(0)])
    return pa.table(columns)
