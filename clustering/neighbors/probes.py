"""*Probes*: a sample of nodes with their exact neighbours, to tune a search and measure recall."""

from typing import TypedDict

import numpy as np

from swarmcluster.clustering.core.passes import take_rows
from swarmcluster.clustering.core.rows import Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.kernels.codes import CAREFUL
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.brute_force import search_partition
from swarmcluster.clustering.neighbors.index import IndexView

# Recall is promised at 0.95. Measured on this many probes it has a standard error near 0.004, so a
# search is planned for, and must show, a little more.
_PROBES = 512
PLANNED_RECALL = 0.963
REQUIRED_RECALL = 0.955
# A new row's label is a vote of its nearest few, which seldom changes if some are missed.
_QUERY_NEIGHBOURS = 5
_QUERY_RECALL = 0.93
_LEAST_MARGIN = 0.05

_TOLERANCE = 1e-6  # distances that differ by less are equal, but for rounding


class Probes(TypedDict):
    """A sample of nodes with their exact neighbours, against which recall is measured."""

    nodes: Array  # (probes,), rising
    neighbours: Array  # (probes, k) nodes
    tied: Array  # (probes, k): which are as far as the (k + 1)-th, so that others would do as well
    limits: Array  # (probes,): the distance of the k-th
    search_margin: float  # the least with which a scan of cells has the recall of a query


def draw_probes(view: IndexView, k: int, seed: int) -> Probes:
    """Choose nodes at random and find the k nearest others of each."""
    starts = view.node_starts
    # Nodes are in the order of their cells, so one from each stretch spreads the probes over easy
    # and hard places as evenly as the nodes are spread.
    bounds = np.linspace(0, starts[-1], min(starts[-1], _PROBES) + 1).astype(np.int64)
    nodes = block_rng(seed, Stream.RECALL_PROBES).integers(bounds[:-1], bounds[1:])
    x = take_rows(Rows.of(view.points), nodes)[0]
    tasks = [task(search_partition, view, p, x, k + 2, CAREFUL) for p in range(len(view.points))]
    found = run_tasks("measuring recall", tasks)
    best = np.hstack([lists.best[:, : k + 2] for lists in found])
    ids = np.hstack([lists.ids[:, : k + 2] + starts[p] for p, lists in enumerate(found)])
    order = np.argsort(best, axis=1, kind="stable")[:, 1 : k + 2]  # the first is the probe itself
    best = np.take_along_axis(best, order, 1)
    neighbours = np.take_along_axis(ids, order[:, :k], 1)
    limits = best[:, k - 1 : k]

    centres = view.centres[:]

    def to_centre(of: Array) -> Array:
        """The squared distance from each probe to the centre of the cell of its node in `of`."""
        gaps = x - centres[np.searchsorted(view.cell_starts, of, side="right") - 1]
        return np.einsum("ij,ij->i", gaps, gaps)  # type: ignore[no-any-return]

    few = min(k, _QUERY_NEIGHBOURS)
    further = np.array([to_centre(of) for of in neighbours.T[:few]]).T - to_centre(nodes)[:, None]
    radii = best[:, few - 1 : few]
    margin = np.quantile(further / np.where(radii > 0, radii, np.inf), _QUERY_RECALL)
    return Probes(
        nodes=nodes,
        neighbours=neighbours,
        tied=best[:, :k] * (1 + _TOLERANCE) >= best[:, k:],
        limits=np.sqrt(limits[:, 0]),
        search_margin=max(float(margin), _LEAST_MARGIN),
    )


def recall_of(probes: Probes, distances: Array) -> float:
    """The share of the neighbours found for the probes that are truly among the k nearest.

    `distances` (probes, k) are those of the neighbours found.
    """
    return float(np.mean(distances <= probes["limits"][:, None] * (1 + _TOLERANCE)))
