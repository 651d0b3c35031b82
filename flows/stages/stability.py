"""The stability stage: refit the method on samples, and see which clusters come back."""

from contextlib import suppress

import numpy as np

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, block_rng
from swarmcluster.clustering.core.sample_fit import sample_size
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.stability import FEWEST_REFITS, stability
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.record.declared import numbers_of
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import COPIES_OF_A_SAMPLE, Workload
from swarmcluster.flows.stages.stage import Stage

# The sample is shared out by size, but every cluster gets some rows.
_ROWS, _MOST_ROWS, _VALUES, _ROWS_EACH = 5000, 2**14, 2**16, 30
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
    sizes = parts.unedited["sizes"]
    k, filled = len(sizes), int(np.count_nonzero(sizes))
    if not 2 <= filled <= MOST_CLUSTERS:
        return None
    rows = prepared_rows(parts).rows.attach(labels=parts.labelled["outputs"]["labels"])
    sizes = np.append(sizes, parts.n_noise)
    n_rows = sample_size(rows.width, _ROWS, _MOST_ROWS, _VALUES)
    wanted = min(n_rows, parts.estimator.most_refit_rows) * sizes / sizes.sum()
    chances = safe_divide(np.maximum(wanted, _ROWS_EACH), sizes).clip(max=1)
    drawn = reduce_blocks("sampling each cluster", rows, _draw, chances, plan.job.seed)
    x, w, labels = map(Gathered.whole, drawn)
    n_refits = _REFITS if len(x) * filled <= _WORK else FEWEST_REFITS
    return stability(parts.estimator, x, w, labels, k, n_refits, plan.job.seed)


def _cost(work: Workload) -> Cost:
    """Estimate the bytes for the model and the sample, and in each task for a fit of that."""
    k = min(int(np.max(work.plan.job.k or MOST_CLUSTERS)), MOST_CLUSTERS)
    n_rows = sample_size(work.width, _ROWS, _MOST_ROWS, _VALUES) + _ROWS_EACH * k
    n_rows = max(min(n_rows, work.n_rows), 1)
    refit = 0
    for estimator in work.estimators:
        with suppress(DataError):  # it is then not fitted
            own = estimator.cost(int(min(n_rows, estimator.most_refit_rows)), work.width)
            refit = max(refit, own.task, own.driver)
    sample = COPIES_OF_A_SAMPLE * 4 * n_rows * work.width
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
