"""The dry run's estimates against the peaks of the real command."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import blobs

from benchmarks.processes import command as measured
from swarmcluster import open_run
from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.flows import Job, pipeline, run_job
from swarmcluster.flows.dispatch import dry_run
from swarmcluster.flows.methods import METHODS
from swarmcluster.flows.results.summary import budget_as_json
from swarmcluster.flows.runtime import workload
from swarmcluster.flows.stages import score
from swarmcluster.storage import files
from swarmcluster.storage.errors import StoreError

CASES = [*((method, "threads") for method in METHODS), ("ant", "processes")]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a process's true peak")
@pytest.mark.parametrize(("method", "scheduler"), CASES)
def test_the_estimate_bounds_the_peak_and_is_not_far_above_it(method, scheduler):
    np.save("x.npy", blobs(200_000, 32, 20)[0])
    line = f"run x.npy -o run.zarr -k 20 --method {method} --scheduler {scheduler}"
    line += " --workers 2 --json"
    estimate, run = measured(*line.split(), "--dry-run").json, measured(*line.split())
    assert run.driver_peak <= estimate["driver_memory"] <= 3 * run.driver_peak
    if scheduler == "processes":
        assert run.worker_peak <= estimate["worker_memory"] <= 3 * run.worker_peak


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a process's true peak")
def test_the_estimate_holds_for_very_many_classes():
    n = 600_000
    columns = {"x": blobs(n, 2)[0][:, 0], "class": [f"class {i // 2}" for i in range(n)]}
    pq.write_table(pa.table(columns), "x.parquet")
    settings = {"method": "fuzzy", "k": 3, "workers": 1, "truth": "class"}
    estimate = budget_as_json(dry_run(Job(inputs="x.parquet", output="run.zarr", **settings)))
    line = "run x.parquet -o run.zarr --method fuzzy -k 3 --workers 1 --truth class --json"
    run = measured(*line.split())
    assert run.driver_peak <= estimate["driver_memory"]
    assert open_run("run.zarr").metrics["bcubed_recall"] >= 0.5


@pytest.mark.skipif(sys.platform != "linux", reason="the input must be a sparse file")
def test_a_billion_narrow_rows_fit_a_small_machine(monkeypatch):
    np.lib.format.open_memmap("x.npy", "w+", np.float32, (10**9, 2))[:9999] = blobs(9999, 2)[0]
    monkeypatch.setattr(pipeline, "check_disk", lambda budget, output: None)
    resources = {"scheduler": "processes", "workers": 2, "memory_limit": "1GB"}
    job = Job(inputs="x.npy", output="run.zarr", method="bee", k=20, **resources)
    assert dry_run(job).disk < 51e9


def test_a_job_that_finds_too_many_clusters_stops_and_resumes(monkeypatch):
    np.save("x.npy", blobs(30_000, 3, 3)[0])
    job = Job(inputs="x.npy", output="run.zarr", method="ant", workers=1, memory_limit="1GB")
    monkeypatch.setattr(workload, "_LIKELY_CLUSTERS", 0)
    monkeypatch.setattr(score, "_SUM_BYTES", 2**19)
    with pytest.raises(StoreError, match=r"3 clusters were found.*score stage.*work is kept"):
        run_job(job)
    with watched_by((heard := []).append):
        assert run_job(job.model_copy(update={"memory_limit": None})).labels.max() == 2
    assert {one[0] for one in heard} & {"graph", "score"} == {"score"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a process's true peak")
def test_the_estimates_hold_for_a_long_text_that_starts_late():
    codes = np.arange(15_000, dtype=np.int32) // 10_000
    notes = pa.DictionaryArray.from_arrays(codes, ["short", "a" * 100_000])
    rows = pa.table({"x": pa.array([*blobs(15_000, 3)[0]]), "note": notes})
    pq.write_table(rows, "x.parquet", store_schema=False)
    job = Job(inputs="x.parquet", output="run.zarr", method="fuzzy", k=3, workers=1)
    estimate = budget_as_json(dry_run(job))
    line = "run x.parquet -o run.zarr --method fuzzy -k 3 --workers 1"
    run = measured(*line.split())
    assert run.driver_peak <= estimate["driver_memory"]
    assert 5e8 < files.size(job.output) <= estimate["disk"]
    files.remove(job.output)
