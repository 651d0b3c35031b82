"""Collect a few rows from each block of a pass."""

from dataclasses import dataclass
from typing import Any

from swarmcluster.clustering.core.passes import stack
from swarmcluster.clustering.kernels.jit import Array

# Each array that a task returns costs kilobytes in Dask, and copying this much costs no more.
_SMALL_BYTES = 2**16


@dataclass(frozen=True)
class Gathered:
    """Dense or CSR rows in order, which `+` joins. Small parts are merged, so there are few."""

    parts: list[Array]

    @classmethod
    def of(cls, rows: Array) -> "Gathered":
        """Start a collection with one block's rows."""
        return cls([rows])

    def __add__(self, other: "Gathered") -> "Gathered":
        """These rows followed by the other's, with the adjoining parts merged if small."""
        middle = self.parts[-1:] + other.parts[:1]
        if len(middle) == 2 and sum(map(_n_bytes, middle)) <= _SMALL_BYTES:
            middle = [stack(middle)]
        return Gathered(self.parts[:-1] + middle + other.parts[1:])

    def whole(self) -> Any:
        """All the collected rows as one array."""
        return stack(self.parts)


def _n_bytes(rows: Any) -> int:
    """The bytes of the values of dense or CSR rows."""
    return int(rows.size * rows.dtype.itemsize)
