"""The loops of the overlapping agglomeration.

A cluster lives in a *slot*, which at first holds the leaf of the same number. `member` (n, m) lists
each leaf's slots, its main one first, padded with −1. Everything is a dissimilarity d, which under
cosine is 1 − similarity.
"""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel

SINGLE, COMPLETE, AVERAGE, EXCLUSIVE, OSAM = range(5)


class Rule(NamedTuple):
    """How clusters are compared, and when one joins two others."""

    linkage: int
    overlap: float  # δ
    top: float  # similarity = top − d
    cautious: bool  # the margin is also at most δ · d, so tight clusters do not all overlap
    slope: float  # OSAM's constants
    intercept: float


class State(NamedTuple):
    """All arrays of an agglomeration of n leaves."""

    d: Array  # float32 (n, n), between leaves
    w: Array  # (n,) the leaves' weights
    member: Array  # int32 (n, m)
    mass: Array  # (n,) each slot's weight; 0 once it is merged away
    to_leaf: Array  # (n, n) from slot to leaf: the least, the greatest or the weighted sum of d
    between: Array  # float32 (n, n) the linkage between slots; infinite for those that are gone
    least: Array  # float32 (n,) a lower bound on each row of `between`
    partner: Array  # (n,) where that bound was met
    moments: Array  # (5,) the sums of 1, x, y, x² and xy that refit OSAM's line


@kernel
def agglomerate(state: State, rule: Rule, merges: Array, heights: Array) -> None:
    """Merge the closest clusters until one is left, recording each step.

    In a step, cluster A merges into B, and also into C unless that is −1. `merges` (n − 1, 3) gets
    these slots, and `heights` (n − 1,) the dissimilarity of A and B.
    """
    for step in range(len(merges)):
        a, b = _closest_pair(state)
        if state.mass[a] > state.mass[b]:
            a, b = b, a
        heights[step] = state.between[a, b]
        c = _second_host(state, rule, a, b) if rule.overlap > 0 else -1
        merges[step, 0] = a
        merges[step, 1] = b
        merges[step, 2] = c

        hosts = merges[step, 1 : 3 if c >= 0 else 2]
        for host in hosts:
            _absorb(state, rule.linkage, a, host)
        _move_members(state.member, a, b, c)
        state.mass[a] = 0.0
        state.least[a] = np.inf
        for slot in range(len(state.mass)):
            state.between[slot, a] = state.between[a, slot] = np.inf
        for host in hosts:
            _link_again(state, rule, host)


@kernel
def replay(member: Array, merges: Array) -> None:
    """Apply recorded `merges` (steps, 3) to the leaves' clusters in `member` (n, m), in place."""
    for step in range(len(merges)):
        _move_members(member, merges[step, 0], merges[step, 1], merges[step, 2])


@kernel
def _place(member: Array, leaf: int, slot: int) -> int:
    """The column of `member` (n, m) in which a leaf lists cluster `slot`; −1 if it is not in it."""
    for place in range(member.shape[1]):
        if member[leaf, place] == slot:
            return place
    return -1


@kernel
def _move_members(member: Array, a: int, b: int, c: int) -> None:
    """In `member` (n, m), move the leaves of cluster a to b, and also to c unless that is −1."""
    last = member.shape[1] - 1
    for leaf in range(len(member)):
        in_a = _place(member, leaf, a)
        if in_a < 0:
            continue
        in_b = _place(member, leaf, b)
        member[leaf, in_a] = b
        if in_b >= 0:
            for place in range(max(in_a, in_b), last):
                member[leaf, place] = member[leaf, place + 1]
            member[leaf, last] = -1
        if c >= 0:
            free = last
            while member[leaf, free - 1] < 0:
                free -= 1
            member[leaf, free] = c


@kernel
def _closest_pair(state: State) -> tuple[int, int]:
    """The two clusters with the least linkage between them.

    A row of `between` is searched only if its bound is stale.
    """
    least = state.least
    partner = state.partner
    between = state.between
    while True:
        a = 0
        for slot in range(len(least)):
            if least[slot] < least[a]:
                a = slot
        if between[a, partner[a]] == least[a]:
            return a, partner[a]
        least[a] = np.inf
        for slot in range(len(least)):
            if between[a, slot] < least[a]:
                least[a] = between[a, slot]
                partner[a] = slot


