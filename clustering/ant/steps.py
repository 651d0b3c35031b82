"""The steps from a graph to labelled nodes.

Each is one task that streams the graph and holds a few numbers a node. What it finds for each node
goes to the workspace, so that the submitting process holds none of it.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.cut import cores, label_the_rest, shaving_profile
from swarmcluster.clustering.ant.pheromone import Scores, expected_flow, random_walks
from swarmcluster.clustering.ant.ranking import rank
from swarmcluster.clustering.ant.tree import Tree, grow_tree
from swarmcluster.clustering.ant.tree_kernels import totals
from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.workspace import Piece, Workspace

_PER_NODE = ("node_branches", "node_joined", "node_levels", "links")
# A further arc appears this many times ln(its rank / the number of near arcs) lower. Without any,
# a thin cluster that chance breaks in two would stay broken down to the last level.
_DROP, _LARGEST_DROP = 4.0, 4.0
PROFILED = 30  # clusters in the shaving diagram


class Form(NamedTuple):
    """The constants in which the paper's form and the default differ."""

    neighbours: int
    near: int  # so many arcs of a node hold its component together
    lightest: float  # in nodes of mean weight
    walk: tuple[float, float] | None  # α and β, if ants walk at random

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
    }


def shave(
    arcs: Arcs,
    points: list[Piece],
    nodes: dict[str, Any],
    form: Form,
    least_weight: float | None,
    workspace: Workspace,
) -> dict[str, Any]:
    """The tree, its branches ranked. `least_weight` is a cluster's, in the rows' own weights."""
    weights = nodes["weights"][:]
    scores = Scores(np.empty(0), nodes["heights"][:], nodes["unit_height"])
    drops = _DROP * np.log(np.maximum(np.arange(1, arcs.k + 1) / max(form.near, 1), 1))
    drops = drops[drops <= _LARGEST_DROP][: arcs.k if form.near else 0]
    if least_weight is None:
        loads, lightest = np.maximum(weights, 1), form.lightest
    else:
        loads, lightest = weights.copy(), least_weight / nodes["mean_weight"] * (1 - 1e-6)
    tree = grow_tree(arcs, points, scores, weights, drops, loads, lightest)
    del scores, loads

    every = cores(tree, np.arange(len(tree["parents"])))
    tree, ranking = rank(tree, arcs, label_the_rest(tree, arcs, every, form.near), weights)
    name = f"ant.tree{form.near}"
    return dict(ranking) | {
        key: workspace.write(f"{name}.{key}", 0, cast(Array, part)) if key in _PER_NODE else part
        for key, part in tree.items()
    }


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
    tree = cast(Tree, stored | {key: stored[key][:] for key in _PER_NODE})
    labels = core = cores(tree, kept)
    if not noise:
        labels = label_the_rest(tree, arcs, core, form.near)
    w = weights[:]
    sizes = totals(labels, w, len(kept) + 1)[:-1]  # noise, at −1, falls into the last
    numbers = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)
    labels = np.append(numbers, np.int32(-1))[labels]
    return {
        "labels": workspace.write(f"ant.labels{len(kept)}", 0, labels),
        "branches": kept[np.argsort(numbers)],
        "profile": shaving_profile(tree, kept[:PROFILED], w),
        "profiled": numbers[:PROFILED],
    }
