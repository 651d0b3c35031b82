"""A bee's move. x (n, d) and centres (k, d) are float32; labels and squared are `nearest`'s."""

import numpy as np

from swarmcluster.clustering.core.jit import Array, inlined, kernel
from swarmcluster.clustering.core.kmeans_kernels import assign_and_sum

NEIGHBOURS = 5  # of each of the two clusters, that take part in the repair
REPAIR_STEPS = 8
LEAST_GAIN = 1e-3  # of the error of the clusters that take part


@kernel
def draw_member(w: Array, squared: Array, labels: Array, cluster: int, mass: float) -> int:
    """The member of `cluster` at which the running sum of w·squared passes `mass`."""
    row = 0
    for i in range(len(labels)):
        if labels[i] == cluster:
            row, mass = i, mass - w[i] * squared[i]
            if mass < 0:
                break
    return row


@inlined
def _mark_nearest(centres: Array, to: int, marked: Array) -> None:
    """Mark centre `to` and its `NEIGHBOURS` nearest."""
    squared = np.zeros(len(centres))
    for c in range(len(centres)):
        for j in range(centres.shape[1]):
            squared[c] += (centres[c, j] - centres[to, j]) ** 2
    marked[to] = True
    for _ in range(min(NEIGHBOURS + 1, len(centres))):
        best = 0
        for c in range(len(centres)):
            if squared[c] < squared[best]:
                best = c
        marked[best], squared[best] = True, np.inf


@kernel
def try_move(
    x: Array,
    w: Array,
    labels: Array,
    squared: Array,
    centres: Array,
    stale: Array,
    moved: int,
    target: int,
    place: Array,
) -> bool:
    """Put centre `moved` at `place` (d,) in cluster `target`, and repair around both by Lloyd.

    If that gains, `centres` is changed and the clusters that took part become `stale` (k,): their
    labels no longer hold, so further moves that need them fail.
    """
    (n, d), k = x.shape, len(centres)
    local = np.zeros(k, np.bool_)
    _mark_nearest(centres, moved, local)
    _mark_nearest(centres, target, local)
    members, size = np.empty(k, np.int64), 0
    for c in range(k):
        if local[c]:
            if stale[c]:
                return False
            members[size], size = c, size + 1
    trial = np.empty((size, d), np.float32)
    for c in range(size):
        for j in range(d):
            trial[c, j] = place[j] if members[c] == moved else centres[members[c], j]

    rows, count = np.empty(n, np.uintp), 0
    for i in range(n):  # without a branch, which would be mispredicted
        rows[count] = i
        count += local[np.uintp(labels[i])]
    near_x, near_w, goal = np.empty((count, d), np.float32), np.empty(count), 0.0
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
        stale[members[c]] = True
        for j in range(d):
            centres[members[c], j] = trial[c, j]
    return True
