"""Apply a transform to a whole table, and set aside the rows that cannot be clustered."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import LARGEST, has_direction, to_kernel_form
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.preparation.filling import not_finite
from swarmcluster.flows.preparation.steps.scale import Scale
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import PreparedBlocks
from swarmcluster.storage.table.stored import Table

MISSING, INFINITE = "a missing value", "an infinite value"  # why a row is set aside
_TOO_LARGE = "a value too large to compute with"


class Applied(NamedTuple):
    """What became of some blocks. The lists have an entry for each."""

    x: list[Piece | None]  # no entries if the table's own features will do
    set_aside: list[Piece | None]  # positions within the block
    filled: list[Piece | None]  # likewise
    largest: list[float]  # magnitude, with the rows that are set aside for it
    causes: Counter[str]  # of setting rows aside
    n_missing: Array  # in each encoded column
    n_filled: int  # rows

    @property
    def blocks(self) -> PreparedBlocks:
        """What later stages need of it."""
        return PreparedBlocks(x=self.x or None, set_aside=self.set_aside, filled=self.filled)


def apply_transform(
    table: Table, transform: Transform, workspace: Workspace, largest: float | None = None
) -> Applied:
    """Write a table's prepared rows to the workspace. Raises DataError if all are set aside.

    If `largest`, the largest magnitude in a table without gaps, is known, and the transform
    changes nothing, the table is not even read.
    """
    if largest is not None and largest <= LARGEST and _changes_nothing(table, transform):
        none: list[Piece | None] = [None] * len(table.sizes)
        return Applied([], none, none, [largest], Counter(), np.zeros(0), 0)
    rows = transform.encoding.rows(table)
    applied: Applied = reduce_blocks("preparing rows", rows, _apply, transform, workspace)
    if applied.causes.total() == table.n_rows:
        raise DataError(f"No row can be clustered: {counted(applied.causes)}.")
    return applied


def counted(causes: Counter[str]) -> str:
    """How many rows have each cause, as a phrase."""
    return ", ".join(f"{n:,} {'has' if n == 1 else 'have'} {cause}" for cause, n in causes.items())


def _changes_nothing(table: Table, transform: Transform) -> bool:
    """Whether the table's array of features is already what kernels take."""
    is_plain = table.dtype == "float32" and transform.metric == "euclidean"
    has_no_step = not transform.steps and not transform.offset.any()
    return is_plain and has_no_step and transform.encoding.is_identity(table)


def _apply(block: Block, transform: Transform, workspace: Workspace) -> Applied:
    """Fill, transform and write one encoded block, without the rows that are set aside."""
    is_dense = isinstance(block.x, np.ndarray)
    gaps = np.isnan(block.x) if is_dense else np.zeros((0, 0), bool)
    has_gaps = bool(gaps.any())
    x = transform.filled(block.x) if has_gaps or not is_dense else block.x
    missing, infinite = not_finite(x, block.w)
    causes = Counter({MISSING: int(missing.sum()), INFINITE: int(infinite.sum())})
    kept = np.flatnonzero(~(missing | infinite))
    if len(kept):
        x, is_zero = _coordinates(transform, x if len(kept) == len(block.w) else x[kept])
        if is_zero.any():
            causes[transform.encoding.encoders[0].why_zero] = int(is_zero.sum())
            x, kept = x[~is_zero], kept[~is_zero]

    piece, largest = None, 0.0
    if len(kept):
        largest = max(float(x.max()), -float(x.min()))
    if transform.metric == "euclidean" and not largest <= LARGEST:
        is_in_range = (np.abs(x) <= LARGEST).all(axis=1)
        causes[_TOO_LARGE] = int((~is_in_range).sum())
        x, kept = x[is_in_range], kept[is_in_range]
    if len(kept):
        x = to_kernel_form(x, transform.metric, transform.offset)
        piece = workspace.write("prepared.x", block.number, x)
    set_aside = np.delete(np.arange(len(block.w)), kept)
    filled = kept[gaps[kept].any(axis=1)] if has_gaps else kept[:0]
    return Applied(
        [piece],
        [_write_positions(workspace, "prepared.aside", block, set_aside)],
        [_write_positions(workspace, "prepared.filled", block, filled)],
        [largest],
        +causes,
        gaps.sum(axis=0) if has_gaps else np.zeros(gaps.shape[1], np.int64),
        len(filled),
    )


def _coordinates(transform: Transform, encoded: Array) -> tuple[Array, Array]:
    """Finite rows after all steps, and which of them are zero where a direction is needed."""
    with np.errstate(over="ignore", invalid="ignore"):  # such rows are then set aside
        x = transform.coordinates(encoded)
    if transform.metric != "cosine" and not transform.encoding.content.is_text:
        return x, np.zeros(len(x), bool)
    is_zero = ~has_direction(x)
    if transform.step(Scale) is None:  # projecting on components moves rows off zero
        is_zero |= ~has_direction(encoded)
    return x, is_zero


def _write_positions(workspace: Workspace, name: str, block: Block, rows: Array) -> Piece | None:
    """Keep the positions of some of a block's rows, unless there are none."""
    return workspace.write(name, block.number, rows.astype(np.int32)) if len(rows) else None
