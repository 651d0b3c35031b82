"""The dry run's estimates against the peaks of the real command."""

import sys

import numpy as np
import pytest
from samples import blobs

from benchmarks.processes import command as measured
from swarmcluster.flows.methods import METHODS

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
