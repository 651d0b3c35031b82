"""Pairs of columns that are a latitude and a longitude."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcluster.clustering.core.sphere import on_the_globe, to_sphere
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.number import Numbers
from swarmcluster.storage.table.stored import Table

_NEIGHBOURS = 4
_NEAR = 2  # times the usual distance between neighbours
_PILED = 3  # times as many rows as any neighbour has


@dataclass(frozen=True)
class Place(Numbers):
    """Takes degrees. A place that is out of range, or half missing, is missing.

    They stay degrees for filling and for profiles. The step `PlacesOnSphere` then makes points.
    """

    role = Role.FIXED
    can_be_given = False
    is_identity = False

    zero_is_gap: bool = False  # whether (0, 0) stands for a place that is not known
    has_zeros: bool = False  # whether the fit met it

    @classmethod
    def from_sample(cls, columns: list[str], places: Array) -> Self:
        """Make the encoder for a sample (n, 2). (0, 0) is a place only among others like it."""
        places = places[on_the_globe(places)]
        is_zero = ~places.any(axis=1)
        others, counts = np.unique(places[~is_zero], axis=0, return_counts=True)
        if len(others) < 2:
            return cls(columns)
        points = to_sphere(others)
        from_zero = np.linalg.norm(points - to_sphere(np.zeros((1, 2))), axis=1)
        from_nearest = np.linalg.norm(points - points[from_zero.argmin()], axis=1)
        around = np.argsort(from_nearest, kind="stable")[: _NEIGHBOURS + 1]
        is_near = from_zero.min() <= _NEAR * from_nearest[around].max()
        is_piled = is_zero.sum() > _PILED * counts[around].max()
        return cls(columns, bool(is_piled or not is_near), bool(is_zero.any()))

    def transform(self, values: Array) -> Array:
        is_known = on_the_globe(values)
        if self.zero_is_gap:
            is_known &= values.any(axis=1)
        return np.where(is_known[:, None], values, np.nan)

    def advice(self, table: Table) -> list[str]:
        if not (self.zero_is_gap and self.has_zeros):
            return []
        pair = " and ".join(map(repr, self.columns))
        return [f"In {pair}, (0, 0) counts as a missing place, since no others lie around it."]

    def describe(self) -> str:
        return f"took {' and '.join(self.columns)} as a place"
