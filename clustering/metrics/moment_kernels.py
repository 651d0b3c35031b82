"""The loop that adds rows to the moments of their clusters."""

from swarmcluster.clustering.kernels.jit import Array, kernel


@kernel
def add_rows(x: Array, w: Array, labels: Array, mass: Array, means: Array, scatter: Array) -> None:
    """Add weighted rows x (n, d) to their clusters' mass (k,), means and scatter (k, d).

    It is Welford's update, in place.

    With s = w / (mass + w) and g = x − mean, the mean gains s g and the scatter s mass g².
    Negative labels are skipped.
    """
    for i in range(len(x)):
        c = labels[i]
        if c < 0 or w[i] <= 0:
            continue
        share = w[i] / (mass[c] + w[i])
        gain = share * mass[c]
        mass[c] += w[i]
        row = x[i]
        mean = means[c]
        squares = scatter[c]
        for j in range(len(row)):
            gap = row[j] - mean[j]
            mean[j] += share * gap
            squares[j] += gain * gap * gap
