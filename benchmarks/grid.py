"""Every method's `fit` and `predict`, from Python and by the command, over rows, columns and k.

The yardstick is the quicker of faiss and SuperKMeans at their defaults, with all rows assigned.
Most of the methods' own peers cannot take the larger cases at all. Each timing is one run.
"""

import itertools
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import Array, many_groups, parser, print_table, write_rows
from benchmarks.processes import command
from swarmcluster.clustering.som.estimator import MOST_CLUSTERS
from swarmcluster.flows.methods import METHODS, estimator_class

FILLED = 24  # the dimensions that wide rows fill, about as sentence embeddings do


def rows(n: int, width: int, seed: int) -> tuple[Array, Array]:
    """Many groups. Wide ones are turned into all columns, and get a little noise in each."""
    x, groups = many_groups(n, min(width, FILLED), seed)
    if width > FILLED:
        turn = np.linalg.qr(np.random.default_rng(0).normal(size=(width, FILLED)))[0]
        x = x @ turn.T.astype(np.float32)
        x += np.random.default_rng(seed).standard_normal(x.shape, np.float32) / 10
    return x, groups


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_python(method: str, k: int, old: Path, new: Path) -> list[float]:
    warnings.simplefilter("ignore")
    x, later = np.load(old), np.load(new)
    estimator_class(method)(10, metric="euclidean").fit(x[:3000]).predict(x[:3000])  # loads kernels
    model = estimator_class(method)(k, metric="euclidean")
    return [seconds(lambda: model.fit(x)), seconds(lambda: model.predict(later))]


def yardstick(k: int, old: Path, new: Path) -> list[float]:
    import faiss
    from superkmeans import SuperKMeans

    x, later = np.load(old), np.load(new)
    one, other = faiss.Kmeans(x.shape[1], k, niter=10), SuperKMeans(k, x.shape[1])
    fits = [
        seconds(lambda: (one.train(x), one.index.search(x, 1))),
        seconds(lambda: other.assign(x, other.train(x))),
    ]
    return [min(fits), seconds(lambda: one.index.search(later, 1))]


def limited(limit: float, function: Callable[..., list[float]], *arguments: Any) -> list[Any]:
    """The times from a process of its own, which is stopped after `limit` seconds."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(function, arguments).get(limit)
        except multiprocessing.TimeoutError:
            return [f"over {limit:.0f}", ""]


def by_command(limit: float, method: str, k: int, old: Path, new: Path) -> list[Any]:
    run, predicted = old.with_name("run.zarr"), old.with_name("new.zarr")
    try:
        options = "--method", method, "-k", k, "--metric", "euclidean"
        fit = command("run", old, "-o", run, *options, limit=limit)
        return [fit.seconds, command("predict", run, new, "-o", predicted, limit=limit).seconds]
    except subprocess.TimeoutExpired:
        return [f"over {limit:.0f}", ""]
    finally:
        shutil.rmtree(run, ignore_errors=True)
        shutil.rmtree(predicted, ignore_errors=True)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", default=[10_000, 1_000_000])
    arguments.add_argument("--columns", type=int, nargs="+", default=[8, 768])
    arguments.add_argument("-k", type=int, nargs="+", default=[10, 1000])
    arguments.add_argument("--methods", nargs="+", default=list(METHODS))
    arguments.add_argument("--limit", type=float, default=300, help="seconds for one timing")
    arguments.add_argument("--no-command", action="store_true")
    given = arguments.parse_args()
    for n, width in itertools.product(given.rows, given.columns):
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder, "old.npy"), Path(folder, "new.npy")
            for i, path in enumerate(files):
                write_rows(path, n, lambda size, seed, d=width, i=i: rows(size, d, seed + i))
            lines = []
            for k in given.k:
                lines.append([k, "yardstick", *limited(given.limit, yardstick, k, *files), "", ""])
                for method in given.methods:
                    own = min(k, MOST_CLUSTERS) if method == "som" else k
                    lines.append(
                        [own, method, *limited(given.limit, in_python, method, own, *files)]
                    )
                    if not given.no_command:
                        lines[-1] += by_command(given.limit, method, own, *files)
                    print(*lines[-1], file=sys.stderr, flush=True)
        print(f"{n:,} × {width}, in seconds\n")
        print_table(["k", "Method", "fit", "predict", "run", "The command's predict"], lines)


if __name__ == "__main__":
    main()
