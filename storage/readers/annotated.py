"""AnnData, as .h5ad or Zarr: one of its matrices as a vector column, beside the cells' `obs`."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage import files
from swarmcluster.storage.extras import import_extra
from swarmcluster.storage.readers import annotated_elements as elements
from swarmcluster.storage.readers import matrices
from swarmcluster.storage.readers.exclusion import distinct_headings, excluded_among
from swarmcluster.storage.readers.matrices import ArrayReader, ArraySchema
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.reader import Batches, ReadLog
from swarmcluster.storage.readers.remote import zarr_store
from swarmcluster.storage.wording import listed

ID = "obs_names"
X = "X"
PCA = "X_pca"
LAYERS = "layers/"
"""What may stand before a layer's name, and must if something else has that name."""
LOADINGS = "PCs"
"""The entry of `varm` in which Scanpy keeps the axes of X_pca."""
ANNOTATION = "in obs"

_MOST_BATCH_ROWS = 2**16  # beside a narrow matrix, `obs` is most of a batch
_MOST_OBS_BYTES = 2**25
_JUDGED_ROWS = 256

_Column = Callable[[slice], pa.Array]


@contextmanager
def using_anndata() -> Iterator[Any]:
    """Import anndata, and yield it with its warnings about old layouts silenced.

    Inside, pandas keeps text as objects, since anndata 0.12 writes no other.
    """
    import pandas as pd

    anndata = import_extra("anndata", "bio", "AnnData")
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.simplefilter("ignore")
        with suppress(pd.errors.OptionError):  # pandas 4 drops the option
            stack.enter_context(pd.option_context("future.infer_string", False))
        # Later releases store text as nullable strings, which an export must write again.
        stack.enter_context(pd.option_context("mode.string_storage", "python"))
        stack.enter_context(anndata.settings.override(allow_write_nullable_strings=True))
        yield anndata


def has_old_layout(root: Any) -> bool:
    """Whether a store is from before anndata 0.7, which kept `obs` as one array of records."""
    return not hasattr(root["obs"], "keys")


@dataclass(frozen=True)
class AnnDataSchema(ArraySchema):
    """The schema of an AnnData."""

    is_embedding: bool = False  # otherwise the matrix has a column for each gene


class _Contents(NamedTuple):
    """The parts of an open AnnData."""

    n_rows: int
    obs: dict[Any, _Column]  # its index first
    embeddings: dict[str, Any]  # the entries of `obsm`
    by_gene: dict[str, Any]  # X and the layers
    genes: Any
    index_name: str

    @property
    def matrices(self) -> dict[str, Any]:
        """All matrices, by each name that `--columns` can give them."""
        held = self.embeddings | self.by_gene
        short = {name.removeprefix(LAYERS): one for name, one in self.by_gene.items()}
        return {name: one for name, one in short.items() if name not in self.obs} | held


