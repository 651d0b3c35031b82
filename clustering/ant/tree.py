"""The hierarchy: how the graph falls into strongly connected components as nodes are shaved off.

It is grown the other way round, from the highest nodes down, because components then only merge.
Where components meet, the one with most mass goes on and the others end in it. A *branch* is thus
one leaf with all the ancestors that it continues, and its *mass* is Σ w·(height − the height at
which it ended).
"""

from typing import TypedDict, cast

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from swarmcluster.clustering.ant.arcs import Arcs, ByLevel
from swarmcluster.clustering.ant.links import link_components
from swarmcluster.clustering.ant.pheromone import Scores
from swarmcluster.clustering.ant.tree_kernels import (
    Forest,
    Growth,
    arcs_between,
    contract,
    merge,
    raise_parents,
    sort_arcs,
    totals,
)
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array

_PERCENTILES = 100
_LINK_STEP = 1 / 16  # between the heights of the levels below the first percentile
_LINKS_AT_ONCE = 2**18
_QUANTILE_SAMPLE = 2**18  # nodes; more would not move a percentile


class Tree(TypedDict):
    """Levels are numbered from the top. Branches are in order of mass, parents before children."""

    parents: Array  # for each branch, the one that it ended in; −1 for the first
    ends: Array  # the level at which it did
    depths: Array  # its mass over its weight: how far its nodes stand above that level
    level_heights: Array
    level_shares: Array  # the share of the weight that is shaved at each level
    node_branches: Array  # for each node, the first branch that it belonged to
    node_joined: Array  # and from which level on
    node_levels: Array  # the level at which it appears
    links: Array  # (m, 2) nodes, highest first


def grow_tree(
    arcs: Arcs,
    points: list[Piece],
    scores: Scores,
    weights: Array,
    drops: Array,
    loads: Array,
    lightest: float,
) -> Tree:
    """A node's a-th arc appears drops[a] below its lower end; further arcs serve only as links.

    Components whose `loads` sum to less than `lightest` are no branches.
    """
    grower = _Grower(scores.heights, weights, loads, lightest)
    shavings, levels = shaving_levels(scores.heights, weights)
    grower.add_shavings(arcs, shavings, levels, drops)
    links, heights = link_components(arcs, points, scores, weights, grower.forest.parents)
    level_heights = np.append(shavings, grower.add_links(links, heights, shavings, levels))

    sizes, sums, parents, ends = (array[: grower.growth.used[0]] for array in grower.growth[1:])
    ends[parents < 0] = len(level_heights) - 1
    mass = np.maximum(sums - sizes * level_heights[ends], 0)
    tree = Tree(
        parents=parents,
        ends=ends,
        depths=mass / sizes,
        level_heights=level_heights,
        level_shares=shaved_shares(levels, weights, len(level_heights)),
        node_branches=grower.forest.branches,
        node_joined=grower.forest.joined,
        node_levels=levels,
        links=links,
    )
    return reorder(tree, inherit(mass, parents, ends)[0])


def inherit(values: Array, parents: Array, ends: Array) -> tuple[Array, Array]:
    """The branches by falling value, where each has at least its children's; and those values."""
    upward = np.lexsort((parents < 0, ends))
    raised = np.where(parents < 0, np.inf, values)
    raise_parents(raised, parents, upward)
    order = upward[::-1][np.argsort(-raised[upward[::-1]], kind="stable")]
    return order, raised[order]


def reorder(tree: Tree, order: Array) -> Tree:
    """The same tree with branch order[i] as branch i."""
    places = np.argsort(order).astype(np.int32)
    changed = {
        "parents": np.where(tree["parents"] < 0, np.int32(-1), places[tree["parents"]])[order],
        "ends": tree["ends"][order],
        "depths": tree["depths"][order],
        "node_branches": places[tree["node_branches"]],
    }
    return cast(Tree, {**tree, **changed})


def shaved_shares(levels: Array, weights: Array, n_levels: int) -> Array:
    """For each level, the share of the weight that lies below it."""
    present = np.cumsum(totals(levels, weights, n_levels))
    return 1 - present / present[-1]  # type: ignore[no-any-return]


