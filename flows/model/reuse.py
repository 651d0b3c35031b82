"""The reuse stage: a prediction, a recut or an edit takes its model from another run."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows.parts import Parts, stored_model
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.resources.workload import Workload
from swarmcluster.storage import files


def run(plan: Plan, parts: Parts) -> None:
    """Copy the `model` and its `cost`. A recut changes the number of clusters on the way."""
    assert plan.model is not None
    fitted = Parts(plan.model)
    if plan.kind == "recut":
        assert isinstance(plan.job.k, int)
        fitted.estimator.recut(plan.job.k, parts.generation.workspace("fit"))
    parts.model = stored_model(fitted.estimator)
    parts.cost = fitted.cost


def cost(work: Workload) -> Cost:
    """The copy is no larger than the run that it is taken from."""
    assert work.plan.model is not None
    return work.fit._replace(disk=files.size(work.plan.model.url))