class AnnDataReader(ArrayReader[AnnDataSchema]):
    """Reads `obs` and one matrix: the one that `--columns` names, or else X_pca, or else X."""

    format = "AnnData"
    suffixes = (".h5ad",)

    def inspect(self) -> AnnDataSchema:
        """Choose the matrix, and look at the first rows of it and of `obs`."""
        with self.root() as root:
            contents = self._contents(root)
            name = self._chosen(contents)
            obs = _named_obs(contents, name, self.options.exclude)
            excluded = excluded_among(obs, self.options, nested=False)
            if excluded_among([contents.index_name], self.options, nested=False):
                excluded[ID] = contents.index_name
            kept = {key: column for key, column in obs.items() if key not in excluded}
            first = slice(0, min(1, contents.n_rows))
            schema = AnnDataSchema(
                self.file.name,
                n_rows=contents.n_rows,
                id_column=ID,
                reasons=dict.fromkeys(list(obs)[1:], ANNOTATION),
                categories=[
                    n for n, one in kept.items() if pa.types.is_dictionary(one(first).type)
                ],
                unread=list(contents.matrices),
                excluded=[*excluded, *excluded.values()],
                batch_rows=_MOST_BATCH_ROWS,
            )
            if name is None:
                return schema
            matrix = _sliceable(contents.matrices[name])
            schema = self._with_matrix(schema, name, matrix)
            rows = next(_slices(schema, matrix, kept.values()), None)
            if rows is None:
                return schema
            if name in contents.embeddings:
                return _as_embedding(schema, matrix[rows], root)
            return _with_basis(schema, matrix[rows], contents.genes)

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the cells: the first column of `obs`, the matrix as vectors, and the others."""
        name = self.schema.matrix
        with self.root() as root:
            contents = self._contents(root)
            matrix = None if name is None else _sliceable(contents.matrices[name])
            obs = _named_obs(contents, name, self.options.exclude)
            kept = {key: column for key, column in obs.items() if key not in self.schema.excluded}
            for some in _slices(self.schema, matrix, kept.values()):
                columns = [(key, column(some)) for key, column in kept.items()]
                if name is not None and matrix is not None:
                    columns.insert(1, (name, self._vectors(matrix[some])))
                yield pa.table(dict(columns))

    def other_basis_notice(self, basis: str) -> str | None:
        """Any notice for an embedding from another file. Other genes or axes raise InputError."""
        if not self.schema.is_embedding:
            raise self.error(
                "its genes are not those of the other data, in the same order. "
                "Select the same var_names in both."
            )
        own_row, _, own_axes = (self.schema.basis or "").partition(" ")
        row, _, axes = basis.partition(" ")
        if own_row == row or (axes and own_axes == axes):
            return None
        if axes and own_axes:
            raise self.error(
                f"its {PCA} is of another PCA than the other data's, as varm['{LOADINGS}'] shows. "
                "Make one PCA of all cells, or cluster --columns X. If it is the same PCA, delete "
                "that entry."
            )
        return f"its {self.schema.matrix} fits the other data's only if they were made together."

    @contextmanager
    def root(self) -> Iterator[Any]:
        """Open the store's top group."""
        h5py = import_extra("h5py", "bio", "AnnData")
        with self.opened() as stream:
            is_plain = files.is_local(self.file.url) and self.file.url.lower().endswith(".h5ad")
            with h5py.File(self.file.url if is_plain else stream, "r") as root:
                yield root

    def whole(self) -> Any:
        """Load the whole file as an AnnData."""
        with using_anndata() as anndata, self.root() as root:
            if elements.encoding(root)[0] == "anndata":
                return anndata.AnnData(**elements.loaded(root, anndata))
            return self._before_0_8(anndata)

    def _before_0_8(self, anndata: Any) -> Any:
        """Load a file whose parts name no encoding, which only anndata can make sense of."""
        with self.opened() as stream:
            return anndata.read_h5ad(stream)

    def _contents(self, root: Any) -> _Contents:
        """Find the parts of the open store. One with the old layout is loaded whole."""
        if "obs" not in root:
            raise self.error("it is no AnnData file, since it has no obs.")
        with using_anndata() as anndata:
            if not has_old_layout(root):
                return _stored_contents(root, anndata)
            data = self.whole()
            x = {} if data.X is None else {X: data.X}
            layers = {f"{LAYERS}{name}": one for name, one in data.layers.items() if name}
            obs = _frame_columns(data.obs)
            return _Contents(
                data.n_obs, obs, {**data.obsm}, x | layers, data.var_names, str(data.obs.index.name)
            )

    def _chosen(self, contents: _Contents) -> str | None:
        """The matrix to read; None if only columns of `obs` are to be clustered."""
        held = contents.matrices
        if self.options.columns is None:
            usual = [name for name in (PCA, X) if name in held and name not in self.options.exclude]
            if not usual:
                raise self.error(
                    f"it has neither {PCA} nor {X}. Name a layer or an entry of obsm with "
                    f"--columns; it has {listed(held) or 'none'}."
                )
            return usual[0]
        meant = match_names(self.options.columns, [*held, *filter(None, contents.obs)])
        named = [name for name in meant.values() if name in held]
        if len(named) > 1:
            raise self.error(f"only one matrix can be clustered, not {' and '.join(named)}.")
        return named[0] if named else None

    def _with_matrix(self, schema: AnnDataSchema, name: str, matrix: Any) -> AnnDataSchema:
        """A schema with a matrix, the rows of a batch of it, and the memory that it takes."""
        if matrix.shape[0] != schema.n_rows:
            raise self.error(f"it is damaged: {name} and obs differ in length.")
        dtype = np.dtype(matrix.dtype)
        self._check(matrix.shape, dtype)
        step = matrices.rows_per_batch(matrix.shape, dtype)
        sparse_width = None
        held_bytes = 0
        if hasattr(matrix, "format") and matrix.shape[1] > matrices.WIDEST_MADE_DENSE:
            sparse_width = matrix.shape[1]
            step = _MOST_BATCH_ROWS
        elif chunks := getattr(matrix, "chunks", None):
            step = min(matrices.whole_chunks(step, chunks[0]), _MOST_BATCH_ROWS)
            held_bytes = matrices.chunk_bytes(matrix, step)
        if isinstance(matrix, np.ndarray):  # it is all in memory, as a SciPy matrix is
            held_bytes += 2 * matrix.nbytes
        elif hasattr(matrix, "tocsr"):
            held_bytes += matrices.LOADED_VALUE_BYTES * matrix.nnz
        return replace(
            schema,
            matrix=name,
            steps=[f"took {name} of the AnnData"],
            sparse_width=sparse_width,
            held_bytes=held_bytes,
            batch_rows=min(step, _MOST_BATCH_ROWS),
        )

    def _vectors(self, x: Any) -> pa.Array:
        """Rows of the matrix as a column of dense or sparse vectors."""
        if not hasattr(x, "format"):
            return matrices.dense_column(np.asarray(x))
        x.check_format()
        if self.schema.sparse_width:
            return matrices.sparse_column(x)
        return matrices.dense_column(x.toarray())


