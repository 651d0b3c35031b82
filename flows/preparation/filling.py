"""Fill the gaps in encoded rows, and find the rows that cannot be used all the same."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from swarmcluster.clustering.centres.prototypes import most_alike, prototypes
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.encoder import Content, Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.sample import Sample

# By default a row is filled in if it has half of its columns, or else four and a tenth of them.
_MOSTLY, _ENOUGH, _LEAST_SHARE = 0.5, 4, 0.1


@dataclass(frozen=True)
class Filling:
    """Takes a row's missing values from the most alike of a few typical rows."""

    typical: Array  # (rows, encoded columns), with NaN for what is not filled
    most_gaps: float  # a row that lacks a larger share of its input columns keeps its gaps

    @classmethod
    def with_zeros(cls) -> "Filling":
        """The filling of sparse rows."""
        return cls(np.zeros((1, 1)), 1.0)

    @classmethod
    def with_medians(cls, encoding: Encoding, sample: Sample, *, always: bool) -> "Filling | None":
        """Fill by each column's median, and a category by none of its levels.

        Vectors, and rows that are mostly gaps, are filled only `always`. None if nothing is.
        """
        typical = np.zeros((1, encoding.width))
        for column in encoding.columns_of(Role.MEASUREMENT, Role.FIXED):
            typical[0, column] = _median(sample.known(column))
        for column in encoding.columns_of(Role.VECTOR):
            typical[0, column] = _median(sample.known(column)) if always else np.nan
        needed = float(np.clip(_ENOUGH / len(encoding.spans), _LEAST_SHARE, _MOSTLY))
        return None if np.isnan(typical).all() else cls(typical, 1.0 if always else 1 - needed)

    def with_prototypes(self, x: Array, coordinates: Array) -> "Filling":
        """Fill by the medians of small groups of the rows x, which are alike in `coordinates`."""
        found = prototypes(x, coordinates, 0)
        return replace(self, typical=np.where(np.isnan(self.typical), np.nan, found))

    def transform(self, x: Any, encoding: Encoding, coordinates: Callable[[Array], Array]) -> Any:
        """Fill one block's gaps. Rows are compared by what `coordinates` makes of them."""
        if encoding.content is Content.SPARSE:
            x = x.copy()
            x.data[np.isnan(x.data)] = 0
            return x
        gaps = np.isnan(x)
        if not len(rows := np.flatnonzero(gaps.any(axis=1))):
            return x
        firsts = [span.start for span in encoding.spans.values() if span]
        rows = rows[gaps[rows][:, firsts].mean(axis=1) <= self.most_gaps]
        values = self.typical
        if len(values) > 1:
            with np.errstate(invalid="ignore"):
                values = values[
                    most_alike(coordinates(x[rows]), coordinates(np.nan_to_num(values)))
                ]
        x = x.copy()
        x[rows] = np.where(gaps[rows], values, x[rows])
        return x

    def describe(self, encoding: Encoding) -> list[str]:
        """A phrase for the summary if every gap is filled. Otherwise a notice counts the rows."""
        if self.most_gaps < 1:
            return []
        return [f"filled missing values with {'0' if encoding.layout.sparse else 'medians'}"]


def not_finite(x: Any, w: Array) -> tuple[Array, Array]:
    """Which rows have a missing value or weight, and which of the others have an infinite value."""
    missing, infinite = np.isnan(w), np.zeros(len(w), bool)
    if isinstance(x, np.ndarray):
        if not np.isfinite(x).all():
            missing |= np.isnan(x).any(axis=1)
            infinite |= np.isinf(x).any(axis=1)
    elif not np.isfinite(x.data).all():
        rows = np.repeat(np.arange(len(w)), np.diff(x.indptr))
        missing[rows[np.isnan(x.data)]] = True
        infinite[rows[np.isinf(x.data)]] = True
    return missing, infinite & ~missing


def _median(values: Array) -> float:
    """The median, or 0 if there are no values."""
    return float(np.median(values)) if len(values) else 0.0
