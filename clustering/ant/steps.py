"""The steps from a graph to labelled nodes.

Each is one task that streams the graph and holds a few numbers a node. What it finds for each node
goes to the workspace, so that the submitting process holds none of it.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from swarmcluster.clustering.ant.arcs import BAND_VALUES, HELD_ARCS, Arcs
from swarmcluster.clustering.ant.borders import SAMPLE_VALUES
from swarmcluster.clustering.ant.cut import cores, label_the_rest, shaving_profile
from swarmcluster.clustering.ant.flow_cut import below_borders, flow_labels, flow_profile
from swarmcluster.clustering.ant.flow_tree import grow_flow_tree
from swarmcluster.clustering.ant.pheromone import Scores, expected_flow, random_walks
from swarmcluster.clustering.ant.ranking import rank
from swarmcluster.clustering.ant.tree import Tree, grow_tree, shaved_shares, shaving_levels
from swarmcluster.clustering.ant.tree_kernels import totals
from swarmcluster.clustering.ant.walk import KEPT_PAIRS, Walk
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array

_PER_NODE = ("node_branches", "node_joined", "node_levels", "links")
# A further arc appears this many times ln(its rank / the number of near arcs) lower. Without any,
# a thin cluster that chance breaks in two would stay broken down to the last level.
_DROP, _LARGEST_DROP = 4.0, 4.0
# In fewer dimensions than this, neighbour distances vary enough for the pheromone to show every
# valley. In more, they hardly vary, and only the flow does.
FLOW_DIMENSION = 4
# Arcs of a node that carry flow. More would blur small groups, among micro-clusters sooner.
_WALKED, _WALKED_BY_MICROCLUSTERS = 15, 8
# The resolution of the leaves within each community. It is raised if a cut needs more of them.
_COARSEST, _FINER, _FINEST = 2.0, 4.0, 32.0
# What growing the tree holds for each node, and for each pair of groups with flow between them.
_NODE_BYTES, _PAIR_BYTES = 52, 48
PROFILED = 30  # clusters in the shaving diagram


class Form(NamedTuple):
    """The constants in which the paper's form and the default differ."""

    neighbours: int
    near: int  # so many arcs of a node hold its component together, or carry flow
    lightest: float  # in nodes of mean weight
    walk: tuple[float, float] | None  # α and β, if ants walk at random
    resolution: float | None = None  # of the leaves, if the tree grows from the flow

    @classmethod
    def paper(cls, n: int, alpha: float, beta: float) -> "Form":
        k = math.isqrt(n)
        return cls(k, k, min(0.02 * n, math.sqrt(n) / 2), (alpha, beta))

    @classmethod
    def flow(cls, n: int, width: int) -> "Form":
        if width == 1:
            # On a line any run of wide spacings cuts the graph, unless arcs reach well past it.
            k = min(64, 2 * math.isqrt(n))
            return cls(k, k, 3, None)
        # Beyond small data, 15 neighbours find the same clusters as 30 in half the time.
        k = min(max(math.isqrt(n), 2), 30 if n <= 2**16 else 15)
        return cls(k, min(k, 8), 3, None)

    @property
    def tree_name(self) -> str:
        """Under which its tree is kept in the workspace."""
        return f"ant.tree{self.near if self.resolution is None else f'-{self.resolution:.0f}'}"

    def by_flow(self, *, microclusters: bool) -> "Form":
        """The form whose tree grows from the flow."""
        near = min(self.neighbours, _WALKED_BY_MICROCLUSTERS if microclusters else _WALKED)
        # A few outliers often happen to be each other's nearest, and then keep their ants.
        lightest = max(self.lightest, near / 2)
        return self._replace(near=near, lightest=lightest, resolution=_COARSEST)

    def finer(self) -> "Form | None":
        """The form with more leaves, or None. At last the tree is shaved on ever fewer arcs."""
        if self.resolution is not None:
            resolution = _FINER * self.resolution
            return self._replace(resolution=resolution if resolution <= _FINEST else None)
        near, lightest = self.near * 2 // 3, min(self.near // 2, 3)
        return self._replace(near=near, lightest=lightest) if self.near else None


def tree_bytes(n: int, width: int, k: int) -> int:
    """The most memory that a step takes on a graph of n nodes with k arcs each."""
    shaving = 8 * min(BAND_VALUES, 2 * n * k)
    flow = _PAIR_BYTES * min(max(n, KEPT_PAIRS), n * k) + 8 * min(SAMPLE_VALUES, 32 * n * width)
    held = 12 * n * k * (n * k <= HELD_ARCS)
    return _NODE_BYTES * n + held + max(shaving, flow * (width >= FLOW_DIMENSION))


