"""How often `predict` names a column that has a planted fault, and how often one that has none.

A model is fitted to a random half of each set. The other half is predicted, as it is and with
faults. With `--time`, it times the monitoring and the look-up of IDs instead.
"""

import logging
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import swarmcluster
from benchmarks.common import blobs, parser, print_table, real_set

# The rules were set on the first sets of each pair. The second were only measured.
_TABLES = (
    ("tables/telco", "tables/cards", "tables/penguins", "tables/wholesale", "tables/earthquakes",
     "tables/marketing_campaign", "labelled/spotify"),
    ("tables/hotel_bookings", "tables/teen_interests", "tables/countries", "tables/mall",
     "labelled/heart", "labelled/dry_bean", "labelled/hawks", "labelled/wine_colour",
     "labelled/fifa17", "labelled/pokemon", "labelled/facebook_live"),
)  # fmt: skip
_EMBEDDINGS = ("banking77", "tweet"), ("agnews", "clinc150", "biomedical")
_TEXTS = ("banking77", "bbc"), ("gnad_de", "thucnews_zh")
_MOST_ROWS = 8000
_SMALL_MODEL = 150
_FIT = {"method": "bee", "k": 5}
_FACTORS = {"Zeroed": 0, "× 100": 100, "÷ 100": 0.01, "× 2": 2, "× 1.2": 1.2}
_CAUSES = {"Zeroed": "zeroed", "All gaps": "gaps", "Swapped": "swapped"}

Tally = Counter[tuple[str, str]]  # by trial, and by "all", "named" or "cause"


def main() -> None:
    """Print the shares of faults that are named, and the counts of false alarms."""
    line = parser(__doc__, data=True)
    line.add_argument("--time", type=int, metavar="ROWS", help="time a model of so many rows")
    line.add_argument("--only", choices=["design", "held-out"])
    given = line.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    if given.time:
        time_it(given.time)
        return
    for part, title in enumerate(["design", "held-out"]):
        if given.only in (None, title):
            tally: Tally = Counter()
            for frame, settings, plant in cases(given.data, part):
                measure(frame, settings, plant, tally)
            trials = dict.fromkeys(trial for trial, _ in tally)
            rows = [
                [one, *(tally.get((one, key), "") for key in ("all", "named", "cause"))]
                for one in trials
            ]
            print_table([f"Trial: {title} sets", "Cases", "Named", "With its cause"], sorted(rows))


def cases(data: Path, part: int) -> Iterator[tuple[pd.DataFrame, dict[str, Any], Any]]:
    """Each set as a frame, with its settings and the function that plants its faults."""
    for name in _TABLES[part]:
        frame = pd.read_csv(data / f"{name}.csv", sep=None, engine="python", encoding="utf-8-sig")
        yield frame.rename(columns=str.strip), {}, faults_of_table
    for name in _EMBEDDINGS[part]:
        x, y, _ = real_set(data, name)
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        frame = pd.DataFrame({"vector": list(x), "label": y})
        yield frame, {"metric": "cosine", "exclude": ["label"]}, faults_of_vectors
    for name in _TEXTS[part]:
        frame = pd.read_json(data / "texts" / f"{name}.jsonl.gz", lines=True)[["text", "label"]]
        yield frame, {"text": "text", "exclude": ["label"]}, faults_of_texts


