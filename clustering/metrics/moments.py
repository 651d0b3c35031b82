"""Each cluster's weighted mean and scatter, column by column, in a form that adds across blocks."""

from dataclasses import dataclass

import numpy as np

from swarmcluster.clustering.centres.means import means_by_label, safe_divide
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array


@dataclass(frozen=True)
class Moments:
    """All float64. An empty cluster has zeros."""

    mass: Array  # (k,)
    means: Array  # (k, d)
    scatter: Array  # (k, d) Σ w (x − mean)²

    def __add__(self, other: "Moments") -> "Moments":
        """Chan's update, which loses nothing to cancellation as sums of squares would."""
        mass, step = self.mass + other.mass, other.means - self.means
        share = safe_divide(other.mass, mass)[:, None]
        between = self.mass[:, None] * share * step**2
        return Moments(mass, self.means + share * step, self.scatter + other.scatter + between)

    @property
    def variances(self) -> Array:
        return safe_divide(self.scatter, self.mass[:, None])


def moments(x: Array, w: Array, labels: Array, k: int) -> tuple[Moments, Array]:
    """The moments of rows labelled below k, and each value's squared gap to its cluster's mean."""
    x, w = np.require(x, requirements=["C", "W"]), np.require(w, requirements=["C", "W"])
    labels = np.require(labels, np.int32, ["C", "W"])
    means, mass = means_by_label(x, w, labels, k)
    rounded = means.astype(x.dtype)
    gaps = rounded.take(labels, axis=0, mode="clip")
    np.square(np.subtract(x, gaps, out=gaps), out=gaps)
    # The gaps are to the rounded means; the parallel axis theorem moves their sums back.
    scatter = sums_by_label(gaps, w, labels, k)[0] - mass[:, None] * (means - rounded) ** 2
    return Moments(mass, means, scatter.clip(0)), gaps
