"""Each node's score, from the pheromone that ants lay on the graph."""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.walk_kernels import flow_step, neighbourhood_means
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.kernels.jit import Array

KEPT = 0.05  # the share of pheromone that outlasts a step
_FLOW_ANTS = 10.0
_FLOW_STEPS = 3
_TYPICAL_LENGTH = 10.0  # what an arc of the median radius adds to the deposit's divisor, 1 + length
_BACKGROUND = 0.1  # of the mean pheromone, so that a node that no ant reaches keeps a score
_PAPER_ANTS = 50
_PAPER_LIFE = 10
_PAPER_GENERATIONS = 100
_PAPER_LONGEST = 100.0


class NodeScores(NamedTuple):
    """What the ants leave at the nodes. Arrays are float32 (nodes,)."""

    pheromone: Array
    heights: Array  # the logarithm of the score by which nodes are shaved
    unit_height: float  # the height of a typical node if its neighbours were at distance 1


def expected_flow(arcs: Arcs, weights: Array) -> NodeScores:
    """Compute each node's pheromone and density score, as ants spread evenly over its arcs.

    This is the default variant, which needs no random numbers.

    The score √((π + 0.1·mean π)·w̄)/r falls with the mean neighbour distance r, and rises with the
    pheromone π and the neighbourhood's mean weight w̄.
    """
    n = arcs.n_nodes
    even = np.full(arcs.k, 1 / arcs.k, np.float32)
    radii = np.concatenate([piece[:] @ even for piece in arcs.distances])
    # Distinct rows can still be too close for float32 to hold their squared distance.
    typical = float(np.median(radii[radii > 0])) if radii.any() else 1.0
    np.maximum(radii, 1e-12 * typical, out=radii)

    ants = np.full(n, _FLOW_ANTS, np.float32)
    pheromone = np.zeros(n, np.float32)
    for _ in range(_FLOW_STEPS):
        arriving = np.zeros(n, np.float32)
        pheromone *= KEPT
        for part in arcs.with_lengths("laying pheromone"):
            flow_step(*part, _TYPICAL_LENGTH / typical, ants, arriving, pheromone)
        ants = arriving

    heights = np.ones(n, np.float32)
    if np.ptp(weights):
        for first, neighbours in arcs.targets("weighing neighbourhoods"):
            neighbourhood_means(first, neighbours, weights, heights)
    heights *= pheromone + np.float32(_BACKGROUND * pheromone.mean(dtype=np.float64))
    np.log(heights, out=heights)
    heights /= 2
    unit_height = float(heights.mean(dtype=np.float64))
    heights -= np.log(radii, out=radii)
    return NodeScores(pheromone, heights, unit_height)


def random_walks(arcs: Arcs, alpha: float, beta: float, rng: np.random.Generator) -> NodeScores:
    """Compute each node's pheromone and density score by the paper's random walks.

    Ants step to neighbour j with probability ∝ density_j^α · pheromone_j^β.
    """
    neighbours = np.concatenate([piece[:] for piece in arcs.neighbours])
    distances = np.concatenate([piece[:] for piece in arcs.distances]).astype(np.float64)
    n = len(neighbours)
    lengths = 1 + _PAPER_LONGEST * (distances - distances.min()) / (np.ptp(distances) or 1.0)
    radii = np.maximum(distances[:, -1], np.finfo(np.float32).tiny)
    # As logarithms, because the pheromone of a node that ants have left soon underflows.
    log_density = 0.5 * radii.mean() / radii
    heights = np.zeros(n)

    for generation in range(_PAPER_GENERATIONS):
        report("walking ants", generation, _PAPER_GENERATIONS)
        ants = np.full(n, _PAPER_ANTS)
        for _ in range(_PAPER_LIFE):
            occupied = np.flatnonzero(ants)
            targets = neighbours[occupied]
            log_odds = (alpha * log_density + beta * heights)[targets]
            odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
            ants_by_arc = rng.multinomial(ants[occupied], odds / odds.sum(axis=1, keepdims=True))
            laid = np.log2(np.maximum(ants_by_arc, 1)) / lengths[occupied]
            laid = np.bincount(targets.ravel(), laid.ravel(), n)
            heights += np.log(KEPT)
            heights[laid > 0] = np.logaddexp(heights[laid > 0], np.log(laid[laid > 0]))
            ants = np.bincount(targets.ravel(), ants_by_arc.ravel(), n).astype(np.int64)
    report("walking ants", _PAPER_GENERATIONS, _PAPER_GENERATIONS)

    heights = heights.astype(np.float32)
    return NodeScores(np.exp(heights), heights, float(heights.min() + np.log(radii.min())))
