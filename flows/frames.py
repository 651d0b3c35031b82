"""Data in memory as an input file, so that it goes through the same pipeline as any other."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse

from swarmcluster.flows.job import Job
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.extras import import_extra
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.annotated import LAYERS, LOADINGS, PCA, X, using_anndata
from swarmcluster.storage.readers.exclusion import (
    distinct_headings,
    excluded_among,
    excluded_fields,
    in_joined_file,
)
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.store.runs import open_generation
from swarmcluster.storage.table.layout import Layout


class Files(NamedTuple):
    """Where the data is, and the index that its rows had, if any."""

    inputs: Any
    row_index: pd.Index | None = None


def as_files(data: Any, folder: str, **settings: Any) -> Files:
    """Write a frame, a table, an array or an AnnData into `folder`. Paths stay as they are.

    The job's `settings` say which columns are excluded, and may ask for an AnnData's matrix.
    """
    given = {name: settings[name] for name in settings.keys() & InputOptions.model_fields.keys()}
    options = Job.of(inputs=folder, output=folder, **given | {"join": None})
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(one, str | os.PathLike) for one in paths):
        return Files(data)
    if _is(data, "deltalake", "DeltaTable"):
        return Files(f"{unquote(data.table_uri).rstrip('/')}@v{data.version()}")
    if _is(data, "anndata", "AnnData"):
        model = settings.get("model")
        named = options.columns if model is None else _fitted_columns(model)
        return Files(_write_anndata(data, folder, named, options), data.obs_names)
    if scipy.sparse.issparse(data):
        scipy.sparse.save_npz(path := f"{folder}/array.npz", data.tocsr(), compressed=False)
        return Files(path)
    if isinstance(data, pd.Series) or _is(data, "polars", "Series"):
        data = data.to_frame()
    if _is(data, "polars", "LazyFrame"):
        data = data.collect()
    if isinstance(data, pd.DataFrame) or hasattr(data, "map_partitions"):
        frames = [data] if isinstance(data, pd.DataFrame) else _partitions(data)
        return _write_frames(frames, folder, options)
    if hasattr(data, "__arrow_c_stream__"):
        try:
            _write_table(pa.table(data), path := f"{folder}/frame.parquet", options)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"A column has a type that cannot be read. Cast it to text or numbers. {error}"
            ) from None
        return Files(path)
    return Files(_write_array(data, folder))


def as_joined_file(data: Any, folder: str, exclude: Any) -> Any:
    """Write the frame of `join` into a folder of its own within `folder`. A path stays as it is."""
    if isinstance(data, str | os.PathLike):
        return data
    os.mkdir(own := f"{folder}/join")
    given = Job.of(inputs=own, output=own, exclude=[] if exclude is None else exclude).exclude
    as_files(data, own, exclude=in_joined_file(given))
    return own


def _is(data: Any, module: str, name: str) -> bool:
    """Whether data is of a library's class, without importing that library."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _fitted_columns(model: Any) -> list[str]:
    """The columns that the run at a location was fitted on."""
    fitted = Parts(open_generation(files.absolute(model))).fitted
    return [one.name for one in Layout.from_json(fitted.transform["layout"]).features]


def _write_anndata(data: Any, folder: str, named: list[str] | None, options: InputOptions) -> str:
    """Write an AnnData's `obs` and its `named` or usual matrix, and return the file's path.

    AnnData's own writing would turn the caller's text into categories.
    """
    h5py, path = import_extra("h5py", "bio", "AnnData"), f"{folder}/cells.h5ad"
    matrices = _matrices(data, named or [], options.exclude)
    with using_anndata() as anndata, h5py.File(path, "w") as root:
        obs = {str(name).replace("/", "_"): _as_obs(one) for name, one in data.obs.items()}
        obs |= dict.fromkeys(excluded_among(obs, options, nested=False), np.nan)
        index = data.obs_names.astype(object).rename(None)
        if excluded_among([str(data.obs_names.name)], options, nested=False):
            obs[str(data.obs_names.name)] = np.nan
            index = pd.RangeIndex(len(index)).astype(str).astype(object)
        elements = {
            "obs": pd.DataFrame(obs, index),
            "var": pd.DataFrame(index=data.var_names.astype(object).rename(None)),
            **matrices,
        }
        for name, element in elements.items():
            anndata.io.write_elem(root, name, element)
    return path


def _matrices(data: Any, named: list[str], exclude: list[str]) -> dict[str, Any]:
    """An AnnData's X, `obsm` and layers, with only the matrices that are named or else the usual.

    An excluded one is left without columns.
    """
    places = {name: ("obsm", name) for name in data.obsm}
    for name in filter(None, data.layers):
        places[LAYERS + name] = ("layers", name)
        if name not in data.obs:
            places.setdefault(name, ("layers", name))
    known = [X, *places, *map(str, data.obs)]
    wanted = {*match_names(named, known).values()} & {X, *places}
    wanted = wanted or {PCA if PCA in places and PCA not in exclude else X}
    hidden = {*match_names(exclude, known).values()}
    empty = np.empty((data.n_obs, 0))
    parts: dict[str, Any] = {"obsm": {}, "layers": {}}
    for name in places.keys() & (wanted | hidden):
        part, key = places[name]
        one = empty if name in hidden else getattr(data, part)[key]
        parts[part][key] = np.asarray(one) if isinstance(one, pd.DataFrame) else one
    if PCA in wanted and LOADINGS in data.varm:
        parts["varm"] = {LOADINGS: np.asarray(data.varm[LOADINGS])}
    if X in wanted | hidden and data.X is not None:
        parts[X] = empty if X in hidden else data.X
    return parts


