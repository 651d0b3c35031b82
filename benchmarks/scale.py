"""Beyond memory: peaks against the dry run, speed with a second worker, and growth with the rows.

At full size this is long, and needs about 70 GB of disk. Choose parts, or fewer rows.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from benchmarks.common import Array, blob_centres, blobs, parser, print_table, write_rows
from benchmarks.processes import MB, Measured, command
from swarmcluster import open_run

WIDTH, RARE, RARE_SHARE = 32, 20, 1e-4
ITERATIONS = "--method", "fuzzy", "-k", 100, "--set", "tol=0", "--set", "max_iter=20"


def write_blobs(path: Path, n_rows: int, *, apart: float = 0) -> Array:
    """Save blobs batch by batch. Given `apart`, 0.01% lie so many σ from the nearest other blob."""
    rng = np.random.default_rng(0)
    line = np.linspace(0, 2 * apart, 2000)[:, None] * np.ones(WIDTH) / np.sqrt(WIDTH)
    centre = line[np.argmax(cdist(line, blob_centres(WIDTH)).min(axis=1) >= apart)]

    def make(n: int, seed: int) -> tuple[Array, Array]:
        x, labels = blobs(n, WIDTH, seed)
        planted = rng.choice(n, round(bool(apart) * RARE_SHARE * n), replace=False)
        x[planted] = centre + rng.standard_normal((len(planted), WIDTH))
        labels[planted] = RARE
        return x, labels

    return write_rows(path, n_rows, make)


def cluster(data: Path, workers: int, *options: object) -> Measured:
    """The command on worker processes of 1 GB each."""
    output = data.with_name("run.zarr")
    shutil.rmtree(output, ignore_errors=True)
    where = "--scheduler", "processes", "--workers", workers, "--memory-limit", "1GB"
    return command("run", data, "-o", output, "--json", *where, *options)


def quality(truth: Array, labels: Array) -> tuple[float, Any]:
    """ARI on up to 2M rows, and the F-measure of the rare population's best cluster on all."""
    step = max(len(truth) // 2_000_000, 1)
    ari = float(adjusted_rand_score(truth[::step], labels[::step]))
    if not len(rare := labels[truth == RARE]):
        return ari, ""
    clusters, found = np.unique(rare, return_counts=True)
    size = np.count_nonzero(labels == clusters[found.argmax()])
    return ari, 2 * float(found.max()) / (size + len(rare))


def bounded(data: Path, truth: Array, method: str, *options: object) -> list[Any]:
    """One line of the table of peaks."""
    name = [method, f"{len(truth):,}"]
    try:
        estimate = cluster(data, 2, "--method", method, *options, "--dry-run").json
        run = cluster(data, 2, "--method", method, *options)
    except subprocess.SubprocessError as error:
        return [*name, str(error)]
    peaks = [run.driver_peak, estimate["driver_memory"], run.worker_peak, estimate["worker_memory"]]
    ari, rare = quality(truth, open_run(run.json["run"]).labels)
    return [*name, run.seconds, run.json["n_clusters"], ari, rare, *(peak / MB for peak in peaks)]


def print_peaks(lines: list[list[Any]]) -> None:
    found = ["Method", "Rows", "Seconds", "Clusters", "ARI", "F of the 0.01%"]
    print_table([*found, "Driver, MB", "Estimate", "Worker, MB", "Estimate"], lines)


def memory(data: Path, given: argparse.Namespace) -> None:
    """Each method on more rows than its workers can hold. The ant method is not told k."""
    truth = write_blobs(data, given.rows, apart=given.apart)
    k = {method: () if method == "ant" else ("-k", RARE + 1) for method in given.methods}
    print_peaks([bounded(data, truth, method, *k[method]) for method in given.methods])


def graph(data: Path, given: argparse.Namespace) -> None:
    """The ant method on fewer rows: its full graph up to `max_nodes`, micro-clusters beyond."""
    print_peaks([bounded(data, write_blobs(data, given.graph_rows), "ant")])


def billion(data: Path, given: argparse.Namespace) -> None:
    """Two columns at 64M rows and at a billion. Bee is given k; ARI is on the first 2M rows."""
    lines = []
    for n_rows in given.narrow_rows:
        truth = write_rows(data, n_rows, lambda n, seed: blobs(n, 2, seed))[:2_000_000].copy()
        for method, k in (("bee", ("-k", 20)), ("ant", ())):
            if method not in given.methods:
                continue
            run = cluster(data, 2, "--method", method, *k)
            labels = open_run(run.json["run"]).to_xarray()["labels"][: len(truth)].to_numpy()
            shutil.rmtree(run.json["run"])
            found = [run.json["n_clusters"], float(adjusted_rand_score(truth, labels))]
            peaks = [run.driver_peak / MB, run.worker_peak / MB]
            lines.append(
                [method, f"{n_rows:,}", run.seconds, 1e9 * run.seconds / n_rows, *found, *peaks]
            )
            print(*lines[-1], run.json["seconds"], file=sys.stderr, flush=True)
    timing = ["Method", "Rows", "Seconds", "Nanoseconds a row"]
    print_table([*timing, "Clusters", "ARI", "Driver, MB", "Worker, MB"], lines)


def speed(data: Path, given: argparse.Namespace) -> None:
    """The graph stage and 20 fuzzy iterations: one worker and two, a tenth of the rows and all."""
    lines = []
    cases = {"graph": ((), given.speed_rows), "fit": (ITERATIONS, given.iteration_rows)}
    for stage in given.stages:
        options, n_rows = cases[stage]
        write_blobs(data, n_rows // 10)
        cluster(data, 2, *options)  # compiles
        tenth = cluster(data, 2, *options).json["seconds"][stage]
        write_blobs(data, n_rows)
        one, two = (cluster(data, workers, *options).json["seconds"][stage] for workers in (1, 2))
        work = "Iterations" if options else "Graph"
        lines.append([work, f"{n_rows:,}", one, two, one / two, tenth, two / tenth])
    workers = ["One worker, s", "Two, s", "Speed-up"]
    print_table(["Work", "Rows", *workers, "A tenth of the rows, s", "Growth"], lines)


def main() -> None:
    parts = {"memory": memory, "graph": graph, "speed": speed, "billion": billion}
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--methods", nargs="+", default=["bee", "fuzzy", "som", "ant"])
    arguments.add_argument("--rows", type=int, default=64_000_000, help="for memory")
    arguments.add_argument("--apart", type=float, default=16, help="σ to the rare population")
    arguments.add_argument("--graph-rows", type=int, default=10_000_000)
    arguments.add_argument("--narrow-rows", type=int, nargs="+", default=[64_000_000, 10**9])
    arguments.add_argument("--speed-rows", type=int, default=2_000_000)
    arguments.add_argument("--iteration-rows", type=int, default=10_000_000)
    arguments.add_argument(
        "--stages", nargs="+", choices=["graph", "fit"], default=["graph", "fit"]
    )
    arguments.add_argument("--folder", type=Path, help="for the input and the runs")
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory(dir=given.folder) as folder:
        for name in given.parts:
            parts[name](Path(folder, "blobs.npy"), given)


if __name__ == "__main__":
    main()
