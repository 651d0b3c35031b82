"""Fit the model that divides one cluster, and number its parts."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.centres.means import cluster_means
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.rows import Readable, Rows
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.counts import count_rows
from swarmcluster.clustering.metrics.matching import match, overlaps
from swarmcluster.flows import auto
from swarmcluster.flows.methods import AUTO, FOR_CUTS
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.record.parts import Parts


class EarlierSplit(NamedTuple):
    """How the previous run split a cluster."""

    labels: list[Readable]  # the part of each of the cluster's rows today, or −1
    numbers: Array
    is_kept: bool  # whether the cluster is settled, so that its parts should stay as they were


def estimator_for_split(parts: Parts, rows: Rows, k: int | None) -> tuple[str, Clusterer]:
    """Choose the method for a cluster's natural groups, or else for cutting it in k, or in two."""
    metric = parts.transform["metric"]
    changes: dict[str, Any] = {"method": AUTO, "set": {}, "k": k, "metric": metric}
    job = parts.job.model_copy(update=changes)
    if not parts.is_from_words:
        with suppress(auto.NoWeight):
            choice = auto.for_rows(job, rows, load_transform(parts.transform)).choice
            if choice["finding"] == "groups":
                estimator = job.new_estimator(choice["method"])
                return choice["method"], estimator.set_params(n_clusters=choice["k"])
    estimator = job.new_estimator(FOR_CUTS)
    return FOR_CUTS, estimator.set_params(n_clusters=k or 2, **estimator.parameters_for["segments"])


def fit_split(
    estimator: Clusterer,
    rows: Rows,
    offset: Array,
    workspace: Workspace,
    earlier: EarlierSplit | None,
) -> Rows:
    """Fit an estimator to a cluster's rows, as it was split `earlier` if that can be done.

    Returns rows that hold only the new `labels`. Raises DataError if there is just one part.
    """
    if earlier and estimator.can_warm_start:
        means, mass = cluster_means(rows.attach(labels=earlier.labels), len(earlier.numbers))
        if mass.any():
            estimator.start_from(means[mass > 0] + offset)
    estimator.fit_rows(rows, workspace, offset)
    if earlier and earlier.is_kept:
        all_parts = np.ones(len(earlier.numbers), bool)
        estimator.keep_clusters(rows, earlier.labels, all_parts, workspace)
    if estimator.n_clusters_ < 2:
        raise DataError("Its rows are all alike.")
    labels = estimator.label_fitted_rows(rows, workspace)["labels"]
    return Rows.without_features(rows.sizes, labels=labels)


def numbers_by_size(labelled: Rows, k: int, cluster: int, next_number: int) -> Array:
    """Number k parts: the largest keeps the cluster's number, and the others get new ones."""
    ranks = np.argsort(np.argsort(-count_rows(labelled, k).sizes[:k], kind="stable"))
    return np.where(ranks, next_number + ranks - 1, cluster).astype(np.int32)


def numbers_as_earlier(labelled: Rows, k: int, earlier: EarlierSplit, next_number: int) -> Array:
    """Number k parts as the earlier ones that they share most rows with."""
    both = Rows.without_features(labelled.sizes, old=earlier.labels, new=labelled.sources["labels"])
    return match([overlaps(both, (len(earlier.numbers), k))], earlier.numbers, next_number, k)
