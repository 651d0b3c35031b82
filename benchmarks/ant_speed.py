"""The ant method's whole fit, with k unknown, beside fast_hdbscan, Genie, EVoC and Leiden."""

from collections.abc import Callable
from functools import partial

import fast_hdbscan
from evoc import EVoC
from genieclust import Genie

from benchmarks.common import Array, ari, blobs, embeddings, parser, print_table, race, real_set
from benchmarks.peers import leiden, without_noise
from swarmcluster import AntClustering


def ant(x: Array, metric: str = "euclidean") -> Array:
    return AntClustering(metric=metric).fit_predict(x)  # type: ignore[no-any-return]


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


if __name__ == "__main__":
    main()
