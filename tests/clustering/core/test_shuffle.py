"""Delivering rows through relays gives what a stable sort by destination gives."""

import numpy as np
import pytest

from swarmcluster.clustering.core import shuffle
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.storage.store.workspace import StoreWorkspace

SENDERS, DESTINATIONS, ROWS = 30, 41, 200


def destinations(spread, rng):
    even = rng.integers(DESTINATIONS, size=SENDERS * ROWS)
    return {
        "even": even,
        "skewed": np.where(rng.random(len(even)) < 0.9, 7, even),
        "sorted": np.sort(even),
        "one": np.full(len(even), DESTINATIONS - 1),
    }[spread]


def sent(to, values, workspace):
    """Outboxes of which the first is empty."""
    parts = [np.arange(0), *np.split(np.arange(len(to)), SENDERS)]
    return [
        shuffle.send({"row": at, "x": values[at]}, to[at], DESTINATIONS, workspace, "mail", i)[0]
        for i, at in enumerate(parts)
    ]


@pytest.mark.parametrize("spread", ["even", "skewed", "sorted", "one"])
@pytest.mark.parametrize("limit", [2, 7, 48])
@pytest.mark.parametrize("stored", [False, True])
def test_inboxes_hold_their_rows_in_order(spread, limit, stored, tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "_MOST_DIRECT", limit)
    workspace = StoreWorkspace(str(tmp_path)) if stored else MemoryWorkspace()
    rng = np.random.default_rng(0)
    to = destinations(spread, rng)
    values = rng.random((len(to), 3), np.float32)
    inboxes = shuffle.deliver("relaying", sent(to, values, workspace), workspace, "mail")
    assert len(inboxes) == DESTINATIONS
    for destination, inbox in enumerate(inboxes):
        np.testing.assert_array_equal(inbox.read("row"), np.flatnonzero(to == destination))
        np.testing.assert_array_equal(inbox.read("x"), values[to == destination], strict=True)
        assert all(window.array.shape[0] <= ROWS for window in inbox.columns["x"])
    shuffle.discard_delivered(inboxes, workspace)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_relays_spare_most_reads(monkeypatch):
    monkeypatch.setattr(shuffle, "_MOST_DIRECT", 7)
    to = destinations("even", np.random.default_rng(0))
    workspace = MemoryWorkspace()
    inboxes = shuffle.deliver("relaying", sent(to, to, workspace), workspace, "mail")
    assert max(len(inbox.columns["x"]) for inbox in inboxes) <= 7
