"""Divide points into *cells* of about equal size, which a search takes or skips whole."""

from functools import partial

import numpy as np

from swarmcluster.clustering.centres.kmeans import Totals, converge
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.screening import find_nearest

# Cells under this share of the planned size are dropped, so that a row's own bounds its search.
_SMALLEST_SHARE = 1 / 8
# A row is remote at twice the distance from its centre that nine in ten rows stay within.
_REMOTE = 4.0
_REMOTE_ROWS = 1024
REMOTE_CELLS = 32

TRAINING_ROWS = 64
"""Rows for each cell that its centre is fitted to. More gave no faster search."""
_TRAINING_STEPS = 5


def even_centres(sample: Array, count: int) -> Array:
    """Up to `count` centres from a few k-means steps on rows in random order.

    The starts are drawn uniformly, not by distance, so that the centres get about equal shares.
    """
    sweep = partial(Totals.of, sample, np.ones(len(sample)))
    # Not `lloyd`, which would move an empty centre to an outlier instead of dropping it.
    return converge(sweep, sample[:count], max_iter=_TRAINING_STEPS, tol=0).centres


def form_cells(x: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Cluster rows into cells of about `size` rows, with extra cells for remote groups.

    Returns the cells' centres, each row's cell, and its squared distance to that centre.
    """
    count = max(1, len(x) // size)
    sample = x.take(rng.choice(len(x), min(len(x), TRAINING_ROWS * count), replace=False), axis=0)
    centres = even_centres(sample, count)
    cells, squared = find_nearest(x, centres)
    smallest = min(max(int(_SMALLEST_SHARE * size), 1), len(x))
    centres, cells, squared = _drop_cells(x, centres, cells, squared, smallest)

    # A search finds rows through their centre, so a rare, remote group needs one of its own.
    min_squared = _REMOTE * np.quantile(squared[::8], 0.9)
    far = np.flatnonzero(squared > min_squared)
    if len(far):
        far = far[np.argsort(-squared[far], kind="stable")[:_REMOTE_ROWS]]
        extra = farthest_first(x[far], squared[far], REMOTE_CELLS, min_squared)
        closest, to_extra = nearest(x, extra)
        moved = np.flatnonzero(to_extra < squared)
        cells[moved] = len(centres) + closest[moved]
        squared[moved] = to_extra[moved]
        centres = np.concatenate([centres, extra])
    return _drop_cells(x, centres, cells, squared, 1)


def _drop_cells(
    x: Array, centres: Array, cells: Array, squared: Array, smallest: int
) -> tuple[Array, Array, Array]:
    """Drop the cells of fewer than `smallest` rows, and move their rows to the nearest other."""
    kept = np.bincount(cells, minlength=len(centres)) >= smallest
    strays = np.flatnonzero(~kept[cells])
    centres = centres[kept]
    cells = (np.cumsum(kept, dtype=np.int32) - 1).take(cells)
    cells[strays], squared[strays] = nearest(x[strays], centres)
    return centres, cells, squared


def farthest_first(x: Array, gaps: Array, count: int, min_squared: float) -> Array:
    """Pick up to `count` rows of x, each the farthest from all centres and earlier picks.

    `gaps` (n,) are the rows' squared distances to the centres that exist already. It stops early
    when no squared distance is over `min_squared`.
    """
    chosen: list[int] = []
    while len(chosen) < count and gaps.max(initial=0) > min_squared:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, nearest(x, x[chosen[-1:]])[1])
    return x[chosen]
