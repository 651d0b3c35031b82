"""Join the communities that are parts of one cluster.

Modularity cuts even a single Gaussian into many communities, but much flow crosses such a cut. To
tell how much, project two groups on the line through their means. Let σ be the standard deviation
of both together, and s the mean length of an ant's step. If both were one bell-shaped cloud, and
one of them a share p of it, the share of their ants that cross in a step would be about

    s / σ · 1.6 p (1 − p)

This is exact for a Gaussian cut in half, and allows for exponential tails. A small group inside a
large one loses ants on all sides, so the expected share is at least that of a uniform slab with the
small group's own σ, which loses s / (σ √12) of its ants through one face.

The *crossing ratio* is the observed share over the expected one. It is near 1 inside a Gaussian and
0.7 inside a uniform cloud, and falls fast where a valley in density lies between the groups.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from swarmcluster.clustering.ant.agglomeration import Groups, MergedPair
from swarmcluster.clustering.ant.communities import renumber
from swarmcluster.clustering.ant.links import points_at
from swarmcluster.clustering.ant.tree_kernels import bincount, join_in_order
from swarmcluster.clustering.ant.walk import Walk
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array

# Two groups are one cluster at this crossing ratio, which is that of two Gaussians 3.5σ apart.
# The second holds if both are already joined from several communities: modularity cuts a large
# cluster anywhere, so its cut is no evidence of a valley.
_JOIN_RATIO = 0.55
_LARGE_JOIN_RATIO = 0.45
# Two of the many communities of one cloud share only a face, with a far lower ratio. So pairs are
# merged on trial down to this, and stay merged if a later merge that contains them passes.
_TRIAL_RATIO = 0.3
_CONFIRMED_WEIGHT = 3  # see `_confirm`; this covers the range of one cloud's community weights
_MINOR = 0.25  # a border with under this share of the flow of a group's main one is not tested
_MOST_STEPS = 400  # sampled in each community; these give s and σ within 4%
_FEWEST_STEPS = 16
SAMPLE_VALUES = 2**23
_GAUSSIAN = 4 / math.sqrt(2 * math.pi)
_UNIFORM = 1 / math.sqrt(12)


class _StepSample(NamedTuple):
    """A group's mean (d,), and steps (m, 2, d) within it: where each starts, and its vector."""

    mean: Array
    steps: Array


def join_communities(
    walk: Walk, points: list[Piece], labels: Array, means: Array, rng: np.random.Generator
) -> Array:
    """Merge communities that no valley in density parts, and return each one's cluster.

    `labels` are the nodes' communities, and `means` the communities' centres.
    """
    flows = walk.between(labels)[0]
    groups = Groups(flows, bincount(labels, walk.weights, len(means)))
    steps = _sample_steps(walk, points, labels, np.array([*map(bool, groups.borders)]), rng)
    samples = dict(enumerate(map(_StepSample, means, steps)))
    k = walk.targets[0].shape[1]

    def cost(heavier: int, lighter: int) -> float:
        """Minus the crossing ratio of two groups; infinite if they must not merge."""
        if groups.borders[lighter][heavier] < _MINOR * max(groups.borders[lighter].values()):
            return math.inf
        found = crossing_ratio(groups, heavier, lighter, samples[heavier], samples[lighter], k)
        return -found if found >= _TRIAL_RATIO else math.inf

    merges = []
    passed = [False] * len(means)
    for merge in groups.merges(cost):
        large = passed[merge.heavier] and passed[merge.lighter]
        passed.append(-merge.cost >= (_LARGE_JOIN_RATIO if large else _JOIN_RATIO))
        share = groups.weights[merge.lighter] / groups.weights[-1]
        pair = samples.pop(merge.heavier), samples.pop(merge.lighter)
        samples[len(groups.weights) - 1] = _mix(*pair, share, rng)
        merges.append(merge)
    return _confirm(merges, passed, groups.weights, flows)


