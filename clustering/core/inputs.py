"""From a caller's array to rows that kernels can take."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.preprocessing import normalize

from swarmcluster.clustering.core import sphere
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.passes import materialise, reduce_blocks, sample_rows
from swarmcluster.clustering.core.prepared import Prepared, Selection
from swarmcluster.clustering.core.rows import Block, Rows, Source, Window, read, rows_per_block
from swarmcluster.clustering.core.workspace import MemoryWorkspace, Piece
from swarmcluster.clustering.kernels.distances import unit_rows
from swarmcluster.clustering.kernels.jit import Array

NOISE = -1
SET_ASIDE = -2
METRICS = ("euclidean", "cosine", "haversine")
_ANGLE_UNITS = {"degrees": sphere.DEGREES, "radians": sphere.RADIANS}

# Squared distances are float32, which spans 1e-38 to 3e38.
LARGEST = 1e16
_SMALLEST = 1e-15
# A column further than this many spreads from zero would lose 8 of float32's 24 bits to its offset.
_FAR = 256
_OFFSET_SAMPLE = 1024


def is_lazy(x: Any) -> bool:
    """Whether x is a Dask or Zarr array, which tasks read block by block."""
    return hasattr(x, "chunks") and hasattr(x, "shape") and not hasattr(x, "dims")


def as_rows(x: Any, weights: Any = None) -> Rows:
    """Split a NumPy, CSR, Dask or Zarr array into `Rows`, with its values untouched."""
    if hasattr(x, "dask") and np.isnan(x.shape).any():
        x = x.copy().compute_chunk_sizes()
    if len(x.shape) != 2 or 0 in x.shape:
        raise DataError(f"Expected at least one row and one column, but the shape is {x.shape}.")
    n, width = x.shape
    step = rows_per_block(x.nnz // n if scipy.sparse.issparse(x) else width)
    sources = {"x": _split(x, step)}
    if weights is not None:
        weights = weights if is_lazy(weights) else np.asarray(weights, np.float64)
        if weights.shape != (n,):
            raise DataError(f"sample_weight has shape {weights.shape}, but there are {n} rows.")
        sources["w"] = _split(weights, step)
    return Rows(dict(sources), [min(step, n - start) for start in range(0, n, step)], width)


def _split(array: Any, step: int) -> list[Source]:
    """Cut an array into blocks of `step` rows, without reading a lazy one."""
    n = array.shape[0]
    if hasattr(array, "dask"):
        return list(array.rechunk((step, *array.shape[1:])).to_delayed().ravel())
    if is_lazy(array):
        return [Window(array, start, min(start + step, n)) for start in range(0, n, step)]
    return [array[start : start + step] for start in range(0, n, step)]


def choose_offset(sample: Any, metric: str) -> Array:
    """The value to subtract from each column so that float32 keeps its precision.

    It is the sample's median for a column that lies far from zero, and otherwise 0.
    """
    if metric == "cosine" or scipy.sparse.issparse(sample):
        return np.zeros(sample.shape[1])
    low, middle, high = np.quantile(sample.astype(np.float64), [0.1, 0.5, 0.9], axis=0)
    return np.where(np.abs(middle) > _FAR * (high - low), middle, 0.0)


def has_direction(x: Any) -> Array:
    """A mask of the rows that are not all zero, and so have a cosine with others."""
    if scipy.sparse.issparse(x):
        return np.asarray((x != 0).sum(axis=1)).ravel() > 0
    found: Array = x[:, 0] != 0  # which settles nearly all dense rows
    found[~found] = x[~found].any(axis=1)
    return found


def to_kernel_form(x: Any, metric: str, offset: Array) -> Any:
    """Convert finite rows to float32: of unit length for cosine, otherwise less the offset."""
    if scipy.sparse.issparse(x):
        return (normalize(x.astype(np.float64)) if metric == "cosine" else x).astype(np.float32)
    if metric == "cosine":
        return unit_rows(
            np.require(x, x.dtype if x.dtype == np.float32 else float, ["C", "W", "E"])
        )
    # A read-only array would have every kernel compiled a second time.
    return np.require(x - offset if offset.any() else x, np.float32, ["C", "W", "E"])


def check_magnitude(largest: float) -> None:
    """Raise DataError if float32 cannot hold squared distances of values up to `largest`."""
    if largest > LARGEST or 0 < largest < _SMALLEST:
        raise DataError(
            f"The largest value is {largest:.3g}, and distances can be computed only if it lies "
            f"between {_SMALLEST:g} and {LARGEST:g}. Rescale the data."
        )


def unit_of_angles(x: Any, metric: str, given: str | None) -> float:
    """The unit of the latitudes and longitudes x: the `given` one, or degrees if x shows that.

    Raises DataError if the values could be either, since all radians are also valid degrees.
    """
    if given is not None:
        if given not in _ANGLE_UNITS:
            raise DataError(f"angle_unit must be 'degrees' or 'radians', not {given!r}.")
        return _ANGLE_UNITS[given]
    are_places = metric == "haversine" and x.shape[1:] == (2,) and not scipy.sparse.issparse(x)
    if are_places and not reduce_blocks("checking values", as_rows(x), _count_beyond_radians):
        raise DataError(
            "These latitudes and longitudes could be radians, or degrees near (0, 0). Pass "
            "angle_unit='radians' or angle_unit='degrees' beside X."
        )
    return sphere.DEGREES


def _count_beyond_radians(block: Block) -> int:
    """Count a block's rows that cannot be a latitude and a longitude in radians."""
    return int((~sphere.on_the_globe(block.x, sphere.RADIANS)).sum())


