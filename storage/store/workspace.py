"""The workspace of a fit, kept in the run store so that any worker, and a rerun, can read it."""

import operator
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote

from swarmcluster.storage import files, write_behind
from swarmcluster.storage.store import arrays, nested
from swarmcluster.storage.store.arrays import StoredArray, StoredSparse

CHECKPOINTS = "checkpoints"


@dataclass(frozen=True)
class StoreWorkspace:
    """Each block is an array of its own, so blocks may differ in length and share no chunk."""

    home: str  # a generation
    scope: str = ""  # a prefix that keeps apart stages that use the same names

    def write(self, name: str, block: int, values: Any) -> StoredArray | StoredSparse:
        """Keep one block, dense or CSR."""
        url = f"{self._url(nested.PIECES, name)}/{block}"
        if hasattr(values, "tocsr"):
            return arrays.write_sparse(url, values)
        return arrays.write_chunks(url, values)

    def discard(self, name: str) -> None:
        """Free all blocks of a name."""
        write_behind.wait_for(url := self._url(nested.PIECES, name))
        files.remove(url)

    def save(self, name: str, value: Any) -> None:
        """Replace a checkpoint, wholly or not at all."""
        nested.save_nested(self._url(CHECKPOINTS, name), value, self.home)

    def load(self, name: str) -> Any:
        """A checkpoint, or None."""
        url = self._url(CHECKPOINTS, name)
        outline = nested.read_outline(url)
        return None if outline is None else nested.decode(outline, url, self.home)

    def _url(self, folder: str, name: str) -> str:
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
