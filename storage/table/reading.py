"""All input files as one stream of rows, with their columns matched by name."""

from collections.abc import Generator, Iterator, Sequence
from itertools import chain

import pyarrow as pa

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.table.layout import Layout, match_names
from swarmcluster.storage.table.writer import Part
from swarmcluster.storage.wording import listed

SAMPLE_ROWS = 4096
"""Columns are judged by so many rows, or by fewer if they take more than `_SAMPLE_BYTES`."""

_SAMPLE_BYTES = 2**25
_MOST_BLOCK_BYTES = 2 * 10**9  # Arrow's text has 32-bit offsets
_MOST_NOTICES = 8


class Reading:
    """One pass over the input. Making it reads the first rows, as `sample`."""

    def __init__(self, inputs: Sequence[str], options: InputOptions, like: Layout | None) -> None:
        if like and like.basis:  # a file with several matrices must give the one that was fitted
            options = options.model_copy(update={"columns": [f.name for f in like.features]})
        self.readers, self._notices = open_readers(inputs, options)
        self.rows_read: list[int] = []  # for each file that has been opened
        self._names: dict[str, None] = {}
        self._rest = self._parts()
        self._first: list[Part] = []
        n_rows = size = 0
        while n_rows < SAMPLE_ROWS and size < _SAMPLE_BYTES and (part := next(self._rest, None)):
            self._first.append(part)
            n_rows, size = n_rows + len(part.rows), size + part.rows.nbytes
        if not self._first:
            names = listed(reader.file.name for reader in self.readers)
            raise InputError(f"There are no rows of data in {names}.")
        self.first = self._first[0].reader
        self.sample = self._sample()

    def close(self) -> None:
        self._rest.close()

    def estimate_rows(self) -> tuple[int, bool]:
        """The number of rows in all files, from those opened so far, and whether it is exact."""
        opened = self.readers[: len(self.rows_read)]
        n_rows = sum(max(s.n_rows, n) for s, n in zip(opened, self.rows_read, strict=True))
        share = sum(s.file.size + 1 for s in opened) / sum(s.file.size + 1 for s in self.readers)
        return round(n_rows / share), share == 1 and all(reader.exact for reader in opened)

    def notices(self) -> list[str]:
        """The readers' notices, cut short since a thousand files may each have the same one."""
        said = [notice for reader in self.readers for notice in reader.notices]
        more = [f"{len(said) - _MOST_NOTICES:,} more notices about files are not shown."]
        return self._notices + said[:_MOST_NOTICES] + more * (len(said) > _MOST_NOTICES)

    def sampled_parts(self, layout: Layout) -> list[Part]:
        """The sample's rows, as parts with all the columns that a layout needs."""
        parts, wanted = [], SAMPLE_ROWS
        for part in self._first:
            parts.append(self._with_needed_columns(part._replace(rows=part.rows[:wanted]), layout))
            wanted -= len(part.rows)
        return parts

    def blocks(self, layout: Layout, block_rows: int) -> Iterator[tuple[list[Part], int]]:
        """All rows in blocks of one length, whatever files they come from, and each one's bytes."""
        block: list[Part] = []
        room, size, first, self._first = block_rows, 1, iter(self._first), []
        for part in chain(first, self._rest):
            reader, start, rows = self._with_needed_columns(part, layout)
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
                matched = match_names(names, self._names)
                if (renamed := [matched.get(name, name) for name in names]) != names:
                    batch = batch.rename_columns(renamed)
                self._names.update(dict.fromkeys(renamed))
                self.rows_read[-1] += len(batch)
                yield Part(reader, self.rows_read[-1] - len(batch), batch)
            if not self.rows_read[-1]:
                reader.notice("it has no rows.")

    def _sample(self) -> dict[str, pa.Array]:
        pieces: dict[str, list[pa.Array]] = {name: [] for name in self._names}
        wanted = SAMPLE_ROWS
        for part in self._first:
            rows, wanted = part.rows[:wanted], wanted - len(part.rows)
            for name, column in zip(rows.column_names, rows.columns, strict=True):
                pieces[name].append(values.plain(column))
        return {name: values.joined(held) for name, held in pieces.items()}

    def _with_needed_columns(self, part: Part, layout: Layout) -> Part:
        reader, rows = part.reader, part.rows
        if reader.sparse_width != self.first.sparse_width:
            raise reader.error(
                f"its rows are not of the width and kind of {self.first.file.name}'s."
            )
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
