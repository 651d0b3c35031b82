"""Spark ML's vectors, which Parquet holds as structs of a type, a size, indices and values."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage.readers.numbers import BadValue

_SPARSE = 0


def is_vector(kind: pa.DataType) -> bool:
    """Whether a column's type is that of Spark's vectors."""
    names = [field.name for field in kind] if pa.types.is_struct(kind) else []
    return names == ["type", "size", "indices", "values"]


def shape_of(first: pa.Array) -> tuple[int, bool]:
    """The width of the first vectors, and whether most of them are sparse. 0 if there is none."""
    is_sparse, widths, _ = _lengths(first.drop_null())
    return int(widths[0]) if len(widths) else 0, 2 * int(is_sparse.sum()) > len(widths)


def to_matrix(vectors: pa.Array, width: int) -> Any:
    """Vectors of either type as CSR rows. A missing one starts with NaN."""
    import scipy.sparse

    is_sparse, widths, counts = _lengths(vectors)
    missing = vectors.is_null().to_numpy(zero_copy_only=False)
    if len(wrong := np.flatnonzero((widths != width) & ~missing)):
        row = int(wrong[0])
        raise BadValue(row, f"it has {widths[row]:,} values, where {width:,} were expected.")
    _, _, indices, values = vectors.flatten()
    bounds = np.concatenate([[0], np.cumsum(counts)])
    places = np.arange(bounds[-1]) - np.repeat(bounds[:-1], counts)
    places[np.repeat(is_sparse, counts)] = indices.filter(is_sparse).flatten().to_numpy()
    data = values.flatten().to_numpy(zero_copy_only=False)
    rows = scipy.sparse.csr_array((data, places, bounds), (len(vectors), width))
    rows.check_format()
    gaps = np.flatnonzero(missing)
    return rows + scipy.sparse.csr_array((np.full(len(gaps), np.nan), (gaps, 0 * gaps)), rows.shape)


def _lengths(vectors: pa.Array) -> tuple[Any, Any, Any]:
    """For each vector: whether it is sparse, its width, and how many values it holds."""
    kinds, sizes, _, values = vectors.flatten()
    is_sparse = kinds.fill_null(1).to_numpy() == _SPARSE
    counts = pc.list_value_length(values).fill_null(0).to_numpy()
    return is_sparse, np.where(is_sparse, sizes.fill_null(0).to_numpy(), counts), counts
