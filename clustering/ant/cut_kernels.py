"""The loops that propagate labels from the clusters' cores to all other nodes.

`parents` and `labels` are (nodes,). Unlabelled nodes are joined in union-find sets, so that a whole
set gets a label at once. A set's label is stored at its root.
"""

import numpy as np

from swarmcluster.clustering.ant.tree_kernels import find
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel

UNLABELLED = -1
UNVISITED = -2


@inlined
def _most_common(votes: Array, count: int) -> int:
    """The commonest of votes[:count]; the earliest wins a tie."""
    winner = votes[0]
    most = 0
    for a in range(count):
        same = 0
        for b in range(a, count):
            same += votes[b] == votes[a]
        if same > most:
            winner = votes[a]
            most = same
        if 2 * most >= count:
            break
    return int(winner)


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
            labels[own] = _most_common(votes, count) if count else UNLABELLED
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


@kernel
def vote(labels: Array) -> Array:
    """The commonest label in each row of (n, voters); the earliest wins a tie."""
    winners = np.empty(len(labels), np.int32)
    for i in range(len(labels)):
        winners[i] = _most_common(labels[i], labels.shape[1])
    return winners


@kernel
def majority_vote(nodes: Array, votes: Array, winners: Array, leads: Array) -> None:
    """Update each node's majority label with the `votes` (n,) of rows at `nodes` (n,).

    It is Boyer and Moore's streaming rule.

    `winners` and `leads` (nodes,) carry on from block to block. A majority always wins.
    """
    for row, node in enumerate(nodes):
        if leads[node] == 0:
            winners[node] = votes[row]
        leads[node] += 1 if winners[node] == votes[row] else -1


@kernel
def weighted_vote(labels: Array, squared: Array) -> Array:
    """For each row of `labels` (n, voters), the label whose voters have most Σ 1/squared.

    `squared` (n, voters) are their squared distances. The earliest wins a tie.
    """
    winners = np.empty(len(labels), np.int32)
    for i in range(len(labels)):
        most = -1.0
        for label in labels[i]:
            total = 0.0
            for j in range(labels.shape[1]):
                total += (labels[i, j] == label) / (squared[i, j] + 1e-100)
            if total > most:
                most = total
                winners[i] = label
    return winners


@kernel
def rows_near_other_labels(cells: Array, label_range: Array, labels: Array) -> Array:
    """The numbers of the rows whose `cells` (n, probes; −1 is none) hold another label.

    `label_range` (cells, 2) is the lowest and the highest label in each cell.
    """
    is_mixed = np.zeros(len(cells), np.bool_)
    for i in range(len(cells)):
        for j in range(cells.shape[1]):
            cell = cells[i, j]
            if cell >= 0 and not label_range[cell, 0] == label_range[cell, 1] == labels[i]:
                is_mixed[i] = True
    return np.flatnonzero(is_mixed)
