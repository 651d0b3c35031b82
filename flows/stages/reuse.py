"""The reuse stage: a prediction, a recut or an edit takes its model from another run."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.tasks import active_client
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts, stored_model
from swarmcluster.flows.runtime.workload import MB, Workload
from swarmcluster.storage import files


def run(plan: Plan, parts: Parts) -> None:
    """Copy the `model` and its `cost`. A recut changes the number of clusters on the way.

    A prediction reads the model where it is, and keeps only a `digest`.
    """
    assert plan.model is not None
    fitted = Parts(plan.model)
    if plan.kind == "recut":
        assert isinstance(plan.job.k, int)
        fitted.estimator.recut(plan.job.k, parts.generation.workspace("fit"))
    if plan.kind == "predict":
        parts.digest = fitted.digested()
    if _copies(plan):
        parts.model = stored_model(fitted.estimator)
        if plan.kind == "predict":
            parts.edits = fitted.edits
    parts.cost = fitted.cost


def cost(work: Workload) -> Cost:
    """The copy is no larger than the run that it is taken from."""
    assert work.plan.model is not None
    return work.fit._replace(disk=files.size(work.plan.model.url) if _copies(work.plan) else MB)


def _copies(plan: Plan) -> bool:
    """Workers elsewhere are only sure to reach the output, so they get a copy while they work."""
    scheduler = plan.job.scheduler
    is_here = scheduler in ("threads", "processes") or not (scheduler or active_client())
    return plan.kind != "predict" or not is_here
