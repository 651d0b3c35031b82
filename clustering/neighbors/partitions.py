"""Move rows into partitions of nearby rows, and move results back into the rows' own order.

A tree of planes, fitted to a sample, gives partitions of about equal size however skewed the data
are. Equal rows reach the same partition, which is how they are merged without a global sort.
"""

import math
from collections.abc import Callable, Iterator
from typing import TypedDict

import numpy as np

from swarmcluster.clustering.core.passes import take_rows
from swarmcluster.clustering.core.rows import Block, Columns, Rows, block_rng
from swarmcluster.clustering.core.shuffle import Inbox, Outbox, inbox, send
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.layout_kernels import find_equal_rows, route

# A search holds two partitions, a copy of one and their neighbour lists.
_PARTITION_VALUES = 2**23
_MOST_ROWS = 2**17
# Mid-sized data is still cut into up to 8 parts, so that a laptop's cores share it.
_LAPTOP_PARTS = 8
_FEWEST_ROWS = 2**13
# Sample rows a partition: its size then lands within about 6% of the plan.
_SAMPLE = 256
_POWER_STEPS = 8


class PlaneTree(TypedDict):
    """A binary tree of planes whose leaves are the partitions, as `route` takes it."""

    planes: Array  # (splits, d + 2)
    children: Array  # (splits, 2)


class Routes(TypedDict):
    """Where each row went, for `to_row_order`. A batch is a run of blocks that one task sorted."""

    block_sizes: list[list[int]]  # for each batch
    starts: Array  # (batches, partitions + 1): where each partition's rows lie in a sorted batch
    places: list[Piece]  # for each batch: where each of its rows went in the sorted batch
    nodes: list[Piece]  # for each partition: where each row that arrived went in the partition


