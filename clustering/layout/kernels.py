"""The loops of a map: the steps of the descent, and placing rows among nodes."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel

_ONE = np.float32(1)
_MOMENTUM = np.float32(0.6)  # nodes move one after another, and with 0.8 they swing out of control
SHARING = 16  # nodes in a row meet the same others, which then stay in the cache


@kernel
def step(
    starts: Array,
    targets: Array,
    flows: Array,
    others: Array,
    n_met: int,
    push: float,
    gravity: float,
    rate: float,
    slack: Array,
    xy: Array,
    velocity: Array,
) -> None:
    """Move every node once, in place, towards its neighbours and away from a sample of all.

    With d the vector to another node and q = 1 / (1 + |d|²), the force on node i is t-SNE's:
    Σ_j flow_ij · q · d over its arcs, less `push` times the mean of q² · d over `n_met` others.
    To that comes `gravity` times the vector to zero. The step is `rate` times the force, over
    Σ_j flow_ij · q + gravity + slack_i. So at a rate of 1, a node goes nearly to where its arcs
    would be at rest.

    `starts`, `targets` and `flows` are a CSR graph. `xy` and `velocity` are (2, nodes). `others` is
    (2, m) with m ≥ `n_met`: places in random order. All floats are float32.
    """
    xs = xy[0]
    ys = xy[1]
    each = np.float32(push / n_met)
    first = 0
    for i in range(len(xs)):
        x = xs[i]
        y = ys[i]
        stiffness = np.float32(gravity)
        pull_x = -stiffness * x
        pull_y = -stiffness * y
        for a in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            dx = xs[np.uintp(targets[a])] - x
            dy = ys[np.uintp(targets[a])] - y
            q = flows[a] / (_ONE + dx * dx + dy * dy)
            pull_x += q * dx
            pull_y += q * dy
            stiffness += q

        met_x = others[0, first : first + n_met]
        met_y = others[1, first : first + n_met]
        push_x = push_y = np.float32(0)
        for j in range(n_met):
            dx = x - met_x[j]
            dy = y - met_y[j]
            far = _ONE + dx * dx + dy * dy
            q = _ONE / (far * far)
            push_x += q * dx
            push_y += q * dy
        if i % SHARING == SHARING - 1:
            first = (first + n_met) % (others.shape[1] - n_met + 1)

        # The push is limited, since a chance meeting would throw a node out of its arcs' reach.
        size = np.float32(rate) / (stiffness + slack[i])
        velocity[0, i] *= _MOMENTUM
        velocity[1, i] *= _MOMENTUM
        velocity[0, i] += size * pull_x + min(max(size * each * push_x, -_ONE), _ONE)
        velocity[1, i] += size * pull_y + min(max(size * each * push_y, -_ONE), _ONE)
        xs[i] = x + velocity[0, i]
        ys[i] = y + velocity[1, i]


@kernel
def among_nodes(nodes: Array, squared: Array, xy: Array) -> Array:
    """Place each row at a weighted mean of its nearest nodes: (n, 2).

    `nodes` and `squared` (n, k) are those nodes, padded with −1, and their rising squared
    distances. `xy` is (nodes, 2). Node j weighs (squared_0 / squared_j · q)², where q is
    1 / (1 + its squared distance on the map from the nearest). So a copy of a node lands on it, and
    no row lands in the gap between two groups.
    """
    placed = np.empty((len(nodes), 2), np.float32)
    for i in range(len(nodes)):
        x, y = xy[nodes[i, 0], 0], xy[nodes[i, 0], 1]
        total = _ONE
        shift_x = shift_y = np.float32(0)
        for j in range(1, nodes.shape[1]):
            if nodes[i, j] >= 0 and squared[i, 0] > 0:
                dx = xy[nodes[i, j], 0] - x
                dy = xy[nodes[i, j], 1] - y
                root = squared[i, 0] / squared[i, j] / (_ONE + dx * dx + dy * dy)
                total += root * root
                shift_x += root * root * dx
                shift_y += root * root * dy
        placed[i, 0] = x + shift_x / total
        placed[i, 1] = y + shift_y / total
    return placed
