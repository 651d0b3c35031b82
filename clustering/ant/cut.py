"""From a hierarchy to flat clusters, with coarse and fine ones around them."""

from typing import TypedDict

import numpy as np

from swarmcluster.clustering.ant.graph.arcs import Arcs
from swarmcluster.clustering.ant.graph.sets import bincount
from swarmcluster.clustering.ant.graph.votes import majority_labels
from swarmcluster.clustering.ant.hierarchy import Hierarchy, owners
from swarmcluster.clustering.ant.trees import TREES, loaded
from swarmcluster.clustering.core.levels import clearest_count, coarse_counts, fine_counts
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array

PROFILED = 30  # clusters in the shaving diagram


class CutLevels(TypedDict):
    """The coarse and the fine clusters around a cut's own."""

    coarse: Array  # (clusters,): each one's coarse cluster
    parents: Array  # (fine clusters,): each one's cluster
    fine: Piece  # (nodes,): −1 for noise


class Cut(TypedDict):
    """Flat clusters, numbered by falling weight, and the data of their shaving diagram."""

    labels: Piece  # (nodes,): −1 for noise
    n_clusters: int
    levels: CutLevels | None  # None before format version 3
    profiled: Array  # the strongest clusters, which the diagram shows
    profile: Array  # (profiled, height levels): the weight of each at each
    level_shares: Array  # of the tree that was cut, which may be finer than the stored one


def cut_tree(arcs: Arcs, tree: Hierarchy, weights: Piece, k: int, noise: bool) -> Cut:
    """Label the nodes by the first k branches. With `noise`, those in the fringes get −1."""
    kind = TREES[tree["kind"]]
    tree = loaded(tree)
    w = weights[:]
    labels, numbers = by_weight(kind.label(tree, arcs, k, noise), w, k)
    coarse = np.empty(k, np.int32)
    coarse[numbers] = owners(tree["parents"][:k], _coarse_count(tree, k))
    n_fine = _fine_count(tree, k)
    finer = kind.label(tree, arcs, n_fine, False) if n_fine > k else labels
    return Cut(
        labels=arcs.workspace.write(f"ant.labels{k}", 0, labels),
        n_clusters=k,
        levels=nested(coarse, labels, finer, w, arcs.workspace),
        profiled=numbers[:PROFILED],
        profile=kind.profile(tree, min(k, PROFILED), w),
        level_shares=tree["level_shares"],
    )


def _coarse_count(tree: Hierarchy, k: int) -> int:
    """The number of coarse clusters that hold k clusters."""
    return clearest_count(tree["strengths"][1:k], coarse_counts(k))


def _fine_count(tree: Hierarchy, k: int) -> int:
    """The number of fine clusters in k clusters. It stops short of parts that do not stand out."""
    return max(min(max(fine_counts(k)[0], tree["n_clusters"]), tree["n_clear"]), k)


def by_weight(labels: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """Renumber `count` labels by falling weight. Returns the new labels, and each old one's number.

    Noise stays −1.
    """
    sizes = bincount(labels, weights, count + 1)[:-1]  # noise falls into the last
    numbers = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)
    return np.append(numbers, np.int32(-1))[labels], numbers


def nested(
    coarse: Array, labels: Array, finer: Array, weights: Array, workspace: Workspace
) -> CutLevels:
    """Make the levels of clusters whose coarse ones are given, from the nodes' `finer` labels.

    Those need not follow the clusters' borders exactly. Each belongs to the cluster that has most
    of it, and its other nodes join the heaviest fine cluster of their own cluster.
    """
    k = len(coarse)
    count = int(finer.max()) + 1
    homes = np.append(majority_labels(finer, labels, count), np.arange(k, dtype=np.int32))
    sizes = bincount(finer, weights, count + 1)[:-1]
    heaviest = np.append(count + np.arange(k, dtype=np.int32), np.int32(-1))
    for part in np.argsort(sizes, kind="stable"):
        if homes[part] >= 0:
            heaviest[homes[part]] = part
    at_home = (finer >= 0) & (labels >= 0) & (homes[finer] == labels)
    fine, numbers = by_weight(np.where(at_home, finer, heaviest[labels]), weights, len(homes))
    return CutLevels(
        coarse=np.unique(coarse, return_inverse=True)[1].astype(np.int32),
        parents=homes[np.argsort(numbers)][: fine.max() + 1],
        fine=workspace.write(f"ant.fine{k}", 0, fine),
    )
