"""The outlier scores of a finished run's rows.

A prediction has stored them. A fit has not, since scoring can take longer than all the rest of it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.rows import Readable, read
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.preparation.reference import reference_bytes, reference_of, score_table
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.preparation.vectors import output_blocks
from swarmcluster.flows.record.outputs import OUTLIER_SCORE
from swarmcluster.flows.results.curation.working import working_on
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.runtime.workload import COPIES_OF_A_SAMPLE, MB, Workload

Scores = Sequence[Readable] | None
"""By block of a run's table. An earlier format's prediction has none once its model is gone."""

_SEARCH_BYTES = 16 * MB  # the lists of a block's cells and neighbours


@contextmanager
def scored(
    run: StoredRun, resources: Mapping[str, Any], wanted: Sequence[Readable] | None = None
) -> Iterator[Scores]:
    """Yield what `score_blocks` gives, computed with these resources, or else on threads here.

    The caller's Dask client is not used unasked, since its workers may not reach the run.
    """
    resources = {**resources, "scheduler": resources.get("scheduler") or "threads"}
    if OUTLIER_SCORE in run.outputs or not run.has_model:
        yield _stored(run)
        return
    with working_on(run._parts, "export", scoring_cost, resources) as workspace:
        yield score_blocks(run, workspace, wanted)


def score_blocks(
    run: StoredRun, workspace: Workspace, wanted: Sequence[Readable] | None = None
) -> Scores:
    """Score a run's rows into a workspace, unless it has stored their scores.

    `wanted` has positions within each block. Other rows may then have NaN.
    """
    if OUTLIER_SCORE in run.outputs or not run.has_model:
        return _stored(run)
    transform = load_transform(run.transform)
    return score_table(run.table, transform, reference_of(run._parts), workspace, wanted)


def scores_at(run: StoredRun, positions: Array) -> Array | None:
    """The scores of the rows at rising positions. Only those are computed."""
    table = run.table
    wanted = np.split(positions % table.block_rows, positions.searchsorted(table.starts[1:]))
    with scored(run, {}, wanted) as scores:
        if scores is None:
            return None
        return np.concatenate([read(one)[at] for one, at in zip(scores, wanted, strict=True)])


def score_heading(beside: Collection[str]) -> str:
    """The scores' heading beside these input columns. A user's own score keeps its name."""
    heading = OUTLIER_SCORE
    while heading in beside:
        heading += "_run"
    return heading


def scoring_cost(work: Workload) -> Cost:
    """Estimate the bytes for the reference in each process, and for the scores on disk."""
    reference = reference_bytes(work.plan.source.fitted.table.n_rows, work.dense_width)
    task = reference + work.reduction_bytes + _SEARCH_BYTES
    return Cost(task, COPIES_OF_A_SAMPLE * reference + work.reduction_bytes, 4 * work.n_rows)


def _stored(run: StoredRun) -> Scores:
    """The blocks of the scores that a run has stored, if any."""
    return output_blocks(run._parts, OUTLIER_SCORE) if OUTLIER_SCORE in run.outputs else None
