"""The default run on tables with known classes, and on the same tables in other orders."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

import swarmcluster
from benchmarks.common import Array, parser, print_table
from swarmcluster.flows.run import Run

_MOST_LEVELS = 50


class Table(NamedTuple):
    """A table, and the settings that name its classes and the columns that restate them."""

    name: str
    frame: pd.DataFrame
    settings: dict[str, Any]


def read(file: Path) -> pd.DataFrame:
    """A table, with the column names that a run gives it."""
    if file.suffix == ".txt" or file.stem == "italy_power":
        frame = pd.read_csv(file, sep=r"[\s,]+", header=None, engine="python")
        return frame.rename(columns=lambda place: f"column_{place + 1}")
    return pd.read_csv(file, sep=None, engine="python", encoding="utf-8-sig").rename(
        columns=str.strip
    )


def labelled(folder: Path) -> Iterator[Table]:
    """The tables that the folder's index.csv lists."""
    for row in pd.read_csv(folder / "index.csv").fillna("").itertuples():
        settings = {"truth": row.truth, "exclude": [*filter(None, row.exclude.split(";"))]}
        yield Table(Path(row.file).stem, read(folder / row.file), settings)


def one_hot(table: Table) -> Array:
    """The baseline's rows: standardised numbers, and a column for each value of a category."""
    frame = table.frame.drop(columns=[table.settings["truth"], *table.settings["exclude"]])
    frame = frame.drop(columns=["rownames", "index", "#"], errors="ignore")
    numbers = frame.select_dtypes("number")
    numbers = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    others = frame.drop(columns=numbers.columns)
    categories = others.loc[:, others.nunique() <= _MOST_LEVELS]
    parts = [numbers, pd.get_dummies(categories.astype(str))] if categories.size else [numbers]
    return pd.concat(parts, axis=1).to_numpy(float)  # type: ignore[no-any-return]


def quality(data: Path, folder: str) -> None:
    """ARI without and with k, beside one-hot k-means, which finds k by the silhouette."""
    rows = []
    for table in labelled(data / folder):
        truth = pd.factorize(table.frame[table.settings["truth"]])[0]
        k, x = int(truth.max()) + 1, one_hot(table)
        cuts = {n: KMeans(n, n_init=10, random_state=0).fit_predict(x) for n in {*range(2, 11), k}}
        best = max(range(2, 11), key=lambda n: silhouette_score(x[:3000], cuts[n][:3000]))
        found, given = (swarmcluster.cluster(table.frame, k=n, **table.settings) for n in (None, k))
        labels = found.labels, cuts[best], given.labels, cuts[k]
        aris = [adjusted_rand_score(truth, one) for one in labels]
        rows.append([f"{table.name} ({k})", *aris, len(found.profiles), found.verdict.label])
    means = np.mean([row[1:5] for row in rows], axis=0)
    header = ["Table", "Default", "Baseline", "With k", "Baseline, with k", "Clusters", "Verdict"]
    print_table(header, [*rows, ["**Mean**", *means, "", ""]])


def reordered(frame: pd.DataFrame, columns: list[str]) -> Iterator[pd.DataFrame]:
    """The frame shuffled, with its columns reversed, and sorted by the first and last `columns`."""
    yield frame.sample(frac=1, random_state=0)
    yield frame[frame.columns[::-1]]
    for name in (columns[0], columns[-1]):
        yield frame.sort_values(name, kind="stable")


def outcome(run: Run) -> tuple[set[str], str, str]:
    """What no order may change: the columns that were used, the method and the verdict."""
    return set(run.preparation["columns"]), run.method, run.verdict.label


def order(data: Path, folder: str) -> None:
    """How many orders change a table's outcome, and the lowest ARI with its own order's labels."""
    plain = [Table(one.stem, read(one), {}) for one in sorted(data.glob("tables/*.csv"))]
    rows = []
    for name, frame, settings in [*labelled(data / folder), *plain]:
        first = swarmcluster.cluster(frame, **settings)
        changed, aris = 0, []
        for other in reordered(frame, first.preparation["columns"]):
            run = swarmcluster.cluster(other.reset_index(drop=True), **settings)
            changed += outcome(run) != outcome(first)
            aris.append(adjusted_rand_score(first.labels[other.index], run.labels))
        rows.append([name, first.method, first.verdict.label, changed, min(aris)])
    print_table(["Table", "Method", "Verdict", "Orders that change it", "Lowest ARI"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (quality, order)}
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--folder", default="labelled", help="of the labelled tables, in DATA")
    given = arguments.parse_args()
    logging.getLogger("swarmcluster").setLevel(logging.ERROR)
    for name in given.parts:
        parts[name](given.data, given.folder)


if __name__ == "__main__":
    main()
