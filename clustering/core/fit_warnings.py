"""The Python warnings that a fit gives."""

import warnings
from collections.abc import Iterable

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

from swarmcluster.clustering.core.passes import sample_rows
from swarmcluster.clustering.core.rows import Rows

# A column with a twentieth of another's spread adds a 400th as much to a squared distance.
_NEGLIGIBLE = 20
_SAMPLE_ROWS = 1024

_CALLER = 3  # the frame that called `fit` or `cluster`


def warn_of(notices: Iterable[str]) -> None:
    """Issue each notice as a `ConvergenceWarning`, as scikit-learn's k-means does."""
    for notice in notices:
        warnings.warn(notice, ConvergenceWarning, stacklevel=_CALLER)


def warn_of_scales(rows: Rows) -> None:
    """Warn if half of the columns that vary can hardly affect a Euclidean distance."""
    x = sample_rows(rows, _SAMPLE_ROWS, 0)[0]
    if scipy.sparse.issparse(x):
        return
    spreads = x.std(axis=0, dtype=np.float64)
    n_lost = np.sum((spreads > 0) & (_NEGLIGIBLE * spreads < spreads.max()))
    if 2 * n_lost >= max(np.count_nonzero(spreads), 1):
        warnings.warn(
            f"The columns are on very different scales: column {spreads.argmax()} spreads over "
            f"{_NEGLIGIBLE} times as widely as {n_lost} of the others, which then hardly count. "
            "Standardise them, or use swarmcluster.cluster, which does.",
            stacklevel=_CALLER,
        )
