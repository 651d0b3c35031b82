"""Data in memory as an input file, so that it goes through the same pipeline as any other."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse

from swarmcluster.flows.job import Job
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.extras import import_extra
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.annotated import PCA, X, using_anndata
from swarmcluster.storage.readers.exclusion import (
    distinct_headings,
    excluded_among,
    excluded_fields,
)


class Files(NamedTuple):
    """Where the data is, and the index that its rows had, if any."""

    inputs: Any
    row_index: pd.Index | None = None


def as_files(data: Any, folder: str, **settings: Any) -> Files:
    """Write a frame, a table, an array or an AnnData into `folder`. Paths stay as they are.

    The job's `settings` say which columns are excluded, and may ask for an AnnData's X.
    """
    given = {name: settings[name] for name in settings.keys() & InputOptions.model_fields.keys()}
    options = Job.of(inputs=folder, output=folder, **given)
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(one, str | os.PathLike) for one in paths):
        return Files(data)
    if _is(data, "anndata", "AnnData"):
        return Files(_write_anndata(data, folder, options), data.obs_names)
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
        _write_table(pa.table(data), path := f"{folder}/frame.parquet", options)
        return Files(path)
    return Files(_write_array(data, folder))


def _is(data: Any, module: str, name: str) -> bool:
    """Whether data is of a library's class, without importing that library."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _write_anndata(data: Any, folder: str, options: InputOptions) -> str:
    """Write the parts of an AnnData that can be read, and return the file's path.

    AnnData's own writing would turn the caller's text into categories.
    """
    h5py, path = import_extra("h5py", "bio", "AnnData"), f"{folder}/cells.h5ad"
    named = options.columns or []
    with using_anndata() as anndata, h5py.File(path, "w") as root:
        obs = {str(name).replace("/", "_"): _as_obs(one) for name, one in data.obs.items()}
        obs |= dict.fromkeys(excluded_among(obs, options, nested=False), np.nan)
        index = data.obs_names.astype(object).rename(None)
        if excluded_among([str(data.obs_names.name)], options, nested=False):
            obs[str(data.obs_names.name)] = np.nan
            index = pd.RangeIndex(len(index)).astype(str).astype(object)
        obsm = {
            name: np.asarray(one) if isinstance(one, pd.DataFrame) else one
            for name, one in data.obsm.items()
            if name in (PCA, *named)
        }
        elements = {
            "obs": pd.DataFrame(obs, index),
            "var": pd.DataFrame(index=data.var_names.astype(object).rename(None)),
            "obsm": obsm,
        }
        if (X in named or not obsm) and data.X is not None:
            elements[X] = data.X
        for name, element in elements.items():
            anndata.io.write_elem(root, name, element)
    return path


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
            table = table.set_column(place, name, pa.nulls(len(table), table[place].type))
    pq.write_table(table, path, compression="none")


def _as_arrow(frame: pd.DataFrame, exclude: list[str]) -> pa.Table:
    """Convert a frame to Arrow. A named index is kept, since it may hold the IDs."""
    names = distinct_headings(map(str, frame.columns.to_flat_index()), exclude)
    frame = frame.set_axis(names, axis=1)
    for name, column in frame.items():
        if isinstance(column.dtype, pd.SparseDtype):
            frame[name] = column.sparse.to_dense()
        elif column.dtype == object and not _is_of_one_type(column):
            frame[name] = column.astype(str).mask(column.isna())
    is_named = any(frame.index.names) and not frame.columns.isin(frame.index.names).any()
    return pa.Table.from_pandas(frame, preserve_index=is_named)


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
