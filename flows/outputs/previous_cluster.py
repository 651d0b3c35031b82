"""The output `previous_cluster`: a row's ID's cluster in the previous or the model's run, or −2."""

from swarmcluster.clustering.core.rows import Readable
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.vectors import in_blocks
from swarmcluster.flows.record.parts import Parts


def blocks(plan: Plan, parts: Parts) -> list[Readable] | None:
    """The previous clusters for each block of the table. None unless two runs were joined by ID."""
    shared = parts.shared_ids
    return None if shared is None else in_blocks(parts, shared["previous_clusters"])
