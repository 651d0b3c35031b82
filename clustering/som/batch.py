"""The batch chain: an epoch sums the rows by nearest node, and smooths that along the chain."""

import numpy as np
from scipy.linalg import toeplitz

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import Checkpoint, Totals, as_centres, totals_over_rows
from swarmcluster.clustering.core.rows import Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.pca import leading_axis

_SPAN = 2.0  # standard deviations to either side, at the start
_FIRST_SIGMA = 0.25  # the neighbourhood's σ, as a share of the chain
_LAST_SIGMA = 0.5  # in nodes
_BAND = 6.0  # σ, past which a neighbour counts for nothing
_BAND_ROWS = 64
# Noise added to the nodes, as a share of the rows' spread around them. Without it, groups that are
# symmetric about the chain never come apart.
_JITTER = 1e-3
_FULL_EPOCHS = 2  # the last ones read all rows; a coreset is enough to unfold the chain


def lay_chain(sample: Coreset, n_nodes: int) -> Array:
    """The chain's starting nodes, spaced evenly along the sample's first principal component."""
    mean = np.average(sample.x, axis=0, weights=sample.w)
    variance, axis = leading_axis(sample.x - mean, sample.w)
    return as_centres(mean + np.outer(np.linspace(-_SPAN, _SPAN, n_nodes), variance**0.5 * axis))


def smooth(nodes: Array, totals: Totals, sigma: float) -> Array:
    """Move each node (m, d) to the mean of the rows at it and at its neighbours in the chain.

    That is H·sums / H·mass, where H is a Gaussian of width `sigma` along the chain. A node with no
    rows nearby stays.
    """
    both = np.column_stack([totals.sums, totals.mass])
    both = _gaussian_sums(both, sigma)
    sums = both[:, :-1]
    hits = both[:, -1:]
    return np.asarray(np.divide(sums, hits, out=nodes.astype(np.float64), where=hits > 0))


def _gaussian_sums(values: Array, sigma: float) -> Array:
    """Smooth `values` (m, d) along the chain by an unnormalised Gaussian of width `sigma`.

    It takes matrix products over the Gaussian's band, a few rows at a time.
    """
    m = len(values)
    radius = min(int(_BAND * sigma), m)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    band = toeplitz(np.pad(weights[:1], (0, _BAND_ROWS - 1)), np.pad(weights, (0, _BAND_ROWS - 1)))
    sums = np.empty_like(values)
    for start in range(0, m, _BAND_ROWS):
        first = start - radius  # the node under the band's first column
        low = max(first, 0)
        high = min(first + band.shape[1], m)
        sums[start : start + _BAND_ROWS] = (
            band[: m - start, low - first : high - first] @ values[low:high]
        )
    return sums


def train(
    rows: Rows, sample: Coreset, n_nodes: int, epochs: int, seed: int, workspace: Workspace
) -> tuple[Array, list[float]]:
    """Train the chain by batch epochs; return its nodes and the error before each epoch."""
    checkpoint = Checkpoint(workspace, "epochs")
    nodes, curve = checkpoint.resume(lay_chain(sample, n_nodes))
    sigmas = np.geomspace(max(_FIRST_SIGMA * n_nodes, _LAST_SIGMA), _LAST_SIGMA, epochs)
    for epoch in range(len(curve), epochs):
        if epoch < epochs - _FULL_EPOCHS:
            totals = Totals.of(*sample, nodes)
        else:
            totals = totals_over_rows(f"epoch {epoch + 1} of {epochs}", rows, nodes)
        spread = np.sqrt(totals.error / totals.mass.sum() / nodes.shape[1])
        jitter = block_rng(seed, Stream.SOM_JITTER, epoch).normal(0, _JITTER * spread, nodes.shape)
        nodes = as_centres(smooth(nodes, totals, sigmas[epoch]) + jitter)
        curve.append(float(totals.error))
        checkpoint.offer(nodes, curve)
    return nodes, curve
