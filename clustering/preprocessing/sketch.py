"""Project sparse rows at random to a few hundred columns, which keeps their distances roughly.

Leading components can make different rows alike, since they drop what is rare. A random projection
treats all columns the same, so a squared distance only errs by about √(2 / WIDTH) of itself.
"""

from typing import Any

import numpy as np
import scipy.sparse

from swarmcluster.clustering.kernels.jit import Array

WIDTH = 256
_PARTS = 16  # a column adds to one place in each, so that no two columns land alike
_PART_WIDTH = WIDTH // _PARTS


def sketch(x: Any, keys: Array) -> Array:
    """Project CSR rows to float32 (n, WIDTH). Column j lands where its uint64 keys[j] says."""
    drawn = _mixed(_mixed(keys)[:, None] + np.arange(_PARTS, dtype=np.uint64))
    places = (drawn % np.uint64(_PART_WIDTH)).astype(np.int32) + np.arange(0, WIDTH, _PART_WIDTH)
    signs = np.where(drawn >> np.uint64(63), -1.0, 1.0) / np.sqrt(_PARTS)
    starts = np.arange(0, drawn.size + 1, _PARTS)
    projection = scipy.sparse.csr_array((signs.ravel(), places.ravel(), starts), (len(keys), WIDTH))
    return np.asarray((x @ projection).toarray(), np.float32)


def sketch_columns(x: Any) -> Array:
    """Make CSR rows dense: as they are if they are narrow, and otherwise projected."""
    if x.shape[1] <= WIDTH:
        return np.asarray(x.toarray())
    used, places = np.unique(x.indices, return_inverse=True)
    compact = scipy.sparse.csr_array((x.data, places, x.indptr), (x.shape[0], len(used)))
    return sketch(compact, used.astype(np.uint64))


def _mixed(keys: Array) -> Array:
    """Hash uint64 keys, by the finaliser of SplitMix64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(keys ^ keys >> np.uint64(31))
