"""Any input into a stored `Table`: one path for all formats, in memory that does not grow."""

import base64
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from swarmcluster.storage.readers.numbers import without_missing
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
)
from swarmcluster.storage.table.portions import Portion, divide
from swarmcluster.storage.table.reading import SAMPLE_ROWS, FirstLook
from swarmcluster.storage.table.stored import Table, TableRecord
from swarmcluster.storage.table.tally import MOST_CLASSES, Tally, check_levels
from swarmcluster.storage.table.writer import BadCell, BlockWriter
from swarmcluster.storage.wording import listed

_REDUCED_WIDTH = 128  # about what text and sparse rows become
_MOST_NOTICES = 8  # a thousand files may each have the same one
_WORK = "work"  # the folder of the fragments and checkpoints, within the unfinished table
_FIRST_WAVE = 64  # of tasks. Each further wave is twice as large, and a fault ends the reading
_BLOCKS_A_JOIN = 8
_ID_BYTES = 16
_FEW_CLASSES = 0.05  # for each of the first rows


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
class Probe:
    """What the first rows tell about the input."""

    layout: Layout
    n_rows: int
    exact: bool  # otherwise `n_rows` is estimated from the files' sizes
    width: int  # of a row once categories are encoded; 0 for text
    table_bytes: int
    non_feature_bytes: int  # the part of those that is not dense features
    n_classes: int  # of the truth; an estimate
    look: FirstLook


@dataclass(frozen=True)
class _Corrections:
    """What earlier passes have found in later rows, which overrules the first ones."""

    dtype: str | None = None
    block_rows: int | None = None
    late: dict[str, pa.Array] = field(default_factory=dict)  # samples of columns that began empty

    def updated(self, change: ReadAgain) -> "_Corrections":
        """These corrections, with the one that a task calls for."""
        dtype = change.dtype or self.dtype
        return replace(self, dtype=dtype, block_rows=change.block_rows or self.block_rows)


def probe(inputs: Sequence[str], rules: LayoutRules, look: FirstLook | None = None) -> Probe:
    """Look at the first rows, and refuse what `ingest` would refuse in them. Nothing is written."""
    look = look or FirstLook(inputs, rules)
    layout = look.layout(look.sample)
    writer = _writer("", look.sample, layout, SAMPLE_ROWS, _dtype(layout, look.sample, look))
    try:
        for part in look.parts(layout):
            writer.parsed(part)
    except BadCell as bad:
        raise bad.explained() from None
    row_bytes = 8 * len(layout.described_numbers)
    if not layout.sparse:
        row_bytes += layout.width * np.dtype(writer.dtype).itemsize
    if layout.id:
        row_bytes += _ID_BYTES
    if layout.weight:
        row_bytes += 8
    non_feature_bytes = look.non_feature_bytes(layout)
    return Probe(
        layout=layout,
        n_rows=look.n_rows,
        exact=look.exact,
        width=_encoded_width(layout, look.sample),
        table_bytes=non_feature_bytes + look.n_rows * row_bytes,
        non_feature_bytes=non_feature_bytes,
        n_classes=_n_classes(layout, look),
        look=look,
    )


