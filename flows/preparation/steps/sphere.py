"""The step that turns places into points on a sphere."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcluster.clustering.core.sphere import to_sphere
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.tails import usual_spread
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.preparation.fitting import TableFitting
from swarmcluster.flows.preparation.step import Phase, Step
from swarmcluster.flows.preparation.steps.scale import Scale


@dataclass(frozen=True)
class PlacesOnSphere(Step):
    """Replaces each latitude and longitude, which are the last columns, by three coordinates."""

    phase = Phase.RESHAPE

    scales: list[float]  # beside other columns, they give a place the variance of two measurements

    @classmethod
    def fit(cls, fitting: TableFitting) -> Self | None:
        n_places = len(fitting.encoding.places)
        if not n_places:
            return None
        if (scale := fitting.transform.step(Scale)) is None:  # there is nothing beside them
            return cls([1.0] * n_places)
        scales = []
        for points in _points(fitting.usable.x, n_places):
            distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
            usual = np.hypot(*usual_spread(distances))
            scales.append(float(scale.unit * np.sqrt(2) / (usual or 1)))
        return cls(scales)

    def transform(self, x: Array) -> Array:
        n_places = len(self.scales)
        places = zip(self.scales, _points(x, n_places), strict=True)
        return np.hstack([x[:, : -2 * n_places], *(scale * points for scale, points in places)])

    def describe(self, encoding: Encoding) -> list[str]:
        return []  # the encoder tells of each place

    def width_after(self, width: int) -> int:
        return width + len(self.scales)


def _points(x: Array, n_places: int) -> list[Array]:
    """The points (n, 3) for each of the pairs of degrees that end the rows x."""
    return [to_sphere(pair) for pair in np.hsplit(x[:, -2 * n_places :], n_places)]
