"""The one way to write and read Zarr v3 arrays: chunked by rows, checksummed, every chunk stored.

Chunks are encoded here because the zarr package reads a missing chunk as zeros, and pickles its
credentials with each array. What is written is plain Zarr, which zarr and xarray open.
"""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from swarmcluster.storage import files, temporary, write_behind
from swarmcluster.storage.errors import DamageError
from swarmcluster.storage.store.cache import CACHE

Array = NDArray[Any]
STRING = "string"
METADATA = "zarr.json"

# Small enough that a slice reads little more than it needs, large enough to be worth a request.
_CHUNK_BYTES = 2**21
_STRING_BYTES = 32  # a guess, for sizing chunks only
_CHECKSUM_BYTES = 4
_CSR_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class StoredArray:
    """A handle that reads and writes rows. It is small: no open file, no credentials."""

    url: str
    shape: tuple[int, ...]
    dtype: str  # NumPy's name for it, or STRING, which is read as an array of objects
    chunk_rows: int
    # Tells its values from any others ever written at this URL. With 0 they are not cached.
    stamp: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        """Keep its files for as long as it lives, if they are temporary."""
        temporary.keep_for(self, self.url)

    def __len__(self) -> int:
        """The number of rows."""
        return self.shape[0]

    def __getitem__(self, rows: slice, /) -> Array:
        """A range of rows, as a new array. Only the chunks that hold them are read."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise IndexError("Read consecutive rows by a slice, such as [:], or others by take().")
        start, stop, _ = rows.indices(len(self))
        values = self._empty(max(stop - start, 0))
        numbers = range(start // self.chunk_rows, -(-stop // self.chunk_rows))
        for number, chunk in self._chunks(numbers if values.size else []):
            first = number * self.chunk_rows
            part = chunk[max(start - first, 0) : stop - first]
            values[max(first - start, 0) :][: len(part)] = part
        return values

    def take(self, positions: Any) -> Array:
        """The rows at any positions, in their order. Each chunk needed is read once."""
        numbers, within = np.divmod(np.asarray(positions, np.int64), self.chunk_rows)
        values = self._empty(len(numbers))
        order = np.argsort(numbers, kind="stable")
        needed, firsts = np.unique(numbers[order], return_index=True)
        for number, here in zip(needed.tolist(), np.split(order, firsts[1:]), strict=False):
            for _, chunk in self._chunks([number] if values.size else []):
                values[here] = chunk[within[here]]
        return values

    def write(self, start: int, values: Any) -> None:
        """Write whole chunks from row `start` on. Only the array's last chunk may be short."""
        values = np.ascontiguousarray(values, object if self.dtype == STRING else self.dtype)
        stop = start + len(values)
        whole = not start % self.chunk_rows and (stop == len(self) or not stop % self.chunk_rows)
        if not whole or stop > len(self) or values.shape[1:] != self.shape[1:]:
            raise ValueError(f"Shape {values.shape} at row {start} is not whole chunks of {self}.")

        def write_chunk(at: int) -> None:
            """Write the chunk that starts at this row of the values."""
            data = self._encode(values[at : at + self.chunk_rows])
            self.write_encoded((start + at) // self.chunk_rows, data)

        firsts = range(0, len(values) if values.size else 0, self.chunk_rows)
        each = map if write_behind.is_on() else partial(files.each, self.url)
        list(each(write_chunk, firsts))

    def write_encoded(self, number: int, data: Array) -> None:
        """Store one whole chunk that is already in the array's encoding, as uint8."""
        if files.is_local(url := self._chunk_url(number)):
            files.put(url, data, _checksum(data))
            return
        stored = b"".join([data.data, _checksum(data)])
        write_behind.write(url, len(stored), partial(files.put, url, stored))
        if self._is_cached:
            CACHE.put((url, self.stamp), stored)

    def describe(self, dims: Sequence[str] | None) -> None:
        """Write the metadata, without which `open_array` and zarr cannot read the chunks."""
        own = self.url.rpartition("/")[2]
        chunk_shape = [self.chunk_rows, *(max(size, 1) for size in self.shape[1:])]
        serialiser = (
            {"name": "vlen-utf8", "configuration": {}}
            if self.dtype == STRING
            else {"name": "bytes", "configuration": {"endian": "little"}}
        )
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": {STRING: "", "bool": False}.get(self.dtype, 0),
            "codecs": [serialiser, {"name": "crc32c"}],
            "dimension_names": list(dims or (f"{own}_{axis}" for axis in range(len(self.shape)))),
            "attributes": {},
        }
        files.put_json(f"{self.url}/{METADATA}", metadata)

    def chunk_urls(self) -> list[str]:
        """Every file that its values need."""
        count = -(-len(self) // self.chunk_rows) if math.prod(self.shape) else 0
        return [self._chunk_url(number) for number in range(count)]

    @property
    def _is_cached(self) -> bool:
        """Whether its chunks go through the cache. Those on a disk have the system's own."""
        return bool(self.stamp) and CACHE.is_on and not files.is_local(self.url)

    def _empty(self, n_rows: int) -> Array:
        """An uninitialised array for so many rows."""
        return np.empty((n_rows, *self.shape[1:]), object if self.dtype == STRING else self.dtype)

    def _chunk_url(self, number: int) -> str:
        """The URL of a chunk's file."""
        return f"{self.url}/c.{number}" + ".0" * (len(self.shape) - 1)

    def _encode(self, values: Array) -> Any:
        """One chunk's rows as bytes, padded to the full length."""
        if len(values) < self.chunk_rows:
            padding = self._empty(self.chunk_rows - len(values))
            padding[...] = "" if self.dtype == STRING else 0
            values = np.concatenate([values, padding])
        if self.dtype == STRING:
            return np.frombuffer(_text_codec().encode(values.ravel()), np.uint8)
        return values.reshape(-1).view(np.uint8)

    def _chunks(self, numbers: Sequence[int]) -> Any:
        """Yield the number and the checked values of each chunk, from the cache or the store."""
        urls = [self._chunk_url(number) for number in numbers]
        held = {url: CACHE.get((url, self.stamp)) for url in urls}
        if lacking := [url for url in urls if held[url] is None]:
            write_behind.wait_for(f"{self.url}/")
        fetched = files.each(self.url, files.get, lacking)
        for number, url in zip(numbers, urls, strict=True):
            stored = held[url] or next(fetched)
            if stored is None:
                raise DamageError(url)
            data = np.frombuffer(stored, np.uint8)[:-_CHECKSUM_BYTES]
            if not held[url] and (not len(data) or _checksum(data) != stored[-_CHECKSUM_BYTES:]):
                raise DamageError(url, "damaged: its checksum does not match")
            values = _text_codec().decode(data) if self.dtype == STRING else data.view(self.dtype)
            if values.size != self.chunk_rows * math.prod(self.shape[1:]):
                raise DamageError(url, "damaged: it has the wrong length")
            if self._is_cached and held[url] is None:
                CACHE.put((url, self.stamp), stored)
            yield number, values.reshape(self.chunk_rows, *self.shape[1:])


@dataclass(frozen=True)
class StoredRange:
    """Consecutive rows of a stored array."""

    array: StoredArray
    start: int
    stop: int

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the range's rows."""
        return (self.stop - self.start, *self.array.shape[1:])

    def __getitem__(self, rows: slice, /) -> Array:
        """Read some rows, counted from the range's start."""
        start, stop, _ = rows.indices(self.stop - self.start)
        return self.array[self.start + start : self.start + stop]


def _checksum(data: Array) -> bytes:
    """The CRC32C of some bytes, as Zarr appends it to a chunk."""
    return int(google_crc32c.value(data)).to_bytes(_CHECKSUM_BYTES, "little")


def _text_codec() -> Any:
    """The codec of Zarr's strings of variable length."""
    from numcodecs import VLenUTF8

    return VLenUTF8()


def _dtype_name(dtype: Any) -> str:
    """NumPy's name for a type, or STRING for any kind of text."""
    return STRING if np.dtype(dtype).kind in "OUT" else str(np.dtype(dtype).name)


def create_array(
    url: str, shape: Sequence[int], dtype: Any, chunk_rows: int, dims: Sequence[str] | None = None
) -> StoredArray:
    """Describe an array whose chunks tasks will write. Until they have, reading is an error."""
    shape = tuple(map(int, shape))
    array = StoredArray(url, shape, _dtype_name(dtype), max(min(chunk_rows, shape[0]), 1))
    array.describe(dims)
    return array


def write_array(
    url: str, values: Any, dims: Sequence[str] | None = None, chunk_rows: int | None = None
) -> StoredArray:
    """Store values of one or more dimensions, by default in equal chunks of up to 2 MB."""
    array = write_chunks(url, values, chunk_rows)
    array.describe(dims)
    return array


def new_stamp() -> int:
    """A `stamp` for values that are about to be written."""
    return secrets.randbits(48) + 1


def write_chunks(url: str, values: Any, chunk_rows: int | None = None) -> StoredArray:
    """`write_array` without the metadata, so that only the handle can read it."""
    values = np.asarray(values)
    dtype = _dtype_name(values.dtype)
    if chunk_rows is None:
        size = values.size * _STRING_BYTES if dtype == STRING else values.nbytes
        chunk_rows = math.ceil(len(values) / max(math.ceil(size / _CHUNK_BYTES), 1))
    array = StoredArray(url, values.shape, dtype, max(min(chunk_rows, len(values)), 1), new_stamp())
    array.write(0, values)
    return array


def open_array(url: str) -> StoredArray:
    """The handle of an array that was written here."""
    metadata = _metadata(url)
    try:
        chunk_rows = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
        return StoredArray(url, tuple(metadata["shape"]), metadata["data_type"], chunk_rows)
    except (KeyError, TypeError) as error:
        raise DamageError(f"{url}/{METADATA}", "damaged: it describes no array") from error


@dataclass(frozen=True)
class StoredSparse:
    """A CSR matrix as a group of three arrays."""

    url: str
    shape: tuple[int, ...]
    data: StoredArray
    indices: StoredArray
    indptr: StoredArray

    def __getitem__(self, rows: slice, /) -> Any:
        """Read a range of rows as a SciPy matrix."""
        import scipy.sparse

        start, stop, _ = rows.indices(self.shape[0])
        bounds = self.indptr[start : max(start, stop) + 1]
        entries = slice(int(bounds[0]), int(bounds[-1]))
        parts = self.data[entries], self.indices[entries], bounds - bounds[0]
        return scipy.sparse.csr_array(parts, shape=(len(bounds) - 1, self.shape[1]))


def write_sparse(url: str, matrix: Any) -> StoredSparse:
    """Store a SciPy sparse matrix by rows."""
    matrix = matrix.tocsr()
    shape = tuple(map(int, matrix.shape))
    parts = [write_array(f"{url}/{name}", getattr(matrix, name)) for name in _CSR_PARTS]
    create_group(url, {"csr_shape": shape})
    return StoredSparse(url, shape, *parts)


def open_sparse(url: str) -> StoredSparse:
    """The handle of what `write_sparse` stored."""
    shape = tuple(read_attributes(url)["csr_shape"])
    return StoredSparse(url, shape, *(open_array(f"{url}/{name}") for name in _CSR_PARTS))


def create_group(url: str, attributes: Any = None) -> None:
    """Make a group, or replace its attributes at one stroke. What it holds is left alone."""
    metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    files.put_json(f"{url}/{METADATA}", metadata)


def read_attributes(url: str) -> dict[str, Any]:
    """The attributes of a group or an array. Asking for one that it lacks raises DamageError."""
    found = _metadata(url).get("attributes")
    attributes = _Attributes(found if isinstance(found, dict) else {})
    attributes.url = url
    return attributes


class _Attributes(dict[str, Any]):
    """The attributes of the group or array at `url`, where a missing key means damage."""

    url: str

    def __missing__(self, key: str) -> Any:
        """Raise DamageError."""
        raise DamageError(f"{self.url}/{METADATA}", f"damaged: it lacks {key!r}")


def _metadata(url: str) -> dict[str, Any]:
    """The content of a group's or an array's zarr.json. Raises DamageError if it has none."""
    metadata = files.get_json(f"{url}/{METADATA}")
    if not isinstance(metadata, dict):
        raise DamageError(f"{url}/{METADATA}")
    return metadata
