"""The steps from a graph to labelled nodes.

Each is one task that streams the graph and holds a few numbers a node. What it finds for each node
goes to the arcs' workspace, so that the submitting process holds none of it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypedDict, cast

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.cut import (
    below_borders,
    cores,
    flow_labels,
    label_the_rest,
    level_profile,
    shaving_profile,
)
from swarmcluster.clustering.ant.flow_tree import FlowTree, grow_flow_tree
from swarmcluster.clustering.ant.microclusters import Microclusters
from swarmcluster.clustering.ant.pheromone import NodeScores, expected_flow, random_walks
from swarmcluster.clustering.ant.ranking import ShavedTree, rank
from swarmcluster.clustering.ant.tree import grow_tree
from swarmcluster.clustering.ant.tree_kernels import bincount
from swarmcluster.clustering.ant.walk import Walk
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.workspace import Piece, Prefixed
from swarmcluster.clustering.kernels.jit import Array

_PIECES = ("node_branches", "node_joined", "node_levels", "links")
# An arc beyond the first n_near appears _OFFSET · ln(rank / n_near) below its lower end. Without
# these arcs, a thin cluster with a random gap would stay in two down to the last level.
_OFFSET = 4.0
_LARGEST_OFFSET = 4.0
# In fewer dimensions than this, neighbour distances vary enough for the pheromone to show every
# valley. In more, they hardly vary, and only the flow does.
FLOW_DIMENSION = 4
# Arcs of a node that carry flow. More would blur small groups, among micro-clusters sooner.
_FLOW_ARCS = 15
_MICROCLUSTER_FLOW_ARCS = 8
# The resolution of the leaves within each community. It is raised if a cut needs more of them.
_COARSEST = 2.0
_FINER = 4.0
_FINEST = 32.0

PROFILED = 30  # clusters in the shaving diagram


RankedTree: TypeAlias = ShavedTree | FlowTree
"""Either kind of tree. Only a `FlowTree` has `n_clusters`."""


class Nodes(TypedDict):
    """What `lay_pheromone` finds. Pieces are float32 (nodes,)."""

    weights: Piece  # capped, and scaled to a mean of 1
    pheromone: Piece
    heights: Piece  # this and the next are as in `NodeScores`
    unit_height: float
    mean_weight: float  # before scaling
    dimension: float  # intrinsic, from the nearest arcs
    outer_dimension: float  # intrinsic, from the longest arcs


class Cut(TypedDict):
    """Flat clusters, numbered by falling weight, and the data of their shaving diagram."""

    labels: Piece  # (nodes,): −1 for noise
    branches: Array  # (clusters,): each one's branch
    profiled: Array  # the strongest clusters, which the diagram shows
    profile: Array  # (profiled, levels): the weight of each at each level
    level_shares: Array  # of the tree that was cut, which may be finer than the stored one


class AntSettings(NamedTuple):
    """A variant's settings for the graph, the ants and the tree."""

    k: int  # arcs a node
    n_near: int  # how many of them connect components, or carry flow
    min_size: float  # of a branch, in nodes of mean weight
    alpha_beta: tuple[float, float] | None  # None unless ants walk at random
    resolution: float | None = None  # of a flow tree's leaves; None for a shaved tree
    min_cluster_size: float | None = None  # the user's, in unscaled weight; it overrides `min_size`
    n_border: int = 0  # how many arcs carry the flow by which communities are joined

    @classmethod
    def paper(cls, n: int, alpha: float, beta: float) -> "AntSettings":
        """The settings of the paper's variant for n nodes: √n arcs each, and random walks."""
        k = math.isqrt(n)
        return cls(k, k, min(0.02 * n, math.sqrt(n) / 2), (alpha, beta))

    @classmethod
    def flow(cls, n: int, width: int) -> "AntSettings":
        """The settings of the default variant for n nodes of this width."""
        if width == 1:
            # On a line any run of wide spacings cuts the graph, unless arcs reach well past it.
            k = min(64, 2 * math.isqrt(n))
            return cls(k, k, 3, None)
        # Beyond small data, 15 neighbours find the same clusters as 30 in half the time.
        k = min(max(math.isqrt(n), 2), 30 if n <= 2**16 else 15)
        return cls(k, min(k, 8), 3, None)

    @property
    def tree_name(self) -> str:
        """The tree's name in the workspace."""
        return f"ant.tree{self.n_near if self.resolution is None else f'-{self.resolution:.0f}'}"

    def arc_offsets(self, k: int) -> Array:
        """For each of a node's k arcs by rank, how much later it joins the growing tree.

        That is a height below the arc's lower end. Arcs of too high a rank are left out.
        """
        offsets = _OFFSET * np.log(np.maximum(np.arange(1, k + 1) / max(self.n_near, 1), 1))
        return np.asarray(offsets[offsets <= _LARGEST_OFFSET][: k if self.n_near else 0])

    def for_flow_tree(self, micro: Microclusters | None) -> "AntSettings":
        """These settings, changed to grow the hierarchy from flow instead of by shaving."""
        n_near = min(self.k, _FLOW_ARCS if micro is None else _MICROCLUSTER_FLOW_ARCS)
        n_border = min(self.k, _FLOW_ARCS) if micro and micro["wide_borders"] else n_near
        # A few outliers often happen to be each other's nearest, and then keep their ants.
        min_size = max(self.min_size, n_near / 2)
        return self._replace(
            n_near=n_near, min_size=min_size, resolution=_COARSEST, n_border=n_border
        )

    def finer(self) -> "AntSettings | None":
        """Settings that give a tree with more leaves, or None if none do.

        They first raise the resolution, and then use ever fewer arcs.
        """
        if self.resolution is not None:
            resolution = _FINER * self.resolution
            return self._replace(resolution=resolution if resolution <= _FINEST else None)
        n_near = self.n_near * 2 // 3
        min_size = min(self.n_near // 2, 3)
        return self._replace(n_near=n_near, min_size=min_size) if self.n_near else None


def lay_pheromone(arcs: Arcs, weights: list[Piece], settings: AntSettings, seed: int) -> Nodes:
    """Scale the nodes' weights, run the ants, and measure the intrinsic dimension."""
    given = np.concatenate([piece[:].astype(np.float32) for piece in weights])
    # One row with a million copies must not make all others weightless.
    scaled = np.minimum(given, np.median(given[given > 0]) * max(3, len(given) / 20))
    mean = float(scaled.mean(dtype=np.float64))
    np.maximum(scaled / np.float32(mean), 1e-6, out=scaled)
    del given
    if settings.alpha_beta is None:
        scores = expected_flow(arcs, scaled)
    else:
        scores = random_walks(arcs, *settings.alpha_beta, block_rng(seed, Stream.ANT_WALKS))
    return Nodes(
        weights=arcs.workspace.write("ant.weights", 0, scaled),
        pheromone=arcs.workspace.write("ant.pheromone", 0, scores.pheromone),
        heights=arcs.workspace.write("ant.heights", 0, scores.heights),
        unit_height=scores.unit_height,
        mean_weight=mean,
        dimension=arcs.dimension(),
        outer_dimension=arcs.outer_dimension(),
    )


def grow(
    arcs: Arcs, points: list[Piece], nodes: Nodes, settings: AntSettings, seed: int
) -> RankedTree:
    """Build the ranked hierarchy, by shaving or from flow, and store its per-node arrays."""
    weights = nodes["weights"][:]
    if settings.min_cluster_size is None:
        limit = np.maximum(weights, 1), settings.min_size
    else:
        limit = weights.copy(), settings.min_cluster_size / nodes["mean_weight"] * (1 - 1e-6)
    if settings.resolution is None:
        scores = NodeScores(np.empty(0), nodes["heights"][:], nodes["unit_height"])
        unranked = grow_tree(arcs, points, scores, weights, settings.arc_offsets(arcs.k), *limit)
        del scores
        leaves = cores(unranked, np.arange(len(unranked["parents"])))
        basins = label_the_rest(unranked, arcs, leaves, settings.n_near)
        tree: RankedTree = rank(unranked, arcs, basins, weights)
    else:
        walk = Walk.on(arcs, settings.n_near, weights)
        apart = arcs._replace(workspace=Prefixed(arcs.workspace, "borders"))
        is_wider = settings.n_border > settings.n_near
        at_borders = partial(Walk.on, apart, settings.n_border, weights) if is_wider else None
        rng = block_rng(seed, Stream.FLOW_TREE)
        scales = nodes["outer_dimension"], settings.resolution
        tree = grow_flow_tree(walk, at_borders, points, nodes["heights"], *scales, *limit, rng)
        walk.discard()
    name = settings.tree_name
    return _map_pieces(tree, lambda key, piece: arcs.workspace.write(f"{name}.{key}", 0, piece))


def _map_pieces(tree: RankedTree, change: Callable[[str, Any], Piece]) -> RankedTree:
    """A copy of the tree with `change(key, piece)` applied to each of its large arrays."""
    return cast(RankedTree, {k: change(k, v) if k in _PIECES else v for k, v in tree.items()})


def cut(arcs: Arcs, tree: RankedTree, weights: Piece, kept: Array, n_near: int, noise: bool) -> Cut:
    """Label the nodes by the `kept` branches, numbered by falling weight.

    With `noise`, nodes that are shaved before their cluster splits off get −1.
    """
    tree = _map_pieces(tree, lambda _, piece: piece[:])  # read each only once
    w = weights[:]
    if "n_clusters" in tree:
        labels = flow_labels(tree, len(kept))
        shown = len(kept[:PROFILED])
        profile = level_profile(tree, flow_labels(tree, shown), shown, w)
        if noise:
            labels[below_borders(arcs, labels, tree["node_levels"][:], len(kept))] = -1
    else:
        labels = cores(tree, kept)
        profile = shaving_profile(tree, kept[:PROFILED], w)
        if not noise:
            labels = label_the_rest(tree, arcs, labels, n_near)
    sizes = bincount(labels, w, len(kept) + 1)[:-1]  # noise, at −1, falls into the last
    numbers = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)
    labels = np.append(numbers, np.int32(-1))[labels]
    return Cut(
        labels=arcs.workspace.write(f"ant.labels{len(kept)}", 0, labels),
        branches=kept[np.argsort(numbers)],
        profiled=numbers[:PROFILED],
        profile=profile,
        level_shares=tree["level_shares"],
    )
