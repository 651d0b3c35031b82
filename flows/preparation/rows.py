"""How later stages read what the prepare stage left."""

from functools import partial
from typing import Any

from swarmcluster.clustering.core.prepared import Prepared, Selection
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.flows.preparation.transform import encoded_rows, imputed
from swarmcluster.flows.record.declared import PreparedBlocks, Transform
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.table.stored import Table


def prepared_rows(parts: Parts) -> Prepared:
    """The rows that are clustered in a run that is under way."""
    return open_prepared(parts.table, parts.transform, parts.prepared)


def open_prepared(table: Table, transform: Transform, blocks: PreparedBlocks) -> Prepared:
    """The rows that `apply_transform` made of a table, with the table's weights."""
    selection = Selection(table.sizes, blocks["set_aside"])
    x: Any = blocks["x"] or table.features
    sources: dict[str, Any] = {"x": [x[block] for block in selection.blocks]}
    if table.weights:
        sources["w"] = selection.select(table.weights)
    offset = transform["offset"]
    return Prepared(Rows(sources, selection.sizes, len(offset)), offset, selection)


def original_rows(table: Table, transform: Transform, selection: Selection) -> Rows | None:
    """The selected rows in the user's units: imputed, categories as 0 and 1. None for text."""
    if table.layout.by_words:
        return None
    encoded = encoded_rows(table, transform)
    sources: dict[str, Any] = encoded.sources
    sources = {name: selection.select(blocks) for name, blocks in sources.items()}
    rows = Rows(sources, selection.sizes, encoded.width, encoded.views)
    return rows.viewed(partial(_imputed, transform))


def _imputed(transform: Transform, block: Block) -> Block:
    return block._replace(x=imputed(transform, block.x))
