"""Label rows among very many centres by a lookup whose accuracy was measured on the fit's rows."""

from typing import TypedDict

import numpy as np

from swarmcluster.clustering.centres.lookup import (
    ACCURACY,
    MOST_PROBES,
    TUNING_ROWS,
    Lookup,
    batch_rows,
    look_up,
    lookup_of,
    split,
    tuned,
)
from swarmcluster.clustering.core.passes import map_blocks, sample_rows
from swarmcluster.clustering.core.rows import Block, Columns, Rows
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array

_CELLS_A_PROBE = 4  # probing more than one cell in four is no quicker than measuring all


class Shortcut(TypedDict):
    """A stored approximate search for the nearest of very many centres.

    Its lookup's `parts` are left out, since the model holds the centres already.
    """

    lookup: Lookup
    order: Array  # the cluster of each of the lookup's centres
    accuracy: float  # the share of a sample that got their nearest centre


def find_shortcut(rows: Rows, centres: Array, seed: int) -> Shortcut | None:
    """Tune an approximate nearest-centre search on a sample; None if it misses too often."""
    lookup, order = lookup_of(centres, seed)
    (cells,) = lookup["levels"]
    most_probes = min(MOST_PROBES, cells["points"].shape[0] // _CELLS_A_PROBE)
    x = sample_rows(rows, TUNING_ROWS, seed)[0]
    lookup, accuracy = tuned(lookup, x, most_probes)
    if accuracy < ACCURACY:
        return None
    return Shortcut(lookup=lookup | {"parts": []}, order=order, accuracy=accuracy)


def label_by_shortcut(
    rows: Rows, centres: Array, shortcut: Shortcut, workspace: Workspace
) -> Columns:
    """Compute each row's `labels` and `distance` by the approximate nearest-centre search."""
    lookup = shortcut["lookup"]
    order = shortcut["order"]
    lookup = lookup | {"parts": split(centres[order], lookup["levels"][-1])}
    size = batch_rows(rows.width, lookup["probes"])
    return map_blocks(
        "labelling rows", rows, workspace, "outputs", _label, lookup, order, batch_rows=size
    )


def _label(block: Block, lookup: Lookup, order: Array) -> dict[str, Array]:
    """A block's labels and distances from a lookup, whose i-th centre is cluster order[i]."""
    found, squared = look_up(lookup, block.x)
    return {"labels": order[found], "distance": np.sqrt(squared)}
