"""Weighted micro-clusters that stand in for the rows when there are too many for a graph.

They are the centres of a partitioned k-means. Some of its regions are put around the rows that lie
furthest from all others, and every region gets a few dozen micro-clusters however small it is. So a
rare, distinct population has enough nodes to form a component of its own.
"""

import math
from functools import partial
from typing import TypedDict

import numpy as np

from swarmcluster.clustering.ant.graph.votes import VOTERS
from swarmcluster.clustering.centres.cells import farthest_first
from swarmcluster.clustering.centres.kmeans import farthest_rows
from swarmcluster.clustering.centres.lookup import (
    AccuracyTest,
    Level,
    Lookup,
    arrange,
)
from swarmcluster.clustering.centres.partitioned import (
    fit_regions,
    mend,
    quotas,
    region_rows,
)
from swarmcluster.clustering.centres.regions import (
    RegionPlan,
    plan_regions,
    sort_by_region,
)
from swarmcluster.clustering.core.passes import sample_rows
from swarmcluster.clustering.core.rows import Rows, block_rng
from swarmcluster.clustering.core.shuffle import discard_delivered
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.partitions import merge_equal_rows

# With 250√rows, both the micro-clusters and the rows in each grow with the data. The tree, which
# one task grows, then becomes an ever smaller part of the work.
_NODES_A_ROOT = 250
_MOST_NODES = 4_000_000  # their tree and their outputs leave room in a worker of 1 GB
_FEWEST_ROWS = 4  # for each micro-cluster
_FEWEST_NODES = 32  # for each region
_TRIAL_ROWS = 256
_REMOTE_SHARE = 4  # one further region for every four
REMOTE_ROWS = 4096  # the remotest rows, among which those regions are placed
_MOST_REGIONS_BY_NODES = 32
_SEEDING_ROWS = 8
CELL_NODES = 128
# In many dimensions a row's nearest micro-clusters often lie outside its own cell.
_PROBES = 4
_REACH = 2.0
_SEEDS = "ant.seeds"


class Microclusters(TypedDict):
    """The micro-clusters' centres and weights, and how a row is labelled by the nearest."""

    lookup: Lookup
    weights: list[Piece]  # for each of the lookup's parts
    voters: int  # how many of a row's nearest micro-clusters vote on its label


def micro_count(n_rows: int, most: int) -> int:
    """The number of micro-clusters: 250√rows, but at most rows / 4, `most` and 4 million."""
    by_rows = min(_NODES_A_ROOT * math.isqrt(n_rows), n_rows // _FEWEST_ROWS)
    return max(min(by_rows, most, _MOST_NODES), 1)


def fit_microclusters(rows: Rows, count: int, workspace: Workspace, seed: int) -> Microclusters:
    """Summarise all rows as up to `count` weighted centres, by k-means region by region."""
    regions = sort_by_region(rows, _plan(rows, count, seed), workspace, seed)
    fewest = min(_FEWEST_NODES, count // len(regions.counts))
    # The upper limit keeps a region of a few outliers from getting enough nodes to form a cluster.
    counts = quotas(regions.counts, fewest, regions.counts / 2, count)
    seeded = fit_regions(regions, partial(_seed, workspace, seed), counts, _SEEDING_ROWS, seed)
    lookup = _joined(regions.middles, seeded, workspace)
    # A row that misses its nearest micro-cluster takes one of its own cells. Their means then lean
    # towards the cells' middles, so they are followed only as far as the search can be trusted.
    x = sample_rows(rows, _TRIAL_ROWS, seed)[0]
    trying = task(AccuracyTest.of(x, lookup).accuracy, lookup)
    (accuracy,) = run_tasks("measuring accuracy", [trying])
    lookup, weights, _ = mend(regions.rows, lookup, workspace, "ant.micro", accuracy)
    workspace.discard(_SEEDS)
    discard_delivered(regions.inboxes, workspace)
    return Microclusters(
        lookup=lookup,
        weights=weights,
        voters=VOTERS,
    )


def _plan(rows: Rows, n_nodes: int, seed: int) -> RegionPlan:
    """Plan regions small enough for a task each, and a few more around the remotest rows."""
    by_nodes = min(math.isqrt(n_nodes), _MOST_REGIONS_BY_NODES)
    by_rows = min(len(rows) // region_rows(rows.width), n_nodes // _FEWEST_NODES)
    plan = plan_regions(rows, max(by_rows, by_nodes), seed)
    remote = farthest_rows(rows, plan.middles, REMOTE_ROWS)
    extra = farthest_first(remote.x, remote.key, by_nodes // _REMOTE_SHARE, 0)
    return plan._replace(middles=np.concatenate([plan.middles, extra]))


def _seed(
    workspace: Workspace, seed: int, x: Array, w: Array, quota: int, region: int
) -> tuple[Level, Piece]:
    """Draw `quota` distinct rows of a region by weight, as micro-clusters' first centres.

    Returns their cells, and the centres as they are stored, sorted by cell.

    They take no steps within the region. Those would draw them towards its middle, and leave
    valleys between the regions.
    """
    x, w, _ = merge_equal_rows(x, w)
    priorities = block_rng(seed, Stream.MICROCLUSTER_SEEDS, region).exponential(size=len(w)) / w
    seeds = x[np.argsort(priorities, kind="stable")[:quota]]
    cells, order = arrange(seeds, CELL_NODES, seed, region)
    return cells, workspace.write(_SEEDS, region, seeds[order])


def _joined(middles: Array, seeded: list[tuple[Level, Piece]], workspace: Workspace) -> Lookup:
    """Combine each region's cells and centres into one lookup: regions, then cells."""
    by_region, parts = zip(*seeded, strict=True)
    sizes = np.concatenate([np.diff(level["starts"]) for level in by_region])
    points = workspace.write(
        "ant.cells", 0, np.concatenate([one["points"][:] for one in by_region])
    )
    first_cells = np.cumsum([0, *(level["points"].shape[0] for level in by_region)])
    regions = Level(points=middles, starts=first_cells)
    cells = Level(points=points, starts=np.append(0, sizes.cumsum()))
    levels = [regions, cells]
    return Lookup(levels=levels, parts=list(parts), probes=_PROBES, reach=_REACH, doubtful=np.inf)
