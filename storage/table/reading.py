"""All input files as one stream of rows, with their columns matched by name."""

import math
from bisect import bisect_right
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import pyarrow as pa

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.decoding import advising_on_encoding, with_encoding_advice
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.reader import AnyReader, ReadLog, evenly_spaced
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table import sampling, sizes
from swarmcluster.storage.table.layout import Layout, LayoutRules
from swarmcluster.storage.table.portions import Section, boundaries_of, whole_files
from swarmcluster.storage.table.sampling import Sample, Sampler
from swarmcluster.storage.table.writer import Part
from swarmcluster.storage.wording import listed

FIRST_ROWS = 4096
"""So many rows are checked before a run starts, or fewer if they take more than a sample may."""

SMALL_BYTES = 2**24
"""An input whose files take no more is read whole before its columns are judged."""

_SMALL_FILES = 64  # each takes some requests
_MOST_HELD_BYTES = 2**26  # of such an input, once it is unpacked
_PLACES = 8  # of a larger input, from which the first look takes rows
_SPARE = 1.25  # more rows are drawn than a sample needs, since their number is an estimate
_MEASURED_FILES = 8


class Reading:
    """One pass over the rows of some sections, which `parts` yields."""

    def __init__(self, sections: list[Section], names: Sequence[str] = ()) -> None:
        """Start a pass. `names` are the columns that earlier files have."""
        self.sections = sections
        self.names = dict.fromkeys(names)
        self.log = ReadLog()
        self.rows_read: list[int] = []  # for each section that has been opened
        self.parts = self._parts()
        self._n_finished = 0

    def close(self) -> None:
        """End the pass, and close the file that is open."""
        self.parts.close()

    @property
    def is_finished(self) -> bool:
        """Whether every row has been yielded."""
        return self._n_finished == len(self.sections)

    def estimate_rows(self) -> tuple[int, bool]:
        """The number of rows in all files, from those opened so far, and whether it is exact."""
        readers = [section.reader for section in self.sections]
        opened = readers[: len(self.rows_read)]
        n_rows = sum(self.rows_read[: self._n_finished])
        is_exact = len(opened) == len(readers)
        if self._n_finished < len(opened):
            n_rows += max(opened[-1].schema.n_rows, self.rows_read[-1])
            is_exact &= opened[-1].schema.is_exact
        return round(n_rows / _share_of_bytes(opened, readers)), is_exact

    def _parts(self) -> Generator[Part, None, None]:
        """Yield each section's batches, with their columns named as in the earlier files."""
        for reader, _, rows in self.sections:
            self.rows_read.append(0)
            decimal = reader.options.decimal or reader.schema.decimal
            with closing(reader.batches(rows, self.log)) as batches:
                for batch in batches:
                    start = self.rows_read[-1] + (rows.start if rows else 0)
                    self.rows_read[-1] += len(batch)
                    batch = _decoded(self._renamed(batch))
                    yield Part(reader, start, batch, decimal, reader.schema.usual_decimals)
            self._n_finished += 1
            if not self.rows_read[-1]:
                self.log.notice(reader.file, "it has no rows.")

    def _renamed(self, batch: pa.Table) -> pa.Table:
        """A batch whose columns are spelt as they first were. New names are added to `names`."""
        names = batch.column_names
        matched = match_names(names, self.names)
        renamed = [matched.get(name, name) for name in names]
        self.names.update(dict.fromkeys(renamed))
        return batch if renamed == names else batch.rename_columns(renamed)


def _decoded(batch: pa.Table) -> pa.Table:
    """A batch with its dictionaries and string views decoded, so that its size can be measured."""
    for place, kind in enumerate(batch.schema.types):
        if pa.types.is_dictionary(kind) or pa.types.is_string_view(kind):
            batch = batch.set_column(place, batch.field(place).name, values.plain(batch[place]))
    return batch


