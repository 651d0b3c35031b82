"""The index: rows stored partition by partition and, within each, in cells of a few hundred."""

from typing import Any, NamedTuple, TypedDict

import numpy as np

from swarmcluster.clustering.centres.cells import form_cells
from swarmcluster.clustering.core.rows import Rows, block_rng
from swarmcluster.clustering.core.shuffle import Inbox
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.partitions import (
    PlaneTree,
    Routes,
    batches_of,
    discard_shuffle,
    fit_partition_tree,
    merge_equal_rows,
    send_to_partitions,
)

# A cell is the unit that a search takes or skips. Smaller ones fit a neighbourhood more closely,
# but fill the distance kernel's tiles less well.
CELL_ROWS = 256
# Larger cells, which only equal rows make, are split, so that the search can skip most of them.
_LARGEST_CELL = 8 * CELL_ROWS


class Index(TypedDict):
    """Rows stored by partition and cell, for neighbour search.

    A *node* is a stored row. Nodes and cells are numbered through all partitions in order.
    """

    tree: PlaneTree
    routes: Routes
    points: list[Piece]  # for each partition: (nodes, d)
    weights: list[Piece]  # for each partition, if equal rows were merged
    row_numbers: list[Piece]  # for each partition, if they were not
    centres: Piece  # (cells, d)
    radii: Array  # (cells,): no node lies further from its cell's centre
    cell_starts: Array  # (cells + 1,): each cell's first node
    first_cells: Array  # (partitions + 1,)


class IndexView(NamedTuple):
    """The fields of an `Index` that a search task needs, which are cheap to send."""

    points: list[Piece]
    row_numbers: list[Piece]
    centres: Piece
    radii: Array
    cell_starts: Array
    first_cells: Array

    @classmethod
    def of(cls, index: Index) -> "IndexView":
        """Take from an index the fields that a search task needs."""
        return cls(*(index[name] for name in cls._fields))  # type: ignore[literal-required]

    @property
    def node_starts(self) -> Array:
        """The number of each partition's first node, followed by the number of all nodes."""
        return np.asarray(self.cell_starts[self.first_cells])

    @property
    def id_type(self) -> Any:
        """The narrower of int32 and int64 that holds all `ids`."""
        return np.int32 if self.cell_starts[-1] <= np.iinfo(np.int32).max else np.int64

    def cell_range(self, partition: int) -> Array:
        """The numbers of a partition's cells."""
        return np.arange(self.first_cells[partition], self.first_cells[partition + 1])

    def cell_offsets(self, partition: int) -> Array:
        """Where in a partition each of its cells starts, and where the last one ends."""
        starts = self.cell_starts[self.first_cells[partition] : self.first_cells[partition + 1] + 1]
        return np.asarray(starts - starts[0])

    def ids(self, partition: int) -> Array:
        """The ids of a partition's nodes: row numbers if the index has them, else node numbers."""
        if self.row_numbers:
            return np.asarray(self.row_numbers[partition][:])
        return np.arange(*self.node_starts[partition : partition + 2])

    def by_partition(self, nodes: Array) -> list[Array]:
        """Split sorted node numbers by partition, as positions within each."""
        starts = self.node_starts
        parts = np.split(nodes, np.searchsorted(nodes, starts[1:-1]))
        return [part - first for part, first in zip(parts, starts, strict=False)]


def build_index(rows: Rows, workspace: Workspace, seed: int, *, distinct: bool) -> Index:
    """Sort rows into partitions and cells of nearby rows, and store them for searching.

    If `distinct`, equal rows become one node, with their weights summed.
    """
    tree = fit_partition_tree(rows, seed, distinct=distinct)
    routes, arrivals = send_to_partitions(
        rows, batches_of(rows), tree, workspace, "index", distinct=distinct
    )
    tasks = [task(_store_cells, inbox, workspace, p, seed) for p, inbox in arrivals]
    parts = run_tasks("forming cells", tasks)
    discard_shuffle(workspace, "index")

    def joined(key: str) -> Array:
        """One array of all partitions' results under this key."""
        return np.concatenate([part[key] for part in parts])

    routes["nodes"] = [part["nodes"] for part in parts]
    return Index(
        tree=tree,
        routes=routes,
        points=[part["x"] for part in parts],
        weights=[part["w"] for part in parts if distinct],
        row_numbers=[part["row"] for part in parts if not distinct],
        centres=workspace.write("index.centres", 0, joined("centres")),
        radii=joined("radii"),
        cell_starts=np.append(0, joined("sizes").cumsum()),
        first_cells=np.cumsum([0] + [len(part["sizes"]) for part in parts]),
    )


def _store_cells(inbox: Inbox, workspace: Workspace, partition: int, seed: int) -> dict[str, Any]:
    """Cluster one partition's rows into cells, and store them sorted by cell.

    Returns the stored pieces by name, with the cells' `centres`, `radii` and `sizes`.
    """
    x = inbox.read("x")
    if "w" in inbox.columns:
        x, w, sets = merge_equal_rows(x, inbox.read("w"))
        columns = {"x": x, "w": w}
    else:
        columns = {"x": x, "row": inbox.read("row")}
        sets = np.arange(len(x))

    centres, cells, squared = form_cells(
        x, CELL_ROWS, block_rng(seed, Stream.INDEX_CELLS, partition)
    )
    order, places, starts = group(cells, len(centres))
    cell_starts = np.unique(np.append(starts, _split_points(starts)))
    radii = np.sqrt(np.maximum.reduceat(squared.take(order), cell_starts[:-1]))
    stored = {key: values.take(order, axis=0) for key, values in columns.items()}
    stored["nodes"] = places.take(sets)
    return {k: workspace.write(f"index.{k}", partition, v) for k, v in stored.items()} | {
        "centres": centres[cells[order[cell_starts[:-1]]]],
        "radii": radii * np.float32(1 + 1e-5),  # rounding must not hide a neighbour
        "sizes": np.diff(cell_starts),
    }


def _split_points(starts: Array) -> Array:
    """The positions at which to cut oversized cells into parts, given each cell's start."""
    large = np.flatnonzero(np.diff(starts) > _LARGEST_CELL)
    points = [np.arange(starts[c], starts[c + 1] - CELL_ROWS, CELL_ROWS) for c in large]
    return np.concatenate([np.empty(0, np.int64), *points])
