"""The stability stage: refit the method on samples, and see which clusters come back."""

from contextlib import suppress

import numpy as np

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.ordering import by_content, pool_size
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.sample_fit import sample_size
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.stability import FEWEST_REFITS, stability
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.record.declared import STABLE, numbers_of
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import COPIES_OF_A_SAMPLE, Workload
from swarmcluster.flows.stages.stage import Stage

# The sample is shared out by size, but every cluster gets some rows.
_ROWS, _MOST_ROWS, _VALUES, _ROWS_EACH = 5000, 2**14, 2**16, 30
_MOST_LARGER_ROWS, _LARGER_VALUES = 2**18, 2**21
MOST_CLUSTERS = 500
"""With more clusters than this, a bounded sample has too few rows of each to tell."""
_REFITS = 8
_WORK = 2**19  # rows × clusters; more get fewer refits


def _measure(plan: Plan, parts: Parts) -> None:
    """Store the `stability` of the model's clusters, as refits of samples show it."""
    _store(parts, parts.unedited["numbers"], _of_the_model(plan, parts))


def _copy(plan: Plan, parts: Parts) -> None:
    """Store the `stability` that the clusters have in the run that the plan starts from."""
    _store(parts, plan.source.numbering["numbers"], plan.source.stability)


def _leave_out(plan: Plan, parts: Parts) -> None:
    """Store that the run has no `stability`."""
    parts.stability = None


def _store(parts: Parts, numbers: Array, found: Array | None) -> None:
    """Store the figures of the clusters with these numbers. One that was edited gets none."""
    if found is not None:
        edited = {n for edit in parts.edit_list for its in numbers_of(edit).values() for n in its}
        known = {n: one for n, one in zip(numbers.tolist(), found, strict=True) if n not in edited}
        found = np.array([known.get(n, np.nan) for n in parts.numbering["numbers"].tolist()])
    parts.stability = found if found is not None and np.isfinite(found).any() else None


def _of_the_model(plan: Plan, parts: Parts) -> Array | None:
    """The stability of each of the model's labels; None for one cluster, or for too many."""
    if not 2 <= np.count_nonzero(parts.unedited["sizes"]) <= MOST_CLUSTERS:
        return None
    rows = prepared_rows(parts).rows.attach(labels=parts.labelled["outputs"]["labels"])
    first, *larger = _sample_sizes(parts.estimator, len(rows), rows.width)
    found = _on_a_sample(parts, rows, first, plan.job.seed)
    if larger and (found < STABLE).any():
        found = _on_a_sample(parts, rows, larger[0], plan.job.seed)
    return found


def _sample_sizes(estimator: Clusterer, n_rows: int, width: int) -> list[int]:
    """The rows of the first sample, and of any larger one that may clear a cluster of doubt.

    A graph of few rows lacks the shallow valleys that all rows show.
    """
    most = int(min(n_rows, estimator.most_refit_rows))
    first = min(sample_size(width, _ROWS, _MOST_ROWS, _VALUES), most)
    larger = min(_LARGER_VALUES // width, _MOST_LARGER_ROWS, most)
    return [first, larger] if estimator.has_graph and larger >= 2 * first else [first]


def _on_a_sample(parts: Parts, rows: Rows, n_rows: int, seed: int) -> Array:
    """The stability of each of the model's labels, by refits of a sample of about so many rows."""
    own = parts.unedited["sizes"]
    sizes = np.append(own, parts.n_noise)
    wanted = n_rows * sizes / sizes.sum()
    chances = safe_divide(np.maximum(wanted, _ROWS_EACH), sizes).clip(max=1)
    if pool_size(len(rows), rows.width, n_rows) == len(rows):
        x, w, labels = _in_order(rows, np.ones(len(sizes)), seed)
        x, w, labels = map(
            Gathered.whole, _draw(Block(0, 0, x, w, {"labels": labels}), chances, seed)
        )
    else:
        x, w, labels = _in_order(rows, chances, seed)
    n_refits = _REFITS if len(x) * np.count_nonzero(own) <= _WORK else FEWEST_REFITS
    return stability(parts.estimator, x, w, labels, len(own), n_refits, seed)


def _in_order(rows: Rows, chances: Array, seed: int) -> tuple[Array, Array, Array]:
    """Draw rows by their clusters' chances, and put them and their columns in order by content."""
    drawn = reduce_blocks("sampling each cluster", rows, _draw, chances, seed)
    x, w, labels = map(Gathered.whole, drawn)
    order = by_content(x, seed)
    return x[order.rows].take(order.columns, axis=1), w[order.rows], labels[order.rows]


def _cost(work: Workload) -> Cost:
    """Estimate the bytes for the model and the sample, and in each task for a fit of that."""
    k = min(int(np.max(work.plan.job.k or MOST_CLUSTERS)), MOST_CLUSTERS)
    refit = sample = 0
    for estimator in work.estimators:
        n_rows = _sample_sizes(estimator, work.n_rows, work.width)[-1] + _ROWS_EACH * k
        n_rows = max(min(n_rows, work.n_rows), 1)
        n_pooled = pool_size(work.n_rows, work.width, n_rows)
        sample = max(sample, COPIES_OF_A_SAMPLE * 4 * n_pooled * work.width)
        with suppress(DataError):  # it is then not fitted
            own = estimator.cost(int(min(n_rows, estimator.most_refit_rows)), work.width)
            refit = max(refit, own.task, own.driver)
    return Cost(work.beyond_block(refit) + sample, work.method.driver + sample, disk=0)


def _draw(block: Block, chances: Array, seed: int) -> tuple[Gathered, ...]:
    """Draw a block's rows by their clusters' chances: their values, weights and labels."""
    labels = block.columns["labels"]
    chance = chances[labels]  # noise, at −1, has the last
    kept = (block_rng(seed, Stream.STABILITY_SAMPLE, block.number).random(len(labels)) < chance) & (
        block.w > 0
    )
    drawn = block.x[kept], block.w[kept] / chance[kept], labels[kept]
    return tuple(map(Gathered.of, drawn))


MEASURE = Stage("stability", _measure, _cost)
COPY = Stage("stability", _copy)
NONE = Stage("stability", _leave_out)