class AnnDataZarrReader(AnnDataReader):
    """Reads an AnnData that is a Zarr store."""

    @staticmethod
    def recognises(names: Mapping[str, Any]) -> bool:
        """Whether a Zarr store with these files is an AnnData."""
        marks = matrices.ZarrReader.marks
        return all(any(f"{group}/{mark}" in names for mark in marks) for group in ("obs", "var"))

    @contextmanager
    def root(self) -> Iterator[Any]:
        """Open the store's top group."""
        import zarr

        yield zarr.open_group(zarr_store(self.file.url), mode="r")

    def _before_0_8(self, anndata: Any) -> Any:
        """Load a store whose parts name no encoding."""
        return anndata.read_zarr(zarr_store(self.file.url))


class _StoredCsr:
    """A CSR matrix in a store, read by slices of rows.

    anndata's own class rests on private parts of SciPy, which have changed.
    """

    format = "csr"

    def __init__(self, group: Any) -> None:
        """Find the matrix's three arrays in its group."""
        self._data = group["data"]
        self._indices = group["indices"]
        self.indptr = group["indptr"]
        self.shape = tuple(map(int, group.attrs["shape"]))
        self.dtype = self._data.dtype
        self.nnz = self._data.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        """Read a range of rows as a SciPy matrix."""
        import scipy.sparse

        bounds = self.indptr[rows.start : rows.stop + 1]
        held = slice(int(bounds[0]), int(bounds[-1]))
        parts = self._data[held], self._indices[held], bounds - bounds[0]
        return scipy.sparse.csr_array(parts, (len(bounds) - 1, self.shape[1]))


def _stored_contents(root: Any, anndata: Any) -> _Contents:
    """The parts of a store from anndata 0.7 on, with the matrices and any new `obs` unread."""
    obs = root["obs"]
    index_name, index, named = elements.frame_parts(obs, anndata)
    n_rows = (index["values"] if elements.is_group(index) else index).shape[0]
    columns: dict[Any, _Column]
    if elements.encoding(obs)[1] in ("0.2.0", "0.3.0"):
        columns = {name: _stored_column(one, anndata) for name, one in [(None, index), *named]}
    else:
        columns = _frame_columns(anndata.io.read_elem(obs))
    obsm, layers = (
        elements.members(root[part], anndata) if part in root else [] for part in ("obsm", "layers")
    )
    by_gene = {f"{LAYERS}{name}": one for name, one in layers}
    if X in root and elements.encoding(root[X])[0] != "null":
        by_gene[X] = root[X]
    genes = elements.loaded(elements.frame_parts(root["var"], anndata)[1], anndata)
    return _Contents(n_rows, columns, dict(obsm), by_gene, genes, index_name)


def _named_obs(contents: _Contents, matrix: str | None, exclude: list[str]) -> dict[str, _Column]:
    """The columns of `obs`, under names that differ from each other and from the matrix's."""
    names = distinct_headings([ID, *filter(None, [matrix]), *list(contents.obs)[1:]], exclude)
    if matrix is not None:
        names.remove(matrix)
    return dict(zip(names, contents.obs.values(), strict=True))


