"""A run's coarse and fine clusters: the table of their numbers, and how rows are looked up."""

import numpy as np

from swarmcluster.flows.record.declared import Levels
from swarmcluster.flows.record.outputs import COARSE, FINE, LEVELS
from swarmcluster.storage.store.arrays import Array


def levels_of_model(parents: list[Array] | None, numbers: Array) -> Levels | None:
    """A model's levels, with each label as its own number; None if it has no `level_parents`.

    `numbers` are those of its clusters.
    """
    if parents is None:
        return None
    coarse, labels = parents
    fine = np.arange(len(labels))
    own = {COARSE: coarse[labels], FINE: fine}
    return in_order(Levels(clusters=numbers[labels], fine_labels=fine, numbers=own))


def in_order(levels: Levels) -> Levels:
    """Sort the table by cluster and fine label. Of equal entries, the lowest fine number stays."""
    by_number = entries_at(levels, np.argsort(levels["numbers"][FINE], kind="stable"))
    keys = _keys(by_number["clusters"], by_number["fine_labels"])
    return entries_at(by_number, np.unique(keys, return_index=True)[1])


def entries_at(levels: Levels, positions: Array) -> Levels:
    """A copy of the table with only the entries at these positions."""
    return Levels(
        clusters=levels["clusters"][positions],
        fine_labels=levels["fine_labels"][positions],
        numbers={name: one[positions] for name, one in levels["numbers"].items()},
    )


def entries_of_rows(levels: Levels, clusters: Array, fine_labels: Array) -> Array:
    """Each row's position in the table, by its cluster number and the model's fine label.

    A row in no cluster keeps its −1 or −2.
    """
    keys = _keys(levels["clusters"], levels["fine_labels"])
    return np.where(clusters < 0, clusters, np.searchsorted(keys, _keys(clusters, fine_labels)))


def next_numbers(levels: Levels | None, earlier: dict[str, int]) -> dict[str, int]:
    """For each level, the first number that is unused by the table, and not below `earlier`."""
    if levels is None:
        return earlier
    return {name: max(earlier[name], int(levels["numbers"][name].max()) + 1) for name in LEVELS}


def family_members(levels: Levels | None, numbers: Array) -> dict[int, Array]:
    """The labels in each coarse cluster, by its number. `numbers` are those of the labels."""
    if levels is None:
        return {}
    families = levels["numbers"][COARSE][np.searchsorted(levels["clusters"], numbers)]
    return {int(family): np.flatnonzero(families == family) for family in np.unique(families)}


def _keys(clusters: Array, fine_labels: Array) -> Array:
    """One integer for each pair of a cluster number and a fine label, which sorts as pairs do."""
    return np.asarray((clusters.astype(np.int64) << 32) + fine_labels)
