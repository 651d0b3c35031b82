"""The output `far`: whether a new row lies far from everything that the model was fitted to."""

from functools import partial

from swarmcluster.clustering.core.rows import Readable, read
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts


def blocks(plan: Plan, parts: Parts) -> list[Readable] | None:
    """Mark the far rows in each prepared block. None for the rows of a fit."""
    if plan.fitted_rows:
        return None
    limit = plan.source.numbering["far_distance"]
    return [partial(_is_beyond, limit, block) for block in parts.numbered["outputs"]["distance"]]


def _is_beyond(limit: float, distances: Readable) -> Array:
    """Which of a block's distances exceed the limit."""
    beyond: Array = read(distances) > limit
    return beyond
