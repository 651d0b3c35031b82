"""`knn_graph`: the neighbour graph in the caller's terms."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import check_number
from swarmcluster.clustering.core.inputs import is_lazy, prepare, to_caller, unit_of_angles
from swarmcluster.clustering.core.sphere import to_arcs
from swarmcluster.clustering.core.tasks import one_blas_thread
from swarmcluster.clustering.core.workspace import MemoryWorkspace, Workspace
from swarmcluster.clustering.neighbors.index import build_index
from swarmcluster.clustering.neighbors.partitions import to_row_order
from swarmcluster.clustering.neighbors.search import build_graph


def knn_graph(
    X: Any,
    n_neighbors: int = 15,
    metric: str = "euclidean",
    *,
    angle_unit: str | None = None,
    random_state: int = 0,
    return_recall: bool = False,
    workspace: Workspace | None = None,
) -> tuple[Any, ...]:
    """Find each row's nearest other rows.

    The graph is exact for small inputs and for up to three columns. Otherwise its recall is
    measured on a sample and kept at 0.95 or more.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        A NumPy, pandas, Dask or Zarr array. The last two give Dask arrays.
    n_neighbors : int, default=15
        How many neighbours each row gets.
    metric : {"euclidean", "cosine", "haversine"}, default="euclidean"
        The cosine distance is 1 − cos. A zero row has none: its neighbours are −1, at infinity,
        and it is no other row's neighbour. The haversine distance is the angle between two places,
        in their own unit.
    angle_unit : {"degrees", "radians"} or None, default=None
        The unit of X under "haversine". None is degrees, and refuses X that could be radians.
    random_state : int, default=0
        The seed of an approximate search.
    return_recall : bool, default=False
        Whether to return `recall` too.
    workspace : Workspace or None, default=None
        Where intermediate arrays are kept. None is in memory.

    Returns
    -------
    indices : ndarray or Dask array of shape (n_samples, n_neighbors)
        The neighbours' row numbers, nearest first.
    distances : ndarray or Dask array of shape (n_samples, n_neighbors)
        The distances to them.
    recall : float
        The estimated share of the true neighbours that were found. Only with `return_recall`.

    Examples
    --------
    >>> from swarmcluster import knn_graph
    >>> indices, distances = knn_graph([[0], [1], [3], [7]], n_neighbors=2)
    >>> indices.tolist()
    [[1, 2], [0, 2], [1, 0], [2, 1]]
    >>> distances[0].tolist()
    [1.0, 3.0]
    """
    check_number("n_neighbors", n_neighbors, 1, whole=True)
    if not is_lazy(X):
        X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
    unit = unit_of_angles(X, metric, angle_unit)
    given = prepare(X, None, metric, unit=unit)
    workspace = workspace or MemoryWorkspace()
    if n_neighbors >= len(given.rows):
        raise DataError(
            f"{n_neighbors} neighbours were asked for, but a row has only {len(given.rows) - 1}."
        )
    with one_blas_thread:
        index = build_index(given.rows, workspace, random_state, distinct=False)
        graph = build_graph(index, int(n_neighbors), workspace, random_state)
    found = {"indices": graph["neighbours"], "distances": graph["distances"]}
    found = to_row_order(index["routes"], found, workspace, "knn")

    if given.selection.sizes != given.selection.given_sizes:  # numbered without the zero rows
        found["indices"] = [given.selection.given_positions(one[:]) for one in found["indices"]]
    indices = to_caller(found["indices"], given, -1, lazy=is_lazy(X))
    distances = to_caller(found["distances"], given, np.inf, lazy=is_lazy(X))
    if metric == "cosine":
        distances = distances**2 / 2  # of unit vectors
    if metric == "haversine":
        distances = to_arcs(distances, unit)
    return (indices, distances, graph["recall"]) if return_recall else (indices, distances)
