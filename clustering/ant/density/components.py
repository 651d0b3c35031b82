"""The hierarchy of strongly connected components as nodes are *shaved*: removed, lowest first.

It is grown the other way round, from the highest nodes down, because components then only merge. At
a merge the component with most mass continues and the others end. A *branch* is a leaf with all the
ancestors that it continues as. Its *mass* is Σ w·(height − the height at which it ends), like
HDBSCAN's stability.
"""

from typing import TypedDict

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from swarmcluster.clustering.ant.density.component_kernels import (
    Branches,
    Forest,
    arcs_between,
    contract,
    merge,
    raise_parents,
    sort_arcs,
)
from swarmcluster.clustering.ant.density.links import link_components
from swarmcluster.clustering.ant.graph.arcs import Arcs, ByLevel
from swarmcluster.clustering.ant.graph.heights import level_of, shaved_shares, shaving_levels
from swarmcluster.clustering.ant.graph.pheromone import NodeScores
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array

_LINK_STEP = 1 / 16  # between the heights of the levels below the first percentile
_LINKS_AT_ONCE = 2**18


class ComponentTree(TypedDict):
    """The hierarchy of a graph's components by density level, parents before children.

    Levels are numbered from the highest down.
    """

    parents: Array  # (branches,): the branch that each merges into; −1 for the root
    ends: Array  # (branches,): the level of that merge
    depths: Array  # (branches,): mass over weight, the nodes' mean height above that level
    level_heights: Array  # (levels,)
    level_shares: Array  # (levels,): the share of all weight that lies below each
    node_branches: Piece  # (nodes,): the first branch that each belongs to
    node_joined: Piece  # (nodes,): the level at which it joins that branch
    node_levels: Piece  # (nodes,): the level at which it appears
    links: Piece  # (m, 2): the nodes at the ends of each link, highest first


def grow_components(
    arcs: Arcs,
    points: list[Piece],
    scores: NodeScores,
    weights: Array,
    offsets: Array,
    sizes: Array,
    min_size: float,
) -> ComponentTree:
    """Build the tree of strong components by adding nodes from the densest down.

    Its branches are in order of mass.

    A node's a-th arc appears offsets[a] below its lower end; further arcs serve only as links. A
    component is a branch only if its nodes' `sizes` sum to at least `min_size`.
    """
    grower = _Grower(scores.heights, weights, sizes, min_size)
    thresholds, levels = shaving_levels(scores.heights, weights)
    grower.add_levels(arcs, thresholds, levels, offsets)
    links, heights = link_components(arcs, points, grower.forest, scores.unit_height)
    level_heights = np.append(thresholds, grower.add_links(links, heights, thresholds, levels))

    weight, sums, parents, ends = (array[: grower.grown.used[0]] for array in grower.grown[2:])
    ends[parents < 0] = len(level_heights) - 1
    mass = np.maximum(sums - weight * level_heights[ends], 0)
    tree = ComponentTree(
        parents=parents,
        ends=ends,
        depths=mass / weight,
        level_heights=level_heights,
        level_shares=shaved_shares(levels, weights, len(level_heights)),
        node_branches=grower.forest.branches,
        node_joined=grower.forest.joined,
        node_levels=levels,
        links=links,
    )
    return reorder(tree, order_branches(mass, parents, ends)[0])


def order_branches(values: Array, parents: Array, ends: Array) -> tuple[Array, Array]:
    """Sort branches by falling value, after raising each to its descendants' highest.

    Parents thus come before their children. Returns the order, and the raised values in that order.
    """
    upward = np.lexsort((parents < 0, ends))
    raised = np.where(parents < 0, np.inf, values)
    raise_parents(raised, parents, upward)
    order = upward[::-1][np.argsort(-raised[upward[::-1]], kind="stable")]
    return order, raised[order]


