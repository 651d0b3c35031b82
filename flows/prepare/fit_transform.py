"""Learn a transform from a table, step by step, each step from the rows that the last one gives."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import choose_offset, has_direction
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing import scaling
from swarmcluster.clustering.preprocessing.pca import fit_pca
from swarmcluster.clustering.preprocessing.sparse import fit_reduction
from swarmcluster.clustering.text.embedding import fit_embedding
from swarmcluster.clustering.text.tfidf import fit_vocabulary
from swarmcluster.flows.job import PrepareOptions
from swarmcluster.flows.parts import Transform
from swarmcluster.flows.prepare.transform import (
    directions,
    encoded_rows,
    imputed,
    needed_layout,
    not_finite,
    to_coordinates,
)
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

# Medians and quartiles come from a sample, within about 1% of the ranks.
_SAMPLE_ROWS, _SAMPLE_VALUES, _FEWEST_SAMPLED = 2**14, 2**22, 256
_OFFSET_ROWS = 1024


class Fitted(NamedTuple):
    """A transform, and what fitting it showed of the table."""

    transform: Transform
    left_out: dict[str, str]  # columns, with the reason for each
    largest: float | None  # the largest magnitude in the table, if all its values are finite
    is_new: bool = True

    @classmethod
    def stored(cls, transform: Transform) -> "Fitted":
        """A transform that was fitted to another table."""
        return cls(transform, {}, None, is_new=False)


def fit_transform(
    table: Table, workspace: Workspace, options: PrepareOptions, metric: str, seed: int
) -> Fitted:
    """The transform that the options ask for."""
    check_options(table.layout, options)
    transform = Transform(
        layout=replace(table.layout, left_out={}).to_json(),
        levels=[table.levels(name) for name in table.layout.categories],
        fill=None,
        function=options.transform,
        cofactor=options.cofactor,
        scaling="none",
        centre=None,
        spread=None,
        components=None,
        reduction=None,
        embedding=None,
        vocabulary=None,
        metric=metric,
        offset=np.zeros(0),
    )
    if table.layout.features and not table.sparse:
        if table.texts:
            texts = Rows.without_features(table.sizes, text=table.texts)
            transform["vocabulary"] = fit_vocabulary(texts)
        return _fit_dense(table, transform, options, seed)
    if table.layout.by_words:
        texts = encoded_rows(table, transform).viewed(partial(_usable, transform))
        embedding = fit_embedding(texts, workspace, options.components, seed)
        transform["embedding"], reduction = embedding, embedding["reduction"]
    else:
        transform["fill"] = np.zeros(1) if options.impute else None
        reduction = fit_reduction(_transformed_rows(table, transform), options.components, seed)
        transform["reduction"] = reduction
    transform["offset"] = np.zeros(reduction["basis"].shape[1])
    return Fitted(transform, {}, None)


def check_options(layout: Layout, options: PrepareOptions) -> None:
    """Raise DataError for options that do not go with this kind of input."""
    if layout.by_words and options.transform != "none":
        raise DataError("--transform is for numbers. Words are weighed by TF-IDF.")
    if (layout.by_words or layout.sparse) and options.scale in ("standard", "robust"):
        raise DataError(
            f"--scale {options.scale} would make sparse rows dense, and raise their rarest "
            "columns the most. Leave it out."
        )
    if layout.width and not layout.categories and (options.components or 0) > layout.width:
        raise DataError(
            f"--components is {options.components}, but there are only {layout.width} columns."
        )


def _fit_dense(table: Table, transform: Transform, options: PrepareOptions, seed: int) -> Fitted:
    rows = encoded_rows(table, transform)
    size = min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // max(rows.width, 1), _FEWEST_SAMPLED), len(rows))
    positions = np.sort(block_rng(0).choice(len(rows), size, replace=False))
    n_missing, largest, xs, ws = reduce_blocks("checking values", rows, _inspect, positions)
    sample, weights = np.concatenate(xs), np.concatenate(ws)

    left_out, used = _drop_mostly_empty(table, transform, n_missing)
    sample = sample[:, used]
    if options.impute:
        transform["fill"] = _medians(sample, needed_layout(transform).width)
    usable = _usable(transform, Block(0, 0, sample, weights, {}))
    sample, weights = usable.x[usable.w > 0], usable.w[usable.w > 0]
    if not len(sample):
        raise _nothing_usable(table, n_missing, options)

    _fit_scaling(table, transform, options.scale, to_coordinates(transform, sample), weights)
    if options.components:
        rows = _transformed_rows(table, transform).viewed(partial(_as_directions, transform))
        transform["components"] = fit_pca(rows, options.components, seed)
    few = sample[:: -(-len(sample) // _OFFSET_ROWS)]
    transform["offset"] = choose_offset(to_coordinates(transform, few), transform["metric"])
    return Fitted(transform, left_out, max(largest) if np.isfinite(largest).all() else None)


def _inspect(block: Block, positions: Array) -> tuple[Array, list[float], list[Array], list[Array]]:
    x = block.x
    largest = float(np.maximum(x.max(initial=0), -x.min(initial=0)) + 0 * block.w.sum())
    n_missing = np.isnan(x).sum(axis=0) if np.isnan(largest) else np.zeros(x.shape[1], np.int64)
    first, last = np.searchsorted(positions, [block.start, block.start + len(x)])
    chosen = positions[first:last] - block.start
    return n_missing, [largest], [x[chosen]], [block.w[chosen]]


def _missing_by_name(table: Table, n_missing: Array) -> tuple[dict[str, int], Array]:
    """How many rows lack each feature, and the feature behind each encoded column."""
    layout = table.layout
    widths = {feature.name: feature.width for feature in layout.features if feature.width}
    widths |= {name: len(table.levels(name)) for name in layout.categories}
    parts = np.split(n_missing, np.cumsum(list(widths.values()))[:-1])
    counts = [int(part.min()) if len(part) else table.n_rows for part in parts]
    owners = np.repeat(np.arange(len(widths)), list(widths.values()))
    return dict(zip(widths, counts, strict=True)), owners


def _drop_mostly_empty(
    table: Table, transform: Transform, n_missing: Array
) -> tuple[dict[str, str], Array]:
    """Drop the columns that most rows lack from the transform, unless the user named them.

    Returns the reason for each, and a mask of the encoded columns that stay.
    """
    layout = needed_layout(transform)
    counts, owners = _missing_by_name(table, n_missing)
    empty = [name for name, count in counts.items() if count == table.n_rows]
    if empty and (layout.chosen or len(empty) == len(counts)):
        raise DataError(f"There are no values in {listed(map(repr, empty))}.")
    dropped = [n for n, count in counts.items() if 2 * count > table.n_rows and not layout.chosen]
    dropped = empty if len(dropped) == len(counts) else dropped
    left_out = {name: f"{100 * counts[name] // table.n_rows}% empty" for name in dropped}
    features = [feature for feature in layout.features if feature.name not in left_out]
    transform["layout"] = replace(layout, features=features).to_json()
    return left_out, np.array([name not in left_out for name in counts])[owners]


def _medians(sample: Array, n_numeric: int) -> Array:
    """The fill of each encoded column: its median, or 0 for a category's level."""
    fill = np.zeros(sample.shape[1])
    for place, column in enumerate(sample.T[:n_numeric]):
        if len(known := column[np.isfinite(column)]):
            fill[place] = np.median(known)
    return fill


