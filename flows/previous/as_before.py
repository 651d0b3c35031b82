"""This run's rows as the previous run's transform prepares them."""

from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.flows.preparation.rows import open_prepared
from swarmcluster.flows.record.declared import PreviousLabels
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.table.stored import Table


def table_as_before(parts: Parts, found: PreviousLabels) -> Table:
    """This run's input, in a table that has the previous run's columns."""
    return Table(f"{parts.generation.url}/{found['table']}")


def prepared_as_before(before: Parts, parts: Parts, found: PreviousLabels) -> Prepared:
    """Open this run's rows in the previous run's coordinates, as the stage `previous` left them."""
    table = table_as_before(parts, found)
    return open_prepared(table, before.transform["offset"], found["prepared"])
