"""The compare stage: what has changed since the previous run."""

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.clustering.core.tasks import in_this_thread
from swarmcluster.clustering.metrics.moments import cluster_moments
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.monitoring.drifted import drifted_columns, summarise
from swarmcluster.flows.monitoring.watched import Watched, sample_size, watch_groups, watch_table
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.baseline import rows_of, watching_cost
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.preparation.vectors import output_blocks
from swarmcluster.flows.previous.as_before import prepared_as_before, table_as_before
from swarmcluster.flows.previous.carry_over import id_changes
from swarmcluster.flows.previous.settled import comparing_cost, is_drift, radii
from swarmcluster.flows.record.declared import Changes, Drift
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload, in_turn
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.storage.table.stored import Table

_MOST_EXPLAINED = 32  # drifted clusters whose columns are compared
_SAMPLES = 2  # they take so many watched samples' rows between them


def _compare(plan: Plan, parts: Parts) -> None:
    """Store the `changes`: which clusters appeared, vanished or drifted, and how IDs moved."""
    before = plan.before
    then, now = before.shapes, parts.shapes
    old, new = (set(one["numbers"][one["sizes"] > 0].tolist()) for one in (then, now))
    drifted, columns, notices = [], [], []
    if (found := parts.previous_labels) is not None:
        table = table_as_before(parts, found)
        encoding = load_transform(before.transform).encoding
        columns = drifted_columns(rows_of(before), watch_table(table, encoding))
        drifted = _drifted(before, parts, prepared_as_before(before, parts, found))
        _name_columns(drifted, before, parts, table, encoding)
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
        columns=columns,
        ids=id_changes(before, parts),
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
    return [Drift(cluster=int(numbers[at]), shift=float(shifts[at]), columns=[]) for at in drifted]


def _name_columns(
    drifted: list[Drift], before: Parts, parts: Parts, table: Table, encoding: Encoding
) -> None:
    """Give the clusters that moved furthest the columns that have drifted within them."""
    furthest = sorted(drifted, key=lambda one: -one["shift"])[:_MOST_EXPLAINED]
    if not furthest:
        return
    furthest.sort(key=lambda one: one["cluster"])
    numbers = np.array([one["cluster"] for one in furthest])
    n_rows = sample_size(encoding) * min(_SAMPLES / len(numbers), 1)

    def watched(run: Parts, its_table: Table) -> list[Watched | None]:
        """A sample of each of those clusters in one run."""
        _, _, at = np.intersect1d(numbers, run.shapes["numbers"], return_indices=True)
        chances = np.minimum(n_rows / run.shapes["sizes"][at], 1)
        labels = output_blocks(run, "labels")
        return watch_groups(its_table, encoding, labels, numbers, chances)

    # Workers on other machines may not reach the previous run.
    earlier = [one and summarise(one) for one in in_this_thread(watched, before, before.table)]
    for cluster, then, now in zip(furthest, earlier, watched(parts, table), strict=True):
        if then and now:
            cluster["columns"] = [one["column"] for one in drifted_columns(then, now)]


def _cost(work: Workload) -> Cost:
    """Estimate the bytes for the watched samples, and for the clusters' means."""
    return in_turn(watching_cost(work), comparing_cost(work))


COMPARE = Stage("compare", _compare, _cost)
