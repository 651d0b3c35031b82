"""A run's rows as they were clustered, as an array that is read by slice and as a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.tasks import in_this_thread
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.preparation.vectors import prepared_in
from swarmcluster.flows.results.stored_run import StoredRun

VECTOR = "vector"
"""The heading of the vectors in an export."""


class Vectors:
    """The rows as they were clustered, made from the run's table when they are indexed.

    A row that was set aside is all NaN. They are float64 if a column lies too far from zero for
    float32.
    """

    ndim = 2

    def __init__(self, run: StoredRun) -> None:
        """Load the run's transform, and none of its rows."""
        self._run = run
        self._transform = load_transform(run.transform)
        self.shape = run.table.n_rows, self._transform.width
        self.dtype = np.dtype(np.float64 if self._transform.offset.any() else np.float32)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it as its run."""
        return Vectors, (self._run,)

    def __repr__(self) -> str:
        """Its shape and type."""
        return f"<Vectors: {self.shape[0]:,} rows of {self.shape[1]:,} {self.dtype}>"

    def __len__(self) -> int:
        """The number of rows."""
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Read all rows."""
        return np.asarray(self[:], dtype)

    def __iter__(self) -> Iterator[Array]:
        """Yield the rows, reading a block at a time."""
        for block in self.blocks():
            yield from block

    def __getitem__(self, key: Any) -> Array:
        """Read rows by a slice, a position, positions or a mask, and then perhaps some columns."""
        rows, *columns = key if isinstance(key, tuple) else (key,)
        if isinstance(rows, slice):
            return self._rows_at(np.arange(*rows.indices(len(self))))[:, *columns]
        positions = self._positions(np.asarray(rows))
        distinct, places = np.unique(positions, return_inverse=True)
        return self._rows_at(distinct)[places.reshape(positions.shape), *columns]

    def blocks(self) -> Iterator[Array]:
        """Yield the rows of each block of the run's table."""
        table = self._run.table
        return (self[start : start + table.block_rows] for start in table.starts)

    def _positions(self, rows: Array) -> Array:
        """The positions from 0 that a mask or some integers stand for. Raises IndexError."""
        if rows.dtype == bool and rows.shape == (len(self),):
            return np.flatnonzero(rows)
        is_whole = rows.dtype.kind in "iu" or not rows.size
        if not is_whole or ((rows < -len(self)) | (rows >= len(self))).any():
            raise IndexError(f"Give a slice, a mask or positions among the {len(self):,} rows.")
        return np.asarray(rows.astype(np.int64) % len(self))

    def _rows_at(self, positions: Array) -> Array:
        """The rows at distinct positions, which rise or fall."""
        table, labels = self._run.table, self._run.outputs["labels"]
        made = np.full((len(positions), self.shape[1]), np.nan, self.dtype)
        rising = np.argsort(positions, kind="stable")
        numbers, firsts = np.unique(positions[rising] // table.block_rows, return_index=True)
        for number, places in zip(numbers.tolist(), np.split(rising, firsts[1:]), strict=False):
            start = table.starts[number]
            is_kept = labels[start : start + table.block_rows] != SET_ASIDE
            if len(kept := places[is_kept[positions[places] - start]]):
                x = in_this_thread(prepared_in, table, self._transform, positions[kept])
                made[kept] = x + self._transform.offset.astype(self.dtype)
        return made


def as_lists(x: Array) -> pa.Array:
    """Rows as an Arrow column of lists, with null for a row of NaN."""
    is_null = np.isnan(x[:, 0])
    offsets = np.append(0, np.cumsum(~is_null)) * x.shape[1]
    values = pa.array(x[~is_null].ravel())
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values, mask=pa.array(is_null))
