"""The graph stage: let a method build its neighbour graph, which the fit stage then loads."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows.methods import estimator_class
from swarmcluster.flows.parts import Parts
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.prepare.rows import prepared_rows
from swarmcluster.flows.resources.workload import Workload


def is_needed(plan: Plan) -> bool:
    """Whether the plan fits a method that has a graph."""
    return plan.kind == "fit" and estimator_class(plan.job.method).has_graph


def run(plan: Plan, parts: Parts) -> None:
    """Leave the graph in the fit's workspace."""
    estimator, prepared = plan.job.new_estimator(), prepared_rows(parts)
    estimator.begin(prepared.rows, prepared.offset)
    estimator.build_graph(prepared.rows, parts.generation.workspace("fit"))


def cost(work: Workload) -> Cost:
    """The graph's disk is counted with the fit's."""
    return work.fit._replace(disk=0)
