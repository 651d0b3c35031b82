"""A job on separate hosts with an S3 server between them, against the same on local processes.

Run it as root, with SeaweedFS's `weed` on the path; conda-forge has it.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import blobs, parser, print_table
from benchmarks.network import Network, network, stop
from benchmarks.processes import command
from swarmcluster import open_run

ROUND_TRIP, _GROUP_ROWS, _FILES = 0.020, 250_000, 8
HOSTS = ["store", "scheduler", "worker1", "worker2", "user"]
_UPLOAD = """
import s3fs, sys, time
for _ in range(60):
    try:
        (fs := s3fs.S3FileSystem()).mkdir("bucket")
        break
    except Exception:
        time.sleep(1)
fs.put(sys.argv[1], "bucket/in", recursive=True)
"""
_CHECKSUM = (
    "import swarmcluster, sys, zlib; print(zlib.crc32(swarmcluster.open_run(sys.argv[1]).labels))"
)


def write_input(folder: Path, n_rows: int) -> None:
    """Blobs of 32 columns, as Parquet files."""
    folder.mkdir()
    for part in range(_FILES):
        table = pa.table({f"x{j}": x for j, x in enumerate(blobs(n_rows // _FILES, 32, part)[0].T)})
        pq.write_table(table, folder / f"{part}.parquet", _GROUP_ROWS, use_dictionary=False)


class Cluster:
    """An S3 server, a scheduler and two workers, each on its own host."""

    def __init__(self, hosts: Network, source: Path, threads: int) -> None:
        self.hosts, self.threads, store = hosts, threads, hosts.addresses["store"]
        self.address = f"tcp://{hosts.addresses['scheduler']}:8786"
        self.environment = os.environ | {
            "AWS_ENDPOINT_URL": f"http://{store}:8333",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "PREFECT_API_URL": "",
            # Dask would wait five minutes before it gave a silent worker up.
            "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "20s",
        }
        volumes = "-volume.max=100", "-master.volumeSizeLimitMB=1000", "-master.telemetry=false"
        server = "weed", "server", "-dir=.", f"-ip={store}", "-s3", *volumes
        self._server = self._start("store", *server)
        self._dask("scheduler", "scheduler")
        self.workers: dict[str, Any] = {}
        self.call("store", "-c", _UPLOAD, source)

    def call(self, host: str, *arguments: object) -> str:
        """What Python prints on a host."""
        line = self.hosts.line(host, sys.executable, *arguments)
        done = subprocess.run(line, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise subprocess.SubprocessError(done.stderr[-2000:])
        return done.stdout

    def infrastructure_seconds(self) -> float:
        """The CPU time so far of the store and of the switch, which is this process."""
        return sum(self._server.cpu_times()[:2]) + time.process_time()  # type: ignore[no-any-return]

    def run(self, method: str, cut_after: float | None = None) -> tuple[float, Any, int]:
        """The command's seconds, its stages' seconds and its labels' checksum, on new workers."""
        for name, worker in self.workers.items():
            worker.terminate()
            stop(worker) if name in self.hosts.cut_off else worker.wait()
        self.hosts.cut_off.clear()
        sizes = "--nthreads", self.threads, "--memory-limit", "4GB"
        self.workers = {
            name: self._dask(name, "worker", self.address, *sizes) for name in HOSTS[2:4]
        }
        self.call(
            "user",
            "-c",
            f"import distributed; distributed.Client({self.address!r}).wait_for_workers(2)",
        )
        if cut_after is not None:
            threading.Timer(cut_after, self.hosts.cut_off.add, ["worker2"]).start()
        output, started = f"s3://bucket/{time.time_ns()}.zarr", time.perf_counter()
        line = "run", "s3://bucket/in", "-o", output, "--method", method, "--json"
        summary = json.loads(
            self.call("user", "-m", "swarmcluster", *line, "--scheduler", self.address)
        )
        seconds = time.perf_counter() - started
        return seconds, summary["seconds"], int(self.call("store", "-c", _CHECKSUM, output))

    def _dask(self, host: str, *arguments: object) -> Any:
        bound = "--host", self.hosts.addresses[host], "--no-dashboard"
        return self._start(host, sys.executable, "-m", "dask", *arguments, *bound)

    def _start(self, host: str, *line: object) -> Any:
        return self.hosts.start(host, *line, env=self.environment)


def main() -> None:
    line = parser(__doc__)
    line.add_argument("--rows", type=int, default=10_000_000)
    line.add_argument("--methods", nargs="+", default=["bee", "ant"])
    line.add_argument("--threads", type=int, default=1, help="of each worker on a host")
    line.add_argument("--no-cut", action="store_true", help="leave out the run that loses a worker")
    given, rows = line.parse_args(), []
    with tempfile.TemporaryDirectory() as name, network(HOSTS, Path(name), ROUND_TRIP) as hosts:
        write_input(source := Path(name, "in"), given.rows)
        cluster = Cluster(hosts, source, given.threads)
        for method in given.methods:
            output, local = (
                Path(name, f"{method}.zarr"),
                ("--scheduler", "processes", "--workers", 2),
            )
            here = command("run", source, "-o", output, "--method", method, "--json", *local)
            expected = zlib.crc32(open_run(output).labels)
            before = cluster.infrastructure_seconds()
            seconds, stages, labels = cluster.run(method)
            taken = cluster.infrastructure_seconds() - before
            print(
                f"{method}, by stage. Local: {here.json['seconds']}. Hosts: {stages}.", flush=True
            )
            rows.append([method, here.seconds, seconds, seconds / here.seconds, taken])
            rows[-1].append(labels == expected)
            cut = None if given.no_cut else cluster.run(method, seconds / 2)
            rows[-1] += ["", ""] if cut is None else [cut[0], cut[2] == expected]
    header = ["Method", "Local, s", "Hosts, s", "Ratio", "Store and switch, CPU s", "Same labels"]
    print_table([*header, "A worker cut off, s", "Same labels"], rows)


if __name__ == "__main__":
    main()
