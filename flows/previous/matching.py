"""What a run takes from the one before it, and what it says has changed since."""

import itertools
from typing import Any

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.inputs import NOISE, SET_ASIDE
from swarmcluster.clustering.core.passes import map_blocks
from swarmcluster.clustering.core.rows import Block, Rows, Window
from swarmcluster.clustering.core.tasks import report
from swarmcluster.clustering.core.workspace import Piece, remember
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import cluster_means, match, overlaps
from swarmcluster.flows.model.label import PREVIOUS_CLUSTER, prepared_rows
from swarmcluster.flows.prepare.rows import Prepared, needed_layout
from swarmcluster.flows.previous.id_join import Side, join_by_id
from swarmcluster.flows.results.run import Run
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store import arrays
from swarmcluster.storage.table.ingest import ingest
from swarmcluster.storage.table.stored import Table

# A cluster has drifted when its mean has moved by this share of its radius, and by more than this
# many standard errors, since the mean of a few rows moves by chance.
_DRIFT, _STANDARD_ERRORS = 0.25, 3
_MOST_MOVES = 10_000  # pairs of clusters that are listed; all are counted
_SECOND_TABLE = "pieces/table-as-before"  # among the pieces, so that publishing deletes it


def recall(before: Run, run: Run) -> None:
    """Label today's rows with the previous model, except those that lie far from all it knew."""
    workspace = run.generation.workspace("recall")
    try:
        prepared = before.apply_transform(_table_as_before(before, run), workspace)
    except (InputError, DataError) as error:
        if not _both_have_ids(before, run):
            raise InputError(
                "The previous run shares neither its columns nor IDs with this one, so its "
                f"clusters cannot be matched. {error}"
            ) from error
        workspace.save("recalled", None)
        return
    outputs = before.estimator.label_rows(prepared.rows, workspace)
    sources: dict[str, Any] = {"x": outputs["labels"], "distance": outputs["distance"]}
    rows, reach = Rows(sources, prepared.rows.sizes, 1), before.numbering["reach"]
    near = map_blocks("finding far rows", rows, workspace, "near", _near_labels, reach)
    table = prepared.table.url.removeprefix(f"{run.generation.url}/")
    workspace.save("recalled", {"table": table, "prepared": prepared.tree, **near})


def _table_as_before(before: Run, run: Run) -> Table:
    """Today's input in the previous run's columns: read again only if they differ."""
    like = needed_layout(before.transform)
    if (like.features, like.text) == (run.table.layout.features, run.table.layout.text):
        return run.table
    url, block_rows = f"{run.generation.url}/{_SECOND_TABLE}", run.table.block_rows
    files.remove(url)
    return ingest(run.job.inputs, url, run.job, lambda _: block_rows, like=like, progress=report)


def _near_labels(block: Block, reach: float) -> dict[str, Array]:
    return {"labels": np.where(block.columns["distance"] > reach, NOISE, block.x)}


def _both_have_ids(before: Run, run: Run) -> bool:
    return before.table.ids is not None and run.table.ids is not None


def _recalled(run: Run) -> tuple[Prepared, list[Piece]] | None:
    """Today's rows as the previous run would prepare them, and its labels for each table block."""
    if (saved := run.generation.workspace("recall").load("recalled")) is None:
        return None
    prepared = Prepared(Table(f"{run.generation.url}/{saved['table']}"), saved["prepared"])
    return prepared, prepared.expand(saved["labels"], SET_ASIDE)


def start_warm(estimator: Clusterer, before: Run, run: Run) -> None:
    """Offer the previous clusters' means, taken anew so that a changed scaling does not matter."""
    if (recalled := _recalled(run)) is None:
        return
    prepared = prepared_rows(run)
    means, present = cluster_means(prepared.rows, prepared.select(recalled[1]), len(before.numbers))
    if present.any():
        estimator.start_from(means[present] + prepared.offset)


