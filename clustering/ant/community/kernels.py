"""The loops over the ants' flow. Values for arcs are (n, k), for the nodes from `first` on."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel


@kernel
def arc_flows(
    first: int,
    targets: Array,
    distances: Array,
    radii: Array,
    weights: Array,
    heavy: float,
    remote: float,
) -> Array:
    """Divide each node's weight among its arcs (n, k) as flow, favouring the short ones.

    The share of arc ij is ∝ min(w_j, 1) · exp(−2 d_ij² / (r_i r_j)). That kernel is Zelnik-Manor
    and Perona's, which adapts to the radius r of each neighbourhood.

    A `heavy` node sends no flow if its nearest neighbour is over `remote` of its own radii away. It
    can then be a rare cluster, as a group of distinct rows could.
    """
    n, k = targets.shape
    flows = np.empty((n, k), np.float32)
    for i in range(n):
        own = first + i
        least = np.float32(np.inf)
        for a in range(k):
            d = distances[i, a]
            flows[i, a] = 2 * (d / radii[own]) * (d / radii[np.uintp(targets[i, a])])
            least = min(least, flows[i, a])
        total = np.inf if weights[own] >= heavy and least > 2 * remote else 0.0
        for a in range(k):
            affinity = min(weights[np.uintp(targets[i, a])], np.float32(1))
            flows[i, a] = affinity * np.exp(max(least - flows[i, a], np.float32(-30)))
            total += flows[i, a]
        for a in range(k):
            flows[i, a] *= weights[own] / total
    return flows


@kernel
def move_nodes(
    first: int,
    starts: Array,
    targets: Array,
    flows: Array,
    order: Array,
    weights: Array,
    gamma: float,
    labels: Array,
    volumes: Array,
    flow_to: Array,
) -> int:
    """Move each node of `order` to the neighbouring community that raises modularity most.

    This is Louvain's local move: node i joins the c with most flow(i → c) − gamma·w_i·v_c.

    `starts`, `targets` and `flows` are a CSR graph's rows from `first` on. `volumes` v are the
    communities' weights without node i, and are kept up to date. `flow_to` is scratch: zeros, one a
    community. Returns how many nodes moved.
    """
    moved = 0
    for i in order:
        node = np.uintp(first + i)
        arcs = range(np.uintp(starts[i]), np.uintp(starts[i + 1]))
        for a in arcs:
            target = np.uintp(targets[a])
            flow_to[np.uintp(labels[target])] += flows[a] if target != node else np.float32(0)
        old = best = np.uintp(labels[node])
        volumes[old] -= weights[node]
        penalty = gamma * weights[node]
        most = flow_to[old] - penalty * volumes[old]
        flow_to[old] = 0
        for a in arcs:
            group = np.uintp(labels[np.uintp(targets[a])])
            flow = flow_to[group]
            flow_to[group] = 0
            if flow > max(most, 0.0) and flow - penalty * volumes[group] > most:
                best = group
                most = flow - penalty * volumes[group]
        volumes[best] += weights[node]
        labels[node] = best
        moved += best != old
    return moved
