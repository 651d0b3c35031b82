"""All input files as one stream of rows, with their columns matched by name."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress

import pyarrow as pa

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.reader import Reader, spread
from swarmcluster.storage.table import sizes
from swarmcluster.storage.table.layout import Layout, LayoutRules
from swarmcluster.storage.table.writer import Part
from swarmcluster.storage.wording import listed

SAMPLE_ROWS = 4096
"""Columns are judged by so many rows, or by fewer if they take more than `_SAMPLE_BYTES`."""

_SAMPLE_BYTES = 2**24
_MEASURED_FILES = 8


class Reading:
    """One pass over some readers' rows. `names` are the columns that earlier files have."""

    def __init__(self, readers: list[Reader], names: Sequence[str] = ()) -> None:
        self.readers, self.names = readers, dict.fromkeys(names)
        self.rows_read: list[int] = []  # for each file that has been opened
        self.parts = self._parts()

    def close(self) -> None:
        self.parts.close()

    def estimate_rows(self) -> tuple[int, bool]:
        """The number of rows in all files, from those opened so far, and whether it is exact."""
        opened = self.readers[: len(self.rows_read)]
        n_rows = sum(max(s.n_rows, n) for s, n in zip(opened, self.rows_read, strict=True))
        share = sum(s.file.size + 1 for s in opened) / sum(s.file.size + 1 for s in self.readers)
        return round(n_rows / share), share == 1 and all(reader.exact for reader in opened)

    def blocks(
        self, layout: Layout, first: Reader, block_rows: int, room: int, *, may_shorten: bool
    ) -> Iterator[list[Part]]:
        """All rows in blocks of one length, but for the first, of `room`."""
        block: list[Part] = []
        n_rows = load = 0
        for part in self.parts:
            reader, start, rows = _fitted_to(layout, part, first)
            while taken := min(room, len(rows)):
                block.append(Part(reader, start, rows.slice(0, taken)))
                start, rows, room = start + taken, rows.slice(taken), room - taken
                if may_shorten:
                    n_rows, load = n_rows + taken, load + sizes.load_of(block[-1].rows, layout)
                    sizes.check_load(n_rows, load)
                if not room:
                    yield block
                    block, room, n_rows, load = [], block_rows, 0, 0
        if block:
            yield block

    def _parts(self) -> Generator[Part, None, None]:
        for reader in self.readers:
            self.rows_read.append(0)
            for batch in reader.batches():
                names = batch.column_names
                matched = match_names(names, self.names)
                if (renamed := [matched.get(name, name) for name in names]) != names:
                    batch = batch.rename_columns(renamed)
                self.names.update(dict.fromkeys(renamed))
                self.rows_read[-1] += len(batch)
                skipped = reader.rows.start if reader.rows else 0
                yield Part(reader, skipped + self.rows_read[-1] - len(batch), _spelt_out(batch))
            if not self.rows_read[-1]:
                reader.notice("it has no rows.")


def _spelt_out(batch: pa.Table) -> pa.Table:
    """Without the columns whose rows share their bytes, which would hide what those take."""
    for place, kind in enumerate(batch.schema.types):
        if pa.types.is_dictionary(kind) or pa.types.is_string_view(kind):
            batch = batch.set_column(place, batch.field(place).name, values.plain(batch[place]))
    return batch


