"""Short stand-ins for wide rows, which rule most candidates out cheaply.

A sketch is a projection on orthonormal directions, so it never overstates a distance. Embeddings
often vary in few directions locally, and then it hardly understates one either.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.neighbors.search_kernels import Queries

# Below this width, or with a sketch of over a quarter of it, the second look costs what was saved.
_NARROWEST, _LARGEST_SHARE, _MOST_DIRECTIONS = 64, 4, 96
# The share of a squared search radius that a sketch may miss.
# The candidates that pass it in vain grow as a power of this.
_MISSED = 0.1
_SAMPLE = 1024


class Sketcher(NamedTuple):
    """Without `directions`, rows stand for themselves."""

    origin: Array | None = None
    directions: Array | None = None

    def __call__(self, x: Array) -> Array:
        if self.origin is None or self.directions is None:
            return x
        return np.ascontiguousarray((x - self.origin) @ self.directions)


def fit_sketcher(queries: Queries, centres: Array) -> Sketcher:
    """From how the queries differ from their homes' centres, if a short sketch will do."""
    n, width = queries.x.shape
    if width < _NARROWEST or n < _SAMPLE:
        return Sketcher()
    at = np.arange(0, n, n // _SAMPLE)
    x, homes = queries.x[at], queries.homes[np.searchsorted(queries.starts, at, "right") - 1]
    local, allowed = x - centres[homes], _MISSED * np.median(queries.best[at, 0])
    most = min(width // _LARGEST_SHARE, _MOST_DIRECTIONS)
    _, spreads, directions = randomized_svd(local, most, n_iter=1, random_state=0)
    missed = 2 * (np.square(local).sum(dtype=np.float64) - np.cumsum(spreads**2.0)) / len(x)
    if not missed[-1] < allowed < np.inf:
        return Sketcher()
    # Directions are taken until the rest would no longer halve what is missed.
    length = 1 + int(np.argmax(missed <= min(allowed, 2 * abs(missed[-1]))))
    return Sketcher(np.median(x, axis=0), np.ascontiguousarray(directions[:length].T))
