"""The prepare stage: turn the table into the `prepared` rows, by a new or known `transform`."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.inputs import check_magnitude
from swarmcluster.flows.columns.encoder import Training
from swarmcluster.flows.columns.inference.gap_codes import code_notices
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation import wording
from swarmcluster.flows.preparation.apply_transform import Applied, apply_transform
from swarmcluster.flows.preparation.fit_transform import Fitted, fit_transform
from swarmcluster.flows.preparation.stored import load_transform, stored_transform
from swarmcluster.flows.record.declared import Preparation
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import MB, SAMPLE_BYTES, Workload
from swarmcluster.flows.stages.stage import Stage

_POSITION_BYTES = 4  # within its block, of a row that was set aside or filled
_COUNTS_BYTES = 10 * MB  # one task's counts of terms
_COUNTS_OF_TEXT = 6  # they take at most so many times their text


def _fit(plan: Plan, parts: Parts) -> None:
    """Fit a transform to the table and apply it."""
    workspace = parts.generation.workspace("prepare")
    training = Training(parts.table, plan.job, workspace, plan.embedder and parts.used_embedder)
    parts.preparation = apply_new(parts, fit_transform(training))


def _copy(plan: Plan, parts: Parts) -> None:
    """Prepare a copied table as the run did that it comes from."""
    _apply(parts, Fitted(load_transform(plan.source.transform)))
    parts.preparation = plan.source.preparation


def apply_new(parts: Parts, fitted: Fitted) -> Preparation:
    """Apply a transform to the table that it was fitted to, and say in words what it did."""
    applied = _apply(parts, fitted)
    if fitted.transform.metric == "euclidean":
        check_magnitude(max(applied.largest))
    return _in_words(parts, fitted, applied, fitted.transform.encoding.advice(parts.table))


def apply_known(parts: Parts, known: Fitted) -> Preparation:
    """Apply a transform that was fitted to another table, and say in words what it did."""
    applied = _apply(parts, known)
    return _in_words(parts, known, applied, known.transform.encoding.mismatches(parts.table))


def cost(work: Workload) -> Cost:
    """Estimate the bytes for a sample, a reduction, counts of terms, and the rows as float32."""
    counts = 0
    if work.layout.text:
        counts = min(work.n_results * _COUNTS_BYTES, _COUNTS_OF_TEXT * work.non_feature_bytes)
    disk = work.n_rows * (4 * work.width + _POSITION_BYTES)
    if work.is_reduced:  # the weights of terms are kept for a while
        disk += work.non_feature_bytes
    return Cost(work.reduction_bytes, SAMPLE_BYTES + work.reduction_bytes + counts, disk)


def _apply(parts: Parts, fitted: Fitted) -> Applied:
    """Store a `transform`, and the `prepared` rows that it makes of the table."""
    workspace = parts.generation.workspace("prepare")
    applied = apply_transform(parts.table, fitted.transform, workspace, fitted.largest)
    parts.prepared = applied.blocks
    parts.transform = stored_transform(fitted.transform)
    return applied


def _in_words(parts: Parts, fitted: Fitted, applied: Applied, more: list[str]) -> Preparation:
    """Summarise what was done to the table, with the notices about it and `more`."""
    table = parts.table
    notices = wording.left_out_notices(fitted.left_out)
    notices += code_notices(fitted.transform.encoding)
    notices += wording.missing_notices(table.n_rows, fitted.transform, applied)
    summary = wording.summary(table, fitted.transform, fitted.left_out)
    return Preparation(summary=summary, notices=notices + more, kept=False)


FIT = Stage("prepare", _fit, cost)
COPY = Stage("prepare", _copy, cost)
