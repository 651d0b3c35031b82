"""Places as points on a sphere, where straight distances rank as great-circle ones do."""

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.kernels.jit import Array

# With this radius, a short distance is in the unit of the angles.
RADIANS = 1.0
DEGREES = 180 / np.pi

_FULL_TURN = 360  # longitudes run from −180 or from 0


def on_the_globe(places: Array, unit: float = DEGREES) -> Array:
    """A mask of the rows of (n, 2) that are a valid latitude and longitude."""
    degrees = np.abs(places) * (DEGREES / unit / (1 + 1e-6))
    return np.asarray((degrees[:, 0] <= _FULL_TURN / 4) & (degrees[:, 1] <= _FULL_TURN))


def to_sphere(places: Array, unit: float = DEGREES) -> Array:
    """Latitudes and longitudes (n, 2) as float64 points (n, 3) on a sphere of radius `unit`."""
    latitude, longitude = np.asarray(places, np.float64).T / unit
    across = np.cos(latitude)
    axes = across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)
    return np.asarray(unit * np.column_stack(axes))


def to_places(points: Array, unit: float = DEGREES) -> Array:
    """Convert 3-D points (n, 3) on or inside the sphere to latitudes and longitudes (n, 2)."""
    x, y, z = np.asarray(points, np.float64).T
    return np.asarray(unit * np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))


def to_arcs(chords: Array, unit: float = DEGREES) -> Array:
    """Convert straight distances through the sphere to great-circle distances."""
    return 2 * unit * np.arcsin((chords / (2 * unit)).clip(0, 1))  # type: ignore[no-any-return]


def check_places(places: Array, first_row: int, unit: float = DEGREES) -> None:
    """Raise DataError unless every row is a valid latitude and longitude in this unit."""
    if not isinstance(places, np.ndarray) or places.shape[1] != 2:
        raise DataError("The haversine metric takes two dense columns: latitude, then longitude.")
    if len(bad := np.flatnonzero(~on_the_globe(places, unit))):
        raise DataError(
            f"Row {first_row + bad[0]} is not a latitude and a longitude in "
            f"{'degrees' if unit == DEGREES else 'radians'}: {places[bad[0]].tolist()}. "
            "The latitude comes first."
        )
