"""The stage `previous`: label this run's rows with the previous run's transform and model."""

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import NOISE
from swarmcluster.clustering.core.passes import map_blocks
from swarmcluster.clustering.core.rows import Block, Columns, Rows
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import renumber
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.edits.editing import Editing
from swarmcluster.flows.embedder.model import is_same
from swarmcluster.flows.job import Job
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.apply_transform import apply_transform
from swarmcluster.flows.preparation.rows import open_prepared
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.previous.carry_over import have_same_ids
from swarmcluster.flows.record.declared import (
    Levels,
    PreparedBlocks,
    PreviousLabels,
    StoredTransform,
)
from swarmcluster.flows.record.levels import entries_of_rows
from swarmcluster.flows.record.outputs import FINE
from swarmcluster.flows.record.parts import Parts, embedder_of
from swarmcluster.flows.runtime.workload import Workload, in_turn, stored_output_bytes
from swarmcluster.flows.sources.source import Source
from swarmcluster.flows.stages import ingest as ingest_stage
from swarmcluster.flows.stages import prepare
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store.nested import PIECES
from swarmcluster.storage.table.stored import Table


def _label(plan: Plan, parts: Parts) -> None:
    """Store `previous_labels`. If the input lacks the columns for that, IDs must do instead."""
    before, workspace = plan.before, parts.generation.workspace("previous")
    try:
        table, blocks = prepare_as_earlier(plan.job, parts, before.transform, "previous")
    except (InputError, DataError) as error:
        if not have_same_ids(before, parts):
            raise InputError(
                "The previous run shares neither its columns nor IDs with this one, so its "
                f"clusters cannot be matched. {error}"
            ) from error
        return
    rows = open_prepared(table, before.transform["offset"], blocks).rows
    outputs = before.estimator.label_rows(rows, workspace)
    splits, edited = _edit_as_before(before, rows, outputs, workspace)
    rows = Rows.without_features(rows.sizes, labels=outputs["labels"], distance=outputs["distance"])
    limit = before.numbering["far_distance"]
    near = map_blocks("finding far rows", rows, workspace, "near", _far_rows_as_noise, limit)
    fine = None
    if (levels := before.numbering["levels"]) is not None:
        rows = rows.attach(labels=edited, fine=outputs[FINE])
        given = levels, before.numbering["numbers"], limit
        fine = map_blocks("finding fine clusters", rows, workspace, "fine", _fine, *given)["fine"]
    path = table.url.removeprefix(f"{parts.generation.url}/")
    parts.previous_labels = PreviousLabels(
        table=path, prepared=blocks, labels=near["labels"], fine=fine, parts=splits
    )


def _cost(work: Workload) -> Cost:
    """Estimate the bytes for reading and preparing the input again, then for the old model."""
    before = work.plan.before
    model = Cost(**before.cost)
    # The outputs, and the labels again: without far rows, and in each edit.
    disk = work.n_rows * (2 + len(before.edit_list)) * stored_output_bytes(before)
    reading = Cost(0, ingest_stage.cost(work).driver, 0)
    labelling = Cost(work.beyond_block(model.task), model.driver, disk)
    return in_turn(reading, prepare.cost(work), labelling)


def _edit_as_before(
    before: Parts, rows: Rows, outputs: Columns, workspace: Workspace
) -> tuple[list[list[Piece] | None], list[Piece]]:
    """Make the previous run's edits: give each row's part in each split, and its final label."""
    if before.edits is None:
        return [], outputs["labels"]
    editing = Editing(rows, {"labels": outputs["labels"]}, before.unedited["numbers"], workspace)
    splits = [editing.apply(step) for step in before.edit_list]
    return splits, editing.finish()[0]["labels"]


def prepare_as_earlier(
    job: Job, parts: Parts, stored: StoredTransform, name: str
) -> tuple[Table, PreparedBlocks]:
    """Apply an earlier transform to this run's input, which is read again if it lacks a column.

    What is written goes under `name`. Raises InputError or DataError if the input does not suit.
    """
    transform = load_transform(stored)
    table, layout = parts.table, transform.encoding.layout
    has_features = {*layout.features} <= {*table.layout.features}
    has_text = (layout.by_words, layout.texts) == (table.layout.by_words, table.layout.texts)
    if (embedder := embedder_of(stored)) is not None:
        if not is_same(embedder, parts.embedder):  # no model is run that was not named
            raise InputError(f"It was made with --embed {embedder['name']}.")
    elif not (has_features and has_text):
        url = f"{parts.generation.url}/{PIECES}/table-as-{name}"  # so that publishing deletes it
        source = Source(job, ColumnRules(job, layout))
        table = source.ingest(url, f"{url}-source", table.block_rows, ingest_stage.workers())
    applied = apply_transform(table, transform, parts.generation.workspace(name))
    return table, applied.blocks


def _far_rows_as_noise(block: Block, limit: float) -> dict[str, Array]:
    """A block's labels, with −1 for the rows whose distance is beyond the limit."""
    return {"labels": np.where(block.columns["distance"] > limit, NOISE, block.columns["labels"])}


def _fine(block: Block, levels: Levels, numbers: Array, limit: float) -> dict[str, Array]:
    """The numbers of a block's fine clusters, with −1 for the rows beyond the limit."""
    clusters = renumber(_far_rows_as_noise(block, limit)["labels"], numbers)
    entries = entries_of_rows(levels, clusters, block.columns["fine"])
    return {"fine": renumber(entries, levels["numbers"][FINE])}


LABEL = Stage("previous", _label, _cost)