class FirstLook:
    """The input's files, its first rows, and a `sample` that was quick to get.

    A small input is read whole. Of a larger one, the sample has rows from a few places, and
    ingest gathers a fair one as it reads.
    """

    def __init__(
        self,
        inputs: Sequence[str],
        rules: LayoutRules,
        opened: tuple[list[AnyReader], list[str]] | None = None,
    ) -> None:
        """Find the files, unless they are `opened` already, and read a sample."""
        self.rules = rules
        self.readers, self.notices = opened or _readers_for(inputs, rules)
        with closing(Reading(whole_files(self.readers))) as reading:
            read = _next_parts(reading, sampling.SAMPLE_BYTES, FIRST_ROWS)
            if not read:
                names = listed(reader.file.name for reader in self.readers)
                raise InputError(f"There are no rows of data in {names}.")
            self._parts = _first_rows(read)
            self.schema = read[0].reader.schema  # of the first file that has rows
            self.n_rows, self.exact = reading.estimate_rows()
            if self._is_small() and not self._is_uniform():
                with suppress(InputError):  # reading meets the fault in its turn
                    read += _next_parts(reading, _MOST_HELD_BYTES)
                    self.n_rows, self.exact = reading.estimate_rows()
        self.excluded = list(reading.log.excluded)
        if reading.is_finished:
            self.drawn = Sampler.sample_of_all(read)
        else:
            self.drawn = self._spread_sample(read, reading)
        self.sample = self.drawn.columns
        self.held_bytes = _held_bytes(self.readers)

    @property
    def versions(self) -> dict[str, int]:
        """The version of each Delta table among the input, by its name."""
        read = (reader.file for reader in self.readers)
        return {file.name: file.version for file in read if file.version is not None}

    @cached_property
    def layout(self) -> Layout:
        """The columns' roles, by this look's sample."""
        return self.layout_for(self.drawn)

    def layout_for(self, sample: Sample) -> Layout:
        """The columns' roles, given this or a later sample."""
        schema = replace(self.schema, n_rows=sample.n_rows)
        with advising_on_encoding(schema):
            layout = self.rules.layout(sample.columns, self.excluded, schema)
        lacked = dict.fromkeys(sample.lacked, "missing from most files")
        return replace(layout, left_out={n: lacked.get(n, w) for n, w in layout.left_out.items()})

    def fair_sample_size(self) -> tuple[int, float]:
        """The rows of a fair sample, and the share of all rows that reading must draw for it."""
        row_bytes = sum(column.nbytes / len(column) for column in self.sample.values())
        row_bytes = max(row_bytes, self.non_feature_bytes / self.n_rows, 1)
        fitting = 1 << max(int(sampling.SAMPLE_BYTES / row_bytes), 1).bit_length() - 1
        n_rows = min(fitting, sampling.SAMPLE_ROWS)
        return n_rows, min(_SPARE * n_rows / self.n_rows, 1.0)

    def _is_small(self) -> bool:
        """Whether all of the input is quick to read."""
        n_bytes = sum(reader.file.size for reader in self.readers)
        return len(self.readers) <= _SMALL_FILES and 0 < n_bytes <= SMALL_BYTES

    def _is_uniform(self) -> bool:
        """Whether any rows show the columns as well as all do, as in an array or in documents."""
        is_array = all(map(values.is_list, self._parts[0].rows.schema.types))
        return self.schema.is_documents or (is_array and not self.schema.is_nested)

    def _spread_sample(self, read: list[Part], reading: Reading) -> Sample:
        """A sample of the rows that were `read`, and of some from each of a few later places."""
        sampler = Sampler()
        file_of = {reader: file for file, reader in enumerate(self.readers)}
        each = sampling.SAMPLE_ROWS // _PLACES
        for part in read:
            sampler.add(part.slice(0, each), file_of[part.reader])
        last = read[-1]
        reached = file_of[last.reader], last.start + len(last.rows)
        for section in [] if self._is_uniform() else _later_places(self.readers, reached):
            with suppress(InputError), closing(Reading([section], [*reading.names])) as there:
                if first := next(there.parts, None):
                    sampler.add(first.slice(0, each), section.file)
                    reading.names |= there.names
                    self.excluded += [n for n in there.log.excluded if n not in self.excluded]
        sample = sampler.sample(sampling.SAMPLE_ROWS)
        return replace(sample, n_rows=self.n_rows, is_fair=self._is_uniform())

    def fitting_rows(self, layout: Layout) -> int:
        """The most rows of a block, to judge by the non-feature bytes of these first ones."""
        size = sizes.BlockSize(layout)
        for part in self.parts(layout):
            size.add(part.rows)
        return size.fitting_rows

    @cached_property
    def non_feature_bytes(self) -> int:
        """Estimate what all rows take beside their dense features, by the sample and the files."""
        dense = frozenset() if self.layout.sparse else self.layout.numeric
        fixed = 0.0
        variable = 0.0
        is_all_fixed = True
        for name, column in self.sample.items():
            if name in dense:
                continue
            n_bytes = self.n_rows * column.nbytes / len(column)
            if pa.types.is_primitive(column.type) and column.null_count < len(column):
                fixed += n_bytes
            else:
                variable += n_bytes
                is_all_fixed = False
        if not is_all_fixed:
            variable = max(variable, _variable_length_bytes(self.readers, dense))
        return round(fixed + variable)

    def parts(self, layout: Layout) -> list[Part]:
        """The first rows, as parts with all the columns that a layout needs."""
        return [fitted_to(layout, part, self.schema, ReadLog()) for part in self._parts]


def _next_parts(reading: Reading, n_bytes: int, n_rows: float = math.inf) -> list[Part]:
    """A reading's next parts, until they have so many bytes or rows."""
    parts = []
    for part in reading.parts:
        parts.append(part)
        n_bytes -= part.rows.nbytes
        n_rows -= len(part.rows)
        if n_bytes <= 0 or n_rows <= 0:
            break
    return parts