def _confirm(
    merges: list[MergedPair], passed: list[bool], weights: list[float], flows: csr_array
) -> Array:
    """Decide which trial merges of communities stand, and return each community's cluster.

    A merge that passed confirms those below it whose lighter part weighs at most
    `_CONFIRMED_WEIGHT` times its own. Otherwise one small community that passes with a chain of
    trial merges would make the whole chain a cluster.
    """
    count = flows.shape[0]
    limits = np.zeros(len(weights))
    for new, (_, heavier, lighter) in reversed(list(enumerate(merges, count))):
        if passed[new]:
            limits[new] = max(limits[new], _CONFIRMED_WEIGHT * weights[lighter])
        limits[[heavier, lighter]] = limits[new]

    members = [[community] for community in range(count)]
    pairs = []
    for new, (_, heavier, lighter) in enumerate(merges, count):
        a = members[heavier]
        b = members[lighter]
        members.append(a + b)
        if weights[lighter] <= limits[new]:
            row, column = divmod(int(flows[b][:, a].argmax()), len(a))
            pairs.append((a[column], b[row]))
    clusters = np.arange(count, dtype=np.int32)
    join_in_order(clusters, np.array(pairs, np.int32).reshape(-1, 2))
    return renumber(clusters)


def crossing_ratio(
    groups: Groups, a: int, b: int, of_a: _StepSample, of_b: _StepSample, k: int
) -> float:
    """The flow between two groups, over what it would be if they were one cloud.

    Group b is the lighter, and each node has k arcs. Near 1 there is no valley between them.
    """
    p = groups.weights[b] / (groups.weights[a] + groups.weights[b])
    line = of_a.mean - of_b.mean
    length = float(np.linalg.norm(line))
    line = (line / (length or 1.0)).astype(np.float32)
    step_a, spread_a = _along(line, of_a)
    step_b, spread_b = _along(line, of_b)
    step = (1 - p) * step_a + p * step_b
    spread = math.sqrt((1 - p) * spread_a**2 + p * spread_b**2 + p * (1 - p) * length**2)
    if not (step and spread):
        return 0.0
    # Communities are cut where chance left few arcs, so the count is raised by two standard errors.
    crossing = 2 * groups.borders[a][b]
    crossing += 2 * math.sqrt(crossing / k)
    total = groups.inner[a] + groups.inner[b] + crossing
    as_one_cloud = total * step / spread * _GAUSSIAN * p * (1 - p)
    as_a_slab = groups.inner[b] * step_b / spread_b * _UNIFORM if spread_b else 0.0
    return crossing / max(as_one_cloud, as_a_slab)


def _along(line: Array, sample: _StepSample) -> tuple[float, float]:
    """Project sampled steps on a unit vector: their mean length, and their starts' deviation."""
    if not len(sample.steps):
        return 0.0, 0.0
    along = (sample.steps.reshape(-1, len(line)) @ line).astype(np.float64)
    return float(np.abs(along[1::2]).mean()), float(along[::2].std())


def _mix(a: _StepSample, b: _StepSample, share: float, rng: np.random.Generator) -> _StepSample:
    """Combine two groups' means and sampled steps, where b is this `share` of their weight."""
    size = min(len(a.steps) + len(b.steps), _MOST_STEPS)
    drawn = [
        steps[np.resize(rng.permutation(len(steps)), round(part * size))]
        for steps, part in ((a.steps, 1 - share), (b.steps, share))
        if len(steps)
    ]
    return _StepSample((1 - share) * a.mean + share * b.mean, np.concatenate(drawn))


def _sample_steps(
    walk: Walk, points: list[Piece], labels: Array, wanted: Array, rng: np.random.Generator
) -> list[Array]:
    """Sample the steps that ants take within each `wanted` community.

    A community's are (m, 2, d): where each step starts, and its vector.
    """
    fitting = SAMPLE_VALUES // (2 * points[0].shape[1] * max(int(wanted.sum()), 1))
    rates = wanted * np.clip(fitting, _FEWEST_STEPS, _MOST_STEPS)
    rates = rates / bincount(labels, walk.weights, len(wanted))
    drawn = []
    for first, targets, flows in walk.parts("sampling steps"):
        own = slice(first, first + len(flows))
        ants = rng.poisson(rates[labels[own]] * walk.weights[own])
        nodes = np.repeat(np.arange(len(flows)), ants)
        cumulative = flows[nodes].cumsum(axis=1)
        arcs = (cumulative[:, :-1] < rng.random((len(nodes), 1)) * cumulative[:, -1:]).sum(axis=1)
        drawn.append(np.column_stack([first + nodes, targets[nodes, arcs]]))
    ends = np.concatenate(drawn)
    ends = ends[labels[ends[:, 0]] == labels[ends[:, 1]]]
    ends = ends[np.argsort(labels[ends[:, 0]], kind="stable")]
    steps = points_at(points, ends)
    steps[:, 1] -= steps[:, 0]
    return np.split(steps, np.searchsorted(labels[ends[:, 0]], np.arange(1, len(wanted))))
