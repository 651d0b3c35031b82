"""Sample the rows that become a map's nodes, if they are too many to be nodes themselves."""

from collections.abc import Iterator

import numpy as np

from swarmcluster.clustering.core.inputs import NOISE
from swarmcluster.clustering.core.passes import block_groups, reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array

_OF_EACH_CLUSTER = 32  # twice a node's arcs, so that a rare cluster can be an island


def sample_nodes(rows: Rows, count: int, n_labels: int, workspace: Workspace, seed: int) -> Rows:
    """Draw about `count` rows evenly, but some of each cluster if the rows have `labels`.

    Any `anchors` of the rows stay with them.
    """
    chances = np.array([count / len(rows)])
    if "labels" in rows.sources:
        labelled = Rows.without_features(rows.sizes, labels=rows.sources["labels"])
        sizes = reduce_blocks("counting rows", labelled, _count, n_labels)
        each = min(_OF_EACH_CLUSTER, count / 2 / np.count_nonzero(sizes))
        least = np.minimum(sizes, each)
        shared = (count - least.sum()) * (sizes - least) / (sizes - least).sum()
        chances = (least + shared) / sizes.clip(min=1)
    tasks = rows.tasks(_draw, block_groups(len(rows.sizes)), chances, workspace, seed)
    drawn = [one for one in run_tasks("sampling rows", tasks) if one]
    columns = {name: [one[name] for one in drawn] for name in drawn[0]}
    return Rows.of(columns.pop("x")).attach(**columns)


def _count(block: Block, n_labels: int) -> Array:
    """Count a block's noise, and its rows by label."""
    return np.bincount(block.columns["labels"] - NOISE, minlength=n_labels - NOISE)


def _draw(
    blocks: Iterator[Block], chances: Array, workspace: Workspace, seed: int
) -> dict[str, Piece]:
    """Draw from one task's blocks, and store what is drawn as one block. Empty if nothing is."""
    drawn: dict[str, list[Array]] = {}
    for block in blocks:
        columns = {"x": block.x} | block.columns
        chance = chances[columns.pop("labels", NOISE) - NOISE]
        is_drawn = block_rng(seed, Stream.MAP_NODES, block.number).random(len(block.w)) < chance
        for name, values in columns.items():
            drawn.setdefault(name, []).append(values[is_drawn])
    joined = {name: np.concatenate(parts) for name, parts in drawn.items()}
    if not len(joined["x"]):
        return {}
    return {key: workspace.write(f"nodes.{key}", block.number, one) for key, one in joined.items()}