class FirstLook:
    """The input's files, and its first rows as a `sample` of each column."""

    def __init__(self, inputs: Sequence[str], rules: LayoutRules) -> None:
        self.rules = rules
        options, like = rules.options, rules.like
        if like and (like.basis or like.sparse):  # of several matrices, the one that was fitted
            options = options.model_copy(update={"columns": [f.name for f in like.features]})
        text = like.text if like and like.by_words else None
        self.readers, self.notices = open_readers(inputs, options, text)
        self._parts: list[Part] = []
        n_rows = size = 0
        with closing(Reading(self.readers)) as reading:
            for part in reading.parts:
                self._parts.append(part._replace(rows=part.rows[: SAMPLE_ROWS - n_rows]))
                n_rows, size = n_rows + len(part.rows), size + part.rows.nbytes
                if n_rows >= SAMPLE_ROWS or size >= _SAMPLE_BYTES:
                    break
            self.n_rows, self.exact = reading.estimate_rows()
        if not self._parts:
            names = listed(reader.file.name for reader in self.readers)
            raise InputError(f"There are no rows of data in {names}.")
        self.first = self._parts[0].reader
        self.held_bytes = _held_bytes(self.readers)
        pieces: dict[str, list[pa.Array]] = {name: [] for name in reading.names}
        for _, _, rows in self._parts:
            for name, column in zip(rows.column_names, rows.columns, strict=True):
                pieces[name].append(values.plain(column))
        self.sample = {name: values.joined(held) for name, held in pieces.items()}

    def layout(self, sample: dict[str, pa.Array]) -> Layout:
        """The columns' roles, given this or a fuller sample."""
        excluded = dict.fromkeys(name for reader in self.readers for name in reader.excluded)
        return self.rules.layout(sample, [*excluded], self.first.schema)

    def fitting_rows(self, layout: Layout) -> int:
        """The rows of a block, as far as the load of these first ones bounds them."""
        parts = [part.rows for part in self.parts(layout)]
        load = sum(sizes.load_of(rows, layout) for rows in parts)
        return sizes.fitting_rows(sum(map(len, parts)), load)

    def load_bytes(self, layout: Layout) -> int:
        """What all rows take beside their dense features, by these and by what files tell."""
        dense = frozenset() if layout.sparse else layout.numeric
        kept = [column for name, column in self.sample.items() if name not in dense]
        uneven = [c for c in kept if not (pa.types.is_primitive(c.type) and c.null_count < len(c))]
        uneven_bytes: float
        even_bytes, uneven_bytes = (
            self.n_rows * sum(one.nbytes / len(one) for one in some) for some in (kept, uneven)
        )
        even_bytes -= uneven_bytes
        if uneven:
            measured = spread(sorted(self.readers, key=lambda one: one.file.size), _MEASURED_FILES)
            told = 0
            for reader in measured:
                with suppress(InputError), reader.explained():  # reading meets it, in its turn
                    told += reader.anew().uneven_bytes(dense)
            share = sum(r.file.size + 1 for r in measured) / sum(
                r.file.size + 1 for r in self.readers
            )
            uneven_bytes = max(uneven_bytes, told / share)
        return round(even_bytes + uneven_bytes)

    def parts(self, layout: Layout) -> list[Part]:
        """The sample's rows, as parts with all the columns that a layout needs."""
        return [_fitted_to(layout, part, self.first) for part in self._parts]


def _held_bytes(readers: list[Reader]) -> int:
    """The most that a reader holds, judging the files that are not opened by their sizes."""
    ratio = max(reader.held_bytes / max(reader.file.size, 1) for reader in readers)
    kinds = {type(reader) for reader in readers if reader.held_bytes}
    return round(ratio * max((one.file.size for one in readers if type(one) in kinds), default=0))


def _fitted_to(layout: Layout, part: Part, first: Reader) -> Part:
    """A part with all of a layout's columns. Refuses one that does not go with it."""
    reader, rows = part.reader, part.rows
    if reader.sparse_width != first.sparse_width:
        raise reader.error(f"its rows are not of the width and kind of {first.file.name}'s.")
    if reader.basis and layout.basis and reader.basis != layout.basis:
        reader.on_other_basis()
    present = set(rows.column_names)
    lacking = [name for name in dict.fromkeys(layout.needed) if name not in present]
    required = [name for name in lacking if layout.chosen or name not in layout.categories]
    if required and reader.fixed_columns:
        raise reader.error(
            f"it lacks {listed(map(repr, required))}, which other files have. "
            "Add it there, or leave it out everywhere with --exclude."
        )
    if lacking:
        empty = [pa.nulls(len(rows))] * len(lacking)
        rows = pa.table([*rows.columns, *empty], [*rows.column_names, *lacking])
    if (row := sizes.overlong_row(rows, layout)) is not None:
        raise reader.error(
            f"it takes over {sizes.MOST_LOAD:,} bytes, the limit for a row. "
            "Shorten it, or leave its longest column out with --exclude.",
            reader.where(part.start + row),
        )
    return part._replace(rows=rows)
