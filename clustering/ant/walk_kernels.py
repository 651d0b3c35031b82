"""The loops over the ants' flow. Values for arcs are (n, k), for the nodes from `first` on."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel

# A node of several equal rows sends no flow if even its shortest arc has this exponent, which is
# 2.5 neighbourhood radii. It can then be a rare cluster, as a group of distinct rows could.
_SEVERAL_ROWS = 3.0
_REMOTE = 5.0


@kernel
def flow_step(
    first: int,
    neighbours: Array,
    distances: Array,
    stretch: float,
    ants: Array,
    arriving: Array,
    pheromone: Array,
) -> None:
    """Move the ants one step, evenly over each node's arcs (n, k), and lay their pheromone.

    With f_i = ants_i/k, an arc to j adds f_i to arriving_j, and log₂(1 + f_i)/(1 + stretch·d_ij) to
    pheromone_j. Those three arrays are (nodes,).
    """
    n, k = neighbours.shape
    for i in range(n):
        flow = np.float32(ants[first + i] / k)
        laid = np.log2(np.float32(1) + flow)
        for a in range(k):
            j = np.uintp(neighbours[i, a])
            arriving[j] += flow
            pheromone[j] += laid / (np.float32(1) + np.float32(stretch) * distances[i, a])


@kernel
def neighbourhood_means(first: int, neighbours: Array, values: Array, means: Array) -> None:
    """Set means_i to the mean of `values` (nodes,) over node i and its `neighbours` (n, k)."""
    n, k = neighbours.shape
    for i in range(n):
        total = np.float64(values[first + i])
        for a in range(k):
            total += values[np.uintp(neighbours[i, a])]
        means[first + i] = total / (k + 1)


@kernel
def arc_flows(first: int, targets: Array, distances: Array, radii: Array, weights: Array) -> Array:
    """Divide each node's weight among its arcs (n, k) as flow, favouring the short ones.

    The share of arc ij is ∝ min(w_j, 1) · exp(−2 d_ij² / (r_i r_j)). That kernel is Zelnik-Manor
    and Perona's, which adapts to the radius r of each neighbourhood.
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
        total = np.inf if weights[own] >= _SEVERAL_ROWS and least > _REMOTE else 0.0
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
