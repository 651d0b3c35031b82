"""Search an index for the rows within a radius: of its own nodes, or of other rows.

A row is searched for in its own partition, and *spills* into those whose planes it is close to. So
a task reads one partition only. Within that, a row visits the cells whose borders it is close to.

A pair at the radius r seldom lies straight across a border: in d dimensions, it reaches about r/√d
across. So "close" is a few times that reach, which is measured on steps between nearby nodes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.shuffle import Inbox, Outbox, deliver, discard_delivered, send
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.distances import squared_distances
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.lists import SLOTS
from swarmcluster.clustering.neighbors.index import IndexView, build_index
from swarmcluster.clustering.neighbors.partitions import PlaneTree, batches_of, partition_rows
from swarmcluster.clustering.neighbors.scan import scan_within
from swarmcluster.clustering.neighbors.search import is_exact_cheap, query_effort

LISTED = SLOTS - 1  # rows in a list. The last slot only tells that there are more.
RANGE_ROWS = 2**17  # whose lists are read at a time
_PROBES = 256  # in each partition
# In standard deviations of the reach. Of the pairs at the full radius that cross a border, a search
# from one end then misses 0.5%. If both ends search, one is at most half as far from the border.
_CLOSE = 2.5
_CLOSE_FROM_BOTH_ENDS = 1.5
_LEAST_LIMIT = 1e-30  # so that a radius of 0 finds equal rows
_ROUNDING = 1e-5  # of a row's height above a plane, as a share of its length


class Near(NamedTuple):
    """Some rows, and the rows within the radius of each. A row has a list from each partition."""

    rows: Array  # (n,), sorted
    others: Array  # (n, LISTED), nearest first, then −1. The row itself may be among them.
    squared: Array  # (n, LISTED)
    is_full: Array  # (n,): whether there are more


class _Search(NamedTuple):
    """An index, and how far to look in it."""

    view: IndexView
    tree: PlaneTree
    limit: float  # the squared distance that rows must be under
    margins: Array  # (partitions,): the search margin among each one's cells
    close: Array  # (planes,): a row that is so close to a plane spills over it
    n_queries: int
    workspace: Workspace


def near_each_other(rows: Rows, radius: float, workspace: Workspace, seed: int) -> Iterator[Near]:
    """Yield the rows that have others within the radius, range by range in their order."""
    search = _indexed(rows, len(rows), radius, _CLOSE_FROM_BOTH_ENDS, workspace, seed)
    tasks = [task(_search_own, search, p) for p in range(len(search.margins))]
    found, spilled = zip(*run_tasks("finding pairs", tasks), strict=True)
    yield from _collected(search, [*found], [box for boxes in spilled for box in boxes])


def nearest_within(
    stored: Rows, rows: Rows, radius: float, workspace: Workspace, seed: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield those of `rows` that have a stored row within the radius, range by range.

    Each comes with the nearest and its squared distance. Of very many, it may be any.
    """
    search = _indexed(stored, len(rows), radius, _CLOSE, workspace, seed)
    spilled = run_tasks("partitioning rows", rows.tasks(_spill_batch, batches_of(rows), search))
    for near in _collected(search, [], [box for boxes in spilled for box in boxes]):
        order = np.lexsort((near.others[:, 0], near.squared[:, 0], near.rows))
        firsts = order[np.unique(near.rows, return_index=True)[1]]
        yield near.rows[firsts], near.others[firsts, 0], near.squared[firsts, 0]


def _indexed(
    rows: Rows, n_queries: int, radius: float, close: float, workspace: Workspace, seed: int
) -> _Search:
    """Index rows, and plan a search that is exact if that is cheap."""
    index = build_index(rows, workspace, seed, distinct=False)
    view, normals = IndexView.of(index), index["tree"]["planes"][:, : rows.width]
    squared = np.float32(np.clip(radius * radius, _LEAST_LIMIT, np.finfo(np.float32).max / 2))
    limit = float(np.nextafter(squared, np.float32(np.inf)))
    margins, heights = np.full(len(view.points), np.inf), np.ones(len(normals))
    if not is_exact_cheap(n_queries, len(rows), rows.width):
        tasks = [task(_reaches, view, p, normals) for p in range(len(view.points))]
        at_cells, at_planes = zip(*run_tasks("measuring steps", tasks), strict=True)
        margins = close * np.array(at_cells) / np.sqrt(limit)
        heights = np.minimum(close * np.max(at_planes, axis=0), 1)
    return _Search(view, index["tree"], limit, margins, radius * heights, n_queries, workspace)


def _reaches(view: IndexView, partition: int, normals: Array) -> tuple[float, Array]:
    """How far a step of length 1 reaches across a partition's borders, as root mean squares.

    For cells, that is the change in the difference of the squared distances to the two nearest
    centres. For each plane, it is the change in height. Neither is less than for random directions.
    """
    x, cells = view.points[partition][:], view.cell_range(partition)
    centres = view.centres[:][cells]
    # Wide cells get more probes, so that a crowd of copies does not speak for the other rows.
    weights = np.repeat(view.radii[cells], np.diff(view.cell_offsets(partition))).cumsum(
        dtype=float
    )
    at = np.searchsorted(weights, np.linspace(0, weights[-1], _PROBES, endpoint=False))
    steps = (x[at - 1] - x[np.maximum(at - 2, -len(x))]).astype(float)
    lengths = np.linalg.norm(steps, axis=1, keepdims=True)
    steps /= np.where(lengths > 0, lengths, 1)
    nearest = np.argsort(squared_distances(x[at], centres), axis=1)[:, :2]
    across = 2.0 * (centres[nearest[:, -1]] - centres[nearest[:, 0]]).astype(float)
    at_random = np.square(across).mean()
    at_cells = max(np.square((steps * across).sum(axis=1)).mean(), at_random, _LEAST_LIMIT)
    at_planes = np.square(steps @ normals.T).mean(axis=0).clip(min=1 / x.shape[1])
    return float(np.sqrt(at_cells)), np.sqrt(at_planes)


