"""Pairs of columns that are a latitude and a longitude."""

from dataclasses import dataclass

import numpy as np

from swarmcluster.clustering.core.sphere import on_the_globe
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.number import Numbers


@dataclass(frozen=True)
class Place(Numbers):
    """Takes degrees. A place that is out of range, or half missing, is missing.

    They stay degrees for filling and for profiles. The step `PlacesOnSphere` then makes points.
    """

    role = Role.FIXED
    can_be_given = False
    is_identity = False

    def transform(self, values: Array) -> Array:
        return np.where(on_the_globe(values)[:, None], values, np.nan)

    def describe(self) -> str:
        return f"took {' and '.join(self.columns)} as a place"
