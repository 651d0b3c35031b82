"""Any input into a stored `Table`: one path for all formats, in memory that does not grow."""

import base64
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.exclusion import without_excluded_keys
from swarmcluster.storage.readers.reader import AnyReader
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.workspace import StoreWorkspace
from swarmcluster.storage.table import stored as table
from swarmcluster.storage.table.layout import Layout, LayoutRules
from swarmcluster.storage.table.portion_tasks import (
    IngestPass,
    JoinJob,
    Outcome,
    OutOfReach,
    ReadAgain,
    TaskRecord,
    Unread,
)
from swarmcluster.storage.table.portions import Portion, divide
from swarmcluster.storage.table.reading import FirstLook
from swarmcluster.storage.table.sampling import Sample, Sampler
from swarmcluster.storage.table.stored import Table, TableRecord
from swarmcluster.storage.table.tally import Tally, check_levels
from swarmcluster.storage.table.writer import BlockWriter
from swarmcluster.storage.wording import listed

_REDUCED_WIDTH = 128  # about what text and sparse rows become
_MOST_NOTICES = 8  # a thousand files may each have the same one
_WORK = "work"  # the folder of the fragments and checkpoints, within the unfinished table
_FIRST_WAVE = 64  # of tasks. Each further wave is twice as large, and a fault ends the reading
_BLOCKS_A_JOIN = 8


def _one_by_one(
    step: str, function: Callable[[Any], Outcome], items: Sequence[Any]
) -> list[Outcome]:
    """Run a step's tasks in this thread, in order."""
    return [function(item) for item in items]


@dataclass(frozen=True)
class Workers:
    """How an ingest runs its tasks and reports its progress."""

    map: Callable[[str, Callable[[Any], Outcome], Sequence[Any]], list[Outcome]] = _one_by_one
    are_remote: bool = False  # in other processes, which may not see the input
    progress: Callable[[str, int, int], None] = field(default=lambda step, done, total: None)


@dataclass(frozen=True)
class _Judged:
    """How the table is to be stored, by all that is known of the input so far."""

    sample: Sample
    layout: Layout
    # What later rows have called for.
    dtype: str | None = None
    block_rows: int | None = None

    def updated(self, change: ReadAgain) -> "_Judged":
        """The same with the change that a task calls for."""
        dtype = change.dtype or self.dtype
        return replace(self, dtype=dtype, block_rows=change.block_rows or self.block_rows)

    def by(self, sample: Sample, look: FirstLook) -> "_Judged":
        """The same with the columns judged by another sample."""
        if sample is self.sample:
            return self
        return replace(self, sample=sample, layout=look.layout_for(sample))

    def stores_like(self, other: "_Judged") -> bool:
        """Whether two layouts differ at most in why columns are left out, and in estimates."""
        a, b = (replace(one.layout, left_out={}, raw_widths={}) for one in (self, other))
        return a == b


def ingest(
    inputs: Sequence[str],
    url: str,
    rules: LayoutRules,
    rows_per_block: Callable[[int], int] | int,
    workers: Workers | None = None,
    look: FirstLook | None = None,
) -> Table:
    """Read the input into a table at `url`, or finish that.

    `rows_per_block` gives the most rows for a width, or is the exact number that another table has.
    The first pass goes by the sample of a first `look`, and gathers a fair one if that is not. The
    input is read again if that sample, or a cell that cannot be read, shows a column to be of
    another kind, or if later rows have finer numbers or are far longer.
    """
    look = look or FirstLook(inputs, rules)
    portions = divide(look.readers)
    run_pass = partial(_run_pass, url, look, portions, rows_per_block, workers or Workers())
    result = run_pass(_Judged(look.drawn, look.layout))
    # This ends, since blocks only get shorter, and each other correction is made once.
    while isinstance(result, _Judged):
        files.remove(url)
        result = run_pass(result)
    return result


