"""`Run.similar` on an open run: its recall of the ten nearest rows, and the time of one query."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import swarmcluster
from benchmarks.common import Array, blobs, embeddings, parser, print_table
from benchmarks.processes import MB, command

QUERIES, N = 100, 10


def timed(ask: Callable[[Any], Any], queries: Any) -> tuple[float, list[Array]]:
    """The median milliseconds of one query, and the rows found for each."""
    seconds, found = [], []
    for one in queries:
        start = time.perf_counter()
        found.append(ask(one)["row"].to_numpy())
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds), found


def measure(name: str, x: Array, metric: str, folder: Path) -> list[Any]:
    """Store all but the first rows as a run, and ask about those and about stored ones."""
    new, stored, output = x[:QUERIES], x[QUERIES:], folder / f"{len(x)}.zarr"
    run = swarmcluster.cluster(stored, output=output, method="bee", k=20, metric=metric)
    start = time.perf_counter()
    run.similar(ids=[0])
    first = time.perf_counter() - start
    by_id = timed(lambda row: run.similar(ids=[row], n=N), range(QUERIES))[0]
    by_row, found = timed(lambda row: run.similar(row[None], n=N), new)
    halves = np.einsum("ij,ij->i", stored, stored) / 2
    nearest = (np.argpartition(halves - stored @ row, N)[:N] for row in new)
    recall = np.mean([np.isin(*pair) for pair in zip(nearest, found, strict=True)])
    once = command("similar", output, "--ids", 0)
    return [name, recall, by_row, by_id, first, once.seconds, once.driver_peak / MB]


if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("--rows", type=int, default=1_000_000)
    options.add_argument("--widths", type=int, nargs="+", default=[64, 384])
    given = options.parse_args()
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        lines.append(measure("Embeddings", embeddings(given.data)[0], "cosine", Path(scratch)))
    for width in given.widths:
        with tempfile.TemporaryDirectory() as scratch:
            rows = blobs(given.rows + QUERIES, width)[0]
            lines.append(measure(f"{given.rows:,} × {width}", rows, "euclidean", Path(scratch)))
    heading = ["Rows", "Recall", "New row, ms", "ID, ms", "First, s", "Command, s", "Command, MB"]
    print_table(heading, lines)
