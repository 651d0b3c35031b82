"""All input files as one stream of rows, with their columns matched by name."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress

import pyarrow as pa

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.decoding import advising_on_encoding, with_encoding_advice
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.reader import AnyReader, ReadLog, evenly_spaced
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table import sizes
from swarmcluster.storage.table.layout import Layout, LayoutRules
from swarmcluster.storage.table.portions import Section, whole_files
from swarmcluster.storage.table.writer import Part
from swarmcluster.storage.wording import listed

SAMPLE_ROWS = 4096
"""Columns are judged by so many rows, or by fewer if they take more than `_SAMPLE_BYTES`."""

_SAMPLE_BYTES = 2**24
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
    """The input's files, and its first rows as a `sample` of each column."""

    def __init__(
        self,
        inputs: Sequence[str],
        rules: LayoutRules,
        opened: tuple[list[AnyReader], list[str]] | None = None,
    ) -> None:
        """Find the files, unless they are `opened` already, and read their first rows."""
        self.rules = rules
        self.readers, self.notices = opened or _readers_for(inputs, rules)
        self._parts: list[Part] = []
        n_rows = 0
        size = 0
        with closing(Reading(whole_files(self.readers))) as reading:
            for part in reading.parts:
                self._parts.append(part.slice(0, SAMPLE_ROWS - n_rows))
                n_rows += len(part.rows)
                size += part.rows.nbytes
                if n_rows >= SAMPLE_ROWS or size >= _SAMPLE_BYTES:
                    break
            self.n_rows, self.exact = reading.estimate_rows()
        if not self._parts:
            names = listed(reader.file.name for reader in self.readers)
            raise InputError(f"There are no rows of data in {names}.")
        self.schema = self._parts[0].reader.schema  # of the first file that has rows
        self.held_bytes = _held_bytes(self.readers)
        self.excluded = list(reading.log.excluded)
        pieces: dict[str, list[pa.Array]] = {name: [] for name in reading.names}
        for part in self._parts:
            for name, column in zip(part.rows.column_names, part.rows.columns, strict=True):
                pieces[name].append(values.plain(column))
        self.sample = {name: values.joined(held) for name, held in pieces.items()}

    def layout(self, sample: dict[str, pa.Array]) -> Layout:
        """The columns' roles, given this or a fuller sample."""
        with advising_on_encoding(self.schema):
            return self.rules.layout(sample, self.excluded, self.schema)

    def fitting_rows(self, layout: Layout) -> int:
        """The most rows of a block, to judge by the non-feature bytes of these first ones."""
        size = sizes.BlockSize(layout)
        for part in self.parts(layout):
            size.add(part.rows)
        return size.fitting_rows

    def non_feature_bytes(self, layout: Layout) -> int:
        """Estimate what all rows take beside their dense features, from these and the files."""
        dense = frozenset() if layout.sparse else layout.numeric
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
        """The sample's rows, as parts with all the columns that a layout needs."""
        return [fitted_to(layout, part, self.schema, ReadLog()) for part in self._parts]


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
