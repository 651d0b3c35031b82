"""The reuse stage: a run that fits nothing takes its `model` from the run that it starts from."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts, stored_model
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.storage import files


def _copy(plan: Plan, parts: Parts) -> None:
    """Copy the `model`, its `edits`, its `absent` clusters and its `cost`."""
    source = plan.source
    parts.model = stored_model(source.estimator)
    parts.edits = source.edits
    parts.absent = source.absent
    parts.cost = source.cost


def cost(work: Workload) -> Cost:
    """Estimate the bytes for copying a model: the memory of its fit, and its run's disk."""
    return work.method._replace(disk=files.size(work.plan.source.generation.url))


COPY = Stage("reuse", _copy, cost)
