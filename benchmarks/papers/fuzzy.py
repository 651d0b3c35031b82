"""Tables 3 and 4 of Choi and Cha (2006): two correlated Gaussians, and Iris."""

from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.centres_quality import errors
from benchmarks.common import print_table
from swarmcluster import FuzzyCMeans

THRESHOLDS = (0.75, 0.70, 0.65)
# By the second Gaussian's mean: errors in 200 rows after the first stage, then for each threshold.
TABLE_3 = {
    1.0: (23.23, 22.11, 21.31, 20.92),
    1.2: (24.13, 20.98, 19.76, 21.06),
    1.4: (10.68, 9.22, 8.47, 7.93),
    1.6: (6.57, 7.13, 6.18, 4.89),
}


def simulations(repeats: int) -> None:
    methods = [FuzzyCMeans(2, m=2, refine=None)]
    methods += [FuzzyCMeans(2, m=2, refine="paper", threshold=p) for p in THRESHOLDS]
    methods += [FuzzyCMeans(2)]
    rng, truth, rows = np.random.default_rng(0), np.repeat([0, 1], 100), []
    for mean, published in TABLE_3.items():
        pair = [
            multivariate_normal([centre] * 2, 0.25 * np.array([[1, rho], [rho, 1]]))
            for centre, rho in ((0, 0.7), (mean, 0.5))
        ]
        counts = []
        for _ in range(repeats):
            x = np.concatenate([gaussian.rvs(100, random_state=rng) for gaussian in pair])
            bayes = np.sum((pair[1].pdf(x) > pair[0].pdf(x)) != truth)
            counts.append([*(errors(truth, method.fit_predict(x)) for method in methods), bayes])
        *ours, default, bayes = np.mean(counts, axis=0)
        beside = [f"{a:.2f} / {b:.2f}" for a, b in zip(published, ours, strict=True)]
        rows.append([mean, *beside, f"{default:.2f}", f"{bayes:.2f}"])
    print(f"Fuzzy, Table 3: errors in 200 rows, paper / ours (mean of {repeats} draws)\n")
    header = ["Second mean", "First stage", *(f"p = {p:.2f}" for p in THRESHOLDS)]
    print_table([*header, "Default form", "Bayes classifier"], rows)


def iris() -> None:
    x, truth = load_iris(return_X_y=True)
    rows: list[list[object]] = [["Paper, first stage", 50, 39, 45, 16]]
    rows.append(["Paper, second stage", 50, 44, 47, 9])
    for name, method in {
        "Ours, first stage": FuzzyCMeans(3, m=2, refine=None),
        "Ours, the paper's second stage": FuzzyCMeans(3, m=2, refine="paper"),
        "Ours, default form": FuzzyCMeans(3),
    }.items():
        table = contingency_matrix(truth, method.fit_predict(x))
        right = table[linear_sum_assignment(-table)]
        rows.append([name, *right, len(x) - right.sum()])
    print("Fuzzy, Table 4: Iris rows placed right, of 50 a species\n")
    print_table(["", "Setosa", "Versicolor", "Virginica", "Errors"], rows)


def main(data: Path, repeats: int = 100) -> None:
    simulations(repeats)
    iris()
