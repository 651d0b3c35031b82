"""The loops by which neighbours vote on a label."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, inlined, kernel

VOTERS = 5


@inlined
def most_common(votes: Array, count: int) -> int:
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
def vote(labels: Array) -> Array:
    """The commonest label in each row of (n, voters); the earliest wins a tie."""
    winners = np.empty(len(labels), np.int32)
    for i in range(len(labels)):
        winners[i] = most_common(labels[i], labels.shape[1])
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


def majority_labels(groups: Array, labels: Array, count: int) -> Array:
    """For each of `count` groups of nodes, the label that most of them have; −1 if none has any."""
    winners = np.full(count, -1, np.int32)
    voting = (groups >= 0) & (labels >= 0)
    majority_vote(groups[voting], labels[voting], winners, np.zeros(count, np.int64))
    return winners
