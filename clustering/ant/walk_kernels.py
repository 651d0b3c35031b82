"""The loops over the ants' flow. `targets` and `flows` are (n, k), from node `first` on."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel

# A node of several rows keeps its ants, as a rare group of distinct rows would, if even its
# shortest arc has this exponent: it then lies 2.5 neighbourhood radii from all others.
_SEVERAL_ROWS, _REMOTE = 3.0, 5.0


@kernel
def arc_flows(first: int, targets: Array, distances: Array, radii: Array, weights: Array) -> Array:
    """Split w_i over node i's arcs in proportion to min(w_j, 1) · exp(−2 d_ij² / (r_i r_j)).

    The kernel is Zelnik-Manor and Perona's, which adapts to the radius r of each neighbourhood.
    """
    n, k = targets.shape
    flows = np.empty((n, k), np.float32)
    for i in range(n):
        own, least = first + i, np.float32(np.inf)
        for a in range(k):
            d = distances[i, a]
            flows[i, a] = 2 * (d / radii[own]) * (d / radii[np.uintp(targets[i, a])])
            least = min(least, flows[i, a])
        total = np.inf if weights[own] >= _SEVERAL_ROWS and least > _REMOTE else 0.0
        for a in range(k):
            pull = min(weights[np.uintp(targets[i, a])], np.float32(1))
            flows[i, a] = pull * np.exp(max(least - flows[i, a], np.float32(-30)))
            total += flows[i, a]
        for a in range(k):
            flows[i, a] *= weights[own] / total
    return flows


@kernel
def flows_within(first: int, targets: Array, flows: Array, labels: Array) -> Array:
    """The flows, with 0 on each arc whose ends have different labels."""
    kept = np.empty_like(flows)
    for i in range(len(flows)):
        for a in range(flows.shape[1]):
            kept[i, a] = flows[i, a] * (labels[np.uintp(targets[i, a])] == labels[first + i])
    return kept


@kernel
def move_nodes(
    first: int,
    starts: Array,
    targets: Array,
    flows: Array,
    order: Array,
    weights: Array,
    chance: float,
    labels: Array,
    sizes: Array,
    sent: Array,
) -> int:
    """Move each node i of `order` to the group c with the most flow(i → c) − chance·w_i·s_c.

    `starts`, `targets` and `flows` are a CSR graph's rows from `first` on. The group sizes s leave
    out node i, and are kept up to date. `sent` is scratch: zeros, one a group. Returns how many
    nodes moved.
    """
    moved = 0
    for i in order:
        node, arcs = np.uintp(first + i), range(np.uintp(starts[i]), np.uintp(starts[i + 1]))
        for a in arcs:
            target = np.uintp(targets[a])
            sent[np.uintp(labels[target])] += flows[a] if target != node else np.float32(0)
        old = best = np.uintp(labels[node])
        sizes[old] -= weights[node]
        price = chance * weights[node]
        most, sent[old] = sent[old] - price * sizes[old], 0
        for a in arcs:
            group = np.uintp(labels[np.uintp(targets[a])])
            flow, sent[group] = sent[group], 0
            if flow > max(most, 0.0) and flow - price * sizes[group] > most:
                best, most = group, flow - price * sizes[group]
        sizes[best] += weights[node]
        labels[node] = best
        moved += best != old
    return moved
