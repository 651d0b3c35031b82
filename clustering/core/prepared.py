"""The rows that a method works on, and how they line up with the rows that were given."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.core.rows import Readable, Rows, read
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array


class Selection:
    """Which of the given rows are kept. The others are *set aside*, and belong to no cluster.

    `given_sizes` are the blocks' lengths. `set_aside` holds, for each block, the rising positions
    within it that are dropped, or None. A block that keeps no row is dropped as a whole.
    """

    def __init__(self, given_sizes: Sequence[int], set_aside: Sequence[Piece | None]) -> None:
        """Work out which blocks keep any rows, and how many each keeps."""
        self.given_sizes = given_sizes
        self._set_aside = set_aside
        lost = [0 if positions is None else positions.shape[0] for positions in set_aside]
        self.blocks = [block for block, n in enumerate(lost) if n < given_sizes[block]]
        self.sizes = [given_sizes[block] - lost[block] for block in self.blocks]

    def select(self, given: Sequence[Readable]) -> list[Readable]:
        """Drop the rows that are set aside from a column of all given rows, block by block."""
        return [
            given[block]
            if (dropped := self._set_aside[block]) is None
            else partial(_delete, given[block], dropped)
            for block in self.blocks
        ]

    def expand(self, kept: Sequence[Piece], fill: float) -> list[Readable]:
        """Extend a column of the kept rows to all given rows, with `fill` for the others."""
        pieces = dict(zip(self.blocks, kept, strict=True))
        empty = kept[0][:0] if len(pieces) < len(self.given_sizes) else None
        return [
            pieces[block]
            if dropped is None
            else partial(_insert, pieces.get(block, empty), dropped, fill)
            for block, dropped in enumerate(self._set_aside)
        ]

    def given_positions(self, positions: Any) -> Array:
        """Convert positions among the kept rows to positions among all given rows."""
        starts, given_starts = ([0, *accumulate(s)] for s in (self.sizes, self.given_sizes))
        numbers = np.searchsorted(starts, positions, side="right") - 1
        found: Array = np.asarray(positions, np.int64) - np.take(starts, numbers)
        for number in np.unique(numbers):
            block = self.blocks[number]
            here = numbers == number
            if (dropped := self._set_aside[block]) is not None:
                found[here] = np.delete(np.arange(self.given_sizes[block]), dropped[:])[found[here]]
            found[here] += given_starts[block]
        return found


def _delete(source: Readable, dropped: Piece) -> Any:
    """Read a block's values, without those at the `dropped` positions."""
    values = read(source)
    return values[np.delete(np.arange(values.shape[0]), dropped[:])]


def _insert(piece: Any, dropped: Piece, fill: float) -> Array:
    """Read a block's values, and insert `fill` so that it lands at the `dropped` positions."""
    positions = dropped[:]
    return np.insert(np.asarray(piece[:]), positions - np.arange(len(positions)), fill, axis=0)


class Prepared(NamedTuple):
    """Rows as kernels take them: finite float32, of unit length under cosine."""

    rows: Rows
    offset: Array  # (d,): what was subtracted from each row before it was rounded to float32
    selection: Selection

    def positions(self) -> Array:
        """Each row's position among all given rows."""
        ends = pairwise([0, *accumulate(self.selection.given_sizes)])
        given = [partial(np.arange, start, stop) for start, stop in ends]
        return np.concatenate([read(block) for block in self.selection.select(given)])
