"""Quality of the bee, fuzzy and SOM methods in their default forms, beside k-means."""

from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.common import Array, ari, battery, battery_set, blobs, parser, print_table
from swarmcluster import BeeKMeans, ChainSOM, FuzzyCMeans

GAUSSIAN_SETS = ("a1", "a2", "a3", "s1", "s2", "s3", "s4", "d31", "unbalance", "birch1", "birch2")


def class_means(x: Array, truth: Array) -> Array:
    return np.array([x[truth == label].mean(axis=0) for label in np.unique(truth)])


def centroid_index(truth: Array, found: Array) -> int:
    """Missed clusters: the centres of either set that no centre of the other has as its nearest."""
    distances = cdist(truth, found)
    return max(size - len(set(distances.argmin(axis))) for axis, size in enumerate(distances.shape))


def errors(truth: Array, labels: Array) -> int:
    """Rows in the wrong cluster, under the best one-to-one match of clusters to classes."""
    table = contingency_matrix(truth, labels)
    return int(len(truth) - table[linear_sum_assignment(-table)].sum())


def missed_clusters(data: Path, seeds: int) -> None:
    print(f"Missed clusters, summed over {seeds} seeds\n")
    rows = []
    for name in GAUSSIAN_SETS:
        x, truth = battery_set(data, name)
        means = class_means(x, truth)
        row = [name, len(means)]
        for method in (BeeKMeans, KMeans):
            fits = (method(len(means), random_state=seed).fit(x) for seed in range(seeds))
            row.append(sum(centroid_index(means, fit.cluster_centers_) for fit in fits))
        rows.append(row)
    print_table(["Set", "k", "Bee", "scikit-learn, 1 start"], rows)


def labelled_sets(data: Path) -> None:
    print("The 33 sets of fcps, sipu and uci; Iris; scikit-learn's digits\n")
    sets = [(x, truth) for name, x, truth in battery(data) if not name.startswith("other/")]
    methods = {
        "k-means, 10 starts": lambda k: KMeans(k, n_init=10, random_state=0),
        "Bee": BeeKMeans,
        "Fuzzy": FuzzyCMeans,
        "Fuzzy, no second stage": lambda k: FuzzyCMeans(k, refine=None),
        "SOM, optimal cut": ChainSOM,
        "SOM, genie cut": lambda k: ChainSOM(k, cut="genie"),
        "SOM, gap cut": lambda k: ChainSOM(k, cut="gap"),
    }
    iris, digits, rows = load_iris(), load_digits(), []
    for name, method in methods.items():
        given = np.mean([ari(truth, method(truth.max()).fit_predict(x)) for x, truth in sets])
        unknown: list[object] = ["", ""]
        if name in ("Bee", "Fuzzy", "SOM, optimal cut"):
            fits = [(truth, method(None).fit(x)) for x, truth in sets]
            unknown = [
                np.mean([ari(truth, fit.labels_) for truth, fit in fits]),
                sum(fit.n_clusters_ == truth.max() for truth, fit in fits),
            ]
        on_iris = errors(iris.target, method(3).fit_predict(iris.data))
        on_digits = ari(digits.target + 1, method(10).fit_predict(digits.data))
        rows.append([name, given, *unknown, on_iris, on_digits])
    header = ["Method", "Mean ARI, k given", "k unknown", "Sets with k exact", "Iris errors"]
    print_table([*header, "Digits ARI"], rows)


def rare_population(n: int, seeds: int) -> None:
    print(f"0.01% of {n:,} rows planted 16σ from the nearest of 20 blobs; fits that keep it\n")
    rows = []
    for d in (2, 14, 32):
        x, truth = blobs(n, d)
        means = class_means(x, truth)
        outer = means[np.linalg.norm(means - means.mean(axis=0), axis=1).argmax()]
        away = (outer - means.mean(axis=0)) / np.linalg.norm(outer - means.mean(axis=0))
        rare = np.arange(0, n, 10_000)
        x[rare] += outer + 16 * away - means[truth[rare]]
        row = [d]
        for method in (BeeKMeans(21), BeeKMeans(), BeeKMeans(21, keep_rare=False), KMeans(21)):
            fits = (method.set_params(random_state=seed).fit_predict(x) for seed in range(seeds))
            kept = [np.array_equal(np.flatnonzero(fit == fit[0]), rare) for fit in fits]
            row.append(f"{sum(kept)} of {seeds}")
        rows.append(row)
    header = ["Columns", "Bee, k = 21", "Bee, k unknown", "keep_rare=False", "scikit-learn"]
    print_table(header, rows)


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--seeds", type=int, default=10)
    options.add_argument("--rows", type=int, default=1_000_000, help="for the rare population")
    given = options.parse_args()
    missed_clusters(given.data, given.seeds)
    labelled_sets(given.data)
    rare_population(given.rows, min(given.seeds, 3))


if __name__ == "__main__":
    main()
