"""Give a refit's coarse and fine clusters the numbers of those that they continue."""

from functools import partial
from typing import Any

import numpy as np

from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.rows import Readable, Rows, read
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import match, overlaps, regrouped, renumber
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.previous.carry_over import for_the_table, have_same_ids, join_runs
from swarmcluster.flows.record.declared import Levels, Numbered
from swarmcluster.flows.record.levels import entries_of_rows, next_numbers
from swarmcluster.flows.record.outputs import FINE, LEVELS
from swarmcluster.flows.record.parts import Parts

# A join by ID is slow, so it is left out if the previous model places all but this share of rows.
_MOST_FAR = 0.01


def carry_levels(before: Parts, parts: Parts, numbered: Numbered) -> Numbered:
    """Number both levels as clusters are numbered, by the rows that they share after all edits.

    The levels are nested, so the overlaps of the fine clusters add up to those of the coarse ones.
    """
    if (levels := numbered["levels"]) is None:
        return numbered
    earlier = before.numbering["levels"]
    unused = before.numbering["next_level_numbers"]
    evidence = [] if earlier is None else _fine_overlaps(before, parts, numbered, levels)
    numbers = {}
    for name in LEVELS:
        own, new = np.unique(levels["numbers"][name], return_inverse=True)
        old = np.full(unused[FINE], -1)
        if earlier is not None:
            old[earlier["numbers"][FINE]] = earlier["numbers"][name]
        tables = [regrouped(pairs, old, new) for pairs in evidence]
        numbers[name] = match(tables, np.arange(unused[name]), unused[name], len(own))[new]
    carried = levels | {"numbers": numbers}
    return numbered | {"levels": carried, "next_level_numbers": next_numbers(carried, unused)}


def _fine_overlaps(before: Parts, parts: Parts, numbered: Numbered, levels: Levels) -> list[Any]:
    """Count the rows with each previous fine number and each entry of `levels`, as `count_pairs`.

    There is a table by the previous model and one by IDs, as far as they are possible and needed.
    """
    selection = prepared_rows(parts).selection
    labels = selection.expand(numbered["outputs"]["labels"], SET_ASIDE)
    fine = selection.expand(numbered["outputs"][FINE], SET_ASIDE)
    entries = partial(_entries, levels, numbered["numbers"])
    new: list[Readable] = [partial(entries, *block) for block in zip(labels, fine, strict=True)]
    shape = before.numbering["next_level_numbers"][FINE], len(levels["clusters"])
    evidence = []
    if (found := parts.previous_labels) is not None and found["fine"] is not None:
        old = for_the_table(before, parts, found["fine"])
        pairs = overlaps(Rows.without_features(parts.table.sizes, old=old, new=new), shape)
        evidence.append(pairs)
        if pairs[:1, 1:].sum() <= _MOST_FAR * parts.table.n_rows:
            return evidence
    if have_same_ids(before, parts):
        evidence.append(join_runs(before, parts, FINE, new, shape)[0].pairs)
    return evidence


def _entries(levels: Levels, numbers: Array, labels: Readable, fine: Readable) -> Array:
    """Read a block's labels and fine labels, and give each row's entry of `levels`."""
    return entries_of_rows(levels, renumber(read(labels), numbers), read(fine))
