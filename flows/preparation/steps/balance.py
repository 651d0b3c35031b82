"""The step that makes a circle, an ordered column or a set of tags count as a measurement does."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.tails import FENCE
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.preparation.fitting import TableFitting
from swarmcluster.flows.preparation.step import Phase, Step

_CLEAR = 0.25  # of the main direction's variance, beyond what independent columns would have


@dataclass(frozen=True)
class Balance(Step):
    """Multiplies all encoded columns of each such input column by one factor."""

    phase = Phase.SCALE

    factors: Array

    @classmethod
    def fit(cls, fitting: TableFitting) -> Self | None:
        encoding = fitting.encoding
        names = [one.columns[0] for one in encoding.encoders if one.counts_as_one]
        if not names or fitting.job.scale == "none":
            return None
        x = fitting.transform.coordinates(fitting.usable.x).astype(np.float64)
        variances = x[:, encoding.measured_columns() + encoding.columns_of(Role.VECTOR)].var(axis=0)
        unit = variances.mean() if variances.any() else 1.0
        factors = np.ones(encoding.width)
        for name in names:
            span = encoding.spans[name]
            factors[span] = np.sqrt(unit * encoding.weights.get(name, 1) / _variance(x[:, span]))
        return cls(factors)

    def transform(self, x: Array) -> Array:
        return np.asarray(x * self.factors)

    def describe(self, encoding: Encoding) -> list[str]:
        return []  # each encoder tells of its column


def _variance(x: Array) -> float:
    """The variance of columns (n, d) that is to match one measurement's.

    If they are independent, it is their total, so that many weigh no more than one. The more they
    go together, the nearer it is to the variance along their main direction, as in multiple factor
    analysis: each pattern among them then counts as a measurement.
    """
    centred = x - x.mean(axis=0)
    covariance = centred.T @ centred / len(x)
    if not (total := covariance.trace()):
        return 1.0
    main = np.linalg.eigvalsh(covariance)[-1]
    by_chance = covariance.diagonal().max() * (1 + np.sqrt(x.shape[1] / len(x))) ** 2
    shared = np.clip((1 - by_chance / main) / _CLEAR, 0, 1)
    variance = min(total, main / shared) if shared else total
    # A value that is rare is not to lie further out than a stray.
    return float(max(variance, np.abs(centred).max() ** 2 / FENCE**2))
