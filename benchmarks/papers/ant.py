"""Kang and Choi's Tables 1 and 3, and what the pheromone adds to the default form."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from benchmarks.common import Array, ari, battery, print_table
from swarmcluster import AntClustering
from swarmcluster.clustering.ant.graph import pheromone
from swarmcluster.clustering.metrics import f_measure

CASES = ((1, 0), (1, 1), (0, 1))
SEEDS = 5
# The F-measure for each case, then for the paper's rivals HDS and k-means.
PUBLISHED = {
    "Three Gaussians (Table 1)": (0.948, 0.940, 0.942, 0.473, 0.938),
    "Iris": (0.847, 0.835, 0.838, 0.891, 0.861),
    "Wine, z-scored": (0.876, 0.911, 0.911, 0.745, 0.950),
    "Wisconsin": (0.967, 0.962, 0.962, 0.877, 0.919),
    "Pendigits": (0.798, 0.822, 0.832, 0.800, 0.689),
}
_SIZES = np.array([350, 125, 125])
_MEANS = np.array([(110, 150), (160, 120), (160, 180)])
_SPREADS = np.array([(15, 15), (15, 30), (15, 30)])


def gaussians(seed: int) -> tuple[Array, Array]:
    truth = np.repeat(np.arange(3), _SIZES)
    return np.random.default_rng(seed).normal(_MEANS[truth], _SPREADS[truth]), truth


def bayes(x: Array) -> Array:
    """The best that any method could do on the Gaussians, knowing their parameters."""
    likelihood = norm.logpdf(x[:, None], _MEANS, _SPREADS).sum(axis=2)
    return np.argmax(likelihood + np.log(_SIZES), axis=1)  # type: ignore[no-any-return]


def tables(data: Path) -> None:
    def read(name: str) -> list[tuple[Array, Array]]:
        table = pd.read_csv(data / f"{name}.csv")
        return [(table.drop(columns="label").to_numpy(), table["label"].to_numpy())] * SEEDS

    wine, kinds = load_wine(return_X_y=True)
    drawn = [gaussians(seed) for seed in range(SEEDS)]
    inputs = [drawn, read("iris_uci"), [(scale(wine), kinds)] * SEEDS]
    inputs += [read("wisconsin"), read("pendigits")]
    rows = []
    for (name, published), samples in zip(PUBLISHED.items(), inputs, strict=True):
        cells = []
        for (alpha, beta), theirs in zip(CASES, published, strict=False):
            model = AntClustering(variant="paper", alpha=alpha, beta=beta)
            ours = [
                f_measure(truth, model.set_params(random_state=seed).fit_predict(x))
                for seed, (x, truth) in enumerate(samples)
            ]
            cells.append(f"{theirs:.3f} / {np.mean(ours):.3f}")
        rows.append([name, *cells, *published[3:]])
    header = [f"α = {alpha}, β = {beta}" for alpha, beta in CASES]
    print_table(["F, published / ours", *header, "HDS, published", "k-means, published"], rows)
    best = np.mean([f_measure(truth, bayes(x)) for x, truth in map(gaussians, range(100))])
    print(f"The Bayes classifier's mean F on the three Gaussians is {best:.3f}.\n")


def ablation(data: Path) -> None:
    """The default form, with the step that lays pheromone replaced."""

    def evenly(first: int, neighbours: Array, *state: Any) -> None:
        state[-1][first : first + len(neighbours)] = 1

    def by_in_degree(_: int, neighbours: Array, *state: Any) -> None:
        np.add.at(state[-1], neighbours.ravel(), 1)

    rows = []
    steps = {"Pheromone": pheromone.flow_step, "In-degree": by_in_degree, "None": evenly}
    for name, step in steps.items():
        with patch.object(pheromone, "flow_step", step):
            scores = [
                [ari(truth, AntClustering(k).fit_predict(x)) for k in (int(truth.max()), None)]
                for _, x, truth in battery(data)
            ]
        rows.append([name, *np.mean(scores, axis=0)])
    print_table(["Beside kNN density in the score", "Mean ARI, k given", "k unknown"], rows)


def main(data: Path) -> None:
    tables(data)
    ablation(data)
