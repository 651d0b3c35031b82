"""AnnData, as .h5ad or Zarr: one of its matrices as a vector column, beside the cells' `obs`."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage import files
from swarmcluster.storage.extras import import_extra
from swarmcluster.storage.readers import matrices
from swarmcluster.storage.readers.matrices import ArrayReader
from swarmcluster.storage.readers.names import distinct_names
from swarmcluster.storage.wording import listed

ID, X, PCA = "obs_names", "X", "X_pca"
ANNOTATION = "in obs"

_MOST_BATCH_ROWS = 2**16  # beside a narrow matrix, `obs` is most of a batch
_MOST_OBS_BYTES, _JUDGED_ROWS = 2**25, 256

_Column = Callable[[slice], pa.Array]


@contextmanager
def using_anndata() -> Iterator[Any]:
    """The library, quiet about old layouts, and with text as objects: 0.12 writes no other."""
    import pandas as pd

    anndata = import_extra("anndata", "bio", "AnnData")
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.simplefilter("ignore")
        with suppress(pd.errors.OptionError):  # pandas 4 drops the option
            stack.enter_context(pd.option_context("future.infer_string", False))
        yield anndata


def has_old_layout(root: Any) -> bool:
    """Whether a store is from before anndata 0.7, which kept `obs` as one array of records."""
    return not hasattr(root["obs"], "keys")


class AnnDataReader(ArrayReader):
    """The matrix is the `obsm` entry or X that `--columns` names, or else X_pca, or else X."""

    format, suffixes = "AnnData", (".h5ad",)

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.id_column, self._matrix = ID, X

    def on_other_basis(self) -> None:
        if self._matrix == X:
            raise self.error(
                "its genes are not those of the other data, in the same order. "
                "Select the same var_names in both."
            )
        self.notice(f"its {self._matrix} fits the other data's only if they were made together.")

    @contextmanager
    def root(self) -> Iterator[Any]:
        """The store's top group."""
        h5py = import_extra("h5py", "bio", "AnnData")
        with self.opened() as stream:
            is_plain = files.is_local(self.file.url) and self.file.url.lower().endswith(".h5ad")
            with h5py.File(self.file.url if is_plain else stream, "r") as root:
                yield root

    def whole(self) -> Any:
        """All of it, as an AnnData in memory."""
        with using_anndata() as anndata, self.opened() as stream:
            return anndata.read_h5ad(stream)

    def _batches(self) -> Iterator[pa.Table]:
        with self.root() as root:
            if "obs" not in root:
                raise self.error("it is no AnnData file, since it has no obs.")
            with using_anndata() as anndata:
                obs, held, genes = self._contents(root, anndata)
                name = self._chosen(held)
                matrix = None if name is None else _sliceable(held[name], anndata)
            names = distinct_names([ID, *filter(None, [name]), *list(obs)[1:]])
            if name is not None:
                names.remove(name)
                self._matrix, self.steps = name, [f"took {name} of the AnnData"]
            self.reasons = dict.fromkeys(names[1:], ANNOTATION)
            step = _MOST_BATCH_ROWS if matrix is None else self._batch_rows(matrix)
            kept = self.kept_of(names)
            names, columns = [names[i] for i in kept], [[*obs.values()][i] for i in kept]
            for rows in self._slices(matrix, step, columns):
                made = {name: column(rows) for name, column in zip(names, columns, strict=True)}
                self.categories = [n for n, one in made.items() if pa.types.is_dictionary(one.type)]
                if matrix is not None:
                    x = matrix[rows]
                    if not rows.start:
                        self._judge(x, genes)
                    made = dict.fromkeys(names[:1]) | {self._matrix: self._vectors(x)} | made
                yield pa.table(made)

    def _slices(self, matrix: Any, step: int, columns: list[_Column]) -> Iterator[slice]:
        """Batches of up to `step` rows, and fewer where the matrix or `obs` takes more room."""
        whole = range(0, self.n_rows + step, step)
        ranges = (
            matrices.sparse_ranges(matrix.indptr, step) if self.sparse_width else pairwise(whole)
        )
        first = slice(0, min(_JUDGED_ROWS, self.n_rows))
        row_bytes = sum(_row_bytes(column(first)) for column in columns)
        fitting = max(_MOST_OBS_BYTES // max(row_bytes, 1), 1)
        for start, stop in ranges:
            for at in range(start, min(stop, self.n_rows), fitting):
                yield slice(at, min(at + fitting, stop, self.n_rows))

    def _contents(self, root: Any, anndata: Any) -> tuple[dict[Any, _Column], dict[str, Any], Any]:
        """The columns of `obs` with its index first, the matrices by name, and the genes."""
        if has_old_layout(root):
            data = self.whole()
            self.n_rows, x = data.n_obs, {} if data.X is None else {X: data.X}
            return _frame_columns(data.obs), {**data.obsm, **x}, data.var_names
        obs, var = root["obs"], root["var"]
        index = obs[obs.attrs["_index"]]
        self.n_rows = (index["values"] if _is_group(index) else index).shape[0]
        columns: dict[Any, _Column]
        if obs.attrs.get("encoding-version") == "0.2.0":
            stored = {None: index} | {name: obs[name] for name in obs.attrs["column-order"]}
            columns = {name: _stored_column(one, anndata) for name, one in stored.items()}
        else:
            columns = _frame_columns(anndata.io.read_elem(obs))
        held = {name: root["obsm"][name] for name in root.get("obsm", ())}
        if X in root and root[X].attrs.get("encoding-type") != "null":
            held[X] = root[X]
        return columns, held, anndata.io.read_elem(var[var.attrs["_index"]])

    def _chosen(self, held: Mapping[str, Any]) -> str | None:
        """The matrix to read; None if only columns of `obs` are to be clustered."""
        self.unread = list(held)
        if self.options.columns is None:
            usual = [name for name in (PCA, X) if name in held and name not in self.options.exclude]
            if not usual:
                raise self.error(
                    f"it has neither {PCA} nor {X}. Name an entry of obsm with --columns; it has "
                    f"{listed(held) or 'none'}."
                )
            return usual[0]
        named = [name for name in self.options.columns if name in held]
        if len(named) > 1:
            raise self.error(f"only one matrix can be clustered, not {' and '.join(named)}.")
        return named[0] if named else None

    def _batch_rows(self, matrix: Any) -> int:
        if matrix.shape[0] != self.n_rows:
            raise self.error(f"it is damaged: {self._matrix} and obs differ in length.")
        step = self._check(matrix.shape, np.dtype(matrix.dtype))
        if hasattr(matrix, "format") and matrix.shape[1] > matrices.WIDEST_MADE_DENSE:
            self.sparse_width = matrix.shape[1]
            step = _MOST_BATCH_ROWS
        elif chunks := getattr(matrix, "chunks", None):
            step = min(matrices.whole_chunks(step, chunks[0]), _MOST_BATCH_ROWS)
            self.held_bytes += matrices.chunk_bytes(matrix, step)
        if isinstance(matrix, np.ndarray) or hasattr(matrix, "tocsr"):  # it is all in memory
            self.held_bytes += (
                2 * matrix.nbytes if isinstance(matrix, np.ndarray) else 32 * matrix.nnz
            )
        return min(step, _MOST_BATCH_ROWS)

    def _judge(self, first: Any, genes: Any) -> None:
        """Set `basis`, and warn of counts. An embedding is surely comparable only with itself."""
        values = first.data if hasattr(first, "format") else np.asarray(first)
        if self._matrix != X:
            self.basis = hashlib.sha256(values[:1].tobytes()).hexdigest()
            return
        self.basis = hashlib.sha256("\n".join(map(str, genes)).encode()).hexdigest()
        are_counts = values.size and values.min() >= 0 and values.max() > 1
        if are_counts and (values == values.round()).all():
            self.notice(
                f"it has raw counts in {X}. Unless they are normalised, or clustered with "
                "--transform log1p --metric cosine, cells are grouped by their totals."
            )

    def _vectors(self, x: Any) -> pa.Array:
        if not hasattr(x, "format"):
            return matrices.dense_column(np.asarray(x))
        x.check_format()
        return (
            matrices.sparse_column(x) if self.sparse_width else matrices.dense_column(x.toarray())
        )


class AnnDataZarrReader(AnnDataReader):
    """The same groups and arrays, in a Zarr store."""

    @staticmethod
    def recognises(names: Mapping[str, Any]) -> bool:
        """Whether a Zarr store with these files is an AnnData."""
        marks = matrices.ZarrReader.marks
        return all(any(f"{group}/{mark}" in names for mark in marks) for group in ("obs", "var"))

    @contextmanager
    def root(self) -> Iterator[Any]:
        import zarr

        yield zarr.open_group(self.file.url, mode="r")

    def whole(self) -> Any:
        with using_anndata() as anndata:
            return anndata.read_zarr(self.file.url)


class _StoredCsr:
    """Slices of rows. anndata's own class rests on private parts of SciPy, which have changed."""

    format = "csr"

    def __init__(self, group: Any) -> None:
        self._data, self._indices, self.indptr = group["data"], group["indices"], group["indptr"]
        self.shape = tuple(map(int, group.attrs["shape"]))
        self.dtype, self.nnz = self._data.dtype, self._data.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        import scipy.sparse

        bounds = self.indptr[rows.start : rows.stop + 1]
        held = slice(int(bounds[0]), int(bounds[-1]))
        parts = self._data[held], self._indices[held], bounds - bounds[0]
        return scipy.sparse.csr_array(parts, (len(bounds) - 1, self.shape[1]))


def _row_bytes(first: pa.Array) -> int:
    """Of a column of `obs`. Any row may have a category's longest value."""
    if pa.types.is_dictionary(first.type):
        return 4 + (pc.max(pc.binary_length(first.dictionary)).as_py() or 0)
    return int(first.nbytes // max(len(first), 1))


def _is_group(element: Any) -> bool:
    return hasattr(element, "attrs") and not hasattr(element, "shape")


def _sliceable(matrix: Any, anndata: Any) -> Any:
    """A matrix whose rows can be sliced. Only rows that lie together can be left in the store."""
    if _is_group(matrix):
        is_csr = matrix.attrs.get("encoding-type") == "csr_matrix"
        matrix = _StoredCsr(matrix) if is_csr else anndata.io.read_elem(matrix)
    if hasattr(matrix, "tocsr"):
        return matrix.tocsr()
    return matrix.to_numpy() if hasattr(matrix, "to_numpy") else matrix


def _frame_columns(frame: Any) -> dict[Any, _Column]:
    held = {None: frame.index.to_series(), **dict(frame.items())}
    return {name: partial(_sliced, _with_text_levels(pa.array(one))) for name, one in held.items()}


def _with_text_levels(column: pa.Array) -> pa.Array:
    if not pa.types.is_dictionary(column.type):
        return column
    return pa.DictionaryArray.from_arrays(column.indices, column.dictionary.cast(pa.string()))


def _sliced(column: pa.Array, rows: slice) -> pa.Array:
    return column[rows]


def _stored_column(element: Any, anndata: Any) -> _Column:
    if not _is_group(element):
        return partial(_values, element, None)
    if "codes" not in element:
        return partial(_values, element["values"], element["mask"])
    levels = pa.array(
        [str(one) for one in anndata.io.read_elem(element["categories"])], pa.string()
    )
    return partial(_categories, element["codes"], levels)


def _values(array: Any, mask: Any, rows: slice) -> pa.Array:
    values, missing = array[rows], None if mask is None else mask[rows]
    if values.dtype.kind in "biuf":
        return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=missing)
    return pa.array(values.tolist(), pa.string(), mask=missing)


def _categories(codes: Any, levels: pa.Array, rows: slice) -> pa.Array:
    places = codes[rows].astype(np.int64)
    return pa.DictionaryArray.from_arrays(pa.array(places, mask=places < 0), levels)
