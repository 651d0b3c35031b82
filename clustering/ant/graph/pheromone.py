"""Each node's score, from the pheromone that ants lay on the graph."""

from collections.abc import Callable
from typing import NamedTuple, TypedDict

import numpy as np

from swarmcluster.clustering.ant.graph.arcs import NEAR_ARCS, Arcs
from swarmcluster.clustering.ant.graph.pheromone_kernels import flow_step, neighbourhood_means
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array

_FLOW_STEPS = 3
_TYPICAL_LENGTH = 10.0  # what an arc of the median radius adds to the deposit's divisor, 1 + length
_BACKGROUND = 0.1  # of the mean pheromone, so that a node that no ant reaches keeps a score


class NodeScores(NamedTuple):
    """What the ants leave at the nodes. Arrays are float32 (nodes,)."""

    pheromone: Array
    heights: Array  # the logarithm of the score by which nodes are shaved
    unit_height: float  # the height of a typical node if its neighbours were at distance 1


class Nodes(TypedDict):
    """What `lay_pheromone` stores. Pieces are float32 (nodes,)."""

    weights: Piece  # capped, and scaled to a mean of 1
    pheromone: Piece
    heights: Piece  # this and the next are as in `NodeScores`
    unit_height: float
    mean_weight: float  # before scaling
    outer_dimension: float  # intrinsic, from the longest arcs


def lay_pheromone(
    arcs: Arcs, weights: list[Piece], run_ants: Callable[[Arcs, Array], NodeScores]
) -> Nodes:
    """Scale the nodes' weights, run the ants, and measure the intrinsic dimension."""
    given = np.concatenate([piece[:].astype(np.float32) for piece in weights])
    # One row with a million copies must not make all others weightless.
    scaled = np.minimum(given, np.median(given[given > 0]) * max(3, len(given) / 20))
    mean = float(scaled.mean(dtype=np.float64))
    np.maximum(scaled / np.float32(mean), 1e-6, out=scaled)
    del given
    scores = run_ants(arcs, scaled)
    return Nodes(
        weights=arcs.workspace.write("ant.weights", 0, scaled),
        pheromone=arcs.workspace.write("ant.pheromone", 0, scores.pheromone),
        heights=arcs.workspace.write("ant.heights", 0, scores.heights),
        unit_height=scores.unit_height,
        mean_weight=mean,
        outer_dimension=arcs.outer_dimension(),
    )


def expected_flow(arcs: Arcs, weights: Array) -> NodeScores:
    """Compute each node's pheromone and density score, as ants spread evenly over its arcs.

    This is the default variant, which needs no random numbers.

    The score √((π + 0.1·mean π)·w̄)/r falls with the mean neighbour distance r, and rises with the
    pheromone π and the neighbourhood's mean weight w̄.
    """
    n = arcs.n_nodes
    radii = np.concatenate([_radii(piece[:]) for piece in arcs.distances])
    # Distinct rows can still be too close for float32 to hold their squared distance.
    typical = float(np.median(radii[radii > 0])) if radii.any() else 1.0
    np.maximum(radii, 1e-12 * typical, out=radii)

    ants = np.ones(n, np.float32)
    for _ in range(_FLOW_STEPS):
        arriving = np.zeros(n, np.float32)
        pheromone = np.zeros(n, np.float32)  # that of the step before has evaporated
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


def _radii(distances: Array) -> Array:
    """Each node's mean distance (n, k) to its neighbours, but for those across a gap.

    These count as if they lay on a line with the near ones. A small, far group would otherwise seem
    to be the sparsest place of all.
    """
    k = distances.shape[1]
    limits = distances[:, :NEAR_ARCS][:, -1:] * np.float32(max(k / NEAR_ARCS, 1))
    return np.asarray(np.minimum(distances, limits) @ np.full(k, 1 / k, np.float32))