def reorder(tree: ComponentTree, order: Array) -> ComponentTree:
    """A copy of the tree with its branches renumbered, so that order[i] becomes branch i."""
    places = np.argsort(order).astype(np.int32)
    return tree | {  # type: ignore[no-any-return]
        "parents": np.where(tree["parents"] < 0, np.int32(-1), places[tree["parents"]])[order],
        "ends": tree["ends"][order],
        "depths": tree["depths"][order],
        "node_branches": places[tree["node_branches"][:]],
    }


class _Grower:
    """The components and branches, as one level after another is added."""

    def __init__(self, heights: Array, weights: Array, sizes: Array, min_size: float) -> None:
        """Start with every node as a component of its own, and no branches."""
        n = len(heights)
        self.forest = Forest(
            heights=heights,
            weights=weights,
            parents=np.arange(n, dtype=np.int32),
            next_nodes=np.arange(n, dtype=np.int32),
            sizes=sizes,
            branches=np.full(n, -1, np.int32),
            joined=np.zeros(n, np.int16),
            slots=np.full(n, -1, np.int32),
        )
        # There is always one branch, however light the whole is.
        min_size = min(float(min_size), 0.75 * float(sizes.sum(dtype=np.float64)))
        # Room for a branch a node; pages that are never written take no memory.
        room = np.zeros(n), np.zeros(n), np.zeros(n, np.int32), np.zeros(n, np.int16)
        self.grown = Branches(min_size, np.zeros(1, np.int64), *room)

    def add_levels(self, arcs: Arcs, thresholds: Array, levels: Array, offsets: Array) -> None:
        """Add the nodes and arcs level by level from the highest, merging components."""
        arc_levels = level_of(np.append(thresholds, -np.inf)[:, None] - offsets, thresholds)
        by_level = ByLevel(arcs)
        carried = np.empty((0, 2), np.int32)
        for first, neighbours in arcs.targets("sorting arcs"):
            by_level.add(*sort_arcs(first, neighbours, levels, arc_levels))
        for level, new in enumerate(by_level):
            new_nodes = np.flatnonzero(levels == level)
            carried = self._add(level, thresholds[level], new_nodes, np.concatenate([carried, new]))
            report("shaving", level + 1, len(thresholds))

    def add_links(self, links: Array, heights: Array, thresholds: Array, levels: Array) -> Array:
        """Add the lowest nodes, and the links between components, at further levels.

        Those lie below the `thresholds`. Returns their heights.
        """

        def steps_down(heights: Array) -> Array:
            """How many whole steps of `_LINK_STEP` each height is below the last threshold."""
            return np.ceil(np.maximum(thresholds[-1] - heights, 0) / np.float32(_LINK_STEP))  # type: ignore[no-any-return]

        low = np.flatnonzero(levels == len(thresholds))
        link_steps = steps_down(heights)
        low_steps = steps_down(self.forest.heights[low])
        steps = np.union1d(np.unique(link_steps), low_steps)
        levels[low] = len(thresholds) + np.searchsorted(steps, low_steps)
        below = thresholds[-1] - steps * _LINK_STEP
        groups = np.split(links, np.searchsorted(link_steps, steps))[1:]
        for level, (height, new) in enumerate(zip(below, groups, strict=True), len(thresholds)):
            new_nodes = low[levels[low] == level]
            for some in np.array_split(new, 1 + len(new) // _LINKS_AT_ONCE):
                self._add(level, height, new_nodes, np.concatenate([some, some[:, ::-1]]))
        return below  # type: ignore[no-any-return]

    def _add(self, level: int, height: float, new_nodes: Array, arcs: Array) -> Array:
        """Add one level's nodes and arcs, merging the components that become strongly connected.

        Returns the arcs that still run between components.
        """
        roots, starts, targets = contract(self.forest, new_nodes, arcs)
        del arcs
        graph = csr_array((np.ones(len(targets)), targets, starts), shape=(len(roots), len(roots)))
        groups = connected_components(graph, connection="strong")[1]
        del graph
        merge(self.forest, self.grown, roots, groups, level, float(height))
        return arcs_between(roots, starts, targets, groups)
