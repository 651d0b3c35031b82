"""Three ways to divide a chain's occupied nodes into k clusters.

Each takes nodes (m, d) in chain order and their weights `hits` (m,), and returns labels (m,) for
each of several k up to m.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

from swarmcluster.clustering.kernels.jit import Array

_GINI = 0.3  # how unequal the clusters may grow before the smallest must be merged


def gaps(nodes: Array) -> Array:
    """The distance from each node to the next."""
    return np.asarray(np.linalg.norm(np.diff(nodes.astype(np.float64), axis=0), axis=1))


def cut_at_gaps(nodes: Array, hits: Array, ks: Sequence[int]) -> list[Array]:
    """For each k, label the chain's nodes by cutting its k − 1 longest links, as in the paper."""
    longest = np.argsort(-gaps(nodes), kind="stable")
    return [_segments(longest[: k - 1] + 1, len(nodes)) for k in ks]


def cut_optimally(means: Array, hits: Array, ks: Sequence[int]) -> list[Array]:
    """For each k, label the chain's nodes by the k segments of least squared error.

    They are found by dynamic programming on Σ ‖Σ w x‖² / Σ w.
    """
    m = len(means)
    sums = np.zeros((m + 1, means.shape[1]))
    np.cumsum((means - hits @ means / hits.sum()) * hits[:, None], axis=0, out=sums[1:])
    # merit[j, i] is that term for the segment of nodes i to j − 1.
    mass = np.cumsum(np.triu(np.broadcast_to(hits, (m + 1, m))), axis=1).T
    merit = np.full((m + 1, m + 1), -np.inf)
    np.divide(squareform(pdist(sums, "sqeuclidean"))[1:], mass, out=merit[1:], where=mass > 0)
    best = merit[:, 0]
    last_start = []
    for _ in range(max(ks) - 1):
        options = merit + best
        last_start.append(options.argmax(axis=1))
        best = options[np.arange(m + 1), last_start[-1]]
    cuts = []
    for k in ks:
        starts = [m]
        for table in reversed(last_start[: k - 1]):
            starts.append(table[starts[-1]])
        cuts.append(_segments(np.array(starts[1:], int), m))
    return cuts


def cut_by_genie(nodes: Array, hits: Array, ks: Sequence[int]) -> list[Array]:
    """For each k, label the nodes by Genie clustering, which ignores their order.

    That is single linkage, but the lightest cluster merges first while sizes are too unequal.
    """
    # To SciPy a zero is no edge. Lengthening all edges alike leaves the tree as it is.
    lengths = pdist(nodes)
    tree = minimum_spanning_tree(squareform(1 + lengths / (lengths.max(initial=0) or 1))).tocoo()
    edges = np.column_stack([tree.row, tree.col])[np.argsort(tree.data, kind="stable")]
    owner = np.arange(len(nodes))
    mass = hits.astype(np.float64)
    cuts = {}
    for k in range(len(nodes), min(ks) - 1, -1):
        if k in ks:
            cuts[k] = np.unique(owner, return_inverse=True)[1]
        if k > 1:
            sizes = np.sort(mass[mass > 0])
            chosen = 0
            if np.arange(1 - k, k, 2) @ sizes > _GINI * (k - 1) * sizes.sum():
                chosen = int((mass[owner[edges]] == sizes[0]).any(axis=1).argmax())
            kept, merged = np.sort(owner[edges[chosen]])
            owner[owner == merged] = kept
            mass[kept] = mass[kept] + mass[merged]
            mass[merged] = 0
            edges = np.delete(edges, chosen, axis=0)
    return [cuts[k] for k in ks]


def _segments(starts: Array, m: int) -> Array:
    """Label m nodes by segment, where a new segment begins at each of `starts`."""
    return np.searchsorted(np.sort(starts), np.arange(m), side="right")


CUTS = {"optimal": cut_optimally, "genie": cut_by_genie, "gap": cut_at_gaps}
