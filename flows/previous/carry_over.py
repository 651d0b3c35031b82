"""What a run takes from the previous one: where its fit starts, and its clusters' numbers."""

import numpy as np
import pyarrow as pa

from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.passes import map_blocks
from swarmcluster.clustering.core.rows import Readable, Rows
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import match, overlaps
from swarmcluster.clustering.metrics.moments import cluster_moments
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.preparation.vectors import in_blocks, output_blocks
from swarmcluster.flows.previous.as_before import prepared_as_before
from swarmcluster.flows.previous.id_join import Joined, hash_ids, join_by_id
from swarmcluster.flows.record.declared import IdChanges, SharedIds
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.names import find_spelling
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import StoredArray
from swarmcluster.storage.store.nested import PIECES

_MOST_TRANSITIONS = 10_000  # pairs of clusters that are listed; all are counted


def start_warm(estimator: Clusterer, before: Parts, parts: Parts) -> None:
    """Start the fit at the previous clusters' means, taken in this run's coordinates."""
    if (labels := _previous_labels(before, parts)) is None:
        return
    rows, offset, selection = prepared_rows(parts)
    rows = rows.attach(labels=selection.select(labels))
    k = len(before.unedited["numbers"])
    found = cluster_moments("averaging clusters", rows, k, parts.generation.workspace("start"))
    if found.mass.any():
        estimator.start_from(found.means[found.mass > 0] + offset)


def keep_settled(estimator: Clusterer, before: Parts, parts: Parts, workspace: Workspace) -> None:
    """Have a fitted estimator keep the previous clusters that have not changed."""
    settled, labels = parts.choice["settled"], _previous_labels(before, parts)
    if settled is not None and labels is not None and len(settled["numbers"]):
        rows, _, selection = prepared_rows(parts)
        kept = np.isin(before.unedited["numbers"], settled["numbers"])
        estimator.keep_clusters(rows, selection.select(labels), kept, workspace)


def carry_numbers(before: Parts, parts: Parts, labels: list[Piece]) -> Array:
    """The stable number for each of the model's labels.

    `labels` are those of the prepared rows. Where the previous edits can be repeated, the numbers
    are those from before them, and IDs, which know only the edited clusters, are of no help.
    """
    old_numbers, next_number = before.numbering["numbers"], before.numbering["next_number"]
    k, evidence = parts.labelled["n_clusters"], []
    if (old := _previous_labels(before, parts)) is not None:
        old_numbers = before.unedited["numbers"]
        new = prepared_rows(parts).selection.expand(labels, SET_ASIDE)
        rows = Rows.without_features(parts.table.sizes, old=old, new=new)
        evidence.append(overlaps(rows, (len(old_numbers), k)))
    if (old is None or before.edits is None) and (shared := share_ids(before, parts, labels, k)):
        evidence.append(shared["pairs"])
    return match(evidence, old_numbers, next_number, k)


def have_same_ids(before: Parts, parts: Parts) -> bool:
    """Whether both runs have IDs, and these name the same things.

    They do if the columns have one name, or if `--id` names a column in place of one that is gone.
    """
    then, now = before.table.layout.id, parts.table.layout.id
    if then is None or now is None or _are_rounded(before) or _are_rounded(parts):
        return False
    if find_spelling(then, [now]):
        return True
    columns = [*parts.table.schema.names, *parts.table.excluded]
    return parts.job.id is not None and not find_spelling(then, columns)


def _are_rounded(run: Parts) -> bool:
    """Whether a run's first IDs are floats that have lost digits."""
    name = run.table.id_name
    is_float = pa.types.is_floating(run.table.schema.field(name).type)
    return is_float and values.are_rounded(values.plain(run.table.read(0, [name])[name]))


def share_ids(before: Parts, parts: Parts, labels: list[Piece], k: int) -> SharedIds | None:
    """Store `shared_ids` for the run's final labels, unless that is done or a run has no IDs."""
    if parts.shared_ids is None and have_same_ids(before, parts):
        new = prepared_rows(parts).selection.expand(labels, SET_ASIDE)
        parts.shared_ids = _join(before, parts, new, k)
    return parts.shared_ids


