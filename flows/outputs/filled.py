"""The output `filled`: whether a row had a gap that was filled in."""

from functools import partial

import numpy as np

from swarmcluster.clustering.core.rows import Readable
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.record.parts import Parts


def blocks(plan: Plan, parts: Parts) -> list[Readable] | None:
    """Mark the filled rows in each prepared block. None if no gap was filled."""
    positions = parts.prepared["filled"]
    if not any(positions):
        return None
    masks = [partial(_mask, *block) for block in zip(parts.table.sizes, positions, strict=True)]
    return prepared_rows(parts).selection.select(masks)


def _mask(n_rows: int, positions: Piece | None) -> Array:
    """A mask of so many rows that is true at these positions."""
    return np.isin(np.arange(n_rows), [] if positions is None else positions[:])
