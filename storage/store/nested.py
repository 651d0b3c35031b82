"""Nested values as a Zarr group, with no pickle: large arrays as arrays, the rest as JSON.

A nested value is None, booleans, numbers, strings, NumPy arrays, CSR matrices and handles of stored
arrays, in lists and in dictionaries with string keys. Handles are kept as paths relative to a
`home`, so that a run can be moved, and are not read until someone slices them.
"""

import base64
import json
import math
import operator
import re
import secrets
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, TypedDict, cast

import numpy as np

from swarmcluster.storage import files, write_behind
from swarmcluster.storage.errors import DamageError
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import Array, StoredArray, StoredRange, StoredSparse

PIECES = "pieces"
"""The folder of a home that holds what handles point to, as `name/block`."""

_INLINE_BYTES = 2**19  # of one array
_INLINE_TOTAL = 2**20  # of all in an outline
_KIND = "$"  # marks a dictionary that stands for something that JSON lacks


class Outline(TypedDict):
    """A saved value's attributes: its JSON tree, with a checksum and what it refers to."""

    tree: Any  # the value as JSON, with its small arrays
    checksum: int
    pieces: list[str]  # the names under `PIECES` that it needs


def save_nested(url: str, value: Any, home: str) -> Outline:
    """Write a value, or replace one atomically. Pieces from outside `home` are copied into it."""
    old = cache(lambda: [name for name in files.names(url) if name != arrays.METADATA])
    writer = _Writer(url, home, old)
    tree = writer.encode(value, "")
    list(files.each(url, operator.call, writer.writes))
    write_behind.wait_for("")  # the outline vouches for all that was written before it
    outline = Outline(tree=tree, checksum=_checksum(tree), pieces=sorted(writer.pieces))
    arrays.create_group(url, outline)
    for name in old() if writer.taken else []:
        files.remove(f"{url}/{name}")
    return outline


def read_outline(url: str) -> Outline | None:
    """The checked outline of what was saved here, if a whole value was."""
    if (metadata := files.get_json(f"{url}/{arrays.METADATA}")) is None:
        return None
    outline = metadata.get("attributes") if isinstance(metadata, dict) else None
    if not isinstance(outline, dict) or _checksum(outline.get("tree")) != outline.get("checksum"):
        raise DamageError(f"{url}/{arrays.METADATA}", "damaged: its checksum does not match")
    return cast(Outline, outline)


def decode(outline: Outline, url: str, home: str) -> Any:
    """The value that was saved. Tuples come back as lists, and arrays of strings hold objects."""
    return _decode(outline["tree"], url, home)


def pieces_in(tree: Any, home: str) -> Iterator[StoredArray]:
    """The handles of the dense pieces in an outline's tree."""
    if isinstance(tree, dict) and tree.get(_KIND) == "piece":
        if tree["at"].startswith(f"{PIECES}/"):
            yield _decode(tree, "", home)
    elif isinstance(tree, dict | list):
        for member in tree.values() if isinstance(tree, dict) else tree:
            yield from pieces_in(member, home)


def _checksum(outline: Any) -> int:
    """The CRC32 of a value's JSON."""
    return zlib.crc32(json.dumps(outline).encode())


