"""The stage `previous`: label this run's rows with the previous run's transform and model."""

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import NOISE
from swarmcluster.clustering.core.passes import map_blocks
from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.clustering.core.rows import Block, Columns, Rows
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.layout import ColumnRules
from swarmcluster.flows.edits.steps import Editing
from swarmcluster.flows.embedder.declared import is_same
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.fit_transform import Fitted
from swarmcluster.flows.preparation.rows import open_prepared
from swarmcluster.flows.preparation.transform import needed_layout
from swarmcluster.flows.record.declared import PreviousLabels
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload, stored_output_bytes
from swarmcluster.flows.stages import ingest as ingest_stage
from swarmcluster.flows.stages import prepare
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store.nested import PIECES
from swarmcluster.storage.table.ingest import ingest
from swarmcluster.storage.table.stored import Table

_SECOND_TABLE = f"{PIECES}/table-as-before"  # among the pieces, so that publishing deletes it


def run(plan: Plan, parts: Parts) -> None:
    """Store `previous_labels`. If the input lacks the columns for that, IDs must do instead."""
    assert plan.previous is not None
    before, workspace = Parts(plan.previous), parts.generation.workspace("previous")
    try:
        table = _table_as_before(before, parts)
        blocks, _ = prepare.apply_transform(table, Fitted.stored(before.transform), workspace)
    except (InputError, DataError) as error:
        if before.table.ids is None or parts.table.ids is None:
            raise InputError(
                "The previous run shares neither its columns nor IDs with this one, so its "
                f"clusters cannot be matched. {error}"
            ) from error
        return
    rows = open_prepared(table, before.transform, blocks).rows
    outputs = before.estimator.label_rows(rows, workspace)
    splits = _split_as_before(before, rows, outputs, workspace)
    rows = Rows.without_features(rows.sizes, labels=outputs["labels"], distance=outputs["distance"])
    limit = before.numbering["far_distance"]
    near = map_blocks("finding far rows", rows, workspace, "near", _far_rows_as_noise, limit)
    path = table.url.removeprefix(f"{parts.generation.url}/")
    parts.previous_labels = PreviousLabels(
        table=path, prepared=blocks, labels=near["labels"], parts=splits
    )


def cost(work: Workload) -> Cost:
    """It may have to read and prepare the input a second time, before it loads the model."""
    assert work.plan.previous is not None
    before = Parts(work.plan.previous)
    model, preparing = Cost(**before.cost), prepare.cost(work)
    n_edits = len(before.edits["steps"]) if before.edits else 0
    # The outputs, and the labels again: without far rows, and in each edit.
    row_bytes = (2 + n_edits) * stored_output_bytes(before)
    return Cost(
        task=max(model.task, preparing.task),
        driver=max(model.driver, ingest_stage.cost(work).driver),
        disk=preparing.disk + work.n_rows * row_bytes,
    )


def prepared_as_before(before: Parts, parts: Parts, found: PreviousLabels) -> Prepared:
    """This run's rows in the previous run's coordinates."""
    table = Table(f"{parts.generation.url}/{found['table']}")
    return open_prepared(table, before.transform, found["prepared"])


def _split_as_before(
    before: Parts, rows: Rows, outputs: Columns, workspace: Workspace
) -> list[list[Piece] | None]:
    """For each of the previous run's edits that is a split, the part that each row falls in."""
    if before.edits is None:
        return []
    editing = Editing(rows, {"labels": outputs["labels"]}, before.unedited["numbers"], workspace)
    return [editing.apply(step) for step in before.edits["steps"]]


def _table_as_before(before: Parts, parts: Parts) -> Table:
    """This run's input in the previous run's columns. It is read again only if it lacks any."""
    layout, table = needed_layout(before.transform), parts.table
    if (encoder := before.transform["encoder"]) is not None:
        if not is_same(encoder, parts.transform["encoder"]):  # no model is run that was not named
            raise InputError(f"It was made with --embed {encoder['name']}.")
        return table
    is_held = {*layout.features} <= {*table.layout.features}
    if is_held and (layout.by_words, layout.text) == (table.layout.by_words, table.layout.text):
        return table
    url = f"{parts.generation.url}/{_SECOND_TABLE}"
    return ingest(
        parts.job.inputs,
        url,
        ColumnRules(parts.job, layout),
        table.block_rows,
        ingest_stage.workers(),
    )


def _far_rows_as_noise(block: Block, limit: float) -> dict[str, Array]:
    return {"labels": np.where(block.columns["distance"] > limit, NOISE, block.columns["labels"])}
