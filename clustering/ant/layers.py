"""Layers that columns of whole numbers make, where arcs are too short to reach the next value.

Each value is taken to stand for the interval that was rounded to it, and its rows are spread over
that interval. Values that are further apart than one step keep their gap.
"""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.links import points_at
from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.rows import Block, block_rng
from swarmcluster.clustering.core.workspace import Piece

_SAMPLE = 4096
_ON_THE_GRID, _ROUNDING = 0.98, 0.01  # the share of a column's values, and how far off in steps
# Layers part where a step is longer than the way to the 8th neighbour, so first where rows are dense.
_NEIGHBOUR, _DENSEST = 8, 0.1


class Spreading(NamedTuple):
    """A view of blocks in which each of `columns` is multiplied and then given uniform noise."""

    columns: Array
    factors: Array
    steps: Array  # after multiplying
    seed: int

    def __call__(self, block: Block) -> Block:
        x = block.x.copy()
        noise = block_rng(self.seed, 7, block.number).random((len(x), len(self.columns)))
        x[:, self.columns] = x[:, self.columns] * self.factors + noise * self.steps
        return block._replace(x=x)


def find_layers(arcs: Arcs, points: list[Piece], seed: int) -> Spreading | None:
    """How to spread the columns that make layers, in any units; None if none does."""
    nodes = block_rng(seed, 8).choice(arcs.n_nodes, min(arcs.n_nodes, _SAMPLE), replace=False)
    x, radii = points_at(points, nodes), points_at(arcs.distances, nodes)[:, :_NEIGHBOUR][:, -1]
    radius = np.quantile(radii, _DENSEST)
    steps = np.zeros(x.shape[1])
    for column in np.flatnonzero(np.ptp(x, axis=0) > radius):
        steps[column] = _step_of(x[:, column])
    layered = steps > radius
    spreads = x[:, ~layered].std(axis=0, dtype=np.float64)
    if not layered.any() or not spreads.any():
        return None
    # Noise over a very long step would drown the other columns.
    shortened = np.minimum(steps[layered], np.sqrt(np.mean(spreads[spreads > 0] ** 2)))
    return Spreading(np.flatnonzero(layered), shortened / steps[layered], shortened, seed)


def _step_of(column: Array) -> float:
    """The spacing of the even grid that the values lie on, or 0."""
    values, counts = np.unique(column, return_counts=True)
    gaps = np.diff(values[counts > 1].astype(np.float64))
    if not len(gaps) or counts[counts > 1].sum() < _ON_THE_GRID * len(column):
        return 0.0
    multiples = gaps / gaps.min()
    return float(gaps.min()) if np.abs(multiples - multiples.round()).max() < _ROUNDING else 0.0