def _first_rows(parts: list[Part]) -> list[Part]:
    """The `FIRST_ROWS` of some parts, of which only the last goes beyond those."""
    n_before = sum(len(part.rows) for part in parts[:-1])
    return [*parts[:-1], parts[-1].slice(0, FIRST_ROWS - n_before)]


def _later_places(readers: list[AnyReader], reached: tuple[int, int]) -> list[Section]:
    """Sections that start at even steps through the input's bytes, as nearly as formats can seek.

    None starts before the file and the row that reading has `reached`.
    """
    ends = list(accumulate(reader.file.size + 1 for reader in readers))
    slow = {type(one) for one in readers if one.is_inspected and one.schema.held_bytes}
    found: dict[tuple[int, int], Section] = {}
    for step in range(1, _PLACES + 1):
        at = (ends[-1] - 1) * step // _PLACES
        file = bisect_right(ends, at)
        reader = readers[file]
        rows = None
        if bounds := boundaries_of(reader):
            row = int(bounds[-1] * (1 - (ends[file] - at) / (reader.file.size + 1)))
            after = min(bisect_right(bounds, row), len(bounds) - 1)
            rows = range(bounds[after - 1], bounds[after])
        start = file, rows.start if rows else 0
        if start >= reached and type(reader) not in slow:
            found[start] = Section(reader, file, rows)
    return list(found.values())


def _readers_for(inputs: Sequence[str], rules: LayoutRules) -> tuple[list[AnyReader], list[str]]:
    """The input's readers and notices about its files. A stored run's columns steer the readers."""
    options = rules.options
    like = rules.like
    if like is None:
        return open_readers(inputs, options)
    if like.basis or like.sparse:  # of several matrices, the one that was fitted
        options = options.model_copy(update={"columns": [f.name for f in like.features]})
    # The text bears on the encoding. Naming the columns spares those that resemble an excluded one.
    options = options.model_copy(update={"text": like.text, "describe": like.needed})
    return open_readers(inputs, options, like.text if like.by_words else None)


def _share_of_bytes(some: list[AnyReader], readers: list[AnyReader]) -> float:
    """The share of all files' bytes that some of them have. An empty file counts as one byte."""
    return sum(one.file.size + 1 for one in some) / sum(one.file.size + 1 for one in readers)


def _variable_length_bytes(readers: list[AnyReader], features: frozenset[str]) -> float:
    """Estimate the bytes of all files' text and lists from a few files of different sizes."""
    measured = evenly_spaced(sorted(readers, key=lambda one: one.file.size), _MEASURED_FILES)
    n_bytes = 0
    for reader in measured:
        with suppress(InputError), reader.explained():  # reading meets the fault in its turn
            n_bytes += reader.variable_length_bytes(features)
    return n_bytes / _share_of_bytes(measured, readers)


def _held_bytes(readers: list[AnyReader]) -> int:
    """The most that a reader holds, judging the files that are not inspected by their sizes."""
    holding = [reader for reader in readers if reader.is_inspected and reader.schema.held_bytes]
    if not holding:
        return 0
    ratio = max(reader.schema.held_bytes / max(reader.file.size, 1) for reader in holding)
    formats = set(map(type, holding))
    return round(ratio * max(one.file.size for one in readers if type(one) in formats))


def fitted_to(layout: Layout, part: Part, first: FileSchema, log: ReadLog) -> Part:
    """A part with all of a layout's columns. Refuses one that does not go with the `first` file."""
    reader = part.reader
    schema = reader.schema
    rows = part.rows
    if schema.sparse_width != first.sparse_width:
        raise reader.error(f"its rows are not of the width and kind of {first.name}'s.")
    is_other = schema.basis and layout.basis and schema.basis != layout.basis
    if is_other and (notice := reader.other_basis_notice(layout.basis or "")):
        log.notice(reader.file, notice)
    present = set(rows.column_names)
    lacking = [name for name in dict.fromkeys(layout.needed) if name not in present]
    optional = {name for name, _, width in layout.features if not width and not layout.chosen}
    required = [name for name in lacking if name not in optional]
    if required and schema.fixed_columns:
        error = reader.error(
            f"it lacks {listed(map(repr, required))}, which other files have. "
            "Add it there, or leave it out everywhere with --exclude."
        )
        raise with_encoding_advice(error, first)
    if lacking:
        empty = [pa.nulls(len(rows))] * len(lacking)
        rows = pa.table([*rows.columns, *empty], [*rows.column_names, *lacking])
    if (row := sizes.overlong_row(rows, layout)) is not None:
        raise reader.error(
            f"it takes over {sizes.MOST_NON_FEATURE_BYTES:,} bytes, the limit for a row. "
            "Shorten it, or leave its longest column out with --exclude.",
            reader.where(part.start + row),
        )
    return part._replace(rows=rows)
