"""The one pass over the features: each cluster's moments, its outermost rows, and a sample."""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import murmurhash3_32

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.inputs import NOISE
from swarmcluster.clustering.core.passes import add, reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.counts import Counts, noise_last
from swarmcluster.clustering.metrics.moments import Moments, moments

# Every cluster gets the same share of the sample, so that small ones are known as well as large.
# Rows are drawn independently: expecting 24, a cluster gets fewer than two once in a billion.
_SAMPLE_ROWS = 20_000
_FEWEST_EACH = 24
_MOST_EACH = 1000

_FEWEST_OUTERMOST = 2  # rows of each cluster
_MOST_OUTERMOST = 32
_HASHED_WIDTH = 512  # a distance is then off by about 1 / √(2 · 512), or 3%
_LEFT_OUT = -2  # in place of the label of a cluster that is not measured


class Sample(NamedTuple):
    """Rows of every cluster, grouped by cluster with noise last, in random order within each."""

    x: Array
    labels: Array  # noise is k
    positions: Array
    w: Array  # the rows' own weights
    sampling_weights: Array  # w over the chance of being drawn: the weight to use in estimates
    order: Array  # uniform random numbers, rising within each cluster

    def take(self, which: Array | slice) -> "Sample":
        """The sample of only these rows, given by a mask, positions or a slice."""
        return Sample(*(values[which] for values in self))

    def bounds(self, k: int) -> Array:
        """Where each cluster's rows start: c is bounds[c] to bounds[c + 1], and noise is c = k."""
        return np.searchsorted(self.labels, np.arange(k + 2))

    def ranks(self) -> Array:
        """Each sampled row's position within its cluster, counted from 0."""
        return rank_within(self.labels)


class Outermost(NamedTuple):
    """Rows that lie far from their cluster's mean. A sample would miss them."""

    x: Array
    labels: Array
    squared: Array


class ClusterStats(NamedTuple):
    """Some clusters' exact weighted moments, their outermost rows, and a sample of their rows."""

    moments: Moments
    outermost: Outermost
    drawn: tuple[Gathered, ...]  # the members of a `Sample`


def sampled_of_each(k: int) -> int:
    """About how many rows the sample takes of each of k clusters."""
    return min(max(_SAMPLE_ROWS // max(k, 1), _FEWEST_EACH), _MOST_EACH)


def cluster_stats(
    rows: Rows, counts: Counts, measured: Array, seed: int
) -> tuple[Moments, Outermost, Sample]:
    """Collect the moments, farthest rows and a sample of the clusters labelled `measured`.

    It is one pass over dense rows with `labels` attached. The moments are in the order of
    `measured`.
    """
    k = len(counts.sizes) - 1
    places = np.full(k + 1, _LEFT_OUT, np.int32)
    places[measured] = np.arange(len(measured))
    places[k] = NOISE
    labels = np.append(measured, k)
    own = Counts(*(values[labels] for values in counts))
    each = sampled_of_each(int(np.count_nonzero(own.sizes)))
    n_outermost = min(max(_SAMPLE_ROWS // k, _FEWEST_OUTERMOST), _MOST_OUTERMOST)
    arguments = places, own, each, n_outermost, seed
    merge = partial(_merge, n_outermost)
    summed, outermost, drawn = reduce_blocks(
        "measuring clusters", rows, _stats, *arguments, combine=merge
    )
    sample = Sample(*map(Gathered.whole, drawn))
    del drawn  # before the sample is copied again
    sample = sample._replace(labels=labels[sample.labels])
    outermost = outermost._replace(labels=labels[outermost.labels])
    return summed, outermost, sample.take(np.lexsort((sample.order, sample.labels)))


def _stats(
    block: Block, places: Array, counts: Counts, each: int, n_outermost: int, seed: int
) -> ClusterStats:
    """One block's moments, outermost rows and sample, for the clusters being measured.

    `places` maps a label to its number among those.
    """
    k = len(counts.sizes) - 1
    given = places[block.columns["labels"]]
    kept = np.flatnonzero(given != _LEFT_OUT)
    if len(kept) < len(given):
        block = block._replace(x=block.x[kept], w=block.w[kept])
        given = given[kept]
    labels = noise_last(given, k)
    found, gaps = moments(block.x, block.w, given, k)
    squared = np.einsum("ij->i", gaps) * (block.w > 0)
    top = np.zeros(k + 1, squared.dtype)
    np.maximum.at(top, labels, squared)
    far = np.flatnonzero((squared == top[labels]) & (squared > 0) & (labels < k))
    outermost = _keep_outermost(Outermost(block.x[far], labels[far], squared[far]), n_outermost)
    drawn = _draw(block, labels, block.start + kept, counts, each, seed)
    return ClusterStats(found, outermost, tuple(map(Gathered.of, drawn)))


def dense_block(block: Block) -> Block:
    """The block as dense rows. Wide sparse ones are hashed, which roughly keeps their distances."""
    if not scipy.sparse.issparse(block.x):
        return block
    x = block.x.tocsr()
    if x.shape[1] > _HASHED_WIDTH:
        mixed = murmurhash3_32(x.indices.astype(np.int32))
        entries = (x.data * np.where(mixed < 0, -1, 1), mixed % _HASHED_WIDTH, x.indptr)
        x = scipy.sparse.csr_array(entries, shape=(x.shape[0], _HASHED_WIDTH))
    return block._replace(x=x.astype(np.float32).toarray())


def _draw(
    block: Block, labels: Array, positions: Array, counts: Counts, each: int, seed: int
) -> Sample:
    """Sample a block's rows so that all blocks together give about `each` for every cluster.

    Heavy rows are likelier to be drawn, and count for less.
    """
    by_weight = each * safe_divide(block.w, counts.mass[labels])
    chance = np.maximum(by_weight, (each / counts.sizes.clip(1))[labels]).clip(max=1)
    uniform = block_rng(seed, Stream.CLUSTER_SAMPLE, block.number).random(len(labels))
    at = np.flatnonzero(uniform < chance)
    w = block.w[at]
    chance = chance[at]
    return Sample(block.x[at], labels[at], positions[at], w, w / chance, uniform[at] / chance)


def _merge(n_outermost: int, a: ClusterStats, b: ClusterStats) -> ClusterStats:
    """Combine two blocks' statistics: add the moments, and join the outermost rows and samples."""
    both = Outermost(*map(np.concatenate, zip(a.outermost, b.outermost, strict=True)))
    outermost = _keep_outermost(both, n_outermost)
    return ClusterStats(a.moments + b.moments, outermost, add(a.drawn, b.drawn))


def _keep_outermost(rows: Outermost, count: int) -> Outermost:
    """Keep the `count` rows of each cluster that are farthest from its mean, by cluster."""
    order = np.lexsort((-rows.squared, rows.labels))
    kept = order[rank_within(rows.labels[order]) < count]
    return Outermost(*(values[kept] for values in rows))


def rank_within(labels: Array) -> Array:
    """Each entry's position among its equals in sorted `labels`: 0, 1, 2, … along each run."""
    return np.arange(len(labels)) - np.searchsorted(labels, labels)
