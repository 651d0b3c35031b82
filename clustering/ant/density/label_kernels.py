"""The loops that propagate labels from the clusters' cores to all other nodes.

`parents` and `labels` are (nodes,). Unlabelled nodes are joined in union-find sets, so that a whole
set gets a label at once. A set's label is stored at its root.
"""

import numpy as np

from swarmcluster.clustering.ant.graph.sets import find
from swarmcluster.clustering.ant.graph.votes import most_common
from swarmcluster.clustering.kernels.jit import Array, kernel

UNLABELLED = -1
UNVISITED = -2


@kernel
def propagate_labels(
    records: Array, n_near: int, voters: int, parents: Array, labels: Array
) -> None:
    """Label unlabelled nodes by a vote of their `voters` nearest labelled neighbours.

    `records` is (m, 1 + k), and `labels` and `parents` (nodes,) change in place.

    A record is a node and its neighbours. Visited but unlabelled sets among the first `n_near` of
    those then join the node's set.
    """
    votes = np.empty(voters, np.int32)
    for i in range(len(records)):
        own = find(parents, records[i, 0])
        count = 0
        if labels[own] < 0:
            for j in records[i, 1:]:
                votes[count] = labels[np.uintp(find(parents, j))]
                count += votes[count] >= 0
                if count == voters:
                    break
            labels[own] = most_common(votes, count) if count else UNLABELLED
        for j in records[i, 1 : 1 + n_near]:
            other = find(parents, j)
            if labels[np.uintp(other)] == UNLABELLED and other != own:
                parents[other] = own


@kernel
def propagate_over_links(links: Array, parents: Array, labels: Array) -> None:
    """Give each still unlabelled set of nodes the label across its first link (m, 2).

    Afterwards `labels` (nodes,) holds each node's own label, and not only each root's.
    """
    for e in range(len(links)):
        a = find(parents, links[e, 0])
        b = find(parents, links[e, 1])
        if labels[a] < 0:
            parents[a] = b
        elif labels[b] < 0:
            parents[b] = a
    for node in range(len(labels)):
        labels[node] = labels[find(parents, node)]


@kernel
def count_crossings(
    first: int, neighbours: Array, used: int, basins: Array, parents: Array, crossings: Array
) -> None:
    """Add to `crossings` (branches,) the arcs that cross each branch's border.

    Such an arc has just one end among the nodes of the branch and its descendants. `basins`
    (nodes,) is each node's branch, and `neighbours` (n, k) are those from node `first` on.

    Each node's first `used` arcs count. Parents are numbered before their children.
    """
    for i in range(len(neighbours)):
        for j in neighbours[i, :used]:
            a = basins[first + i]
            b = basins[np.uintp(j)]
            while a != b:
                a, b = max(a, b), min(a, b)
                crossings[a] += 1
                a = parents[a]


@kernel
def add_to_parents(values: Array, parents: Array) -> None:
    """Add to each branch's entry in `values` (branches,) those of all its descendants.

    `parents` (branches,) are numbered before their children.
    """
    for branch in range(len(values) - 1, 0, -1):
        values[parents[branch]] += values[branch]
