"""The spaces in which a run's rows are compared, and the distances that users see in them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse

from swarmcluster.clustering.core.inputs import LARGEST, has_direction, to_kernel_form
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.prepared import Prepared, Selection
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.sphere import DEGREES, to_arcs
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing import sketch
from swarmcluster.clustering.text.shingles import shingle_rows
from swarmcluster.flows.columns.encoder import Content
from swarmcluster.flows.preparation.filling import not_finite
from swarmcluster.flows.preparation.step import Phase
from swarmcluster.flows.preparation.steps.reduce import PrincipalComponents
from swarmcluster.flows.preparation.steps.scale import Scale
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.table.stored import Table


@dataclass(frozen=True)
class Space:
    """The rows as they were clustered: float32 points, whose distances rank as the run's do."""

    transform: Transform

    @property
    def metric(self) -> str:
        """The metric in which distances are shown."""
        return self.transform.metric

    @property
    def width(self) -> int:
        """The number of a point's coordinates."""
        return self.transform.width

    def rows(self, table: Table) -> Rows:
        """A table's blocks, as `points` takes them."""
        return self.transform.encoding.rows(table)

    def points(self, block: Block) -> tuple[Array, Array]:
        """The points of those of a block's rows that have one, and their positions in it."""
        x = self.transform.filled(block.x)
        missing, infinite = not_finite(x, block.w)
        is_usable = ~(missing | infinite)
        if self._needs_direction and self.transform.step(Scale) is None:
            is_usable &= has_direction(x)
        kept = np.flatnonzero(is_usable)
        if len(kept):
            with np.errstate(over="ignore", invalid="ignore"):
                x = self._coordinates(x if is_usable.all() else x[kept])
            is_usable = has_direction(x) if self._needs_direction else np.ones(len(x), bool)
            if self.metric == "euclidean" and not max(x.max(), -x.min()) <= LARGEST:
                is_usable &= (np.abs(x) <= LARGEST).all(axis=1)
            if not is_usable.all():
                x, kept = x[is_usable], kept[is_usable]
        if not len(kept):
            return np.empty((0, self.width), np.float32), kept
        return to_kernel_form(x, self.metric, self.transform.offset), kept

    def stored(self, table: Table, workspace: Workspace) -> Prepared:
        """Write the points of a table's rows to a workspace."""
        written = reduce_blocks("preparing rows", self.rows(table), _write, self, workspace)
        pieces, set_aside = zip(*written, strict=True)
        if all(piece is None for piece in pieces):
            raise InputError("No row can be compared: each lacks values, or has only zeros.")
        rows = Rows.of([piece for piece in pieces if piece is not None])
        return Prepared(rows, self.transform.offset, Selection(table.sizes, set_aside))

    def distances(self, straight: Array) -> Array:
        """Convert straight distances between points to 1 − cos, or to degrees of arc."""
        if self.metric == "cosine":
            return np.asarray(straight**2 / 2)
        return to_arcs(straight).astype(straight.dtype) if self.metric == "haversine" else straight

    def radius(self, distance: float) -> float:
        """The straight distance between points that lie so far apart."""
        if self.metric == "cosine":
            return float(np.sqrt(2 * distance))
        if self.metric == "haversine":
            return float(2 * DEGREES * np.sin(min(distance, 180) / (2 * DEGREES)))
        return distance

    @property
    def _needs_direction(self) -> bool:
        """Whether a row of zeros has no point."""
        return self.metric == "cosine" or self.transform.encoding.content.is_text

    def _coordinates(self, x: Any) -> Array:
        """Encoded rows after the transform's steps."""
        return np.asarray(self.transform.coordinates(x))


@dataclass(frozen=True)
class Unreduced(Space):
    """The rows before strays are pulled in and before any reduction. Sparse rows are sketched."""

    @classmethod
    def of(cls, transform: Transform) -> Self:
        """The space of a transform without those steps."""
        steps = [one for one in transform.steps if one.phase not in (Phase.STRAYS, Phase.REDUCE)]
        offset = transform.offset
        if (reduction := transform.step(PrincipalComponents)) is not None:
            offset = reduction.components["mean"]
        elif transform.encoding.content in (Content.SPARSE, Content.WORDS):
            offset = np.zeros(1)
        return cls(replace(transform, steps=steps, offset=offset))

    @property
    def width(self) -> int:
        """The number of a point's coordinates."""
        is_sparse = self.transform.encoding.content is Content.SPARSE
        return min(self.transform.width, sketch.WIDTH) if is_sparse else self.transform.width

    def _coordinates(self, x: Any) -> Array:
        """Encoded rows after the transform's steps, and dense."""
        x = self.transform.coordinates(x)
        return sketch.sketch_columns(x) if scipy.sparse.issparse(x) else np.asarray(x)


@dataclass(frozen=True)
class Wording(Space):
    """Documents by all of their words and pairs of words, under cosine."""

    @property
    def metric(self) -> str:
        """The metric in which distances are shown."""
        return "cosine"

    @property
    def width(self) -> int:
        """The number of a point's coordinates."""
        return sketch.WIDTH

    def rows(self, table: Table) -> Rows:
        """A table's documents."""
        return Rows.without_features(table.sizes, text=table.texts or [])

    def points(self, block: Block) -> tuple[Array, Array]:
        """The points of those of a block's documents that have a word, and their positions."""
        x = shingle_rows(block.columns["text"])
        kept = np.flatnonzero(has_direction(x))
        return to_kernel_form(x[kept], self.metric, np.zeros(1)), kept


def space_of_duplicates(transform: Transform) -> Space:
    """The space in which only rows that are alike lie near each other.

    Clustering does well to ignore what is rare, but that is just what tells two rows apart.
    """
    if transform.encoding.content is Content.WORDS:
        return Wording(transform)
    return Unreduced.of(transform)


def _write(
    block: Block, space: Space, workspace: Workspace
) -> list[tuple[Piece | None, Piece | None]]:
    """Store a block's points, and the positions of its rows that have none."""
    x, kept = space.points(block)
    others = np.delete(np.arange(len(block.w), dtype=np.int32), kept)
    return [
        (
            workspace.write("points.x", block.number, x) if len(kept) else None,
            workspace.write("points.aside", block.number, others) if len(others) else None,
        )
    ]
