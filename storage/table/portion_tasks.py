"""The two tasks of an ingest: read a portion, and join fragments into blocks.

Each leaves a checkpoint, so a rerun skips it. A fault in the input is returned, not raised, so that
the first one in the input is reported, whichever was found first.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypedDict, cast

import numpy as np

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.locations import is_in_reach
from swarmcluster.storage.readers.reader import Reader
from swarmcluster.storage.store.workspace import StoreWorkspace
from swarmcluster.storage.table.portions import Portion
from swarmcluster.storage.table.reading import Reading
from swarmcluster.storage.table.sizes import NeedsShorterBlocks, check_load, load_of
from swarmcluster.storage.table.tally import Tally, from_bytes
from swarmcluster.storage.table.writer import (
    BadCell,
    BlockWriter,
    NeedsFloat64,
    Part,
    Written,
    as_bytes,
)

_MOST_THREADS = 4  # each holds a block or two, and the one reader cannot feed more
_WRITES_AT_ONCE = 8  # to an object store, so that they last while the next rows are fetched
_PENDING_BYTES = 2**26  # long text beside the features can make blocks large


class OutOfReach(Exception):
    """A worker does not see the files that the submitting process does."""


class Origin(TypedDict):
    """Where some rows of a fragment came from, and what its reader had learnt by then."""

    file: int
    start: int  # within the file
    n_rows: int
    n_bytes: int
    decimal: str | None
    usual_decimals: str


class Fragment(TypedDict):
    """Rows that belong to no whole block yet, with their numbers already parsed."""

    start: int  # within the portion
    origins: list[Origin]
    data: Any  # a piece: each origin's rows as `as_bytes` gives them, one after another


class Read(TypedDict):
    """What a task has done. It is a nested value."""

    tally: dict[str, Any]
    fragments: list[Fragment]
    rows_read: list[int]  # by each of the portion's readers
    notices: list[str]


Outcome = Read | InputError | NeedsFloat64 | NeedsShorterBlocks | OutOfReach


@dataclass(frozen=True)
class Ingestion:
    """What all tasks of one attempt share."""

    writer: BlockWriter
    workspace: StoreWorkspace
    names: list[str]  # of the columns that the first rows have
    first: Reader  # of those rows
    may_shorten: bool  # whether blocks are kept within their load

    def read(self, portion: Portion, progress: Callable[[int], None] = lambda _: None) -> Outcome:
        """Write a portion's whole blocks, and keep its other rows as fragments."""
        return self._once(f"portion{portion.number}", lambda: self._read(portion, progress))

    def read_if_in_reach(self, portion: Portion) -> Outcome:
        """`read`, on a machine that may have other files than the submitting one."""
        return self.read(portion) if all(map(is_in_reach, portion.readers)) else OutOfReach()

    def join(self, job: "Joining") -> Outcome:
        """Write consecutive blocks from the fragments that hold their rows."""
        return self._once(f"blocks{job.blocks.start}", lambda: self._join(job))

    def _once(self, name: str, work: Callable[[], Read]) -> Outcome:
        if (done := self.workspace.load(name)) is not None:
            return cast(Read, done)
        try:
            try:
                done = work()
            except BadCell as bad:
                raise bad.explained() from None
        except (InputError, NeedsFloat64, NeedsShorterBlocks) as fault:
            return fault
        self.workspace.save(name, done)
        return done

    def _read(self, portion: Portion, progress: Callable[[int], None]) -> Read:
        size, start = self.writer.block_rows, portion.start
        tally = Tally(self.writer.layout, -(-(start or 0) // size))
        fragments: list[Fragment] = []
        file_of = dict(zip(map(id, portion.readers), portion.files, strict=True))

        def whole_blocks(reading: Reading) -> Iterator[tuple[int, list[Part]]]:
            at, first_room = 0, size - (start or 0) % size
            for parts in reading.blocks(
                self.writer.layout, self.first, size, first_room, may_shorten=self.may_shorten
            ):
                n_rows = sum(len(part.rows) for part in parts)
                if start is None or (start + at) % size or (n_rows < size and not portion.is_last):
                    name = f"fragments{portion.number}"
                    fragments.append(self._keep(name, len(fragments), at, parts, file_of))
                else:
                    yield (start + at) // size, parts
                at += n_rows

        with closing(Reading(portion.readers, self.names)) as reading:
            is_alone = portion.number == 0 and portion.is_last
            for written in self._write(whole_blocks(reading), is_alone=is_alone):
                tally.add(written)
                progress(tally.n_rows)
        notices = [notice for reader in portion.readers for notice in reader.notices]
        return Read(
            tally=tally.to_nested(),
            fragments=fragments,
            rows_read=reading.rows_read,
            notices=notices,
        )

    def _keep(
        self, name: str, number: int, start: int, parts: list[Part], file_of: dict[int, int]
    ) -> Fragment:
        encoded = [as_bytes(self.writer.parsed(part)) for part in parts]
        origins = [
            Origin(
                file=file_of[id(reader)],
                start=first,
                n_rows=len(rows),
                n_bytes=len(data),
                decimal=reader.decimal,
                usual_decimals=reader.usual_decimals,
            )
            for (reader, first, rows), data in zip(parts, encoded, strict=True)
        ]
        data = self.workspace.write(name, number, np.concatenate(encoded))
        return Fragment(start=start, origins=origins, data=data)

    def _join(self, job: "Joining") -> Read:
        size, tally = self.writer.block_rows, Tally(self.writer.layout, job.blocks.start)

        def blocks() -> Iterator[tuple[int, list[Part]]]:
            number, held, n_rows, load = job.blocks.start, list[Part](), 0, 0
            for at, part in job.parts():
                while number in job.blocks and at + len(part.rows) > number * size:
                    skipped = max(number * size - at, 0)
                    rows = part.rows[skipped : (number + 1) * size - at]
                    held.append(Part(part.reader, part.start + skipped, rows))
                    if self.may_shorten:
                        n_rows, load = n_rows + len(rows), load + load_of(rows, self.writer.layout)
                        check_load(n_rows, load)
                    if at + len(part.rows) < (number + 1) * size:
                        break
                    yield number, held
                    number, held, n_rows, load = number + 1, [], 0, 0
            if held:
                yield number, held

        for written in self._write(blocks(), is_alone=False):
            tally.add(written)
        return Read(tally=tally.to_nested(), fragments=[], rows_read=[], notices=[])

    def _write(
        self, blocks: Iterable[tuple[int, list[Part]]], *, is_alone: bool
    ) -> Iterator[Written]:
        """The blocks' results, and faults, in order.

        Other threads convert and write them if this task has the machine to itself, or if each
        write waits for an object store.
        """
        if files.is_local(self.writer.url) and not is_alone:
            yield from (self.writer.write(number, parts) for number, parts in blocks)
            return
        is_local = files.is_local(self.writer.url)
        n_threads = min(os.cpu_count() or 1, _MOST_THREADS) if is_local else _WRITES_AT_ONCE
        pending: deque[tuple[Future[Written], int]] = deque()
        with ThreadPoolExecutor(n_threads) as pool:
            for number, parts in blocks:
                n_bytes = sum(part.rows.nbytes for part in parts)
                pending.append((pool.submit(self.writer.write, number, parts), n_bytes))
                while len(pending) > n_threads + 1 or sum(n for _, n in pending) > _PENDING_BYTES:
                    yield pending.popleft()[0].result()
            while pending:
                yield pending.popleft()[0].result()


@dataclass(frozen=True)
class Joining:
    """Consecutive blocks, and all fragments that have rows of them."""

    blocks: range
    fragments: list[tuple[int, Fragment]]  # with the place of each one's first row in the table
    readers: dict[int, Reader]  # by file, not opened

    def parts(self) -> Iterator[tuple[int, Part]]:
        """The fragments' rows in order, with their places in the table."""
        for at, fragment in self.fragments:
            data = fragment["data"][:]
            for origin in fragment["origins"]:
                reader = self.readers[origin["file"]].anew()
                reader.decimal, reader.usual_decimals = origin["decimal"], origin["usual_decimals"]
                yield at, Part(reader, origin["start"], from_bytes(data[: origin["n_bytes"]]))
                at, data = at + origin["n_rows"], data[origin["n_bytes"] :]
