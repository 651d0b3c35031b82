"""The stored transform: the steps that take a block of the table to the rows that are clustered."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from swarmcluster.clustering.centres.prototypes import most_alike
from swarmcluster.clustering.core.inputs import has_direction
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.sphere import on_the_globe, to_sphere
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.pca import project
from swarmcluster.clustering.preprocessing.sparse import reduce_rows
from swarmcluster.clustering.preprocessing.tails import pull_in
from swarmcluster.clustering.text.embedding import Embedding, embed
from swarmcluster.flows.columns.infer import level_key
from swarmcluster.flows.embedder.vectors import vector_blocks
from swarmcluster.flows.record.declared import Transform
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.stored import Table

_Step = Callable[[Transform, Any], Any]


def needed_layout(transform: Transform) -> Layout:
    """What `ingest` must find in new files for this transform."""
    return Layout.from_json(transform["layout"])


def is_from_words(transform: Transform) -> bool:
    """Whether the rows are components of TF-IDF. An encoder's are vectors like any others."""
    return transform["embedding"] is not None


def spans(transform: Transform) -> dict[str, range]:
    """The encoded columns of each feature: first the numbers and vectors, then the categories."""
    layout = needed_layout(transform)
    widths = {name: width for name, _, width in layout.features if width}
    return _side_by_side(
        widths | dict(zip(layout.categories, map(len, transform["levels"]), strict=True))
    )


