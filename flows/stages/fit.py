"""The fit stage: fit the job's estimator to the prepared rows."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.previous.carry_over import keep_settled, start_warm
from swarmcluster.flows.record.declared import FitCost
from swarmcluster.flows.record.parts import Parts, stored_model
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.flows.stages.choose import chosen_estimator


def run(plan: Plan, parts: Parts) -> None:
    """Store the `model` and its `cost`."""
    estimator, (rows, offset, _) = chosen_estimator(plan, parts), prepared_rows(parts)
    before, workspace = plan.previous and Parts(plan.previous), parts.generation.workspace("fit")
    if before and estimator.can_warm_start:
        start_warm(estimator, before, parts)
    elif parts.first_centres is not None:
        estimator.start_from(parts.first_centres)
    estimator.fit_rows(rows, workspace, offset)
    if before and estimator.keeps_clusters:
        keep_settled(estimator, before, parts, workspace)
    parts.model = stored_model(estimator)
    task, driver, disk = map(int, estimator.cost(len(rows), rows.width))
    parts.cost = FitCost(task=task, driver=driver, disk=disk)


def cost(work: Workload) -> Cost:
    """The method's own estimate."""
    return work.fit
