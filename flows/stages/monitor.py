"""The monitor stage: how a prediction's rows differ from those of its model's run."""

import numpy as np

from swarmcluster.clustering.core.inputs import NOISE, SET_ASIDE
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.drift import SMALL_EFFECT, difference
from swarmcluster.flows.monitoring.drifted import drifted_columns
from swarmcluster.flows.monitoring.watched import watch_table
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.baseline import rows_of, watching_cost
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.previous.carry_over import id_changes
from swarmcluster.flows.record.declared import STABLE, Monitoring
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.stages.stage import Stage

_LEAST_FACTOR = 1.5  # by which a cluster's share has changed in a way that matters, however small


def _monitor(plan: Plan, parts: Parts) -> None:
    """Store the `monitoring`: the clusters' shares, the columns that drifted, and how IDs moved."""
    model = plan.source
    watched = watch_table(parts.table, load_transform(parts.transform).encoding)
    drifted = drifted_columns(rows_of(model), watched)
    numbers = np.append(model.shapes["numbers"], [NOISE, SET_ASIDE])
    before = _sizes(model)
    now = _sizes(parts)
    found = difference(before, before.sum(), now, now.sum(), len(numbers))
    smaller, larger = np.sort([found.before, found.now], axis=0)
    is_multiple = (larger >= _LEAST_FACTOR * smaller) & (found.size > 0) & (numbers >= 0)
    changed = is_multiple | (found.size >= SMALL_EFFECT)
    if not drifted:
        changed &= _are_stable(parts, len(numbers))
    parts.monitoring = Monitoring(
        model=model.url,
        numbers=numbers,
        before=found.before,
        now=found.now,
        changed=changed,
        drifted=drifted,
        ids=id_changes(model, parts),
    )


def _are_stable(parts: Parts, n_shares: int) -> Array:
    """Which shares are of clusters that are known to be stable.

    Any other cluster may follow the accidents of the fitted rows, and then gets another share of
    fresh ones although nothing has changed.
    """
    is_stable = np.zeros(n_shares, bool)
    if (stability := parts.stability) is not None:
        is_stable[: len(stability)] = stability >= STABLE
    return is_stable


def _sizes(run: Parts) -> Array:
    """How many rows each of a run's labels has, then its noise, then the rows set aside."""
    sizes = np.append(run.shapes["sizes"], run.n_noise)
    return np.append(sizes, run.table.n_rows - sizes.sum())


MONITOR = Stage("monitor", _monitor, watching_cost)
