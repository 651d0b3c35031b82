"""The step that puts a table's columns on one scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing import scaling
from swarmcluster.clustering.preprocessing.tails import FENCE, ROOM
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.preparation.fitting import TableFitting
from swarmcluster.flows.preparation.step import Phase, Step
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.storage.wording import listed

_PHRASES = {"none": [], "standard": ["standardised"], "robust": ["scaled by median and quartiles"]}


@dataclass(frozen=True)
class Scale(Step):
    """Takes (x − centre) / spread. The spread of a weighed column also gives it its weight.

    "auto" standardises single measurements, but no vector's members.
    """

    phase = Phase.SCALE

    method: str  # for the measurements: "none", "standard" or "robust"
    centre: Array
    spread: Array
    unit: float  # a scaled measurement's usual standard deviation, which other columns must match

    @classmethod
    def fit(cls, fitting: TableFitting) -> Self | None:
        encoding, how = fitting.encoding, fitting.scaling
        members = encoding.columns_of(Role.VECTOR)
        scaled = encoding.measured_columns() + ([] if how == "auto" else members)
        method = "none" if not scaled else "standard" if how == "auto" else how
        has_place_beside_others = 0 < 2 * len(encoding.places) < len(encoding.spans)
        if method == "none" and not encoding.weights and not has_place_beside_others:
            return None

        x = fitting.transform.coordinates(fitting.usable.x)
        centre, spread = np.zeros(encoding.width), np.ones(encoding.width)
        if method != "none":
            centres, spreads = _centres_and_spreads(fitting, x, method)
            centre[scaled] = centres[scaled]
            spread[scaled] = spreads[scaled]
        numbers = scaled + members
        variances = (x[:, numbers] / spread[numbers]).var(axis=0, dtype=np.float64)
        unit = float(np.sqrt(variances.mean())) if variances.any() else 1.0
        for name, weight in encoding.weights.items():
            span = encoding.spans[name]
            spread[span] = _spread_of_weighed(x[:, span]) / (unit * np.sqrt(weight))
        return cls(method, centre, spread, unit)

    def transform(self, x: Array) -> Array:
        x = x - self.centre
        x /= self.spread
        return x

    def describe(self, encoding: Encoding) -> list[str]:
        phrases, weights = list(_PHRASES[self.method]), encoding.weights
        if heaviest := sorted(weights, key=lambda name: -weights[name]):
            each = listed(f"{name} {weights[name]:.0%}" for name in heaviest)
            phrases.append(f"weighed: {each}")
        return phrases


def scaling_of(transform: Transform) -> str:
    """How a transform scales its measurements: "none", "standard" or "robust"."""
    scale = transform.step(Scale)
    return "none" if scale is None else scale.method


def _centres_and_spreads(fitting: TableFitting, x: Array, method: str) -> tuple[Array, Array]:
    """Every column's centre and spread. x is the usable sample after the steps so far."""
    if method == "robust":
        return scaling.robust(fitting.rows(), x, fitting.usable.w)
    centres, spreads = scaling.standard(fitting.rows(), x)
    if fitting.is_automatic:  # or the few values of a column that is nearly all zeros lie far out
        spreads = np.maximum(spreads, np.abs(x - centres).max(axis=0) / (FENCE + 2 * ROOM))
    return centres, spreads


def _spread_of_weighed(x: Array) -> float:
    """The standard deviation of a column (n, 1), unless that would put its rare values far out.

    A category's levels (n, levels) stay 0 and 1. Two rows that differ in it are then √2 apart, as
    two typical rows are in a standardised measurement.
    """
    if x.shape[1] > 1:
        return 1.0
    return float(max(x.std(dtype=np.float64), np.abs(x - x.mean()).max() / FENCE)) or 1.0
