"""Which of the previous clusters today's rows still bear out, and so what a refit must keep."""

from copy import deepcopy
from typing import Any, cast

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.counts import count_rows
from swarmcluster.clustering.metrics.moments import cluster_moments
from swarmcluster.flows.embedder.declared import is_same
from swarmcluster.flows.methods import estimator_class
from swarmcluster.flows.record.declared import Choice, Shapes
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.flows.stages.previous import prepared_as_before

# A cluster has changed when its mean or its radius has moved by this share of its radius, and by
# more than this many standard errors, since those of a few rows move by chance.
_DRIFT, _STANDARD_ERRORS = 0.25, 3
# So many far rows may be a new cluster; by chance, under one in a thousand is far. Among cuts, it
# takes enough for a segment.
_FAR_ROWS, _FAR_SHARE, _SEGMENT_SHARE = 5, 0.003, 0.02
_CENTRES_BYTES = 32  # for each cluster and column: both runs' centres, and their differences


def is_drift(shift: Array, n_then: Array, n_now: Array) -> Array:
    """Whether shifts, as shares of the clusters' radii, are clear."""
    by_chance = np.sqrt(1 / np.maximum(n_then, 1) + 1 / np.maximum(n_now, 1))
    return np.asarray(shift > np.maximum(_DRIFT, _STANDARD_ERRORS * by_chance))


def radii(spreads: Array) -> Array:
    """What shifts are measured by. A cluster of equal rows has no radius of its own."""
    return np.where(spreads > 0, spreads, spreads.max() or 1.0)


def comparing_cost(work: Workload) -> Cost:
    """Measuring the clusters, and comparing their centres with the previous run's."""
    assert work.plan.previous is not None
    k = max(work.likely_clusters, len(Parts(work.plan.previous).numbering["numbers"]))
    moments = work.moments_cost(k)
    centres = _CENTRES_BYTES * k * work.dense_width
    return Cost(work.block_bytes + moments.task, moments.driver + centres, moments.disk)


def continue_choice(choice: Choice, before: Parts, parts: Parts) -> Choice:
    """The job's choice, with the previous k unless the rows clearly call for another."""
    job, earlier, method = parts.job, before.choice, estimator_class(choice["method"])
    if earlier["method"] != choice["method"]:
        return choice
    choice["reason"], choice["parameters"] = "as in the previous run", earlier["parameters"]
    is_comparable = parts.preparation["kept"] or parts.table.layout.by_words or parts.table.sparse
    is_comparable &= is_same(before.transform["encoder"], parts.transform["encoder"])
    if earlier["finding"] != "groups" or job.k in (None, before.job.k):
        choice["finding"] = earlier["finding"]
    k, n_far = np.count_nonzero(before.unedited["sizes"]), 0
    is_steady = False
    if parts.previous_labels is not None and is_comparable and before.has_settings(job, {"set"}):
        found = parts.previous_labels
        rows = prepared_as_before(before, parts, found).rows.attach(labels=found["labels"])
        now = shapes_of(rows, before.unedited["numbers"], parts.generation.workspace("choose"))
        then = _reference(before)
        n_far = len(rows) - int(now["sizes"].sum()) - before.n_noise
        moved = np.linalg.norm(now["centres"] - then["centres"], axis=1)
        shift = np.maximum(moved, np.abs(now["spreads"] - then["spreads"])) / radii(then["spreads"])
        settled = (now["sizes"] > 0) & ~is_drift(shift, then["sizes"], now["sizes"])
        choice["settled"] = cast(
            Shapes, {key: cast(Array, one)[settled] for key, one in then.items()}
        )
        k = np.count_nonzero(now["sizes"])
        is_steady = settled.sum() == k and n_far < max(_FAR_ROWS, _FAR_SHARE * parts.table.n_rows)
    if choice["finding"] == "cuts":  # no k is more right than the one that users know
        k += n_far >= max(_FAR_ROWS, _SEGMENT_SHARE * parts.table.n_rows)
    elif not is_steady or (method.keeps_clusters and not method.can_warm_start):
        return choice  # the latter finds its own k, and then gives the settled clusters back
    if k and "init" not in job.set and (job.k is None or np.min(job.k) <= k <= np.max(job.k)):
        choice["k"] = int(k)
    return choice


def _reference(before: Parts) -> Shapes:
    """Each previous cluster as it was when it last changed, so that slow drift adds up."""
    then: Any = deepcopy(before.unedited)
    if (settled := before.choice["settled"]) is not None and before.preparation["kept"]:
        _, own, held = np.intersect1d(then["numbers"], settled["numbers"], return_indices=True)
        for key, values in settled.items():
            then[key][own] = cast(Array, values)[held]
    return cast(Shapes, then)


def shapes_of(rows: Rows, numbers: Array, workspace: Workspace) -> Shapes:
    """The clusters of prepared rows that have `labels` attached."""
    k = len(numbers)
    found = cluster_moments("measuring clusters", rows, k, workspace)
    sizes = count_rows(rows, k).sizes[:k]
    return Shapes(numbers=numbers, centres=found.means, spreads=found.spreads, sizes=sizes)
