"""Steps that shorten long tails: the function that the user names, or our own arcsinh."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.scaling import share_a_unit
from swarmcluster.clustering.preprocessing.tails import cofactor_of
from swarmcluster.flows.columns.encoder import Content, Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.preparation.fitting import Fitting, TableFitting
from swarmcluster.flows.preparation.step import Phase, Step
from swarmcluster.storage.wording import listed

_COFACTOR = 5.0  # usual in mass cytometry
_PANEL = 6  # so many columns in one unit are all skewed, or all left as they are
_LARGEST_LOGARITHM = 20  # a panel with no larger value has been transformed already


@dataclass(frozen=True)
class Compress(Step):
    """Takes the log1p or arcsinh that `--transform` names, of all numbers and vectors."""

    phase = Phase.COMPRESS
    applies_to = (Content.TABLE, Content.SPARSE)

    function: str
    cofactor: float  # the function is of x / cofactor
    spared: Array  # the encoded columns that stay as they are

    @classmethod
    def fit(cls, fitting: Fitting) -> Self | None:
        function = fitting.job.transform
        if function not in _FUNCTIONS:
            return None
        cofactor = (fitting.job.cofactor or _COFACTOR) if function == "arcsinh" else 1.0
        spared = fitting.encoding.columns_of(Role.INDICATOR, Role.FIXED)
        return cls(function, cofactor, np.array(spared, np.int64))

    def transform(self, x: Any) -> Any:
        function = _FUNCTIONS[self.function]
        x = x.astype(np.float64)
        if isinstance(x, np.ndarray):
            changed = np.delete(np.arange(x.shape[1]), self.spared)
            x[:, changed] = function(x[:, changed] / self.cofactor)
        else:
            x.data = function(x.data / self.cofactor)
        return x

    def describe(self, encoding: Encoding) -> list[str]:
        return ["log1p" if self.function == "log1p" else f"arcsinh(x / {self.cofactor:g})"]


@dataclass(frozen=True)
class EvenOutSkew(Step):
    """Takes the arcsinh of each measurement that has a long tail, over a cofactor of its own."""

    phase = Phase.COMPRESS

    columns: Array
    cofactors: Array

    @classmethod
    def fit(cls, fitting: TableFitting) -> Self | None:
        if not fitting.is_automatic:
            return None
        sample = fitting.sample
        encoding = fitting.encoding
        # A log's recipe weighs the figures that it wants compared by their differences.
        plain = [j for name in encoding.layout.weights for j in encoding.spans.get(name, ())]
        measured = np.setdiff1d(encoding.columns_of(Role.MEASUREMENT), plain).astype(np.int64)
        cofactors = np.array([cofactor_of(sample.known(column)) for column in measured])
        if not (skewed := cofactors > 0).any():
            return None
        if len(measured) >= _PANEL and share_a_unit(sample.x[:, measured], sample.w):
            is_transformed = sample.highest[measured].max() <= _LARGEST_LOGARITHM
            if is_transformed or 2 * skewed.sum() <= len(measured):
                return None
        return cls(measured[skewed], cofactors[skewed])

    def transform(self, x: Array) -> Array:
        x = x.astype(np.float64)
        x[:, self.columns] = np.arcsinh(x[:, self.columns] / self.cofactors)
        return x

    def describe(self, encoding: Encoding) -> list[str]:
        names = encoding.names()
        return [f"evened out the skewed {listed(names[j] for j in self.columns)} by arcsinh"]


def _signed_log1p(values: Array) -> Array:
    """sign(x) · ln(1 + |x|), so that a refund is an amount too."""
    return np.asarray(np.copysign(np.log1p(np.abs(values)), values))


_FUNCTIONS: dict[str, Any] = {"log1p": _signed_log1p, "arcsinh": np.arcsinh}
