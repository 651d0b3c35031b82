"""Where large intermediate state goes: named arrays, written and read by block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

from swarmcluster.clustering.kernels.jit import Array

T = TypeVar("T")


class Piece(Protocol):
    """One block of a named array: the values themselves, or a small handle that reads them."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the block, known without reading it."""

    def __getitem__(self, rows: slice, /) -> Any:
        """Read a slice of the block's rows."""


class Workspace(Protocol):
    """Keeps blocks for tasks, and checkpoints for the process that submits them.

    A checkpoint is a *nested value*, which needs no pickle: None, booleans, numbers, strings, NumPy
    arrays and pieces, in lists and in dictionaries with string keys. Tuples come back as lists.
    """

    def write(self, name: str, block: int, values: Array) -> Piece:
        """Store one block of a named array, dense or CSR, and return a piece that reads it.

        It runs in a task, which may be repeated.
        """

    def write_many(self, name: str, first: int, blocks: list[Array]) -> list[Piece]:
        """Store consecutive blocks, numbered from `first`, and return a piece for each."""

    def discard(self, name: str) -> None:
        """Free all blocks of a name. Their pieces must not be read again."""

    def save(self, name: str, value: Any) -> None:
        """Store a checkpoint under a name, replacing any earlier one atomically."""

    def load(self, name: str) -> Any:
        """The checkpoint that this fit, or an interrupted attempt at it, saved; otherwise None."""


class MemoryWorkspace:
    """A workspace that stores nothing: a block is its own piece, and stays in memory."""

    def write(self, name: str, block: int, values: Array) -> Piece:
        """Return the values themselves as the block's piece."""
        return values

    def write_many(self, name: str, first: int, blocks: list[Array]) -> list[Piece]:
        """Return the blocks themselves as their pieces."""
        return [*blocks]

    def discard(self, name: str) -> None:
        """Do nothing, since blocks in memory are freed with their last reference."""

    def save(self, name: str, value: Any) -> None:
        """Do nothing, since a checkpoint in memory could not outlive an interrupted fit."""

    def load(self, name: str) -> Any:
        """Return None, since no checkpoint is ever kept."""
        return None


@dataclass(frozen=True)
class Prefixed:
    """A view of a workspace that prefixes all names, so that steps can run twice in one fit."""

    workspace: Workspace
    prefix: str

    def write(self, name: str, block: int, values: Array) -> Piece:
        """Store one block under the prefixed name."""
        return self.workspace.write(f"{self.prefix}.{name}", block, values)

    def write_many(self, name: str, first: int, blocks: list[Array]) -> list[Piece]:
        """Store consecutive blocks under the prefixed name."""
        return self.workspace.write_many(f"{self.prefix}.{name}", first, blocks)

    def discard(self, name: str) -> None:
        """Free all blocks of the prefixed name."""
        self.workspace.discard(f"{self.prefix}.{name}")

    def save(self, name: str, value: Any) -> None:
        """Store a checkpoint under the prefixed name."""
        self.workspace.save(f"{self.prefix}.{name}", value)

    def load(self, name: str) -> Any:
        """The checkpoint of the prefixed name, or None."""
        return self.workspace.load(f"{self.prefix}.{name}")


def checkpointed(workspace: Workspace, name: str, compute: Callable[[], T]) -> T:
    """Load the checkpoint `name` if there is one; otherwise call `compute` and save its value."""
    value = workspace.load(name)
    if value is None:
        value = compute()
        workspace.save(name, value)
    return cast(T, value)
