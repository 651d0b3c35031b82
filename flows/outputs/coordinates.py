"""The outputs `map_x` and `map_y`: where a row lies on the map."""

from functools import partial

from swarmcluster.clustering.core.rows import Readable
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts


def _blocks(axis: int, plan: Plan, parts: Parts) -> list[Readable] | None:
    """One of the two coordinates for each prepared block. None without `--map`."""
    if parts.coordinates is None:
        return None
    return [partial(_along, axis, block) for block in parts.coordinates]


def _along(axis: int, xy: Piece) -> Array:
    """One of a block's two coordinates."""
    values: Array = xy[:][:, axis]
    return values


across = partial(_blocks, 0)
upward = partial(_blocks, 1)
