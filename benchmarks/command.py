"""The whole command: how fast it starts, and what it adds to the estimator's own time."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import pandas

from benchmarks.common import blobs, parser, print_table
from benchmarks.processes import MB, command
from swarmcluster import AntClustering


def start_up(folder: Path, repeats: int) -> None:
    """`--help`, and a small CSV file with and without compiled kernels."""
    pandas.DataFrame(blobs(2000, 16)[0]).add_prefix("x").to_csv(folder / "small.csv", index=False)
    line = "run", folder / "small.csv", "-o", folder / "small.zarr", "--overwrite"
    cache = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    command(*line, "--dry-run")  # Python's own bytecode is compiled at installation
    first = command(*line, **cache)
    later = [command(*line, **cache).seconds for _ in range(repeats)]
    helps = [command("--help").seconds for _ in range(repeats)]
    says_why = "says why" if "Compiling" in first.notices else "DOES NOT SAY WHY"
    print_table(
        ["Start-up", "Seconds", "Target"],
        [
            ["`--help`", statistics.median(helps), 0.5],
            ["2,000 × 16 CSV", statistics.median(later), 5],
            [f"The same, first run ever ({says_why})", first.seconds, 45],
        ],
    )


def overhead(folder: Path, n_rows: int, repeats: int) -> None:
    """The command on Parquet against the estimator on the same rows in memory, alternating."""
    x = blobs(n_rows, 16)[0]
    pandas.DataFrame(x).add_prefix("x").to_parquet(folder / "large.parquet")
    line = "run", folder / "large.parquet", "-o", folder / "large.zarr", "--json"
    pandas.DataFrame(x[:200]).add_prefix("x").to_parquet(folder / "tiny.parquet")
    tiny = "run", folder / "tiny.parquet", "-o", folder / "tiny.zarr", "--overwrite"
    AntClustering().fit(x[:100_000])
    fits, runs, replacements, imports, starts = [], [], [], [], []
    for _ in range(repeats):
        shutil.rmtree(folder / "large.zarr", ignore_errors=True)
        started = time.perf_counter()
        AntClustering().fit(x)
        fits.append(time.perf_counter() - started)
        runs.append(command(*line))
        replacements.append(command(*line, "--overwrite"))
        imports.append(command(*line, "--dry-run").seconds)
        starts.append(command(*tiny).seconds)
    fit, bare, start = map(statistics.median, (fits, imports, starts))
    print(f"Start-up is {start:.2f} s (a run on 200 rows), of which imports take {bare:.2f} s.\n")
    rows = []
    for name, some in {"A new run": runs, "Replacing a run": replacements}.items():
        whole, peak = statistics.median(r.seconds for r in some), max(r.driver_peak for r in some)
        rows.append([name, fit, whole, (whole - start) / fit, peak / MB])
    header = ["Estimator, s", "Command, s", "(Command − start-up) / estimator", "Peak, MB"]
    print_table([f"{n_rows:,} × 16", *header], rows)
    print_table(["Stage", "Seconds"], list(runs[-1].json["seconds"].items()))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=1_000_000)
    arguments.add_argument("--repeats", type=int, default=3)
    arguments.add_argument("--only", choices=["start-up", "overhead"])
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.only != "overhead":
            start_up(Path(folder), given.repeats)
        if given.only != "start-up":
            overhead(Path(folder), given.rows, given.repeats)


if __name__ == "__main__":
    main()
