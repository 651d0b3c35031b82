"""Which numbers of clusters may be asked for, and which are tried."""

import math
from typing import Any, TypeAlias

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import check_enough_rows, check_number

ClusterCount: TypeAlias = int | tuple[int, int] | None

FIRST_END = 30  # with no k given, the range ends here
LAST_END = 512  # or grows as far as this
MOST_CANDIDATES = 200
ROWS_A_CLUSTER = 4  # the fewest distinct rows a cluster, on average, for k past `FIRST_END`


def check_cluster_count(n_clusters: Any, most: float = np.inf) -> None:
    """Raise DataError unless `n_clusters` is None, a k up to `most`, or a range (A, B)."""
    if isinstance(n_clusters, tuple | list):
        if len(n_clusters) != 2:
            raise DataError(f"A range of n_clusters is a pair (A, B), not {n_clusters!r}.")
        low, high = n_clusters
        check_number("The start of the range of n_clusters", low, 1, most, whole=True)
        most = min(most, low + MOST_CANDIDATES - 1)
        check_number("The end of the range of n_clusters", high, low, most, whole=True)
    elif n_clusters is not None:
        check_number("n_clusters", n_clusters, 1, most, whole=True)


def allowed_ks(n_clusters: ClusterCount, n_rows: int) -> range:
    """The values of k that `n_clusters` allows for so many rows.

    If it is None, clusters average two rows or more.
    """
    if n_clusters is None:
        grown = min(n_rows // ROWS_A_CLUSTER, LAST_END)
        return range(1, max(1, min(FIRST_END, n_rows // 2), grown) + 1)
    low, high = n_clusters if isinstance(n_clusters, tuple | list) else (n_clusters, n_clusters)
    check_enough_rows(low, n_rows)
    return range(int(low), min(int(high), n_rows) + 1)


def geometric_ks(end: int, per_doubling: int = 4) -> list[int]:
    """Whole numbers from 1 to `end`, spaced geometrically, `per_doubling` to each doubling."""
    steps = range(math.ceil(per_doubling * math.log2(end)))
    return sorted({round(2 ** (step / per_doubling)) for step in steps} | {end})
