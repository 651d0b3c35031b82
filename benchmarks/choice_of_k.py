"""The k that the bee, fuzzy, SOM and overlap methods choose, and what choosing and a large k cost.

Times are also given as multiples of one start of scikit-learn's k-means in the same run.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from benchmarks.common import Array, ari, blobs, parser, print_table, race, real_set
from swarmcluster import BeeKMeans, ChainSOM, FuzzyCMeans, OverlapClustering

METHODS = {"Bee": BeeKMeans, "Fuzzy": FuzzyCMeans, "SOM": ChainSOM, "Overlap": OverlapClustering}


def outcomes(x: Array, truth: Array, metric: str) -> list[str]:
    """For each method without k: its k, its ARI, and its largest cluster's share of the rows."""
    cells = []
    for method in METHODS.values():
        labels = method(metric=metric).fit_predict(x)
        sizes = np.bincount(labels[labels >= 0])
        cells.append(f"{len(sizes)} / {ari(truth, labels):.2f} / {sizes.max() / len(x):.0%}")
    return cells


def generated_sets() -> None:
    print("Generated rows, k unknown: k / ARI / largest cluster\n")
    rng, n = np.random.default_rng(0), 10_000
    grid = 12.0 * np.array([divmod(i, 10) for i in range(100)])
    five, which = make_blobs(n, 8, centers=5, random_state=0)
    with_strays = np.vstack([five, rng.normal(0, 1000, (20, 8))])
    sets = {
        "100 blobs on a grid": make_blobs(n, centers=grid, random_state=0),
        "150 blobs in 32 columns": make_blobs(n, 32, centers=150, random_state=0),
        "5 blobs": (five, which),
        "5 blobs and 20 far strays": (with_strays, np.append(which, [-1] * 20)),
        "One Gaussian": (rng.normal(size=(n, 8)), np.zeros(n)),
        "Uniform noise": (rng.random((n, 2)), np.zeros(n)),
    }
    rows = [[name, *outcomes(x, truth + 1, "euclidean")] for name, (x, truth) in sets.items()]
    print_table(["Rows", *METHODS], rows)


def real_sets(data: Path, names: list[str]) -> None:
    print("Real sets, k unknown: k / ARI / largest cluster\n")
    rows = []
    for name in names:
        x, truth, metric = real_set(data, name)
        rows.append([name, len(np.unique(truth[truth >= 0])), *outcomes(x, truth + 1, metric)])
    print_table(["Set", "Classes", *METHODS], rows)


def time_to_choose(data: Path, repeats: int) -> None:
    print("Bee without k on mnist10k, beside k-means at k = 30\n")
    x = real_set(data, "mnist10k")[0]
    runners = {
        "bee": partial(BeeKMeans().fit, x),
        "peer": partial(KMeans(30, random_state=0).fit, x),
    }
    (ours, fit), (peer, _) = race(dict(runners), repeats).values()
    print_table(
        ["k", "Bee, s", "k-means, s", "Ratio"], [[fit.n_clusters_, ours, peer, ours / peer]]
    )


def time_at_large_k(ks: list[int]) -> None:
    print("Bee on blobs of 100,000 × 8, one run each\n")
    x, rows = blobs(100_000, 8)[0], list[list[Any]]()
    for k in ks:
        ((ours, fit),) = race({"bee": partial(BeeKMeans(k).fit, x)}, 1).values()
        ((peer, other),) = race({"peer": partial(KMeans(k, random_state=0).fit, x)}, 1).values()
        growth = ours / rows[0][1] if rows else 1.0
        rows.append([k, ours, growth, ours / peer, fit.inertia_ / other.inertia_])
    print_table(["k", "Seconds", "Over the first k", "Over k-means", "Error over k-means'"], rows)


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument(
        "--sets", nargs="+", default=["banking77", "sc_worm_neuron"], help="from DATA/real, or all"
    )
    options.add_argument("--large", nargs="*", type=int, default=[1000, 10_000], help="the k timed")
    options.add_argument("--repeats", type=int, default=3)
    given = options.parse_args()
    everything = sorted(path.stem for path in given.data.glob("real/*.npz"))
    generated_sets()  # which also compiles
    real_sets(given.data, everything if given.sets == ["all"] else given.sets)
    time_to_choose(given.data, given.repeats)
    if given.large:
        time_at_large_k(given.large)


if __name__ == "__main__":
    main()
