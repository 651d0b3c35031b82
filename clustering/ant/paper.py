"""The paper's form: ants walk at random, and every large enough leaf is a cluster."""

import math

import numpy as np

from swarmcluster.clustering.ant.density import tree as density
from swarmcluster.clustering.ant.graph.arcs import Arcs
from swarmcluster.clustering.ant.graph.pheromone import NodeScores
from swarmcluster.clustering.ant.hierarchy import Ground, Hierarchy
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.jit import Array

MOST_ROWS = 20_000  # its 1,000 steps over n^1.5 arcs then take minutes
REFIT_ROWS = 1000
_KEPT = 0.05  # the share of pheromone that outlasts a step
_ANTS = 50
_LIFE = 10
_GENERATIONS = 100
_LONGEST = 100.0


def random_walks(alpha: float, beta: float, seed: int, arcs: Arcs, weights: Array) -> NodeScores:
    """Compute each node's pheromone and density score by the paper's random walks.

    Ants step to neighbour j with probability ∝ density_j^α · pheromone_j^β, whatever the
    nodes' `weights`.
    """
    rng = block_rng(seed, Stream.ANT_WALKS)
    neighbours = np.concatenate([piece[:] for piece in arcs.neighbours])
    distances = np.concatenate([piece[:] for piece in arcs.distances]).astype(np.float64)
    n = len(neighbours)
    lengths = 1 + _LONGEST * (distances - distances.min()) / (np.ptp(distances) or 1.0)
    radii = np.maximum(distances[:, -1], np.finfo(np.float32).tiny)
    # As logarithms, because the pheromone of a node that ants have left soon underflows.
    log_density = 0.5 * radii.mean() / radii
    heights = np.zeros(n)

    for generation in range(_GENERATIONS):
        report("walking ants", generation, _GENERATIONS)
        ants = np.full(n, _ANTS)
        for _ in range(_LIFE):
            occupied = np.flatnonzero(ants)
            targets = neighbours[occupied]
            log_odds = (alpha * log_density + beta * heights)[targets]
            odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
            ants_by_arc = rng.multinomial(ants[occupied], odds / odds.sum(axis=1, keepdims=True))
            laid = np.log2(np.maximum(ants_by_arc, 1)) / lengths[occupied]
            laid = np.bincount(targets.ravel(), laid.ravel(), n)
            heights += np.log(_KEPT)
            heights[laid > 0] = np.logaddexp(heights[laid > 0], np.log(laid[laid > 0]))
            ants = np.bincount(targets.ravel(), ants_by_arc.ravel(), n).astype(np.int64)
    report("walking ants", _GENERATIONS, _GENERATIONS)

    heights = heights.astype(np.float32)
    return NodeScores(np.exp(heights), heights, float(heights.min() + np.log(radii.min())))


def _grow(ground: Ground, n_near: int) -> Hierarchy:
    """Build a density tree whose leaves have at least √nodes / 2 nodes, and are all clusters."""
    n = ground.arcs.n_nodes
    tree = density.grow(ground, n_near, min(0.02 * n, math.sqrt(n) / 2))
    tree["kind"] = "paper"
    tree["n_clusters"] = tree["n_clear"] = len(tree["parents"])
    return tree


TREE = density.TREE._replace(grains=lambda ground: [ground.arcs.k], grow=_grow)
