"""The workspace of a fit, kept in the run store so that any worker, and a rerun, can read it."""

import operator
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any
from urllib.parse import quote

import numpy as np

from swarmcluster.storage import files, write_behind
from swarmcluster.storage.store import arrays, nested
from swarmcluster.storage.store.arrays import StoredArray, StoredRange, StoredSparse

CHECKPOINTS = "checkpoints"
_SMALL_BYTES = 2**19


@dataclass(frozen=True)
class StoreWorkspace:
    """Keeps named blocks and checkpoints in a generation.

    Blocks may differ in length, and those of two tasks share no chunk.
    """

    home: str  # a generation
    scope: str = ""  # a prefix that keeps apart stages that use the same names

    def write(self, name: str, block: int, values: Any) -> StoredArray | StoredSparse:
        """Keep one block, dense or CSR."""
        url = f"{self._url(nested.PIECES, name)}/{block}"
        if hasattr(values, "tocsr"):
            return arrays.write_sparse(url, values)
        return arrays.write_chunks(url, values)

    def write_many(self, name: str, first: int, blocks: list[Any]) -> list[Any]:
        """Keep consecutive blocks from number `first` on, and return their handles.

        In an object store, where each would cost a request, small blocks are one array.
        """
        kinds = {(type(one), one.dtype, one.shape[1:]) for one in blocks}
        is_alike = len(kinds) == 1 < len(blocks) and isinstance(blocks[0], np.ndarray)
        if files.is_local(self.home) or not is_alike or blocks[0].nbytes > _SMALL_BYTES:
            return [self.write(name, first + i, one) for i, one in enumerate(blocks)]
        url = f"{self._url(nested.PIECES, name)}/{first}"
        whole = arrays.write_chunks(url, np.concatenate(blocks))
        return [StoredRange(whole, *ends) for ends in pairwise([0, *accumulate(map(len, blocks))])]

    def discard(self, name: str) -> None:
        """Free all blocks of a name."""
        write_behind.wait_for(url := self._url(nested.PIECES, name))
        files.remove(url)

    def save(self, name: str, value: Any) -> None:
        """Replace a checkpoint, wholly or not at all."""
        nested.save_nested(self._url(CHECKPOINTS, name), value, self.home)

    def load(self, name: str) -> Any:
        """Read a checkpoint; None if there is none."""
        url = self._url(CHECKPOINTS, name)
        outline = nested.read_outline(url)
        return None if outline is None else nested.decode(outline, url, self.home)

    def _url(self, folder: str, name: str) -> str:
        """The URL of a name of this scope, in the folder of blocks or of checkpoints."""
        plain = quote(f"{self.scope}.{name}" if self.scope else name, safe="").replace("%", "_")
        return f"{self.home}/{folder}/{plain}"


def clear_workspaces(home: str, pieces: Iterable[StoredArray], names: Collection[str]) -> None:
    """Delete every checkpoint, and the blocks of all but some `names`.

    The `pieces` that stay become Zarr arrays only now, since the many that go need no metadata.
    """
    folder = f"{home}/{nested.PIECES}"
    going = [f"{nested.PIECES}/{name}" for name in files.names(folder) if name not in names]
    files.remove_each(home, [CHECKPOINTS, *(going if names else [nested.PIECES])])
    groups = [folder, *(f"{folder}/{name}" for name in names)] if names else []
    writes = [partial(arrays.create_group, url) for url in groups]
    writes += [partial(piece.describe, None) for piece in pieces]
    list(files.each(home, operator.call, writes))
