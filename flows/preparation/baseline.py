"""A run's `baseline`: the summaries of its columns, with which later tables are compared."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.tasks import in_this_thread
from swarmcluster.flows.monitoring.drifted import summarise
from swarmcluster.flows.monitoring.watched import watch_table
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.record.declared import Baseline, ColumnSummaries
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import SAMPLE_BYTES, Workload


def new_baseline(plan: Plan, parts: Parts) -> Baseline | None:
    """The baseline to store. A prediction has none, and an edit or a recut has its source's."""
    if not plan.fitted_rows:
        return None
    if plan.model is not None and plan.source.baseline is not None:
        return plan.source.baseline
    is_kept = plan.previous is not None and parts.preparation["kept"]
    return Baseline(rows=_summarise(parts), first=first_rows_of(plan.before) if is_kept else None)


def rows_of(run: Parts) -> ColumnSummaries:
    """The summaries of a run's own rows. They are made now for a prediction or an earlier format.

    That is done here, since workers on other machines may not reach the run.
    """
    return run.baseline["rows"] if run.baseline else in_this_thread(_summarise, run)


def first_rows_of(run: Parts) -> ColumnSummaries:
    """The summaries of the rows that a run's transform was fitted to, so that drift adds up."""
    fitted = run.fitted
    return (fitted.baseline and fitted.baseline["first"]) or rows_of(fitted)


def watching_cost(work: Workload) -> Cost:
    """Estimate the bytes for a watched sample, and for a block of an earlier run's table."""
    return Cost(0, SAMPLE_BYTES + work.block_bytes, 0)


def _summarise(run: Parts) -> ColumnSummaries:
    """Sample a run's table, and summarise its columns."""
    return summarise(watch_table(run.table, load_transform(run.transform).encoding))
