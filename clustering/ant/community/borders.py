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

It also rises as a group grows, so that a large one would swallow its neighbours one by one. A
second measure stops that: the *pass* is the density along the border, as a share of that within the
sparser group. Two groups are one cluster if ratio · pass^0.6 reaches `_JOIN`.
"""

import math
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.ant.community.agglomeration import Groups
from swarmcluster.clustering.ant.community.walk import Walk
from swarmcluster.clustering.ant.graph.arcs import points_at
from swarmcluster.clustering.ant.graph.sets import bincount, renumber
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array

_JOIN = 0.37
_PASS_POWER = 0.6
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
    walk: Walk,
    points: list[Piece],
    labels: Array,
    means: Array,
    dimension: float,
    rng: np.random.Generator,
) -> Array:
    """Merge communities that no valley in density parts, and return each one's cluster.

    `labels` are the nodes' communities, and `means` the communities' centres.
    """
    weights = bincount(labels, walk.weights, len(means))
    groups = Groups(walk.between(labels)[0], weights)
    densities = np.exp(np.clip(dimension * np.log(np.median(walk.radii) / walk.radii), -30, 30))
    by_density = Groups(walk.between(labels, densities.astype(np.float32))[0], weights)
    del densities
    steps = _sample_steps(walk, points, labels, np.array([*map(bool, groups.borders)]), rng)
    samples = dict(enumerate(map(_StepSample, means, steps)))
    k = walk.targets[0].shape[1]

    def cost(a: int, b: int) -> float | None:
        """Minus how freely ants pass between two groups; None if a valley parts them."""
        ratio = crossing_ratio(groups, a, b, samples[a], samples[b], k)
        found = ratio * _pass(groups, by_density, a, b) ** _PASS_POWER
        return -found if found >= _JOIN else None

    merged = []
    for _, a, b in groups.merges(cost):
        by_density.join(a, b)
        share = groups.weights[b] / groups.weights[-1]
        samples[len(groups.weights) - 1] = _mix(samples.pop(a), samples.pop(b), share, rng)
        merged.append([a, b])
    clusters = np.arange(len(groups.weights))
    for group, parts in reversed(list(enumerate(merged, len(means)))):
        clusters[parts] = clusters[group]
    return renumber(clusters[: len(means)])


def _pass(groups: Groups, by_density: Groups, a: int, b: int) -> float:
    """The mean density on the border of two groups, as a share of the sparser one's; at most 1."""
    within = min(by_density.inner[one] / (groups.inner[one] or 1.0) for one in (a, b))
    on_border = by_density.borders[a].get(b, 0.0) / (groups.borders[a][b] or 1.0)
    return min(on_border / within, 1.0) if within else 1.0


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
