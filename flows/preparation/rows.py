"""How later stages read what the prepare stage left."""

from functools import partial
from typing import Any

from swarmcluster.clustering.core.prepared import Prepared, Selection
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import PreparedBlocks
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.table.stored import Table


def prepared_rows(parts: Parts) -> Prepared:
    """The rows that are clustered in a run that is under way."""
    return open_prepared(parts.table, parts.transform["offset"], parts.prepared)


def open_prepared(table: Table, offset: Array, blocks: PreparedBlocks) -> Prepared:
    """The rows that `apply_transform` made of a table, with the table's weights."""
    selection = Selection(table.sizes, blocks["set_aside"])
    x: Any = blocks["x"] or table.features
    sources: dict[str, Any] = {"x": [x[block] for block in selection.blocks]}
    if table.weights:
        sources["w"] = selection.select(table.weights)
    return Prepared(Rows(sources, selection.sizes, len(offset)), offset, selection)


def original_rows(table: Table, transform: Transform, selection: Selection) -> Rows | None:
    """The selected rows in the user's units: encoded and filled, but no more. None for text."""
    if transform.encoding.content.is_text:
        return None
    return encoded_rows(table, transform, selection).viewed(partial(_filled, transform))


def encoded_rows(table: Table, transform: Transform, selection: Selection) -> Rows:
    """The selected rows as they are encoded, with their gaps."""
    return selected(transform.encoding.rows(table), selection)


def selected(encoded: Rows, selection: Selection) -> Rows:
    """The selected ones of a table's encoded rows."""
    sources: dict[str, Any] = encoded.sources
    sources = {name: selection.select(blocks) for name, blocks in sources.items()}
    return Rows(sources, selection.sizes, encoded.width, encoded.views)


def _filled(transform: Transform, block: Block) -> Block:
    """Fill an encoded block's gaps."""
    return block._replace(x=transform.filled(block.x))
