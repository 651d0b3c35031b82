"""Each cluster's means, variances, medians and typical rows."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.passes import reduce_blocks, take_rows
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.cluster_stats import Sample
from swarmcluster.clustering.metrics.counts import noise_last
from swarmcluster.clustering.metrics.geometry import Geometry
from swarmcluster.clustering.metrics.many_clusters import MANY_CLUSTERS
from swarmcluster.clustering.metrics.moments import Moments, cluster_moments, moments

# Nobody reads the medians of an embedding, and sorting its sample would cost more than the pass.
_WIDEST_WITH_MEDIANS = 256
_STEP = "profiling clusters"


class Profiles(NamedTuple):
    """Each cluster's exact moments, and its medians from a sample unless the rows are wide."""

    moments: Moments  # exact
    medians: Array | None  # (k, d), of the sample; NaN for a cluster with weight that it lacks
    sampled: Array | None  # the sample's rows in these columns


def profile(rows: Rows, sample: Sample, k: int, workspace: Workspace) -> Profiles:
    """Moments and medians by cluster, in one pass over rows with `labels` attached.

    The rows must be those that `sample` was drawn from, in the same order, but in any columns.
    Very many clusters take two passes.
    """
    order = np.argsort(sample.positions)
    wanted = sample.positions[order if rows.width <= _WIDEST_WITH_MEDIANS else []]
    rows = rows.viewed(_as_floats)
    if k <= MANY_CLUSTERS:
        found, gathered = reduce_blocks(_STEP, rows, _profile, k, wanted)
        sampled = gathered.whole()
    else:
        found = cluster_moments(_STEP, rows, k, workspace)
        sampled = take_rows(rows, wanted)[0] if len(wanted) else np.empty(0)
    if not len(wanted):
        return Profiles(found, None, None)
    sampled = sampled[np.argsort(order)]
    return Profiles(found, _medians(sampled, sample, found.mass), sampled)


def _as_floats(block: Block) -> Block:
    """The block with its rows as a dense array of floats."""
    x = block.x.toarray() if scipy.sparse.issparse(block.x) else block.x
    return block._replace(x=x.astype(np.result_type(x, np.float32), copy=False))


def _profile(block: Block, k: int, positions: Array) -> tuple[Moments, Gathered]:
    """One block's moments by cluster, and those of its rows that are at sampled `positions`."""
    first, last = np.searchsorted(positions, [block.start, block.start + len(block.x)])
    found, _ = moments(block.x, block.w, block.columns["labels"], k)
    return found, Gathered.of(block.x[positions[first:last] - block.start])


def gap_shares(rows: Rows, k: int) -> Array:
    """The share (k, d) of each cluster's weight that is NaN in each column of labelled rows."""
    sums = reduce_blocks("counting gaps", rows, _gaps, k).toarray()
    return safe_divide(sums[:k, 1:], sums[:k, :1])


def _gaps(block: Block, k: int) -> Any:
    """Sum a block's weights by cluster, with noise last: all of them, then each column's gaps."""
    n = len(block.w)
    labels = noise_last(block.columns["labels"], k)
    members = scipy.sparse.csr_array((block.w, (labels, np.arange(n))), (k + 1, n))
    return members @ scipy.sparse.csr_array(np.c_[np.ones(n, bool), np.isnan(block.x)])


def moments_with_gaps(values: Array, w: Array, labels: Array, k: int) -> Moments:
    """Each cluster's weight, mean and scatter of one column, ignoring missing values."""
    known = np.isfinite(values)
    return moments(np.where(known, values, 0).astype(np.float64)[:, None], w * known, labels, k)[0]


def weights_by_code(
    codes: Array, w: Array, labels: Array, shape: tuple[int, int]
) -> scipy.sparse.csr_array:
    """Sum the rows' weights by cluster and category code, as a sparse matrix.

    A negative code is a missing value, and is left out.
    """
    known = codes >= 0
    return scipy.sparse.csr_array((w[known], (labels[known], codes[known])), shape)


def _medians(values: Array, sample: Sample, mass: Array) -> Array:
    """Each cluster's weighted median of each column, from the sample: (k, d).

    It is midway between two values where exactly half of the weight lies below.
    """
    k = len(mass)
    medians = np.zeros((k, values.shape[1]))
    bounds = sample.bounds(k)
    medians[(mass > 0) & (np.diff(bounds)[:k] == 0)] = np.nan
    columns = np.arange(values.shape[1])
    for c in np.flatnonzero(np.diff(bounds)[:k]):
        own = slice(*bounds[c : c + 2])
        order = np.argsort(values[own], axis=0)
        below = sample.sampling_weights[own][order].cumsum(axis=0)
        for half in (0.5 - 1e-12, 0.5 + 1e-12):
            middle = (below >= half * below[-1]).argmax(axis=0)
            medians[c] += values[own][order[middle, columns], columns] / 2
    return medians


def typical_rows(geometry: Geometry, count: int) -> Array:
    """The positions (k, count) of the distinct sampled rows nearest each centre, padded with −1."""
    sample = geometry.sample
    k = len(geometry.centres)
    typical = np.full((k, count), -1)
    bounds = sample.bounds(k)
    for c in np.flatnonzero(np.diff(bounds)[:k]):
        own = slice(*bounds[c : c + 2])
        distinct: dict[bytes, int] = {}
        for at in bounds[c] + np.lexsort((sample.positions[own], geometry.from_centre[own])):
            distinct.setdefault(sample.x[at].tobytes(), sample.positions[at])
            if len(distinct) == count:
                break
        typical[c, : len(distinct)] = list(distinct.values())
    return typical
