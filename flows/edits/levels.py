"""Keep the coarse and the fine clusters nested around clusters that are merged or split."""

import numpy as np

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Columns, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import renumber
from swarmcluster.flows.record.declared import Levels, Merge, Split
from swarmcluster.flows.record.levels import entries_at, entries_of_rows, in_order
from swarmcluster.flows.record.outputs import COARSE, FINE


def after_edit(levels: Levels, edit: Merge | Split) -> Levels:
    """The levels after one edit. The parts of a fine cluster share its number for now."""
    if "merged" in edit:
        return _merged(levels, edit["merged"])
    return _split(levels, edit["cluster"], edit["numbers"])


def _merged(levels: Levels, clusters: list[int]) -> Levels:
    """Put the fine clusters of several clusters in the lowest of them, and in its family."""
    inside = np.isin(levels["clusters"], clusters)
    coarse = levels["numbers"][COARSE]
    merged = Levels(
        clusters=np.where(inside, min(clusters), levels["clusters"]),
        fine_labels=levels["fine_labels"],
        numbers=levels["numbers"] | {COARSE: np.where(inside, coarse[inside.argmax()], coarse)},
    )
    return in_order(merged)


def _split(levels: Levels, cluster: int, parts: Array) -> Levels:
    """Repeat a cluster's entries for each of its parts, since a new row may fall in any pair."""
    inside = np.flatnonzero(levels["clusters"] == cluster)
    others = np.flatnonzero(levels["clusters"] != cluster)
    split = entries_at(levels, np.append(others, np.tile(inside, len(parts))))
    split["clusters"][len(others) :] = np.repeat(parts, len(inside))
    return in_order(split)


def with_distinct_numbers(
    levels: Levels, rows: Rows, outputs: Columns, numbers: Array, next_number: int
) -> Levels:
    """Leave a divided fine cluster's number to its largest part, and give the others new ones.

    `outputs` are those of the rows after all edits, and `numbers` those of their labels.
    """
    fine = levels["numbers"][FINE].copy()
    if len(np.unique(fine)) == len(fine):
        return levels
    labelled = Rows.without_features(rows.sizes, labels=outputs["labels"], fine=outputs[FINE])
    sizes = reduce_blocks("counting fine clusters", labelled, _count, levels, numbers)
    by_size = np.argsort(-sizes, kind="stable")
    lesser = np.delete(by_size, np.unique(fine[by_size], return_index=True)[1])
    fine[lesser] = next_number + np.arange(len(lesser))
    return levels | {"numbers": levels["numbers"] | {FINE: fine}}


def _count(block: Block, levels: Levels, numbers: Array) -> Array:
    """Count a block's rows in each entry of the table."""
    clusters = renumber(block.columns["labels"], numbers)
    entries = entries_of_rows(levels, clusters, block.columns["fine"])
    return np.bincount(entries[entries >= 0], minlength=len(levels["clusters"]))
