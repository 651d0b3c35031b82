"""`knn_graph` with 15 neighbours, beside pynndescent and faiss at a recall of 0.95 or more.

Each peer runs with the cheapest of its settings that reaches that recall, found beforehand.
For pynndescent those are the fewest neighbours, and then the fewest rounds.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from pynndescent import NNDescent
from sklearn.neighbors import NearestNeighbors

from benchmarks.common import (
    FASHION,
    Array,
    blobs,
    embeddings,
    fashion_mnist,
    parser,
    patches,
    print_table,
    race,
    real_set,
)
from swarmcluster import knn_graph

K, RECALL, PROBES = 15, 0.95, 2000
# For each input, how many times as fast as pynndescent we mean to be.
TARGETS = {"embeddings": 2, "fashion": 2, "patches": 3, "blobs": 3, "cytof": None, "blobs32": None}
MOST_GROWTH = 15  # in time, for ten times the embeddings


class Judge:
    """Recall on random rows, by distance in float64, so that ties count."""

    def __init__(self, x: Array) -> None:
        self.x, self.rows = x, np.random.default_rng(1).permutation(len(x))[:PROBES]
        exact = NearestNeighbors(n_neighbors=K + 1, algorithm="brute").fit(x.astype(float))
        self.limits = exact.kneighbors(x[self.rows].astype(float))[0][:, -1:] * (1 + 1e-6)

    def __call__(self, graph: Array) -> float:
        return self.of_rows(graph[self.rows])

    def of_rows(self, indices: Array) -> float:
        distances = np.linalg.norm(self.x[indices].astype(float) - self.x[self.rows, None], axis=2)
        right = (distances <= self.limits) & (indices != self.rows[:, None]) & (indices >= 0)
        return float(np.minimum(right.sum(axis=1), K).mean() / K)


def ours(x: Array, metric: str) -> Array:
    return knn_graph(x, K, metric)[0]  # type: ignore[no-any-return]


def descent(x: Array, neighbours: int, rounds: int | None = None) -> Array:
    index = NNDescent(x, n_neighbors=neighbours, n_iters=rounds, n_jobs=-1, random_state=0)
    return index.neighbor_graph[0][:, : K + 1]  # type: ignore[no-any-return]


def cheapest(values: Iterable[int], recall: Callable[[int], float]) -> int:
    return next(value for value in values if recall(value) >= RECALL)


def tuned_descents(x: Array, judge: Judge) -> dict[str, Callable[[], Array]]:
    width = cheapest(range(K + 1, 99, 2), lambda v: judge(descent(x, v)))
    rounds = cheapest(range(1, 99), lambda v: judge(descent(x, width, v)))
    return {
        "pynndescent": partial(descent, x, width),
        "pynndescent, fewest rounds": partial(descent, x, width, rounds),
    }


def tuned_faiss(x: Array, judge: Judge, layout: str, setting: str) -> Callable[[], Array]:
    import faiss

    def build() -> Any:
        index: Any = faiss.index_factory(x.shape[1], layout)
        if not index.is_trained:
            index.cp.niter, index.cp.max_points_per_centroid = 10, 64
            index.train(x)
        index.add(x)
        return index

    def search(index: Any, value: int, rows: Array) -> Array:
        faiss.ParameterSpace().set_index_parameter(index, setting, value)
        return index.search(rows, K + 1)[1]  # type: ignore[no-any-return]

    index = build()
    value = cheapest(range(1, 999), lambda v: judge.of_rows(search(index, v, x[judge.rows])))
    return lambda: search(build(), value, x)


def print_growth(x: Array, repeats: int) -> None:
    """A tenth is small enough to be searched exactly, so it is timed both ways."""
    tenth = x[: len(x) // 10]

    def approximately() -> Array:
        with mock.patch("swarmcluster.clustering.neighbors.search._EXACT_TERMS", 0):
            return ours(tenth, "cosine")

    runners = {
        "whole": partial(ours, x, "cosine"),
        "as it is": partial(ours, tenth, "cosine"),
        "made approximate": approximately,
    }
    race(runners, 1)
    results, judge = race(runners, repeats), Judge(tenth)
    whole = results.pop("whole")[0]
    print_table(
        ["A tenth of the embeddings", "Its time, s", "Recall", "The whole, s", "Growth", "Target"],
        [[k, s, judge(found), whole, whole / s, MOST_GROWTH] for k, (s, found) in results.items()],
    )


def main() -> None:
    arguments = parser(__doc__, data=True)
    arguments.add_argument(
        "--fashion",
        type=Path,
        default=FASHION,
        help="folder of Fashion-MNIST; by default where Debian's dataset-fashion-mnist puts it",
    )
    arguments.add_argument("--scale", type=float, default=1.0, help="share of the full rows")
    arguments.add_argument("--repeats", type=int, default=3)
    arguments.add_argument(
        "--only",
        nargs="+",
        choices=list(TARGETS),
        default=[name for name, target in TARGETS.items() if target],
        help="the inputs; by default those that have a target",
    )
    arguments.add_argument("--no-faiss", action="store_true", help="skip the slow faiss peers")
    options = arguments.parse_args()
    inputs: dict[str, Callable[[], Array]] = {
        "embeddings": lambda: embeddings(options.data)[0],
        "fashion": lambda: fashion_mnist(options.fashion),
        "patches": patches,
        "blobs": lambda: blobs(10**6, 16)[0],
        "cytof": lambda: real_set(options.data, "cytof_pbmc")[0],
        "blobs32": lambda: blobs(10**6, 32)[0],
    }
    rows = []
    for name in options.only:
        x = inputs[name]()
        x = x[: int(len(x) * options.scale)]
        judge = Judge(x)
        # Unit vectors have the same neighbours by cosine and by distance, so peers need no cosine.
        runners: dict[str, Callable[[], Array]] = {
            "ours": partial(ours, x, "cosine" if name == "embeddings" else "euclidean")
        }
        runners["ours"]()  # compiles, as tuning does for the peers
        runners |= tuned_descents(x, judge)
        if not options.no_faiss:
            layout = f"IVF{int(2 * math.sqrt(len(x)))},Flat"
            runners["faiss IVF"] = tuned_faiss(x, judge, layout, "nprobe")
            runners["faiss HNSW"] = tuned_faiss(x, judge, "HNSW16,Flat", "efSearch")
        results = race(runners, options.repeats)
        cells = [f"{seconds:.2f} s ({judge(found):.3f})" for seconds, found in results.values()]
        own = results.pop("ours")[0]
        ratios = [results["pynndescent"][0] / own, min(s for s, _ in results.values()) / own]
        rows.append([f"{name}, {len(x):,} × {x.shape[1]}", *cells, *ratios, TARGETS[name] or ""])
        if name == "embeddings":
            print_growth(x, options.repeats)
    verdict = ["Ratio to pynndescent", "To the fastest", "Target"]
    print_table(["Time (recall)", *runners, *verdict], rows)


if __name__ == "__main__":
    main()