def measure(
    frame: pd.DataFrame, settings: dict[str, Any], plant: Callable[..., Any], tally: Tally
) -> None:
    """Count one set's false alarms, and its faults that are named."""
    frame = frame.sample(frac=1, random_state=0)[:_MOST_ROWS]
    fitted, fresh = frame[: len(frame) // 2], frame[len(frame) // 2 :]
    model = swarmcluster.cluster(fitted, **_FIT, **settings)
    small = swarmcluster.cluster(fitted[:_SMALL_MODEL], **_FIT, **settings)
    for trial, run, rows in (
        ("the other half", model, fresh),
        ("5 rows", model, fresh[:5]),
        ("50 rows", model, fresh[-50:]),
        (f"a model of {_SMALL_MODEL} rows", small, fresh),
    ):
        found = run.predict(rows).monitoring
        count(tally, f"No fault, any column: {trial}", bool(found["drifted"]))
        count(tally, f"No fault, any share: {trial}", any(s["changed"] for s in found["shares"]))
    for trial, rows, faulty in plant(fresh, model):
        named = {one["column"]: one for one in model.predict(rows).monitoring["drifted"]}
        for column in faulty:
            change = named.get(column, {}).get("change")
            cause = _CAUSES.get(trial, "rescaled" if trial in _FACTORS else None)
            count(tally, trial, change is not None)
            if cause:
                tally[trial, "cause"] += change == cause


def count(tally: Tally, trial: str, is_named: bool) -> None:
    """Add one case to the tally."""
    tally.update({(trial, "all"): 1, (trial, "named"): int(is_named)})


def faults_of_table(fresh: pd.DataFrame, model: Any) -> Iterator[tuple[str, Any, list[str]]]:
    """Faults in the clustered numbers. Columns are judged apart, so many can have one at once."""
    encoders = model.transform["encoders"]
    plain = [
        name for one in encoders if one["name"] == "number" for name in one["fields"]["columns"]
    ]
    numbers = [name for name in plain if pd.api.types.is_numeric_dtype(fresh[name])]
    for trial, factor in _FACTORS.items():
        yield trial, fresh.assign(**{name: factor * fresh[name] for name in numbers}), numbers
    if len(numbers) > 1:
        yield "All gaps", fresh.assign(**{numbers[-1]: np.nan}), numbers[-1:]
        pairs = dict(zip(numbers[::2], numbers[1::2], strict=False))
        pairs |= {b: a for a, b in pairs.items()}
        yield "Swapped", fresh.rename(columns=pairs), list(pairs)


def faults_of_vectors(fresh: pd.DataFrame, model: Any) -> Iterator[tuple[str, Any, list[str]]]:
    """Other lengths, another order of the dimensions, and other topics."""
    x = np.stack(fresh["vector"].to_list())
    wrong = {"× 2": 2 * x, "× 1.2": 1.2 * x, "Embeddings: another order": x[:, ::-1]}
    for trial, vectors in wrong.items():
        yield trial, fresh.assign(vector=list(vectors)), ["vector"]
    yield "Embeddings: half of the classes", half_of_the_classes(fresh), ["vector"]


def faults_of_texts(fresh: pd.DataFrame, model: Any) -> Iterator[tuple[str, Any, list[str]]]:
    """Texts that are cut short, and other topics."""
    yield (
        "Texts: halved",
        fresh.assign(text=[one[: len(one) // 2] for one in fresh["text"]]),
        ["text"],
    )
    yield "Texts: half of the classes", half_of_the_classes(fresh), ["text"]


def half_of_the_classes(fresh: pd.DataFrame) -> pd.DataFrame:
    """The rows of every other class."""
    return fresh[fresh["label"].isin(np.unique(fresh["label"])[::2])]


def time_it(n_rows: int) -> None:
    """Print the seconds of the stages that monitor and that look IDs up, for blobs with IDs."""
    with tempfile.TemporaryDirectory() as folder:
        for name, n, seed in (("fitted", n_rows, 0), ("large", n_rows, 1), ("small", 1000, 2)):
            frame = pd.DataFrame(blobs(n, 16, seed)[0]).add_prefix("x")
            frame["id"] = "c" + pd.Series(np.arange(n)).astype(str)
            frame.to_parquet(f"{folder}/{name}.parquet")
        model = swarmcluster.cluster(f"{folder}/fitted.parquet", id="id", method="bee", k=20)
        rows = []
        for name in ("small", "large"):
            run = model.predict(f"{folder}/{name}.parquet")
            seconds = run.record["stages"]
            times = sum(seconds.values()), seconds["monitor"], seconds["number"]
            rows.append([f"{run.table.n_rows:,}", *times, len(run.monitoring["drifted"])])
    print_table(["New rows", "All stages, s", "Monitoring, s", "IDs, s", "Columns named"], rows)


if __name__ == "__main__":
    main()
