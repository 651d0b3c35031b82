"""Send rows from the tasks that have them to the tasks that need them, through the workspace.

Each sender sorts its rows by destination and writes them once. Each receiver reads its range of
every sender's piece.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.rows import Window
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array


class Outbox(NamedTuple):
    """One sender's columns, sorted by destination."""

    columns: dict[str, Piece]
    starts: Array  # (destinations + 1,): where each destination's rows begin


class Inbox(NamedTuple):
    """The rows for one destination, in the senders' order. Nothing is read until `read`."""

    columns: dict[str, list[Window]]

    def read(self, column: str) -> Array:
        """The values of one column."""
        return np.concatenate([part[:] for part in self.columns[column]])


def send(
    columns: dict[str, Array],
    destinations: Array,
    n_destinations: int,
    workspace: Workspace,
    name: str,
    sender: int,
) -> tuple[Outbox, Array]:
    """Write the columns as `name.<column>`, sorted stably. Also returns each row's new position."""
    order, positions, starts = group(destinations.astype(np.int32, copy=False), n_destinations)
    pieces = {
        column: workspace.write(f"{name}.{column}", sender, values.take(order, axis=0))
        for column, values in columns.items()
    }
    return Outbox(pieces, starts), positions


def inbox(outboxes: Sequence[Outbox], destination: int) -> Inbox:
    """What the senders have for a destination."""
    ranges = [
        (box, int(box.starts[destination]), int(box.starts[destination + 1])) for box in outboxes
    ]
    # An empty inbox keeps one empty range, which gives its columns their types.
    ranges = [(box, start, stop) for box, start, stop in ranges if start < stop] or ranges[:1]
    return Inbox(
        {
            column: [Window(box.columns[column], start, stop) for box, start, stop in ranges]
            for column in outboxes[0].columns
        }
    )
