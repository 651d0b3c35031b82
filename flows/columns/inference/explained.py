"""How far a table's other columns explain each of its columns."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.relatedness import RESTATES, Binned, binned, relatedness
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.sample import Sample, evenly_spaced

COMPARED_ROWS = 4096
_MOST_COMPARED, _COMPARED_MEMBERS = 64, 4
_WEAKEST = 0.05  # a column that no other explains so much of is unrelated to them


class Explained(NamedTuple):
    """By input column, what the others say of it."""

    totals: dict[str, float]  # the sum of the shares of it that they explain; only if it is related
    n_alike: dict[str, int]  # the columns that are one fact with it, and itself

    @property
    def usual(self) -> float:
        """The median total of the related columns; 0 if there are none."""
        return float(np.median([*self.totals.values()] or [0]))


def explained(
    encoding: Encoding, sample: Sample, judged: Collection[str], ignored: Collection[str] = ()
) -> Explained:
    """Compare the `judged` columns, and enough others to tell what is usual, with the others."""
    x, spans = evenly_spaced(sample.x, COMPARED_ROWS), encoding.spans
    names = sorted(spans.keys() - ignored, key=lambda name: (name in judged, name))
    compared = names[:_MOST_COMPARED]
    columns = {n: _binned(x[:, spans[n]], encoding.roles[n]) for n in (*compared, *judged)}
    found = Explained({}, {})
    for name, own in columns.items():
        shares = np.array([_share(own, columns[other]) for other in compared if other != name])
        found.n_alike[name] = 1 + int(np.sum(shares == RESTATES))
        shares = shares[shares != RESTATES]
        if shares.max(initial=0) > _WEAKEST:
            found.totals[name] = float(shares.sum())
    return found


def _share(own: list[Binned], other: list[Binned]) -> float:
    """The largest share of one of an input column's members that one of another's explains."""
    return max((float(relatedness(one, other).max(initial=0)) for one in own), default=0.0)


def _binned(x: Array, role: Role) -> list[Binned]:
    """Bin the encoded columns of one input column: a category as one, and of many the widest."""
    if role is Role.INDICATOR:
        return [Binned(np.where(np.isnan(x[:, 0]), -1, x.argmax(axis=1)), False, True)]
    widest = np.argsort(-np.nan_to_num(x).var(axis=0), kind="stable")[:_COMPARED_MEMBERS]
    return [binned(x[:, j]) for j in widest]
