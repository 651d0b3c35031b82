"""The stability stage: refit the method on samples, and see which clusters come back."""

import numpy as np

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, block_rng
from swarmcluster.clustering.core.sample_fit import sample_size
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.stability import FEWEST_REFITS, stability
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload

# The sample is shared out by size, but every cluster gets some rows.
_ROWS, _MOST_ROWS, _VALUES, _ROWS_EACH = 5000, 2**14, 2**16, 30
MOST_CLUSTERS = 500
"""With more clusters than this, a bounded sample has too few rows of each to tell."""
_REFITS, _STREAM = 8, 132
_WORK = 2**19  # rows × clusters; more get fewer refits


def run(plan: Plan, parts: Parts) -> None:
    """Store `stability`. A cluster that was merged or split has none."""
    if plan.model is not None and plan.kind != "recut":
        model = Parts(plan.model)
        numbers, found = model.numbering["numbers"], model.stability
    else:
        numbers, found = parts.unedited["numbers"], _of_the_model(plan, parts)
    if found is not None:
        steps = parts.edits["steps"] if parts.edits else []
        edited = {
            n
            for step in steps
            for n in (step["merged"] if "merged" in step else step["numbers"].tolist())
        }
        known = {n: one for n, one in zip(numbers.tolist(), found, strict=True) if n not in edited}
        found = np.array([known.get(n, np.nan) for n in parts.numbering["numbers"].tolist()])
    parts.stability = found if found is not None and np.isfinite(found).any() else None


def _of_the_model(plan: Plan, parts: Parts) -> Array | None:
    sizes = parts.unedited["sizes"]
    k, filled = len(sizes), int(np.count_nonzero(sizes))
    if not (parts.record["fitted_rows"] and 2 <= filled <= MOST_CLUSTERS):
        return None
    rows = prepared_rows(parts).rows.attach(labels=parts.unedited_labels)
    sizes = np.append(sizes, parts.n_noise)
    wanted = (
        min(sample_size(rows.width, _ROWS, _MOST_ROWS, _VALUES), parts.estimator.most_refit_rows)
        * sizes
        / sizes.sum()
    )
    chances = safe_divide(np.maximum(wanted, _ROWS_EACH), sizes).clip(max=1)
    drawn = reduce_blocks("sampling each cluster", rows, _draw, chances, plan.job.seed)
    x, w, labels = map(Gathered.whole, drawn)
    n_refits = _REFITS if len(x) * filled <= _WORK else FEWEST_REFITS
    return stability(parts.estimator, x, w, labels, k, n_refits, plan.job.seed)


def cost(work: Workload) -> Cost:
    """Each task fits the sample by itself."""
    k = min(int(np.max(work.plan.job.k or MOST_CLUSTERS)), MOST_CLUSTERS)
    n_rows = max(
        min(sample_size(work.width, _ROWS, _MOST_ROWS, _VALUES) + _ROWS_EACH * k, work.n_rows), 1
    )
    refit, sample = work.sample_fit(n_rows), 4 * 4 * n_rows * work.width
    return Cost(max(work.block_bytes, refit) + sample, work.fit.driver + sample, disk=0)


def _draw(block: Block, chances: Array, seed: int) -> tuple[Gathered, ...]:
    labels = block.columns["labels"]
    chance = chances[labels]  # noise, at −1, has the last
    kept = (block_rng(seed, _STREAM, block.number).random(len(labels)) < chance) & (block.w > 0)
    drawn = block.x[kept], block.w[kept] / chance[kept], labels[kept]
    return tuple(map(Gathered.of, drawn))
