"""Louvain's method on the ants' flow.

It alternates local moves of nodes with aggregation of communities into the nodes of a smaller
graph. Only the first graph is large, and it is streamed.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from swarmcluster.clustering.ant.tree_kernels import bincount
from swarmcluster.clustering.ant.walk import Walk, members
from swarmcluster.clustering.ant.walk_kernels import move_nodes
from swarmcluster.clustering.kernels.jit import Array

_SWEEPS_IN_MEMORY = 10
_TOLERANCE = 0.005  # sweeps end early when under this share of the nodes move
_LEAST_CROSSING = 0.02  # so Gaussians 5.5σ apart stay apart
_RUN = 64  # nodes in a row are visited together, which keeps their arcs in the cache

_Rows = tuple[int, Array, Array, Array]  # the first node, then CSR starts, targets and flows


class LouvainEffort(NamedTuple):
    """How many sweeps and restarts Louvain's method gets.

    Its result depends on the order of its moves, and less so with more effort.
    """

    sweeps: int  # over the streamed graph, at most, both at the start and at the end
    tries: int  # runs on the aggregated graph; their consensus is the start of a final run


def find_communities(
    walk: Walk, gamma: float, effort: LouvainEffort, rng: np.random.Generator
) -> Array:
    """Divide the nodes into communities by Louvain's method, and return each node's.

    It maximises Σ (flow_ij − gamma · w_i · w_j) over the pairs within a community.

    `gamma` is modularity's resolution over the total weight.
    """
    sweep = partial(_local_moves, partial(_rows_of, walk), walk.weights, gamma, effort.sweeps, rng)
    labels = sweep(np.arange(len(walk.weights)))
    complete = False
    while not complete:
        graph, complete = walk.between(labels)
        weights = bincount(labels, walk.weights, graph.shape[0])
        agreed = np.zeros(len(weights), np.int64)
        for _ in range(effort.tries):
            agreed = renumber(agreed * len(weights) + _louvain(graph, weights, gamma, rng))
            agreed = agreed.astype(np.int64)
        groups = _louvain(*_contract(graph, weights, agreed), gamma, rng)[agreed]
        labels = groups[labels]
        complete = complete or groups.max() + 1 == len(groups)
    return sweep(labels)


def coarsen(walk: Walk, labels: Array, resolution: float, rng: np.random.Generator) -> Array:
    """Merge groups of nodes by Louvain's method at a `resolution` below 1.

    `labels` are the nodes' groups, and the result is each group's community.

    Modularity sets its bar by the number of groups, so among hundreds it would join any two that
    touch. A border that hardly any of the lighter group's ants cross is therefore ignored.
    """
    flows = walk.between(labels)[0].tocoo()
    weights = bincount(labels, walk.weights, flows.shape[0])
    lighter = np.minimum(weights[flows.row], weights[flows.col])
    flows.data[flows.data < _LEAST_CROSSING * lighter] = 0
    return _louvain(flows.tocsr(), weights, resolution / weights.sum(), rng)


def renumber(labels: Array) -> Array:
    """Relabel groups as int32 from 0 up without gaps, keeping their order."""
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


def _louvain(graph: csr_array, weights: Array, gamma: float, rng: np.random.Generator) -> Array:
    """Run Louvain's method on a graph in memory, and return each node's community."""
    rows = [(0, graph.indptr.astype(np.int32), graph.indices.astype(np.int32), graph.data)]
    sweep = partial(
        _local_moves, lambda: rows, weights.astype(np.float32), gamma, _SWEEPS_IN_MEMORY, rng
    )
    labels = sweep(np.arange(len(weights)))
    if labels.max() + 1 == len(labels):
        return labels
    return sweep(_louvain(*_contract(graph, weights, labels), gamma, rng)[labels])


def _contract(graph: csr_array, weights: Array, labels: Array) -> tuple[csr_array, Array]:
    """Collapse the nodes of each label into one: the summed graph, and the summed weights."""
    groups = members(labels, int(labels.max()) + 1)
    return groups @ graph @ groups.T, groups @ weights


def _rows_of(walk: Walk) -> Iterable[_Rows]:
    """Yield each partition's flows in CSR form: its first node, starts, targets and flows."""
    for first, targets, flows in walk.parts("finding communities"):
        starts = np.arange(len(targets) + 1, dtype=np.int32) * np.int32(targets.shape[1])
        yield first, starts, targets.ravel(), flows.ravel()


def _local_moves(
    rows: Callable[[], Iterable[_Rows]],
    weights: Array,
    gamma: float,
    most_sweeps: int,
    rng: np.random.Generator,
    labels: Array,
) -> Array:
    """Move nodes to their best neighbouring community, sweep after sweep, until few move.

    Returns the new labels, numbered without gaps.
    """
    labels = labels.astype(np.int32)
    count = int(labels.max()) + 1
    volumes = bincount(labels, weights, count)
    flow_to = np.zeros(count, np.float32)
    for _ in range(most_sweeps):
        moved = 0
        for part in rows():
            order = _shuffled(len(part[1]) - 1, rng)
            moved += move_nodes(*part, order, weights, gamma, labels, volumes, flow_to)
        if moved <= _TOLERANCE * len(labels):
            break
    used = np.zeros(count, bool)
    used[labels] = True
    return (np.cumsum(used, dtype=np.int32) - 1)[labels]


def _shuffled(n: int, rng: np.random.Generator) -> Array:
    """A random order of 0 … n − 1 that keeps short runs of consecutive numbers together.

    The runs keep a large graph's arcs in the cache. A small graph has runs of 1.
    """
    run = min(1 + n // _RUN**2, _RUN)
    order = (run * rng.permutation(-(-n // run))[:, None] + np.arange(run)).ravel()
    return order[order < n]