def _n_classes(layout: Layout, look: FirstLook) -> int:
    """Estimate the number of true classes.

    If many of the first rows bring a new class, the other rows are taken to do the same.
    """
    if (column := look.sample.get(layout.truth or "")) is None:
        return 0
    seen = len(pc.unique(values.to_classes(column, layout.truth_separator)[1]))
    grows = seen > _FEW_CLASSES * len(column)
    return min(seen * look.n_rows // len(column), MOST_CLASSES) if grows else seen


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
    Columns are judged by the first rows, which `look` may hold already. If later rows overturn
    that, by having finer numbers, by filling a column that began empty, by having words among
    described numbers or by being far longer, the input is read again.
    """
    look = look or FirstLook(inputs, rules)
    portions = divide(look.readers)
    run_pass = partial(_run_pass, url, look, portions, rows_per_block, workers or Workers())
    result = run_pass(_Corrections())
    # This ends, since blocks only get shorter and the other corrections are made once each.
    while isinstance(result, _Corrections):
        files.remove(url)
        result = run_pass(result)
    return result


def _run_pass(
    url: str,
    look: FirstLook,
    portions: list[Portion],
    rows_per_block: Callable[[int], int] | int,
    workers: Workers,
    corrections: _Corrections,
) -> Table | _Corrections:
    """Read the input once. Returns the finished table, or the corrections for another pass."""
    sample = look.sample | corrections.late
    layout = look.layout(sample)
    if isinstance(rows_per_block, int):
        block_rows = rows_per_block
    else:
        fitting = corrections.block_rows or look.fitting_rows(layout)
        block_rows = min(rows_per_block(_block_width(layout, sample)), fitting)
    dtype = corrections.dtype or _dtype(layout, sample, look)
    writer = _writer(url, sample, layout, block_rows, dtype)
    workspace = StoreWorkspace(f"{url}/{_WORK}", str(writer.stamp))
    may_shorten = not isinstance(rows_per_block, int)
    tasks = IngestPass(writer, workspace, [*look.sample], look.schema, may_shorten)

    read = _read_portions(tasks, portions, look.n_rows, workers)
    if isinstance(read, ReadAgain):
        return corrections.updated(read)
    joined = _join_fragments(tasks, read, look.readers, workers)
    if isinstance(joined, ReadAgain):
        return corrections.updated(joined)
    tally = _merged_tally(layout, read + joined)
    if not corrections.late and (late := tally.revised_samples(sample)):
        revised = look.layout(sample | late)
        if (revised.features, revised.described) != (layout.features, layout.described):
            return replace(corrections, late=late)

    _finish(look, writer, tally, portions, read)
    files.remove(f"{url}/{_WORK}")
    return Table(url)


def _read_portions(
    tasks: IngestPass, portions: list[Portion], expected_rows: int, workers: Workers
) -> list[TaskRecord] | ReadAgain:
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
) -> list[TaskRecord] | ReadAgain:
    """Write the blocks that the portions have left in fragments."""
    jobs = list(_join_jobs(read, readers, tasks.writer.block_rows))
    return _records(workers.map("joining blocks", tasks.join, jobs)) if jobs else []


def _records(outcomes: Iterable[Outcome]) -> list[TaskRecord] | ReadAgain:
    """The tasks' records, or the first call for another pass. A fault before that is raised."""
    records = []
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            raise outcome
        if isinstance(outcome, ReadAgain):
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


def _dtype(layout: Layout, sample: dict[str, pa.Array], look: FirstLook) -> str:
    """float32 if that holds the features' types in the sample and in the files inspected so far."""
    types = [sample[name].type for name in layout.numeric if name in sample]
    schemas = (reader.schema for reader in look.readers if reader.is_inspected)
    fits = all(map(values.fits_float32, types)) and all(
        layout.numeric.isdisjoint(schema.float64_columns) for schema in schemas if schema.n_rows
    )
    return "float32" if fits else "float64"


def _writer(
    url: str, sample: dict[str, pa.Array], layout: Layout, block_rows: int, dtype: str
) -> BlockWriter:
    """The writer of a table's blocks."""
    used = set(layout.needed)
    sampled = frozenset(name for name in sample if name in used or _has_values(sample[name]))
    # It is the same when an interrupted attempt goes on, but not when the input is read anew.
    stamp = 1 + zlib.crc32(json.dumps([dtype, block_rows, layout.to_json()]).encode())
    return BlockWriter(url, layout, dtype, block_rows, sampled, stamp)


def _block_width(layout: Layout, sample: dict[str, pa.Array]) -> int:
    """The width that sets a block's rows, with text and sparse rows by their mean length.

    It follows from the values alone, so that every format gives the same blocks.
    """
    width = _encoded_width(layout, sample)
    if layout.sparse:
        length = pc.mean(pc.list_value_length(sample[layout.features[0].name][:256])).as_py()
        width = max(round(length), _REDUCED_WIDTH)
    if layout.text:
        length = pc.mean(pc.binary_length(values.as_text(sample[layout.text][:256]))).as_py()
        width = max(round(length or 0) // 4, width, _REDUCED_WIDTH)
    return width


def _has_values(column: pa.Array) -> bool:
    """Whether a column has any value that is not missing."""
    column = without_missing(column) if values.is_text(column.type) else column
    return not pc.all(pc.is_null(column, nan_is_null=True)).as_py()


def _encoded_width(layout: Layout, sample: dict[str, pa.Array]) -> int:
    """The width of a row once each category of the sample has a column for each value."""
    width = layout.width + layout.raw_width
    for name in layout.categories:
        count = len(pc.unique(values.to_classes(sample[name])[1])) if name in sample else 1
        check_levels(name, count, layout)
        width += count
    return width


def _finish(
    look: FirstLook,
    writer: BlockWriter,
    tally: Tally,
    portions: list[Portion],
    done: list[TaskRecord],
) -> None:
    """Describe the arrays, and write the record that makes them a table."""
    url = writer.url
    layout = writer.layout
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
    source_rows: Counter[int] = Counter()
    for portion, read in zip(portions, done, strict=True):
        for section, n_rows in zip(portion.sections, read["rows_read"], strict=True):
            source_rows[section.file] += n_rows
    said = list(dict.fromkeys(notice for read in done for notice in read["notices"]))
    if (n_more := len(said) - _MOST_NOTICES) > 0:
        said = [*said[:_MOST_NOTICES], f"{n_more:,} more notices about files are not shown."]
    hidden = partial(without_excluded_keys, exclude=look.rules.options.exclude)
    record = TableRecord(
        layout=look.rules.with_late_columns(layout, tally.late).to_json(),
        n_rows=tally.n_rows,
        block_rows=writer.block_rows,
        dtype=writer.dtype,
        stamp=writer.stamp,
        sources=[hidden(reader.file.name) for reader in look.readers],
        source_rows=list(source_rows.values()),
        notices=[
            *map(hidden, look.notices + said),
            *_id_notices(layout, look.sample),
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
    """A notice if IDs have lost digits, or repeat among the first rows; otherwise none."""
    if layout.id is None:
        return []
    if values.are_rounded(sample[layout.id]):
        return [f"The IDs in {layout.id!r} are floats that have lost digits. Give them as text."]
    counts = pc.value_counts(values.as_text(values.as_ids(sample[layout.id])).fill_null(""))
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist()
    if not repeated:
        return []
    return [f"Some IDs in {layout.id!r} stand for several rows: {listed(map(repr, repeated[:3]))}."]
