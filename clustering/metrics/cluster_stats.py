"""The one pass over the features: each cluster's moments, its outermost rows, and a sample."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import murmurhash3_32

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.counts import Counts, noise_last
from swarmcluster.clustering.metrics.moments import Moments, moments

# Every cluster gets the same share of the sample, so that small ones are known as well as large.
# Rows are drawn independently: expecting 24, a cluster gets fewer than two once in a billion.
_SAMPLE_ROWS, _FEWEST_EACH, _MOST_EACH = 20_000, 24, 1000
_VERY_MANY, _EACH_OF_VERY_MANY = 10_000, 12  # of those, one cluster in 10,000 gets fewer than two
_MOST_OUTERMOST = 32
_HASHED_WIDTH = 512  # a distance is then off by about 1 / √(2 · 512), or 3%
_SAMPLE_STREAM = 0


class Sample(NamedTuple):
    """Rows of every cluster, grouped by cluster with noise last, in random order within each."""

    x: Array
    labels: Array  # noise is k
    positions: Array
    w: Array  # the rows' own weights
    sampling_weights: Array  # w over the chance of being drawn: the weight to use in estimates
    order: Array  # uniform random numbers, rising within each cluster

    def take(self, which: Array | slice) -> "Sample":
        return Sample(*(values[which] for values in self))

    def bounds(self, k: int) -> Array:
        """Cluster c is rows bounds[c] to bounds[c + 1], and noise follows as c = k."""
        return np.searchsorted(self.labels, np.arange(k + 2))

    def ranks(self) -> Array:
        """Each row's place within its cluster."""
        return rank_within(self.labels)


class Outermost(NamedTuple):
    """Rows that lie far from their cluster's mean. A sample would miss them."""

    x: Array
    labels: Array
    squared: Array


class ClusterStats(NamedTuple):
    """The k clusters' exact weighted moments, their outermost rows, and each block's sample."""

    moments: Moments
    outermost: Outermost
    drawn: list[Sample]


def sampled_of_each(k: int) -> int:
    """About how many rows the sample takes of each of k clusters."""
    fewest = _EACH_OF_VERY_MANY if k > _VERY_MANY else _FEWEST_EACH
    return min(max(_SAMPLE_ROWS // max(k, 1), fewest), _MOST_EACH)


def cluster_stats(rows: Rows, counts: Counts, seed: int) -> tuple[ClusterStats, Sample]:
    """The statistics and the joined sample, in one pass over rows with `labels` attached."""
    each = sampled_of_each(int(np.count_nonzero(counts.sizes)))
    found = reduce_blocks("measuring clusters", rows, _stats, counts, each, seed, combine=_merge)
    sample = Sample(*map(np.concatenate, zip(*found.drawn, strict=True)))
    found.drawn.clear()
    return found, sample.take(np.lexsort((sample.order, sample.labels)))


def _stats(block: Block, counts: Counts, each: int, seed: int) -> ClusterStats:
    k, block = len(counts.sizes) - 1, _dense(block)
    labels = noise_last(block.columns["labels"], k)
    found, gaps = moments(block.x, block.w, block.columns["labels"], k)
    squared = np.einsum("ij->i", gaps) * (block.w > 0)
    top = np.zeros(k + 1, squared.dtype)
    np.maximum.at(top, labels, squared)
    far = np.flatnonzero((squared == top[labels]) & (squared > 0) & (labels < k))
    outermost = _keep_outermost(Outermost(block.x[far], labels[far], squared[far]), k)
    return ClusterStats(found, outermost, [_draw(block, labels, counts, each, seed)])


def _dense(block: Block) -> Block:
    """The block as dense rows. Wide sparse ones are hashed, which roughly keeps their distances."""
    if not scipy.sparse.issparse(block.x):
        return block
    x = block.x.tocsr()
    if x.shape[1] > _HASHED_WIDTH:
        mixed = murmurhash3_32(x.indices.astype(np.int32))
        entries = (x.data * np.where(mixed < 0, -1, 1), mixed % _HASHED_WIDTH, x.indptr)
        x = scipy.sparse.csr_array(entries, shape=(x.shape[0], _HASHED_WIDTH))
    return block._replace(x=x.astype(np.float32).toarray())


def _draw(block: Block, labels: Array, counts: Counts, each: int, seed: int) -> Sample:
    """About `each` rows a cluster, or all that it has. Heavy rows are likelier, and count less."""
    by_weight = each * safe_divide(block.w, counts.mass[labels])
    chance = np.maximum(by_weight, (each / counts.sizes.clip(1))[labels]).clip(max=1)
    uniform = block_rng(seed, _SAMPLE_STREAM, block.number).random(len(labels))
    at = np.flatnonzero(uniform < chance)
    w, chance = block.w[at], chance[at]
    return Sample(block.x[at], labels[at], block.start + at, w, w / chance, uniform[at] / chance)


def _merge(a: ClusterStats, b: ClusterStats) -> ClusterStats:
    both = Outermost(*map(np.concatenate, zip(a.outermost, b.outermost, strict=True)))
    outermost = _keep_outermost(both, len(a.moments.mass))
    return ClusterStats(a.moments + b.moments, outermost, a.drawn + b.drawn)


def _keep_outermost(rows: Outermost, k: int) -> Outermost:
    order = np.lexsort((-rows.squared, rows.labels))
    kept = order[rank_within(rows.labels[order]) < np.clip(_SAMPLE_ROWS // k, 2, _MOST_OUTERMOST)]
    return Outermost(*(values[kept] for values in rows))


def rank_within(labels: Array) -> Array:
    """0, 1, 2, … along each run of sorted labels."""
    return np.arange(len(labels)) - np.searchsorted(labels, labels)
