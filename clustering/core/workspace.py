"""Where large intermediate state goes: named arrays, written and read by block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

from swarmcluster.clustering.kernels.jit import Array

T = TypeVar("T")


class Piece(Protocol):
    """One block of a named array: the values themselves, or a small handle that reads them."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


class Workspace(Protocol):
    """Keeps blocks for tasks, and checkpoints for the process that submits them.

    A checkpoint is a *nested value*, which needs no pickle: None, booleans, numbers, strings, NumPy
    arrays and pieces, in lists and in dictionaries with string keys. Tuples come back as lists.
    """

    def write(self, name: str, block: int, values: Array) -> Piece:
        """Keep one block, dense or CSR. Runs in a task, which may be repeated."""

    def write_many(self, name: str, first: int, blocks: list[Array]) -> list[Piece]:
        """`write` for consecutive blocks, which a store may keep together."""

    def discard(self, name: str) -> None:
        """Free all blocks of a name. Their pieces must not be read again."""

    def save(self, name: str, value: Any) -> None:
        """Replace a checkpoint, wholly or not at all."""

    def load(self, name: str) -> Any:
        """The checkpoint that this fit, or an interrupted attempt at it, saved; otherwise None."""


class MemoryWorkspace:
    """The default: a block is its own piece, and lives for as long as someone holds it."""

    def write(self, name: str, block: int, values: Array) -> Piece:
        return values

    def write_many(self, name: str, first: int, blocks: list[Array]) -> list[Piece]:
        return [*blocks]

    def discard(self, name: str) -> None:
        """Blocks are freed with their last reference."""

    def save(self, name: str, value: Any) -> None:
        """A checkpoint would not outlive the process that it is meant to replace."""

    def load(self, name: str) -> Any:
        return None


@dataclass(frozen=True)
class Prefixed:
    """A workspace under other names, so that the same steps can run twice in one fit."""

    workspace: Workspace
    prefix: str

    def write(self, name: str, block: int, values: Array) -> Piece:
        return self.workspace.write(f"{self.prefix}.{name}", block, values)

    def write_many(self, name: str, first: int, blocks: list[Array]) -> list[Piece]:
        return self.workspace.write_many(f"{self.prefix}.{name}", first, blocks)

    def discard(self, name: str) -> None:
        self.workspace.discard(f"{self.prefix}.{name}")

    def save(self, name: str, value: Any) -> None:
        self.workspace.save(f"{self.prefix}.{name}", value)

    def load(self, name: str) -> Any:
        return self.workspace.load(f"{self.prefix}.{name}")


def checkpointed(workspace: Workspace, name: str, compute: Callable[[], T]) -> T:
    """The value that `compute` returns, from a checkpoint if an earlier attempt got this far."""
    value = workspace.load(name)
    if value is None:
        value = compute()
        workspace.save(name, value)
    return cast(T, value)
