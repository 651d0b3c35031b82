"""The approximate graph: compare all pairs within overlapping buckets, then merge the findings.

A task takes a run of buckets and copies their members out of one partition after another. A node
is met by several tasks, so a last pass merges their lists.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.rows import Window
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.bucket_kernels import enrol, search_buckets
from swarmcluster.clustering.neighbors.leaders import Choices, Leaders
from swarmcluster.clustering.neighbors.list_kernels import SLOTS, empty_lists, merge_lists
from swarmcluster.clustering.neighbors.pair_kernels import QUICK, make_scratch
from swarmcluster.clustering.neighbors.partitions import partition_rows
from swarmcluster.clustering.neighbors.store import Store, link_exactly

# One task's buckets hold at most so many partitions' worth of different nodes, and of members.
_TASK_NODES, _TASK_MEMBERS = 4, 16
# Tasks are planned in shelves, which are equal runs of one partition's buckets.
_SHELVES = 16
# A bucket of more than this many times the mean size is cut up, since its cost is the square.
_LARGEST_BUCKET = 16
_FOUND = ("positions", "squared", "ids")


class _Job(NamedTuple):
    """The buckets of one task."""

    leaders: Window
    first_bucket: int
    members: dict[int, Window]  # by partition: (bucket, position in the partition) pairs


def bucket_bytes(n: int, rows: int, width: int, k: int) -> int:
    """The most memory that a task of `link_in_buckets` takes, if a partition has so many `rows`."""
    nodes, members = min(n, _TASK_NODES * partition_rows(width)), _TASK_MEMBERS * rows
    slots = -(-k // SLOTS) * SLOTS
    searching = nodes * (max(4 * width, 8 * slots) + 8 * slots + 24) + 5 * rows * width
    return max(32 * members, 4 * members + searching)


def link_in_buckets(
    store: Store,
    leaders: Leaders,
    choices: Choices,
    budget: float,
    k: int,
    probes: list[Array],
    workspace: Workspace,
) -> list[tuple[Piece, Piece, Array]]:
    """For each partition: its neighbours, their distances, and those of its `probes`."""
    firsts = leaders.starts[store.first_cells]
    shelves = firsts[:-1, None] + np.diff(firsts)[:, None] * np.arange(_SHELVES) // _SHELVES
    shelves = np.append(shelves, firsts[-1])
    tasks = [
        task(_enrol, ranked, prices, budget, shelves, workspace, p)
        for p, (ranked, prices) in enumerate(zip(choices.ranked, choices.prices, strict=True))
    ]
    members, places = zip(*run_tasks("filling buckets", tasks), strict=True)
    jobs = list(_plan(store, leaders, shelves, list(members), np.array(places)))

    largest = int(_LARGEST_BUCKET * choices.joined(budget) * leaders.rows_each)
    tasks = [task(_search, store, job, largest, k, workspace, j) for j, job in enumerate(jobs)]
    found = run_tasks("finding neighbours", tasks)
    tasks = [
        task(_merge, store, p, [one[p] for one in found if p in one], k, some, workspace)
        for p, some in enumerate(probes)
    ]
    linked = run_tasks("merging neighbours", tasks)
    for key in ("members", *_FOUND):
        workspace.discard(f"graph.buckets.{key}")
    return linked


def _enrol(
    ranked: Piece,
    prices: Piece,
    budget: float,
    shelves: Array,
    workspace: Workspace,
    partition: int,
) -> tuple[Piece, Array]:
    """A partition's (bucket, position) pairs by bucket, and where each shelf starts in them."""
    pairs, starts = enrol(ranked[:], prices[:], budget, int(shelves[-1]))
    return workspace.write("graph.buckets.members", partition, pairs), starts[shelves].astype(
        np.int32
    )


