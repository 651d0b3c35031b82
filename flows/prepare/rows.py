"""The prepare stage: a table becomes rows that a method can take, and its results go back again."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import check_magnitude, has_direction
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.prepare.fit_transform import Fitted, check_options, fit_transform
from swarmcluster.flows.prepare.transform import (
    Transform,
    encoded_rows,
    faults,
    feature_names,
    imputed,
    needed_layout,
    to_coordinates,
    to_prepared,
)
from swarmcluster.flows.transform_options import PrepareOptions
from swarmcluster.storage.table.layout import listed
from swarmcluster.storage.table.stored import LazyPiece, Table

__all__ = [
    "Prepared",
    "Transform",
    "check_options",
    "feature_names",
    "needed_layout",
    "prepare",
]

MISSING, INFINITE = "a missing value", "an infinite value"
ZERO, NO_WORDS = "only zeros, and so no direction", "no text or no known word"


class Prepared:
    """The rows that are clustered. Each block is what is left of one block of the table."""

    def __init__(self, table: Table, tree: dict[str, Any]) -> None:
        self.table, self.tree = table, tree
        self.transform: Transform = tree["transform"]
        self.offset = self.transform["offset"]
        self.notices: list[str] = tree["notices"]
        self.set_aside: dict[str, int] = tree["set_aside"]  # how many rows have each cause
        self.summary: dict[str, Any] = tree["summary"]
        self._aside: list[Piece | None] = tree["aside"]  # places within each block of the table
        lost = [0 if places is None else places.shape[0] for places in self._aside]
        self._sizes = [size - n for size, n in zip(table.sizes, lost, strict=True)]
        self.blocks = [block for block, size in enumerate(self._sizes) if size]

    @cached_property
    def rows(self) -> Rows:
        """Finite float32, in kernel form. None are copied if the table's own will do."""
        x = self.tree["x"] or self.table.features or []
        weights = self.table.weights
        return Rows.of([x[block] for block in self.blocks], weights and self.select(weights))

    @cached_property
    def original(self) -> Rows | None:
        """The same rows in the user's units: imputed, with categories as 0 and 1. None for text."""
        if self.table.layout.by_words:
            return None
        encoded = encoded_rows(self.table, self.transform)
        sources = {name: self.select(pieces) for name, pieces in encoded.sources.items()}
        rows = Rows(dict(sources), self.rows.sizes, encoded.width, encoded.views)
        return rows.viewed(partial(_imputed, self.transform))

    @property
    def feature_names(self) -> list[str]:
        """The columns of `original`."""
        return feature_names(self.transform)

    def select(self, pieces: Sequence[Any]) -> list[Piece]:
        """Pieces for the table's blocks, as pieces for these rows' blocks."""
        return [
            pieces[block]
            if (aside := self._aside[block]) is None
            else LazyPiece(
                (self._sizes[block], *pieces[block].shape[1:]), partial(_kept, pieces[block], aside)
            )
            for block in self.blocks
        ]

    def expand(self, pieces: Sequence[Piece], fill: float) -> list[Piece]:
        """Pieces for these rows' blocks, as pieces for the table's, with `fill` for the others."""
        held, made = dict(zip(self.blocks, pieces, strict=True)), []
        for block, (size, aside) in enumerate(zip(self.table.sizes, self._aside, strict=True)):
            piece = held.get(block)
            if piece is None:
                piece = pieces[0][:0]
            shape = (size, *piece.shape[1:])
            made.append(
                piece if aside is None else LazyPiece(shape, partial(_all, piece, aside, fill))
            )
        return made

    def positions(self, positions: Any) -> Array:
        """Where some of these rows are in the table."""
        starts = np.array(self.rows.starts)
        numbers = np.searchsorted(starts, positions, side="right") - 1
        found: Array = np.asarray(positions, np.int64) - starts[numbers]
        for number in np.unique(numbers):
            block, here = self.blocks[number], numbers == number
            if (aside := self._aside[block]) is not None:
                found[here] = np.delete(np.arange(self.table.sizes[block]), aside[:])[found[here]]
            found[here] += self.table.starts[block]
        return found


def _imputed(transform: Transform, block: Block) -> Block:
    return block._replace(x=imputed(transform, block.x))


def _kept(piece: Piece, aside: Piece) -> Any:
    return piece[:][np.delete(np.arange(piece.shape[0]), aside[:])]


def _all(piece: Piece, aside: Piece, fill: float) -> Array:
    places = aside[:]
    return np.insert(np.asarray(piece[:]), places - np.arange(len(places)), fill, axis=0)


def prepare(
    table: Table,
    workspace: Workspace,
    options: PrepareOptions,
    *,
    metric: str,
    seed: int,
    transform: Transform | None = None,
) -> Prepared:
    """Fit a transform, unless a stored one is given, and apply it."""
    fitting = transform is None
    if transform is None:
        fitted = fit_transform(table, workspace, options, metric, seed)
    else:
        fitted = Fitted(transform, {}, None)
    transform = fitted.transform
    x: list[Piece | None] | None
    if fitted.largest is not None and _changes_nothing(table, transform):
        x, aside, largest = None, [None] * len(table.sizes), [fitted.largest]
        causes, n_missing, n_imputed = Counter[str](), np.zeros(0), 0
    else:
        x, aside, largest, causes, n_missing, n_imputed = reduce_blocks(
            "preparing rows", encoded_rows(table, transform), _apply, transform, workspace
        )
    if causes.total() == table.n_rows:
        raise DataError(f"No row can be clustered: {_counted(causes)}.")
    if transform["metric"] == "euclidean":
        check_magnitude(max(largest) if fitting else max(*largest, 1.0))
    summary = _summary(table, fitted)
    notices = [
        *(
            f"The column {name!r} is {why}, and was left out."
            for name, why in fitted.left_out.items()
        ),
        *_missing_notices(table, transform, causes, n_missing, n_imputed),
        *([] if fitting else _unseen_levels(table, transform)),
    ]
    tree = {"transform": transform, "x": x, "aside": aside, "set_aside": dict(causes)}
    return Prepared(table, tree | {"summary": summary, "notices": notices})


