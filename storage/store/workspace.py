"""The workspace of a fit, kept in the run store so that any worker, and a rerun, can read it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from swarmcluster.storage import files
from swarmcluster.storage.store import arrays, nested
from swarmcluster.storage.store.arrays import StoredArray, StoredSparse

_CHECKPOINTS = "checkpoints"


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
        return arrays.write_array(url, values)

    def discard(self, name: str) -> None:
        """Free all blocks of a name."""
        files.remove(self._url(nested.PIECES, name))

    def save(self, name: str, value: Any) -> None:
        """Replace a checkpoint, wholly or not at all."""
        nested.save_nested(self._url(_CHECKPOINTS, name), value, self.home)

    def load(self, name: str) -> Any:
        """A checkpoint, or None."""
        url = self._url(_CHECKPOINTS, name)
        return nested.load_nested(url, self.home) if nested.is_saved(url) else None

    def _url(self, folder: str, name: str) -> str:
        plain = quote(f"{self.scope}.{name}" if self.scope else name, safe="").replace("%", "_")
        return f"{self.home}/{folder}/{plain}"


def clear_workspaces(home: str, keep: Collection[str]) -> None:
    """Delete every checkpoint, and the blocks of every name but those to keep."""
    files.remove(f"{home}/{_CHECKPOINTS}")
    pieces = f"{home}/{nested.PIECES}"
    for name in files.names(pieces):
        if name in keep:
            arrays.create_group(f"{pieces}/{name}")
        else:
            files.remove(f"{pieces}/{name}")
    if keep:
        arrays.create_group(pieces)
    else:
        files.remove(pieces)
