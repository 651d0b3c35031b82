"""Fit an estimator to a sample of prepared rows, within one task."""

from typing import Any

import numpy as np

from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.tasks import in_this_thread
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.kernels.jit import Array

_FEWEST_ROWS = 256
_MOST_VALUES = 2**23


def sample_size(width: int, usual: int, most: int, values: int) -> int:
    """How many rows of this width to sample: as many as hold `values` numbers.

    That is kept from `usual` to `most`, but very wide rows get fewer.
    """
    return max(min(max(values // width, usual), most, _MOST_VALUES // width), _FEWEST_ROWS)


class SampleFit:
    """A new `estimator`, with the parameters of `like` but for those `changed`, fitted to x."""

    def __init__(self, like: Clusterer, x: Array, w: Array, **changed: Any) -> None:
        """Fit the new estimator to rows x with weights w, in this thread."""
        parameters = {name: one for name, one in like.get_params().items() if name != "init"}
        self.estimator = type(like)(**parameters | changed)
        x = np.require(x, np.float32, ["C", "W"])
        w = np.require(w, np.float64, ["C", "W"])
        self._given = as_rows(x, w), MemoryWorkspace()
        in_this_thread(self.estimator.fit_rows, *self._given, np.zeros(x.shape[1]))

    def labels(self, recut: int | None = None) -> Array:
        """The fitted rows' labels, after cutting again into `recut` clusters if that is given."""
        if recut is not None:
            in_this_thread(self.estimator.recut, recut, self._given[1])
        return self.outputs()["labels"]

    def outputs(self) -> dict[str, Array]:
        """All outputs of the fitted rows."""
        outputs = in_this_thread(self.estimator.label_fitted_rows, *self._given)
        return {name: np.concatenate([p[:] for p in pieces]) for name, pieces in outputs.items()}
