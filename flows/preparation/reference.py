"""Sample a fit's rows as the `reference` for outlier scores, and score a table against it.

Rows are compared *in full*: before strays are pulled in, before any reduction, and with the words
that the fit never saw. Each of those hides just what makes a row unusual.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.inputs import (
    LARGEST,
    SET_ASIDE,
    has_direction,
    to_kernel_form,
)
from swarmcluster.clustering.core.passes import map_blocks, reduce_blocks
from swarmcluster.clustering.core.rows import Block, Readable, Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import in_this_thread
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.outliers import (
    NEIGHBOURS,
    Reference,
    fit_reference,
    outlier_scores,
)
from swarmcluster.flows.columns.encoder import Content
from swarmcluster.flows.preparation.filling import not_finite
from swarmcluster.flows.preparation.step import Phase
from swarmcluster.flows.preparation.steps.scale import Scale
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.preparation.vectors import encoded_of, output_blocks
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.table.stored import Table

_DENSE_ROWS = 2**14
_DENSE_VALUES = 2**22
_FEWEST_ROWS = 256
_SPARSE_ROWS = 2**12  # each is compared with every row that is scored
_OF_EACH_CLUSTER = 3 * NEIGHBOURS  # expecting so many, it is all but sure to get its neighbours
_HIDING = (Phase.STRAYS, Phase.REDUCE)


def reference_bytes(n_rows: int, width: int) -> int:
    """The most that the dense rows of a reference take."""
    return 4 * width * min(n_rows, 2 * _dense_rows(width))


def reference_of(run: Parts) -> Reference:
    """The reference of a run's model. One of a format before 3 has none stored, and is sampled.

    That is done here, since workers on other machines may not reach the run.
    """
    return run.reference or in_this_thread(sample_reference, run.fitted)


def sample_reference(run: Parts) -> Reference:
    """Draw a reference from a run's table and labels: evenly, but with some of every cluster."""
    table, transform = run.table, load_transform(run.transform)
    labels = output_blocks(run, "labels")
    counted = Rows.without_features(table.sizes, labels=labels)
    sizes = reduce_blocks("counting rows", counted, _count, run.numbering["next_number"])
    is_sparse = transform.encoding.content in (Content.SPARSE, Content.WORDS)
    size = _SPARSE_ROWS if is_sparse else _dense_rows(transform.encoding.width)
    each = min(_OF_EACH_CLUSTER, size / np.count_nonzero(sizes))
    chances = np.maximum(size / sizes[1:].sum(), each / sizes.clip(min=1)).clip(max=1)
    chances[0] = 0  # of the rows that were set aside
    rows = transform.encoding.rows(table, in_full=True).attach(labels=labels)
    given = rows.views, transform, chances, run.job.seed
    drawn = reduce_blocks("sampling rows", replace(rows, views=()), _draw, *given)
    x, w, clusters = map(Gathered.whole, drawn)
    return fit_reference(x, w, clusters, run.job.seed)


def score_table(
    table: Table,
    transform: Transform,
    reference: Reference,
    workspace: Workspace,
    wanted: Sequence[Readable] | None = None,
) -> list[Piece]:
    """Each row's outlier score, by block of the table; NaN for one with nothing to compare.

    If `wanted` gives positions within each block, all other rows get NaN too.
    """
    rows = transform.encoding.rows(table, in_full=True)
    if wanted is not None:
        rows = rows.attach(wanted=wanted)
    given = workspace, "outliers", _score, rows.views, transform, reference
    return map_blocks("scoring outliers", replace(rows, views=()), *given)["score"]


def _dense_rows(width: int) -> int:
    """How many dense rows of this width are drawn evenly."""
    return min(max(_DENSE_VALUES // width, _FEWEST_ROWS), _DENSE_ROWS)


def _count(block: Block, n_numbers: int) -> Array:
    """Count a block's rows that were set aside, its noise, and its rows by cluster number."""
    return np.bincount(block.columns["labels"] - SET_ASIDE, minlength=n_numbers - SET_ASIDE)


def _draw(
    block: Block,
    views: Sequence[Callable[[Block], Block]],
    transform: Transform,
    chances: Array,
    seed: int,
) -> tuple[Gathered, ...]:
    """Draw rows of a stored block, and encode only those. Gives them, weights and clusters."""
    chance = chances[block.columns["labels"] - SET_ASIDE]
    uniform = block_rng(seed, Stream.REFERENCE_SAMPLE, block.number).random(len(chance))
    if not len(at := np.flatnonzero(uniform < chance)):
        return (Gathered([]),) * 3
    block = encoded_of(block._replace(w=block.w / np.where(chance > 0, chance, 1)), at, views)
    x, kept = _comparable(transform, block)
    return tuple(map(Gathered.of, (x, block.w[kept], block.columns["labels"][kept])))


def _score(
    block: Block,
    views: Sequence[Callable[[Block], Block]],
    transform: Transform,
    reference: Reference,
) -> dict[str, Array]:
    """Encode and score a stored block's wanted rows."""
    scores = np.full(len(block.w), np.nan, np.float32)
    at = block.columns.pop("wanted", slice(None))
    if len(positions := np.arange(len(scores))[at]):
        x, kept = _comparable(transform, encoded_of(block, at, views))
        if len(kept):
            scores[positions[kept]] = outlier_scores(reference, x)
    return {"score": scores}


def _comparable(transform: Transform, block: Block) -> tuple[Any, Array]:
    """Those of a block's encoded rows that can be compared, in kernel form, and their positions."""
    x = transform.filled(block.x)
    missing, infinite = not_finite(x, block.w)
    is_kept = ~(missing | infinite)
    if transform.encoding.content.is_text:
        is_kept &= has_direction(x)
    kept = np.flatnonzero(is_kept)
    steps = [step for step in transform.steps if step.phase not in _HIDING]
    with np.errstate(over="ignore"):
        x = replace(transform, steps=steps).coordinates(x[kept])
    # The transform's offset is of the rows as they are clustered, and so of any components.
    offset = transform.offset if len(transform.offset) == x.shape[1] else np.zeros(1)
    if scipy.sparse.issparse(x):
        x.data = x.data.clip(-LARGEST, LARGEST)
    else:
        x = x.clip(-LARGEST, LARGEST)
    # Once columns are scaled, a row's length says how unusual it is, whatever the metric.
    metric = transform.metric if transform.step(Scale) is None else "euclidean"
    if metric == "cosine":
        is_directed = has_direction(x)
        x = x[is_directed]
        kept = kept[is_directed]
    return to_kernel_form(x, metric, offset) if len(kept) else x, kept
