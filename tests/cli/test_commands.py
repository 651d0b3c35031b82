import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
import xarray
import zarr
from samples import blobs, same_partition

from swarmcluster import open_run
from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.flows import Job, run_job
from swarmcluster.flows.methods import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_predicts_and_exports(command, write_table, small_blocks, method):
    x, truth = blobs(1200, 3)
    x = 40 * np.eye(4)[truth] + np.c_[x, x[:, :1]] / 12  # apart by angle as well
    x[[5, 1199], 1:] = np.nan
    x[256:512] = np.nan  # a whole block
    write_table("data.csv", x, kind=truth)
    line = f"run data.csv -o a.zarr --method {method} -k 4 --id id --truth kind --json"
    summary = json.loads(command(line).stdout)
    labels, kept = open_run("a.zarr").labels, ~np.isnan(x).any(axis=1)
    assert (labels[~kept] == -2).all()
    assert same_partition(labels[kept], truth[kept])
    assert summary["metrics"]["set_aside"] == 258
    assert summary["columns"] == ["x0", "x1", "x2", "x3"]

    command("predict a.zarr data.csv -o b.zarr")
    command("predict b.zarr data.csv -o c.zarr")
    shutil.rmtree("a.zarr")
    command("export c.zarr out.csv")
    command("report c.zarr")
    exported = pandas.read_csv("out.csv", dtype={"id": str})
    assert exported.columns[:2].tolist() == ["id", "cluster"]
    assert exported.id[7] == "0007"
    np.testing.assert_array_equal(exported.cluster, labels)
    assert Path("c.html").stat().st_size


def test_the_summary_names_what_was_used(command, write_table):
    x, _ = blobs(300)
    write_table("data.csv", x * [1, 1000], note="some words")
    text = command("run data.csv -o a.zarr --method bee -k 4").stdout
    assert "300 rows in 4 clusters" in text
    for fact in ("x0, x1", "note (", "standard", "Silhouette"):
        assert fact in text


def test_xarray_opens_every_group_and_no_workspace_is_left(command, truth):
    command("run data.csv -o a.zarr --id id")
    run = open_run("a.zarr")
    root = zarr.open_group("a.zarr", mode="r")
    groups = [name for name, node in root.members(max_depth=None) if isinstance(node, zarr.Group)]
    opened = {name: xarray.open_zarr("a.zarr", name, consolidated=False) for name in groups}
    np.testing.assert_array_equal(opened[f"{root.attrs['current']}/rows"].labels, run.labels)
    assert not [name for name in groups if "checkpoints" in name or "lease" in name]
    dataset = run.to_xarray()
    np.testing.assert_array_equal(dataset.labels, run.labels)
    assert dataset.id.values[12] == run.ids[12] == "0012"
    assert same_partition(run.labels, truth)


@pytest.mark.parametrize("method", ["ant", "som", "overlap"])
def test_a_recut_stands_alone(command, truth, method):
    command(f"run data.csv -o four.zarr --method {method} -k 4")
    command(f"run data.csv -o two.zarr --method {method} -k 2")
    four = open_run("four.zarr").labels
    Path("data.csv").rename("gone.csv")
    command("recut four.zarr -k 2 -o cut.zarr")
    shutil.rmtree("four.zarr")
    assert same_partition(open_run("cut.zarr").labels, open_run("two.zarr").labels)
    command("recut cut.zarr -k 4 -o cut.zarr --overwrite")
    assert same_partition(open_run("cut.zarr").labels, four)
    command("predict cut.zarr gone.csv -o new.zarr")
    assert same_partition(open_run("new.zarr").labels, four)
    assert command("export cut.zarr -").stdout.count("\n") == 1201
    command("report cut.zarr -o page.html")


@pytest.mark.parametrize("method", ["ant", "bee"])
@pytest.mark.parametrize("width", [2, 64])
def test_predict_says_when_rows_are_far(command, write_table, method, width):
    x, _ = blobs(2300, width)
    write_table("old.csv", x[:2000])
    write_table("like.csv", x[2000:])
    x[2000:2010] += 30 / np.sqrt(width) * np.sign(x.mean(axis=0)) * -1
    write_table("unlike.csv", x[2000:])
    command(f"run old.csv -o a.zarr --method {method} -k 4 --scale none")
    command("predict a.zarr like.csv -o like.zarr")
    assert open_run("like.zarr").outputs["far"][:].sum() <= 1
    assert "rows lie far" in command("predict a.zarr unlike.csv -o unlike.zarr").stderr
    assert open_run("unlike.zarr").outputs["far"][:10].sum() >= 5


def test_flags_override_a_job_file_whose_paths_start_beside_it(command, truth):
    Path("jobs").mkdir()
    Path("jobs/a.toml").write_text(
        'inputs = "../data.csv"\noutput = "a.zarr"\nmethod = "fuzzy"\nk = 2\n'
        "[set]\nm = 1.5\nmax_iter = 7\n"
    )
    command("run --job jobs/a.toml -k 4 --set max_iter=9 --set refine=None")
    estimator = open_run("jobs/a.zarr").estimator
    assert (estimator.n_clusters_, estimator.m, estimator.max_iter) == (4, 1.5, 9)
    assert estimator.refine is None


def test_micro_clusters_are_announced_and_stored(command, write_table):
    x, truth = blobs(30_000)
    write_table("data.csv", x)
    assert "micro-clusters" in command("run data.csv -o a.zarr -k 4 --set max_nodes=1000").stderr
    command("predict a.zarr data.csv -o b.zarr")
    command("recut a.zarr -k 2 -o c.zarr")
    assert same_partition(open_run("a.zarr").labels, truth)
    np.testing.assert_array_equal(open_run("b.zarr").labels, open_run("a.zarr").labels)
    assert open_run("c.zarr").metrics["n_clusters"] == 2


def test_a_range_of_k_is_searched(command, truth):
    command("run data.csv -o a.zarr --method bee -k 2..7")
    assert same_partition(open_run("a.zarr").labels, truth)


def test_a_dry_run_writes_nothing(command, truth, disk):
    before = disk()
    assert "graph" in command("run data.csv -o a.zarr --dry-run").stdout
    line = "run data.csv -o a.zarr --dry-run --json --method bee --scheduler processes"
    budget = json.loads(command(line).stdout)
    assert disk() == before
    assert list(budget["stages"]) == [
        "ingest",
        "prepare",
        "choose",
        "fit",
        "label",
        "number",
        "write",
        "score",
        "stability",
    ]
    command("run data.csv -o a.zarr --method bee")
    assert sum(len(data) for data in disk().values() if data) < budget["disk"]


def test_every_stage_shows_done_and_total(truth, small_blocks):
    seen = []
    with watched_by(seen.append):
        run = run_job(Job(inputs="data.csv", output="a.zarr"))
    assert {stage for stage, _, done, total in seen if 0 < done <= total} == set(
        run.record["stages"]
    )


def test_the_demo(command):
    command("demo")
    assert open_run("demo.zarr").metrics["f_measure"] >= 0.8
    assert Path("demo.html").exists()
    command("demo")


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "swarmcluster", "run", "--help"]
    imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    loaded = {row.rpartition("|")[2].strip() for row in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "dask", "prefect", "pyarrow", "sklearn"}


def test_the_summary_offers_other_cuts(command, truth):
    assert "Other good k" in command("run data.csv -o run.zarr").stdout
