"""One move of a centre, which reads only the rows of the clusters nearby.

x (n, d) and centres (k, d) are float32. Each cluster's rows are a linked list: it begins at `first`
(k,), goes on by `following` (n,) and ends with −1. `squared` (n,) is each row's squared distance to
its cluster's centre.
"""

import numpy as np

from swarmcluster.clustering.centres.kmeans_kernels import assign_and_sum
from swarmcluster.clustering.kernels.distances import nearest, squared_distances
from swarmcluster.clustering.kernels.jit import Array, inlined, kernel

NEIGHBOURS = 5  # of each of the two clusters, that take part in the repair
REPAIR_STEPS = 8
LEAST_GAIN = 1e-3  # of the error of the clusters that take part


@kernel
def link_members(labels: Array, k: int) -> tuple[Array, Array]:
    """Chain the rows of each cluster into a linked list, in rising order, from labels (n,).

    Returns each cluster's `first` row (k,), and each row's `following` one (n,). The end is −1.
    """
    first = np.full(k, -1, np.int32)
    following = np.empty(len(labels), np.int32)
    for row in range(len(labels) - 1, -1, -1):
        following[row] = first[labels[row]]
        first[labels[row]] = row
    return first, following


@kernel
def draw_member(w: Array, squared: Array, following: Array, row: int, mass: float) -> int:
    """Draw one of a cluster's rows by its share of the error, given a uniform `mass`.

    The first row of the list from `row` at which Σ w·squared passes `mass`; else the last.
    """
    while row >= 0 and following[row] >= 0:
        mass -= w[row] * squared[row]
        if mass < 0:
            break
        row = following[row]
    return max(row, 0)


@inlined
def _neighbourhood(centres: Array, a: int, b: int) -> Array:
    """The numbers of centres a and b and of the `NEIGHBOURS` nearest to each, without repeats."""
    pair = np.empty((2, centres.shape[1]), np.float32)
    for j in range(centres.shape[1]):
        pair[0, j] = centres[a, j]
        pair[1, j] = centres[b, j]
    squared = squared_distances(pair, centres)
    squared[0, a] = squared[1, b] = -1
    count = min(NEIGHBOURS + 1, len(centres))
    found = np.empty(2 * count, np.int64)
    size = 0
    for side in range(2):
        best = np.full(count, a, np.int64)
        least = np.full(count, np.inf, np.float32)
        for c in range(len(centres)):
            if squared[side, c] < least[count - 1]:
                at = count - 1
                while at > 0 and squared[side, c] < least[at - 1]:
                    best[at] = best[at - 1]
                    least[at] = least[at - 1]
                    at = at - 1
                best[at] = c
                least[at] = squared[side, c]
        for place in range(count):
            found[size] = best[place]
            new = True
            for earlier in range(size):
                new &= found[earlier] != best[place]
            size += new
    return found[:size]


@kernel
def try_move(
    x: Array,
    w: Array,
    first: Array,
    following: Array,
    squared: Array,
    centres: Array,
    moved: int,
    target: int,
    place: Array,
) -> bool:
    """Put centre `moved` at `place` (d,) in cluster `target`, and take Lloyd's steps around both.

    Returns whether the error fell. If so, `centres`, the lists and `squared` are updated in place.
    """
    members = _neighbourhood(centres, moved, target)
    d = x.shape[1]
    size = len(members)
    trial = np.empty((size, d), np.float32)
    rows = np.empty(len(x), np.uintp)
    count = 0
    for c in range(size):
        for j in range(d):
            trial[c, j] = place[j] if members[c] == moved else centres[members[c], j]
        row = first[members[c]]
        while row >= 0:
            rows[count] = row
            count = count + 1
            row = following[row]
    near_x = np.empty((count, d), np.float32)
    near_w = np.empty(count)
    goal = 0.0
    for i in range(count):
        near_w[i] = w[rows[i]]
        goal += (1 - LEAST_GAIN) * near_w[i] * squared[rows[i]]
        for j in range(d):
            near_x[i, j] = x[rows[i], j]

    error = np.inf
    for step in range(REPAIR_STEPS):
        before = error
        sums, mass, error = assign_and_sum(near_x, near_w, trial)
        for c in range(size):
            if mass[c] > 0:
                for j in range(d):
                    trial[c, j] = sums[c, j] / mass[c]
        # Lloyd's gains shrink, so give up if even this step's, repeated, would fall short.
        if error - (before - error) * (REPAIR_STEPS - 1 - step) > goal:
            break
    if not error < goal:
        return False
    for c in range(size):
        first[members[c]] = -1
        for j in range(d):
            centres[members[c], j] = trial[c, j]
    labels, after = nearest(near_x, trial)
    for i in range(count):
        cluster = members[labels[i]]
        squared[rows[i]] = after[i]
        following[rows[i]] = first[cluster]
        first[cluster] = rows[i]
    return True