def shaving_levels(heights: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct weighted percentiles from the 99th to the 1st, and each node's level."""
    step = -(-len(heights) // _QUANTILE_SAMPLE)
    order = np.argsort(heights[::step])
    below = np.cumsum(weights[::step][order], dtype=np.float64)
    at = np.searchsorted(below, below[-1] * np.arange(1, _PERCENTILES) / _PERCENTILES)
    shavings = np.unique(heights[::step][order[at]])[::-1]
    return shavings, _level_of(heights, shavings)


def _level_of(heights: Array, shavings: Array) -> Array:
    parts = np.array_split(heights, -(-len(heights) // _QUANTILE_SAMPLE))
    return np.concatenate([np.searchsorted(-shavings, -part).astype(np.int16) for part in parts])


class _Grower:
    """The components and branches, as one level after another is added."""

    def __init__(self, heights: Array, weights: Array, loads: Array, lightest: float) -> None:
        n = len(heights)
        self.heights, self.weights = heights, weights
        # There is always one branch, however light the whole is.
        self.lightest = min(float(lightest), 0.75 * float(loads.sum(dtype=np.float64)))
        self.forest = Forest(
            parents=np.arange(n, dtype=np.int32),
            rings=np.arange(n, dtype=np.int32),
            loads=loads,
            branches=np.full(n, -1, np.int32),
            joined=np.zeros(n, np.int16),
            slots=np.full(n, -1, np.int32),
        )
        # Room for a branch a node; pages that are never written take no memory.
        room = np.zeros(n), np.zeros(n), np.zeros(n, np.int32), np.zeros(n, np.int16)
        self.growth = Growth(np.zeros(1, np.int64), *room)

    def add_shavings(self, arcs: Arcs, shavings: Array, levels: Array, drops: Array) -> None:
        """Add each level's nodes and arcs, carrying only arcs that still run between components."""
        delays = _level_of(np.append(shavings, -np.inf)[:, None] - drops, shavings)
        by_level, carried = ByLevel(arcs), np.empty((0, 2), np.int32)
        for first, neighbours in arcs.targets("sorting arcs"):
            by_level.add(*sort_arcs(first, neighbours, levels, delays))
        for level, new in enumerate(by_level):
            fresh = np.flatnonzero(levels == level)
            carried = self._add(level, shavings[level], fresh, np.concatenate([carried, new]))
            report("shaving", level + 1, len(shavings))

    def add_links(self, links: Array, heights: Array, shavings: Array, levels: Array) -> Array:
        """Add levels below the shavings, with the lowest nodes at them. Returns their heights."""

        def steps_down(heights: Array) -> Array:
            return np.ceil(np.maximum(shavings[-1] - heights, 0) / np.float32(_LINK_STEP))  # type: ignore[no-any-return]

        low = np.flatnonzero(levels == len(shavings))
        link_steps, low_steps = steps_down(heights), steps_down(self.heights[low])
        steps = np.union1d(np.unique(link_steps), low_steps)
        levels[low] = len(shavings) + np.searchsorted(steps, low_steps)
        below = shavings[-1] - steps * _LINK_STEP
        groups = np.split(links, np.searchsorted(link_steps, steps))[1:]
        for level, (height, new) in enumerate(zip(below, groups, strict=True), len(shavings)):
            fresh = low[levels[low] == level]
            for some in np.array_split(new, 1 + len(new) // _LINKS_AT_ONCE):
                self._add(level, height, fresh, np.concatenate([some, some[:, ::-1]]))
        return below  # type: ignore[no-any-return]

    def _add(self, level: int, height: float, fresh: Array, arcs: Array) -> Array:
        """Merge the components that arcs connect strongly, and return the arcs between them."""
        roots, starts, targets = contract(self.forest, fresh, arcs)
        del arcs
        graph = csr_array((np.ones(len(targets)), targets, starts), shape=(len(roots), len(roots)))
        groups = connected_components(graph, connection="strong")[1]
        del graph
        merge(
            self.forest, self.growth, roots, groups, self.weights, self.heights, self.lightest,
            level, float(height),
        )  # fmt: skip
        return arcs_between(roots, starts, targets, groups)
