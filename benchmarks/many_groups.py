"""The command on 3,000 groups: 100,000 clusters, the ant method past its graph, and serial time.

Every run has two worker processes of 1 GB. The largest input takes 2.6 GB, and a run 12 GB more.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from distributed import Client, LocalCluster, get_task_stream
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from benchmarks.common import Array, many_groups, parser, print_table, write_rows
from benchmarks.processes import MB, command
from benchmarks.scale import cluster
from swarmcluster import open_run
from swarmcluster.flows.preparation.stored import load_transform

CHECKED_ROWS, NEW_ROWS = 20_000, 1_000_000


def write(path: Path, n_rows: int, width: int) -> Array:
    return write_rows(path, n_rows, lambda n, seed: many_groups(n, width, seed))


def centres(data: Path, given: argparse.Namespace) -> None:
    """Bee at a very large k, and the commands that follow it."""
    write(data, given.centre_rows, 64)
    np.save(new := data.with_name("new.npy"), many_groups(NEW_ROWS, 64, seed=1)[0])
    where = "--scheduler", "processes", "--workers", 2, "--memory-limit", "1GB"
    steps = {"run": cluster(data, 2, "--method", "bee", "-k", given.k)}
    run, predicted = steps["run"].json["run"], data.with_name("new.zarr")
    steps[f"predict, {NEW_ROWS:,} rows"] = command("predict", run, new, "-o", predicted, *where)
    exporting = "export", run, data.with_name("clusters.parquet")
    steps["export"] = command(*exporting)
    steps["export --no-outlier-score"] = command(*exporting, "--no-outlier-score")
    steps["report"] = command("report", run, "-o", data.with_name("report.html"))

    def nearest_share(url: Any, rows: Path) -> str:
        """Compared in float64, in the coordinates that were clustered."""
        opened = open_run(url)
        model, x = opened.estimator, np.load(rows, mmap_mode="r")[:CHECKED_ROWS]
        x = load_transform(opened.transform).coordinates(x)
        nearest = pairwise_distances_argmin(x.astype(float), model.cluster_centers_)
        return f"{np.mean(opened.labels[:CHECKED_ROWS] == nearest):.2%}"

    shares = [nearest_share(run, data), nearest_share(predicted, new), "", "", ""]
    lines = [
        [name, one.seconds, share, one.driver_peak / MB, one.worker_peak / MB or ""]
        for (name, one), share in zip(steps.items(), shares, strict=True)
    ]
    print(steps["run"].json["n_clusters"], "clusters;", steps["run"].json["seconds"], end="\n\n")
    print_table(
        ["Command", "Seconds", "At their nearest centre", "Driver, MB", "Worker, MB"], lines
    )


def groups_found(truth: Array, labels: Array) -> int:
    """How many groups a cluster matches at an F-measure above 0.8."""
    shared = scipy.sparse.csr_array((np.ones(len(truth)), (truth, labels))).tocoo()
    sizes = np.bincount(truth)[shared.row] + np.bincount(labels)[shared.col]
    return int(np.count_nonzero(2 * shared.data / sizes > 0.8))


def cliff(data: Path, given: argparse.Namespace) -> None:
    """The ant method below `max_nodes`, just above it, and far above it."""
    lines = []
    for n_rows in given.cliff_rows:
        truth, run = write(data, n_rows, 32), cluster(data, 2, "--method", "ant")
        labels, found = open_run(run.json["run"]).labels, run.json
        quality = [groups_found(truth, labels), float(adjusted_rand_score(truth, labels))]
        sizes = [f"{n_rows:,}", f"{open_run(found['run']).metrics['method']['nodes']:,}"]
        peaks = [run.driver_peak / MB, run.worker_peak / MB]
        lines.append([*sizes, run.seconds, found["n_clusters"], *quality, *peaks])
        print(f"{n_rows:,}", found["seconds"])
    header = ["Rows", "Nodes", "Seconds", "Clusters", "Groups found", "ARI"]
    print_table([*header, "Driver, MB", "Worker, MB"], lines)


def divide_time(stream: list[dict[str, Any]], seconds: float) -> list[float]:
    """Of a job that took `seconds`, the time with no task, a lone task, one task and two tasks.

    A lone task overlaps no other. Otherwise one task runs while the second worker is between tasks,
    or has none left in its batch.
    """
    spans = [one for task in stream for one in task["startstops"] if one["action"] == "compute"]
    starts, stops = np.array([[one["start"], one["stop"]] for one in spans]).T
    is_lone = ((starts[:, None] < stops) & (stops[:, None] > starts)).sum(axis=1) <= 1
    lone = float((stops - starts)[is_lone].sum())
    times = np.append(starts, stops)
    order = np.argsort(times)
    running = np.cumsum(np.repeat([1, -1], len(spans))[order])[:-1]
    _, one, two = np.bincount(running.clip(0, 2), np.diff(times[order]), 3)
    return [seconds - one - two, lone, one - lone, two]


def serial(data: Path, given: argparse.Namespace) -> None:
    """The share of the work that more workers cannot shorten, from the command's start to its end.

    That is the time with no task or a lone one, over the time that one worker would take. The upper
    bound counts all time with fewer than two tasks.
    """
    write(data, given.serial_rows, 32)
    lines, output = [], data.with_name("run.zarr")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GB"}
    with LocalCluster(2, threads_per_worker=1, **local) as workers, Client(workers) as client:
        np.save(small := data.with_name("small.npy"), many_groups(50_000, 32)[0])
        where = "-o", output, "--scheduler", workers.scheduler_address
        for method in given.methods:
            command("run", small, *where, "--method", method, "--overwrite")  # loads the libraries
            shutil.rmtree(output)
            with get_task_stream(client) as stream:
                run = command("run", data, *where, "--method", method)
            none, lone, one, two = divide_time(stream.data, run.seconds)
            shares = np.array([none + lone, none + lone + one]) / (none + lone + one + 2 * two)
            gains = 1 / (shares + (1 - shares) / 100)
            cells = [
                f"{share:.1%} / {gain:.1f}×" for share, gain in zip(shares, gains, strict=True)
            ]
            lines.append([method, run.seconds, none, lone, one, two, *cells])
    times = ["Seconds", "No task", "A lone task", "One task", "Two tasks"]
    print_table(["Method", *times, "Serial share / gain of 100 workers", "Upper bound"], lines)


def main() -> None:
    parts = {part.__name__: part for part in (centres, cliff, serial)}
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("-k", type=int, default=100_000)
    arguments.add_argument("--centre-rows", type=int, default=10_000_000)
    sizes = [1_900_000, 2_100_000, 20_000_000]
    arguments.add_argument("--cliff-rows", type=int, nargs="+", default=sizes)
    arguments.add_argument("--serial-rows", type=int, default=20_000_000)
    arguments.add_argument("--methods", nargs="+", default=["bee", "ant"], help="for serial")
    arguments.add_argument("--folder", type=Path, help="for the input and the runs")
    given = arguments.parse_args()
    for name in given.parts:
        with tempfile.TemporaryDirectory(dir=given.folder) as folder:
            parts[name](Path(folder, "groups.npy"), given)


if __name__ == "__main__":
    main()
