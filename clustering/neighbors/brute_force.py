"""Search by comparing a row with every node."""

from itertools import pairwise

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.lists import (
    Lists,
    drop_self,
    empty_lists,
    merge_lists,
)
from swarmcluster.clustering.kernels.pairs import compare, make_scratch
from swarmcluster.clustering.neighbors.index import IndexView


def search_partition(
    view: IndexView, partition: int, x: Array, k: int, epsilon: float | None = None
) -> Lists:
    """For each row of x, its k nearest nodes in one partition, by their positions in it.

    They are exact unless `epsilon` is given, as `make_scratch` takes it.
    """
    points = view.points[partition][:]
    centres = view.centres[:][view.cell_range(partition)]
    lists = empty_lists(len(x), k)
    scratch = make_scratch(x.shape[1], epsilon)
    rows = np.arange(len(x), dtype=np.int32)
    for centre, span in zip(centres, pairwise(view.cell_offsets(partition)), strict=True):
        compare(x, rows, points, np.arange(*span, dtype=np.int32), centre, lists, scratch)
    return lists


def exact_neighbours(
    view: IndexView, partition: int, at: Array | slice, k: int
) -> tuple[Array, Array]:
    """Find the k nearest others of a partition's nodes `at`, by comparing with every node.

    Returns their ids and distances, both (n, k).
    """
    x = view.points[partition][:][at]
    lists = empty_lists(len(x), k + 1, view.id_type)
    rows = np.arange(len(x), dtype=np.int32)
    for other in range(len(view.points)):
        best, positions, _ = search_partition(view, other, x, k + 1)
        ids: Array = np.append(view.ids(other), -1).astype(view.id_type)  # −1 picks the last
        merge_lists(lists, rows, best, ids[positions])
    return drop_self(lists.best, lists.ids, view.ids(partition)[at], k)