def partition_rows(width: int) -> int:
    """The most rows of this width that a partition is planned to hold."""
    return max(min(_PARTITION_VALUES // width, _MOST_ROWS), _SAMPLE)


def merge_equal_rows(x: Array, w: Array) -> tuple[Array, Array, Array]:
    """Merge equal rows: give the distinct ones, their summed weights, and each row's number."""
    x = x + np.float32(0)  # makes −0 and 0 the same bits
    salts = block_rng(0).integers(2**63, size=(x.shape[1],), dtype=np.uint64)
    firsts, sets = find_equal_rows(x.view(np.uint32), salts)
    if len(firsts) == len(x):
        return x, w, sets
    return x.take(firsts, axis=0), np.bincount(sets, w), sets


def fit_partition_tree(rows: Rows, seed: int, *, distinct: bool) -> PlaneTree:
    """Fit a tree of planes that divides the rows into partitions of about equal size.

    Each plane splits a sample at a quantile of its principal direction.
    """
    n = len(rows)
    parts = max(math.ceil(n / partition_rows(rows.width)), min(_LAPTOP_PARTS, n // _FEWEST_ROWS))
    parts += parts % 2 if parts > 1 else 0
    rng = block_rng(seed, Stream.PARTITION_PLANES)
    positions = np.sort(rng.choice(n, min(n, _SAMPLE * max(parts, 16)), replace=False))
    sample, w = take_rows(rows, positions)
    tiebreaks = positions / n
    if distinct:
        sample = merge_equal_rows(sample, w)[0]
        parts = math.ceil(parts * len(sample) / len(positions))
        tiebreaks = np.zeros(len(sample))

    planes: list[Array] = []
    children: list[list[int]] = []
    leaves = iter(range(-1, -parts - 1, -1))

    def split(x: Array, tiebreaks: Array, parts: int) -> int:
        """Add the planes that divide x into so many parts, and return the subtree's root."""
        if parts > 1:
            plane = _plane(x, tiebreaks, parts // 2 / parts, rng)
            above = route(x, tiebreaks, plane[None], np.array([[-1, -2]])).astype(bool)
            if above.any() and not above.all():
                node = len(planes)
                planes.append(plane)
                children.append([])
                children[node] += [split(x[~above], tiebreaks[~above], parts // 2)]
                children[node] += [split(x[above], tiebreaks[above], parts - parts // 2)]
                return node
        return next(leaves)

    split(sample, tiebreaks, parts)
    return PlaneTree(
        planes=np.array(planes).reshape(-1, rows.width + 2),
        children=np.array(children, np.int64).reshape(-1, 2),
    )


def _plane(x: Array, tiebreaks: Array, share_below: float, rng: np.random.Generator) -> Array:
    """A plane across the rows' principal direction, with `share_below` of them below it.

    It is d + 2 numbers: the normal, the factor for the tiebreaks, and the threshold.
    """
    centred = x - x.mean(axis=0, dtype=np.float64)
    direction: Array = rng.normal(size=(x.shape[1],))
    for _ in range(_POWER_STEPS):
        direction = centred.T @ (centred @ direction)
        direction /= np.linalg.norm(direction) or 1.0
    heights: Array = x @ direction
    # If equal rows are not merged, row numbers break the tie, or all copies would go one way.
    scale = 1e-9 * abs(np.quantile(heights, share_below)) + 1e-60
    return np.array([*direction, scale, np.quantile(heights + scale * tiebreaks, share_below)])


def batches_of(rows: Rows) -> list[range]:
    """Divide the block numbers into consecutive runs, one for each task that sorts rows."""
    step = max(1, min(partition_rows(rows.width), len(rows) // 4) // max(rows.sizes))
    numbers = range(len(rows.sizes))
    return [numbers[first : first + step] for first in numbers[::step]]


def send_to_partitions(
    rows: Rows,
    batches: list[range],
    tree: PlaneTree,
    workspace: Workspace,
    name: str,
    *,
    distinct: bool,
    most_rows: int | None = None,
) -> tuple[Routes, list[tuple[int, Inbox]]]:
    """Sort the rows by partition in tasks; return where each went, and the inboxes.

    The caller must then set `routes["nodes"]`.

    An inbox has `x`, and either `w` (if `distinct`, with a batch's equal rows merged) or `row`.
    A partition that gets over `most_rows` has several inboxes. Each comes with its partition.
    """
    arguments = (tree, len(rows), workspace, name, distinct)
    results = run_tasks("partitioning rows", rows.tasks(_sort_batch, batches, *arguments))
    outboxes, places = zip(*results, strict=True)
    starts, partitions = _divided(np.array([box.starts for box in outboxes]), most_rows)
    outboxes = tuple(box._replace(starts=own) for box, own in zip(outboxes, starts, strict=True))
    routes = Routes(
        block_sizes=[[rows.sizes[number] for number in batch] for batch in batches],
        starts=starts,
        places=list(places),
        nodes=[],
    )
    return routes, [(partition, inbox(outboxes, i)) for i, partition in enumerate(partitions)]


def _divided(starts: Array, most_rows: int | None) -> tuple[Array, list[int]]:
    """Split each partition's rows into inboxes of about `most_rows`, between batches.

    `starts` (batches, partitions + 1) says where each partition's rows lie in each sorted batch.
    Returns the same for the inboxes, and each inbox's partition.
    """
    columns = [np.zeros(len(starts), starts.dtype)]
    partitions = []
    for partition, counts in enumerate(np.diff(starts, axis=1).T):
        inboxes = (counts.cumsum() - counts) // (most_rows or counts.sum() + 1)
        for one in np.unique(inboxes[counts > 0] if counts.any() else 0):
            columns.append(counts * (inboxes == one))
            partitions.append(partition)
    return np.cumsum(columns, axis=0, dtype=starts.dtype).T, partitions


def _sort_batch(
    batch: Iterator[Block], tree: PlaneTree, n: int, workspace: Workspace, name: str, distinct: bool
) -> tuple[Outbox, Piece]:
    """Write one batch's rows sorted by partition; return the outbox and where each row went.

    If `distinct`, its equal rows are merged first.
    """
    blocks = list(batch)
    x = np.concatenate([block.x for block in blocks])
    number = blocks[0].number
    if distinct:
        x, w, sets = merge_equal_rows(x, np.concatenate([block.w for block in blocks]))
        columns = {"x": x, "w": w}
        tiebreaks = np.zeros(len(x))
    else:
        sets = np.arange(len(x))
        columns = {"x": x, "row": blocks[0].start + sets}
        tiebreaks = columns["row"] / n
    leaves = route(x, tiebreaks, tree["planes"], tree["children"])
    outbox, places = send(
        columns, leaves, len(tree["planes"]) + 1, workspace, f"{name}.sorted", number
    )
    return outbox, workspace.write(f"{name}.places", number, places.take(sets))


def discard_shuffle(workspace: Workspace, name: str) -> None:
    """Delete the sorted rows that `send_to_partitions` wrote, once they have been read."""
    for key in ("x", "w", "row"):
        workspace.discard(f"{name}.sorted.{key}")


_Unpack = Callable[[dict[str, Array]], dict[str, Array]]


def to_row_order(
    routes: Routes, by_partition: Columns, workspace: Workspace, name: str, unpack: _Unpack = dict
) -> Columns:
    """Bring values that are stored by partition and node back into the rows' own order.

    Columns may travel as one array, which takes fewer requests. `unpack` then parts them again.
    """
    tasks = [
        task(_for_arrivals, {k: v[p] for k, v in by_partition.items()}, nodes, workspace, name, p)
        for p, nodes in enumerate(routes["nodes"])
    ]
    arrived = run_tasks("collecting results", tasks)

    # Rows arrived in the order of their batches, so they are already sorted for the way back.
    starts = np.pad(np.diff(routes["starts"], axis=1).cumsum(axis=0), [(1, 0), (0, 0)])
    outboxes = [Outbox(columns, starts[:, p]) for p, columns in enumerate(arrived)]
    tasks = []
    first_block = 0
    for batch, (sizes, places) in enumerate(
        zip(routes["block_sizes"], routes["places"], strict=True)
    ):
        received = inbox(outboxes, batch)
        tasks.append(task(_for_rows, received, places, sizes, unpack, workspace, name, first_block))
        first_block += len(sizes)
    batches = run_tasks("restoring the rows' order", tasks)
    for key in by_partition:
        workspace.discard(f"{name}.arrived.{key}")
    return {key: [piece for batch in batches for piece in batch[key]] for key in batches[0]}


def _for_arrivals(
    values: dict[str, Piece], nodes: Piece, workspace: Workspace, name: str, partition: int
) -> dict[str, Piece]:
    """Store a partition's per-node values for each row that arrived in it, in that order."""
    at = nodes[:]
    return {
        key: workspace.write(f"{name}.arrived.{key}", partition, piece[:].take(at, axis=0))
        for key, piece in values.items()
    }


def _for_rows(
    received: Inbox,
    places: Piece,
    sizes: list[int],
    unpack: _Unpack,
    workspace: Workspace,
    name: str,
    first: int,
) -> Columns:
    """Put the values `received` for one batch in its rows' order, and store them by block."""
    blocks = np.split(places[:], np.cumsum(sizes[:-1], dtype=int))
    columns = {}
    for key in received.columns:
        for part, values in unpack({key: received.read(key)}).items():
            columns[part] = [
                workspace.write(f"{name}.{part}", first + i, values.take(at, axis=0))
                for i, at in enumerate(blocks)
            ]
    return columns