def _run_pass(
    url: str,
    look: FirstLook,
    portions: list[Portion],
    rows_per_block: Callable[[int], int] | int,
    workers: Workers,
    judged: _Judged,
) -> Table | _Judged:
    """Read the input once. Returns the finished table, or how another pass must store it."""
    sample, layout = judged.sample, judged.layout
    if isinstance(rows_per_block, int):
        block_rows = rows_per_block
    else:
        fitting = judged.block_rows or look.fitting_rows(layout)
        block_rows = min(rows_per_block(_block_width(layout, sample.columns)), fitting)
    writer = block_writer(
        url, layout, block_rows, judged.dtype or feature_dtype(layout, sample.columns, look)
    )
    workspace = StoreWorkspace(f"{url}/{_WORK}", str(writer.stamp))
    may_shorten = not isinstance(rows_per_block, int)
    share = 0.0 if sample.is_fair else look.fair_sample_size()[1]
    tasks = IngestPass(writer, workspace, [*sample.columns], look.schema, may_shorten, share)

    read = _read_portions(tasks, portions, look.n_rows, workers)
    if isinstance(read, Unread):
        return _explain_cell(read, judged, look, tasks, portions, workers)
    if isinstance(read, ReadAgain):
        return judged.updated(read)
    revised = judged.by(_fair_sample(sample, read, look), look)
    if not revised.stores_like(judged):
        return revised
    joined = _join_fragments(tasks, read, look.readers, workers)
    if isinstance(joined, Unread):
        raise joined.error
    if isinstance(joined, ReadAgain):
        return revised.updated(joined)
    tally = _merged_tally(layout, read + joined)
    unread = {name: pa.array(cells) for name, cells in tally.unread.items()}
    revised = revised.by(revised.sample.with_unread(unread), look)
    if not revised.stores_like(judged):
        return revised

    _finish(look, revised, writer, tally, portions, read)
    files.remove(f"{url}/{_WORK}")
    return Table(url)


def _fair_sample(sample: Sample, read: list[TaskRecord], look: FirstLook) -> Sample:
    """A sample if it is fair, or else the one that a pass has drawn."""
    if sample.is_fair:
        return sample
    sampler = Sampler()
    for record in read:
        assert record["drawn"] is not None
        sampler.extend(record["drawn"])
        record["drawn"] = None  # to free its memory
    if not sampler.has_rows:  # there were far fewer than the files' sizes suggested
        return replace(sample, is_fair=True)
    return sampler.sample(look.fair_sample_size()[0]).with_unread(sample.unread)


def _explain_cell(
    unread: Unread,
    judged: _Judged,
    look: FirstLook,
    tasks: IngestPass,
    portions: list[Portion],
    workers: Workers,
) -> _Judged:
    """Judge the columns again after a cell could not be read. Raises its error if none changes."""
    with suppress(InputError):  # the cell is the input's first fault
        revised = judged.by(judged.sample.with_unread({unread.column: unread.cell}), look)
        if revised.stores_like(judged) and tasks.share and look.rules.like is None:
            drawn = _read_portions(replace(tasks, only_draws=True), portions, look.n_rows, workers)
            assert isinstance(drawn, list)
            revised = judged.by(_fair_sample(revised.sample, drawn, look), look)
        if not revised.stores_like(judged):
            return revised
    raise unread.error


def _read_portions(
    tasks: IngestPass, portions: list[Portion], expected_rows: int, workers: Workers
) -> list[TaskRecord] | ReadAgain | Unread:
    """Read every portion, or as many as it takes to meet rows that do not fit the table."""

    def show(n_rows: int) -> None:
        """Report the rows that have been written."""
        workers.progress("reading rows", n_rows, max(expected_rows, n_rows))

    if len(portions) == 1 and not workers.are_remote:
        only = _records([tasks.read(portions[0], show)])
        workers.progress("reading rows", 1, 1)
        return only
    return _records(_in_waves(tasks, portions, workers))


