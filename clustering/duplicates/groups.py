"""Choose rows to keep, so that each other row is within a radius of one, and no two of them are.

Rows are taken in their order, and one is kept unless an earlier kept row is within the radius. A
neighbour list is short, so it may not show that. The kept rows whose lists were full are therefore
searched again among themselves, which thins a crowd several times over in each round. Rows whose
keeper is dropped in such a round look for another, and start afresh if there is none.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.rows import Block, Rows, rows_per_block
from swarmcluster.clustering.core.tasks import run_tasks
from swarmcluster.clustering.core.workspace import Piece, Prefixed, Workspace
from swarmcluster.clustering.duplicates.kernels import drop_later
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.cost import scan_bytes, tree_bytes
from swarmcluster.clustering.neighbors.radius import (
    LISTED,
    RANGE_ROWS,
    near_each_other,
    nearest_within,
)

_ROW_BYTES = 32  # its keeper, its distance, its position, and some flags and copies
_LIST_BYTES = 40 * LISTED  # as read, renumbered and sorted


class Groups(NamedTuple):
    """Each row's keeper, which is itself if it is kept, and its squared distance to that."""

    keepers: Array
    squared: Array


class _Subset(NamedTuple):
    """Some of the rows, and their rising positions among all."""

    rows: Rows
    positions: Array

    def only(self, mask: Array, workspace: Workspace) -> "_Subset":
        """Copy those that a mask of all rows marks into blocks of their own."""
        at = np.flatnonzero(mask[self.positions])
        size = rows_per_block(self.rows.width)
        starts = np.array(self.rows.starts)
        tasks = []
        for number, some in enumerate(np.split(at, range(size, len(at), size))):
            blocks = np.unique(np.searchsorted(starts, some, side="right") - 1).tolist()
            tasks += self.rows.tasks(_copy, [blocks], some, workspace, number)
        return _Subset(Rows.of(run_tasks("collecting rows", tasks)), self.positions[at])


def find_groups(rows: Rows, radius: float, workspace: Workspace, seed: int) -> Groups:
    """Give each row a keeper within the radius. The workspace is left for the caller to clear."""
    scopes = (Prefixed(workspace, f"step{step}") for step in count())
    numbers = np.arange(len(rows), dtype=np.int32 if len(rows) < 2**31 else np.int64)
    groups = Groups(numbers.copy(), np.zeros(len(rows), np.float32))
    pending = _Subset(rows, numbers)
    while True:
        has_company = _thin(pending, radius, groups, scopes, seed)
        is_orphan = groups.keepers[groups.keepers] != groups.keepers
        if not is_orphan.any():
            return groups
        kept = pending.only(has_company & (groups.keepers == numbers), next(scopes))
        orphans = pending.only(is_orphan, next(scopes))
        groups.keepers[is_orphan] = orphans.positions
        groups.squared[is_orphan] = 0
        found = nearest_within(kept.rows, orphans.rows, radius, next(scopes), seed)
        for at, nearest, squared in found:
            groups.keepers[orphans.positions[at]] = kept.positions[nearest]
            groups.squared[orphans.positions[at]] = squared
        if not (is_alone := is_orphan & (groups.keepers == numbers)).any():
            return groups
        pending = orphans.only(is_alone, next(scopes))


def groups_cost(n: int, width: int) -> Cost:
    """Estimate the bytes for `find_groups`. On disk, rows are copied twice while being indexed."""
    driver = _ROW_BYTES * n + max(_LIST_BYTES * min(n, RANGE_ROWS), tree_bytes(n, width))
    return Cost(scan_bytes(n, width, LISTED), driver, disk=n * (8 * width + _LIST_BYTES // 4))


def _thin(
    some: _Subset, radius: float, groups: Groups, scopes: Iterator[Workspace], seed: int
) -> Array:
    """Drop rows until no two that are kept are within the radius.

    Returns a mask of the rows that had any other so near.
    """
    has_company = np.zeros(len(groups.keepers), bool)
    while True:
        is_crowded = np.zeros_like(has_company)
        for near in near_each_other(some.rows, radius, next(scopes), seed):
            rows = some.positions[near.rows]
            others = np.where(near.others < 0, -1, some.positions[near.others])
            drop_later(rows, others, near.squared, *groups)
            has_company[rows] = has_company[others[others >= 0]] = True
            is_crowded[rows[near.is_full & (groups.keepers[rows] == rows)]] = True
        if is_crowded.sum() < 2:
            return has_company
        some = some.only(is_crowded, next(scopes))


def _copy(blocks: Iterator[Block], positions: Array, workspace: Workspace, number: int) -> Piece:
    """Store the rows at rising positions as one block."""
    parts = []
    for block in blocks:
        first, last = np.searchsorted(positions, [block.start, block.start + len(block.x)])
        parts.append(block.x[positions[first:last] - block.start])
    return workspace.write("subset", number, np.concatenate(parts))