def _changes_nothing(table: Table, transform: Transform) -> bool:
    steps = transform["centre"], transform["components"]
    return (
        table.dtype == "float32"
        and (transform["metric"], transform["function"]) == ("euclidean", "none")
        and all(step is None for step in steps)
        and not (transform["levels"] or transform["offset"].any())
    )


def _apply(block: Block, transform: Transform, workspace: Workspace) -> tuple[Any, ...]:
    """Write a block's prepared rows and the places of those set aside, and count what happened."""
    is_text, is_dense = block.x.dtype == object, isinstance(block.x, np.ndarray)
    gaps = np.isnan(block.x) if is_dense and not is_text else np.zeros((0, 0), bool)
    n_missing = gaps.sum(axis=0) if gaps.any() else np.zeros(gaps.shape[1], np.int64)
    x = imputed(transform, block.x) if n_missing.any() or not is_dense else block.x
    missing, infinite = faults(x, block.w)
    kept = np.flatnonzero(~(missing | infinite))
    causes = Counter({MISSING: int(missing.sum()), INFINITE: int(infinite.sum())})
    n_imputed = int(gaps[kept].any(axis=1).sum()) if n_missing.any() else 0
    piece, largest = None, 0.0
    if len(kept):
        given = x if len(kept) == len(block.w) else x[kept]
        x = to_coordinates(transform, given)
        if is_text or transform["metric"] == "cosine":
            directed = has_direction(x)
            if transform["components"] is not None and transform["centre"] is None:
                directed &= has_direction(given)  # projecting has moved them off zero
            causes[NO_WORDS if is_text else ZERO] = int((~directed).sum())
            x, kept = x[directed], kept[directed]
    if len(kept):
        largest = max(float(x.max()), -float(x.min()))
        piece = workspace.write("prepared.x", block.number, to_prepared(transform, x))
    places = np.delete(np.arange(len(block.w)), kept)
    aside = workspace.write("prepared.aside", block.number, places) if len(places) else None
    return [piece], [aside], [largest], +causes, n_missing, n_imputed


def _counted(causes: Counter[str]) -> str:
    return ", ".join(f"{n:,} {'has' if n == 1 else 'have'} {cause}" for cause, n in causes.items())


def _missing_notices(
    table: Table, transform: Transform, causes: Counter[str], n_missing: Array, n_imputed: int
) -> list[str]:
    worst = np.argsort(-n_missing, kind="stable")[: np.count_nonzero(n_missing)]
    names = feature_names(transform) if len(worst) else []
    owners = [f.name for f in needed_layout(transform).features if f.kind != "number"]
    counts: dict[str, int] = {}
    for place in worst:
        starts = (name for name in owners if names[place].startswith((f"{name}[", f"{name}=")))
        counts.setdefault(next(starts, names[place]), int(n_missing[place]))
    columns = listed(f"{name!r} ({count:,})" for name, count in counts.items())
    notices = [f"Missing values were filled in {n_imputed:,} rows: {columns}."] if n_imputed else []
    if total := causes.total():
        most = "Most rows, " * (2 * total > table.n_rows)
        notice = (
            f"{most}{total:,} of {table.n_rows:,}{',' if most else ' rows'} "
            f"{'was' if total == 1 else 'were'} set aside as cluster -2: {_counted(causes)}."
        )
        if causes[MISSING] and counts and transform["fill"] is None:
            notice += f" Values are missing in {columns}; a run with --impute fills them."
        notices.append(notice)
    return notices


def _unseen_levels(table: Table, transform: Transform) -> list[str]:
    notices = []
    for name, levels in zip(table.layout.categories, transform["levels"], strict=True):
        if unseen := sorted(set(table.levels(name)) - set(levels)):
            notices.append(
                f"{name!r} has values that the fit never saw: {listed(map(repr, unseen))}. "
                "They count as none of the known ones."
            )
    return notices


def _summary(table: Table, fitted: Fitted) -> dict[str, Any]:
    transform, layout = fitted.transform, needed_layout(fitted.transform)
    width, pca = len(transform["offset"]), transform["components"]
    steps = []
    if layout.categories:
        steps.append(f"encoded {listed(layout.categories)} as 0 and 1")
    if transform["fill"] is not None:
        steps.append(f"filled missing values with {'0' if table.sparse else 'medians'}")
    if transform["function"] != "none":
        arcsinh = f"arcsinh(x / {transform['cofactor']:g})"
        steps.append("log1p" if transform["function"] == "log1p" else arcsinh)
    if transform["scaling"] != "none":
        robust = transform["scaling"] == "robust"
        steps.append("scaled by median and quartiles" if robust else "standardised")
    if transform["embedding"] is not None:
        steps.append(f"TF-IDF of {len(transform['embedding']['vocabulary']['terms']):,} terms")
    if pca is not None:
        share = pca["variances"].sum() / pca["total_variance"] if pca["total_variance"] else 1
        steps.append(f"reduced to {width} components, which keep {share:.0%} of the variance")
    elif layout.by_words or layout.sparse:
        steps.append(f"reduced to {width} components")
    return {
        "columns": [feature.name for feature in layout.features] or [layout.text],
        "left_out": table.layout.left_out | fitted.left_out,
        "scaling": transform["scaling"],
        "steps": steps,
    }