@kernel
def _second_host(state: State, rule: Rule, a: int, b: int) -> int:
    """The further cluster that a joins as it merges into b, or −1 if there is none.

    It is the nearest that shares no leaf with a, if it is nearly as near as b and a's leaves have
    room for another cluster.
    """
    member = state.member
    excluded = np.zeros(len(state.mass), np.bool_)
    excluded[b] = True
    for leaf in range(len(member)):
        if _place(member, leaf, a) >= 0:
            if member[leaf, -1] >= 0 and _place(member, leaf, b) < 0:
                return -1
            for place in range(member.shape[1]):
                if member[leaf, place] >= 0:
                    excluded[member[leaf, place]] = True
    height = np.float64(state.between[a, b])
    scale = abs(rule.top - height)
    c = -1
    limit = height + rule.overlap * (min(scale, abs(height)) if rule.cautious else scale)
    for slot in range(len(excluded)):
        if not excluded[slot] and state.between[a, slot] < limit:
            c = slot
            limit = state.between[a, slot]
    return c


@kernel
def _absorb(state: State, linkage: int, a: int, host: int) -> None:
    """Update cluster `host`'s weight and dissimilarities to all leaves, as it takes in a."""
    to_leaf = state.to_leaf
    n = len(state.w)
    for j in range(n):
        if linkage == SINGLE:
            to_leaf[host, j] = min(to_leaf[host, j], to_leaf[a, j])
        elif linkage == COMPLETE:
            to_leaf[host, j] = max(to_leaf[host, j], to_leaf[a, j])
        else:
            to_leaf[host, j] += to_leaf[a, j]
    for leaf in range(n):
        if _place(state.member, leaf, a) < 0:
            continue
        if _place(state.member, leaf, host) < 0:
            state.mass[host] += state.w[leaf]
        elif linkage >= AVERAGE:  # a shared leaf was counted twice
            for j in range(n):
                to_leaf[host, j] -= state.w[leaf] * state.d[leaf, j]


@kernel
def _link_again(state: State, rule: Rule, a: int) -> None:
    """Recompute the linkage between cluster a and every other, in one sweep over the leaves."""
    member = state.member
    n = len(state.w)
    linkage = rule.linkage
    link = np.empty(n)
    shares = np.zeros(n, np.bool_)
    for slot in range(n):
        link[slot] = np.inf if linkage == SINGLE else 0.0
    for leaf in range(n):
        inside = _place(member, leaf, a) >= 0
        to_leaf = state.to_leaf[a, leaf]
        for place in range(member.shape[1]):
            slot = member[leaf, place]
            if slot < 0:
                break
            shares[slot] |= inside
            if linkage == SINGLE:
                link[slot] = min(link[slot], to_leaf)
            elif linkage == COMPLETE:
                link[slot] = max(link[slot], to_leaf)
            else:
                link[slot] += state.w[leaf] * to_leaf
    state.least[a] = np.inf
    for b in range(n):
        if b == a or state.mass[b] == 0:
            continue
        if linkage >= AVERAGE and shares[b]:
            link[b] = _overlapping_link(state, rule, a, b, link[b])
        elif linkage >= AVERAGE:
            link[b] /= state.mass[a] * state.mass[b]
        value = np.float32(link[b])
        state.between[a, b] = state.between[b, a] = value
        if value < state.least[b]:
            state.least[b] = value
            state.partner[b] = a
        if value < state.least[a]:
            state.least[a] = value
            state.partner[a] = b


@kernel
def _overlapping_link(state: State, rule: Rule, a: int, b: int, total: float) -> float:
    """The linkage of two clusters that share leaves, from `total`, the sum of d over A × B.

    With O = A ∩ B, A′ = A ∖ B and B′ = B ∖ A, the sum over A′ × B′ is that over A × B, less those
    over A × O and B × O, plus that over O × O.
    """
    w = state.w
    shared = np.empty(len(state.w), np.intp)
    count = 0
    only_a = 0.0
    only_b = 0.0
    both = 0.0
    apart = total
    for leaf in range(len(w)):
        in_a = _place(state.member, leaf, a) >= 0
        in_b = _place(state.member, leaf, b) >= 0
        if in_a and in_b:
            shared[count] = leaf
            count = count + 1
            both = both + w[leaf]
            apart -= w[leaf] * (state.to_leaf[a, leaf] + state.to_leaf[b, leaf])
        elif in_a:
            only_a += w[leaf]
        elif in_b:
            only_b += w[leaf]
    for i in shared[:count]:
        for j in shared[:count]:
            apart += w[i] * w[j] * state.d[i, j]

    pairs = state.mass[a] * state.mass[b]
    union = only_a + only_b + both
    if rule.linkage == OSAM:
        guess = both * (rule.slope * union + rule.intercept)
        return float(1 - (only_a * only_b - apart + guess) / pairs)
    if rule.linkage == EXCLUSIVE and only_a * only_b > 0:
        return apart / (only_a * only_b)
    # The y of OSAM's line: the summed similarity that each shared row adds.
    brought = union - (total - apart) / both
    for i, term in enumerate((1.0, union, brought, union * union, union * brought)):
        state.moments[i] += term
    return float(total / pairs)
