"""Any input into a stored `Table`: one path for all formats, in memory that does not grow."""

import base64
import os
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.numbers import without_missing
from swarmcluster.storage.store import arrays
from swarmcluster.storage.table import column_kinds
from swarmcluster.storage.table import stored as table
from swarmcluster.storage.table.layout import Layout, choose_layout
from swarmcluster.storage.table.reading import SAMPLE_ROWS, Reading
from swarmcluster.storage.table.stored import Table, TableRecord
from swarmcluster.storage.table.writer import BadCell, BlockWriter, NeedsFloat64, Written
from swarmcluster.storage.wording import listed

MOST_CATEGORIES = 1_000  # each becomes a column
MOST_CLASSES = 1_000_000
_MOST_THREADS = 4  # each holds a block or two, and the one reader cannot feed more
_PENDING_BYTES = 2**27  # long text beside the features can make blocks large
_REDUCED_WIDTH = 128  # about what text and sparse rows become


@dataclass(frozen=True)
class Probe:
    """What the first rows tell about the input."""

    layout: Layout
    n_rows: int
    exact: bool  # otherwise `n_rows` is estimated from the files' sizes
    width: int  # of a row once categories are encoded; 0 for text
    table_bytes: int


def probe(inputs: Sequence[str], options: InputOptions, like: Layout | None = None) -> Probe:
    """Look at the first rows, and refuse what `ingest` would refuse in them. Nothing is written."""
    with closing(Reading(inputs, options, like)) as reading:
        layout = choose_layout(reading.sample, reading.first, options, like)
        writer = _writer("", reading, layout, lambda _: SAMPLE_ROWS)
        try:
            writer.check(reading.sampled_parts(layout))
        except BadCell as bad:
            raise bad.explained() from None
        n_rows, exact = reading.estimate_rows()
        dense = set() if layout.sparse else {f.name for f in layout.features if f.width}
        others = sum(one.nbytes / len(one) for n, one in reading.sample.items() if n not in dense)
        row_bytes = others + layout.width * np.dtype(writer.dtype).itemsize * (not layout.sparse)
        width = _encoded_width(layout, reading.sample)
        numbers = bool(layout.weight) + len(layout.described_numbers)
        size = round(n_rows * (row_bytes + 16 * bool(layout.id) + 8 * numbers))
        return Probe(layout, n_rows, exact, width, size)


def ingest(
    inputs: Sequence[str],
    url: str,
    options: InputOptions,
    rows_per_block: Callable[[int], int],
    like: Layout | None = None,
    progress: Callable[[str, int, int], None] = lambda step, done, total: None,
) -> Table:
    """Read the input into a new table at `url`. `like` is the layout that a stored run needs.

    Columns are judged by the first rows. If later rows overturn that, by having finer numbers or by
    filling a column that began empty, the input is read again: twice more at most.
    """
    late: dict[str, pa.Array] = {}
    dtype = None
    while True:
        with closing(Reading(inputs, options, like)) as reading:
            reading.sample |= late
            layout = choose_layout(reading.sample, reading.first, options, like)
            writer = _writer(url, reading, layout, rows_per_block, dtype)
            tally = _Tally(layout)
            try:
                for written in _write_blocks(reading, writer):
                    tally.add(written)
                    total = max(reading.estimate_rows()[0], tally.n_rows)
                    progress("reading rows", tally.n_rows, total)
            except NeedsFloat64:
                dtype = "float64"
                continue
            except BadCell as bad:
                raise bad.explained() from None
            if not late and (late := tally.filled_late()):
                revised = choose_layout(reading.sample | late, reading.first, options, like)
                if revised.features != layout.features:
                    files.remove(url)
                    continue
            progress("reading rows", tally.n_rows, tally.n_rows)
            _finish(reading, writer, tally)
            return Table(url)


