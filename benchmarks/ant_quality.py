"""The ant method's ARI on the 41 labelled sets, beside Genie, HDBSCAN and k-means."""

import warnings
from collections.abc import Callable

import numpy as np
from genieclust import Genie
from sklearn.cluster import KMeans

from benchmarks.common import Array, ari, battery, blobs, parser, print_table
from benchmarks.peers import hdbscan
from swarmcluster import AntClustering

METHODS: dict[str, Callable[[Array, int], Array]] = {
    "ant, k given": lambda x, k: AntClustering(k).fit_predict(x),
    "Genie, k given": lambda x, k: Genie(k, gini_threshold=0.3).fit_predict(x),
    "k-means, k given": lambda x, k: KMeans(k, n_init=10, random_state=0).fit_predict(x),
    "ant": lambda x, _: AntClustering().fit_predict(x),
    "HDBSCAN": lambda x, _: hdbscan(x),
    "HDBSCAN, size √n/2": lambda x, _: hdbscan(x, min_cluster_size=int(len(x) ** 0.5 / 2)),
}


def scores(x: Array, truth: Array) -> list[float]:
    k = len(np.unique(truth[truth > 0]))
    return [ari(truth, method(x, k)) for method in METHODS.values()]


def hard_cases(n: int) -> None:
    """Data without structure, and a population of 0.1% that lies 16σ from the rest."""
    rows = []
    for d in (2, 16):
        rng = np.random.default_rng(d)
        gaussian, far = (rng.standard_normal((size, d), np.float32) for size in (n, n // 1000))
        inputs = {"one Gaussian": gaussian, "uniform": rng.random((n, d), np.float32)}
        for name, x in inputs.items():
            rows.append([f"{name}, {d}-D", AntClustering().fit(x).n_clusters_, ""])
        for name, x in {"one Gaussian": gaussian, "20 blobs": blobs(n, d)[0]}.items():
            shift = np.eye(d, dtype=np.float32)[0] * (
                16 + np.quantile(x[:, 0], 0.975) * (x is not gaussian)
            )
            model = AntClustering().fit(np.concatenate([x, far + shift]))
            together = model.labels_ == model.labels_[-1]
            alone = together[n:].all() and not together[:n].any()
            rows.append(
                [f"{name} and a far group, {d}-D", model.n_clusters_, "yes" if alone else "no"]
            )
    print_table([f"{n:,} rows, k unknown", "clusters", "far group has its own"], rows)


def noise() -> None:
    """How often data without structure comes out as more than one cluster."""
    widths, rows = (2, 3, 4, 5, 8, 16, 64, 384), []
    for n, draws in ((100, 20), (1000, 10), (20_000, 2)):
        cells = []
        for d in widths:
            rngs = [np.random.default_rng([n, d, draw]) for draw in range(draws)]
            inputs = [make(size=(n, d)) for rng in rngs for make in (rng.normal, rng.uniform)]
            split = sum(AntClustering().fit(x).n_clusters_ > 1 for x in inputs)
            cells.append(f"{split} of {len(inputs)}")
        rows.append([f"{n:,} rows", *cells])
    print_table(["Noise that is split, by columns", *map(str, widths)], rows)


def main() -> None:
    warnings.simplefilter("ignore")
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--each", action="store_true", help="print every set's scores")
    arguments.add_argument("--rows", type=int, default=1_000_000, help="in the generated cases")
    options = arguments.parse_args()
    rng, whole, thinned = np.random.default_rng(1), {}, []
    for name, x, truth in battery(options.data):
        whole[name] = scores(x, truth)
        kept = rng.random(len(x)) < 0.85
        thinned.append(scores(x[kept], truth[kept]))
    rows = [[name, *row] for name, row in whole.items() if options.each]
    rows.append([f"the {len(whole)} sets", *np.mean(list(whole.values()), axis=0)])
    rows.append(["85% subsamples", *np.mean(thinned, axis=0)])
    print_table(["Mean ARI", *METHODS], rows)
    noise()
    hard_cases(options.rows)


if __name__ == "__main__":
    main()
