"""The classes in a sample of 2%, and the balanced accuracy of a classifier that it trains."""

import logging
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import normalize, scale

import swarmcluster
from benchmarks.common import Array, parser, print_table, real_set

# Sets that are long-tailed as they are. The last three had no part in the design.
SETS = ("tweet", "cytof_pbmc", "shuttle", "googlenews", "mibi_risom", "flow_covid")
STRATEGIES = ("balanced", "typical", "diverse")
_SHARE = 0.02
_HELD_OUT = 0.25


def main() -> None:
    """Print classes / balanced accuracy on held-out rows for each strategy, as means over seeds."""
    line = parser(__doc__, data=True)
    line.add_argument("--sets", nargs="+", default=SETS)
    line.add_argument("--seeds", type=int, default=5)
    line.add_argument("--method", default="auto")
    line.add_argument("-k", type=int)
    given = line.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    rows = []
    for name in given.sets:
        x, y, metric = real_set(given.data, name)
        n_fitted = round((1 - _HELD_OUT) * len(x))
        n = round(_SHARE * n_fitted)
        run = swarmcluster.cluster(x[:n_fitted], method=given.method, k=given.k, metric=metric)
        features = scale(normalize(x) if metric == "cosine" else x)
        found = []
        for seed in range(given.seeds):
            samples = [np.random.default_rng(seed).choice(n_fitted, n, replace=False)]
            samples += [run.sample(n, one, seed=seed)["row"].to_numpy() for one in STRATEGIES]
            found.append([judged(features, y, at, n_fitted) for at in samples])
        cells = [f"{classes:.1f} / {accuracy:.3f}" for classes, accuracy in np.mean(found, axis=0)]
        rows.append([name, n, len(np.unique(y[y >= 0])), *cells])
    print_table(["Set", "Rows", "Classes", "random", *STRATEGIES], rows)


def judged(x: Array, y: Array, sample: Array, n_fitted: int) -> tuple[int, float]:
    """A sample's classes, and the balanced accuracy of its logistic regression on later rows."""
    train = sample[y[sample] >= 0]
    test = n_fitted + np.flatnonzero(y[n_fitted:] >= 0)
    classes = np.unique(y[train])
    predicted = np.full(len(test), classes[0])
    if len(classes) > 1:
        predicted = LogisticRegression(max_iter=300).fit(x[train], y[train]).predict(x[test])
    return len(classes), balanced_accuracy_score(y[test], predicted)


if __name__ == "__main__":
    main()
