"""The prepare stage: fit a `transform`, or take the model's, and apply it to the table."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import check_magnitude, has_direction, to_kernel_form
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation import wording
from swarmcluster.flows.preparation.fit_transform import Fitted, fit_transform
from swarmcluster.flows.preparation.keep_transform import keep_transform
from swarmcluster.flows.preparation.transform import (
    encoded_rows,
    imputed,
    is_from_words,
    needed_layout,
    not_finite,
    to_coordinates,
)
from swarmcluster.flows.record.declared import Preparation, PreparedBlocks, Transform
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import SAMPLE_BYTES, Workload
from swarmcluster.storage.table.stored import Table

_POSITION_BYTES = 4  # within its block, of a row that was set aside or filled


class _Applied(NamedTuple):
    """What became of some blocks. The lists have an entry for each."""

    x: list[Piece | None]
    set_aside: list[Piece | None]
    largest: list[float]  # magnitude
    causes: Counter[str]  # of setting rows aside
    n_missing: Array  # in each encoded column
    n_imputed: int  # rows
    filled: list[Piece | None]  # their positions


def run(plan: Plan, parts: Parts) -> None:
    """Store `transform`, `preparation` and the `prepared` blocks."""
    job, workspace = plan.job, parts.generation.workspace("prepare")
    if plan.model is None:
        kept = plan.previous and keep_transform(parts.table, Parts(plan.previous), job)
        fitted = kept or fit_transform(parts.table, workspace, job, plan.encoder)
    else:
        fitted = Fitted.stored(Parts(plan.model).transform)
    parts.prepared, preparation = apply_transform(parts.table, fitted, workspace)
    if plan.model is not None and plan.kind != "predict":  # the table is that run's too
        preparation = Parts(plan.model).preparation
    parts.preparation = preparation
    parts.transform = fitted.transform


def cost(work: Workload) -> Cost:
    """The prepared rows are kept as float32, and the weights of terms for a while."""
    return Cost(
        task=work.block_bytes + work.reduction_bytes,
        driver=SAMPLE_BYTES + work.reduction_bytes + work.counting_bytes,
        disk=work.n_rows * (4 * work.width + _POSITION_BYTES) + work.load_bytes * work.reduced,
    )


def apply_transform(
    table: Table, fitted: Fitted, workspace: Workspace
) -> tuple[PreparedBlocks, Preparation]:
    """Write a table's prepared rows to the workspace, and say what was done to them."""
    transform = fitted.transform
    if fitted.largest is not None and _changes_nothing(table, transform):
        none: list[Piece | None] = [None] * len(table.sizes)
        found = _Applied([], none, [fitted.largest], Counter(), np.zeros(0), 0, none)
    else:
        rows = encoded_rows(table, transform)
        found = reduce_blocks("preparing rows", rows, _apply, transform, workspace)
    if found.causes.total() == table.n_rows:
        raise DataError(f"No row can be clustered: {wording.counted(found.causes)}.")
    if transform["metric"] == "euclidean":
        # New rows may all lie at zero, but not the rows of a fit.
        check_magnitude(max(found.largest) if fitted.origin == "new" else max(*found.largest, 1.0))
    notices = [
        *wording.left_out_notices(fitted.left_out),
        *wording.missing_notices(table, transform, found.causes, found.n_missing, found.n_imputed),
        *(wording.text_notices if fitted.origin == "new" else wording.unseen_levels)(
            table, transform
        ),
    ]
    blocks = PreparedBlocks(x=found.x or None, set_aside=found.set_aside, filled=found.filled)
    return blocks, Preparation(
        summary=wording.summary(table, fitted), notices=notices, kept=fitted.origin == "kept"
    )


def _changes_nothing(table: Table, transform: Transform) -> bool:
    steps = transform["fences"], transform["centre"], transform["components"]
    return (
        table.dtype == "float32"
        and (transform["metric"], transform["function"]) == ("euclidean", "none")
        and all(step is None for step in steps)
        and not (transform["levels"] or transform["places"] or transform["offset"].any())
        and needed_layout(transform).features == table.layout.features
    )


def _apply(block: Block, transform: Transform, workspace: Workspace) -> _Applied:
    is_text = is_from_words(transform) or transform["encoder"] is not None
    is_dense = isinstance(block.x, np.ndarray)
    gaps = np.isnan(block.x) if is_dense else np.zeros((0, 0), bool)
    n_missing = gaps.sum(axis=0) if gaps.any() else np.zeros(gaps.shape[1], np.int64)
    x = imputed(transform, block.x) if n_missing.any() or not is_dense else block.x
    missing, infinite = not_finite(x, block.w)
    kept = np.flatnonzero(~(missing | infinite))
    causes = Counter({wording.MISSING: int(missing.sum()), wording.INFINITE: int(infinite.sum())})
    piece, largest = None, 0.0
    if len(kept):
        given = x if len(kept) == len(block.w) else x[kept]
        x = to_coordinates(transform, given)
        if is_text or transform["metric"] == "cosine":
            directed = has_direction(x)
            if transform["components"] is not None and transform["centre"] is None:
                directed &= has_direction(given)  # projecting has moved them off zero
            causes[wording.why_no_direction(transform)] = int((~directed).sum())
            x, kept = x[directed], kept[directed]
    if len(kept):
        largest = max(float(x.max()), -float(x.min()))
        with np.errstate(over="ignore"):  # `largest` has such values refused
            x = to_kernel_form(x, transform["metric"], transform["offset"])
        piece = workspace.write("prepared.x", block.number, x)
    dropped = np.delete(np.arange(len(block.w), dtype=np.int32), kept)
    aside = workspace.write("prepared.aside", block.number, dropped) if len(dropped) else None
    rows = kept[gaps[kept].any(axis=1)] if n_missing.any() else kept[:0]
    filled = (
        workspace.write("prepared.filled", block.number, rows.astype(np.int32))
        if len(rows)
        else None
    )
    return _Applied([piece], [aside], [largest], +causes, n_missing, len(rows), [filled])
