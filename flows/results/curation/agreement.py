"""Keep rows apart that differ only in what a table's clustering did not see."""

from functools import partial

import numpy as np
import pandas as pd

from swarmcluster.clustering.core.passes import map_blocks
from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.encoder import Content, Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.inference.by_sample import INDEX
from swarmcluster.storage.readers import values
from swarmcluster.storage.table.stored import Table

KEY_WIDTH = 4  # coordinates of 16 bits each, which hold a row's hash


def is_of_measurements(encoding: Encoding) -> bool:
    """Whether the rows are a table's. A vector or a document is the whole of what it stands for."""
    return encoding.content is Content.TABLE and set(encoding.roles.values()) != {Role.VECTOR}


def unseen_columns(table: Table, encoding: Encoding) -> list[str]:
    """The stored columns that were not clustered, or only in part. IDs and row counts are none.

    The latter are those that were parsed, such as a time that counts by its hour of the day.
    """
    spelt = table.layout.features
    if set(encoding.layout.features) <= set(spelt):  # a prediction's table may have other names
        spelt = encoding.layout.features
    seen = {table.layout.id, *(one.name for one in spelt if one.form != "raw")}
    seen |= {name for name, why in table.layout.left_out.items() if why == INDEX}
    return [name for name in table.schema.names if name not in seen]


def kept_apart(
    points: Prepared, table: Table, encoding: Encoding, radius: float, workspace: Workspace
) -> Rows:
    """Give points more coordinates, which are equal if the rows agree, and else beyond the radius.

    Rows agree if they have the same `unseen_columns` and the same gaps.
    """
    given = table, unseen_columns(table, encoding)
    keys = map_blocks("hashing columns", encoding.rows(table), workspace, "keys", _hash, *given)
    rows = points.rows.attach(key=points.selection.select(keys["key"]))
    return rows.viewed(partial(_with_key, 2 * radius or 1.0), rows.width + KEY_WIDTH)


def _hash(block: Block, table: Table, names: list[str]) -> dict[str, Array]:
    """Hash the named columns of an encoded block's rows, and where they have gaps."""
    parts = dict(enumerate(np.packbits(np.isnan(block.x), axis=1).T))
    for column in table.read(block.number, names).columns:
        parts[len(parts)] = values.as_text(column).fill_null("").to_numpy(zero_copy_only=False)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(parts), index=False).to_numpy()
    return {"key": hashes.view(np.uint16).reshape(-1, KEY_WIDTH).astype(np.int32)}


def _with_key(step: float, block: Block) -> Block:
    """Add a block's hashes to its points, in steps of this length."""
    return block._replace(x=np.hstack([block.x, (step * block.columns["key"]).astype(np.float32)]))
