"""A cytometer's spillover matrix, and whether some events still have the spillover in them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from swarmcluster.storage.readers.channels import Channel
from swarmcluster.storage.store.arrays import Array

_KEYWORDS = ("$SPILLOVER", "SPILLOVER", "$SPILL", "SPILL")
_FEWEST_EVENTS = 10  # fewer may be faults of the detector


class Spillover(NamedTuple):
    """How much of each of some channels' light the others receive."""

    places: list[int]  # of the channels
    matrix: Array  # measured values (channels, n) are this @ the true ones
    unmixing: Array  # its inverse

    def is_in(self, events: Array, cofactor: float) -> bool | None:
        """Whether events (all channels, n) are uncompensated; None if the signs disagree.

        No keyword tells. But a cell that is bright in one channel cannot be darker than its spill
        in another, unless that spill was taken out. So where the spill is well above the noise,
        the values near it are counted against those near zero. Without a sign the answer is yes,
        as the standard has it.
        """
        x = events[self.places]
        x = x[:, np.isfinite(x).all(axis=0)]
        if not x.size:
            return True
        spill = (self.matrix - np.diag(np.diag(self.matrix))) @ np.maximum(self.unmixing @ x, 0)
        noise = np.maximum(cofactor, -np.quantile(x, 0.01, axis=1, keepdims=True))
        is_clear = spill > 2 * noise
        having = (is_clear & (np.abs(x - spill) < spill / 4)).sum(axis=1)
        lacking = (is_clear & (x < spill / 4)).sum(axis=1)
        if lacking.sum() < max(having.sum(), _FEWEST_EVENTS):
            return True
        # One coefficient that is far too high looks the same, but only in its own channel.
        votes = np.sign(lacking - having)[lacking + having >= _FEWEST_EVENTS]
        return False if votes.sum() >= 0 else None


def spillover_of(keywords: Mapping[str, str], channels: Sequence[Channel]) -> Spillover | None:
    """A file's spillover, or None if it has none. Raises ValueError if it cannot be undone.

    The keyword holds a count n, n channels, and how much each spills into each.
    """
    written = next((keywords[key] for key in _KEYWORDS if key in keywords), "0")
    count, *cells = (cell.strip() for cell in written.rstrip(",").split(","))
    try:
        n = int(count)
        if len(cells) in (0, n):  # MACSQuant names the channels also when it has no matrix
            return None
        matrix = np.array(cells[n:], float).reshape(n, n).T
    except ValueError:
        raise ValueError("is incomplete") from None
    if np.array_equal(matrix, np.eye(n)):
        return None
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < n:
        raise ValueError("has no inverse")
    return Spillover([_place(name, channels) for name in cells[:n]], matrix, np.linalg.inv(matrix))


def _place(name: str, channels: Sequence[Channel]) -> int:
    """The place of the channel that a matrix names by its detector, its number or its marker.

    Programs that save a file again may change the punctuation of a detector's name.
    """
    for wanted, names in (
        (name, [one.detector for one in channels]),
        (_letters(name), [_letters(one.detector) for one in channels]),
        (name, [str(place + 1) for place in range(len(channels))]),
        (name, [one.label for one in channels]),
    ):
        if names.count(wanted) == 1:
            return names.index(wanted)
    raise ValueError(f"names {name!r}, which is none of its channels")


def _letters(name: str) -> str:
    """A name's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", name.lower())
