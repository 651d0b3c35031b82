"""Tables 4 and 5 of Lee and Kang (2005): Iris, and machine-part matrices."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris

from benchmarks.centres_quality import errors
from benchmarks.common import Array, print_table
from swarmcluster import ChainSOM

# Machines, parts and groups. The paper solves each without error, but does not print the matrices.
TABLE_5 = ((4, 5, 2), (5, 7, 2), (7, 8, 3), (10, 15, 3), (10, 20, 4), (24, 40, 7), (40, 100, 10))


def machine_parts(machines: int, parts: int, groups: int, seed: int) -> tuple[Array, Array]:
    """A block-diagonal matrix with its rows and columns shuffled, and each machine's group."""
    rng = np.random.default_rng(seed)
    rows, columns = (rng.permutation(np.arange(size) % groups) for size in (machines, parts))
    return (rows[:, None] == columns).astype(float), rows


def iris(seeds: int) -> None:
    x, truth = load_iris(return_X_y=True)
    rows: list[list[object]] = [
        ["Published", 6, ""],
        ["Pal et al. (1993), as quoted", 17, ""],
        ["Karayiannis (1997), as quoted", 15, ""],
    ]
    for name, method in {
        "Ours, the paper's form": ChainSOM(3, variant="paper"),
        "Ours, batch with the gap cut": ChainSOM(3, cut="gap"),
        "Ours, batch with the optimal cut (default)": ChainSOM(3),
        "Ours, batch with the genie cut": ChainSOM(3, cut="genie"),
    }.items():
        counts = [
            errors(truth, method.set_params(random_state=s).fit_predict(x)) for s in range(seeds)
        ]
        rows.append([name, f"{np.median(counts):g}", f"{min(counts)} to {max(counts)}"])
    print(f"SOM, Table 4: Iris errors over {seeds} seeds\n")
    print_table(["", "Median", "Range"], rows)


def matrices(seeds: int) -> None:
    rows = []
    for machines, parts, groups in TABLE_5:
        problems = [machine_parts(machines, parts, groups, seed) for seed in range(seeds)]
        solved = [
            sum(
                errors(truth, ChainSOM(k, variant=variant, random_state=seed).fit_predict(x)) == 0
                for seed, (x, truth) in enumerate(problems)
            )
            for variant in ("paper", "batch")
            for k in (groups, None)
        ]
        rows.append([f"{machines} × {parts}", groups, "solved", *solved])
    print(f"SOM, Table 5: shuffled block matrices solved without error, of {seeds}\n")
    header = ["Size", "Groups", "Published", "Paper's form", "k unknown", "Batch", "k unknown"]
    print_table(header, rows)


def main(data: Path, seeds: int = 30) -> None:
    iris(seeds)
    matrices(seeds)
