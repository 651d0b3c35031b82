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
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np
import pyarrow as pa

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.locations import is_in_reach
from swarmcluster.storage.readers.reader import AnyReader
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.store.workspace import StoreWorkspace
from swarmcluster.storage.table.portions import Portion
from swarmcluster.storage.table.reading import Reading, fitted_to
from swarmcluster.storage.table.sampling import Sampler
from swarmcluster.storage.table.sizes import BlockSize
from swarmcluster.storage.table.tally import Tally
from swarmcluster.storage.table.writer import (
    BadCell,
    BlockWriter,
    Part,
    Written,
    as_bytes,
    from_bytes,
)

_MOST_THREADS = 4  # each holds a block or two, and the one reader cannot feed more
_WRITES_AT_ONCE = 8  # to an object store, so that they last while the next rows are fetched
_PENDING_BYTES = 2**26  # long text beside the features can make blocks large


@dataclass(frozen=True)
class OutOfReach:
    """The result of a task whose worker does not see the files that the submitting process does."""


@dataclass(frozen=True)
class ReadAgain:
    """The result of a task whose rows do not fit the table: what the next pass must change."""

    dtype: str | None = None  # for finer numbers than the first rows have
    block_rows: int | None = None  # for far longer rows than the first


@dataclass(frozen=True)
class Unread:
    """The result of a task that met a cell that does not fit the kind of its column."""

    error: InputError  # for the user, unless the column turns out to be of another kind
    column: str
    cell: pa.Array


class Origin(TypedDict):
    """Where some rows of a fragment came from, and how their numbers are written."""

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


class TaskRecord(TypedDict):
    """The result of a task that has finished. It is a nested value, so a checkpoint can hold it."""

    tally: dict[str, Any]
    fragments: list[Fragment]
    rows_read: list[int]  # from each of the portion's sections
    notices: list[str]
    drawn: dict[str, Any] | None  # a `Sampler` of the portion's rows, if the pass draws any


Outcome = TaskRecord | ReadAgain | Unread | OutOfReach | InputError


class _Block(NamedTuple):
    """The rows of one of the table's blocks, or those of them that a portion has."""

    start: int  # its first row's place among the rows that were cut
    parts: list[Part]

    @property
    def n_rows(self) -> int:
        """The number of rows in all parts."""
        return sum(len(part.rows) for part in self.parts)


@dataclass(frozen=True)
class JoinJob:
    """Consecutive blocks, and all fragments that have rows of them."""

    blocks: range
    fragments: list[tuple[int, Fragment]]  # with the place of each one's first row in the table
    readers: dict[int, AnyReader]  # by file

    def parts(self, block_rows: int) -> Iterator[Part]:
        """Yield the rows of the blocks in order."""
        start = self.blocks.start * block_rows
        stop = self.blocks.stop * block_rows
        for at, fragment in self.fragments:
            data = fragment["data"][:]
            for origin in fragment["origins"]:
                n_bytes = origin["n_bytes"]
                first = max(start - at, 0)
                last = min(stop - at, origin["n_rows"])
                if first < last:
                    yield self._part(origin, data[:n_bytes]).slice(first, last - first)
                at += origin["n_rows"]
                data = data[n_bytes:]

    def _part(self, origin: Origin, data: Any) -> Part:
        """The part that was kept as `data`."""
        reader = self.readers[origin["file"]]
        rows = from_bytes(data)
        return Part(reader, origin["start"], rows, origin["decimal"], origin["usual_decimals"])


