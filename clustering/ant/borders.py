"""Which borders between communities are real, and which only divide one cluster.

Modularity cuts even a single Gaussian into many communities. But ants cross such a cut freely, and
how freely follows from their stride. Take the line through the means of two groups. Along it, let σ
be the spread of both together and s the mean length of a step. If both were one bell-shaped
cloud, and one of them a share p of it, the share of their ants that cross in a step would be about

    s / σ · 1.6 p (1 − p)

which is a Gaussian's at its middle, and allows for exponential tails. A small group amid a large
one leaks on all sides. So it must also match an even slab of its own spread, which would lose
s / (σ √12) of its ants through one face.

A border's *openness* is the share that does cross, over that. It is near 1 inside a Gaussian and
0.7 inside a uniform cloud, and falls fast with a valley. One line is enough, however wide the data.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from swarmcluster.clustering.ant.agglomeration import Groups, Merge
from swarmcluster.clustering.ant.communities import renumber
from swarmcluster.clustering.ant.link_kernels import join_in_order
from swarmcluster.clustering.ant.links import points_at
from swarmcluster.clustering.ant.tree_kernels import totals
from swarmcluster.clustering.ant.walk import Walk
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array

# Two groups are one cluster if their border is this open, as that of two Gaussians 3.5σ apart is.
# Less will do between two clusters of several communities each: modularity cuts a large cluster
# wherever it can, so there a community's border is no evidence.
_OPEN, _OPEN_IF_LARGE = 0.55, 0.45
# Two of a cloud's many cells share only a face, which can be far less open. So pairs are
# merged on trial down to this, and stay merged if the larger parts that they grow into are open.
_AJAR = 0.3
_VOUCHED = 3  # times the lighter part of an open merge, which covers the spread of cells' sizes
_MINOR = 0.25  # a border with under this share of the flow of a group's main one is not tested
_MOST_STEPS, _FEWEST_STEPS = 400, 16  # sampled in each community; 400 give s and σ within 4%
SAMPLE_VALUES = 2**23
_GAUSSIAN, _UNIFORM = 4 / math.sqrt(2 * math.pi), 1 / math.sqrt(12)


class _Sample(NamedTuple):
    """A group's mean (d,), and steps (m, 2, d) within it: where each starts, and its vector."""

    mean: Array
    steps: Array


def join_communities(
    walk: Walk, points: list[Piece], labels: Array, means: Array, rng: np.random.Generator
) -> Array:
    """Each community's cluster. `labels` are the nodes' communities, and `means` their centres."""
    flows = walk.between(labels)[0]
    groups = Groups(flows, totals(labels, walk.weights, len(means)))
    steps = _sample_steps(walk, points, labels, np.array([*map(bool, groups.borders)]), rng)
    samples, k = dict(enumerate(map(_Sample, means, steps))), walk.targets[0].shape[1]

    def cost(heavier: int, lighter: int) -> float:
        if groups.borders[lighter][heavier] < _MINOR * max(groups.borders[lighter].values()):
            return math.inf
        found = openness(groups, heavier, lighter, samples[heavier], samples[lighter], k)
        return -found if found >= _AJAR else math.inf

    merges, is_open = [], [False] * len(means)
    for merge in groups.merges(cost):
        large = is_open[merge.heavier] and is_open[merge.lighter]
        is_open.append(-merge.cost >= (_OPEN_IF_LARGE if large else _OPEN))
        share = groups.weights[merge.lighter] / groups.weights[-1]
        pair = samples.pop(merge.heavier), samples.pop(merge.lighter)
        samples[len(groups.weights) - 1] = _mix(*pair, share, rng)
        merges.append(merge)
    return _confirm(merges, is_open, groups.weights, flows)


