"""The stored transform: the steps that take a block of the table to the rows that are clustered."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.pca import project
from swarmcluster.clustering.preprocessing.sparse import reduce_rows
from swarmcluster.clustering.text.embedding import Embedding, embed
from swarmcluster.flows.parts import Transform
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.stored import Table


def needed_layout(transform: Transform) -> Layout:
    """What `ingest` must find in new files for this transform."""
    return Layout.from_json(transform["layout"])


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
    if table.layout.by_words:
        rows = Rows.without_features(table.sizes, text=table.texts or [], **sources)
        if (embedding := transform["embedding"]) is None:  # it is still to be fitted
            return rows
        return rows.viewed(partial(_embed, embedding), len(transform["offset"]))
    if table.features:
        sources["x"] = table.features
    if table.sparse:
        return Rows(sources, table.sizes, table.width)
    needed, columns = needed_layout(transform), None
    if len(needed.features) < len(table.layout.features):  # the fit left some out
        kept = set(needed.features)
        used = [feature in kept for feature in table.layout.features]
        columns = np.flatnonzero(np.repeat(used, [f.width for f in table.layout.features]))
        names = needed.categories
    else:
        names = table.layout.categories
    encodings = []
    for place, (name, levels) in enumerate(zip(names, transform["levels"], strict=True)):
        sources[f"codes{place}"] = table.codes(name)
        encodings.append(_Encoding(_places(table.levels(name), levels), len(levels)))
    width = needed.width + sum(encoding.width for encoding in encodings)
    return Rows(sources, table.sizes, width).viewed(partial(_encode, columns, encodings))


def _embed(embedding: Embedding, block: Block) -> Block:
    return block._replace(x=embed(block.columns["text"], embedding))


@dataclass(frozen=True)
class _Encoding:
    places: Array  # for each of the table's codes, its column; −1 if the fit never saw it
    width: int


def _places(found: list[str], levels: list[str]) -> Array:
    places = {level: place for place, level in enumerate(levels)}
    return np.array([*(places.get(level, -1) for level in found), -1])


def _encode(columns: Array | None, encodings: list[_Encoding], block: Block) -> Block:
    parts = [block.x if columns is None else block.x[:, columns]]
    for place, encoding in enumerate(encodings):
        codes = block.columns.pop(f"codes{place}")[:, :1]
        flags = (encoding.places[codes] == np.arange(encoding.width)).astype(np.float32)
        parts.append(np.where(codes < 0, np.float32("nan"), flags))
    return block._replace(x=np.hstack(parts) if encodings else parts[0])


def imputed(transform: Transform, x: Any) -> Any:
    """Rows with their missing values filled, if the transform does that."""
    if transform["fill"] is None:
        return x
    if isinstance(x, np.ndarray):
        return np.where(np.isnan(x), transform["fill"].astype(x.dtype), x)
    x = x.copy()
    x.data[np.isnan(x.data)] = 0
    return x


def to_coordinates(transform: Transform, x: Any) -> Any:
    """Finite encoded rows after the function, the scaling and the reduction."""
    if transform["function"] != "none":
        x = _compressed(transform, x)
    if not isinstance(x, np.ndarray):
        x = normalize(x.astype(np.float64)) if transform["metric"] == "cosine" else x
        return x if transform["reduction"] is None else reduce_rows(x, transform["reduction"])
    if transform["centre"] is not None:
        x = x - transform["centre"]
        x /= transform["spread"]
    if transform["components"] is None:
        return x
    return project(transform["components"], directions(transform, x))


def directions(transform: Transform, x: Array) -> Array:
    """Under cosine, rows of unit length: their lengths must have no say in the components."""
    return normalize(x) if transform["metric"] == "cosine" else x


def _compressed(transform: Transform, x: Any) -> Any:
    def function(values: Array) -> Any:
        if transform["function"] == "arcsinh":
            return np.arcsinh(values / transform["cofactor"])
        return np.copysign(np.log1p(np.abs(values)), values)  # a refund is a skewed amount too

    x = x.astype(np.float64)
    if isinstance(x, np.ndarray):
        numeric = x.shape[1] - sum(map(len, transform["levels"]))
        x[:, :numeric] = function(x[:, :numeric])
    else:
        x.data = function(x.data)
    return x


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
