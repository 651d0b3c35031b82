"""All the figures for a caller's own arrays."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import is_lazy, prepare, unit_of_angles
from swarmcluster.clustering.metrics.agreement import as_cover
from swarmcluster.clustering.metrics.counts import compare_with_truth
from swarmcluster.clustering.metrics.geometry import measure


def evaluate(
    X: Any,
    labels: Any,
    *,
    truth: Any = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    angle_unit: str | None = None,
    random_state: int = 0,
) -> dict[str, Any]:
    """Score a clustering by its geometry and, if they are given, against known classes.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        A NumPy, pandas, sparse, Dask or Zarr array.
    labels : array-like of shape (n_samples,)
        Each row's cluster, as any whole number. Negative ones are noise.
    truth : array-like of length n_samples or None, default=None
        Each row's known class, or a list of its classes.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        The rows' weights. A weight of 3 counts as three copies.
    metric : {"euclidean", "cosine", "haversine"}, default="euclidean"
        How rows are compared.
    angle_unit : {"degrees", "radians"} or None, default=None
        The unit of X under "haversine". None is degrees, and refuses X that could be radians.
    random_state : int, default=0
        The seed of the samples from which figures are estimated on large data.

    Returns
    -------
    figures : dict
        `sizes` by label, the count of `noise`, and `silhouette`, `davies_bouldin`, `dunn` and
        `spread`, which are None where undefined. `truth` adds `f_measure`, `bcubed_precision`,
        `bcubed_recall` and `bcubed_f`; and `ari` and `nmi` unless a row has several classes.

    Examples
    --------
    >>> from swarmcluster.clustering.metrics import evaluate
    >>> figures = evaluate([[0], [2], [10], [12]], [0, 0, 1, 1], truth=["a", "a", "b", "b"])
    >>> figures["sizes"], round(figures["silhouette"], 2), figures["ari"]
    ({0: 2, 1: 2}, 0.8, 1.0)
    """
    x = X if is_lazy(X) else check_array(X, "csr", dtype=["f8", "f4"], ensure_all_finite=False)
    given = prepare(x, sample_weight, metric, unit=unit_of_angles(x, metric, angle_unit))
    labels = np.asarray(labels[:])
    if labels.ndim != 1 or labels.dtype.kind not in "iu":
        raise DataError("labels must hold one whole number for each row.")
    numbers = np.unique(labels[labels >= 0])
    columns = {"labels": np.where(labels < 0, -1, np.searchsorted(numbers, labels))}
    if truth is not None:
        columns["truth"] = as_cover(truth, noise=False)
    rows = given.rows
    k = max(len(numbers), 1)
    n_given = sum(given.selection.given_sizes)
    for name, values in columns.items():
        if len(values) != n_given:
            raise DataError(f"There are {n_given} rows, but {name} has {len(values)}.")
        blocks = np.split(values, np.cumsum(given.selection.given_sizes)[:-1])
        rows = rows.attach(**{name: given.selection.select(blocks)})
    geometry = measure(rows, k, metric=metric, seed=random_state)
    sizes = geometry.counts.sizes.tolist()
    figures = {"sizes": dict(zip(numbers.tolist(), sizes, strict=False)), "noise": sizes[-1]}
    figures |= geometry.figures
    if truth is not None:
        n_classes = int(columns["truth"].max(initial=0)) + 1
        figures |= compare_with_truth(rows, k, n_classes, seed=random_state)[0]
    return figures
