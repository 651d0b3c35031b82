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

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.reader import distinct_names


class Spooled(NamedTuple):
    """Where the data is, and the index that its rows had, if any."""

    inputs: Any
    row_index: pd.Index | None = None


def spool(data: Any, folder: str) -> Spooled:
    """Write a frame, a table, an array or an AnnData into `folder`. Paths stay as they are."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(one, str | os.PathLike) for one in paths):
        return Spooled(data)
    if _is(data, "anndata", "AnnData"):
        # Writing would turn the caller's strings into categories, and needs none of the rest.
        basis = {"X_pca": data.obsm["X_pca"]} if "X_pca" in data.obsm else {}
        x, var = (None, None) if basis else (data.to_memory().X, data.var[[]])
        type(data)(x, data.obs.copy(), var, obsm=basis).write_h5ad(path := f"{folder}/cells.h5ad")
        return Spooled(path, data.obs_names)
    if scipy.sparse.issparse(data):
        scipy.sparse.save_npz(path := f"{folder}/array.npz", data.tocsr(), compressed=False)
        return Spooled(path)
    if isinstance(data, pd.Series) or _is(data, "polars", "Series"):
        data = data.to_frame()
    if _is(data, "polars", "LazyFrame"):
        data = data.collect()
    if isinstance(data, pd.DataFrame) or hasattr(data, "map_partitions"):
        return _spool_frames(
            [data] if isinstance(data, pd.DataFrame) else _partitions(data), folder
        )
    if hasattr(data, "__arrow_c_stream__"):
        pq.write_table(pa.table(data), path := f"{folder}/frame.parquet", compression="none")
        return Spooled(path)
    return Spooled(_spool_array(data, folder))


def _is(data: Any, module: str, name: str) -> bool:
    """An instance cannot exist unless its library has been imported."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _partitions(frame: Any) -> Iterator[pd.DataFrame]:
    return (partition.compute() for partition in frame.to_delayed())


def _spool_frames(frames: Iterable[pd.DataFrame], folder: str) -> Spooled:
    """A file for each frame, since their columns' types may differ."""
    paths: list[str] = []
    indexes = []
    for frame in frames:
        paths.append(f"{folder}/frame{f'-{len(paths)}' * bool(paths)}.parquet")
        pq.write_table(_as_arrow(frame), paths[-1], compression="none")
        indexes.append(frame.index)
    return Spooled(paths, indexes[0].append(indexes[1:]))


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    """A named index is kept, since it may hold the IDs."""
    frame = frame.set_axis(distinct_names(map(str, frame.columns.to_flat_index())), axis=1)
    for name, column in frame.items():
        if isinstance(column.dtype, pd.SparseDtype):
            frame[name] = column.sparse.to_dense()
        elif column.dtype == object and not _is_of_one_type(column):
            frame[name] = column.astype(str).mask(column.isna())
    is_named = any(frame.index.names) and not frame.columns.isin(frame.index.names).any()
    return pa.Table.from_pandas(frame, preserve_index=is_named)


def _is_of_one_type(column: pd.Series) -> bool:
    try:
        pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return False
    return True


def _spool_array(data: Any, folder: str) -> str:
    if hasattr(data, "chunks") and not hasattr(data, "dims"):  # Dask or Zarr: never whole in memory
        import dask.array

        lazy = dask.array.asarray(data)
        lazy = lazy.copy().compute_chunk_sizes() if np.isnan(lazy.shape).any() else lazy
        path = f"{folder}/array.npy"
        target = np.lib.format.open_memmap(path, "w+", lazy.dtype, lazy.shape)
        start = 0
        for block in lazy.rechunk(("auto", *lazy.shape[1:])).to_delayed().ravel():
            rows = block.compute()
            target[start : (start := start + len(rows))] = rows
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
