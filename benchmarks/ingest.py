"""Ingest beside pyarrow merely reading the same file, and its memory at ten times the size."""

import multiprocessing
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import zarr

from benchmarks.common import blobs, parser, print_table, race
from benchmarks.processes import command
from swarmcluster.clustering.core.rows import rows_per_block
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.table.ingest import ingest

WIDTH, PIECE = 16, 250_000
PEERS: dict[str, Callable[[Path], Any]] = {
    ".parquet": pyarrow.parquet.read_table,
    ".csv": pyarrow.csv.read_csv,
}


def pieces(n: int, with_ids: bool) -> Iterator[pa.Table]:
    for start in range(0, n, PIECE):
        x = blobs(min(PIECE, n - start), WIDTH, seed=start)[0]
        ids = {"id": [f"c{i:09d}" for i in range(start, start + len(x))]} if with_ids else {}
        yield pa.table(ids | {f"x{place}": column for place, column in enumerate(x.T)})


def write(path: Path, n: int, with_ids: bool = False) -> Path:
    """n rows of blobs, in the format that the name says."""
    if path.suffix in PEERS:
        kind = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
        with kind(path, next(pieces(1, with_ids)).schema) as writer:
            for piece in pieces(n, with_ids):
                writer.write_table(piece)
        return path
    array: Any
    if path.suffix == ".npy":
        array = np.lib.format.open_memmap(path, "w+", np.float32, (n, WIDTH))
    else:
        array = zarr.create_array(path, shape=(n, WIDTH), chunks=(PIECE // 2, WIDTH), dtype="f4")
    for start in range(0, n, PIECE):
        array[start : start + PIECE] = blobs(min(PIECE, n - start), WIDTH, seed=start)[0]
    return path


def ingest_into(folder: Path, path: Path, numbers: Iterator[int]) -> None:
    ingest(
        [str(path)], str(folder / str(next(numbers))), ColumnRules(InputOptions()), rows_per_block
    )


def write_plainly(folder: Path, x: Any, numbers: Iterator[int]) -> None:
    x.tofile(folder / f"{next(numbers)}.raw")


def peak_and_seconds(folder: Path, path: Path) -> tuple[float, float]:
    """Runs in a fresh process. The peak is sampled: the kernel's own counts the parent's too."""
    process, done, sizes = psutil.Process(), threading.Event(), []

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    ingest_into(folder, path, count())
    done.set()
    return max([*sizes, process.memory_info().rss]) / 1e6, time.perf_counter() - start


def speed(n: int) -> None:
    lines = []
    for suffix, peer in PEERS.items():
        for with_ids in (False, True):
            with tempfile.TemporaryDirectory() as name:
                path = write(Path(name, f"in{suffix}"), n, with_ids)
                ours = partial(ingest_into, Path(name), path, count())
                plain = partial(write_plainly, Path(name), blobs(n, WIDTH)[0], count())
                times = race({"peer": partial(peer, path), "ours": ours, "plain": plain}, repeats=5)
            theirs, mine, floor = (seconds for seconds, _ in times.values())
            lines.append([suffix + " with text IDs" * with_ids, theirs, mine, mine / theirs, floor])
    header = ["pyarrow reads, s", "Ingest, s", "Ratio", "Only writing the floats, s"]
    print_table([f"{n:,} × {WIDTH} float32", *header], lines)


def memory(n: int) -> None:
    lines, spawn = [], multiprocessing.get_context("spawn")
    for suffix in (".parquet", ".csv", ".npy", ".zarr"):
        line: list[Any] = [suffix]
        for size in (n, 10 * n):
            folder = Path(tempfile.mkdtemp())
            try:
                path = write(folder / f"in{suffix}", size)
                with ProcessPoolExecutor(1, spawn) as pool:
                    line += pool.submit(peak_and_seconds, folder, path).result()
            finally:
                shutil.rmtree(folder)
        lines.append(line)
    sizes = [f"{size:,} rows, {unit}" for size in (n, 10 * n) for unit in ("peak MB", "s")]
    print_table(["Format", *sizes], lines)


def on_workers(n: int) -> None:
    """The ingest stage of the command, on 20 CSV files of a fifth of n rows each."""
    with tempfile.TemporaryDirectory() as name:
        (source := Path(name, "in")).mkdir()
        first = write(source / "0.csv", n // 5, True)
        for copy in range(1, 20):
            shutil.copy(first, source / f"{copy}.csv")
        line = "run", source, "-o", Path(name, "run.zarr"), "--method", "bee", "-k", 2, "--json"
        seconds: dict[int, list[float]] = {1: [], 2: []}
        for workers in [1, 2] * 3:
            done = command(*line, "--scheduler", "processes", "--workers", workers)
            seconds[workers].append(done.json["seconds"]["ingest"])
            shutil.rmtree(Path(name, "run.zarr"))
    one, two = (float(np.median(times)) for times in seconds.values())
    print_table(
        ["20 CSV files", "One worker, s", "Two, s", "Speed-up"],
        [[f"{4 * n:,} rows", one, two, one / two]],
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=1_000_000)
    parts = {part.__name__: part for part in (speed, memory, on_workers)}
    options.add_argument("--only", choices=parts)
    given = options.parse_args()
    for name in [given.only] if given.only else parts:
        parts[name](given.rows)


if __name__ == "__main__":
    main()
