"""Lay a graph's nodes out, from the top of a hierarchy of its communities down.

Every level lowers the same cost, with the nodes of a community moving as one. So the few large
communities find their places first, and none is torn apart by the others.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from swarmcluster.clustering.ant.community.kernels import arc_flows
from swarmcluster.clustering.ant.community.louvain import contract, small_communities
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.layout.kernels import SHARING, step

_STEPS = 100
_LEVEL_STEPS = 60
_SMALL_GRAPH = 2**20  # a graph gets further steps, as long as nodes × steps stays below this
_MOST_STEPS = 500
_MET = 256  # others that push a node in a step; they take as long as its arcs
_FIELD = 2**14  # others are drawn from so many
_TOP_NODES = 64
_GROWTH = 100  # the most that a community outweighs the mean node of the level below
_LEAST_SHRINKAGE = 1.2
_SLACK = 0.1  # of a node's flow. It keeps the step finite for a node whose neighbours are far away
_LEAST_SLACK = 1e-3  # for islands
_LEAST_PUSH = 8  # with less, the groups of a small graph shrink to threads
_FIRST_PUSH = 0.25  # it reaches its full strength half way, so that groups gather before they part
_GRAVITY = 0.005  # over the push. Without it, islands drift off and leave the map mostly empty
_SCATTER = 0.2  # of a community's nodes, around its place
_TINY = 1e-9
_FAR_OUT = 3  # spreads from the middle; a stray starts no further out


class Anchors(NamedTuple):
    """Where nodes lay on an earlier map, and how firmly they are held there."""

    xy: Array  # (nodes, 2)
    holds: Array  # (nodes,): the share of the way back that a node goes after a full step

    def of_communities(self, members: Array) -> "Anchors":
        """The anchors of communities: their held nodes' mean place, and their nodes' mean hold."""
        holds = np.bincount(members, self.holds) / np.bincount(members)
        return Anchors(_means(self.xy, members, self.holds + _TINY), holds)


class _Level(NamedTuple):
    """The graph of the communities on one level of the hierarchy."""

    graph: csr_array
    weights: Array  # each community's count of nodes
    members: Array  # each node's community


def flows_of(neighbours: Array, distances: Array) -> csr_array:
    """The ants' flow along the arcs (nodes, k) of a graph, as a symmetric matrix."""
    n, k = neighbours.shape
    radii = np.maximum(distances.mean(axis=1), np.float32(1e-18))
    flows = arc_flows(0, neighbours, distances, radii, np.ones(n, np.float32), np.inf, np.inf)
    starts = np.arange(n + 1, dtype=np.int32) * np.int32(k)
    graph = csr_array((flows.ravel() / 2, neighbours.ravel(), starts), (n, n))
    return graph + graph.T


def lay_out(
    graph: csr_array, principal: Array, anchors: Anchors | None, rng: np.random.Generator
) -> Array:
    """Two coordinates for each node, started from any anchors, or else its `principal` components.

    Anchors are those of an earlier map, which then stays put.
    """
    spread = math.sqrt(_push(len(principal)))
    xy = _spread_out(principal, spread) if anchors is None else anchors.xy
    for level in reversed(_hierarchy(graph, rng)):
        start = rng.normal(_means(xy, level.members, np.ones(len(xy))), _SCATTER)
        held = anchors and anchors.of_communities(level.members)
        if held is not None:
            start = np.where(held.holds[:, None] > 0, held.xy, start)
        xy = _descend(level, start, held, rng)[level.members]
    return xy


def _hierarchy(graph: csr_array, rng: np.random.Generator) -> list[_Level]:
    """Ever larger communities, from the nodes themselves up to a few dozen."""
    n = graph.shape[0]
    levels = [_Level(graph, np.ones(n, np.float32), np.arange(n))]
    while len(levels[-1].weights) > _TOP_NODES:
        graph, weights, members = levels[-1]
        labels = small_communities(graph, weights, _GROWTH * n / len(weights), rng)
        if (labels.max() + 1) * _LEAST_SHRINKAGE > len(labels):  # little is left but islands
            break
        levels.append(_Level(*contract(graph, weights, labels), labels[members]))
    return levels


def _means(xy: Array, members: Array, w: Array) -> Array:
    """The weighted mean place of each community's nodes."""
    sums = np.column_stack([np.bincount(members, w * column) for column in xy.T])
    return sums / np.bincount(members, w)[:, None]


def _push(n_nodes: int) -> float:
    """The strength of the repulsion, which the map's area follows.

    UMAP keeps it constant, so that a large map is crowded. t-SNE lets it grow with the nodes, until
    no gaps are left between the groups. This lies between the two.
    """
    return _LEAST_PUSH + math.sqrt(n_nodes) / 4


def _spread_out(points: Array, spread: float) -> Array:
    """Points around zero at about this spread, with the strays among them drawn in."""
    centred = points - np.median(points, axis=0)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    usual = float(np.quantile(lengths, 0.75)) or float(lengths.max()) or 1.0
    return np.asarray(spread * centred / np.maximum(usual, lengths / _FAR_OUT))


def _descend(
    level: _Level, start: Array, anchors: Anchors | None, rng: np.random.Generator
) -> Array:
    """Move one level's communities from their `start` to rest, in ever shorter steps."""
    graph, weights, members = level
    n = len(weights)
    rows = np.repeat(np.arange(n, dtype=np.int32), np.diff(graph.indptr))
    flows = np.where(rows == graph.indices, 0, graph.data / weights[rows]).astype(np.float32)
    arcs = graph.indptr.astype(np.int32), graph.indices.astype(np.int32), flows
    outward = np.bincount(rows, flows, n)
    slack = (_SLACK * (outward + outward.mean()) / 2 + _LEAST_SLACK).astype(np.float32)

    usual = _STEPS if n == len(members) else _LEVEL_STEPS
    n_steps = max(usual, min(_SMALL_GRAPH // max(n, _MET), _MOST_STEPS))
    strengths = np.minimum(np.geomspace(_FIRST_PUSH, 1 / _FIRST_PUSH, n_steps), 1)
    if anchors is not None:
        strengths[:] = 1
    xy = np.ascontiguousarray(start.T, np.float32)
    velocity = np.zeros_like(xy)
    push = _push(len(members))
    shuffled = np.tile(rng.permutation(members), 2)
    n_field = min(len(members), _FIELD, _MET * (1 + n // SHARING))
    for strength, rate in zip(strengths, np.linspace(1, 0.01, n_steps), strict=True):
        first = rng.integers(len(members))
        others = xy.take(shuffled[first : first + n_field], axis=1)
        forces = min(_MET, n_field), strength * push, _GRAVITY / push
        step(*arcs, others, *forces, rate, slack, xy, velocity)
        if anchors is not None:
            xy += np.where(anchors.holds < 1, rate * anchors.holds, 1) * (anchors.xy.T - xy)
    return np.ascontiguousarray(xy.T)
