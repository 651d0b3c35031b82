"""Any input into a stored `Table`: one path for all formats, in memory that does not grow."""

import base64
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage import files
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.numbers import without_missing
from swarmcluster.storage.readers.reader import Reader
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.workspace import StoreWorkspace
from swarmcluster.storage.table import stored as table
from swarmcluster.storage.table.layout import Layout, LayoutRules
from swarmcluster.storage.table.portion_tasks import Ingestion, Joining, Outcome, OutOfReach, Read
from swarmcluster.storage.table.portions import Portion, divide
from swarmcluster.storage.table.reading import SAMPLE_ROWS, FirstLook
from swarmcluster.storage.table.sizes import NeedsShorterBlocks
from swarmcluster.storage.table.stored import Table, TableRecord
from swarmcluster.storage.table.tally import MOST_CLASSES, Tally, check_levels
from swarmcluster.storage.table.writer import BadCell, BlockWriter, NeedsFloat64
from swarmcluster.storage.wording import listed

_REDUCED_WIDTH = 128  # about what text and sparse rows become
_MOST_NOTICES = 8  # a thousand files may each have the same one
_WORK = "work"  # the folder of the fragments and checkpoints, within the unfinished table
_FIRST_WAVE = 64  # of tasks. Each further wave is twice as large, and a fault ends the reading
_BLOCKS_A_JOIN = 8
_FEW_CLASSES = 0.05  # for each of the first rows


def _one_by_one(
    step: str, function: Callable[[Any], Outcome], items: Sequence[Any]
) -> list[Outcome]:
    return [function(item) for item in items]


@dataclass(frozen=True)
class Workers:
    """Who reads the input."""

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
    load_bytes: int  # the part of those that is not features
    n_classes: int  # of the truth; an estimate
    look: FirstLook


def probe(inputs: Sequence[str], rules: LayoutRules) -> Probe:
    """Look at the first rows, and refuse what `ingest` would refuse in them. Nothing is written."""
    look = FirstLook(inputs, rules)
    layout = look.layout(look.sample)
    writer = _writer("", look.sample, layout, SAMPLE_ROWS)
    try:
        for part in look.parts(layout):
            writer.parsed(part)
    except BadCell as bad:
        raise bad.explained() from None
    load = look.load_bytes(layout)
    row_bytes = layout.width * np.dtype(writer.dtype).itemsize * (not layout.sparse)
    numbers = bool(layout.weight) + len(layout.described_numbers)
    size = load + look.n_rows * (row_bytes + 16 * bool(layout.id) + 8 * numbers)
    width = _encoded_width(layout, look.sample)
    return Probe(layout, look.n_rows, look.exact, width, size, load, _n_classes(layout, look), look)


def _n_classes(layout: Layout, look: FirstLook) -> int:
    """If many of the first rows bring a new class, the other rows are taken to do the same."""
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
    that, by having finer numbers, by filling a column that began empty or by being far longer, the
    input is read again.
    """
    look, workers = look or FirstLook(inputs, rules), workers or Workers()
    portions, late, dtype, shortened = divide(look.readers), dict[str, pa.Array](), None, None
    while True:
        sample = look.sample | late
        layout = look.layout(sample)
        if isinstance(block_rows := rows_per_block, int):
            may_shorten = False
        else:
            fitting = shortened or look.fitting_rows(layout)
            block_rows, may_shorten = min(block_rows(_block_width(layout, sample)), fitting), True
        writer = _writer(url, sample, layout, block_rows, dtype)
        workspace = StoreWorkspace(f"{url}/{_WORK}", str(writer.stamp))
        first = look.first.anew()
        first.sparse_width = look.first.sparse_width
        ingestion = Ingestion(writer, workspace, [*look.sample], first, may_shorten)
        try:
            tally, done = _read_all(ingestion, portions, look, workers)
        except NeedsFloat64:
            dtype = "float64"
        except NeedsShorterBlocks as shorter:
            shortened = shorter.n_rows
        else:
            is_new = not late and bool(late := tally.filled_late())
            revised = look.layout(sample | late) if is_new else layout
            if revised.features == layout.features:
                _finish(look, writer, tally, portions, done)
                files.remove(f"{url}/{_WORK}")
                return Table(url)
        files.remove(url)
        portions = [one._replace(readers=[r.anew(r.rows) for r in one.readers]) for one in portions]


def _read_all(
    ingestion: Ingestion, portions: list[Portion], look: FirstLook, workers: Workers
) -> tuple[Tally, list[Read]]:
    """Write every block. Returns the tally of all, and what each portion's task did."""

    def show(n_rows: int) -> None:
        workers.progress("reading rows", n_rows, max(look.n_rows, n_rows))

    done: list[Read] = []
    if len(portions) == 1 and not workers.are_remote:
        done.append(_checked(ingestion.read(portions[0], show)))
        workers.progress("reading rows", 1, 1)
    while wave := portions[len(done) :][: _FIRST_WAVE + len(done)]:
        read = ingestion.read_if_in_reach if workers.are_remote else ingestion.read
        for portion, found in zip(wave, workers.map("reading files", read, wave), strict=True):
            if isinstance(found, OutOfReach):
                workers.progress(
                    "reading here what the workers cannot see", len(done), len(portions)
                )
                found = ingestion.read(portion)
            done.append(_checked(found))
    layout, size = ingestion.writer.layout, ingestion.writer.block_rows
    joinings = list(_joinings(done, look.readers, size))
    joined = map(
        _checked, workers.map("joining blocks", ingestion.join, joinings) if joinings else []
    )
    tally = Tally(layout)
    for one in sorted((one["tally"] for one in chain(done, joined)), key=lambda one: one["counts"]):
        tally.extend(Tally.from_nested(layout, one))
    return tally, done


