"""The ant method's fit, with k unknown, beside fast_hdbscan, Genie, EVoC and Leiden; `predict`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import fast_hdbscan
import numpy as np
from evoc import EVoC
from genieclust import Genie
from sklearn.neighbors import NearestNeighbors

from benchmarks.common import (
    FASHION,
    Array,
    ari,
    blobs,
    embeddings,
    fashion_mnist,
    parser,
    print_table,
    race,
    real_set,
)
from benchmarks.peers import leiden, without_noise
from swarmcluster import AntClustering
from swarmcluster.clustering.ant.graph.votes import VOTERS, vote


def ant(x: Array, metric: str = "euclidean") -> Array:
    return AntClustering(metric=metric).fit_predict(x)  # type: ignore[no-any-return]


def predictions(data: Path) -> None:
    """`predict` on as many new embeddings as were fitted, and how often it gives the exact vote."""
    x, rows = embeddings(data)[0], []
    cases = {"embeddings": x[:120_000], "fashion": fashion_mnist(FASHION)}
    cases |= {name: real_set(data, name)[0] for name in ("biomedical", "airline")}
    for name, both in cases.items():
        old, new = np.array_split(both, 2)
        metric = "euclidean" if name == "fashion" else "cosine"
        model = AntClustering(metric=metric).fit(old)
        model.predict(new[:1000])
        times = race({"fit": partial(model.fit, old), "predict": partial(model.predict, new)})
        exact = NearestNeighbors(n_neighbors=VOTERS, metric=metric).fit(old)
        voted = vote(model.labels_[exact.kneighbors(new[:10_000], return_distance=False)])
        agreement = np.mean(times["predict"][1][:10_000] == voted)
        fit, predict = times["fit"][0], times["predict"][0]
        rows.append([f"{name}, {len(old):,}", fit, predict, predict / fit, f"{agreement:.1%}"])
    print_table(["Rows of each", "Fit, s", "Predict, s", "Ratio", "As the exact vote"], rows)


def main() -> None:
    inputs = ["embeddings", "cytof_pbmc", "blobs"]
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--only", nargs="+", choices=inputs, default=inputs)
    given = arguments.parse_args()
    data = given.data
    evoc = {"EVoC": lambda x: EVoC().fit_predict(x)}
    flat = {
        # Its default of 5 rows a cluster shatters the blobs, and is slower.
        "fast_hdbscan": lambda x: fast_hdbscan.HDBSCAN(
            min_cluster_size=len(x) // 1000 + 5, min_samples=10
        ).fit_predict(x),
        "Genie, k given": lambda x: Genie(20).fit_predict(x),
    }
    cases: dict[str, tuple[Callable[[], tuple[Array, Array]], str, dict[str, Callable[..., Array]]]]
    cases = {
        "embeddings": (partial(embeddings, data), "cosine", evoc),
        "cytof_pbmc": (lambda: real_set(data, "cytof_pbmc")[:2], "euclidean", {"Leiden": leiden}),
        "blobs": (partial(blobs, 1_000_000, 2), "euclidean", flat),
    }
    rows = []
    for case in given.only:
        make, metric, peers = cases[case]
        x, truth = make()
        methods = {"ant": partial(ant, metric=metric), **peers}
        for method in methods.values():
            method(x[:20_000])
        results = race({name: partial(method, x) for name, method in methods.items()})
        ours, labels = results.pop("ant")
        for name, (seconds, theirs) in results.items():
            quality = [ari(truth + 1, found) for found in (labels, without_noise(x, theirs))]
            size = f"{case}, {len(x):,} × {x.shape[1]}"
            rows.append([size, name, ours, seconds, seconds / ours, *quality])
    print_table(["Input", "Peer", "Ours, s", "Peer, s", "Ratio", "Our ARI", "Its ARI"], rows)
    predictions(data)


if __name__ == "__main__":
    main()
