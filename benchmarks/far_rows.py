"""The share of foreign rows that a prediction marks `far`, and of held-out rows of its own kind."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import swarmcluster
from benchmarks.common import parser, print_table, real_set
from swarmcluster.flows.methods import METHODS

_HELD_OUT = 1000
_MOST_FITTED = 14_000
_K = 10
_STRAYS = 0.01

Case = tuple[str, Any, Any, dict[str, Any]]  # a name, own rows, foreign rows and settings


def main() -> None:
    """Fit each case by every method, and print the lowest and highest shares among them."""
    line = parser(__doc__, data=True)
    line.add_argument("--methods", nargs="+", default=list(METHODS))
    given = line.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    rows = []
    for name, own, foreign, settings in cases(given.data):
        n_held = min(_HELD_OUT, len(own) // 4)
        shares = []
        for method in given.methods:
            fitted = own[n_held:][:_MOST_FITTED]
            run = swarmcluster.cluster(fitted, method=method, k=_K, **settings)
            shares.append([far_share(run, one) for one in (foreign[:2500], own[:n_held])])
        ends = np.sort(shares, axis=0)[[0, -1]].T
        rows.append([name, *(" to ".join(dict.fromkeys(f"{v:.1%}" for v in one)) for one in ends)])
    print_table(["Fitted on; foreign rows", "Foreign rows marked", "False alarms"], rows)


def far_share(run: Any, rows: Any) -> float:
    """The share of some rows that a run's prediction marks."""
    prediction = run.predict(rows)
    return float(prediction.outputs["far"][:].mean())


def cases(data: Path) -> Iterator[Case]:
    """Texts by their words and by embeddings, new classes, and columns in the wrong unit."""
    files = {n: data / "texts" / f"{n}.jsonl.gz" for n in ("banking77", "bbc", "gnad_de")}
    files["reuters"] = data / "reuters.jsonl"
    texts = {name: pd.read_json(file, lines=True)["text"] for name, file in files.items()}
    texts["bugs"] = pd.read_csv(data / "texts" / "hadoop_bugs.csv")["Summary"]
    for pair in ("banking77 bugs", "bugs reuters", "reuters bbc", "bbc bugs", "bbc reuters"):
        frames = [
            texts[name].sample(frac=1, random_state=0).to_frame("text") for name in pair.split()
        ]
        yield f"Words: {pair.replace(' ', '; ')}", frames[0], frames[1], {"text": "text"}
    for pair in ("airline stackoverflow", "banking77 tweet", "tweet biomedical", "agnews clinc150"):
        own, foreign = (real_set(data, name)[0] for name in pair.split())
        yield f"Embeddings: {pair.replace(' ', '; ')}", own, foreign, {"metric": "cosine"}
    for name in ("pendigits", "letter", "flow_hipc"):
        x, y, _ = real_set(data, name)
        is_new = np.isin(y, np.unique(y[y >= 0])[1::4])
        yield f"{name}; a quarter of its classes, left out", x[~is_new], x[is_new], {}
    for name, column in (("penguins", "body_mass_g"), ("telco", "MonthlyCharges")):
        table = pd.read_csv(data / "tables" / f"{name}.csv").sample(frac=1, random_state=0)
        wrong = table.assign(**{column: 100 * table[column]})
        table.iloc[-int(_STRAYS * len(table)) :] = wrong.iloc[-int(_STRAYS * len(table)) :]
        yield f"{name} with 1% strays; {column} × 100", table, wrong, {}


if __name__ == "__main__":
    main()