def as_today(before: Parts, parts: Parts, labels: list[Piece]) -> list[Readable]:
    """Line up labels of the rows that the previous transform keeps with this run's rows."""
    return prepared_rows(parts).selection.select(for_the_table(before, parts, labels))


def _previous_labels(before: Parts, parts: Parts) -> list[Readable] | None:
    """The previous model's labels for each block of this run's table, if it could give any."""
    found = parts.previous_labels
    return None if found is None else for_the_table(before, parts, found["labels"])


def for_the_table(before: Parts, parts: Parts, labels: list[Piece]) -> list[Readable]:
    """Spread labels of the rows that the previous transform keeps over the whole table."""
    assert parts.previous_labels is not None
    return prepared_as_before(before, parts, parts.previous_labels).selection.expand(
        labels, SET_ASIDE
    )


def _join(before: Parts, parts: Parts, labels: list[Readable], k: int) -> SharedIds:
    """Join this run's rows, which have these labels, with the previous run's by their IDs."""
    shape = before.numbering["next_number"], k
    (pairs, dropped, added), target = join_runs(before, parts, "labels", labels, shape)
    by_label = pairs[np.append(0, before.numbering["numbers"] + 1)]  # the join saw stable numbers
    return SharedIds(pairs=by_label, dropped=dropped, added=added, previous_clusters=target)


def join_runs(
    before: Parts, parts: Parts, output: str, labels: list[Readable], shape: tuple[int, int]
) -> tuple[Joined, StoredArray]:
    """Join an output of the previous run with labels of this run's rows, by their IDs.

    Also returns the value that each of this run's rows had in that output.
    """
    table, old_labels = parts.table, output_blocks(before, output)
    old = _ids(before, before.id_hashes).attach(labels=old_labels)
    new = _ids(parts).attach(labels=labels)
    # It is a piece, so that publishing deletes it.
    url = f"{parts.generation.url}/{PIECES}/previous-{output}/0"
    target = arrays.create_array(url, (table.n_rows,), np.int32, table.block_rows, ["row"])
    workspace = parts.generation.workspace(f"join-{output}")
    looks_up = not parts.record["fitted_rows"]
    return join_by_id(old, new, shape, target, workspace, looks_up=looks_up), target


def hash_run_ids(parts: Parts) -> list[Piece] | None:
    """Hash a run's IDs once, so that a small prediction need not read them all."""
    if parts.table.ids is None:
        return None
    workspace = parts.generation.workspace("write")
    return map_blocks("hashing IDs", _ids(parts), workspace, "ids", hash_ids)["hashes"]


def _ids(run: Parts, hashes: list[Piece] | None = None) -> Rows:
    """Rows that have a run's IDs, or else their hashes."""
    if hashes is None:
        return Rows.without_features(run.table.sizes, ids=in_blocks(run, run.table.ids))
    return Rows.without_features(run.table.sizes, hashes=hashes)


def id_changes(before: Parts, parts: Parts) -> IdChanges | None:
    """Count the IDs that two runs share, and list the largest moves; None if none were joined."""
    if (shared := parts.shared_ids) is None:
        return None
    pairs = shared["pairs"][1:, 1:].tocoo()
    old = before.shapes["numbers"][pairs.row]
    new = parts.shapes["numbers"][pairs.col]
    moved = np.flatnonzero(old != new)
    largest = moved[np.argsort(-pairs.data[moved], kind="stable")][:_MOST_TRANSITIONS]
    return IdChanges(
        shared=int(shared["pairs"].sum()),
        moved=int(pairs.data[moved].sum()),
        added=shared["added"],
        dropped=shared["dropped"],
        moves=[
            {"from": int(old[at]), "to": int(new[at]), "count": int(pairs.data[at])}
            for at in largest
        ],
    )
