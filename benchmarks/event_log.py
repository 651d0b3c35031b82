"""Reduce a log of events on two workers of 1 GB, beside Dask DataFrame's group-by."""

import logging
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from benchmarks.common import parser, print_table
from benchmarks.processes import MB, command

EVENTS_AN_ENTITY, LINES_AN_ORDER, FILE_ROWS = 20, 2, 1_000_000
DEPARTMENTS = ["bakery", "dairy", "drinks", "frozen", "household", "meat", "produce", "snacks"]
WORKERS, MEMORY = 2, "1GB"


def write_log(folder: Path, n_events: int, plain: bool, text_ids: bool) -> None:
    """A year of purchases in Parquet files, in the order of time, by customers drawn at random."""
    folder.mkdir()
    for start in range(0, n_events, FILE_ROWS):
        rng, rows = np.random.default_rng(start), np.arange(start, min(start + FILE_ROWS, n_events))
        orders = rows // LINES_AN_ORDER
        customers = rng.integers(n_events // EVENTS_AN_ENTITY, size=len(rows))[orders - orders[0]]
        ids = pa.array(customers + 10**7)
        seconds = orders * LINES_AN_ORDER * 365 * 86_400 // n_events
        columns = {
            "customer_id": pa.array("C" + ids.cast(pa.string()).to_pandas()) if text_ids else ids,
            "time": np.datetime64("2025-01-01", "us") + seconds.astype("m8[s]"),
            "amount": rng.lognormal(2, 1, len(rows)).round(2),
        }
        if not plain:
            departments = pa.array(DEPARTMENTS).take(rng.integers(len(DEPARTMENTS), size=len(rows)))
            columns |= {"order_id": orders, "department": departments}
        pyarrow.parquet.write_table(pa.table(columns), folder / f"{start:012}.parquet")


def add_up(events: pd.DataFrame, wanted: dict[str, tuple[str, str]]) -> pd.DataFrame:
    """The figures of the customers in one partition, with a count for each department."""
    codes = pd.Categorical(events["department"], DEPARTMENTS).codes
    flags = {name: codes == code for code, name in enumerate(DEPARTMENTS)}
    counts = {name: (name, "sum") for name in DEPARTMENTS}
    return events.assign(**flags).groupby("customer_id").agg(**wanted, **counts)


def with_dask(log: Path, output: Path, plain: bool, n_partitions: int, memory: str) -> float | str:
    """The seconds in which Dask makes and stores the same figures, once its workers are up."""
    import dask.dataframe as dd
    from distributed import Client, KilledWorker, LocalCluster

    settings: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    settings |= {"threads_per_worker": 1, "memory_limit": memory, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=WORKERS, **settings) as cluster, Client(cluster):
        started = time.perf_counter()
        # A file a partition: `read_parquet` joins files until they no longer fit.
        events = dd.from_map(pd.read_parquet, sorted(log.iterdir()))
        wanted = {"first": ("time", "min"), "last": ("time", "max"), "events": ("time", "count")}
        wanted["total"] = ("amount", "sum")
        if not plain:
            wanted["frequency"] = ("order_id", "nunique")
            # `agg` has no `nunique`, but after a shuffle each customer is in one partition.
            totals = events.shuffle("customer_id").map_partitions(
                add_up, wanted, meta=add_up(events._meta, wanted)
            )
        else:
            totals = events.groupby("customer_id").agg(**wanted, split_out=n_partitions)
        now = pd.Timestamp("2026-01-01")
        totals = totals.assign(
            recency=now - totals["last"],
            tenure=now - totals["first"],
            mean=totals["total"] / totals["events"],
            **{name: totals[name] / totals["events"] for name in DEPARTMENTS if not plain},
        )
        try:
            totals.to_parquet(output)
        except KilledWorker:
            return "out of memory"
        return time.perf_counter() - started


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=100_000_000)
    options.add_argument("--plain", action="store_true", help="no orders and no departments")
    options.add_argument("--text-ids", action="store_true")
    options.add_argument("--dask-memory", default=MEMORY, help="of each of the peer's workers")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_log(log := Path(name, "log"), given.rows, given.plain, given.text_ids)
        line = "run", log, "--per", "customer_id", "-o", Path(name, "run.zarr"), "--json"
        resources = "--scheduler", "processes", "--workers", WORKERS, "--memory-limit", MEMORY
        done = command(*line, "--method", "bee", "-k", 4, *resources)
        ours = done.json["seconds"]["ingest"]
        n_partitions = given.rows // 5_000_000 + 1
        theirs = with_dask(log, Path(name, "dask"), given.plain, n_partitions, given.dask_memory)
    sizes = f"{given.rows:,}", f"{done.json['n_rows']:,}"
    print_table(
        ["Events", "Entities", "Ingest, s", "Dask, s", "Whole run, s", "A worker's peak, MB"],
        [[*sizes, ours, theirs, done.seconds, done.worker_peak / MB]],
    )


if __name__ == "__main__":
    main()
