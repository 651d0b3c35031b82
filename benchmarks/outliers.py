"""The ROC AUC of `outlier_score` for 1% of foreign rows, beside scikit-learn's, and its cost."""

import logging
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

import swarmcluster
from benchmarks.common import Array, blobs, parser, print_table, real_set

# Own and foreign rows. The pairs were fixed before the score was tuned, on others.
PAIRS = (
    "banking77 stackoverflow", "agnews biomedical", "searchsnippets airline", "clinc150 news20",
    "googlenews banking77", "mnist10k fashion_mnist", "fashion_mnist mnist10k", "letter pendigits",
    "sc_pbmc68k sc_worm_neuron", "sc_worm_neuron sc_mouse_bladder",
)  # fmt: skip


def main() -> None:
    """Print the AUC for each pair and on average, or with --seconds the time that scores take."""
    line = parser(__doc__, data=True)
    line.add_argument("--method", default="auto")
    line.add_argument("--seconds", action="store_true", help="time the scores of blobs instead")
    given = line.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    if given.seconds:
        timed(10_000, 32)
        header = ["Blobs", "Bee run, s", "First to_pandas, s", "Second, s"]
        print_table(header, [timed(1_000_000, width) for width in (2, 32)])
        return
    rows = [[pair.replace(" ", "; "), *aucs(given.data, pair, given.method)] for pair in PAIRS]
    rows.append(["Mean", *np.mean([row[1:] for row in rows], axis=0)])
    print_table(
        ["Own; foreign rows", "outlier_score", "LocalOutlierFactor", "IsolationForest"], rows
    )


def aucs(data: Path, pair: str, method: str) -> list[float]:
    """Our AUC and the peers' on one mixture. Under cosine, all get rows of unit length."""
    (own, _, metric), (foreign, _, _) = (real_set(data, name) for name in pair.split())
    rng = np.random.default_rng(0)
    x: Array = np.concatenate([own, rng.permutation(foreign)[: round(len(own) / 99)]])
    order = rng.permutation(len(x))
    x, is_foreign = x[order], order >= len(own)
    if metric == "cosine":
        x /= np.linalg.norm(x, axis=1, keepdims=True)
    scores = [
        swarmcluster.cluster(x, method=method, metric=metric).to_pandas()["outlier_score"],
        -LocalOutlierFactor().fit(x).negative_outlier_factor_,
        -IsolationForest(random_state=0).fit(x).score_samples(x),
    ]
    return [roc_auc_score(is_foreign, one) for one in scores]


def timed(n: int, width: int) -> list[Any]:
    """The seconds of a run, of the frame that scores its rows, and of one that has the scores."""
    x = blobs(n, width)[0]
    times = [time.perf_counter()]
    run = swarmcluster.cluster(x, method="bee", k=20)
    for _ in range(2):
        times.append(time.perf_counter())
        run.to_pandas()
    return [f"{n:,} × {width}", *np.diff([*times, time.perf_counter()])]


if __name__ == "__main__":
    main()
