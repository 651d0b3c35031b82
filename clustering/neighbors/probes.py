"""A sample of nodes whose true neighbours are known, by which a search is planned and checked."""

from typing import TypedDict

import numpy as np

from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.pair_kernels import CAREFUL
from swarmcluster.clustering.neighbors.store import Store, search_all

# Recall is promised at 0.95. Measured on this many probes it has a standard error near 0.004, so a
# search is planned for, and must show, a little more.
_PROBES, PLANNED_RECALL, REQUIRED_RECALL = 512, 0.963, 0.955
_LEAST_REACH = 0.05
_TOLERANCE = 1e-6  # distances that differ by less are equal, but for rounding


class Probes(TypedDict):
    """The sample, and what a comparison with every node found for it."""

    nodes: Array  # (probes,), rising
    neighbours: Array  # (probes, k) nodes
    tied: Array  # (probes, k): which are as far as the (k + 1)-th, so that others would do as well
    limits: Array  # (probes,): the distance of the k-th
    reach: float  # the least with which a scan of cells finds the planned share of `neighbours`


def draw_probes(store: Store, k: int, seed: int) -> Probes:
    """Choose nodes at random and find the k nearest others of each."""
    starts = store.node_starts
    nodes = np.sort(block_rng(seed, 2).choice(starts[-1], min(starts[-1], _PROBES), replace=False))
    shares = zip(store.points, store.by_partition(nodes), strict=True)
    tasks = [task(_pick, points, some) for points, some in shares if len(some)]
    x = np.concatenate(run_tasks("choosing probes", tasks))
    tasks = [task(search_all, store, p, x, k + 2, CAREFUL) for p in range(len(store.points))]
    found = run_tasks("measuring recall", tasks)
    best = np.hstack([lists.best[:, : k + 2] for lists in found])
    ids = np.hstack([lists.ids[:, : k + 2] + starts[p] for p, lists in enumerate(found)])
    order = np.argsort(best, axis=1, kind="stable")[:, 1 : k + 2]  # the first is the probe itself
    best, neighbours = np.take_along_axis(best, order, 1), np.take_along_axis(ids, order[:, :k], 1)
    limits = best[:, k - 1 : k]

    centres = store.centres[:]

    def to_centre(of: Array) -> Array:
        gaps = x - centres[np.searchsorted(store.cell_starts, of, side="right") - 1]
        return np.einsum("ij,ij->i", gaps, gaps)  # type: ignore[no-any-return]

    further = np.array([to_centre(of) for of in neighbours.T]).T - to_centre(nodes)[:, None]
    reach = np.quantile(further / np.where(limits > 0, limits, np.inf), PLANNED_RECALL)
    return Probes(
        nodes=nodes,
        neighbours=neighbours,
        tied=best[:, :k] * (1 + _TOLERANCE) >= best[:, k:],
        limits=np.sqrt(limits[:, 0]),
        reach=max(float(reach), _LEAST_REACH),
    )


def _pick(points: Piece, positions: Array) -> Array:
    return points[:][positions]  # type: ignore[no-any-return]


def recall_of(probes: Probes, distances: Array) -> float:
    """The share of the probes' listed distances (probes, k) that are within their true k-th."""
    return float(np.mean(distances <= probes["limits"][:, None] * (1 + _TOLERANCE)))