def _in_waves(tasks: IngestPass, portions: list[Portion], workers: Workers) -> Iterator[Outcome]:
    """Yield each portion's outcome. A wave of tasks starts only when its outcomes are asked for."""
    read = tasks.read_if_in_reach if workers.are_remote else tasks.read
    n_done = 0
    while wave := portions[n_done:][: _FIRST_WAVE + n_done]:
        for portion, outcome in zip(wave, workers.map("reading files", read, wave), strict=True):
            if isinstance(outcome, OutOfReach):
                workers.progress("reading here what the workers cannot see", n_done, len(portions))
                outcome = tasks.read(portion)
            yield outcome
            n_done += 1


def _join_fragments(
    tasks: IngestPass, read: list[TaskRecord], readers: list[AnyReader], workers: Workers
) -> list[TaskRecord] | ReadAgain | Unread:
    """Write the blocks that the portions have left in fragments."""
    jobs = list(_join_jobs(read, readers, tasks.writer.block_rows))
    return _records(workers.map("joining blocks", tasks.join, jobs)) if jobs else []


def _records(outcomes: Iterable[Outcome]) -> list[TaskRecord] | ReadAgain | Unread:
    """The tasks' records, or the first outcome that ends the pass. A fault is raised."""
    records = []
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            raise outcome
        if isinstance(outcome, ReadAgain | Unread):
            return outcome
        assert not isinstance(outcome, OutOfReach)
        records.append(outcome)
    return records


def _merged_tally(layout: Layout, records: list[TaskRecord]) -> Tally:
    """The tallies of all tasks as one, merged in the order of their blocks."""
    tally = Tally(layout)
    for one in sorted((record["tally"] for record in records), key=lambda one: one["counts"]):
        tally.extend(Tally.from_nested(layout, one))
    return tally


