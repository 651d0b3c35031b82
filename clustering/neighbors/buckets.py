"""The approximate graph: compare all pairs within overlapping buckets, then merge the lists.

A task takes consecutive buckets and copies their members out of one partition after another. A node
is in the buckets of several tasks, so a last pass merges their neighbour lists.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.rows import Window
from swarmcluster.clustering.core.shuffle import Inbox, Outbox, inbox, send
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.codes import QUICK
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.lists import empty_lists, merge_lists
from swarmcluster.clustering.kernels.pairs import make_scratch
from swarmcluster.clustering.neighbors.brute_force import exact_neighbours
from swarmcluster.clustering.neighbors.bucket_kernels import memberships, search_buckets
from swarmcluster.clustering.neighbors.index import IndexView
from swarmcluster.clustering.neighbors.leaders import Choices, Leaders
from swarmcluster.clustering.neighbors.partitions import partition_rows
from swarmcluster.clustering.neighbors.probes import Probes, recall_of

# One task's buckets hold at most so many partitions' worth of different nodes, and of members.
TASK_NODES = 4
TASK_MEMBERS = 16
# Each partition's buckets are divided into so many equal runs, and a task takes whole runs.
_RUNS = 16
# A bucket of more than this many times the mean size is cut up, since its cost is the square.
_LARGEST_BUCKET = 16
_NAME = "graph.buckets"
_FOUND = ("positions", "squared", "ids")


class _TaskBuckets(NamedTuple):
    """The buckets of one task."""

    leaders: Window
    first_bucket: int
    members: dict[int, Window]  # by partition: (bucket, position in the partition) pairs


def bucket_graph(
    view: IndexView, choices: Choices, budget: float, k: int, probes: Probes, workspace: Workspace
) -> tuple[list[Piece], list[Piece], float]:
    """Build an approximate neighbour graph by comparing the nodes that share a bucket.

    Returns each partition's neighbours and their distances, and the recall on the probes.
    """
    leaders = choices.leaders
    firsts = leaders.starts[view.first_cells]
    runs = firsts[:-1, None] + np.diff(firsts)[:, None] * np.arange(_RUNS) // _RUNS
    runs = np.append(runs, firsts[-1])
    tasks = [
        task(_fill_buckets, ranked, prices, budget, runs, workspace, p)
        for p, (ranked, prices) in enumerate(zip(choices.ranked, choices.prices, strict=True))
    ]
    members, places = zip(*run_tasks("filling buckets", tasks), strict=True)
    planned = list(_plan(view, leaders, runs, list(members), np.array(places)))

    largest = int(_LARGEST_BUCKET * choices.joined(budget) * leaders.leader_size)
    tasks = [task(_search, view, work, largest, k, workspace, j) for j, work in enumerate(planned)]
    found = run_tasks("finding neighbours", tasks)
    probed = enumerate(view.by_partition(probes["nodes"]))
    tasks = [task(_merge, view, p, inbox(found, p), k, some, workspace) for p, some in probed]
    neighbours, distances, of_probes = zip(*run_tasks("merging neighbours", tasks), strict=True)
    for key in ("members", *_FOUND):
        workspace.discard(f"{_NAME}.{key}")
    return list(neighbours), list(distances), recall_of(probes, np.concatenate(of_probes))


def _fill_buckets(
    ranked: Piece, prices: Piece, budget: float, runs: Array, workspace: Workspace, sender: int
) -> tuple[Piece, Array]:
    """Store which buckets a partition's nodes join within `budget`, sorted by bucket.

    Returns the (bucket, position) pairs, and where each of the `runs` of buckets starts in them.
    """
    pairs = memberships(ranked[:], prices[:], budget)
    n_buckets = int(runs[-1])
    box, _ = send({"members": pairs}, pairs[:, 0].copy(), n_buckets, workspace, _NAME, sender)
    return box.columns["members"], box.starts[runs].astype(np.int32)


def _plan(
    view: IndexView, leaders: Leaders, runs: Array, members: list[Piece], places: Array
) -> Iterator[_TaskBuckets]:
    """Divide the buckets among tasks, halving each partition's until they fit.

    Run r starts at bucket runs[r], and at places[p, r] in partition p's `members`.
    """
    sizes = np.diff(view.node_starts)
    room = partition_rows(view.points[0].shape[1])

    def halve(partition: int, start: int, stop: int, sources: Array) -> Iterator[_TaskBuckets]:
        """Yield a partition's runs `start` to `stop` as tasks, halved until each fits.

        `sources` are the partitions whose members they take.
        """
        counts = places[sources, stop] - places[sources, start]
        sources = sources[counts > 0]
        counts = counts[counts > 0]
        nodes = np.minimum(counts, sizes[sources]).sum()
        fits = nodes <= TASK_NODES * room and counts.sum() <= TASK_MEMBERS * room
        if not fits and stop - start > 1:
            yield from halve(partition, start, (start + stop) // 2, sources)
            yield from halve(partition, (start + stop) // 2, stop, sources)
        elif not fits and len(sources) > 1:  # pairs between the halves are lost
            for half in np.array_split(sources, 2):
                yield from halve(partition, start, stop, half)
        elif len(sources):
            low, high = (runs[[start, stop]] - runs[partition * _RUNS]).tolist()
            own = Window(leaders.points[partition], low, high)
            parts = {p: Window(members[p], *places[p, [start, stop]].tolist()) for p in sources}
            yield _TaskBuckets(own, int(runs[start]), parts)

    for p in range(len(sizes)):
        yield from halve(p, p * _RUNS, (p + 1) * _RUNS, np.arange(len(sizes)))


def _search(
    view: IndexView, work: _TaskBuckets, largest: int, k: int, workspace: Workspace, number: int
) -> Outbox:
    """Find neighbours within one task's buckets, and send the lists to the nodes' partitions."""
    leaders = work.leaders[:]
    positions, members, offsets = _number_members(view, work)
    counts = np.zeros(len(view.points), np.int64)
    counts[list(work.members)] = [*map(len, positions)]
    starts = np.append(0, counts.cumsum())
    x = np.empty((starts[-1], leaders.shape[1]), np.float32)
    ids: Array = np.full(len(x) + 1, -1, view.id_type)  # an empty slot's −1 picks the last
    for partition, at in zip(work.members, positions, strict=True):
        start, stop = starts[partition : partition + 2]
        # In its default mode, `take` would copy through a buffer.
        view.points[partition][:].take(at, axis=0, out=x[start:stop], mode="clip")
        ids[start:stop] = view.ids(partition).take(at)

    lists = empty_lists(len(x), k)
    scratch = make_scratch(x.shape[1], QUICK)
    search_buckets(x, members, offsets, leaders, largest, lists, scratch)
    del x

    found = (np.concatenate(positions), lists.best, ids[lists.ids])
    columns = zip(_FOUND, found, strict=True)  # already in order of partition
    return Outbox({key: workspace.write(f"{_NAME}.{key}", number, v) for key, v in columns}, starts)


def _number_members(view: IndexView, work: _TaskBuckets) -> tuple[list[Array], Array, Array]:
    """Number the distinct nodes in one task's buckets, partition by partition.

    Returns their positions in each partition, their numbers by bucket, and each bucket's first.
    """
    positions = []
    buckets = []
    numbers = []
    count = 0
    for partition, window in work.members.items():
        pairs = window[:]
        met = np.zeros(view.points[partition].shape[0], bool)
        met[pairs[:, 1]] = True
        positions.append(np.flatnonzero(met).astype(np.int32))
        buckets.append(pairs[:, 0] - np.int32(work.first_bucket))
        numbers.append((met.cumsum(dtype=np.int32) + np.int32(count - 1))[pairs[:, 1]])
        count += len(positions[-1])
    order, _, offsets = group(np.concatenate(buckets), work.leaders.shape[0])
    return positions, np.concatenate(numbers)[order], offsets


def _merge(
    view: IndexView, partition: int, found: Inbox, k: int, probes: Array, workspace: Workspace
) -> tuple[Piece, Piece, Array]:
    """Merge the neighbour lists that the tasks found for a partition's nodes, and store them.

    A node with fewer than k gets an exact search. Returns the neighbours, their distances, and the
    distances of the `probes`.
    """
    lists = empty_lists(view.points[partition].shape[0], k, view.id_type)
    # The task that met the most nodes has the best lists, which spares insertions.
    senders = zip(*(found.columns[key] for key in _FOUND), strict=True)
    for windows in sorted(senders, key=lambda windows: -windows[0].shape[0]):
        merge_lists(lists, *(window[:] for window in windows))
    neighbours: Array = lists.ids[:, :k].astype(np.int64 if view.row_numbers else np.int32)
    distances = np.sqrt(lists.best[:, :k])
    if len(short := np.flatnonzero(neighbours[:, -1] < 0)):  # their buckets held too few others
        neighbours[short], distances[short] = exact_neighbours(view, partition, short, k)
    return (
        workspace.write("graph.neighbours", partition, neighbours),
        workspace.write("graph.distances", partition, distances),
        distances[probes],
    )
