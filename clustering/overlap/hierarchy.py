"""An overlapping hierarchy over weighted leaves, and its cuts.

Each step takes the most similar pair of clusters and merges the smaller, A, into the other, B. If a
cluster C that is disjoint from A is nearly as similar to it, A joins C as well. A step removes one
cluster, so n − k steps leave k. Heights can invert, so cuts go by step.
"""

from typing import TypedDict

import numpy as np

from swarmcluster.clustering.core.descriptions import BroaderCluster
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.overlap import hierarchy_kernels as kernels
from swarmcluster.clustering.overlap.hierarchy_kernels import Rule, State

LINKAGES = {
    "single": kernels.SINGLE,
    "complete": kernels.COMPLETE,
    "average": kernels.AVERAGE,
    "exclusive": kernels.EXCLUSIVE,
    "osam": kernels.OSAM,
}
BYTES_A_PAIR = 16  # the three square arrays of `State`


class Hierarchy(TypedDict):
    """The n − 1 merges. A cluster is identified by its *slot*: the number of one of its leaves."""

    merges: Array  # int64 (n − 1, 3): A, B, and C or −1
    heights: Array  # the dissimilarity of A and B
    osam: list[float]  # the slope and the intercept that were in force


def agglomerate(d: Array, w: Array, rule: Rule, most: int, *, refit: bool = False) -> Hierarchy:
    """Build the overlapping hierarchy of leaves with dissimilarities d (n, n) and weights w.

    A leaf is in at most `most` clusters at a time.

    With `refit`, OSAM's line is first fitted to a run of average linkage, as the paper does.
    """
    if refit and rule.linkage == kernels.OSAM:
        n, x, y, xx, xy = _run(d, w, rule._replace(linkage=kernels.AVERAGE), most)[2]
        if n * xx - x * x > 1e-9 * x * x:  # otherwise too little overlapped to draw a line
            slope = float((n * xy - x * y) / (n * xx - x * x))
            rule = rule._replace(slope=slope, intercept=float((y - slope * x) / n))
    merges, heights, _ = _run(d, w, rule, most)
    return Hierarchy(merges=merges, heights=heights, osam=[rule.slope, rule.intercept])


def _run(d: Array, w: Array, rule: Rule, most: int) -> tuple[Array, Array, Array]:
    """Set up and run the agglomeration kernel on dissimilarities d (n, n) and weights w.

    Returns the merges, their heights, and the sums for refitting OSAM's line.
    """
    n = len(w)
    between = d.copy()
    np.fill_diagonal(between, np.inf)
    state = State(
        d=d,
        w=w,
        member=_singletons(n, most),
        mass=w.copy(),
        to_leaf=d * w[:, None] if rule.linkage >= kernels.AVERAGE else d.astype(np.float64),
        between=between,
        least=between.min(axis=1),
        partner=between.argmin(axis=1),
        moments=np.zeros(5),
    )
    merges = np.empty((n - 1, 3), np.int64)
    heights = np.empty(n - 1)
    kernels.agglomerate(state, rule, merges, heights)
    return merges, heights, state.moments


def _singletons(n: int, most: int) -> Array:
    """The memberships (n, most) before any merge: leaf i is in cluster i, padded with −1."""
    member = np.full((n, most), -1, np.int32)
    member[:, 0] = np.arange(n)
    return member


def slots_at(merges: Array, k: int) -> Array:
    """The sorted ids (slots) of the clusters that are left when merging stops at k.

    Cuts number their clusters in this order.
    """
    n = len(merges) + 1
    return np.setdiff1d(np.arange(n), merges[: n - k, 0])


def cover(merges: Array, k: int, most: int) -> Array:
    """Each leaf's clusters in the cut into k: int32 (n, most), main first, padded with −1."""
    n = len(merges) + 1
    member = _singletons(n, most)
    kernels.replay(member, np.array(merges[: n - k], np.int64))
    return np.where(member < 0, -1, np.searchsorted(slots_at(merges, k), member)).astype(np.int32)


def partition(merges: Array, k: int) -> Array:
    """Each leaf's main cluster in the cut into k, found in linear time."""
    n = len(merges) + 1
    slot = list(range(n))
    for a, b, _ in merges[: n - k][::-1].tolist():
        slot[a] = slot[b]
    return np.searchsorted(slots_at(merges, k), slot)


def broader_clusters(merges: Array, similarities: Array, k: int) -> list[BroaderCluster]:
    """The tree above the cut at k, bottom-up, as JSON. Each node has two children.

    A child is {"cluster": its number at the cut} or {"node": its place in the list}.
    """
    at = {slot: ({"cluster": i}, {i}) for i, slot in enumerate(slots_at(merges, k).tolist())}
    first = len(merges) + 1 - k
    nodes: list[BroaderCluster] = []
    for (a, *hosts), similarity in zip(merges[first:].tolist(), similarities[first:], strict=True):
        joining, its_clusters = at.pop(a)
        for host in (slot for slot in hosts if slot >= 0):
            child, clusters = at[host]
            at[host] = {"node": len(nodes)}, clusters | its_clusters
            nodes.append(
                {
                    "node": len(nodes),
                    "children": [child, joining],
                    "clusters": sorted(at[host][1]),
                    "similarity": float(similarity),
                }
            )
    return nodes


def scipy_linkage(merges: Array, heights: Array) -> Array:
    """Convert merges to SciPy's linkage matrix, leaving out overlaps. Sizes count leaves."""
    n = len(merges) + 1
    name = list(range(n))
    size = [1] * n
    matrix = np.empty((n - 1, 4))
    for step, (a, b, _) in enumerate(merges.tolist()):
        size[b] += size[a]
        matrix[step] = *sorted((name[a], name[b])), heights[step], size[b]
        name[b] = n + step
    return matrix
