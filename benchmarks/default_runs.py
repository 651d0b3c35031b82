"""What a run with no options makes of real files, and how steady its refits are."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from benchmarks.common import DESIGN_SETS, HELD_OUT_SETS, blobs, parser, print_table, real_set
from benchmarks.processes import command
from swarmcluster import open_run
from swarmcluster.flows import Job, run_job
from swarmcluster.flows.run import Run

TABLES = ("mall", "telco", "wholesale", "rfm_day1", "penguins", "earthquakes")
_REPLACEMENTS = 10


def run(file: Path, output: Path, **settings: Any) -> Run:
    """A run with the default settings, but for those given."""
    return run_job(Job.of(inputs=file, output=output, overwrite=True, **settings))


def tables(data: Path, folder: Path) -> None:
    """Each table's segments, and the most that move when 1% of its rows are replaced."""
    rows = []
    for name in TABLES:
        file, truth = data / "tables" / f"{name}.csv", {"penguins": "species"}.get(name)
        first, frame = run(file, folder / f"{name}.zarr", truth=truth), pandas.read_csv(file)
        moved = []
        for seed in range(_REPLACEMENTS):
            rng, changed = np.random.default_rng(seed), frame.copy()
            replaced = rng.choice(len(frame), round(len(frame) / 100), replace=False)
            for column in frame.columns.difference([first.table.id_name]):
                changed.loc[replaced, column] = rng.choice(frame[column].to_numpy(), len(replaced))
            changed.to_csv(folder / "changed.csv", index=False)
            again = run(
                folder / "changed.csv", folder / "next.zarr", truth=truth, previous=first.url
            )
            moved.append(np.delete(first.labels != again.labels, replaced).mean())
        shares = first.profiles["share"]
        sizes = f"{shares.min():.0%} to {shares.max():.0%}"
        rows.append(
            [name, first.method, len(shares), sizes, first.verdict.label, f"{max(moved):.1%}"]
        )
        if truth:
            purity = (first.profiles["class share"] * first.profiles["rows"]).sum() / len(frame)
            print(f"{name}: {purity:.1%} of the rows are in a cluster of their own {truth}.")
    print_table(["Table", "Method", "Clusters", "Sizes", "Verdict", "Most moved"], rows)


def next_day(data: Path, folder: Path) -> None:
    """The customers who bought nothing on the second day, and yet change segment."""
    files = [data / "tables" / f"rfm_day{day}.csv" for day in (1, 2)]
    first = run(files[0], folder / "day1.zarr")
    second = run(files[1], folder / "day2.zarr", previous=first.url)
    days = [
        pandas.read_csv(f).assign(cluster=r.labels)
        for f, r in zip(files, (first, second), strict=True)
    ]
    same = days[0].merge(days[1], on=["CustomerID", "frequency", "monetary"])
    print(f"Of {len(same):,} unchanged customers, {(same.cluster_x != same.cluster_y).sum()} move.")
    top = days[0].groupby("cluster").monetary.agg(["size", "sum"]).nlargest(1, "sum").iloc[0]
    shares = top["size"] / len(days[0]), top["sum"] / days[0].monetary.sum()
    print("The top segment has {:.0%} of the customers and {:.0%} of the spend.\n".format(*shares))


def vectors(data: Path, folder: Path) -> None:
    """The real sets as .npy files, by default and with the ant method."""
    from sklearn.metrics import adjusted_rand_score

    rows: list[list[Any]] = []
    for name in (*DESIGN_SETS, *HELD_OUT_SETS):
        x, y, _ = real_set(data, name)
        np.save(folder / "x.npy", x)
        runs = [run(folder / "x.npy", folder / f"{m}.zarr", method=m) for m in ("auto", "ant")]
        scores = [adjusted_rand_score(y[y >= 0], one.labels[y >= 0]) for one in runs]
        rows.append([name, runs[0].method, *scores])
    means = np.mean([row[2:] for row in rows], axis=0)
    print_table(["ARI", "Chosen", "Default", "Ant"], [*rows, ["Mean", "", *means]])


def overhead(_: Path, folder: Path) -> None:
    """What choosing and stability add to the command on 1,000,000 × 16, by its stage times."""
    rng, rows = np.random.default_rng(0), []
    cloud = rng.standard_normal((1_000_000, 16), np.float32)
    for name, x in {"Blobs": blobs(len(cloud), 16)[0], "One Gaussian": cloud}.items():
        pandas.DataFrame(x).add_prefix("x").to_parquet(folder / "large.parquet")
        found = []
        for _repeat in range(3):
            shutil.rmtree(folder / "large.zarr", ignore_errors=True)
            whole = command("run", folder / "large.parquet", "-o", folder / "large.zarr").seconds
            done = open_run(folder / "large.zarr")
            found.append(
                [whole, done.record["stages"]["choose"], done.record["stages"]["stability"]]
            )
        whole, choosing, refits = np.median(found, axis=0)
        added = (choosing + refits) / (whole - choosing - refits)
        rows.append([name, done.method, whole, choosing, refits, f"{added:.0%}"])
    print_table(
        ["1,000,000 × 16", "Method", "Command, s", "Choosing, s", "Stability, s", "Added"], rows
    )


def main() -> None:
    parts = {part.__name__: part for part in (tables, next_day, vectors, overhead)}
    line = parser(__doc__, data=True)
    line.add_argument("--only", choices=parts)
    given = line.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in [given.only] if given.only else parts:
            parts[name](given.data, Path(folder))


if __name__ == "__main__":
    main()
