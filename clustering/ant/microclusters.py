"""Weighted micro-clusters that stand in for the rows when there are too many for a graph.

Space is first divided into regions, some of them put around the rows that lie furthest from all
others. Half of the micro-clusters go to the regions by their rows, and half in equal parts. So a
rare, distinct population has enough nodes to form a component of its own.
"""

import bisect
import math
from typing import TypedDict

import numpy as np

from swarmcluster.clustering.ant.cut import VOTERS
from swarmcluster.clustering.ant.microcluster_kernels import (
    nearest_few,
    nearest_within,
    weighted_vote,
)
from swarmcluster.clustering.centres.coreset import coreset
from swarmcluster.clustering.centres.kmeans import (
    as_centres,
    farthest_rows,
    kmeans,
    totals_over_rows,
)
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.index import farthest_first

MOST_NODES = 2**15
_REMOTE_SHARE, _REMOTE_ROWS = 4, 4096  # one further region for every four, among the remotest rows
# Centres are fitted to up to 8 rows each, and never fewer than 2, as far as this many values allow.
_MOST_ROWS, _FEWEST_ROWS, _SAMPLE_VALUES = 8, 2, 2**24
# In many dimensions a row's nearest micro-clusters often lie outside its own region.
_SEARCHED_REGIONS = 4


class Microclusters(TypedDict):
    """Region r has the micro-clusters from starts[r] to starts[r + 1]."""

    regions: Array  # (regions, d)
    starts: Array  # (regions + 1,)
    centres: Array  # (nodes, d)
    weights: Array  # (nodes,)
    voters: int  # how many of a row's nearest micro-clusters vote on its label


def label(x: Array, micro: Microclusters, labels: Array) -> tuple[Array, Array, Array]:
    """Each row's label, by a vote of the nearest micro-clusters, which have `labels`.

    Also returns the nearest micro-cluster in the row's own region, and the squared distance to it.
    """
    searched = min(_SEARCHED_REGIONS, len(micro["regions"]))
    regions = nearest_few(x, micro["regions"], searched)[0]
    nodes, squared = _assign(x, np.ascontiguousarray(regions[:, 0]), micro)
    found, starts = labels[nodes], micro["starts"][:-1]
    # Most rows lie among regions that are all of one cluster, and need no vote.
    low, high = np.minimum.reduceat(labels, starts), np.maximum.reduceat(labels, starts)
    mixed = np.flatnonzero(((low[regions] != found[:, None]) | (low != high)[regions]).any(axis=1))
    if len(mixed) and (count := micro["voters"]) > 1:
        voters, to_voters = _nearest_in_regions(x[mixed], regions[mixed], micro, count)
        found[mixed] = weighted_vote(labels[voters], to_voters)
    return found, nodes, squared


def _nearest_in_regions(
    x: Array, regions: Array, micro: Microclusters, count: int
) -> tuple[Array, Array]:
    """Each row's `count` nearest micro-clusters in its `regions` (n, m), with squared distances."""
    order, _, bounds = group(regions.ravel(), len(micro["regions"]))
    nodes, squared = np.empty((len(order), count), np.int32), np.empty((len(order), count), "f4")
    for region in np.flatnonzero(np.diff(bounds)):
        pairs, (first, stop) = order[slice(*bounds[region:][:2])], micro["starts"][region:][:2]
        rows = x[pairs // regions.shape[1]]
        within, squared[pairs] = nearest_few(rows, micro["centres"][first:stop], count)
        nodes[pairs] = first + within
    nodes, squared = nodes.reshape(len(x), -1), squared.reshape(len(x), -1)
    best = np.argsort(squared, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(nodes, best, 1), np.take_along_axis(squared, best, 1)


def _assign(x: Array, regions: Array, micro: Microclusters) -> tuple[Array, Array]:
    """Each row's nearest micro-cluster in its region, and the squared distance to it."""
    order, places, starts = group(regions, len(micro["regions"]))
    nodes, squared = nearest_within(
        x.take(order, axis=0), starts, micro["centres"], micro["starts"]
    )
    return nodes.take(places), squared.take(places)


def fit_microclusters(rows: Rows, most: int, seed: int) -> Microclusters:
    """Fit up to `most` micro-clusters in five passes."""
    sample = max(_SAMPLE_VALUES // rows.width, _REMOTE_ROWS)
    most = min(most, MOST_NODES, sample // _FEWEST_ROWS)
    regions = _find_regions(rows, math.isqrt(most), seed)
    counts = reduce_blocks("counting regions", rows, _count, regions)
    quotas = _quotas(counts, most)
    rates = min(sample / most, _MOST_ROWS) * quotas / np.maximum(counts, 1)
    drawn = reduce_blocks("sampling regions", rows, _draw, regions, rates, seed)
    x, region_of = map(np.concatenate, zip(*drawn, strict=True))
    del drawn

    order = np.lexsort((block_rng(seed, 6).random(len(x)), region_of))
    ranks = np.arange(len(x)) - np.searchsorted(region_of[order], region_of[order])
    centres = x[order[ranks < quotas[region_of[order]]]]
    # One k-means step, in which all centres compete for all rows. Fitted region by region, they
    # would shrink towards each region's middle, and leave valleys between the regions.
    sums, mass, _ = totals_over_rows("fitting micro-clusters", as_rows(x), centres)
    centres = as_centres(sums[mass > 0] / mass[mass > 0, None])

    used, region_of = np.unique(nearest(centres, regions)[0], return_inverse=True)
    order, _, starts = group(region_of.astype(np.int32), len(used))
    micro = Microclusters(
        regions=regions[used],
        starts=starts,
        centres=centres[order],
        weights=np.empty(0),
        voters=VOTERS,
    )
    micro["weights"] = reduce_blocks("weighing micro-clusters", rows, _weigh, micro)
    return micro


def _find_regions(rows: Rows, count: int, seed: int) -> Array:
    x, w = coreset(rows, count, 64 * count, seed)
    regions = kmeans(x, w, count, block_rng(seed, 4), max_iter=5).centres
    remote = farthest_rows(rows, regions, _REMOTE_ROWS)
    extra = farthest_first(remote.x, remote.key, count // _REMOTE_SHARE, 0)
    return np.concatenate([regions, extra])


def _quotas(counts: Array, most: int) -> Array:
    """How many micro-clusters each region of `counts` rows gets, `most` or a few less in all."""
    shares = counts / counts.sum() + 1 / len(counts)

    def at(scale: float) -> Array:
        # The cap keeps a region of a few outliers from getting enough nodes to form a cluster.
        return np.maximum(np.minimum(scale * shares, counts / _FEWEST_ROWS), 1).astype(int)  # type: ignore[no-any-return]

    return at(bisect.bisect(range(4 * most), most, key=lambda scale: at(scale).sum()) - 1)


def _count(block: Block, regions: Array) -> Array:
    return np.bincount(nearest(block.x, regions)[0], minlength=len(regions))


def _draw(block: Block, regions: Array, rates: Array, seed: int) -> list[tuple[Array, Array]]:
    region_of = nearest(block.x, regions)[0]
    drawn = block_rng(seed, 5, block.number).random(len(region_of)) < rates[region_of]
    return [(block.x[drawn], region_of[drawn])]


def _weigh(block: Block, micro: Microclusters) -> Array:
    nodes = _assign(block.x, nearest(block.x, micro["regions"])[0], micro)[0]
    return np.bincount(nodes, block.w, len(micro["centres"]))
