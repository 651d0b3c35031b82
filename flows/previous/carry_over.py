"""What a run takes from the previous one: where its fit starts, and its clusters' numbers."""

import itertools

import numpy as np

from swarmcluster.clustering.centres.means import cluster_means
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.rows import Readable, Rows, Window
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import match, overlaps
from swarmcluster.flows.parts import PREVIOUS_CLUSTER, Parts, SharedIds
from swarmcluster.flows.prepare.rows import prepared_rows
from swarmcluster.flows.previous.id_join import join_by_id
from swarmcluster.flows.previous.previous_labels import prepared_as_before
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import StoredArray


def start_warm(estimator: Clusterer, before: Parts, parts: Parts) -> None:
    """Start the fit at the previous clusters' means, taken in this run's coordinates."""
    if (labels := _previous_labels(before, parts)) is None:
        return
    rows, offset, selection = prepared_rows(parts)
    rows = rows.attach(labels=selection.select(labels))
    means, mass = cluster_means(rows, len(before.numbering["numbers"]))
    if mass.any():
        estimator.start_from(means[mass > 0] + offset)


def keep_settled(estimator: Clusterer, before: Parts, parts: Parts, workspace: Workspace) -> None:
    """Have a fitted estimator keep the previous clusters that have not changed."""
    settled, labels = parts.choice["settled"], _previous_labels(before, parts)
    if settled is not None and labels is not None and len(settled["numbers"]):
        rows, _, selection = prepared_rows(parts)
        kept = np.isin(before.numbering["numbers"], settled["numbers"])
        estimator.keep_clusters(rows, selection.select(labels), kept, workspace)


def carry_numbers(before: Parts, parts: Parts, labels: list[Piece]) -> tuple[Array, int]:
    """The stable number for each of the model's labels, and the next number not yet used.

    `labels` are those of the prepared rows. If both runs have IDs, this stores `shared_ids`.
    """
    new = prepared_rows(parts).selection.expand(labels, SET_ASIDE)
    old_numbers, next_number = before.numbering["numbers"], before.numbering["next_number"]
    k, evidence = parts.estimator.n_clusters_, []
    if (old := _previous_labels(before, parts)) is not None:
        rows = Rows.without_features(parts.table.sizes, old=old, new=new)
        evidence.append(overlaps(rows, (len(old_numbers), k)))
    if before.table.ids is not None and parts.table.ids is not None:
        if (shared := parts.shared_ids) is None:
            parts.shared_ids = shared = _join(before, parts, new)
        evidence.append(shared["pairs"])
    numbers = match(evidence, old_numbers, next_number, k)
    return numbers, max(next_number, int(numbers.max()) + 1)


def _previous_labels(before: Parts, parts: Parts) -> list[Readable] | None:
    """The previous model's labels for each block of this run's table, if it could give any."""
    if (found := parts.previous_labels) is None:
        return None
    return prepared_as_before(before, parts, found).selection.expand(found["labels"], SET_ASIDE)


def _join(before: Parts, parts: Parts, labels: list[Readable]) -> SharedIds:
    table, old_labels = parts.table, _blocks(before, before.outputs["labels"])
    old, new = (
        Rows.without_features(run.table.sizes, ids=_blocks(run, run.table.ids), labels=its_labels)
        for run, its_labels in ((before, old_labels), (parts, labels))
    )
    shape = before.numbering["next_number"], parts.estimator.n_clusters_
    url = f"{parts.rows_url}/{PREVIOUS_CLUSTER}"
    target = arrays.create_array(url, (table.n_rows,), np.int32, table.block_rows, ["row"])
    pairs, dropped, added = join_by_id(old, new, shape, target, parts.generation.workspace())
    by_label = pairs[np.append(0, before.numbering["numbers"] + 1)]  # the join saw stable numbers
    return SharedIds(pairs=by_label, dropped=dropped, added=added)


def _blocks(run: Parts, array: StoredArray | None) -> list[Readable]:
    bounds = itertools.pairwise([*run.table.starts, run.table.n_rows])
    return [Window(array, start, stop) for start, stop in bounds]
