"""Generated documents through the command, on two worker processes: time and memory."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas
import psutil

from benchmarks.common import parser, print_table
from benchmarks.documents import generated
from swarmcluster import open_run

TOPICS = 20


def measure(n: int, folder: Path) -> list[float]:
    """Seconds in all and in the stages, the peak MB of a worker and of the command, and quality."""
    texts, topics = generated(n, [1] * TOPICS)
    source, output = folder / f"{n}.parquet", folder / f"{n}.zarr"
    pandas.DataFrame({"text": texts, "topics": topics}).to_parquet(source, row_group_size=2**16)
    del texts, topics
    flags = f"--method overlap --text text --truth topics -k {TOPICS} --scheduler processes"
    line = [str(Path(sys.executable).with_name("swarmcluster")), "run", str(source), "-o", output]
    start, worker, driver = time.perf_counter(), 0, 0
    command = psutil.Popen(
        [*line, *flags.split(), "--workers", "2", "--memory-limit", "2GB"],
        stdout=subprocess.DEVNULL,
    )
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            driver = max(driver, command.memory_info().rss)
            worker = max([worker, *(one.memory_info().rss for one in command.children(True))])
        time.sleep(0.05)
    seconds = time.perf_counter() - start
    if command.returncode:
        raise SystemExit(f"The command failed on {n:,} documents.")
    run = open_run(str(output))
    quality = run.metrics["f_measure"], run.metrics["bcubed_f"]
    return [seconds, sum(run.record["stages"].values()), worker / 1e6, driver / 1e6, *quality]


def main(documents: int) -> None:
    """Print the figures for so many documents and for a tenth as many."""
    sizes = documents // 10, documents
    with tempfile.TemporaryDirectory() as folder:
        measure(documents // 50, Path(folder))  # compiles the kernels
        small, large = (measure(n, Path(folder)) for n in sizes)
    header = ["Documents", "Seconds", "In stages", "Worker MB", "Command MB", "F", "BCubed F"]
    ratios = [b / a for a, b in zip(small[:4], large[:4], strict=True)]
    lines = [[f"{sizes[0]:,}", *small], [f"{sizes[1]:,}", *large], ["Ratio", *ratios, "", ""]]
    print_table(header, lines)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--documents", type=int, default=1_000_000)
    main(**vars(options.parse_args()))
