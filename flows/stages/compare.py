"""The compare stage: what has changed since the previous run."""

import numpy as np

from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.moments import cluster_moments
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.previous.as_before import prepared_as_before
from swarmcluster.flows.previous.settled import comparing_cost, is_drift, radii
from swarmcluster.flows.record.declared import Changes, Drift, IdChanges, SharedIds
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.stages.stage import Stage

_MOST_TRANSITIONS = 10_000  # pairs of clusters that are listed; all are counted


def _compare(plan: Plan, parts: Parts) -> None:
    """Store the `changes`: which clusters appeared, vanished or drifted, and how IDs moved."""
    before = plan.before
    then, now = before.shapes, parts.shapes
    old, new = (set(one["numbers"][one["sizes"] > 0].tolist()) for one in (then, now))
    drifted, notices = [], []
    if (found := parts.previous_labels) is not None:
        drifted = _drifted(before, parts, prepared_as_before(before, parts, found))
    else:
        notices.append(
            "The previous run's columns are not all here, so clusters were matched by their IDs "
            "alone, and drift was not measured."
        )
    shared = parts.shared_ids
    earlier_id, own_id = before.table.layout.id, parts.table.layout.id
    if shared is None and earlier_id and own_id:
        advice = (
            "" if plan.job.id or earlier_id == own_id else " If it was renamed, give it as --id."
        )
        notices.append(
            f"The IDs in {own_id!r} cannot be joined with the previous run's in {earlier_id!r}, "
            f"so who moved is not known.{advice}"
        )
    parts.changes = Changes(
        previous=before.url,
        appeared=sorted(new - old),
        vanished=sorted(old - new),
        drifted=drifted,
        ids=None if shared is None else _id_changes(shared, then["numbers"], now["numbers"]),
        notices=notices,
    )


def _drifted(before: Parts, parts: Parts, as_before: Prepared) -> list[Drift]:
    """The clusters of both runs whose means have moved, in the previous run's coordinates."""
    then, now = before.shapes, parts.shapes
    labels = prepared_rows(parts).selection.expand(parts.numbered["outputs"]["labels"], SET_ASIDE)
    rows = as_before.rows.attach(labels=as_before.selection.select(labels))
    workspace = parts.generation.workspace("compare")
    found = cluster_moments("averaging clusters", rows, len(now["numbers"]), workspace)
    numbers, i, j = np.intersect1d(then["numbers"], now["numbers"], return_indices=True)
    gaps = found.means[j]
    gaps -= then["centres"][i]
    shifts = np.linalg.norm(gaps, axis=1) / radii(then["spreads"])[i]
    has_rows = (then["sizes"][i] > 0) & (found.mass[j] > 0)
    drifted = np.flatnonzero(has_rows & is_drift(shifts, then["sizes"][i], now["sizes"][j]))
    return [Drift(cluster=int(numbers[at]), shift=float(shifts[at])) for at in drifted]


def _id_changes(shared: SharedIds, old_numbers: Array, new_numbers: Array) -> IdChanges:
    """Count the shared IDs, and list the largest moves between clusters."""
    pairs = shared["pairs"][1:, 1:].tocoo()
    old, new = old_numbers[pairs.row], new_numbers[pairs.col]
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


COMPARE = Stage("compare", _compare, comparing_cost)
