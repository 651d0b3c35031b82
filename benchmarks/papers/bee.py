"""The bee paper's objective on its data sets, and what each part of the default colony adds."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine

from benchmarks.centres_quality import centroid_index, class_means
from benchmarks.common import Array, battery_set, print_table
from swarmcluster import BeeKMeans
from swarmcluster.clustering.bee.paper import VARIANTS
from swarmcluster.clustering.centres import colony


def objective(x: Array, labels: Array) -> float:
    """The sum of unsquared distances to cluster means."""
    means = class_means(x, labels)[np.unique(labels, return_inverse=True)[1]]
    return float(np.linalg.norm(x - means, axis=1).sum())


def objectives(data: Path, seeds: int) -> None:
    def table(name: str) -> Array:
        return pd.read_csv(data / f"{name}.csv").drop(columns="label", errors="ignore").to_numpy()

    sets = {
        "Iris (UCI), k = 3": (table("iris_uci"), 3),
        "Wine, 3": (load_wine().data, 3),
        "Glass, 6": (table("glass"), 6),
        "Cloud, 10": (table("cloud"), 10),
    }
    methods = {name.upper(): BeeKMeans(variant=name) for name in VARIANTS}
    methods |= {"Default colony": BeeKMeans(), "scikit-learn, 10 starts": KMeans(n_init=10)}
    rows = []
    for name, method in methods.items():
        row = [name]
        for x, k in sets.values():
            fits = (method.set_params(n_clusters=k, random_state=s).fit(x) for s in range(seeds))
            row.append(f"{np.mean([objective(x, fit.labels_) for fit in fits]):.3f}")
        rows.append(row)
    print(f"Bee: distance to cluster means, mean of {seeds} seeds (no published figures)\n")
    print_table(["", *sets], rows)


def ablation(data: Path, seeds: int) -> None:
    sets = {name: battery_set(data, name) for name in ("a3", "d31", "birch1", "birch2")}

    def row(name: str, **parameters: object) -> list[object]:
        cells: list[object] = [name]
        for x, truth in sets.values():
            means = class_means(x, truth)
            fits = (BeeKMeans(len(means), random_state=s, **parameters) for s in range(seeds))
            cells.append(np.mean([centroid_index(means, f.fit(x).cluster_centers_) for f in fits]))
        return cells

    rows = [row("One k-means++ start", variant="lloyd")]
    with patch.object(colony, "try_move", lambda *_: False):
        rows.append(row("Four sources and their scouts, no moves"))
    with patch.object(colony, "SHARD_CANDIDATES", 1):
        rows.append(row("One source with moves", n_shards=1))
    rows.append(row("The colony"))
    print(f"Bee: missed clusters, mean of {seeds} seeds\n")
    print_table(["", *sets], rows)


def main(data: Path, seeds: int = 20) -> None:
    objectives(data, seeds)
    ablation(data, seeds)
