"""Weighted micro-clusters that stand in for the rows when there are too many for a graph.

Space is first divided into regions, some of them put around the rows that lie furthest from all
others. Every region then gets the same number of micro-clusters, whatever it weighs. So a rare,
distinct population has enough nodes to form a component of its own.
"""

from typing import TypedDict

import numpy as np

from swarmcluster.clustering.ant.microcluster_kernels import nearest_within
from swarmcluster.clustering.core.coreset import coreset
from swarmcluster.clustering.core.distance_kernels import nearest
from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.kmeans import farthest_rows, kmeans
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.neighbors.index import farthest_first
from swarmcluster.clustering.neighbors.layout_kernels import group

_REGIONS, _REMOTE_REGIONS, _REMOTE_ROWS = 256, 64, 4096
_PER_REGION = 64  # twice a node's neighbours, so that a region's arcs can stay inside it
MOST_NODES = (_REGIONS + _REMOTE_REGIONS) * _PER_REGION
_ROWS_A_CENTRE, _SAMPLE_VALUES = 16, 2**24  # to fit centres on, as far as this many values allow
_TASKS = 16


class Microclusters(TypedDict):
    """Centres are stored region by region."""

    regions: Array  # (regions, d)
    starts: Array  # (regions + 1,)
    centres: Array  # (nodes, d)
    weights: Array  # (nodes,)


def assign(x: Array, micro: Microclusters) -> tuple[Array, Array]:
    """Each row's nearest micro-cluster in its region, and the squared distance to it."""
    order, places, starts = group(nearest(x, micro["regions"])[0], len(micro["regions"]))
    nodes, squared = nearest_within(
        x.take(order, axis=0), starts, micro["centres"], micro["starts"]
    )
    return nodes.take(places), squared.take(places)


def summarise(rows: Rows, seed: int) -> Microclusters:
    """Fit the micro-clusters in five passes."""
    regions = _find_regions(rows, seed)
    counts = reduce_blocks("counting regions", rows, _count, regions)
    wanted = np.clip(_SAMPLE_VALUES / (len(regions) * rows.width * _PER_REGION), 2, _ROWS_A_CENTRE)
    chances = wanted * _PER_REGION / np.maximum(counts, 1)
    drawn = reduce_blocks("sampling regions", rows, _draw, regions, chances, seed)
    x, homes = map(np.concatenate, zip(*drawn, strict=True))
    del drawn

    used = np.unique(homes)
    tasks = [
        task(_fit_regions, [x[homes == region] for region in batch], seed, number)
        for number, batch in enumerate(np.array_split(used, min(_TASKS, len(used))))
    ]
    fitted = [centres for batch in run_tasks("fitting micro-clusters", tasks) for centres in batch]
    micro = Microclusters(
        regions=regions[used],
        starts=np.cumsum([0] + [len(centres) for centres in fitted]),
        centres=np.concatenate(fitted),
        weights=np.empty(0),
    )
    micro["weights"] = reduce_blocks("weighing micro-clusters", rows, _weigh, micro)
    return micro


def _find_regions(rows: Rows, seed: int) -> Array:
    x, w = coreset(rows, _REGIONS, 64 * _REGIONS, seed)
    regions = kmeans(x, w, _REGIONS, block_rng(seed, 4), max_iter=5).centres
    remote = farthest_rows(rows, regions, _REMOTE_ROWS)
    return np.concatenate([regions, farthest_first(remote.x, remote.key, _REMOTE_REGIONS, 0)])


def _count(block: Block, regions: Array) -> Array:
    return np.bincount(nearest(block.x, regions)[0], minlength=len(regions))


def _draw(block: Block, regions: Array, chances: Array, seed: int) -> list[tuple[Array, Array]]:
    homes = nearest(block.x, regions)[0]
    drawn = block_rng(seed, 5, block.number).random(len(homes)) < chances[homes]
    return [(block.x[drawn], homes[drawn])]


def _fit_regions(samples: list[Array], seed: int, number: int) -> list[Array]:
    rng = block_rng(seed, 6, number)
    # A region that holds only a few stray rows is not made to look like a crowd.
    counts = [int(np.clip(len(x) // 2, 1, _PER_REGION)) for x in samples]
    return [
        kmeans(x, np.ones(len(x)), count, rng, max_iter=5).centres
        for x, count in zip(samples, counts, strict=True)
    ]


def _weigh(block: Block, micro: Microclusters) -> Array:
    return np.bincount(assign(block.x, micro)[0], block.w, len(micro["centres"]))
