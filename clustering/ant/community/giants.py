"""Open a giant cluster that has structure inside, and leave one even cloud whole.

Texts on one broad subject have no valleys between their topics, so their communities join into a
giant, just as those of a cloud do. What tells the two apart is how well they divide. A sample of
the giant is compared with a *null cloud* that has the same covariance and the same values in each
column. If the sample's modularity is clearly higher, the giant's communities are the clusters.
"""

import numpy as np

from swarmcluster.clustering.ant.community.louvain import find_communities
from swarmcluster.clustering.ant.community.walk import Walk
from swarmcluster.clustering.ant.graph.arcs import Arcs, points_at
from swarmcluster.clustering.ant.graph.sets import bincount, renumber
from swarmcluster.clustering.core.workspace import MemoryWorkspace, Piece
from swarmcluster.clustering.kernels.distances import squared_distances
from swarmcluster.clustering.kernels.jit import Array

_GIANT = 0.2  # of all weight
_EXCESS = 0.08  # of modularity. Real clouds have up to 0.03, and texts on one subject 0.15 or more.
SAMPLE = 1000  # nodes


def open_giants(
    walk: Walk, points: list[Piece], communities: Array, clusters: Array, rng: np.random.Generator
) -> Array:
    """Undo the joins that made uneven giants, and return each community's cluster.

    `communities` has a value for each node, and `clusters` one for each community.
    """
    mass = bincount(communities, walk.weights, len(clusters))
    is_giant = np.bincount(clusters, mass) > _GIANT * mass.sum()
    opened = clusters.copy()
    for giant in np.flatnonzero(is_giant & (np.bincount(clusters) > 1)):
        inside = clusters == giant
        nodes = np.flatnonzero(inside[communities])
        odds = walk.weights[nodes] / mass[inside].sum()
        # Fewer are drawn if the weights are uneven, so that the lightest nodes stay rare.
        size = min(round(1 / float(odds @ odds)), len(nodes), SAMPLE)
        drawn = nodes[np.argpartition(rng.exponential(size=len(odds)) / odds, size - 1)[:size]]
        x = points_at(points, drawn)
        if size > 1 and excess_modularity(x, walk.targets[0].shape[1], rng) > _EXCESS:
            opened[inside] = len(clusters) + np.flatnonzero(inside)
    return renumber(opened)


def excess_modularity(x: Array, n_arcs: int, rng: np.random.Generator) -> float:
    """How much better rows x divide into communities than a null cloud of as many rows does."""
    x = x - x.mean(axis=0)
    null = rng.standard_normal((len(x), len(x)), np.float32) @ x
    np.put_along_axis(null, np.argsort(null, axis=0), np.sort(x, axis=0), axis=0)
    return _modularity(x, n_arcs, rng) - _modularity(null, n_arcs, rng)


def _modularity(x: Array, n_arcs: int, rng: np.random.Generator) -> float:
    """The share of the ants on a few rows that stay in their community, less that by chance."""
    n_arcs = min(n_arcs, len(x) - 1)
    squared = squared_distances(x, x)
    np.fill_diagonal(squared, np.inf)
    neighbours = np.argpartition(squared, n_arcs - 1)[:, :n_arcs]
    distances = np.sqrt(np.take_along_axis(squared, neighbours, axis=1))
    arcs = Arcs([neighbours], [distances], MemoryWorkspace())
    walk = Walk.on(arcs, n_arcs, np.ones(len(x), np.float32))
    labels = find_communities(walk, 1 / len(x), rng)
    staying = walk.between(labels)[0].diagonal().sum() / len(x)
    return float(staying - np.sum((np.bincount(labels) / len(x)) ** 2))
