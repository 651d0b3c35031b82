"""Send rows from the tasks that have them to the tasks that need them, through the workspace.

Each sender sorts its rows by destination and writes them once. Each receiver reads its range of
every sender's piece. Between many senders and many receivers, rounds of relays keep the number of
those reads about linear.
"""

import math
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from swarmcluster.clustering.core.rows import Window
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array

# A read of a stored piece fetches a whole chunk. With more senders and more destinations than this,
# those reads cost more than writing all rows once more.
_MOST_DIRECT = 48


class Outbox(NamedTuple):
    """One sender's columns, sorted by destination."""

    columns: dict[str, Piece]
    starts: Array  # (destinations + 1,): where each destination's rows begin


class Inbox(NamedTuple):
    """The rows for one destination, in the senders' order. Nothing is read until `read`."""

    columns: dict[str, list[Window]]
    name: str = ""  # under which the workspace holds them, if `deliver` brought them

    def read(self, column: str) -> Array:
        """Read one column from all senders, as one array."""
        return np.concatenate([part[:] for part in self.columns[column]])

    def rows(self, start: int, stop: int) -> "Inbox":
        """An inbox of only the rows from `start` to `stop` of this one."""
        columns: dict[str, list[Window]] = {column: [] for column in self.columns}
        for column, parts in self.columns.items():
            first = 0
            for part in parts:
                low = max(start - first, 0)
                high = min(stop - first, part.shape[0])
                if low < high:
                    columns[column].append(Window(part.array, part.start + low, part.start + high))
                first += part.shape[0]
        return self._replace(columns=columns)


def send(
    columns: dict[str, Array],
    destinations: Array,
    n_destinations: int,
    workspace: Workspace,
    name: str,
    sender: int,
) -> tuple[Outbox, Array]:
    """Sort columns by each row's destination, and write them as `name.<column>`.

    Returns their outbox, and each row's position after the sort, which is stable.
    """
    order, positions, starts = group(destinations.astype(np.int32, copy=False), n_destinations)
    pieces = {
        column: workspace.write(f"{name}.{column}", sender, values.take(order, axis=0))
        for column, values in columns.items()
    }
    return Outbox(pieces, starts), positions


def inbox(outboxes: Sequence[Outbox], destination: int) -> Inbox:
    """Collect from all senders' outboxes the ranges of rows that are for one destination."""
    return _inbox_of_range(outboxes, destination, destination + 1)


def deliver(step: str, outboxes: Sequence[Outbox], workspace: Workspace, name: str) -> list[Inbox]:
    """Make every destination's inbox from the outboxes that were sent under `name`.

    Between many senders and many destinations, relay tasks first regroup the rows.

    The outboxes must not be read again, since relays discard them. `discard_delivered` frees the
    rest.
    """
    most_rows = max(int(box.starts[-1] - box.starts[0]) for box in outboxes)
    # A lane is the outboxes for one range of destinations. Each round splits every lane.
    lanes = [list(outboxes)]
    held_as = name
    rounds = 0
    while any(min(len(lane), _n_destinations(lane)) > _MOST_DIRECT for lane in lanes):
        rounds += 1
        relayed_as = f"{name}.relay{rounds}"
        lanes = _relay_round(step, lanes, most_rows, workspace, relayed_as)
        _discard(list(outboxes[0].columns), workspace, held_as)
        held_as = relayed_as
    return [
        inbox(lane, destination)._replace(name=held_as)
        for lane in lanes
        for destination in range(_n_destinations(lane))
    ]


def discard_delivered(inboxes: Sequence[Inbox], workspace: Workspace) -> None:
    """Free the rows that `deliver` brought, once every inbox has been read."""
    _discard(list(inboxes[0].columns), workspace, inboxes[0].name)


def _discard(columns: list[str], workspace: Workspace, name: str) -> None:
    """Delete the columns that the workspace holds as `name.<column>`."""
    for column in columns:
        workspace.discard(f"{name}.{column}")


def _n_destinations(outboxes: Sequence[Outbox]) -> int:
    """How many destinations these outboxes' rows are sorted among."""
    return len(outboxes[0].starts) - 1


def _inbox_of_range(outboxes: Sequence[Outbox], first: int, end: int) -> Inbox:
    """One inbox of all the rows for the destinations from `first` up to `end`."""
    ranges = [(box, int(box.starts[first]), int(box.starts[end])) for box in outboxes]
    # An empty inbox keeps one empty range, which gives its columns their types.
    ranges = [(box, start, stop) for box, start, stop in ranges if start < stop] or ranges[:1]
    return Inbox(
        {
            column: [Window(box.columns[column], start, stop) for box, start, stop in ranges]
            for column in outboxes[0].columns
        }
    )


def _relay_round(
    step: str, lanes: list[list[Outbox]], most_rows: int, workspace: Workspace, name: str
) -> list[list[Outbox]]:
    """Regroup rows in tasks, so that each lane splits into lanes for fewer destinations.

    A lane is the outboxes for one range of destinations. No task takes more than `most_rows`.
    """
    tasks: list[Delayed] = []
    n_relays = []
    for lane in lanes:
        for first, end in _destination_ranges(_n_destinations(lane)):
            groups = _sender_groups(lane, first, end, most_rows)
            n_relays.append(len(groups))
            for senders in groups:
                arrived = _inbox_of_range(senders, first, end)
                starts = [box.starts[first : end + 1] for box in senders]
                tasks.append(task(_relay, arrived, starts, workspace, name, len(tasks)))
    relayed = iter(run_tasks(step, tasks))
    return [list(islice(relayed, count)) for count in n_relays]


def _destination_ranges(n_destinations: int) -> list[tuple[int, int]]:
    """Divide the destinations into about √destinations equal ranges (first, end).

    So many make the fewest reads in this round of relays and the next.
    """
    count = min(math.ceil(math.sqrt(n_destinations)), _MOST_DIRECT)
    return list(pairwise(i * n_destinations // count for i in range(count + 1)))


def _sender_groups(lane: list[Outbox], first: int, end: int, most_rows: int) -> list[list[Outbox]]:
    """Group consecutive outboxes that together hold up to `most_rows` for some destinations."""
    groups: list[list[Outbox]] = [[]]
    held = 0
    for box in lane:
        n_rows = int(box.starts[end] - box.starts[first])
        if held + n_rows > most_rows:
            groups.append([])
            held = 0
        groups[-1].append(box)
        held += n_rows
    return groups


def _relay(
    arrived: Inbox, starts: list[Array], workspace: Workspace, name: str, number: int
) -> Outbox:
    """Read several senders' rows, and write them again as one outbox sorted by destination."""
    counts = np.diff(starts)
    n_senders, n_destinations = counts.shape
    destinations = np.tile(np.arange(n_destinations, dtype=np.int32), n_senders)
    columns = {column: arrived.read(column) for column in arrived.columns}
    by_row = destinations.repeat(counts.ravel())
    return send(columns, by_row, n_destinations, workspace, name, number)[0]
