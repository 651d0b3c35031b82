"""The graph stage: let a method build its neighbour graph, which the fit stage then loads."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.flows.stages.choose import chosen_estimator


def is_needed(plan: Plan) -> bool:
    """Whether the plan may fit a method that has a graph."""
    return plan.fits and any(estimator.has_graph for estimator in plan.job.estimators())


def run(plan: Plan, parts: Parts) -> None:
    """Leave the graph in the fit's workspace."""
    estimator, prepared = chosen_estimator(plan, parts), prepared_rows(parts)
    if not estimator.has_graph:
        return
    estimator.begin(prepared.rows, prepared.offset)
    estimator.build_graph(prepared.rows, parts.generation.workspace("fit"))


def cost(work: Workload) -> Cost:
    """The graph's disk is counted with the fit's."""
    return work.fit._replace(disk=0)
