"""The choose stage: the job's own method, the previous run's, or the one that suits the rows."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.passes import sample_rows
from swarmcluster.flows import auto
from swarmcluster.flows.methods import AUTO, FOR_GROUPS
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.preparation.transform import is_from_words
from swarmcluster.flows.previous.settled import comparing_cost, continue_choice
from swarmcluster.flows.record.declared import Choice
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import MB, Workload

_PAIRS_BYTES = 48 * MB  # the distances within the sample that is scored


def run(plan: Plan, parts: Parts) -> None:
    """Store the `choice`, and any `first_centres` for the fit."""
    job = plan.job
    if plan.model is not None:
        parts.choice = _of_the_model(plan, Parts(plan.model).choice)
    elif job.method != AUTO:
        choice = auto.new_choice(job.method, job.k, None, "")
        previous = plan.previous
        parts.choice = continue_choice(choice, Parts(previous), parts) if previous else choice
    elif is_from_words(parts.transform):
        parts.choice = auto.for_words(job).choice
    else:
        (rows, offset, _), kind = prepared_rows(parts), auto.kind_of_rows(parts.transform)
        x, w = sample_rows(rows, auto.deciding_rows(rows.width, kind), job.seed)
        if not w.any():
            raise DataError("Nearly all weights are zero. Leave those rows out of the input.")
        chosen = auto.for_rows(job, x[w > 0], w[w > 0], kind, is_all=len(w) == len(rows))
        parts.first_centres = None if chosen.centres is None else chosen.centres + offset
        parts.choice = chosen.choice


def cost(work: Workload) -> Cost:
    """A pass over the rows, and under `auto` a fit of the sample in the submitting process."""
    job = work.plan.job
    if job.method != AUTO and work.plan.previous is not None:
        return comparing_cost(work)
    if job.method != AUTO or work.plan.model is not None:
        return Cost(work.block_bytes, work.fit.driver, disk=0)
    n_rows = max(min(auto.deciding_rows(work.width), work.n_rows), 1)
    trial = job.new_estimator(FOR_GROUPS).set_params(n_clusters=None).cost(n_rows, work.width)
    sample = 4 * 4 * n_rows * work.width + min(_PAIRS_BYTES, 20 * n_rows**2)
    return Cost(work.block_bytes, trial.task + trial.driver + sample, disk=0)


def chosen_estimator(plan: Plan, parts: Parts) -> Clusterer:
    """The estimator that the plan fits."""
    choice = parts.choice
    k = tuple(choice["k"]) if isinstance(choice["k"], list) else choice["k"]
    estimator = plan.job.new_estimator(choice["method"])
    if is_from_words(parts.transform) and "from_words" in estimator.get_params():
        estimator.set_params(from_words=True)
    estimator.set_params(**choice["parameters"] | plan.job.set)
    estimator.set_params(n_clusters=k, metric=parts.transform["metric"])
    return estimator


def _of_the_model(plan: Plan, choice: Choice) -> Choice:
    """Cuts stay cuts at any k, but natural groups at another k are whatever the user makes them."""
    if plan.kind != "recut":
        return choice | {"settled": None} if plan.kind == "predict" else choice
    finding = None if choice["finding"] == "groups" else choice["finding"]
    return choice | {"k": plan.job.k, "finding": finding, "reason": "", "settled": None}
