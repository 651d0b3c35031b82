"""The verb recut: divide a stored run's rows into another number of clusters."""

from dataclasses import replace
from typing import Any

from swarmcluster.flows.methods import estimator_class
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts, stored_model
from swarmcluster.flows.stages import (
    fit,
    ingest,
    label,
    mapping,
    number,
    prepare,
    reuse,
    score,
    stability,
    write,
)
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.flows.verbs.on_run import plan_on_run
from swarmcluster.storage.errors import InputError


def plan(run: Parts, k: int | str, **settings: Any) -> Plan:
    """Plan to cut a run's hierarchy at k, or to fit its method again if it has no hierarchy."""
    method = estimator_class(run.choice["method"])
    parameters = {n: one for n, one in run.job.set.items() if n not in method.start_parameters}
    made = plan_on_run("recut", run, settings, k=k, set=parameters)
    if not isinstance(made.job.k, int):
        raise InputError("A recut takes one number of clusters, not a range.")
    made = replace(made, n_clusters=made.job.k)
    return made if method.can_recut else replace(made, fits=True, fitted_rows=True)


def stages(plan: Plan) -> list[Stage]:
    """The stages of a recut."""
    fitting = [*fit.graph_if_any(plan.job), fit.FIT]
    return [
        ingest.COPY,
        prepare.COPY,
        Stage("choose", _choose),
        *(fitting if plan.fits else [Stage("reuse", _cut_again, reuse.cost)]),
        label.FITTED_ROWS if plan.fitted_rows else label.NEW_ROWS,
        Stage("number", _number),
        *mapping.kept_if_any(plan.job),
        write.OUTPUTS,
        score.SCORE,
        stability.MEASURE if plan.fitted_rows else stability.NONE,
    ]


def _choose(plan: Plan, parts: Parts) -> None:
    """Store the run's `choice` with the new k. Its clusters are no longer natural groups."""
    choice = plan.source.choice
    finding = None if choice["finding"] == "groups" else choice["finding"]
    parts.choice = choice | {"k": plan.job.k, "finding": finding, "reason": "", "settled": None}


def _cut_again(plan: Plan, parts: Parts) -> None:
    """Store the run's model, with its hierarchy cut at the new k."""
    assert isinstance(plan.job.k, int)
    source = plan.source
    source.estimator.recut(plan.job.k, parts.generation.workspace("fit"))
    parts.model = stored_model(source.estimator)
    parts.cost = source.cost


def _number(plan: Plan, parts: Parts) -> None:
    """Number the new clusters from 0, and tell the user if that loses names or edits."""
    notices = []
    if plan.source.edits or plan.source.names:
        notices.append("A recut leaves out the run's names, merges and splits.")
    number.from_zero(parts, notices)