def _as_obs(column: pd.Series) -> Any:
    """Convert a column of `obs` for writing: numbers to NumPy's, and all else to categories."""
    if not pd.api.types.is_numeric_dtype(column):
        return pd.Categorical(column.astype(object).map(str, na_action="ignore").astype(object))
    return column.to_numpy(float, na_value=np.nan) if column.hasnans else np.array(column.tolist())


def _partitions(frame: Any) -> Iterator[pd.DataFrame]:
    """Compute a Dask frame's partitions, one at a time."""
    return (partition.compute() for partition in frame.to_delayed())


def _write_frames(frames: Iterable[pd.DataFrame], folder: str, options: InputOptions) -> Files:
    """Write each frame as a Parquet file of its own, since their columns' types may differ."""
    paths: list[str] = []
    indexes = []
    for frame in frames:
        paths.append(f"{folder}/frame-{len(paths)}.parquet" if paths else f"{folder}/frame.parquet")
        _write_table(_as_arrow(frame, options.exclude), paths[-1], options)
        indexes.append(frame.index)
    return Files(paths, indexes[0].append(indexes[1:]))


def _write_table(table: pa.Table, path: str, options: InputOptions) -> None:
    """Write a table as Parquet. Of an excluded column, only the name reaches the disk."""
    hidden = excluded_fields(table.schema, options)
    for place, name in enumerate(table.column_names):
        if name in hidden:
            table = table.set_column(
                place, name, pa.nulls(len(table), _without_views(table[place].type))
            )
        elif (kind := _without_views(table[place].type)) != table[place].type:
            table = table.set_column(place, name, table[place].cast(kind))
    pq.write_table(table, path, compression="none")


def _without_views(kind: pa.DataType) -> pa.DataType:
    """A type with plain strings for those of polars' categories, which Parquet cannot take."""
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return pa.dictionary(pa.int32(), pa.large_string(), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        members = _without_views(kind.value_type)
        return kind if members == kind.value_type else pa.large_list(members)
    return kind


def _as_arrow(frame: pd.DataFrame, exclude: list[str]) -> pa.Table:
    """Convert a frame to Arrow. A named index is kept, since it may hold the IDs."""
    names = distinct_headings(map(str, frame.columns.to_flat_index()), exclude)
    frame = frame.set_axis(names, axis=1)
    for name, column in frame.items():
        if (stored := _storable(column)) is not column:
            frame[name] = stored
    if any(frame.index.names):
        levels = map(frame.index.get_level_values, range(frame.index.nlevels))
        frame = frame.set_index([_storable(pd.Series(level)) for level in levels])
    is_named = any(frame.index.names) and not frame.columns.isin(frame.index.names).any()
    return pa.Table.from_pandas(frame, preserve_index=is_named)


def _storable(column: pd.Series) -> pd.Series:
    """A column that Parquet can hold. Intervals, as from `pd.cut`, and mixed types become text."""
    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    held = column.cat.categories if is_category else column
    is_foreign = isinstance(held.dtype, pd.IntervalDtype | pd.PeriodDtype) or held.dtype.kind == "c"
    if not is_foreign and (held.dtype != object or _is_of_one_type(held)):
        return column
    text = column.astype(object).map(str, na_action="ignore")
    if not is_category:
        return text
    return text.astype(pd.CategoricalDtype(held.map(str).unique(), column.cat.ordered))


def _is_of_one_type(column: pd.Series) -> bool:
    """Whether Arrow can hold a column of Python objects as it is."""
    try:
        pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return False
    return True


def _write_array(data: Any, folder: str) -> str:
    """Write anything like an array of numbers as a .npy file, and return its path."""
    if hasattr(data, "chunks") and not hasattr(data, "dims"):  # Dask or Zarr: never whole in memory
        import dask.array

        lazy = dask.array.asarray(data)
        lazy = lazy.copy().compute_chunk_sizes() if np.isnan(lazy.shape).any() else lazy
        path = f"{folder}/array.npy"
        target = np.lib.format.open_memmap(path, "w+", lazy.dtype, lazy.shape)
        start = 0
        for block in lazy.rechunk(("auto", *lazy.shape[1:])).to_delayed().ravel():
            rows = block.compute()
            target[start : start + len(rows)] = rows
            start += len(rows)
        target.flush()
        return path
    try:
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else np.asarray(data)
    except ValueError:  # rows of different lengths
        array = np.asarray(None)
    if array.dtype.kind not in "biufV" or not array.ndim:
        raise InputError(
            f"Cannot cluster this {type(data).__name__}. Give a pandas, polars or Dask frame, an "
            "Arrow table, an array of numbers, an AnnData or a path."
        )
    np.save(path := f"{folder}/array.npy", array)
    return path
