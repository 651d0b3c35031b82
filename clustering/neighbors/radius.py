"""Search an index for the rows within a radius: of its own nodes, or of other rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.passes import take_rows
from swarmcluster.clustering.core.rows import Rows, block_rng
from swarmcluster.clustering.core.shuffle import Outbox, deliver, discard_delivered, send
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.lists import SLOTS
from swarmcluster.clustering.kernels.screening import find_nearest
from swarmcluster.clustering.neighbors.index import Index, IndexView, build_index
from swarmcluster.clustering.neighbors.layout_kernels import route
from swarmcluster.clustering.neighbors.partitions import PlaneTree
from swarmcluster.clustering.neighbors.probes import LEAST_MARGIN
from swarmcluster.clustering.neighbors.scan import QueryEffort, query, scan_partition
from swarmcluster.clustering.neighbors.search import is_exact_cheap, query_effort

LISTED = SLOTS - 1  # rows in a list. The last slot only tells that there are more.
RANGE_ROWS = 2**17  # whose lists are read at a time
_PROBES = 2048
# The share of pairs at the full radius that a search from one of the two must find. Most pairs are
# nearer, and are searched for from both ends.
_RECALL = 0.98
_LEAST_LIMIT = 1e-30  # so that a radius of 0 finds equal rows


class Near(NamedTuple):
    """Some rows, and the rows within the radius of each."""

    rows: Array  # (n,), rising
    others: Array  # (n, LISTED): the row itself may be among them; −1 for none
    squared: Array  # (n, LISTED)
    is_partial: Array  # (n,): whether there may be more


def near_each_other(rows: Rows, radius: float, workspace: Workspace, seed: int) -> Iterator[Near]:
    """Yield the rows that have others within the radius, range by range in their order."""
    index = build_index(rows, workspace, seed, distinct=False)
    given = index["tree"], _effort(index, len(rows), radius, seed), _limit(radius), workspace
    view = IndexView.of(index)
    tasks = [task(_list_near, view, p, *given) for p in range(len(view.points))]
    inboxes = deliver("sorting pairs", run_tasks("finding pairs", tasks), workspace, "near")
    workspace.discard("index.x")
    row_of = row_numbers(index)
    for inbox in inboxes:
        found = Near(*map(inbox.read, Near._fields))
        order = np.argsort(found.rows)
        yield Near(*(values[order] for values in found._replace(others=row_of[found.others])))
    discard_delivered(inboxes, workspace)


def nearest_within(
    stored: Rows, rows: Rows, radius: float, workspace: Workspace, seed: int
) -> Iterator[tuple[Array, Array]]:
    """For each block of `rows`, yield the nearest stored row within the radius, and its distance.

    It is −1 if there is none. If there are more than `LISTED`, it need not be the nearest.
    """
    index = build_index(stored, workspace, seed, distinct=False)
    effort = _effort(index, len(rows), radius, seed)
    by_node: Index = index | {"row_numbers": []}
    found = query(by_node, rows, SLOTS, effort, workspace, _first, _limit(radius))
    workspace.discard("index.x")
    row_of = row_numbers(index)
    for nodes, distances in zip(found["node"], found["distance"], strict=True):
        yield row_of[nodes[:]], distances[:]


def row_numbers(index: Index) -> Array:
    """Each node's row, and then −1, which the node −1 picks."""
    return np.concatenate([*(piece[:] for piece in index["row_numbers"]), [-1]])


def _limit(radius: float) -> float:
    """The squared distance that the rows within a radius are under."""
    squared = np.float32(np.clip(radius * radius, _LEAST_LIMIT, np.finfo(np.float32).max / 2))
    return float(np.nextafter(squared, np.float32(np.inf)))


def _first(nodes: Array, distances: Array) -> dict[str, Array]:
    """The nearest in each list."""
    return {"node": nodes[:, 0].copy(), "distance": distances[:, 0].copy()}


def _list_near(
    view: IndexView,
    partition: int,
    tree: PlaneTree,
    effort: QueryEffort,
    limit: float,
    workspace: Workspace,
) -> Outbox:
    """Search for a partition's nodes, and send those that have company to their range of rows."""
    found = scan_partition(view._replace(row_numbers=[]), partition, SLOTS, effort, limit)
    # Equal rows that lie on a plane are divided between its two sides by their numbers.
    low, high = (_partitions(tree, found.x, tiebreak) for tiebreak in (0.0, 1.0))
    is_partial = (found.ids[:, LISTED] >= 0) | (low != high)
    at = np.flatnonzero((found.ids[:, 1] >= 0) | is_partial)
    others = found.ids[at, :LISTED].astype(view.id_type)
    near = Near(view.ids(partition)[at], others, found.best[at, :LISTED], is_partial[at])
    n_ranges = -(-int(view.node_starts[-1]) // RANGE_ROWS)
    return send(near._asdict(), near.rows // RANGE_ROWS, n_ranges, workspace, "near", partition)[0]


def _effort(index: Index, n_queries: int, radius: float, seed: int) -> QueryEffort:
    """Choose the search margin for a radius.

    Real pairs may be too rare to tune on. So probes are moved by the radius, along the line between
    two other nodes of their cell, and the margin must reach the cells in which they land.
    """
    view = IndexView.of(index)
    n = int(view.node_starts[-1])
    if n <= _PROBES or is_exact_cheap(n_queries, n, view.centres.shape[1]):
        return query_effort(view, np.inf)
    firsts = 3 * np.sort(block_rng(seed, Stream.RADIUS_PROBES).choice(n // 3, _PROBES // 3, False))
    x = take_rows(Rows.of(view.points), (firsts[:, None] + np.arange(3)).ravel())[0]
    triples = x.reshape(len(firsts), 3, -1)
    steps = (np.roll(triples, 1, axis=1) - np.roll(triples, 2, axis=1)).reshape(x.shape)
    lengths = np.linalg.norm(steps, axis=1, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        moved = x + np.float32(radius) * (steps / np.where(lengths > 0, lengths, 1))
    home, reached = (np.square(x - _home_centres(index, one)).sum(axis=1) for one in (x, moved))
    margin = float(np.quantile(reached - home, _RECALL)) / _limit(radius)
    return query_effort(view, max(margin, LEAST_MARGIN))


def _partitions(tree: PlaneTree, x: Array, tiebreak: float) -> Array:
    """The partition that each row belongs to."""
    return route(x, np.full(len(x), tiebreak), tree["planes"], tree["children"])


def _home_centres(index: Index, x: Array) -> Array:
    """The centre of the cell that each row would be stored in."""
    partitions = _partitions(index["tree"], x, 0.0)
    centres = index["centres"][:]
    found = np.empty_like(x)
    for p in np.unique(partitions):
        own = centres[slice(*index["first_cells"][p : p + 2])]
        found[partitions == p] = own[find_nearest(x[partitions == p], own)[0]]
    return found