class _Writer:
    """Turns a nested value into a JSON tree, and collects the writes of its large arrays."""

    def __init__(self, url: str, home: str, old: Callable[[], list[str]]) -> None:
        """Prepare to write at `url`. `old` lists the arrays of the value that is replaced."""
        self.url = url
        self.home = home
        self.old = old
        self.room = _INLINE_TOTAL
        self.pieces: set[str] = set()
        self.taken: set[str] = set()
        self.writes: list[Callable[[], object]] = []  # gathered, so that they can be made together

    def encode(self, value: Any, path: str) -> Any:
        """The JSON for a value at a dotted `path`. Large arrays are queued in `writes`."""
        if isinstance(value, np.number | np.bool_):
            return {_KIND: "scalar", "dtype": value.dtype.name, "value": repr(value.item())}
        if isinstance(value, float) and not math.isfinite(value):
            return {_KIND: "float", "value": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            return [self.encode(item, f"{path}.{i}") for i, item in enumerate(value)]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            members = {key: self.encode(item, f"{path}.{key}") for key, item in value.items()}
            return {_KIND: "dict", "items": list(members.items())} if _KIND in value else members
        if isinstance(value, StoredArray):
            layout = [value.shape, value.dtype, value.chunk_rows, value.stamp]
            return {_KIND: "piece", "at": self._path_in_home(value.url), "layout": layout}
        if isinstance(value, StoredRange):
            rows = [value.start, value.stop]
            return {_KIND: "range", "of": self.encode(value.array, path), "rows": rows}
        if isinstance(value, StoredSparse):
            return {_KIND: "sparse piece", "at": self._path_in_home(value.url)}
        if isinstance(value, np.ndarray) and (inline := self._inline(value)):
            return inline
        if hasattr(value, "tocsr"):
            name = self._name(path)
            self.writes.append(partial(arrays.write_sparse, f"{self.url}/{name}", value))
            return {_KIND: "sparse", "at": name}
        if isinstance(value, np.ndarray):
            name = self._name(path)
            values = np.atleast_1d(value)
            self.writes.append(partial(arrays.write_array, f"{self.url}/{name}", values))
            return {_KIND: "array", "at": name, "shape": value.shape}
        if hasattr(value, "shape") and hasattr(value, "__getitem__"):  # a piece of another kind
            return self.encode(value[:], path)
        raise TypeError(f"{path[1:]} is a {type(value).__name__}, which cannot be stored.")

    def _inline(self, value: Array) -> dict[str, Any] | None:
        """The JSON that holds a small array itself, which saves requests; None for other arrays."""
        if value.dtype.kind not in "biuf" or value.nbytes > min(_INLINE_BYTES, self.room):
            return None
        self.room -= value.nbytes
        data = base64.b64encode(value.astype(value.dtype.newbyteorder("<")).tobytes()).decode()
        return {_KIND: "inline", "dtype": value.dtype.name, "shape": value.shape, "data": data}

    def _name(self, path: str) -> str:
        """A file name for the array at a dotted path, which no other array here has."""
        # Keys may be users' text, and some file systems ignore case.
        name = re.sub(r"[^a-z0-9_.]", "_", path.lower())[:80].strip("._") or "values"
        if name in self.taken or name == arrays.METADATA:
            name = f"{name}-{len(self.taken)}"
        self.taken.add(name)
        return f"{name}-{secrets.token_hex(4)}" if self.old() else name

    def _path_in_home(self, url: str) -> str:
        """A handle's path relative to `home`. One from outside is queued to be copied in."""
        inside = url.startswith(f"{self.home}/")
        if inside and not url.startswith(f"{self.home}/{PIECES}/"):
            return url.removeprefix(f"{self.home}/")
        folder, _, block = url.rpartition("/")
        name = folder.rpartition("/")[2]
        if not inside:
            name = f"{name.partition('@')[0]}@{zlib.crc32(folder.encode()):08x}"
            self.writes.append(partial(files.copy, url, f"{self.home}/{PIECES}/{name}/{block}"))
        self.pieces.add(name)
        return f"{PIECES}/{name}/{block}"


def _decode(outline: Any, url: str, home: str) -> Any:
    """The value that a JSON tree stands for, with its arrays read."""
    if isinstance(outline, list):
        return [_decode(item, url, home) for item in outline]
    if not isinstance(outline, dict):
        return outline
    match outline.get(_KIND):
        case "scalar":
            text = outline["value"]
            dtype = np.dtype(outline["dtype"])
            return dtype.type(text == "True" if dtype.kind == "b" else text)
        case "float":
            return float(outline["value"])
        case "piece":
            shape, *layout = outline["layout"]
            return StoredArray(f"{home}/{outline['at']}", tuple(shape), *layout)
        case "range":
            return StoredRange(_decode(outline["of"], url, home), *outline["rows"])
        case "inline":
            dtype = np.dtype(outline["dtype"])
            values = np.frombuffer(base64.b64decode(outline["data"]), dtype.newbyteorder("<"))
            return values.astype(dtype).reshape(outline["shape"])
        case "sparse piece":
            return arrays.open_sparse(f"{home}/{outline['at']}")
        case "sparse":
            return arrays.open_sparse(f"{url}/{outline['at']}")[:]
        case "array":
            return arrays.open_array(f"{url}/{outline['at']}")[:].reshape(outline["shape"])
    items = outline["items"] if _KIND in outline else outline.items()
    return {key: _decode(item, url, home) for key, item in items}
