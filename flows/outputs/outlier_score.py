"""The output `outlier_score`, for new rows. A fit's rows are scored only when that is asked for."""

from swarmcluster.clustering.core.rows import Readable
from swarmcluster.clustering.core.workspace import checkpointed
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.reference import reference_of, score_table
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.record.parts import Parts


def blocks(plan: Plan, parts: Parts) -> list[Readable] | None:
    """The scores in each block of the table. None for the rows of a fit."""
    if plan.fitted_rows:
        return None
    workspace = parts.generation.workspace("write")

    def score() -> list[Readable]:
        """Score the table. `far` asks for the same blocks."""
        reference = reference_of(plan.source)
        return [*score_table(parts.table, load_transform(parts.transform), reference, workspace)]

    return checkpointed(workspace, "scored", score)