def _checked(outcome: Outcome) -> Read:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _joinings(done: list[Read], readers: list[Reader], block_rows: int) -> Iterator[Joining]:
    """The blocks that are still in fragments, a few consecutive ones at a time."""
    holders: dict[int, dict[int, Any]] = {}  # by block, its fragments by their places
    for start, read in zip(
        accumulate((sum(one["rows_read"]) for one in done), initial=0), done, strict=False
    ):
        for fragment in read["fragments"]:
            at, n_rows = start + fragment["start"], sum(o["n_rows"] for o in fragment["origins"])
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
        sources = {file: readers[file].anew() for file in needed}
        yield Joining(range(blocks[0], blocks[-1] + 1), list(fragments.items()), sources)


def _writer(
    url: str,
    sample: dict[str, pa.Array],
    layout: Layout,
    block_rows: int,
    dtype: str | None = None,
) -> BlockWriter:
    types = [sample[f.name].type for f in layout.features if f.width and f.name in sample]
    dtype = dtype or ("float32" if all(map(values.fits_float32, types)) else "float64")
    used = set(layout.needed)
    judged = frozenset(name for name in sample if name in used or _has_values(sample[name]))
    # It is the same when an interrupted attempt goes on, but not when the input is read anew.
    stamp = 1 + zlib.crc32(json.dumps([dtype, block_rows, layout.to_json()]).encode())
    return BlockWriter(url, layout, dtype, block_rows, judged, stamp)


def _block_width(layout: Layout, sample: dict[str, pa.Array]) -> int:
    """It follows from the values alone, so that every format gives the same blocks."""
    width = _encoded_width(layout, sample)
    if layout.sparse:
        length = pc.mean(pc.list_value_length(sample[layout.features[0].name][:256])).as_py()
        width = max(round(length), _REDUCED_WIDTH)
    if layout.text:
        length = pc.mean(pc.binary_length(values.as_text(sample[layout.text][:256]))).as_py()
        width = max(round(length or 0) // 4, width, _REDUCED_WIDTH)
    return width


def _has_values(column: pa.Array) -> bool:
    column = without_missing(column) if values.is_text(column.type) else column
    return not pc.all(pc.is_null(column, nan_is_null=True)).as_py()


def _encoded_width(layout: Layout, sample: dict[str, pa.Array]) -> int:
    width = layout.width + sum(feature.form == "raw" for feature in layout.features)
    for name in layout.categories:
        count = len(pc.unique(values.to_classes(sample[name])[1])) if name in sample else 1
        check_levels(name, count, layout)
        width += count
    return width


def _finish(
    look: FirstLook, writer: BlockWriter, tally: Tally, portions: list[Portion], done: list[Read]
) -> None:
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
        arrays.write_array(f"{url}/{table.LEVELS}/{place}", np.array(sorted(levels or []), object))
    groups = {pack: any(sizes) for pack, sizes in tally.packs.items()}
    groups |= {table.LEVELS: bool(tally.levels), table.SPARSE: layout.sparse}
    for group in filter(groups.get, groups):
        arrays.create_group(f"{url}/{group}")
    source_rows: Counter[int] = Counter()
    for portion, read in zip(portions, done, strict=True):
        for file, n_rows in zip(portion.files, read["rows_read"], strict=True):
            source_rows[file] += n_rows
    said = list(dict.fromkeys(notice for read in done for notice in read["notices"]))
    more = [f"{len(said) - _MOST_NOTICES:,} more notices about files are not shown."]
    said = said[:_MOST_NOTICES] + more * (len(said) > _MOST_NOTICES)
    hidden = partial(_without_excluded_keys, look.first.options.exclude)
    record = TableRecord(
        layout=look.rules.with_late_columns(layout, tally.late).to_json(),
        n_rows=tally.n_rows,
        block_rows=writer.block_rows,
        dtype=writer.dtype,
        stamp=writer.stamp,
        sources=[hidden(reader.file.name) for reader in look.readers],
        source_rows=list(source_rows.values()),
        notices=[*map(hidden, look.notices + said), *_id_notices(layout, look.sample)],
        schema=base64.b64encode(pa.schema(tally.types).serialize()).decode(),
        parsed=sorted(tally.parsed),
        packs=tally.packs,
        levelled=list(tally.levels),
        truth_is_list=tally.several_classes,
    )
    arrays.create_group(url, record)


def _without_excluded_keys(exclude: list[str], text: str) -> str:
    """Paths with `key=*` for the folders that hold an excluded column's values."""

    def shown(folder: re.Match[str]) -> str:
        return f"{folder[1]}=*/" if match_names([unquote(folder[1])], exclude) else folder[0]

    return re.sub(r"([^/=]+)=[^/]*/", shown, text)


def _id_notices(layout: Layout, sample: dict[str, pa.Array]) -> list[str]:
    if layout.id is None:
        return []
    counts = pc.value_counts(values.as_text(sample[layout.id]).fill_null(""))
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist()
    if not repeated:
        return []
    return [f"Some IDs in {layout.id!r} stand for several rows: {listed(map(repr, repeated[:3]))}."]
