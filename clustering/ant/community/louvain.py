"""Louvain's method on the ants' flow.

It alternates local moves of nodes with aggregation of communities into the nodes of a smaller
graph. Only the first graph is large, and it is streamed.
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce

import numpy as np
from scipy.sparse import csr_array

from swarmcluster.clustering.ant.community.kernels import move_nodes
from swarmcluster.clustering.ant.community.walk import Walk, members
from swarmcluster.clustering.ant.graph.sets import bincount, renumber
from swarmcluster.clustering.kernels.jit import Array

_SWEEPS = 10  # at most
_QUICK_SWEEPS = 3
_TOLERANCE = 0.005  # sweeps end early when under this share of the nodes move
_RUNS = 8
_REPEATED_NODES = 2**17  # in all the runs on the whole graph
_STRETCH = 64  # nodes in a row are visited together, which keeps their arcs in the cache

_Rows = tuple[int, Array, Array, Array]  # the first node, then CSR starts, targets and flows


def find_communities(walk: Walk, gamma: float, rng: np.random.Generator) -> Array:
    """Divide the nodes into communities by one quick run of Louvain's method; return each node's.

    It maximises Σ (flow_ij − gamma · w_i · w_j) over the pairs within a community. `gamma` is
    modularity's resolution over the total weight.
    """
    sweep = partial(_local_moves, partial(_rows_of, walk), walk.weights, gamma, _QUICK_SWEEPS, rng)
    return sweep(_aggregate(walk, sweep(np.arange(len(walk.weights))), gamma, 1, rng))


def agreed_communities(walk: Walk, gamma: float, rng: np.random.Generator) -> Array:
    """Like `find_communities`, but the result depends far less on the seed.

    It starts from the groups of nodes that several quick runs all keep together. A large graph gets
    fewer of those, and its repeated runs are on the aggregated graph alone.
    """
    n = len(walk.weights)
    sweep = partial(_local_moves, partial(_rows_of, walk), walk.weights, gamma, _SWEEPS, rng)
    if (runs := min(_RUNS, _REPEATED_NODES // n)) > 1:
        start = _agreed(find_communities(walk, gamma, rng) for _ in range(runs))
    else:
        start = sweep(np.arange(n))
    return sweep(_aggregate(walk, start, gamma, _RUNS, rng))


def small_communities(
    graph: csr_array, weights: Array, most_weight: float, rng: np.random.Generator
) -> Array:
    """Group the nodes of a graph in memory by local moves alone, and return each node's group.

    A node joins no group that weighs over `most_weight` times the share of its flow sent there.
    """
    return _sweeps_of(graph, weights, 1 / most_weight, _QUICK_SWEEPS, rng)(np.arange(len(weights)))


def _aggregate(
    walk: Walk, labels: Array, gamma: float, runs: int, rng: np.random.Generator
) -> Array:
    """Join groups of nodes by Louvain's method, from what so many `runs` of it agree on.

    Returns each node's community. It repeats itself if the flows of the groups did not all fit.
    """
    complete = False
    while not complete:
        graph, complete = walk.between(labels)
        weights = bincount(labels, walk.weights, graph.shape[0])
        groups = _agreed(_louvain(graph, weights, gamma, rng) for _ in range(runs))
        if runs > 1:
            groups = _louvain(*contract(graph, weights, groups), gamma, rng)[groups]
        labels = groups[labels]
        complete = complete or groups.max() + 1 == len(groups)
    return labels


def _agreed(partitions: Iterable[Array]) -> Array:
    """Label nodes alike if they are together in all these partitions."""
    return reduce(lambda a, b: renumber(a.astype(np.int64) * len(b) + b), partitions)


def _louvain(graph: csr_array, weights: Array, gamma: float, rng: np.random.Generator) -> Array:
    """Run Louvain's method on a graph in memory, and return each node's community."""
    sweep = _sweeps_of(graph, weights, gamma, _SWEEPS, rng)
    labels = sweep(np.arange(len(weights)))
    if labels.max() + 1 == len(labels):
        return labels
    return sweep(_louvain(*contract(graph, weights, labels), gamma, rng)[labels])


def _sweeps_of(
    graph: csr_array, weights: Array, gamma: float, most_sweeps: int, rng: np.random.Generator
) -> Callable[[Array], Array]:
    """The function that improves labels by local moves on a graph in memory."""
    rows = [(0, graph.indptr.astype(np.int32), graph.indices.astype(np.int32), graph.data)]
    return partial(_local_moves, lambda: rows, weights.astype(np.float32), gamma, most_sweeps, rng)


def contract(graph: csr_array, weights: Array, labels: Array) -> tuple[csr_array, Array]:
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
    """A random order of 0 … n − 1 that keeps short stretches of consecutive numbers together.

    They keep a large graph's arcs in the cache. A small graph has stretches of 1.
    """
    length = min(1 + n // _STRETCH**2, _STRETCH)
    order = (length * rng.permutation(-(-n // length))[:, None] + np.arange(length)).ravel()
    return order[order < n]
