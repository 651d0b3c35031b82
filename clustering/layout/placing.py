"""A drawn map, and how any row is placed on it: among its nearest nodes."""

from typing import TypedDict

import numpy as np

from swarmcluster.clustering.centres.lookup import (
    Lookup,
    batch_rows,
    lookup_of,
    nearest_cells,
    nearest_in_cells,
)
from swarmcluster.clustering.core.passes import map_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.layout.kernels import among_nodes
from swarmcluster.clustering.preprocessing.pca import Components, project

SEARCHED_WIDTH = 64
"""Wider nodes are kept and searched along so many principal axes, which bounds a map's size."""
_NEAREST = 4
# A row that misses its very nearest nodes still lands in their region of the map.
_PROBES = 2
_REACH = 1.2
_COPY = 1e-6  # of a node's spacing: a row so near to it differs only by rounding
_LOOSE_HOLD = 0.1  # a row that has changed settles among its neighbours, but no group wanders


class Map(TypedDict):
    """The nodes of a map, in the order of the lookup that holds them."""

    components: Components | None  # along which they are searched, if they are wide
    lookup: Lookup
    spacings: Array  # the squared distance within which a node has its nearest others
    xy: Array  # (nodes, 2)


def searchable(nodes: list[Piece], seed: int) -> tuple[Lookup, Array, Array]:
    """A lookup of the nodes, their spacings in its order, and the position of each in `nodes`."""
    x = np.concatenate([piece[:] for piece in nodes])
    lookup, order = lookup_of(x, seed)
    lookup["probes"] = _PROBES
    lookup["reach"] = _REACH
    squared = _nearest(lookup, x[order])[1]
    return lookup, np.where(np.isfinite(squared), squared, 0).max(axis=1), order


def place(drawn: Map, rows: Rows, workspace: Workspace) -> list[Piece]:
    """Two coordinates for any rows, by block."""
    return _placed(drawn, rows, workspace, with_holds=False)


def anchors_on(drawn: Map, rows: Rows, workspace: Workspace) -> list[Piece]:
    """Each row's two coordinates on an earlier map, and how firmly a new map should hold it there.

    A copy of a node is fixed, and a row within a node's spacing is held loosely. Others are free,
    so that a new group finds room of its own.
    """
    return _placed(drawn, rows, workspace, with_holds=True)


def _placed(drawn: Map, rows: Rows, workspace: Workspace, *, with_holds: bool) -> list[Piece]:
    """Place all rows in a pass."""
    given = workspace, "anchors" if with_holds else "placed", _place, drawn, with_holds
    batch = batch_rows(rows.width, _PROBES)
    return map_blocks("placing rows", rows, *given, batch_rows=batch)["xy"]


def _place(block: Block, drawn: Map, with_holds: bool) -> dict[str, Array]:
    """Place a batch of rows."""
    x = block.x if drawn["components"] is None else project(drawn["components"], block.x)
    nodes, squared = _nearest(drawn["lookup"], x)
    xy = among_nodes(nodes, squared, np.require(drawn["xy"], np.float32, ["C", "W"]))
    if not with_holds:
        return {"xy": xy}
    spacings = drawn["spacings"][nodes[:, 0]]
    nearness = [squared[:, 0] <= _COPY * spacings, squared[:, 0] <= spacings]
    return {"xy": np.column_stack([xy, np.select(nearness, [1, _LOOSE_HOLD]).astype(np.float32)])}


def _nearest(lookup: Lookup, x: Array) -> tuple[Array, Array]:
    """Each row's nearest nodes, and their squared distances."""
    return nearest_in_cells(lookup, x, nearest_cells(lookup, x), _NEAREST)