def prepare(
    x: Any, weights: Any, metric: str, offset: Array | None = None, unit: float = sphere.DEGREES
) -> Prepared:
    """Check an array and its weights in one pass, and give it as float32 rows for a metric.

    Zero rows are set aside under cosine.

    `offset` is a fitted model's, and `unit` that of the angles under haversine.
    """
    if metric not in METRICS:
        raise DataError(f"metric must be one of {', '.join(map(repr, METRICS))}, not {metric!r}.")
    given = as_rows(x, weights)
    largest, masses, zeros = reduce_blocks("checking values", given, _inspect, metric, unit)
    if not sum(masses):
        raise DataError("All weights are zero, so there is nothing to cluster.")
    if metric == "haversine":
        given = given.viewed(partial(_on_sphere, unit), 3)
    if offset is None:
        if metric == "euclidean":
            check_magnitude(max(largest))
        offset = choose_offset(sample_rows(given, _OFFSET_SAMPLE, 0)[0], metric)
    elif metric == "euclidean":
        check_magnitude(max(*largest, 1.0))
    selection = Selection(given.sizes, [zero if len(zero) else None for zero in zeros])
    if not selection.blocks:
        raise DataError("Every row is zero, and a zero row has no cosine with any other.")
    sources = {name: [one[b] for b in selection.blocks] for name, one in given.sources.items()}
    view = partial(_in_kernel_form, metric, offset, sum(selection.sizes) < len(given))
    rows = Rows(dict(sources), selection.sizes, given.width, given.views).viewed(view)
    if not is_lazy(x):
        rows = materialise("converting rows", rows, MemoryWorkspace(), "rows")
    return Prepared(rows, offset, selection)


def to_caller(pieces: list[Piece], given: Prepared, fill: float, *, lazy: bool) -> Any:
    """Join values for the prepared rows into one array, with `fill` for rows set aside.

    It is a Dask array if `lazy`, and otherwise NumPy.
    """
    values = np.concatenate([read(block) for block in given.selection.expand(pieces, fill)])
    if not lazy:
        return values
    import dask.array

    chunks = (rows_per_block(given.rows.width), *values.shape[1:])
    return dask.array.from_array(values, chunks=chunks, name=False)


def _inspect(
    block: Block, metric: str, unit: float
) -> tuple[list[float], list[float], list[Array]]:
    """Raise DataError for a bad value or weight in a block, and summarise the block.

    Returns its largest magnitude, its total weight and, under cosine, the positions of its zero
    rows. Each is in a list, so that a pass collects them.
    """
    largest = float(np.maximum(abs(float(block.x.max())), abs(float(block.x.min()))))
    if not np.isfinite(largest):
        entries = scipy.sparse.coo_array(block.x)
        at = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise DataError(
            f"Row {block.start + entries.row[at]}, column {entries.col[at]} is "
            f"{'NaN' if np.isnan(entries.data[at]) else 'infinity'}. Drop or impute such rows."
        )
    if len(bad := np.flatnonzero(~(np.isfinite(block.w) & (block.w >= 0)))):
        raise DataError(
            f"The weight of row {block.start + bad[0]} is {block.w[bad[0]]}; "
            "weights must be finite and not negative."
        )
    if metric == "haversine":
        sphere.check_places(block.x, block.start, unit)
    zero = np.flatnonzero(~has_direction(block.x)) if metric == "cosine" else np.empty(0, np.int64)
    return [largest], [float(block.w.sum())], [zero]


def _on_sphere(unit: float, block: Block) -> Block:
    """The block with its latitudes and longitudes as 3-D points on a sphere."""
    return block._replace(x=sphere.to_sphere(block.x, unit))


def _in_kernel_form(metric: str, offset: Array, drops_zero_rows: bool, block: Block) -> Block:
    """The block with `to_kernel_form` applied to its rows, less any zero rows if asked."""
    x = block.x
    w = block.w
    if drops_zero_rows:
        kept = has_direction(x)
        x = x[kept]
        w = w[kept]
    x = to_kernel_form(x, metric, offset)
    w = np.require(w, np.float64, ["C", "W"])
    return block._replace(x=x, w=w)
