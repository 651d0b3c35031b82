"""A table of any size as a list of blocks that tasks read for themselves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof

from swarmcluster.clustering.core.tasks import shared, task
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array

Readable: TypeAlias = Piece | Callable[[], Any]
"""One block of a column: a piece, or a function that a task calls to get the values."""
Source: TypeAlias = Readable | Delayed
Columns: TypeAlias = dict[str, list[Piece]]
"""Values for each row by name, one piece a block."""

# At most 8 MB of float32 a block, which is cheap to hold and worth a request to an object store.
# The cap on rows gives mid-sized narrow tables enough blocks to share among workers.
_BLOCK_VALUES = 2**21
_MOST_ROWS = 2**15
_FEWEST_ROWS = 2**6
# Sharing a model among tasks costs two more round trips, so a small one goes with each task.
_LARGE_ARGUMENTS = 2**19
_MOST_COPIED = 2**24
_FEW_TASKS = 8


def rows_per_block(width: int) -> int:
    """How many rows of this width go in a block: a power of two, for at most 8 MB.

    It follows from the width alone, so that results never depend on the resources.
    """
    fitting = max(_BLOCK_VALUES // max(width, 1), _FEWEST_ROWS)
    return min(1 << (fitting.bit_length() - 1), _MOST_ROWS)


def block_rng(seed: int, *keys: int) -> np.random.Generator:
    """A random generator for a seed and keys: usually a `Stream`, then a block's number.

    It draws the same on any worker and in a retried task.
    """
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=keys))


def read(source: Readable) -> Any:
    """Load the values of one block, by calling its function or slicing its piece."""
    return source() if callable(source) else source[:]


class Block(NamedTuple):
    """Some consecutive rows in memory, as the function of a pass gets them."""

    number: int
    start: int  # the position of its first row among all rows
    x: Any  # (n, d), dense or CSR; float32 and C-contiguous once prepared
    w: Array  # (n,) float64
    columns: dict[str, Any]  # whatever was attached


@dataclass(frozen=True)
class Window:
    """A range of a larger array, read when a task asks for it."""

    array: Any
    start: int
    stop: int

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the range, without reading it."""
        return (self.stop - self.start, *self.array.shape[1:])

    def __getitem__(self, rows: slice, /) -> Any:
        """Read a slice, counted from the start of the range."""
        start, stop, _ = rows.indices(self.stop - self.start)
        return self.array[self.start + start : self.start + stop]


@dataclass(frozen=True)
class Rows:
    """Blocks of features `x`, with optional weights `w` and other columns beside them.

    Blocks may differ in size, because rows that were set aside are missing from them, but none is
    empty.
    """

    sources: dict[str, Sequence[Source]]
    sizes: Sequence[int]
    width: int
    views: tuple[Callable[[Block], Block], ...] = ()

    @classmethod
    def of(cls, x: Sequence[Piece], w: Sequence[Piece] | None = None) -> "Rows":
        """Make rows from the blocks of their features x and, optionally, of their weights w."""
        sources: dict[str, Sequence[Source]] = {"x": x} if w is None else {"x": x, "w": w}
        return cls(sources, [piece.shape[0] for piece in x], x[0].shape[1])

    @classmethod
    def without_features(cls, sizes: Sequence[int], **columns: Sequence[Source]) -> "Rows":
        """Make rows that have only named columns, such as labels or text, and an empty `x`."""
        return cls(columns, sizes, 0)

    def __len__(self) -> int:
        """The number of rows in all blocks."""
        return sum(self.sizes)

    @property
    def starts(self) -> list[int]:
        """The position of each block's first row, followed by the number of rows."""
        return [0, *accumulate(self.sizes)]

    def attach(self, **columns: Sequence[Source]) -> "Rows":
        """The same rows with more columns, which arrive in `Block.columns`."""
        return replace(self, sources=self.sources | columns)

    def viewed(self, view: Callable[[Block], Block], width: int | None = None) -> "Rows":
        """The same rows, with the function `view` applied to each block when it is read."""
        return replace(self, views=(*self.views, view), width=width or self.width)

    def block(self, number: int) -> Block:
        """Read one block here and now. None of its sources may be a Dask task."""
        sources: dict[str, Any] = {name: pieces[number] for name, pieces in self.sources.items()}
        plan = [(number, self.starts[number], self.sizes[number], sources)]
        return next(_read(plan, self.views, iter([])))

    def tasks(
        self, function: Callable[..., Any], groups: Sequence[Sequence[int]], *arguments: Any
    ) -> list[Delayed]:
        """Make a Dask task for each group of block numbers: `function(its blocks, *arguments)`.

        The blocks come as an iterator that reads one at a time.
        """
        starts = self.starts
        made = []
        most = min(_LARGE_ARGUMENTS, _MOST_COPIED // max(len(groups), 1))
        is_large = len(groups) > _FEW_TASKS and sizeof(arguments) > most
        common = [shared(arguments)] if is_large else []
        for group in groups:
            plan = []
            needs = [*common]
            for number in group:
                sources = {name: pieces[number] for name, pieces in self.sources.items()}
                needs += [s for s in sources.values() if isinstance(s, Delayed)]
                direct = {k: None if isinstance(s, Delayed) else s for k, s in sources.items()}
                plan.append((number, starts[number], self.sizes[number], direct))
            own = None if is_large else arguments
            made.append(task(_on_blocks, function, own, plan, self.views, needs=needs))
        return made


_Plan: TypeAlias = list[tuple[int, int, int, dict[str, Readable | None]]]


def _on_blocks(
    function: Callable[..., Any],
    arguments: tuple[Any, ...] | None,  # None if they are the first of `computed`
    plan: _Plan,
    views: tuple[Callable[[Block], Block], ...],
    *computed: Any,
) -> Any:
    """Run one task of `Rows.tasks`: call `function` on its blocks and the arguments."""
    inputs = iter(computed)
    given = next(inputs) if arguments is None else arguments
    return function(_read(plan, views, inputs), *given)


def _read(
    plan: _Plan, views: tuple[Callable[[Block], Block], ...], computed: Iterator[Any]
) -> Iterator[Block]:
    """Yield the blocks in `plan` one at a time, with the views applied.

    A column that Dask has computed comes from `computed`, and any other is read here.
    """
    for number, start, size, sources in plan:
        columns = {k: next(computed) if one is None else read(one) for k, one in sources.items()}
        x = columns.pop("x") if "x" in columns else np.empty((size, 0), np.float32)
        w = np.asarray(columns.pop("w"), np.float64) if "w" in columns else np.ones(x.shape[0])
        block = Block(number, start, x, w, columns)
        for view in views:
            block = view(block)
        yield block
