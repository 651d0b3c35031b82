"""`knn_graph` with 15 neighbours, beside pynndescent and faiss at a recall of 0.95 or more.

Each peer runs with the cheapest of its settings that reaches that recall, found beforehand.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

import faiss
import numpy as np
from pynndescent import NNDescent
from sklearn.neighbors import NearestNeighbors

from benchmarks.common import Array, blobs, embeddings, parser, patches, print_table, race
from swarmcluster import knn_graph

K, RECALL, PROBES = 15, 0.95, 2000


class Judge:
    """Recall on the first rows, by distance in float64, so that ties count."""

    def __init__(self, x: Array) -> None:
        self.x = x
        exact = NearestNeighbors(n_neighbors=K + 1, algorithm="brute").fit(x.astype(float))
        self.limits = exact.kneighbors(x[:PROBES].astype(float))[0][:, -1:] * (1 + 1e-6)

    def __call__(self, indices: Array) -> float:
        indices = indices[:PROBES]
        distances = np.linalg.norm(self.x[indices].astype(float) - self.x[:PROBES, None], axis=2)
        right = (
            (distances <= self.limits) & (indices != np.arange(PROBES)[:, None]) & (indices >= 0)
        )
        return float(np.minimum(right.sum(axis=1), K).mean() / K)


def descent(x: Array, neighbours: int) -> Array:
    return NNDescent(x, n_neighbors=neighbours, n_jobs=-1).neighbor_graph[0][:, : K + 1]  # type: ignore[no-any-return]


def ivf_index(x: Array) -> faiss.Index:
    index = faiss.index_factory(x.shape[1], f"IVF{int(2 * math.sqrt(len(x)))},Flat")
    index.cp.niter, index.cp.max_points_per_centroid = 10, 64
    index.train(x)
    index.add(x)
    return index


def hnsw_index(x: Array) -> faiss.Index:
    index = faiss.index_factory(x.shape[1], "HNSW16,Flat")
    index.add(x)
    return index


def search(index: faiss.Index, setting: str, value: int, x: Array) -> Array:
    faiss.ParameterSpace().set_index_parameter(index, setting, value)
    return index.search(x, K + 1)[1]  # type: ignore[no-any-return]


def cheapest(values: Iterable[int], recall: Callable[[int], float]) -> int:
    return next(value for value in values if recall(value) >= RECALL)


def tuned_faiss(
    x: Array, judge: Judge, build: Callable[[Array], faiss.Index], setting: str
) -> Callable[[], Array]:
    index = build(x)
    value = cheapest(range(1, 999), lambda v: judge(search(index, setting, v, x[:PROBES])))
    return lambda: search(build(x), setting, value, x)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--scale", type=float, default=1.0, help="share of the full rows")
    arguments.add_argument("--repeats", type=int, default=3)
    arguments.add_argument("--only", choices=["patches", "blobs", "embeddings"])
    options = arguments.parse_args()
    # Unit vectors have the same neighbours by cosine and by distance, so peers skip normalising.
    cases: dict[str, tuple[Callable[[], Array], str]] = {
        "patches": (lambda: (x := patches())[: int(len(x) * options.scale)], "euclidean"),
        "blobs": (lambda: blobs(int(1e6 * options.scale), 16)[0], "euclidean"),
        "embeddings": (lambda: embeddings(int(2e5 * options.scale))[0], "cosine"),
    }
    rows = []
    for name, (make, metric) in cases.items():
        if options.only not in (None, name):
            continue
        x = make()
        judge = Judge(x)
        knn_graph(x[:5000], K, metric)
        width = cheapest(range(K + 1, 99, 2), lambda v, x=x, j=judge: j(descent(x, v)))  # type: ignore[misc]
        runners = {
            "ours": lambda x=x, metric=metric: knn_graph(x, K, metric)[0],
            "pynndescent": partial(descent, x, width),
            "faiss IVF": tuned_faiss(x, judge, ivf_index, "nprobe"),
            "faiss HNSW": tuned_faiss(x, judge, hnsw_index, "efSearch"),
        }
        results = race(runners, options.repeats)
        peers = min(seconds for who, (seconds, _) in results.items() if who != "ours")
        cells = [f"{seconds:.2f} s ({judge(found):.3f})" for seconds, found in results.values()]
        rows.append([f"{name}, {len(x):,} × {x.shape[1]}", *cells, peers / results["ours"][0]])
    print_table(["Time (recall)", *runners, "Ratio to the fastest"], rows)


if __name__ == "__main__":
    main()
