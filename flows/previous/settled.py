"""Which of the previous clusters today's rows still bear out, and so what a refit must keep."""

from copy import deepcopy
from typing import Any, NamedTuple, cast

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.counts import count_rows
from swarmcluster.clustering.metrics.moments import cluster_moments
from swarmcluster.flows.embedder.model import is_same
from swarmcluster.flows.methods import estimator_class
from swarmcluster.flows.previous.as_before import prepared_as_before
from swarmcluster.flows.record.declared import Choice, Shapes
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload

# A cluster has changed when its mean or its radius has moved by this share of its radius, and by
# more than this many standard errors, since those of a few rows move by chance.
_DRIFT, _STANDARD_ERRORS = 0.25, 3
# So many far rows may be a new cluster; by chance, under one in a thousand is far. Among cuts, it
# takes enough for a segment.
_FAR_ROWS, _FAR_SHARE, _SEGMENT_SHARE = 5, 0.003, 0.02
_CENTRES_BYTES = 32  # for each cluster and column: both runs' centres, and their differences


def is_drift(shift: Array, n_then: Array, n_now: Array) -> Array:
    """Which clusters have moved by more than chance would. A shift is a share of the radius."""
    by_chance = np.sqrt(1 / np.maximum(n_then, 1) + 1 / np.maximum(n_now, 1))
    return np.asarray(shift > np.maximum(_DRIFT, _STANDARD_ERRORS * by_chance))


def radii(spreads: Array) -> Array:
    """The clusters' radii, with the largest in place of 0, for dividing shifts by them."""
    return np.where(spreads > 0, spreads, spreads.max() or 1.0)


def comparing_cost(work: Workload) -> Cost:
    """Estimate the bytes for measuring the clusters and comparing them with the previous ones."""
    k = max(work.likely_clusters, len(work.plan.before.numbering["numbers"]))
    moments = work.moments_cost(k)
    return moments._replace(driver=moments.driver + _CENTRES_BYTES * k * work.dense_width)


def continue_choice(choice: Choice, before: Parts, parts: Parts) -> Choice:
    """The job's choice, with the previous k unless the rows clearly call for another."""
    job, earlier, method = parts.job, before.choice, estimator_class(choice["method"])
    if earlier["method"] != choice["method"]:
        return choice
    choice["reason"] = "as in the previous run"
    choice["parameters"] = earlier["parameters"]
    if earlier["finding"] != "groups" or job.k in (None, before.job.k):
        choice["finding"] = earlier["finding"]
    today = _previous_clusters_today(before, parts)
    choice["settled"] = today.settled
    k, n_rows = today.n_clusters, parts.table.n_rows
    if choice["finding"] in (
        "cuts",
        "arbitrary cuts",
    ):  # no k is better than the known one
        if today.n_far >= max(_FAR_ROWS, _SEGMENT_SHARE * n_rows):
            k += 1
    else:
        are_all_settled = today.settled is not None and len(today.settled["numbers"]) == k
        is_steady = are_all_settled and today.n_far < max(_FAR_ROWS, _FAR_SHARE * n_rows)
        # Such a method finds its own k, and then gives the settled clusters back.
        if not is_steady or (method.keeps_clusters and not method.can_warm_start):
            return choice
    has_own_start = not job.set.keys().isdisjoint(method.start_parameters)
    if k and not has_own_start and (job.k is None or np.min(job.k) <= k <= np.max(job.k)):
        choice["k"] = k
    return choice


class _Today(NamedTuple):
    """How the previous run's clusters fare in today's rows."""

    n_clusters: int  # that have rows
    n_far: int  # rows that are far from them all, beyond the previous run's noise
    settled: Shapes | None  # those that have not changed; None if the runs cannot be compared


def _previous_clusters_today(before: Parts, parts: Parts) -> _Today:
    """Measure the previous clusters in today's rows, if both runs prepare and fit rows alike."""
    found, table = parts.previous_labels, parts.table
    is_comparable = (
        (parts.preparation["kept"] or table.layout.by_words or table.sparse)
        and is_same(before.embedder, parts.embedder)
        and before.has_settings(parts.job, {"set"})
    )
    if found is None or not is_comparable:
        return _Today(int(np.count_nonzero(before.unedited["sizes"])), 0, None)
    rows = prepared_as_before(before, parts, found).rows.attach(labels=found["labels"])
    now = shapes_of(rows, before.unedited["numbers"], parts.generation.workspace("choose"))
    then = _reference(before)
    moved = np.linalg.norm(now["centres"] - then["centres"], axis=1)
    shift = np.maximum(moved, np.abs(now["spreads"] - then["spreads"])) / radii(then["spreads"])
    is_settled = (now["sizes"] > 0) & ~is_drift(shift, then["sizes"], now["sizes"])
    settled = cast(Shapes, {key: cast(Array, one)[is_settled] for key, one in then.items()})
    n_far = len(rows) - int(now["sizes"].sum()) - before.n_noise
    return _Today(int(np.count_nonzero(now["sizes"])), n_far, settled)


def _reference(before: Parts) -> Shapes:
    """Each previous cluster as it was when it last changed, so that slow drift adds up."""
    then: Any = deepcopy(before.unedited)
    if (settled := before.choice["settled"]) is not None and before.preparation["kept"]:
        _, own, held = np.intersect1d(then["numbers"], settled["numbers"], return_indices=True)
        for key, values in settled.items():
            then[key][own] = cast(Array, values)[held]
    return cast(Shapes, then)


def shapes_of(rows: Rows, numbers: Array, workspace: Workspace) -> Shapes:
    """Measure the centres, radii and sizes of the clusters of rows that have `labels` attached."""
    k = len(numbers)
    found = cluster_moments("measuring clusters", rows, k, workspace)
    sizes = count_rows(rows, k).sizes[:k]
    return Shapes(numbers=numbers, centres=found.means, spreads=found.spreads, sizes=sizes)
