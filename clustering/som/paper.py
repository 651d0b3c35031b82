"""The paper's chain: 2n nodes that learn online, while the radius falls by one node an epoch."""

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import as_centres
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.kernels.jit import Array, kernel

# There are 2n epochs of n rows against 2n nodes, so the work is 4 n³ d.
MOST_ROWS = 1000
MOST_WORK = 10**11

_FIRST_RATE = 0.4
_RATE_EPOCHS = 4950


@kernel
def online_epoch(
    x: Array, rates: Array, nodes: Array, radius: int, learning: Array, has_won: Array
) -> float:
    """Train the chain for one epoch, row by row, as Kohonen's online rule does.

    The `learning` nodes within `radius` of a row's nearest move by rate·(x − node), and `has_won`
    marks the nearest.

    x is (n, d), rates (n,), nodes (d, m), the two masks (m,). Returns the squared error.
    """
    d, m = nodes.shape
    squared = np.empty(m)
    error = 0.0
    for i in range(len(x)):
        for node in range(m):
            squared[node] = 0
        for j in range(d):
            for node in range(m):
                squared[node] += (nodes[j, node] - x[i, j]) ** 2
        winner = 0
        for node in range(m):
            if squared[node] < squared[winner]:
                winner = node
        has_won[winner] = True
        error = error + squared[winner]
        for j in range(d):
            for near in range(max(winner - radius, 0), min(winner + radius + 1, m)):
                at = np.uintp(near)
                nodes[j, at] += learning[at] * rates[i] * (x[i, j] - nodes[j, at])
    return error


def train(rows: Coreset, n_nodes: int, rng: np.random.Generator) -> tuple[Array, list[float]]:
    """Train the chain online as in the paper; return its nodes and each epoch's squared error."""
    # The paper draws from [0, 1], where its rows lie.
    nodes = rng.uniform(rows.x.min(), rows.x.max(), (n_nodes, rows.x.shape[1]))
    by_feature = np.ascontiguousarray(nodes[nodes.sum(axis=1).argsort()].T)
    learning = np.ones(n_nodes, bool)
    has_won = np.zeros(n_nodes, bool)
    copies = rows.w / rows.w.mean()
    rate = _FIRST_RATE
    curve = []
    for epoch, radius in enumerate(range(n_nodes, -1, -1)):
        rate *= 1 - epoch / _RATE_EPOCHS
        if radius <= n_nodes // 2:
            learning = has_won
        rates = 1 - (1 - rate) ** copies  # as if the row came so many times running
        curve.append(online_epoch(rows.x, rates, by_feature, radius, learning, has_won))
        report("training the chain", epoch + 1, n_nodes + 1)
    return as_centres(by_feature.T), curve