@dataclass(frozen=True)
class IngestPass:
    """One pass over the input: its two kinds of task, and what all of them share."""

    writer: BlockWriter
    workspace: StoreWorkspace
    names: list[str]  # of the columns that the sample has
    first: FileSchema  # of the first file that has rows
    may_shorten: bool  # whether blocks are kept within the limit on non-feature bytes
    share: float  # of the rows, to be drawn for a sample; 0 if none is needed
    only_draws: bool = False  # whether the pass writes no blocks

    def read(self, portion: Portion, progress: Callable[[int], None] = lambda _: None) -> Outcome:
        """Write a portion's whole blocks, and keep its other rows as fragments."""
        if self.only_draws:
            return self._once(f"drawn{portion.number}", lambda: self._draw(portion))
        return self._once(f"portion{portion.number}", lambda: self._read(portion, progress))

    def read_if_in_reach(self, portion: Portion) -> Outcome:
        """`read`, on a machine that may have other files than the submitting one."""
        if all(is_in_reach(section.reader) for section in portion.sections):
            return self.read(portion)
        return OutOfReach()

    def join(self, job: JoinJob) -> Outcome:
        """Write consecutive blocks from the fragments that hold their rows."""
        return self._once(f"blocks{job.blocks.start}", lambda: self._join(job))

    def _once(self, name: str, work: Callable[[], TaskRecord | ReadAgain]) -> Outcome:
        """Do a task's work and save a checkpoint of it, unless there is one already."""
        if (done := self.workspace.load(name)) is not None:
            return cast(TaskRecord, done)
        try:
            try:
                result = work()
            except BadCell as bad:
                return Unread(bad.explained(), bad.column, bad.cell)
        except InputError as fault:
            return fault
        if not isinstance(result, ReadAgain):
            self.workspace.save(name, result)
        return result

    def _read(self, portion: Portion, progress: Callable[[int], None]) -> TaskRecord | ReadAgain:
        """The work of `read`."""
        layout = self.writer.layout
        size = self.writer.block_rows
        offset = portion.start or 0
        tally = Tally(layout, first_block=-(-offset // size))
        fragments: list[Fragment] = []
        sampler = Sampler(self.share)
        is_alone = portion.number == 0 and portion.is_last
        with (
            closing(Reading(portion.sections, self.names)) as reading,
            closing(_WriteQueue(self.writer, is_alone=is_alone)) as queue,
        ):
            read = _drawing(reading, sampler) if self.share else reading.parts
            parts = (fitted_to(layout, part, self.first, reading.log) for part in read)
            for block in self._cut(parts, first_rows=size - offset % size):
                if isinstance(block, ReadAgain):
                    return block
                number, within = divmod(offset + block.start, size)
                if portion.start is None or within or (block.n_rows < size and not portion.is_last):
                    fragments.append(self._keep(block, portion, len(fragments)))
                    continue
                for written in queue.put(number, block.parts):
                    tally.add(written)
                    progress(tally.n_rows)
            for written in queue.finish():
                tally.add(written)
                progress(tally.n_rows)
        return TaskRecord(
            tally=tally.to_nested(),
            fragments=fragments,
            rows_read=reading.rows_read,
            notices=list(reading.log.notices),
            drawn=sampler.to_nested() if self.share else None,
        )

    def _draw(self, portion: Portion) -> TaskRecord:
        """The work of `read` in a pass that only draws a sample."""
        sampler = Sampler(self.share)
        with closing(Reading(portion.sections, self.names)) as reading:
            deque(_drawing(reading, sampler), maxlen=0)
        drawn = sampler.to_nested()
        return TaskRecord(tally={}, fragments=[], rows_read=[], notices=[], drawn=drawn)

    def _join(self, job: JoinJob) -> TaskRecord | ReadAgain:
        """The work of `join`."""
        size = self.writer.block_rows
        tally = Tally(self.writer.layout, job.blocks.start)
        with closing(_WriteQueue(self.writer, is_alone=False)) as queue:
            for block in self._cut(job.parts(size), first_rows=size):
                if isinstance(block, ReadAgain):
                    return block
                for written in queue.put(job.blocks.start + block.start // size, block.parts):
                    tally.add(written)
            for written in queue.finish():
                tally.add(written)
        return TaskRecord(
            tally=tally.to_nested(), fragments=[], rows_read=[], notices=[], drawn=None
        )

    def _cut(self, parts: Iterable[Part], first_rows: int) -> Iterator[_Block | ReadAgain]:
        """Cut rows into blocks, the first of `first_rows`. Rows that do not fit end them."""
        block = _Block(0, [])
        size = BlockSize(self.writer.layout)
        room = first_rows
        for part in parts:
            if not self.writer.holds_exactly(part):
                yield ReadAgain(dtype="float64")
                return
            offset = 0
            while n_rows := min(room, len(part.rows) - offset):
                block.parts.append(part.slice(offset, n_rows))
                offset += n_rows
                room -= n_rows
                if self.may_shorten:
                    size.add(block.parts[-1].rows)
                if size.is_too_large:
                    yield ReadAgain(block_rows=size.fitting_rows)
                    return
                if not room:
                    yield block
                    block = _Block(block.start + block.n_rows, [])
                    size = BlockSize(self.writer.layout)
                    room = self.writer.block_rows
        if block.parts:
            yield block

    def _keep(self, block: _Block, portion: Portion, number: int) -> Fragment:
        """Store rows in the workspace as a portion's fragment of this number."""
        file_of = {section.reader: section.file for section in portion.sections}
        encoded = [as_bytes(self.writer.parsed(part)) for part in block.parts]
        origins = [
            Origin(
                file=file_of[part.reader],
                start=part.start,
                n_rows=len(part.rows),
                n_bytes=len(data),
                decimal=part.decimal,
                usual_decimals=part.usual_decimals,
            )
            for part, data in zip(block.parts, encoded, strict=True)
        ]
        data = self.workspace.write(f"fragments{portion.number}", number, np.concatenate(encoded))
        return Fragment(start=block.start, origins=origins, data=data)


def _drawing(reading: Reading, sampler: Sampler) -> Iterator[Part]:
    """Yield a reading's parts, and let a sampler draw from each."""
    file_of = {section.reader: section.file for section in reading.sections}
    for part in reading.parts:
        sampler.add(part, file_of[part.reader])
        yield part


class _WriteQueue:
    """Converts and writes blocks, and gives their results, and faults, in order.

    Other threads do the work if the task has the machine to itself, or if each write waits for an
    object store.
    """

    def __init__(self, writer: BlockWriter, *, is_alone: bool) -> None:
        """Make an empty queue. `is_alone` says that no other task runs beside this one."""
        self._writer = writer
        if not files.is_local(writer.url):
            self._n_threads = _WRITES_AT_ONCE
        elif is_alone:
            self._n_threads = min(os.cpu_count() or 1, _MOST_THREADS)
        else:
            self._n_threads = 0
        self._pool = ThreadPoolExecutor(self._n_threads) if self._n_threads else None
        self._pending: deque[tuple[Future[Written], int]] = deque()  # with each block's bytes

    def put(self, number: int, parts: list[Part]) -> list[Written]:
        """Start to write a block, and return the results of those that had to be waited for."""
        if self._pool is None:
            return [self._writer.write(number, parts)]
        future = self._pool.submit(self._writer.write, number, parts)
        self._pending.append((future, sum(part.rows.nbytes for part in parts)))
        results = []
        while self._is_full():
            results.append(self._pending.popleft()[0].result())
        return results

    def finish(self) -> list[Written]:
        """Wait for the remaining blocks, and return their results."""
        return [future.result() for future, _ in self._pending]

    def close(self) -> None:
        """Wait for the threads to end."""
        if self._pool is not None:
            self._pool.shutdown()

    def _is_full(self) -> bool:
        """Whether too many blocks, or too many bytes, are waiting."""
        n_bytes = sum(size for _, size in self._pending)
        return len(self._pending) > self._n_threads + 1 or n_bytes > _PENDING_BYTES
