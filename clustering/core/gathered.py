"""Collect a few rows from each block of a pass."""

from dataclasses import dataclass

import numpy as np

from swarmcluster.clustering.kernels.jit import Array

# Each array that a task returns costs kilobytes in Dask, and copying this much costs no more.
_SMALL_BYTES = 2**16


@dataclass(frozen=True)
class Gathered:
    """Rows in order, which `+` joins. Small parts are merged, so that there are never many."""

    parts: list[Array]

    @classmethod
    def of(cls, rows: Array) -> "Gathered":
        """Start a collection with one block's rows."""
        return cls([rows])

    def __add__(self, other: "Gathered") -> "Gathered":
        """These rows followed by the other's, with the adjoining parts merged if small."""
        last = self.parts[-1]
        first = other.parts[0]
        is_small = last.nbytes + first.nbytes <= _SMALL_BYTES
        middle = [np.concatenate([last, first])] if is_small else [last, first]
        return Gathered(self.parts[:-1] + middle + other.parts[1:])

    def whole(self) -> Array:
        """All the collected rows as one array."""
        return np.concatenate(self.parts)
