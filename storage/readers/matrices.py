"""NumPy, SciPy and Zarr arrays, each given as a table with one vector column."""

import base64
import math
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from swarmcluster.storage.readers import urls
from swarmcluster.storage.readers.names import distinct_names
from swarmcluster.storage.readers.reader import BATCH_BYTES, AnyReader, Batches, Reader, ReadLog
from swarmcluster.storage.readers.remote import zarr_store
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.store.arrays import Array

COLUMN = "x"
WIDEST_MADE_DENSE = 256
"""Reducing a sparse matrix with no more columns would lose detail and save little."""

# An array that is stored by columns, or in tall chunks, is read in slices of at most this size.
_MOST_SLICE_BYTES = 2**27
LOADED_VALUE_BYTES = 32  # for each value of a sparse matrix that is loaded and converted
_INDEX_BYTES = 8
_CHUNKS_AT_ONCE = 10  # that the zarr package decodes
_CF_ATTRIBUTES = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")


@dataclass(frozen=True)
class ArraySchema(FileSchema):
    """The schema of a matrix, with its place in an archive or a group."""

    batch_rows: int = 1
    matrix: str | None = None  # its name; None if it is the whole file


Matrix = TypeVar("Matrix", bound=ArraySchema)


class ArrayReader(Reader[Matrix]):
    """The base of the readers of matrices: checks their shapes, and streams .npy data."""

    def _check(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Raise InputError for an array that is no matrix of numbers."""
        if dtype.hasobject:
            raise self.error("it holds Python objects, which are unsafe to load. Save numbers.")
        if len(shape) not in ((1,) if dtype.names else (1, 2)) or 0 in shape[1:]:
            raise self.error(f"its shape is {shape}. Reshape it to rows × columns.")
        if not dtype.names and dtype.kind not in "biuf":
            raise self.error(f"it holds {dtype} values, not real numbers.")

    def _dense_schema(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> ArraySchema:
        """The schema of a dense array, once it has been checked."""
        self._check(shape, dtype)
        needs_float64 = not dtype.names and not np.can_cast(dtype, np.float32)
        return ArraySchema(
            self.file.name,
            n_rows=shape[0],
            float64_columns=[COLUMN] if needs_float64 else [],
            batch_rows=rows_per_batch(shape, dtype),
        )

    def _stream(self, stream: IO[bytes], rows: range | None) -> Iterator[pa.Table]:
        """Yield rows of a .npy stream. Mapping it would count its pages against this process."""
        shape, by_columns, dtype = _header(stream)
        step = self.schema.batch_rows
        width = math.prod(shape[1:])
        origin = stream.tell()
        if by_columns:
            step *= _MOST_SLICE_BYTES // BATCH_BYTES // 2
        rows = rows or range(shape[0])
        if rows.start:
            stream.seek(origin + rows.start * width * dtype.itemsize)
        for start in rows[::step]:
            n = min(step, rows.stop - start)
            if by_columns:
                values = np.empty((n, width), dtype)
                for column in range(width):
                    stream.seek(origin + (column * shape[0] + start) * dtype.itemsize)
                    values[:, column] = _read(stream, n, dtype)
            else:
                values = _read(stream, n * width, dtype).reshape(n, *shape[1:])
            yield _table(values)


class NpyReader(ArrayReader[ArraySchema]):
    """Reads one NumPy array. If it has named fields, they are columns."""

    format = "NumPy .npy"
    suffixes = (".npy",)

    def inspect(self) -> ArraySchema:
        """Read the header."""
        with self.opened(read_ahead=False) as stream:
            shape, _, dtype = _header(stream)
        return self._dense_schema(shape, dtype)

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the array's rows."""
        with self.opened() as stream:
            yield from self._stream(stream, rows)

    def boundaries(self) -> list[int] | None:
        """Where each batch starts; None for a compressed file, which cannot seek."""
        return None if urls.compression(self.file.url) else _batch_starts(self.schema)


class NpzReader(ArrayReader[ArraySchema]):
    """Reads a matrix from `scipy.sparse.save_npz`, or an archive that holds one dense matrix."""

    format = "NumPy .npz"
    suffixes = (".npz",)

    def inspect(self) -> ArraySchema:
        """Read the headers of the archive's arrays."""
        with self.opened() as stream, zipfile.ZipFile(stream) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if {"format", "shape", "data"} <= set(names):
                return self._sparse_schema(archive)
            headers = {name: _header(archive.open(f"{name}.npy")) for name in names}
        name = _only_matrix(self, {name: header[0] for name, header in headers.items()})
        shape, _, dtype = headers[name]
        return replace(self._dense_schema(shape, dtype), matrix=name)

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the matrix's rows. Those of a narrow sparse one are made dense."""
        with self.opened() as stream, zipfile.ZipFile(stream) as archive:
            if self.schema.matrix is not None:
                yield from self._stream(archive.open(f"{self.schema.matrix}.npy"), rows)
                return
            step = self.schema.batch_rows
            for x in (
                _streamed_csr(archive, step) if _is_csr(archive) else _loaded_csr(stream, step)
            ):
                x.check_format()
                column = sparse_column(x) if self.schema.sparse_width else dense_column(x.toarray())
                yield pa.table({COLUMN: column})

    def variable_length_bytes(self, features: frozenset[str]) -> int:
        """The archive's bytes once decompressed; 0 if its matrix is stored as dense features."""
        with self.opened() as stream, zipfile.ZipFile(stream) as archive:
            return 0 if features else sum(member.file_size for member in archive.infolist())

    def _sparse_schema(self, archive: zipfile.ZipFile) -> ArraySchema:
        """The schema of a matrix that SciPy has saved."""
        n_rows, width = map(int, _member(archive, "shape"))
        data_shape, _, dtype = _header(archive.open("data.npy"))
        self._check((n_rows,), dtype)
        held_bytes = 2 * _INDEX_BYTES * n_rows
        if not _is_csr(archive):
            held_bytes += LOADED_VALUE_BYTES * math.prod(data_shape)
        is_wide = width > WIDEST_MADE_DENSE
        return ArraySchema(
            self.file.name,
            n_rows=n_rows,
            held_bytes=held_bytes,
            sparse_width=width if is_wide else None,
            batch_rows=BATCH_BYTES // (12 if is_wide else 12 * width + 12) + 1,
        )


class ZarrReader(ArrayReader[ArraySchema]):
    """Reads a Zarr array, or a group that holds one matrix, as xarray writes it."""

    format = "Zarr"
    marks = ("zarr.json", ".zarray", ".zgroup")  # the files that make a folder a store

    def inspect(self) -> ArraySchema:
        """Find the matrix, and read its metadata."""
        import zarr

        array: Any = zarr.open(zarr_store(self.file.url), mode="r")
        name = None
        if isinstance(array, zarr.Group):
            name = _only_matrix(self, {name: one.shape for name, one in array.arrays()})
            array = array[name]
        self._check(array.shape, array.dtype)
        step = whole_chunks(rows_per_batch(array.shape, array.dtype), array.chunks[0])
        return ArraySchema(
            self.file.name,
            n_rows=array.shape[0],
            held_bytes=chunk_bytes(array, step),
            batch_rows=step,
            matrix=name,
        )

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the matrix's rows, with xarray's scaling and fill values decoded."""
        import zarr

        array: Any = zarr.open(zarr_store(self.file.url), mode="r")
        if self.schema.matrix is not None:
            array = array[self.schema.matrix]
        attributes = _cf_attributes(array)
        step = self.schema.batch_rows
        for start in (rows or range(self.schema.n_rows))[::step]:
            yield _table(_cf_decoded(array[start : start + step], attributes))

    def boundaries(self) -> list[int]:
        """Where each batch starts, and where the last one ends."""
        return _batch_starts(self.schema)


def rows_per_batch(shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    """The rows of a dense array that fit into a batch: a power of two."""
    fitting = max(BATCH_BYTES // (dtype.itemsize * math.prod(shape[1:])), 1)
    return 1 << fitting.bit_length() - 1


def _batch_starts(schema: ArraySchema) -> list[int]:
    """Where each batch of a dense array starts, and where the last one ends."""
    return [*range(0, schema.n_rows, schema.batch_rows), schema.n_rows]


def _member(archive: zipfile.ZipFile, name: str) -> Array:
    """One whole array of a .npz archive."""
    return npy.read_array(archive.open(f"{name}.npy"))


def _is_csr(archive: zipfile.ZipFile) -> bool:
    """Whether a sparse matrix was saved by rows, which alone can be streamed."""
    return _member(archive, "format").item() in ("csr", b"csr")


def _streamed_csr(archive: zipfile.ZipFile, most_rows: int) -> Iterator[Any]:
    """Yield the rows of a saved CSR matrix in batches, holding only its row pointers whole."""
    import scipy.sparse

    width = int(_member(archive, "shape")[1])
    bounds = _member(archive, "indptr")
    with archive.open("data.npy") as data, archive.open("indices.npy") as indices:
        data_type = _header(data)[2]
        index_type = _header(indices)[2]
        for start, stop in sparse_ranges(bounds, most_rows):
            ends = bounds[start : stop + 1] - bounds[start]
            count = int(ends[-1])
            parts = _read(data, count, data_type), _read(indices, count, index_type), ends
            yield scipy.sparse.csr_array(parts, (stop - start, width))


def _loaded_csr(stream: IO[bytes], most_rows: int) -> Iterator[Any]:
    """Load a saved sparse matrix of any format, and yield its rows in CSR batches."""
    import scipy.sparse

    stream.seek(0)
    matrix = scipy.sparse.load_npz(stream).tocsr()
    for start, stop in sparse_ranges(matrix.indptr, most_rows):
        yield matrix[start:stop]


def _cf_attributes(array: Any) -> dict[str, Any]:
    """The attributes by which the CF conventions, and so xarray, scale values and mark gaps."""
    found = {name: array.attrs[name] for name in _CF_ATTRIBUTES if name in array.attrs}
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in array.attrs:
        found = {"_FillValue": array.fill_value} | found
    if isinstance(fill := found.pop("_FillValue", None), str):  # in format 3, a float's bytes
        fill = np.frombuffer(base64.b64decode(fill), "<f8")[0]
    return found if fill is None or np.isnan(fill) else found | {"_FillValue": fill}


def _cf_decoded(values: Array, attributes: dict[str, Any]) -> Array:
    """Values with xarray's scaling undone, and NaN for its marks of a gap."""
    if not attributes:
        return values
    import xarray

    stored = xarray.Dataset({COLUMN: (("row", "column")[: values.ndim], values, attributes)})
    with warnings.catch_warnings(action="ignore"):  # of several marks for a gap, all of which count
        return xarray.decode_cf(stored)[COLUMN].to_numpy()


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
    chunk_rows = array.chunks[0]
    width = math.prod(array.shape[1:])
    at_once = min(width, _CHUNKS_AT_ONCE * math.prod(array.chunks[1:]))
    n_values = min(step, array.shape[0]) * width + 2 * chunk_rows * at_once
    return int(n_values * array.dtype.itemsize)


def _only_matrix(reader: AnyReader, shapes: dict[str, tuple[int, ...]]) -> str:
    """The name of the one matrix among some arrays. Raises InputError if there is not just one."""
    matrices = [name for name, shape in shapes.items() if len(shape) == 2] or list(shapes)
    if len(matrices) != 1:
        raise reader.error(
            f"it must hold one matrix, but holds {', '.join(sorted(matrices)) or 'none'}. "
            "Save the matrix by itself or, in a Zarr group, add its name to the path."
        )
    return matrices[0]


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Read a .npy header: the shape, whether it is stored by columns, and the type."""
    old = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)


def _read(stream: IO[bytes], count: int, dtype: np.dtype[Any]) -> Array:
    """Read so many values from a stream. Raises ValueError if it ends early."""
    data = stream.read(count * dtype.itemsize)
    if len(data) < count * dtype.itemsize:
        raise ValueError("it ends before its last row, as an interrupted copy does.")
    return np.frombuffer(data, dtype)


def _table(values: Array) -> pa.Table:
    """An array as a table: a column for each named field, or else one column of vectors."""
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
