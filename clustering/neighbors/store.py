"""What tasks read of an index, and the search that compares a row with every node."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.list_kernels import (
    Lists,
    drop_self,
    empty_lists,
    merge_lists,
)
from swarmcluster.clustering.neighbors.pair_kernels import compare, make_scratch


class Store(NamedTuple):
    """The part of an `Index` that a task needs."""

    points: list[Piece]
    row_numbers: list[Piece]
    centres: Piece
    radii: Array
    cell_starts: Array
    first_cells: Array

    @classmethod
    def of(cls, index: Any) -> "Store":
        return cls(*(index[name] for name in cls._fields))

    @property
    def node_starts(self) -> Array:
        """Each partition's first node, and the number of nodes."""
        return np.asarray(self.cell_starts[self.first_cells])

    @property
    def id_type(self) -> Any:
        """The narrower of int32 and int64 that holds all `ids`."""
        return np.int32 if self.cell_starts[-1] <= np.iinfo(np.int32).max else np.int64

    def cell_range(self, partition: int) -> Array:
        """The numbers of a partition's cells."""
        return np.arange(self.first_cells[partition], self.first_cells[partition + 1])

    def cell_borders(self, partition: int) -> Array:
        """Where in a partition each of its cells starts, and where the last one ends."""
        starts = self.cell_starts[self.first_cells[partition] : self.first_cells[partition + 1] + 1]
        return np.asarray(starts - starts[0])

    def ids(self, partition: int) -> Array:
        """What a graph calls a partition's nodes: their row numbers, if the index has them."""
        if self.row_numbers:
            return np.asarray(self.row_numbers[partition][:])
        return np.arange(*self.node_starts[partition : partition + 2])

    def by_partition(self, nodes: Array) -> list[Array]:
        """Rising node numbers as positions in each partition."""
        starts = self.node_starts
        shares = np.split(nodes, np.searchsorted(nodes, starts[1:-1]))
        return [share - first for share, first in zip(shares, starts, strict=False)]


def search_all(
    store: Store, partition: int, x: Array, k: int, margin: float | None = None
) -> Lists:
    """For each row of x, its k nearest nodes in one partition, by their positions in it.

    They are exact unless a `margin` is given, as `make_scratch` takes it.
    """
    points, centres = store.points[partition][:], store.centres[:][store.cell_range(partition)]
    lists, scratch = empty_lists(len(x), k), make_scratch(x.shape[1], margin)
    rows = np.arange(len(x), dtype=np.int32)
    for centre, span in zip(centres, pairwise(store.cell_borders(partition)), strict=True):
        compare(x, rows, points, np.arange(*span, dtype=np.int32), centre, lists, scratch)
    return lists


def link_exactly(store: Store, partition: int, at: Array | slice, k: int) -> tuple[Array, Array]:
    """The ids and distances, both (n, k), of the nearest others of some of a partition's nodes."""
    x = store.points[partition][:][at]
    lists, rows = empty_lists(len(x), k + 1, store.id_type), np.arange(len(x), dtype=np.int32)
    for other in range(len(store.points)):
        best, positions, _ = search_all(store, other, x, k + 1)
        ids: Array = np.append(store.ids(other), -1).astype(store.id_type)  # −1 picks the last
        merge_lists(lists, rows, best, ids[positions])
    return drop_self(lists.best, lists.ids, store.ids(partition)[at], k)
