"""The verb read: only read new rows as a stored run's were read, to compare them with its rows."""

from dataclasses import replace

from swarmcluster.flows.job import Job
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.stages import embed, ingest
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.flows.verbs import predict


def plan(job: Job, model: str) -> Plan:
    """Plan the start of a prediction. Its output holds only a table, and is no run for users."""
    return replace(predict.plan(job, model), verb="read")


def stages(plan: Plan) -> list[Stage]:
    """The stages that make a table, with its documents' vectors if the model has an embedder."""
    return [ingest.READ, *([embed.ALL] if plan.embedder else [])]