def _confirm(
    merges: list[Merge], is_open: list[bool], weights: list[float], flows: csr_array
) -> Array:
    """Each community's cluster, by the merges that are open or that a later open one vouches for.

    A merge vouches only for those beneath it of about its own size or less. Otherwise one stray
    community that leaks into a chain of trial merges would make the whole chain a cluster.
    """
    count = flows.shape[0]
    vouched = np.zeros(len(weights))
    for new, (_, heavier, lighter) in reversed(list(enumerate(merges, count))):
        vouched[new] = max(vouched[new], is_open[new] * _VOUCHED * weights[lighter])
        vouched[[heavier, lighter]] = vouched[new]

    members, pairs = [[community] for community in range(count)], []
    for new, (_, heavier, lighter) in enumerate(merges, count):
        a, b = members[heavier], members[lighter]
        members.append(a + b)
        if weights[lighter] <= vouched[new]:
            row, column = divmod(int(flows[b][:, a].argmax()), len(a))
            pairs.append((a[column], b[row]))
    clusters = np.arange(count, dtype=np.int32)
    join_in_order(clusters, np.array(pairs, np.int32).reshape(-1, 2))
    return renumber(clusters)


def openness(groups: Groups, a: int, b: int, of_a: _Sample, of_b: _Sample, k: int) -> float:
    """The flow across the border of group a and the lighter b, over that within one cloud.

    Each node has k arcs.
    """
    p, line = groups.weights[b] / (groups.weights[a] + groups.weights[b]), of_a.mean - of_b.mean
    length = float(np.linalg.norm(line))
    line = (line / (length or 1.0)).astype(np.float32)
    (stride_a, spread_a), (stride_b, spread_b) = _along(line, of_a), _along(line, of_b)
    stride = (1 - p) * stride_a + p * stride_b
    spread = math.sqrt((1 - p) * spread_a**2 + p * spread_b**2 + p * (1 - p) * length**2)
    if not (stride and spread):
        return 0.0
    # Communities are cut where chance left few arcs, so the count is raised by two standard errors.
    crossing = 2 * groups.borders[a][b]
    crossing += 2 * math.sqrt(crossing / k)
    total = groups.inner[a] + groups.inner[b] + crossing
    as_one_cloud = total * stride / spread * _GAUSSIAN * p * (1 - p)
    as_a_slab = groups.inner[b] * stride_b / spread_b * _UNIFORM if spread_b else 0.0
    return crossing / max(as_one_cloud, as_a_slab)


def _along(line: Array, sample: _Sample) -> tuple[float, float]:
    """The mean length of the steps, and the spread of their starts, along a unit vector."""
    if not len(sample.steps):
        return 0.0, 0.0
    along = (sample.steps.reshape(-1, len(line)) @ line).astype(np.float64)
    return float(np.abs(along[1::2]).mean()), float(along[::2].std())


def _mix(a: _Sample, b: _Sample, share: float, rng: np.random.Generator) -> _Sample:
    """The sample of two groups together, of which b is the given `share`."""
    size = min(len(a.steps) + len(b.steps), _MOST_STEPS)
    drawn = [
        steps[np.resize(rng.permutation(len(steps)), round(part * size))]
        for steps, part in ((a.steps, 1 - share), (b.steps, share))
        if len(steps)
    ]
    return _Sample((1 - share) * a.mean + share * b.mean, np.concatenate(drawn))


def _sample_steps(
    walk: Walk, points: list[Piece], labels: Array, wanted: Array, rng: np.random.Generator
) -> list[Array]:
    """For each community that is `wanted`, steps that ants take within it: (m, 2, d)."""
    fitting = SAMPLE_VALUES // (2 * points[0].shape[1] * max(int(wanted.sum()), 1))
    rates = wanted * np.clip(fitting, _FEWEST_STEPS, _MOST_STEPS)
    rates = rates / totals(labels, walk.weights, len(wanted))
    drawn = []
    for first, targets, flows in walk.parts("sampling steps"):
        own = slice(first, first + len(flows))
        ants = rng.poisson(rates[labels[own]] * walk.weights[own])
        nodes = np.repeat(np.arange(len(flows)), ants)
        reached = flows[nodes].cumsum(axis=1)
        arcs = (reached[:, :-1] < rng.random((len(nodes), 1)) * reached[:, -1:]).sum(axis=1)
        drawn.append(np.column_stack([first + nodes, targets[nodes, arcs]]))
    ends = np.concatenate(drawn)
    ends = ends[labels[ends[:, 0]] == labels[ends[:, 1]]]
    ends = ends[np.argsort(labels[ends[:, 0]], kind="stable")]
    steps = points_at(points, ends)
    steps[:, 1] -= steps[:, 0]
    return np.split(steps, np.searchsorted(labels[ends[:, 0]], np.arange(1, len(wanted))))
