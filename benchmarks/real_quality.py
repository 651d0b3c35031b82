"""The ant method on real sets: beside its peers, on resampled rows, and past `max_nodes`."""

from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from benchmarks import peers
from benchmarks.common import (
    DESIGN_SETS,
    HELD_OUT_SETS,
    Array,
    embeddings,
    parser,
    print_table,
    real_set,
)
from swarmcluster import AntClustering

SETS = (*DESIGN_SETS, *HELD_OUT_SETS)
LARGE_SETS = ("flow_covid", "emg_myo", "sports_imu")
SAMPLES, SAMPLED_SHARE, SEEDS = 3, 0.9, 6


def ant(x: Array, k: int | None = None, **options: Any) -> Array:
    return AntClustering(k, **options).fit_predict(x)  # type: ignore[no-any-return]


METHODS: dict[str, Callable[[Array, int], Array]] = {
    "Ant": lambda x, _: ant(x),
    "Leiden": lambda x, _: peers.leiden(x),
    "UMAP + HDBSCAN": lambda x, _: peers.umap_hdbscan(x),
    "EVoC": lambda x, _: peers.without_noise(x, peers.evoc(x)),
    "Ant, k given": ant,
    "k-means, k given": lambda x, k: KMeans(k, n_init=3, random_state=0).fit_predict(x),
}


def unit_if_cosine(data: Path, name: str) -> tuple[Array, Array, int]:
    """Rows on which Euclidean distance ranks as the set's metric does, labels, and their count."""
    x, y, metric = real_set(data, name)
    if metric == "cosine":
        x /= np.linalg.norm(x, axis=1, keepdims=True)
    return x, y, len(np.unique(y[y >= 0]))


def score(truth: Array, labels: Array, measure: Any = adjusted_rand_score) -> float:
    return float(measure(truth[truth >= 0], labels[truth >= 0]))


def means(label: str, scores: dict[str, list[float]]) -> list[list[str]]:
    groups = {"design": DESIGN_SETS, "held-out": HELD_OUT_SETS, "all": SETS}
    return [
        [f"**{label}, {group}**", *(f"{v:.3f}" for v in np.mean(found, axis=0))]
        for group, names in groups.items()
        if (found := [scores[name] for name in names if name in scores])
    ]


def quality(data: Path) -> None:
    rows, aris, amis = [], {}, {}
    for name in SETS:
        x, y, k = unit_if_cosine(data, name)
        found = [method(x, k) for method in METHODS.values()]
        aris[name] = [score(y, labels) for labels in found]
        amis[name] = [score(y, labels, adjusted_mutual_info_score) for labels in found]
        cells = [f"{value:.2f}" for value in aris[name]]
        rows.append([f"{name} ({k})", f"{cells[0]} ({found[0].max() + 1})", *cells[1:]])
    print_table(["ARI", *METHODS], rows + means("ARI", aris) + means("AMI", amis))


def stability(data: Path) -> None:
    """The ARI between fits on two samples, on the rows that both have: the mean of three pairs."""
    agreement = {}
    for name in SETS:
        x, _, _ = unit_if_cosine(data, name)
        kept = np.random.default_rng(0).random((SAMPLES, len(x))) < SAMPLED_SHARE
        agreement[name] = []
        for method in (ant, peers.leiden):
            fits = np.full(kept.shape, -1)
            for labels, sample in zip(fits, kept, strict=True):
                labels[sample] = method(x[sample])
            pairs = [score(np.where(b < 0, -1, a), b) for a, b in combinations(fits, 2)]
            agreement[name].append(float(np.mean(pairs)))
    rows = [[name, *(f"{value:.2f}" for value in values)] for name, values in agreement.items()]
    print_table(["Agreement", "Ant", "Leiden"], rows + means("Mean", agreement))


def microclusters(data: Path) -> None:
    """The sets of 100,000 rows or more: the mean of some seeds, and the lowest and highest."""
    rows = []
    for name in ("embeddings", *LARGE_SETS):
        x, y = embeddings(data) if name == "embeddings" else unit_if_cosine(data, name)[:2]
        cells = []
        for limit in (None, len(x) // 10):
            aris = [score(y, ant(x, max_nodes=limit, random_state=s)) for s in range(SEEDS)]
            cells.append(f"{np.mean(aris):.3f} ({min(aris):.2f} to {max(aris):.2f})")
        rows.append([f"{name}, {len(x):,} × {x.shape[1]}", *cells])
    print_table(["ARI", "Full graph", "A tenth"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (quality, stability, microclusters)}
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    given = arguments.parse_args()
    for name in given.parts:
        parts[name](given.data)


if __name__ == "__main__":
    main()
