"""`layout`: a map in the caller's terms."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from swarmcluster.clustering.core.estimator import check_number
from swarmcluster.clustering.core.inputs import is_lazy, prepare, to_caller, unit_of_angles
from swarmcluster.clustering.core.tasks import one_blas_thread
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.layout.drawing import MAX_NODES, draw_map, flat_map, is_flat


def layout(
    X: Any,
    metric: str = "euclidean",
    *,
    random_state: int = 0,
    max_nodes: int = MAX_NODES,
    angle_unit: str | None = None,
) -> Any:
    """Give each row two coordinates for a map, on which its neighbours lie close to it.

    Equal rows get the same coordinates. Rows of up to two columns are their own map.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        A NumPy, pandas, Dask or Zarr array. The last two give a Dask array.
    metric : {"euclidean", "cosine", "haversine"}, default="euclidean"
        Under "cosine" a zero row gets NaN. Under "haversine" the map is longitude and latitude.
    random_state : int, default=0
        The seed. With the same one, any scheduler gives the same map.
    max_nodes : int, default=131072
        With more rows, a sample of so many is laid out, and each row is placed among its nearest.
    angle_unit : {"degrees", "radians"} or None, default=None
        The unit of X under "haversine". None is degrees, and refuses X that could be radians.

    Returns
    -------
    ndarray or Dask array of shape (n_samples, 2)
        The coordinates, as float32.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from swarmcluster import layout
    >>> layout(load_digits().data).shape
    (1797, 2)
    """
    check_number("random_state", random_state, 0, whole=True)
    check_number("max_nodes", max_nodes, 100, 2**25, whole=True)
    if not is_lazy(X):
        X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
    unit = unit_of_angles(X, metric, angle_unit)
    given = prepare(X, None, metric, unit=unit)
    workspace = MemoryWorkspace()
    with one_blas_thread:
        if is_flat(given.rows.width, metric):
            xy = flat_map(given.rows, metric, given.offset, workspace, unit)
        else:
            _, xy = draw_map(given.rows, workspace, int(random_state), max_nodes=int(max_nodes))
    return to_caller(xy, given, np.nan, lazy=is_lazy(X))