def lay_pheromone(
    arcs: Arcs, weights: list[Piece], form: Form, seed: int, workspace: Workspace
) -> dict[str, Any]:
    """Each node's weight on a scale where 1 is usual, its pheromone, and its height."""
    given = np.concatenate([piece[:].astype(np.float32) for piece in weights])
    # One row with a million copies must not make all others weightless.
    scaled = np.minimum(given, np.median(given[given > 0]) * max(3, len(given) / 20))
    mean = float(scaled.mean(dtype=np.float64))
    np.maximum(scaled / np.float32(mean), 1e-6, out=scaled)
    del given
    if form.walk is None:
        scores = expected_flow(arcs, scaled)
    else:
        scores = random_walks(arcs, *form.walk, block_rng(seed, 3))
    arrays = {"weights": scaled, "pheromone": scores.pheromone, "heights": scores.heights}
    kept = {key: workspace.write(f"ant.{key}", 0, values) for key, values in arrays.items()}
    return kept | {
        "unit_height": scores.unit_height,
        "mean_weight": mean,
        "dimension": arcs.dimension(),
        "outer_dimension": arcs.outer_dimension(),
    }


def grow(
    arcs: Arcs,
    points: list[Piece],
    nodes: dict[str, Any],
    form: Form,
    least_weight: float | None,
    seed: int,
    workspace: Workspace,
) -> dict[str, Any]:
    """The tree, its branches ranked. `least_weight` is a cluster's, in the rows' own weights."""
    weights = nodes["weights"][:]
    if least_weight is None:
        limit = np.maximum(weights, 1), form.lightest
    else:
        limit = weights.copy(), least_weight / nodes["mean_weight"] * (1 - 1e-6)
    if form.resolution is None:
        tree = _shave(arcs, points, nodes, weights, form, *limit)
    else:
        walk = Walk.on(arcs, form.near, weights)
        tree = grow_flow_tree(walk, points, form.resolution, *limit, block_rng(seed, 9))
        walk.discard()
        shavings, levels = shaving_levels(nodes["heights"][:], weights)
        tree["node_levels"] = levels
        tree["level_shares"] = shaved_shares(levels, weights, len(shavings) + 1)
    return {
        key: workspace.write(f"{form.tree_name}.{key}", 0, part) if key in _PER_NODE else part
        for key, part in tree.items()
    }


def _shave(
    arcs: Arcs,
    points: list[Piece],
    nodes: dict[str, Any],
    weights: Array,
    form: Form,
    loads: Array,
    lightest: float,
) -> dict[str, Any]:
    scores = Scores(np.empty(0), nodes["heights"][:], nodes["unit_height"])
    drops = _DROP * np.log(np.maximum(np.arange(1, arcs.k + 1) / max(form.near, 1), 1))
    drops = drops[drops <= _LARGEST_DROP][: arcs.k if form.near else 0]
    tree = grow_tree(arcs, points, scores, weights, drops, loads, lightest)
    del scores
    every = cores(tree, np.arange(len(tree["parents"])))
    tree, ranking = rank(tree, arcs, label_the_rest(tree, arcs, every, form.near), weights)
    return {**ranking, **tree}


def cut(
    arcs: Arcs,
    stored: dict[str, Any],
    weights: Piece,
    kept: Array,
    form: Form,
    noise: bool,
    workspace: Workspace,
) -> dict[str, Any]:
    """Each node's cluster, numbered by falling weight, and the numbers for the shaving diagram."""
    tree, w = stored | {key: stored[key][:] for key in _PER_NODE if key in stored}, weights[:]
    if form.resolution is None:
        shaved = cast(Tree, tree)
        labels, profile = cores(shaved, kept), shaving_profile(shaved, kept[:PROFILED], w)
        if not noise:
            labels = label_the_rest(shaved, arcs, labels, form.near)
    else:
        labels, profile = flow_labels(tree, len(kept)), flow_profile(tree, len(kept[:PROFILED]), w)
        if noise:
            labels[below_borders(arcs, labels, tree["node_levels"], len(kept))] = -1
    sizes = totals(labels, w, len(kept) + 1)[:-1]  # noise, at −1, falls into the last
    numbers = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)
    labels = np.append(numbers, np.int32(-1))[labels]
    return {
        "labels": workspace.write(f"ant.labels{len(kept)}", 0, labels),
        "branches": kept[np.argsort(numbers)],
        "profile": profile,
        "profiled": numbers[:PROFILED],
    }