def _writer(
    url: str,
    reading: Reading,
    layout: Layout,
    rows_per_block: Callable[[int], int],
    dtype: str | None = None,
) -> BlockWriter:
    sample = reading.sample
    types = [sample[f.name].type for f in layout.features if f.width and f.name in sample]
    dtype = dtype or ("float32" if all(map(values.fits_float32, types)) else "float64")
    # The size of a block follows from the values alone, so that every format gives the same blocks.
    width = _encoded_width(layout, sample)
    if layout.sparse:
        length = pc.mean(pc.list_value_length(sample[layout.features[0].name][:256])).as_py()
        width = max(round(length), _REDUCED_WIDTH)
    if layout.text:
        length = pc.mean(pc.binary_length(values.as_text(sample[layout.text][:256]))).as_py()
        width = max(round(length or 0) // 4, width, _REDUCED_WIDTH)
    used = set(layout.needed)
    judged = frozenset(name for name in sample if name in used or _has_values(sample[name]))
    return BlockWriter(url, layout, dtype, rows_per_block(width), judged)


def _has_values(column: pa.Array) -> bool:
    column = without_missing(column) if values.is_text(column.type) else column
    return not pc.all(pc.is_null(column, nan_is_null=True)).as_py()


def _encoded_width(layout: Layout, sample: dict[str, pa.Array]) -> int:
    width = layout.width
    for name in layout.categories:
        count = len(pc.unique(values.to_classes(sample[name])[1])) if name in sample else 1
        _check_levels(name, count, layout)
        width += count
    return width


def _check_levels(name: str, count: int, layout: Layout) -> None:
    if name == layout.truth:
        if count > MOST_CLASSES:
            raise InputError(f"--truth {name!r} has over {MOST_CLASSES:,} classes, the limit.")
    elif count > MOST_CATEGORIES:
        raise InputError(
            f"{name!r} has over {MOST_CATEGORIES:,} different values, which is the limit for a "
            "categorical column. Take it out of --columns, or give it as --text."
        )


def _write_blocks(reading: Reading, writer: BlockWriter) -> Iterator[Written]:
    """This thread reads while others convert and write. Results, and faults, come in order."""
    n_threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pending: deque[Future[Written]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for number, (parts, size) in enumerate(reading.blocks(writer.layout, writer.block_rows)):
            pending.append(pool.submit(writer.write, number, parts))
            while len(pending) > min(n_threads + 1, _PENDING_BYTES // size):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class _Tally:
    """The blocks' results, merged."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.n_rows, self.several_classes = layout, 0, False
        self.types: dict[str, pa.DataType] = {}
        self.parsed: set[str] = set()
        self.packs: dict[str, list[int]] = {pack: [] for pack in table.PACKS}
        self.levels: dict[str, set[str]] = {}
        self.n_late: Counter[str] = Counter()
        self._late: dict[str, pa.Array] = {}
        self._too_varied: set[str] = set()

    def add(self, block: Written) -> None:
        self.n_rows += block.n_rows
        self.several_classes |= block.several_classes
        self.parsed |= block.parsed
        for name, kind in block.types.items():
            self.types[name] = values.common_type([self.types.get(name, kind), kind])
        for pack, size in block.packs.items():
            self.packs[pack].append(size)
        for name, found in block.levels.items():
            self._add_levels(name, found)
        for name, column in block.late.items():
            if len(column) and self.n_late[name] < SAMPLE_ROWS:
                held = [self._late[name]] if name in self._late else []
                self._late[name] = values.joined([*held, column[:SAMPLE_ROWS]])
            self.n_late[name] += len(column)

    def _add_levels(self, name: str, found: pa.Array) -> None:
        """A column that was only guessed to be a category, and is none, is left without levels."""
        levels = self.levels.setdefault(name, set())
        if name not in self._too_varied:
            levels.update(found.to_pylist())
        if name == self.layout.truth or (self.layout.chosen and name in self.layout.categories):
            _check_levels(name, len(levels), self.layout)
        elif len(levels) > MOST_CATEGORIES:
            self._too_varied.add(name)
            levels.clear()

    def filled_late(self) -> dict[str, pa.Array]:
        """Samples of the columns that the first rows lacked, but that most rows have."""
        return {n: one for n, one in self._late.items() if 2 * self.n_late[n] >= self.n_rows}

    def left_out(self) -> dict[str, str]:
        """The layout's reasons, with what was learnt about columns that began empty."""
        reasons = dict(self.layout.left_out)
        for name, column in self._late.items():
            if reasons.get(name, column_kinds.EMPTY) == column_kinds.EMPTY:
                reasons[name] = column_kinds.kind_of(name, column).reason or "mostly empty"
        return reasons


def _finish(reading: Reading, writer: BlockWriter, tally: _Tally) -> None:
    """Describe the arrays, and write the record that makes them a table."""
    url, layout = writer.url, writer.layout
    if layout.width and not layout.sparse:
        writer.array(table.FEATURES, tally.n_rows).describe([table.ROW, "feature"])
    if layout.described_numbers:
        writer.array(table.DESCRIBED, tally.n_rows).describe([table.ROW, "described_column"])
    for name, present in ((table.ID, layout.id), (table.WEIGHT, layout.weight)):
        if present:
            writer.array(name, tally.n_rows).describe([table.ROW])
    for place, levels in enumerate(tally.levels.values()):
        arrays.write_array(f"{url}/{table.LEVELS}/{place}", np.array(sorted(levels), object))
    groups = {pack: any(sizes) for pack, sizes in tally.packs.items()}
    groups |= {table.LEVELS: bool(tally.levels), table.SPARSE: layout.sparse}
    for group in filter(groups.get, groups):
        arrays.create_group(f"{url}/{group}")
    record = TableRecord(
        layout=replace(layout, left_out=tally.left_out()).to_json(),
        n_rows=tally.n_rows,
        block_rows=writer.block_rows,
        dtype=writer.dtype,
        sources=[reader.file.name for reader in reading.readers],
        source_rows=reading.rows_read,
        notices=reading.notices() + _id_notices(layout, reading.sample),
        schema=base64.b64encode(pa.schema(tally.types).serialize()).decode(),
        parsed=sorted(tally.parsed),
        packs=tally.packs,
        levelled=list(tally.levels),
        truth_is_list=tally.several_classes,
    )
    arrays.create_group(url, record)


def _id_notices(layout: Layout, sample: dict[str, pa.Array]) -> list[str]:
    if layout.id is None:
        return []
    counts = pc.value_counts(values.as_text(sample[layout.id]).fill_null(""))
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist()
    if not repeated:
        return []
    return [f"Some IDs in {layout.id!r} stand for several rows: {listed(map(repr, repeated[:3]))}."]
