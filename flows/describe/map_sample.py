"""Choose the rows that the report's map shows."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.passes import take_rows
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.sphere import to_places
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.geometry import Geometry
from swarmcluster.clustering.metrics.many_clusters import at_both_ends
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import MapSample

# Half of the map's rows are shared out by size and half equally, so that small clusters show.
_MAP_ROWS, _FEWEST_ON_MAP = 5000, 8
_MAP_DIMENSIONS, _MAPPED_CLUSTERS = 32, 500  # of the largest, and as many of the smallest


def map_sample(
    geometry: Geometry,
    numbers: Array,
    in_units: Array | None,
    transform: Transform,
    coordinates: list[Piece] | None,
    seed: int,
) -> MapSample:
    """Some rows of every cluster, in the form that is best to draw.

    That is the user's own one or two columns, or else any `coordinates` of the run's map, or else
    principal components.
    """
    sample, sizes = geometry.sample, geometry.counts.sizes
    is_globe = transform.metric == "haversine"
    quota = _MAP_ROWS / 2 * (sizes / sizes.sum() + 1 / np.count_nonzero(sizes))
    mapped = at_both_ends(sizes[:-1], numbers, _MAPPED_CLUSTERS, _MAPPED_CLUSTERS)
    is_mapped = np.isin(sample.labels, [*mapped, len(numbers)])
    shown = is_mapped & (sample.ranks() < quota.clip(_FEWEST_ON_MAP)[sample.labels])
    x, labels = sample.x[shown], sample.labels[shown]
    plain = in_units is not None and _only_rescaled(in_units[shown], x)
    if is_globe:
        x, plain = _east_and_north(to_places(x + transform.offset)), True
    elif in_units is not None and plain:
        x = in_units[shown]
    elif x.shape[1] > 2 and coordinates is not None:
        rising, back = np.unique(sample.positions[shown], return_inverse=True)
        x = take_rows(Rows.of(coordinates), rising)[0][back]
    elif x.shape[1] > 2:
        x = x - x.mean(axis=0)
        shrunk = x / (np.abs(x).max() or 1)  # the cube of a huge value would overflow
        x = x @ randomized_svd(shrunk, _MAP_DIMENSIONS, n_iter=1, random_state=seed)[2].T
    return MapSample(points=x, labels=np.where(labels < len(sizes) - 1, labels, -1), plain=plain)


def _east_and_north(places: Array) -> Array:
    """Longitudes and latitudes, with the map's edge in the widest stretch that has no place."""
    latitude, longitude = places.T
    ordered = np.sort(longitude)
    west = np.roll(ordered, -1)[np.diff(ordered, append=ordered[0] + 360).argmax()]
    return np.column_stack([np.where(longitude < west, longitude + 360, longitude), latitude])


def _only_rescaled(original: Array, prepared: Array) -> bool:
    """Whether a plot of the original columns shows the rows as the method saw them."""
    if original.shape != prepared.shape or original.shape[1] > 2:
        return False
    a, b = (safe_divide(x - x.min(axis=0), np.ptp(x, axis=0)) for x in (original, prepared))
    return np.allclose(a, b, atol=0.01)
