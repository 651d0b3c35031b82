"""All the figures for a caller's own arrays."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import angle_unit, is_lazy, prepare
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
    random_state: int = 0,
) -> dict[str, Any]:
    """Sizes, silhouette, Davies-Bouldin, Dunn and spread; with `truth` also ARI, NMI, F and BCubed.

    X is a NumPy, pandas, sparse, Dask or Zarr array. Labels are any whole numbers; negative ones
    are noise. `truth` holds a value or a list of values for each row.
    """
    x = X if is_lazy(X) else check_array(X, "csr", dtype=["f8", "f4"], ensure_all_finite=False)
    given = prepare(x, sample_weight, metric, unit=angle_unit(x, metric))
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