def _slices(schema: AnnDataSchema, matrix: Any, columns: Iterable[_Column]) -> Iterator[slice]:
    """The rows of each batch: `batch_rows`, or fewer where the matrix or `obs` takes more room."""
    n_rows = schema.n_rows
    step = schema.batch_rows
    ranges: Iterable[tuple[int, int]] = pairwise(range(0, n_rows + step, step))
    if schema.sparse_width:
        ranges = matrices.sparse_ranges(matrix.indptr, step)
    first = slice(0, min(_JUDGED_ROWS, n_rows))
    row_bytes = sum(_row_bytes(column(first)) for column in columns)
    fitting = max(_MOST_OBS_BYTES // max(row_bytes, 1), 1)
    for start, stop in ranges:
        for at in range(start, min(stop, n_rows), fitting):
            yield slice(at, min(at + fitting, stop, n_rows))


def _as_embedding(schema: AnnDataSchema, first: Any, root: Any) -> AnnDataSchema:
    """A schema with the `basis` of an embedding: hashes of its first row, and of any axes."""
    parts = [(first.data if hasattr(first, "format") else np.asarray(first))[:1]]
    if schema.matrix == PCA and elements.is_group(varm := root.get("varm")):
        with using_anndata() as anndata:
            axes = dict(elements.members(varm, anndata)).get(LOADINGS)
        if axes is not None and not elements.is_group(axes):
            # Programs drop genes afterwards, and mostly those that the PCA did not use.
            parts.append((axes := axes[:].astype(np.float32))[axes.any(axis=1)])
    basis = " ".join(hashlib.sha256(one.tobytes()).hexdigest() for one in parts)
    return replace(schema, basis=basis, is_embedding=True)


def _with_basis(schema: AnnDataSchema, first: Any, genes: Any) -> AnnDataSchema:
    """A schema with the genes as its `basis`, and a notice if the `first` rows are raw counts."""
    values = first.data if hasattr(first, "format") else np.asarray(first)
    schema = replace(schema, basis=hashlib.sha256("\n".join(map(str, genes)).encode()).hexdigest())
    if values.size and values.min() >= 0 and values.max() > 1 and (values == values.round()).all():
        notice = (
            f"it has raw counts in {schema.matrix}. Unless they are normalised, or clustered with "
            "--transform log1p --metric cosine, cells are grouped by their totals."
        )
        return replace(schema, notices=[notice])
    return schema


def _row_bytes(first: pa.Array) -> int:
    """The bytes of one row of a column of `obs`. A category counts as its longest value."""
    if pa.types.is_dictionary(first.type):
        return 4 + (pc.max(pc.binary_length(first.dictionary)).as_py() or 0)
    return int(first.nbytes // max(len(first), 1))


def _sliceable(matrix: Any) -> Any:
    """A matrix whose rows can be sliced. Only rows that lie together can be left in the store."""
    if elements.is_group(matrix) and matrix.attrs.get("encoding-type") == "csr_matrix":
        return _StoredCsr(matrix)
    if elements.is_group(matrix):
        with using_anndata() as anndata:
            matrix = elements.loaded(matrix, anndata)
    if hasattr(matrix, "tocsr"):
        return matrix.tocsr()
    return matrix.to_numpy() if hasattr(matrix, "to_numpy") else matrix


def _frame_columns(frame: Any) -> dict[Any, _Column]:
    """For a frame's index and each of its columns, a function that gives a slice of it."""
    held = {None: frame.index.to_series(), **dict(frame.items())}
    return {name: partial(_sliced, _with_text_levels(pa.array(one))) for name, one in held.items()}


def _with_text_levels(column: pa.Array) -> pa.Array:
    """A column whose categories, if it has any, are text."""
    if not pa.types.is_dictionary(column.type):
        return column
    return pa.DictionaryArray.from_arrays(column.indices, column.dictionary.cast(pa.string()))


def _sliced(column: pa.Array, rows: slice) -> pa.Array:
    """Some rows of a column."""
    return column[rows]


def _stored_column(element: Any, anndata: Any) -> _Column:
    """A function that reads a slice of a stored column of `obs`: plain, nullable or categorical."""
    if not elements.is_group(element):
        return partial(_values, element, None)
    if "codes" not in element:
        return partial(_values, element["values"], element["mask"])
    levels = pa.array(
        [str(one) for one in anndata.io.read_elem(element["categories"])], pa.string()
    )
    return partial(_categories, element["codes"], levels)


def _values(array: Any, mask: Any, rows: slice) -> pa.Array:
    """Read a slice of stored numbers or text, with null where the `mask` is set."""
    values = array[rows]
    missing = None if mask is None else mask[rows]
    if values.dtype.kind in "biuf":
        return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=missing)
    return pa.array(values.tolist(), pa.string(), mask=missing)


def _categories(codes: Any, levels: pa.Array, rows: slice) -> pa.Array:
    """Read a slice of stored category codes as a dictionary array."""
    places = codes[rows].astype(np.int64)
    return pa.DictionaryArray.from_arrays(pa.array(places, mask=places < 0), levels)
