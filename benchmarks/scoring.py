"""What the metrics cost, and how near their sampled figures come to scikit-learn's exact ones."""

from functools import partial

import numpy as np
from sklearn.metrics import davies_bouldin_score, silhouette_score

from benchmarks.common import blobs, parser, print_table, race
from swarmcluster.clustering.metrics import evaluate


def accuracy(n: int) -> None:
    lines = []
    for d in (2, 16, 128):
        x, labels = blobs(n, d)
        found = evaluate(x, labels)
        exact = silhouette_score(x, labels), davies_bouldin_score(x, labels)
        lines.append(
            [f"{n:,} × {d}", found["silhouette"], exact[0], found["davies_bouldin"], exact[1]]
        )
    print_table(["Blobs", "Silhouette", "exact", "Davies-Bouldin", "exact"], lines)


def cost(n: int) -> None:
    lines = []
    for rows, k in ((n, 20), (10 * n, 20), (n, 5000)):
        x, truth = blobs(rows, 16)
        labels = truth * (k // 20) + np.random.default_rng(0).integers(k // 20, size=rows)
        timed = race({"": partial(evaluate, x, labels)})
        lines.append([f"{rows:,} × 16", k, timed[""][0]])
    print_table(["Blobs", "Clusters", "Seconds"], lines)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=1_000_000)
    n_rows = options.parse_args().rows
    accuracy(n_rows // 20)
    cost(n_rows)
