"""The step that pulls in stray values, which would otherwise decide the clusters."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.tails import FENCE, ROOM, pull_in, usual_spread
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.sample import Sample
from swarmcluster.flows.preparation.fitting import TableFitting
from swarmcluster.flows.preparation.step import Phase, Step
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

# Among columns in one unit, a value is a stray only so many standard deviations out, and only if
# there are too few like it to be a rare population.
_FAR, _POPULATION = 10, 10


@dataclass(frozen=True)
class PullInStrays(Step):
    """Moves a measurement's values that lie beyond a fence towards it."""

    phase = Phase.STRAYS

    fences: Array  # (3, encoded columns), as `pull_in` takes them; infinite where there is none

    @classmethod
    def fit(cls, fitting: TableFitting) -> Self | None:
        if not fitting.is_automatic:
            return None
        one_unit = fitting.scaling == "none"
        return cls.extend(fitting.table, fitting.transform, fitting.sample, one_unit=one_unit)

    @classmethod
    def extend(
        cls, table: Table, transform: Transform, sample: Sample, *, one_unit: bool
    ) -> Self | None:
        """Add fences to the transform's own, for the columns with strays. None if none is new."""
        compressed = transform.before(Phase.STRAYS)
        measured, width = transform.encoding.measured_columns(), transform.encoding.width
        x = compressed.coordinates(sample.x)
        lowest, highest = compressed.coordinates(np.array([sample.lowest, sample.highest]))
        middle, sd = np.zeros((2, width))
        for j in measured:
            middle[j], sd[j] = usual_spread(x[np.isfinite(x[:, j]), j].astype(np.float64))
        if one_unit:
            sd[measured] = sd.max()
        reach = np.maximum(highest - middle, middle - lowest)
        fenced = (sd > 0) & (reach > (_FAR if one_unit else FENCE + 1) * sd)
        if one_unit and fenced.any():
            rows = transform.encoding.rows(table).viewed(transform.usable)
            n_far = reduce_blocks(
                "counting strays", rows, _count_far, compressed, middle, _FAR * sd
            )
            fenced &= n_far < _POPULATION

        own = transform.step(cls)
        fences = np.tile([[-np.inf], [np.inf], [1]], width) if own is None else own.fences.copy()
        if not (fenced := fenced & np.isinf(fences[0])).any():
            return None
        made = np.array([middle - FENCE * sd, middle + FENCE * sd, ROOM * sd])
        fences[:, fenced] = made[:, fenced]
        return cls(fences)

    def transform(self, x: Array) -> Array:
        return pull_in(x, self.fences)

    def describe(self, encoding: Encoding) -> list[str]:
        names, fenced = encoding.names(), np.flatnonzero(np.isfinite(self.fences[0]))
        return [f"pulled in stray values of {listed(names[j] for j in fenced)}"]


def _count_far(block: Block, compressed: Transform, middle: Array, limit: Array) -> Array:
    """Count, for each column of a block, the values that lie beyond `limit` from `middle`."""
    far = np.abs(compressed.coordinates(block.x) - middle) > limit
    return np.asarray(far[block.w > 0].sum(axis=0))