def _join_jobs(
    done: list[TaskRecord], readers: list[AnyReader], block_rows: int
) -> Iterator[JoinJob]:
    """The blocks that are still in fragments, a few consecutive ones at a time."""
    holders: dict[int, dict[int, Any]] = {}  # by block, its fragments by their places
    for start, read in zip(
        accumulate((sum(one["rows_read"]) for one in done), initial=0), done, strict=False
    ):
        for fragment in read["fragments"]:
            at = start + fragment["start"]
            n_rows = sum(o["n_rows"] for o in fragment["origins"])
            for block in range(at // block_rows, (at + n_rows - 1) // block_rows + 1):
                holders.setdefault(block, {})[at] = fragment
    runs: list[list[int]] = []
    for block in holders:
        if not runs or runs[-1][-1] != block - 1 or len(runs[-1]) == _BLOCKS_A_JOIN:
            runs.append([])
        runs[-1].append(block)
    for blocks in runs:
        fragments = {at: one for block in blocks for at, one in holders[block].items()}
        needed = {origin["file"] for one in fragments.values() for origin in one["origins"]}
        sources = {file: readers[file] for file in needed}
        yield JoinJob(range(blocks[0], blocks[-1] + 1), list(fragments.items()), sources)


def feature_dtype(layout: Layout, sample: dict[str, pa.Array], look: FirstLook) -> str:
    """float32 if that holds the features' types in the sample and in the files inspected so far."""
    types = [sample[name].type for name in layout.numeric if name in sample]
    schemas = (reader.schema for reader in look.readers if reader.is_inspected)
    fits = all(map(values.fits_float32, types)) and all(
        layout.numeric.isdisjoint(schema.float64_columns) for schema in schemas if schema.n_rows
    )
    return "float32" if fits else "float64"


def block_writer(url: str, layout: Layout, block_rows: int, dtype: str) -> BlockWriter:
    """The writer of a table's blocks."""
    # It is the same when an interrupted attempt goes on, but not when the input is read anew.
    stamp = 1 + zlib.crc32(json.dumps([dtype, block_rows, layout.to_json()]).encode())
    return BlockWriter(url, layout, dtype, block_rows, stamp)


def _block_width(layout: Layout, sample: dict[str, pa.Array]) -> int:
    """The width that sets a block's rows, with text and sparse rows by their mean length.

    It follows from the values alone, so that every format gives the same blocks.
    """
    width = encoded_width(layout, sample)
    if layout.sparse:
        length = pc.mean(pc.list_value_length(sample[layout.features[0].name][:256])).as_py()
        width = max(round(length), _REDUCED_WIDTH)
    if layout.text:
        texts = (values.as_text(sample[name][:256]) for name in layout.texts)
        length = sum(pc.mean(pc.binary_length(text)).as_py() or 0 for text in texts)
        width = max(round(length) // 4, width, _REDUCED_WIDTH)
    return width


def encoded_width(layout: Layout, sample: dict[str, pa.Array]) -> int:
    """The width of a row once each category of the sample has a column for each value."""
    width = layout.width + layout.raw_width
    for name in layout.categories:
        count = len(pc.unique(values.to_classes(sample[name])[1])) if name in sample else 1
        check_levels(name, count, layout)
        width += count
    return width


def _finish(
    look: FirstLook,
    judged: _Judged,
    writer: BlockWriter,
    tally: Tally,
    portions: list[Portion],
    done: list[TaskRecord],
) -> None:
    """Describe the arrays, and write the record that makes them a table."""
    url = writer.url
    layout = judged.layout
    if layout.width and not layout.sparse:
        writer.array(table.FEATURES, tally.n_rows).describe([table.ROW, "feature"])
    if layout.described_numbers:
        writer.array(table.DESCRIBED, tally.n_rows).describe([table.ROW, "described_column"])
    for name, present in ((table.ID, layout.id), (table.WEIGHT, layout.weight)):
        if present:
            writer.array(name, tally.n_rows).describe([table.ROW])
    for place, levels in enumerate(tally.levels.values()):
        arrays.write_array(f"{url}/{table.LEVELS}/{place}", np.array(sorted(levels or []), object))
    groups = {family: any(sizes) for family, sizes in tally.family_bytes.items()}
    groups |= {table.LEVELS: bool(tally.levels), table.SPARSE: layout.sparse}
    for group in filter(groups.get, groups):
        arrays.create_group(f"{url}/{group}")
    source_rows: Counter[str] = Counter()  # by name, which the files of a Delta table share
    for portion, read in zip(portions, done, strict=True):
        for section, n_rows in zip(portion.sections, read["rows_read"], strict=True):
            source_rows[section.reader.file.name] += n_rows
    said = list(dict.fromkeys(notice for read in done for notice in read["notices"]))
    if (n_more := len(said) - _MOST_NOTICES) > 0:
        said = [*said[:_MOST_NOTICES], f"{n_more:,} more notices about files are not shown."]
    hidden = partial(without_excluded_keys, exclude=look.rules.options.exclude)
    record = TableRecord(
        layout=layout.to_json(),
        n_rows=tally.n_rows,
        block_rows=writer.block_rows,
        dtype=writer.dtype,
        stamp=writer.stamp,
        sources=list(map(hidden, source_rows)),
        versions={hidden(name): version for name, version in look.versions.items()},
        source_rows=list(source_rows.values()),
        notices=[
            *map(hidden, look.notices + said),
            *_id_notices(layout, judged.sample.columns),
            *tally.unread_notices(),
        ],
        schema=base64.b64encode(pa.schema(tally.types).serialize()).decode(),
        parsed=sorted(tally.parsed),
        packs=tally.family_bytes,
        levelled=list(tally.levels),
        truth_is_list=tally.several_classes,
    )
    arrays.create_group(url, record)


def _id_notices(layout: Layout, sample: dict[str, pa.Array]) -> list[str]:
    """A notice if IDs have lost digits, or repeat in the sample; otherwise none."""
    if layout.id is None:
        return []
    if values.are_rounded(sample[layout.id]):
        return [f"The IDs in {layout.id!r} are floats that have lost digits. Give them as text."]
    counts = pc.value_counts(values.as_text(values.as_ids(sample[layout.id])).fill_null(""))
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist()
    if not repeated:
        return []
    return [f"Some IDs in {layout.id!r} stand for several rows: {listed(map(repr, repeated[:3]))}."]
