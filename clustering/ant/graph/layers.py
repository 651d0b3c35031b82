"""Find *layers*: a graph falls into one for each value of a flag or count with long steps.

The remedy is jitter: each value is replaced by a random one from the interval that rounds to it.
Values that are more than one step apart keep their gap.
"""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.ant.graph.arcs import NEAR_ARCS, Arcs, points_at
from swarmcluster.clustering.core.rows import Block, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array

_SAMPLE = 4096
_ON_THE_GRID = 0.98  # the share of a column's values that must be
_ROUNDING = 0.01  # how far off the grid they may lie, in steps


class Jitter(NamedTuple):
    """A view of blocks in which each value of some columns becomes a random one of its interval.

    Counted in steps from its column's lowest, value v gets the interval from v to v + 1. A flag's
    two values instead divide one step by their shares, so that the rarer makes no sparse fringe.
    """

    columns: Array
    lowest: Array
    steps: Array
    new_steps: Array
    off_shares: Array  # of a flag's lower value; NaN for other columns
    seed: int

    def __call__(self, block: Block) -> Block:
        """The block with random noise spread over the steps of its discrete columns."""
        x = block.x.copy()
        off = self.off_shares
        values = (x[:, self.columns] - self.lowest) / self.steps
        noise = block_rng(self.seed, Stream.LAYER_JITTER, block.number).random(values.shape)
        of_flags = np.where(values < 0.5, noise * off, values - noise * (1 - off))
        x[:, self.columns] = self.new_steps * np.where(np.isnan(off), values + noise, of_flags)
        return block._replace(x=x)


def find_layers(arcs: Arcs, points: list[Piece], seed: int) -> Jitter | None:
    """Find discrete columns whose steps are so long that they cut the graph into layers.

    Returns the `Jitter` that blurs those steps, or None if there is no such column.
    """
    nodes = block_rng(seed, Stream.LAYER_SAMPLE).choice(
        arcs.n_nodes, min(arcs.n_nodes, _SAMPLE), replace=False
    )
    x = points_at(points, nodes)
    radii = points_at(arcs.distances, nodes)[:, :NEAR_ARCS][:, -1]
    radius = np.median(radii)  # layers form where a step is longer than the near arcs
    steps = np.zeros(x.shape[1])
    for column in np.flatnonzero(np.ptp(x, axis=0) > radius):
        steps[column] = _step_of(x[:, column])
    layered = steps > radius
    spreads = x[:, ~layered].std(axis=0, dtype=np.float64)
    if not layered.any() or not spreads.any():
        return None
    # Noise over a very long step would drown the other columns.
    x = x[:, layered]
    steps = steps[layered]
    shortened = np.minimum(steps, np.sqrt(np.mean(spreads[spreads > 0] ** 2)))
    lowest = x.min(axis=0)
    is_flag = np.ptp(x, axis=0) < 1.5 * steps
    off_shares = np.where(is_flag, np.mean(x < lowest + steps / 2, axis=0), np.nan)
    return Jitter(np.flatnonzero(layered), lowest, steps, shortened, off_shares, seed)


def _step_of(column: Array) -> float:
    """The spacing of the even grid that a column's values lie on; 0 if there is none."""
    values, counts = np.unique(column, return_counts=True)
    gaps = np.diff(values[counts > 1].astype(np.float64))
    if not len(gaps) or counts[counts > 1].sum() < _ON_THE_GRID * len(column):
        return 0.0
    multiples = gaps / gaps.min()
    return float(gaps.min()) if np.abs(multiples - multiples.round()).max() < _ROUNDING else 0.0
