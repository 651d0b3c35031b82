"""The ways to choose a sample's rows. Each gives rising positions in each block of the table."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from swarmcluster.clustering.ant.estimator import AntClustering
from swarmcluster.clustering.core.passes import map_blocks, reduce_blocks
from swarmcluster.clustering.core.rows import Block, Readable, read
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import in_this_thread
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.preparation.vectors import output_blocks
from swarmcluster.flows.results.curation.drawing import count_strata, draw, share_out
from swarmcluster.flows.results.curation.pool import Pool
from swarmcluster.flows.results.curation.spreading import Pilot, draw_pilot, spread

_GROUPED_ROWS = 2**13  # of the pilot, among which natural groups are sought
_FEWEST_GROUPED = 100
_BINS = 2**20  # of distance, for all clusters together
_FEWEST_BINS = 8  # of one cluster


def balanced(pool: Pool, n: int) -> list[Array]:
    """Give each cluster an equal share, divide that among its leaves, and spread it over each.

    A cluster that holds several natural groups gets a share for each. Noise gets one share, but no
    more than a random sample would give it.
    """
    pilot, sizes = draw_pilot(pool), pool.cluster_sizes
    weights = np.where(sizes > 0, _natural_groups(pool, pilot).clip(min=1), 0)
    weights[0] = min(1, weights[1:].sum() * sizes[0] / max(sizes[1:].sum(), 1))
    order = _by_turns(pool)
    of_clusters = np.zeros_like(sizes)
    of_clusters[order] = share_out(n, sizes[order], weights[order])
    leaves = np.lexsort((-pool.sizes, pool.clusters))
    bounds = np.searchsorted(pool.clusters[leaves], np.arange(len(sizes) + 1))
    quotas = np.zeros_like(pool.sizes)
    for cluster in np.flatnonzero(of_clusters):
        own = leaves[bounds[cluster] : bounds[cluster + 1]]
        quotas[own] = share_out(of_clusters[cluster], pool.sizes[own], np.ones(len(own)))
    return spread(pool, pilot, quotas)


def _natural_groups(pool: Pool, pilot: Pilot) -> Array:
    """How many of the groups that the ant method finds lie mostly in each cluster.

    With equal shares alone, a run of two small topics and one of all others would lose the others.
    """
    counts = np.zeros(len(pool.cluster_sizes))
    if len(pilot.x) < _FEWEST_GROUPED:
        return counts
    at = pool.rng(Stream.SAMPLE_GROUPS).permutation(len(pilot.x))[:_GROUPED_ROWS]
    metric = "cosine" if pool.run.space["metric"] == "cosine" else "euclidean"
    ant = AntClustering(metric=metric, random_state=pool.run.job.seed)
    with warnings.catch_warnings(action="ignore"):  # they are advice on fitting the user's data
        groups = in_this_thread(ant.fit, pilot.x[at]).labels_
    clusters = pool.clusters[pilot.leaves[at]]
    for group in np.unique(groups[groups >= 0]):
        counts[np.bincount(clusters[groups == group]).argmax()] += 1
    return counts


def _by_turns(pool: Pool) -> Array:
    """The clusters at random, but with the families taking turns, for when rows are too few."""
    families = np.zeros_like(pool.cluster_sizes)
    families[pool.clusters] = pool.families
    chance = pool.rng(Stream.SAMPLE_QUOTAS).random(len(families))
    order = np.lexsort((chance, pool.cluster_sizes == 0, families))
    turns = np.arange(len(order)) - np.searchsorted(families[order], families[order])
    return np.asarray(order[np.lexsort((chance[order], turns, order == 0))])


def typical(pool: Pool, n: int) -> list[Array]:
    """Give each cluster its share of the run's weight, and take its rows of least `distance`.

    Distances are compared in fine bins, so that no cluster's need be sorted. Noise comes last.
    """
    sizes, scores = pool.cluster_sizes, pool.run.scores
    weights = np.zeros(len(sizes))
    weights[scores["numbers"] + 1] = scores["sizes" if scores["weights"] is None else "weights"]
    order = np.argsort(-weights, kind="stable")
    quotas = np.zeros_like(sizes)
    quotas[order] = share_out(n, sizes[order], weights[order])

    rows = pool.rows(distance=output_blocks(pool.run._parts, "distance"))
    means = reduce_blocks("adding distances", rows, _distances, pool.clusters) / sizes.clip(min=1)
    n_bins = max(_BINS // len(sizes), _FEWEST_BINS)
    given = pool.workspace, "bins", _bins, pool.clusters, means, n_bins
    strata = map_blocks("ranking rows", rows, *given)["stratum"]
    counts = count_strata(strata, len(sizes) * n_bins).reshape(-1, n_bins)
    taken = (quotas[:, None] - (counts.cumsum(axis=1) - counts)).clip(0, counts)
    return draw(strata, counts.ravel(), taken.ravel(), pool.rng(Stream.SAMPLE_DRAW))


def _distances(block: Block, clusters: Array) -> Array:
    """The sum of a block's distances in each cluster."""
    leaves, distances = block.columns["leaves"], block.columns["distance"]
    is_counted = (leaves >= 0) & np.isfinite(distances)
    return np.bincount(clusters[leaves[is_counted]], distances[is_counted], clusters.max() + 1)


def _bins(block: Block, clusters: Array, means: Array, n_bins: int) -> dict[str, Array]:
    """Each row's stratum: its cluster's bin for distance / (distance + the cluster's mean)."""
    leaves = block.columns["leaves"]
    own = clusters[leaves]
    mean = np.where(means > 0, means, 1)[own]
    bins = (n_bins * (1 - mean / (block.columns["distance"] + mean))).clip(0, n_bins - 1)
    return {"stratum": np.where(leaves >= 0, own * n_bins + bins, -1).astype(np.int32)}


def diverse(pool: Pool, n: int) -> list[Array]:
    """Spread the rows over the space that all rows fill, whatever their clusters."""
    pilot = draw_pilot(pool)
    leaves = [partial(_as_one_leaf, block) for block in pool.leaves]
    whole = replace(pool, leaves=leaves, clusters=pool.clusters[:1], families=pool.families[:1])
    return spread(whole, pilot._replace(leaves=np.zeros_like(pilot.leaves)), np.array([n]))


def _as_one_leaf(leaves: Readable) -> Array:
    """A block's leaves, with 0 for every row that may be drawn."""
    return np.asarray(np.minimum(read(leaves), 0))


STRATEGIES: dict[str, Callable[[Pool, int], list[Array]]] = {
    "balanced": balanced,
    "typical": typical,
    "diverse": diverse,
}
SHUNS_OUTLIERS = {"diverse"}
"""These would otherwise favour outliers, and get them only if there are too few other rows."""
