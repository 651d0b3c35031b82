"""The fit stage: fit the job's estimator to the prepared rows."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows.parts import FitCost, Parts
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.prepare.rows import prepared_rows
from swarmcluster.flows.previous.carry_over import start_warm
from swarmcluster.flows.resources.workload import Workload


def run(plan: Plan, parts: Parts) -> None:
    """Store the `model` and its `cost`."""
    estimator, (rows, offset, _) = plan.job.new_estimator(), prepared_rows(parts)
    if plan.previous is not None and estimator.can_warm_start:
        start_warm(estimator, Parts(plan.previous), parts)
    estimator.fit_rows(rows, parts.generation.workspace("fit"), offset)
    parts.save_estimator(estimator)
    task, driver, disk = map(int, estimator.cost(len(rows), rows.width))
    parts.cost = FitCost(task=task, driver=driver, disk=disk)


def cost(work: Workload) -> Cost:
    """The method's own estimate."""
    return work.fit
