"""All input files as one stream of rows, with their columns matched by name."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

import pyarrow as pa

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.reader import Reader
from swarmcluster.storage.table.layout import Layout, choose_layout
from swarmcluster.storage.table.writer import Part
from swarmcluster.storage.wording import listed

SAMPLE_ROWS = 4096
"""Columns are judged by so many rows, or by fewer if they take more than `_SAMPLE_BYTES`."""

_SAMPLE_BYTES = 2**25
_MOST_BLOCK_BYTES = 2 * 10**9  # Arrow's text has 32-bit offsets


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
        self, layout: Layout, first: Reader, block_rows: int, room: int
    ) -> Iterator[tuple[list[Part], int]]:
        """All rows in blocks of one length, but for the first, of `room`; and each one's bytes."""
        block: list[Part] = []
        size = 1
        for part in self.parts:
            reader, start, rows = _with_needed_columns(part, layout, first)
            row_bytes = rows.get_total_buffer_size() // len(rows)
            while taken := min(room, len(rows)):
                block.append(Part(reader, start, rows.slice(0, taken)))
                start, rows, room = start + taken, rows.slice(taken), room - taken
                if (size := size + taken * row_bytes) > _MOST_BLOCK_BYTES:
                    raise reader.error(
                        f"{block_rows - room:,} consecutive rows take over 2 GB, the limit. "
                        "Shorten the longest column, or save the file without it."
                    )
                if not room:
                    yield block, size
                    block, room, size = [], block_rows, 1
        if block:
            yield block, size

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
                yield Part(reader, skipped + self.rows_read[-1] - len(batch), batch)
            if not self.rows_read[-1]:
                reader.notice("it has no rows.")


class FirstLook:
    """The input's files, and its first rows as a `sample` of each column."""

    def __init__(self, inputs: Sequence[str], options: InputOptions, like: Layout | None) -> None:
        self._options, self._like = options, like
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
        pieces: dict[str, list[pa.Array]] = {name: [] for name in reading.names}
        for _, _, rows in self._parts:
            for name, column in zip(rows.column_names, rows.columns, strict=True):
                pieces[name].append(values.plain(column))
        self.sample = {name: values.joined(held) for name, held in pieces.items()}

    def layout(self, sample: dict[str, pa.Array]) -> Layout:
        """The columns' roles, given this or a fuller sample."""
        excluded = dict.fromkeys(name for reader in self.readers for name in reader.excluded)
        return choose_layout(sample, [*excluded], self.first, self._options, self._like)

    def parts(self, layout: Layout) -> list[Part]:
        """The sample's rows, as parts with all the columns that a layout needs."""
        return [_with_needed_columns(part, layout, self.first) for part in self._parts]


def _with_needed_columns(part: Part, layout: Layout, first: Reader) -> Part:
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
    return part._replace(rows=rows)
