"""From a method's outputs for the prepared rows to arrays with one entry for each input row."""

import math
from typing import Any

import numpy as np

from swarmcluster.clustering.core.estimator import ROW_OUTPUT_FILL
from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Columns, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import renumber
from swarmcluster.flows.prepare.rows import Prepared
from swarmcluster.flows.results.run import Run
from swarmcluster.storage import files
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import StoredArray

PREVIOUS_CLUSTER = "previous_cluster"  # written by the join with the previous run, if there is one

_HOLD_CLUSTERS = ("labels", "member_of")
_DISTANCE_SAMPLE = 200_000  # leaves 200 rows beyond the highest quantile that is taken


def prepared_rows(run: Run) -> Prepared:
    """What the prepare stage left in the workspace of a run that is under way."""
    return Prepared(run.table, run.generation.workspace().load("prepared"))


def write_outputs(
    url: str, prepared: Prepared, outputs: Columns, numbers: Array, reach: float | None
) -> tuple[Array, int]:
    """Store the outputs, and `far` given a reach. Returns some distances, and how many are far."""
    table = prepared.table
    like = {name: pieces[0][:1] for name, pieces in outputs.items()}
    if reach is not None:
        like["far"] = np.zeros(1, bool)
    targets = {
        name: arrays.create_array(
            f"{url}/{name}",
            (table.n_rows, *first.shape[1:]),
            first.dtype,
            table.block_rows,
            ("row", "rank")[: first.ndim],
        )
        for name, first in like.items()
    }
    sources: dict[str, Any] = {
        name: prepared.expand(pieces, ROW_OUTPUT_FILL.get(name, 0))
        for name, pieces in outputs.items()
    }
    rows = Rows({"x": sources.pop("labels"), **sources}, table.sizes, 1)
    stride = math.ceil(table.n_rows / _DISTANCE_SAMPLE)
    distances, n_far = reduce_blocks("writing rows", rows, _write, targets, numbers, reach, stride)
    joined = [name for name in files.names(url) if name == PREVIOUS_CLUSTER]
    arrays.create_group(url, {"outputs": [*targets, *joined]})
    return np.concatenate(distances), n_far


def _write(
    block: Block, targets: dict[str, StoredArray], numbers: Array, reach: float | None, stride: int
) -> tuple[list[Array], int]:
    outputs = {"labels": block.x, **block.columns}
    outputs["far"] = outputs["distance"] > (np.inf if reach is None else reach)
    for name, target in targets.items():
        values = outputs[name]
        target.write(block.start, renumber(values, numbers) if name in _HOLD_CLUSTERS else values)
    sample = outputs["distance"][block.x != SET_ASIDE][::stride].copy()
    return [sample], int(outputs["far"].sum())