def _side_by_side(widths: dict[str, int]) -> dict[str, range]:
    ends = accumulate(widths.values())
    return {name: range(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}


def feature_names(transform: Transform) -> list[str]:
    """The columns of the original rows: numbers and members of vectors, then categories' levels."""
    layout, names = needed_layout(transform), []
    for name, kind, width in layout.features:
        names += [name] if kind == "number" else [f"{name}[{i}]" for i in range(width)]
    for name, levels in zip(layout.categories, transform["levels"], strict=True):
        names += [f"{name}={level}" for level in levels]
    return names


def encoded_rows(table: Table, transform: Transform) -> Rows:
    """The table's blocks as numbers: categories as 0 and 1, text embedded, and NaN left in."""
    sources: dict[str, Any] = {"w": table.weights} if table.weights else {}
    if (encoder := transform["encoder"]) is not None:
        return Rows(sources | {"x": vector_blocks(table)}, table.sizes, encoder["width"])
    if table.layout.by_words:
        rows = Rows.without_features(table.sizes, text=table.texts or [], **sources)
        if (embedding := transform["embedding"]) is None:  # it is still to be fitted
            return rows
        return rows.viewed(partial(_embed, embedding), len(transform["offset"]))
    if table.features:
        sources["x"] = table.features
    if table.sparse:
        return Rows(sources, table.sizes, table.width)
    needed, columns, names = needed_layout(transform), None, table.layout.categories
    # A prediction's table has just the needed features, though it may spell their names otherwise.
    if needed.features != table.layout.features and {*needed.features} <= {*table.layout.features}:
        held = _side_by_side({name: width for name, _, width in table.layout.features})
        columns = np.array([j for feature in needed.features for j in held[feature.name]], int)
        names = needed.categories
    encodings = []
    for place, (name, levels) in enumerate(zip(names, transform["levels"], strict=True)):
        sources[f"codes{place}"] = table.codes(name)
        encodings.append(_Encoding(_level_columns(table.levels(name), levels), len(levels)))
    width = needed.width + sum(encoding.width for encoding in encodings)
    rows = Rows(sources, table.sizes, width).viewed(partial(_encode, columns, encodings))
    return (
        rows.viewed(partial(_changed, off_the_globe_as_gaps, transform))
        if transform["places"]
        else rows
    )


def usable_rows(table: Table, transform: Transform, *steps: _Step) -> Rows:
    """All rows as `usable` gives them, after some of the steps that have been fitted by now."""
    fitted = transform.copy()
    rows = encoded_rows(table, fitted).viewed(partial(usable, fitted))
    for step in steps:
        rows = rows.viewed(partial(_changed, step, fitted))
    if to_coordinates in steps:
        rows = replace(rows, width=rows.width + len(fitted["places"]))
    return rows


def _changed(step: _Step, transform: Transform, block: Block) -> Block:
    return block._replace(x=step(transform, block.x))


def _embed(embedding: Embedding, block: Block) -> Block:
    return block._replace(x=embed(block.columns["text"], embedding))


@dataclass(frozen=True)
class _Encoding:
    columns: Array  # for each of the table's codes, its column; −1 if the fit never saw it
    width: int


def _level_columns(found: list[str], levels: list[str]) -> Array:
    exact = {level: column for column, level in enumerate(levels)}
    loose = {level_key(level): column for level, column in exact.items()}
    return np.array([*(exact.get(level, loose.get(level_key(level), -1)) for level in found), -1])


def _encode(columns: Array | None, encodings: list[_Encoding], block: Block) -> Block:
    parts = [block.x if columns is None else block.x[:, columns]]
    for place, encoding in enumerate(encodings):
        codes = block.columns.pop(f"codes{place}")[:, :1]
        flags = (encoding.columns[codes] == np.arange(encoding.width)).astype(np.float32)
        parts.append(np.where(codes < 0, np.float32("nan"), flags))
    return block._replace(x=np.hstack(parts) if encodings else parts[0])


def _place_columns(transform: Transform) -> list[list[int]]:
    at = spans(transform) if transform["places"] else {}
    return [[at[name].start for name in pair] for pair in transform["places"]]


def off_the_globe_as_gaps(transform: Transform, x: Array) -> Array:
    """Encoded rows in which a place that is out of range, or half missing, is missing."""
    x = x.copy()
    for pair in _place_columns(transform):
        x[:, pair] = np.where(on_the_globe(x[:, pair])[:, None], x[:, pair], np.nan)
    return x


def imputed(transform: Transform, x: Any) -> Any:
    """Rows with their gaps filled, if the transform does that and a row has not too many."""
    if (fill := transform["fill"]) is None:
        return x
    if not isinstance(x, np.ndarray):
        x = x.copy()
        x.data[np.isnan(x.data)] = 0
        return x
    gaps = np.isnan(x)
    if not len(rows := np.flatnonzero(gaps.any(axis=1))):
        return x
    firsts = [span.start for span in spans(transform).values() if span]
    rows = rows[gaps[rows][:, firsts].mean(axis=1) <= transform["most_gaps"]]
    if len(fill) > 1:
        with np.errstate(invalid="ignore"):
            known = _unreduced(transform, np.nan_to_num(fill))
            fill = fill[most_alike(_unreduced(transform, x[rows]), known)]
    x = x.copy()
    x[rows] = np.where(gaps[rows], fill, x[rows])
    return x


def usable(transform: Transform, block: Block) -> Block:
    """Filled rows. One that will be set aside keeps its place, but is zero and has no weight."""
    x: Any = imputed(transform, block.x)
    missing, infinite = not_finite(x, block.w)
    unusable = missing | infinite
    if unusable.any():
        x = x.copy()
        if isinstance(x, np.ndarray):
            x[unusable] = 0
        else:
            x.data[np.repeat(unusable, np.diff(x.indptr))] = 0
    return block._replace(x=x, w=np.where(unusable, 0.0, block.w))


def to_coordinates(transform: Transform, x: Any) -> Any:
    """Finite encoded rows after all further steps."""
    if not isinstance(x, np.ndarray):
        x = compressed(transform, x)
        x = normalize(x.astype(np.float64)) if transform["metric"] == "cosine" else x
        return x if transform["reduction"] is None else reduce_rows(x, transform["reduction"])
    x = _unreduced(transform, x)
    if transform["components"] is None:
        return x
    return project(transform["components"], _directions(transform, x))


def _unreduced(transform: Transform, x: Array) -> Array:
    """Rescaled rows, with each place as a point on the sphere after the other columns."""
    x, pairs = rescaled(transform, x), _place_columns(transform)
    if not pairs:
        return x
    scales = zip(pairs, transform["place_scales"], strict=True)
    return np.hstack([np.delete(x, pairs, axis=1), *(s * to_sphere(x[:, p]) for p, s in scales)])


def rescaled(transform: Transform, x: Array) -> Array:
    """Dense rows after the steps that change each column by itself: skew, strays and scale."""
    x = compressed(transform, x)
    if transform["fences"] is not None:
        x = pull_in(x, transform["fences"])
    if transform["centre"] is not None:
        x = x - transform["centre"]
        x /= transform["spread"]
    return x


def compressed(transform: Transform, x: Any) -> Any:
    """Rows after the transform's function, which spares categories, places and a cofactor of 0."""
    if transform["function"] == "none":
        return x
    function = np.arcsinh if transform["function"] == "arcsinh" else _signed_log1p
    x = x.astype(np.float64)
    if not isinstance(x, np.ndarray):
        x.data = function(x.data / transform["cofactors"])
        return x
    cofactors = transform["cofactors"] * np.ones(x.shape[1])
    cofactors[x.shape[1] - sum(map(len, transform["levels"])) :] = 0
    cofactors[np.array(_place_columns(transform), int)] = 0
    changed = np.flatnonzero(cofactors)
    x[:, changed] = function(x[:, changed] / cofactors[changed])
    return x


def _signed_log1p(values: Array) -> Array:
    return np.asarray(np.copysign(np.log1p(np.abs(values)), values))  # a refund is an amount too


def _directions(transform: Transform, x: Array) -> Array:
    """Under cosine, rows of unit length: their lengths must have no say in the components."""
    return normalize(x) if transform["metric"] == "cosine" else x


def as_directions(transform: Transform, rows: Rows) -> Rows:
    """The rows that components are taken from. Under cosine, a zero row has no weight."""
    return rows.viewed(partial(_as_directions, transform["metric"] == "cosine"))


def _as_directions(cosine: bool, block: Block) -> Block:
    if not cosine:
        return block
    return block._replace(x=normalize(block.x), w=block.w * has_direction(block.x))


def not_finite(x: Any, w: Array) -> tuple[Array, Array]:
    """Which rows have a missing value or weight, and which of the others have an infinite value."""
    missing, infinite = np.isnan(w), np.zeros(len(w), bool)
    if isinstance(x, np.ndarray):
        if not np.isfinite(x).all():
            missing |= np.isnan(x).any(axis=1)
            infinite |= np.isinf(x).any(axis=1)
    elif not np.isfinite(x.data).all():
        rows = np.repeat(np.arange(len(w)), np.diff(x.indptr))
        missing[rows[np.isnan(x.data)]] = True
        infinite[rows[np.isinf(x.data)]] = True
    return missing, infinite & ~missing