def _search_own(search: _Search, partition: int) -> tuple[Outbox, list[Outbox]]:
    """Search a partition for its own nodes. Sends what is found, and the rows that spill."""
    rows = search.view.ids(partition)
    found, x, is_full = _scan(search, partition, None, rows, partition)
    at, partitions = _close_partitions(search, x)
    spills = (partitions != partition) & ~is_full[at]
    sent = _spill(search, x, rows, at[spills], partitions[spills], partition)
    return found, sent


def _spill_batch(blocks: Iterator[Block], search: _Search) -> list[Outbox]:
    """Send consecutive blocks' rows to all partitions that they are in or close to."""
    held = list(blocks)
    x, first = np.concatenate([block.x for block in held]), held[0]
    del held
    rows = first.start + np.arange(len(x))
    return _spill(search, x, rows, *_close_partitions(search, x), first.number)


def _close_partitions(search: _Search, x: Array) -> tuple[Array, Array]:
    """List each row of x with each partition that it is in or close to, as two arrays."""
    planes, children = search.tree["planes"], search.tree["children"]
    slack = _ROUNDING * np.sqrt(np.einsum("ij,ij->i", x, x))
    rows, partitions = [], []
    waiting = [(0 if len(planes) else -1, np.arange(len(x), dtype=np.int32))]
    while waiting:
        node, at = waiting.pop()
        if node < 0:
            rows.append(at)
            partitions.append(np.full(len(at), -1 - node, np.int32))
        elif len(at):
            normal = planes[node, :-2].astype(np.float32)
            heights = (x @ normal)[at] if 4 * len(at) > len(x) else x[at] @ normal
            heights = heights - planes[node, -1]
            close = search.close[node] + slack[at]
            waiting.append((children[node, 0], at[heights <= close]))
            waiting.append((children[node, 1], at[heights >= -close]))
    return np.concatenate(rows), np.concatenate(partitions)


def _spill(
    search: _Search, x: Array, rows: Array, at: Array, partitions: Array, sender: int
) -> list[Outbox]:
    """Send each row x[at[i]] to partitions[i], a partition's worth at a time."""
    step, n_partitions = partition_rows(x.shape[1]), len(search.margins)
    sent = []
    for number, start in enumerate(range(0, len(at), step)):
        some, to = at[start : start + step], partitions[start : start + step]
        columns = {"x": x[some], "row": rows[some]}
        own = number * max(search.n_queries, n_partitions) + sender  # no other task's number
        sent.append(send(columns, to, n_partitions, search.workspace, "spilled", own)[0])
    return sent


def _collected(search: _Search, found: list[Outbox], spilled: list[Outbox]) -> Iterator[Near]:
    """Search for the rows that have spilled, and yield all that was found, range by range."""
    workspace = search.workspace
    if spilled:
        arrived = deliver("spilling rows", spilled, workspace, "spilled")
        step = partition_rows(search.view.centres.shape[1])
        batches = [
            (p, inbox.rows(start, start + step))
            for p, inbox in enumerate(arrived)
            for start in range(0, sum(part.shape[0] for part in inbox.columns["row"]), step)
        ]
        tasks = [task(_search_spilled, search, *b, i) for i, b in enumerate(batches, len(found))]
        found = found + run_tasks("finding pairs across partitions", tasks)
        discard_delivered(arrived, workspace)
    workspace.discard("index.x")
    inboxes = deliver("sorting pairs", found, workspace, "near")
    for inbox in inboxes:
        near = Near(*map(inbox.read, Near._fields))
        order = np.argsort(near.rows, kind="stable")
        near = Near(*(values[order] for values in near))
        yield near
    discard_delivered(inboxes, workspace)


def _search_spilled(search: _Search, partition: int, arrived: Inbox, sender: int) -> Outbox:
    """Search a partition for rows that have spilled into it, and send what is found."""
    return _scan(search, partition, arrived.read("x"), arrived.read("row"), sender)[0]


def _scan(
    search: _Search, partition: int, x: Array | None, rows: Array, sender: int
) -> tuple[Outbox, Array, Array]:
    """Search a partition for x, or else its nodes, and send lists to their `rows`' ranges.

    Also returns the rows as they were searched for, and whether each one's list is full.
    """
    view = search.view
    effort = query_effort(view, float(search.margins[partition]))
    found, places = scan_within(view, partition, x, SLOTS, search.limit, effort)
    is_full = found.ids[:, LISTED] >= 0
    has_company = found.ids[places, 1 if x is None else 0] >= 0
    at = places[has_company]
    ids = np.append(view.ids(partition), -1).astype(view.id_type)  # an empty slot picks the last
    near = Near(
        rows[has_company], ids[found.ids[at, :LISTED]], found.best[at, :LISTED], is_full[at]
    )
    ranges = near.rows // RANGE_ROWS, -(-search.n_queries // RANGE_ROWS)
    return send(near._asdict(), *ranges, search.workspace, "near", sender)[0], found.x, is_full
