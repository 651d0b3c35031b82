"""The ant method on real sets: beside its peers, from seed to seed, and past `max_nodes`."""

from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks import peers
from benchmarks.common import (
    DESIGN_SETS,
    EMBEDDING_SETS,
    HARD_SETS,
    HELD_OUT_SETS,
    Array,
    embeddings,
    parser,
    print_table,
    real_set,
)
from swarmcluster import AntClustering

SETS = (*DESIGN_SETS, *HELD_OUT_SETS)
LARGE_SETS = HARD_SETS[3:]
GROUPS = {"design": DESIGN_SETS, "held out": HELD_OUT_SETS, "the 29": SETS, "the six": HARD_SETS}
PEER_ROWS = 100_000  # larger sets are too slow for the peers


def ant(x: Array, k: int | None = None, **options: Any) -> Array:
    return AntClustering(k, **options).fit_predict(x)  # type: ignore[no-any-return]


PEERS: dict[str, Callable[[Array, int], Array]] = {
    "Leiden": lambda x, _: peers.leiden(x),
    "UMAP + HDBSCAN": lambda x, _: peers.umap_hdbscan(x),
    "EVoC": lambda x, _: peers.without_noise(x, peers.evoc(x)),
    "k-means, k given": lambda x, k: KMeans(k, n_init=3, random_state=0).fit_predict(x),
}


def unit_if_cosine(data: Path, name: str) -> tuple[Array, Array, int]:
    """Rows on which Euclidean distance ranks as the set's metric does, labels, and their count."""
    x, y, metric = real_set(data, name)
    if metric == "cosine":
        x /= np.linalg.norm(x, axis=1, keepdims=True)
    return x, y, len(np.unique(y[y >= 0]))


def score(truth: Array, labels: Array) -> float:
    return float(adjusted_rand_score(truth[truth >= 0], labels[truth >= 0]))


def print_sets(header: list[str], found: dict[str, list[float]]) -> None:
    """Print each set's figures, and their means over the groups of sets that are complete."""
    rows = [[name, *(f"{v:.2f}" for v in values)] for name, values in found.items()]
    for group, names in GROUPS.items():
        if found.keys() >= set(names):
            mean = np.mean([found[name] for name in names], axis=0)
            rows.append([f"**Mean, {group}**", *(f"{v:.3f}" for v in mean)])
    print_table(header, rows)


def quality(data: Path) -> None:
    """The mean ARI of three seeds, and the agreement between the fits of any two of five."""
    found, counts = {}, {}
    for name in (*SETS, *HARD_SETS):
        x, y, k = unit_if_cosine(data, name)
        models = [AntClustering(random_state=seed).fit(x) for seed in range(5)]
        aris = [
            [
                score(y, model.labels_),
                max(score(y, level) for level in model.levels_.T),
                score(y, ant(x, k, random_state=model.random_state)),
            ]
            for model in models[:3]
        ]
        pairs = [score(a.labels_, b.labels_) for a, b in combinations(models, 2)]
        found[name] = [*np.mean(aris, axis=0), np.mean(pairs), min(pairs)]
        counts[name] = f"{name} {models[0].n_clusters_} of {k}"
    print_sets(["Set", "ARI", "Best level", "With k", "Seeds agree", "At worst"], found)
    print("Clusters found, of classes:", ", ".join(counts.values()), end="\n\n")


def others(data: Path) -> None:
    """The peers' ARI."""
    found = {}
    for name in (*SETS, *HARD_SETS):
        x, y, k = unit_if_cosine(data, name)
        if len(x) <= PEER_ROWS:
            found[name] = [score(y, method(x, k)) for method in PEERS.values()]
    print_sets(["Set", *PEERS], found)


def collapse(data: Path) -> None:
    """The largest cluster's share of each set of embeddings, at worst among ten seeds."""
    found = {}
    for name in (*EMBEDDING_SETS, "airline"):
        x = unit_if_cosine(data, name)[0]
        found[name] = [max(np.bincount(ant(x, random_state=s)).max() for s in range(10)) / len(x)]
    print_sets(["Set", "Largest cluster"], found)


def tenths(data: Path) -> None:
    """The ARI between fits of a tenth of the rows and of all, as the mean of three seeds."""
    found = {}
    for name in LARGE_SETS:
        x = unit_if_cosine(data, name)[0]  # its rows are shuffled
        n = len(x) // 10
        pairs = [(ant(x, random_state=s)[:n], ant(x[:n], random_state=s)) for s in range(3)]
        found[name] = [np.mean([score(*pair) for pair in pairs])]
    print_sets(["Set", "A tenth agrees"], found)


def microclusters(data: Path) -> None:
    """The sets of 100,000 rows or more: the mean of three seeds, and the lowest and highest."""
    rows = []
    for name in ("embeddings", *LARGE_SETS):
        x, y = embeddings(data) if name == "embeddings" else unit_if_cosine(data, name)[:2]
        cells = []
        for limit in (None, len(x) // 10):
            aris = [score(y, ant(x, max_nodes=limit, random_state=s)) for s in range(3)]
            cells.append(f"{np.mean(aris):.3f} ({min(aris):.2f} to {max(aris):.2f})")
        rows.append([f"{name}, {len(x):,} × {x.shape[1]}", *cells])
    print_table(["ARI", "Full graph", "A tenth"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (quality, others, collapse, tenths, microclusters)}
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    given = arguments.parse_args()
    for name in given.parts:
        parts[name](given.data)


if __name__ == "__main__":
    main()