def _plan(
    store: Store, leaders: Leaders, shelves: Array, members: list[Piece], places: Array
) -> Iterator[_Job]:
    """Each partition's shelves, halved until they fit a task. `places` is as `_enrol` gives it."""
    sizes, room = np.diff(store.node_starts), partition_rows(store.points[0].shape[1])

    def halve(home: int, start: int, stop: int, sources: Array) -> Iterator[_Job]:
        counts = places[sources, stop] - places[sources, start]
        sources, counts = sources[counts > 0], counts[counts > 0]
        nodes = np.minimum(counts, sizes[sources]).sum()
        fits = nodes <= _TASK_NODES * room and counts.sum() <= _TASK_MEMBERS * room
        if not fits and stop - start > 1:
            yield from halve(home, start, (start + stop) // 2, sources)
            yield from halve(home, (start + stop) // 2, stop, sources)
        elif not fits and len(sources) > 1:  # pairs between the halves are lost
            for half in np.array_split(sources, 2):
                yield from halve(home, start, stop, half)
        elif len(sources):
            low, high = (shelves[[start, stop]] - shelves[home * _SHELVES]).tolist()
            yield _Job(
                Window(leaders.points[home], low, high),
                int(shelves[start]),
                {
                    p: Window(members[p], *places[p, [start, stop]].tolist())
                    for p in sources.tolist()
                },
            )

    for home in range(len(sizes)):
        yield from halve(home, home * _SHELVES, (home + 1) * _SHELVES, np.arange(len(sizes)))


def _search(
    store: Store, job: _Job, largest: int, k: int, workspace: Workspace, number: int
) -> dict[int, list[Window]]:
    """By partition: its members' positions, and the squared distances and ids of their lists."""
    leaders = job.leaders[:]
    positions, members, borders = _number_members(store, job)
    starts = np.cumsum([0, *map(len, positions)]).tolist()
    spans = dict(zip(job.members, pairwise(starts), strict=True))
    x = np.empty((starts[-1], leaders.shape[1]), np.float32)
    ids: Array = np.full(len(x) + 1, -1, store.id_type)  # an empty slot's −1 picks the last
    for (partition, (start, stop)), at in zip(spans.items(), positions, strict=True):
        # In its default mode, `take` would copy through a buffer.
        store.points[partition][:].take(at, axis=0, out=x[start:stop], mode="clip")
        ids[start:stop] = store.ids(partition).take(at)

    lists, scratch = empty_lists(len(x), k), make_scratch(x.shape[1], QUICK)
    search_buckets(x, members, borders, leaders, largest, lists, scratch)
    del x

    found = (np.concatenate(positions), lists.best, ids[lists.ids])
    pieces = [
        workspace.write(f"graph.buckets.{key}", number, values)
        for key, values in zip(_FOUND, found, strict=True)
    ]
    return {p: [Window(piece, *span) for piece in pieces] for p, span in spans.items()}


def _number_members(store: Store, job: _Job) -> tuple[list[Array], Array, Array]:
    """Number the different nodes of a job through its partitions in order.

    Returns their positions in each partition, their numbers by bucket, and each bucket's first.
    """
    positions, buckets, numbers, count = [], [], [], 0
    for partition, window in job.members.items():
        pairs, met = window[:], np.zeros(store.points[partition].shape[0], bool)
        met[pairs[:, 1]] = True
        positions.append(np.flatnonzero(met).astype(np.int32))
        buckets.append(pairs[:, 0] - np.int32(job.first_bucket))
        numbers.append((met.cumsum(dtype=np.int32) + np.int32(count - 1))[pairs[:, 1]])
        count += len(positions[-1])
    order, _, borders = group(np.concatenate(buckets), job.leaders.shape[0])
    return positions, np.concatenate(numbers)[order], borders


def _merge(
    store: Store,
    partition: int,
    found: list[list[Window]],
    k: int,
    probes: Array,
    workspace: Workspace,
) -> tuple[Piece, Piece, Array]:
    lists = empty_lists(store.points[partition].shape[0], k, store.id_type)
    # The task that met the most nodes has the best lists, which spares insertions.
    for windows in sorted(found, key=lambda windows: -windows[0].shape[0]):
        merge_lists(lists, *(window[:] for window in windows))
    neighbours: Array = lists.ids[:, :k].astype(np.int64 if store.row_numbers else np.int32)
    distances = np.sqrt(lists.best[:, :k])
    if len(short := np.flatnonzero(neighbours[:, -1] < 0)):  # their buckets held too few others
        neighbours[short], distances[short] = link_exactly(store, partition, short, k)
    return (
        workspace.write("graph.neighbours", partition, neighbours),
        workspace.write("graph.distances", partition, distances),
        distances[probes],
    )
