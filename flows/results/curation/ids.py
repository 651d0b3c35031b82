"""Go from rows' IDs to their positions and back, and name the rows of a result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.export import free_name
from swarmcluster.storage.readers import values
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed


@dataclass(frozen=True)
class Ids:
    """A table's IDs, as a reader of strings for each block. Without any, rows are numbered."""

    table: Table
    blocks: Sequence[Callable[[], pa.Array]]

    @classmethod
    def of(cls, table: Table) -> Self:
        """The IDs as the run stores them."""
        starts = table.starts if table.layout.id else []
        return cls(table, [partial(_stored, table, start) for start in starts])

    def mapped(self, path: str) -> Self:
        """Copy the IDs to a local file, from which they are read without being decoded."""
        with pa.ipc.new_file(path, pa.schema({"id": pa.string()})) as writer:
            for block in self.blocks:
                writer.write_batch(pa.record_batch({"id": block()}))
        return replace(self, blocks=[partial(_mapped, path, i) for i in range(len(self.blocks))])

    def positions(self, given: Iterable[Any]) -> Array:
        """The first row with each of some IDs. Raises InputError for those that none has."""
        texts = [str(one) for one in given]
        wanted = pa.array(texts, pa.string())
        found = np.full(len(texts), -1)
        if not self.blocks:
            known = [one.isdecimal() and int(one) < self.table.n_rows for one in texts]
            found[known] = [int(one) for one in wanted.filter(known).to_pylist()]
        for start, block in zip(self.table.starts, self.blocks, strict=False):
            at = pc.indices_nonzero(pc.is_in(ids := block(), wanted))
            if len(at):
                places = pc.index_in(wanted, ids.take(at)).fill_null(-1).to_numpy()
                is_new = (places >= 0) & (found < 0)
                found[is_new] = start + at.to_numpy()[places[is_new]].astype(np.int64)
        if unknown := [repr(texts[i]) for i in np.flatnonzero(found < 0)]:
            how = f"Its rows are numbered from 0 to {self.table.n_rows - 1:,}"
            if self.blocks:
                how = f"Its IDs are in the column {self.table.id_name!r}"
            raise InputError(f"The run has no row {listed(unknown)}. {how}.")
        return found

    def take(self, positions: Array) -> pa.Array:
        """The IDs of some rows, of the type that the input had."""
        if not self.blocks:
            return pa.array(positions, pa.int64())
        order = np.argsort(positions, kind="stable")
        numbers, within = np.divmod(positions[order], self.table.block_rows)
        needed, firsts = np.unique(numbers, return_index=True)
        pairs = zip(needed, np.split(within, firsts[1:]), strict=False)
        parts = [pa.array([], pa.string()), *(self.blocks[b]().take(at) for b, at in pairs)]
        ids = pa.concat_arrays(parts).take(np.argsort(order))
        return values.as_type(ids, self.table.schema.field(self.table.id_name).type)


@dataclass(frozen=True)
class Lines:
    """The form of a result about a run's rows: their IDs, some results, and input `columns`."""

    ids: Ids
    before: Sequence[str]  # the names of the results that stand before the ID
    after: Sequence[str]
    columns: Sequence[str]

    @property
    def names(self) -> list[str]:
        """The headings. That of an input column gives way to a result's."""
        taken = {*self.before, *self.after}
        first, *carried = (free_name(one, taken) for one in [self.ids.table.id_name, *self.columns])
        return [*self.before, first, *self.after, *carried]

    def of(self, positions: Array, **results: Any) -> pa.Table:
        """A line for each of these rows."""
        carried = self.ids.table.take(positions, self.columns).columns if self.columns else []
        before, after = ([results[name] for name in one] for one in (self.before, self.after))
        return pa.table([*before, self.ids.take(positions), *after, *carried], self.names)


def _stored(table: Table, start: int) -> pa.Array:
    """Read one block of a table's IDs."""
    assert table.ids is not None
    return pa.array(table.ids[start : start + table.block_rows], pa.string())


def _mapped(path: str, block: int) -> pa.Array:
    """Map one block of IDs from a local file."""
    return pa.ipc.open_file(pa.memory_map(path)).get_batch(block).column(0)
