"""The output `far`: whether a new row's outlier score is beyond those of the fitted rows."""

from functools import partial

from swarmcluster.clustering.core.rows import Readable, read
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.outputs import outlier_score
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.reference import reference_of
from swarmcluster.flows.record.parts import Parts


def blocks(plan: Plan, parts: Parts) -> list[Readable] | None:
    """Mark the far rows in each block of the table. None for the rows of a fit."""
    if (scores := outlier_score.blocks(plan, parts)) is None:
        return None
    limit = reference_of(plan.source)["limit"]
    return [partial(_is_beyond, limit, block) for block in scores]


def _is_beyond(limit: float, scores: Readable) -> Array:
    """Which of a block's scores exceed the limit."""
    beyond: Array = read(scores) > limit
    return beyond
