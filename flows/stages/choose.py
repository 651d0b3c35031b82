"""The choose stage, which stores the `choice` of a method and of k."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.ordering import pool_size
from swarmcluster.flows import auto
from swarmcluster.flows.methods import FOR_GROUPS
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import COPIES_OF_A_SAMPLE, MB, Workload
from swarmcluster.flows.stages.stage import Stage

_PAIRS_BYTES = 48 * MB  # the distances within the sample that is scored


def _as_given(plan: Plan, parts: Parts) -> None:
    """Take the job's own method and k."""
    parts.choice = auto.new_choice(plan.job.method, plan.job.k)


def _copy(plan: Plan, parts: Parts) -> None:
    """Take the choice of the run that the plan starts from."""
    parts.choice = plan.source.choice


def _by_the_rows(plan: Plan, parts: Parts) -> None:
    """Choose the method that suits a sample of the rows. For cuts, also store `first_centres`."""
    job = plan.job
    if parts.is_from_words:
        parts.choice = auto.for_words(job).choice
        return
    rows, offset, _ = prepared_rows(parts)
    chosen = auto.for_rows(job, rows, load_transform(parts.transform))
    parts.first_centres = None if chosen.centres is None else chosen.centres + offset
    parts.choice = chosen.choice


def _cost(work: Workload) -> Cost:
    """Estimate the bytes for a whole fit of the sample, in the submitting process."""
    n_rows = max(min(auto.deciding_rows(work.width), work.n_rows), 1)
    estimator = work.plan.job.new_estimator(FOR_GROUPS).set_params(n_clusters=None)
    trial = estimator.cost(n_rows, work.width)
    n_pooled = pool_size(work.n_rows, work.width, n_rows)
    sample = COPIES_OF_A_SAMPLE * 4 * n_pooled * work.width + min(_PAIRS_BYTES, 20 * n_rows**2)
    return Cost(0, trial.task + trial.driver + sample, disk=0)


AS_GIVEN = Stage("choose", _as_given)
BY_THE_ROWS = Stage("choose", _by_the_rows, _cost)
COPY = Stage("choose", _copy)
