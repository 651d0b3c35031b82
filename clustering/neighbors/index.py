"""The index: rows stored partition by partition and, within each, in cells of a few hundred."""

from typing import Any, TypedDict

import numpy as np

from swarmcluster.clustering.core.rows import Rows, block_rng
from swarmcluster.clustering.core.shuffle import Inbox
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.grouping import group, sums_by_label
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.partitions import (
    Routes,
    Tree,
    discard_shuffle,
    merge_equal_rows,
    plant_tree,
    shuffle,
)

# A cell is the unit that a search takes or skips. Smaller ones fit a neighbourhood more closely,
# but fill the distance kernel's tiles less well.
CELL_ROWS = 256
# Smaller cells are dissolved, so that a row's own cell already bounds its search. Larger ones,
# which only equal rows make, are chopped, so that the search can skip most of them.
_SMALLEST_CELL, _LARGEST_CELL = 32, 8 * CELL_ROWS
# A row is remote at twice the distance from its centre that nine in ten rows stay within.
_REMOTE, _REMOTE_ROWS, REMOTE_CELLS = 4.0, 1024, 32
_TRAINING_ROWS, _TRAINING_STEPS = 64, 5  # for each cell; more gave no faster search


class Index(TypedDict):
    """A *node* is a stored row. Nodes and cells are numbered through all partitions in order."""

    tree: Tree
    routes: Routes
    points: list[Piece]  # for each partition: (nodes, d)
    weights: list[Piece]  # for each partition, if equal rows were merged
    row_numbers: list[Piece]  # for each partition, if they were not
    centres: Piece  # (cells, d)
    radii: Array  # (cells,): no node lies further from its cell's centre
    cell_starts: Array  # (cells + 1,): each cell's first node
    first_cells: Array  # (partitions + 1,)


def node_starts(index: Index) -> Array:
    """Each partition's first node, and the number of nodes."""
    return np.asarray(index["cell_starts"][index["first_cells"]])


def build_index(rows: Rows, workspace: Workspace, seed: int, *, distinct: bool) -> Index:
    """Store the rows by cell. If `distinct`, equal rows become one node, their weights summed."""
    tree = plant_tree(rows, seed, distinct=distinct)
    routes, arrivals = shuffle(rows, tree, workspace, "index", distinct=distinct)
    tasks = [task(_store_cells, share, workspace, p, seed) for p, share in enumerate(arrivals)]
    parts = run_tasks("forming cells", tasks)
    discard_shuffle(workspace, "index")

    def joined(key: str) -> Array:
        return np.concatenate([part[key] for part in parts])

    routes["nodes"] = [part["nodes"] for part in parts]
    return Index(
        tree=tree,
        routes=routes,
        points=[part["x"] for part in parts],
        weights=[part["w"] for part in parts if distinct],
        row_numbers=[part["row"] for part in parts if not distinct],
        centres=workspace.write("index.centres", 0, joined("centres")),
        radii=joined("radii"),
        cell_starts=np.append(0, joined("sizes").cumsum()),
        first_cells=np.cumsum([0] + [len(part["sizes"]) for part in parts]),
    )


def _store_cells(share: Inbox, workspace: Workspace, partition: int, seed: int) -> dict[str, Any]:
    x = share.read("x")
    if "w" in share.columns:
        x, w, sets = merge_equal_rows(x, share.read("w"))
        columns = {"x": x, "w": w}
    else:
        columns, sets = {"x": x, "row": share.read("row")}, np.arange(len(x))

    centres, cells, squared = _form_cells(x, block_rng(seed, 1, partition))
    order, places, starts = group(cells, len(centres))
    chopped = np.unique(np.append(starts, _chop_points(starts)))
    radii = np.sqrt(np.maximum.reduceat(squared.take(order), chopped[:-1]))
    stored = {key: values.take(order, axis=0) for key, values in columns.items()}
    stored["nodes"] = places.take(sets)
    return {k: workspace.write(f"index.{k}", partition, v) for k, v in stored.items()} | {
        "centres": centres[cells[order[chopped[:-1]]]],
        "radii": radii * np.float32(1 + 1e-5),  # rounding must not hide a neighbour
        "sizes": np.diff(chopped),
    }


def _form_cells(x: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Centres from a few k-means steps on a sample; each row's nearest, and its squared distance.

    Starts are drawn uniformly, not by distance, because cells should hold equal numbers of rows.
    """
    count = max(1, len(x) // CELL_ROWS)
    sample = x.take(rng.choice(len(x), min(len(x), _TRAINING_ROWS * count), replace=False), axis=0)
    centres, ones = sample[:count].copy(), np.ones(len(sample))
    for _ in range(_TRAINING_STEPS):
        sums, mass = sums_by_label(sample, ones, nearest(sample, centres)[0], len(centres))
        centres = (sums[mass > 0] / mass[mass > 0, None]).astype(np.float32)

    cells, squared = nearest(x, centres)
    centres, cells, squared = _dissolve(x, centres, cells, squared, min(_SMALLEST_CELL, len(x)))

    # A search finds rows through their centre, so a rare, remote group needs one of its own.
    far = np.flatnonzero(squared > (bar := _REMOTE * np.quantile(squared[::8], 0.9)))
    if len(far):
        far = far[np.argsort(-squared[far], kind="stable")[:_REMOTE_ROWS]]
        extra = farthest_first(x[far], squared[far], REMOTE_CELLS, bar)
        closest, to_extra = nearest(x, extra)
        moved = np.flatnonzero(to_extra < squared)
        cells[moved], squared[moved] = len(centres) + closest[moved], to_extra[moved]
        centres = np.concatenate([centres, extra])
    return _dissolve(x, centres, cells, squared, 1)


def _dissolve(
    x: Array, centres: Array, cells: Array, squared: Array, smallest: int
) -> tuple[Array, Array, Array]:
    kept = np.bincount(cells, minlength=len(centres)) >= smallest
    strays = np.flatnonzero(~kept[cells])
    centres, cells = centres[kept], (np.cumsum(kept, dtype=np.int32) - 1).take(cells)
    cells[strays], squared[strays] = nearest(x[strays], centres)
    return centres, cells, squared


def farthest_first(x: Array, gaps: Array, count: int, bar: float) -> Array:
    """Up to `count` rows, each the furthest from those before it, while that is beyond `bar`.

    `gaps` are the rows' squared distances to what has been chosen already.
    """
    chosen: list[int] = []
    while len(chosen) < count and gaps.max(initial=0) > bar:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, nearest(x, x[chosen[-1:]])[1])
    return x[chosen]


def _chop_points(starts: Array) -> Array:
    large = np.flatnonzero(np.diff(starts) > _LARGEST_CELL)
    points = [np.arange(starts[c], starts[c + 1] - CELL_ROWS, CELL_ROWS) for c in large]
    return np.concatenate([np.empty(0, np.int64), *points])
