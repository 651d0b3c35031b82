"""NumPy, SciPy and Zarr arrays, each given as a table with one vector column."""

import base64
import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from swarmcluster.storage.readers import urls
from swarmcluster.storage.readers.names import distinct_names
from swarmcluster.storage.readers.reader import BATCH_BYTES, Reader
from swarmcluster.storage.store.arrays import Array

COLUMN = "x"
WIDEST_MADE_DENSE = 256
"""Reducing a sparse matrix with no more columns would lose detail and save little."""

# An array that is stored by columns, or in tall chunks, is read in slices of at most this size.
_MOST_SLICE_BYTES = 2**27
_CHUNKS_AT_ONCE = 10  # that the zarr package decodes
_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")


class ArrayReader(Reader):
    """What the readers of matrices share."""

    def _check(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
        """Refuse what is no matrix of numbers, set `n_rows`, and return a batch's rows."""
        if dtype.hasobject:
            raise self.error("it holds Python objects, which are unsafe to load. Save numbers.")
        if len(shape) not in ((1,) if dtype.names else (1, 2)) or 0 in shape[1:]:
            raise self.error(f"its shape is {shape}. Reshape it to rows × columns.")
        if not dtype.names and dtype.kind not in "biuf":
            raise self.error(f"it holds {dtype} values, not real numbers.")
        self.n_rows = shape[0]
        return 1 << max(BATCH_BYTES // (dtype.itemsize * math.prod(shape[1:])), 1).bit_length() - 1

    def _stream(self, stream: IO[bytes]) -> Iterator[pa.Table]:
        """A .npy file. Mapping it into memory would count its pages against this process."""
        shape, by_columns, dtype = _header(stream)
        step, width, origin = self._check(shape, dtype), math.prod(shape[1:]), stream.tell()
        if by_columns:
            step *= _MOST_SLICE_BYTES // BATCH_BYTES // 2
        rows = self.rows or range(self.n_rows)
        if rows.start:
            stream.seek(origin + rows.start * width * dtype.itemsize)
        for start in rows[::step]:
            n = min(step, rows.stop - start)
            if by_columns:
                values = np.empty((n, width), dtype)
                for column in range(width):
                    stream.seek(origin + (column * self.n_rows + start) * dtype.itemsize)
                    values[:, column] = _read(stream, n, dtype)
            else:
                values = _read(stream, n * width, dtype).reshape(n, *shape[1:])
            yield _table(values)


class NpyReader(ArrayReader):
    """One array. If it has named fields, they are columns."""

    format, suffixes = "NumPy .npy", (".npy",)

    def boundaries(self) -> list[int] | None:
        if urls.compression(self.file.url):  # so it cannot seek
            return None
        with self.opened(read_ahead=False) as stream:
            shape, _, dtype = _header(stream)
        step = self._check(shape, dtype)
        return [*range(0, self.n_rows, step), self.n_rows]

    def _batches(self) -> Iterator[pa.Table]:
        with self.opened() as stream:
            yield from self._stream(stream)


class NpzReader(ArrayReader):
    """A matrix from `scipy.sparse.save_npz`, or an archive that holds one dense matrix."""

    format, suffixes = "NumPy .npz", (".npz",)

    def _batches(self) -> Iterator[pa.Table]:
        with self.opened() as stream, zipfile.ZipFile(stream) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if {"format", "shape", "data"} <= set(names):
                yield from self._sparse(stream, archive)
                return
            shapes = {name: _header(archive.open(f"{name}.npy"))[0] for name in names}
            yield from self._stream(archive.open(f"{_only_matrix(self, shapes)}.npy"))

    def uneven_bytes(self, features: frozenset[str]) -> int:
        with self.opened() as stream, zipfile.ZipFile(stream) as archive:
            return 0 if features else sum(member.file_size for member in archive.infolist())

    def _sparse(self, stream: IO[bytes], archive: zipfile.ZipFile) -> Iterator[pa.Table]:
        import scipy.sparse

        def whole(name: str) -> Array:
            return npy.read_array(archive.open(f"{name}.npy"))

        self.n_rows, width = map(int, whole("shape"))
        self.sparse_width = width if width > WIDEST_MADE_DENSE else None
        with ExitStack() as stack:
            if whole("format").item() in ("csr", b"csr"):
                bounds = whole("indptr")
                parts = [stack.enter_context(archive.open(f"{n}.npy")) for n in ("data", "indices")]
                types = [_header(part)[2] for part in parts]
                matrix = None
            else:  # only rows that lie together can be streamed
                stream.seek(0)
                matrix = scipy.sparse.load_npz(stream).tocsr()
                bounds = matrix.indptr
            self.held_bytes = 2 * bounds.nbytes + (0 if matrix is None else 32 * matrix.nnz)
            most_rows = BATCH_BYTES // (12 if self.sparse_width else 12 * width + 12) + 1
            for start, stop in sparse_ranges(bounds, most_rows):
                if matrix is None:
                    ends = bounds[start : stop + 1] - bounds[start]
                    read = [_read(p, int(ends[-1]), t) for p, t in zip(parts, types, strict=True)]
                    rows = scipy.sparse.csr_array((*read, ends), (len(ends) - 1, width))
                else:
                    rows = matrix[start:stop]
                rows.check_format()
                self._check((self.n_rows,), rows.dtype)
                column = sparse_column(rows) if self.sparse_width else dense_column(rows.toarray())
                yield pa.table({COLUMN: column})


class ZarrReader(ArrayReader):
    """An array, or a group that holds one matrix, as xarray writes it."""

    format = "Zarr"
    marks = ("zarr.json", ".zarray", ".zgroup")  # the files that make a folder a store

    def boundaries(self) -> list[int]:
        step = self._open()[1]
        return [*range(0, self.n_rows, step), self.n_rows]

    def _batches(self) -> Iterator[pa.Table]:
        array, step = self._open()
        packing = _packing(array)
        for start in (self.rows or range(self.n_rows))[::step]:
            yield _table(_unpacked(array[start : start + step], packing))

    def _open(self) -> tuple[Any, int]:
        """The matrix, and a batch's rows."""
        import zarr

        array: Any = zarr.open(self.file.url, mode="r")
        if isinstance(array, zarr.Group):
            array = array[_only_matrix(self, {name: one.shape for name, one in array.arrays()})]
        step = whole_chunks(self._check(array.shape, array.dtype), array.chunks[0])
        self.held_bytes = chunk_bytes(array, step)
        return array, step


def _packing(array: Any) -> dict[str, Any]:
    """The attributes by which the CF conventions, and so xarray, pack values and mark gaps."""
    found = {name: array.attrs[name] for name in _PACKING if name in array.attrs}
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in array.attrs:
        found = {"_FillValue": array.fill_value} | found
    if isinstance(fill := found.pop("_FillValue", None), str):  # in format 3, a float's bytes
        fill = np.frombuffer(base64.b64decode(fill), "<f8")[0]
    return found if fill is None or np.isnan(fill) else found | {"_FillValue": fill}


def _unpacked(values: Array, packing: dict[str, Any]) -> Array:
    if not packing:
        return values
    import xarray

    packed = xarray.Dataset({COLUMN: (("row", "column")[: values.ndim], values, packing)})
    with warnings.catch_warnings(action="ignore"):  # of several marks for a gap, all of which count
        return xarray.decode_cf(packed)[COLUMN].to_numpy()


def sparse_ranges(bounds: Any, most_rows: int) -> Iterator[tuple[int, int]]:
    """Where batches of CSR rows start and stop, given where each row's values do."""
    start = 0
    while start < bounds.shape[0] - 1:
        ahead = np.asarray(bounds[start : start + most_rows + 1], np.int64)
        fitting = int(np.searchsorted(ahead, ahead[0] + BATCH_BYTES // 12, side="right")) - 1
        yield start, (start := start + max(fitting, 1))


def whole_chunks(step: int, chunk_rows: int) -> int:
    """A batch's rows, raised to end where chunks do, so that each chunk is decoded once."""
    return min(math.ceil(step / chunk_rows) * chunk_rows, step * _MOST_SLICE_BYTES // BATCH_BYTES)


def chunk_bytes(array: Any, step: int) -> int:
    """What slicing so many rows takes: the slice, and its chunks both stored and decoded."""
    chunk_rows, width = array.chunks[0], math.prod(array.shape[1:])
    at_once = min(width, _CHUNKS_AT_ONCE * math.prod(array.chunks[1:]))
    n_values = min(step, array.shape[0]) * width + 2 * chunk_rows * at_once
    return int(n_values * array.dtype.itemsize)


def _only_matrix(reader: Reader, shapes: dict[str, tuple[int, ...]]) -> str:
    matrices = [name for name, shape in shapes.items() if len(shape) == 2] or list(shapes)
    if len(matrices) != 1:
        raise reader.error(
            f"it must hold one matrix, but holds {', '.join(sorted(matrices)) or 'none'}. "
            "Save the matrix by itself or, in a Zarr group, add its name to the path."
        )
    return matrices[0]


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    old = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)


def _read(stream: IO[bytes], count: int, dtype: np.dtype[Any]) -> Array:
    data = stream.read(count * dtype.itemsize)
    if len(data) < count * dtype.itemsize:
        raise ValueError("it ends before its last row, as an interrupted copy does.")
    return np.frombuffer(data, dtype)


def _table(values: Array) -> pa.Table:
    if names := values.dtype.names:
        return pa.table([dense_column(values[name]) for name in names], distinct_names(names))
    return pa.table({COLUMN: dense_column(values.reshape(len(values), -1))})


def sparse_column(rows: Any) -> pa.Array:
    """CSR rows as lists of index and value."""
    entries = pa.StructArray.from_arrays([rows.indices, rows.data], ["index", "value"])
    return pa.LargeListArray.from_arrays(rows.indptr, entries)


def dense_column(values: Array) -> pa.Array:
    """Values (n,) as numbers, or (n, d) as vectors."""
    flat = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False).ravel())
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values[0].size)