def _nothing_usable(table: Table, n_missing: Array, options: PrepareOptions) -> DataError:
    counts = {name: n for name, n in _missing_by_name(table, n_missing)[0].items() if n}
    if options.impute or not counts:
        return DataError(
            "There is nothing to cluster: every row, or nearly, has a missing or infinite value or "
            "a weight of zero."
        )
    worst = sorted(counts, key=lambda name: -counts[name])
    return DataError(
        f"Every row, or nearly, has a missing value: in {listed(map(repr, worst))}. "
        "Fill them with --impute, or leave columns out with --exclude."
    )


def _fit_scaling(table: Table, transform: Transform, how: str, sample: Array, w: Array) -> None:
    layout = needed_layout(transform)
    widths = [feature.width for feature in layout.features]
    scaled = np.arange(sample.shape[1]) < layout.width  # 0 and 1 are on a scale already
    if how == "auto":
        scaled[: layout.width] = np.repeat([f.kind == "number" for f in layout.features], widths)
        mixed = scaled.any() and not scaled.all()  # numbers beside categories or a vector
        differ = mixed or scaling.units_differ(sample[:, scaled], w, transform["metric"])
        how = "standard" if differ else "none"
    if how == "none" or not scaled.any():
        return
    rows = _transformed_rows(table, transform)
    if how == "standard":
        centre, spread = scaling.standard(rows, sample)
    else:
        centre, spread = scaling.robust(rows, sample, w)
    transform["scaling"] = how
    transform["centre"] = np.where(scaled, centre, 0.0)
    transform["spread"] = np.where(scaled, spread, 1.0)


def _transformed_rows(table: Table, transform: Transform) -> Rows:
    """All rows after the steps that have been fitted."""
    fitted = transform.copy()
    rows = encoded_rows(table, fitted)
    return rows.viewed(partial(_usable, fitted)).viewed(partial(_in_coordinates, fitted))


def _usable(transform: Transform, block: Block) -> Block:
    """A row that will be set aside keeps its place, but is zero and has no weight."""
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


def _in_coordinates(transform: Transform, block: Block) -> Block:
    return block._replace(x=to_coordinates(transform, block.x))


def _as_directions(transform: Transform, block: Block) -> Block:
    w = block.w * has_direction(block.x) if transform["metric"] == "cosine" else block.w
    return block._replace(x=directions(transform, block.x), w=w)