def carry_numbers(before: Run, run: Run, labels: list[Piece]) -> tuple[Array, int]:
    """The stable number of each of today's clusters, and the next number not yet used."""
    labels = prepared_rows(run).expand(labels, SET_ASIDE)
    shape = len(before.numbers), run.estimator.n_clusters_
    evidence = []
    if (recalled := _recalled(run)) is not None:
        evidence.append(overlaps(recalled[1], labels, shape))
    if _both_have_ids(before, run):
        workspace = run.generation.workspace()
        joined = remember(workspace, "joined", lambda: _join(before, run, labels))
        evidence.append(joined["pairs"])
    next_number = before.numbering["next_number"]
    numbers = match(evidence, before.numbers, next_number, shape[1])
    return numbers, max(next_number, int(numbers.max()) + 1)


def _join(before: Run, run: Run, labels: list[Piece]) -> dict[str, Any]:
    """The IDs' clusters in both runs, by their models' labels."""
    assert before.table.ids is not None
    assert run.table.ids is not None
    ends = itertools.pairwise([0, *itertools.accumulate(before.table.sizes)])
    old = Side(before.table.ids, [Window(before.outputs["labels"], *end) for end in ends])
    shape = before.numbering["next_number"], run.estimator.n_clusters_
    url, table = f"{run.generation.url}/rows/{PREVIOUS_CLUSTER}", run.table
    target = arrays.create_array(url, (table.n_rows,), np.int32, table.block_rows, ["row"])
    joined = join_by_id(old, Side(run.table.ids, labels), shape, target, run.generation.workspace())
    return joined._asdict() | {"pairs": joined.pairs[np.append(0, before.numbers + 1)]}


def changes(before: Run, run: Run) -> dict[str, Any]:
    """Which clusters appeared, vanished or drifted, and how IDs moved, by stable numbers."""
    old, new = (set(one.numbers[one.scores["sizes"] > 0].tolist()) for one in (before, run))
    joined, recalled = run.generation.workspace().load("joined"), _recalled(run)
    notices = []
    if recalled is None:
        notices.append(
            "The previous run's columns are not all here, so clusters were matched by their IDs "
            "alone, and drift was not measured."
        )
    return {
        "previous": before.url,
        "appeared": sorted(new - old),
        "vanished": sorted(old - new),
        "drifted": [] if recalled is None else _drifted(before, run, recalled[0], old & new),
        "ids": None if joined is None else _moves(joined, before.numbers, run.numbers),
        "notices": notices,
    }


def _drifted(before: Run, run: Run, as_before: Prepared, kept: set[int]) -> list[dict[str, Any]]:
    """Shifts are in the previous run's coordinates, as a share of the cluster's radius then."""
    labels = run.generation.workspace().load("outputs")["labels"]
    labels = as_before.select(prepared_rows(run).expand(labels, SET_ASIDE))
    means, present = cluster_means(as_before.rows, labels, len(run.numbers))
    then, drifted = before.scores, []
    # A cluster of equal rows has no radius of its own to be measured by.
    radii = np.where(then["spreads"] > 0, then["spreads"], then["spreads"].max() or 1.0)
    for number, i, j in zip(
        *np.intersect1d(before.numbers, run.numbers, return_indices=True), strict=True
    ):
        if number in kept and present[j]:
            shift = np.linalg.norm(means[j] - then["centres"][i]) / radii[i]
            by_chance = np.sqrt(1 / then["sizes"][i] + 1 / run.scores["sizes"][j])
            if shift > max(_DRIFT, _STANDARD_ERRORS * by_chance):
                drifted.append({"cluster": int(number), "shift": float(shift)})
    return drifted


def _moves(joined: dict[str, Any], old_numbers: Array, new_numbers: Array) -> dict[str, Any]:
    pairs = joined["pairs"][1:, 1:].tocoo()
    sources, targets = old_numbers[pairs.row], new_numbers[pairs.col]
    moved = np.flatnonzero(sources != targets)
    largest = moved[np.argsort(-pairs.data[moved], kind="stable")][:_MOST_MOVES]
    return {
        "shared": int(joined["pairs"].sum()),
        "moved": int(pairs.data[moved].sum()),
        "added": joined["added"],
        "dropped": joined["dropped"],
        "moves": [
            {"from": int(sources[at]), "to": int(targets[at]), "count": int(pairs.data[at])}
            for at in largest
        ],
    }
