"""The ant method's whole fit, with k unknown, beside fast_hdbscan, Genie and EVoC."""

from collections.abc import Callable
from functools import partial

import fast_hdbscan
from evoc import EVoC
from genieclust import Genie

from benchmarks.common import Array, ari, blobs, embeddings, parser, print_table, race
from swarmcluster import AntClustering


def ant(x: Array, metric: str = "euclidean") -> Array:
    return AntClustering(metric=metric).fit_predict(x)  # type: ignore[no-any-return]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--scale", type=float, default=1.0, help="share of the full rows")
    scale = arguments.parse_args().scale
    evoc = {"EVoC": lambda x: EVoC().fit_predict(x)}
    flat = {
        # Its default of 5 rows a cluster shatters the blobs, and is slower.
        "fast_hdbscan": lambda x: fast_hdbscan.HDBSCAN(
            min_cluster_size=len(x) // 1000 + 5, min_samples=10
        ).fit_predict(x),
        "Genie, k given": lambda x: Genie(20).fit_predict(x),
    }
    cases: list[tuple[Callable[[], tuple[Array, Array]], str, dict[str, Callable[..., Array]]]] = [
        (partial(blobs, int(1e6 * scale), 2), "euclidean", flat),
        (partial(blobs, int(2e5 * scale), 16), "euclidean", evoc),
        (partial(embeddings, int(2e5 * scale)), "cosine", evoc),
    ]
    rows = []
    for make, metric, peers in cases:
        x, truth = make()
        methods = {"ant": partial(ant, metric=metric), **peers}
        for method in methods.values():
            method(x[:20_000])
        results = race({name: partial(method, x) for name, method in methods.items()})
        ours, labels = results.pop("ant")
        for name, (seconds, theirs) in results.items():
            quality = [ari(truth + 1, found) for found in (labels, theirs)]
            rows.append(
                [f"{len(x):,} × {x.shape[1]}", name, ours, seconds, seconds / ours, *quality]
            )
    print_table(["Input", "Peer", "Ours, s", "Peer, s", "Ratio", "Our ARI", "Its ARI"], rows)


if __name__ == "__main__":
    main()
