"""A run, and all that is made from it, is no more readable than its input or what it replaces."""

import os
import stat
from pathlib import Path

import pandas as pd
import pytest
from samples import blobs

from swarmcluster import cluster, open_run
from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.flows.export import export
from swarmcluster.flows.record.permissions import permissions_for
from swarmcluster.storage import files
from swarmcluster.storage.permissions import EVERYONE, OWNER, Permissions, permissions_of
from swarmcluster.storage.readers.annotated import using_anndata
from swarmcluster.storage.replacing import replacing

BEE = {"method": "bee", "k": 2}
OTHER_GROUP = next((g for g in os.getgroups() if g != os.getegid()), 4242 * (os.geteuid() == 0))
needs_a_group = pytest.mark.skipif(not OTHER_GROUP, reason="the user has only one group")


@pytest.fixture(autouse=True)
def _usual_umask(write_table):
    before = os.umask(0o022)
    write_table("data.csv", blobs(200, 3)[0])
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode) & 0o777


def open_to_others(folder="."):
    return [str(path) for path in Path(folder).rglob("*") if mode(path) & 0o077]


def test_all_that_comes_from_a_private_input_is_private(command):
    os.chmod("data.csv", 0o600)
    seen = []
    with watched_by(lambda _: seen.extend(Path().glob("*/g-*"))):
        run = cluster("data.csv", output="run.zarr", **BEE)
    assert seen
    assert {mode(path) for path in seen} == {0o700}
    run.predict(pd.read_csv("data.csv"), output="new.zarr")
    cluster("data.csv", output="nightly", cron="0 2 * * *", **BEE)
    cluster("data.csv", **BEE).save("saved.zarr")
    os.remove("data.csv")
    run.rename({0: "a"}, output="named.zarr")
    for line in ("export run.zarr a.csv", "export new.zarr a.parquet", "report named.zarr"):
        command(line)
    command("export saved.zarr b.csv --profiles")
    assert open_to_others() == []
    assert os.umask(0o022) == 0o022


def test_workers_write_private_files(on_workers):
    os.chmod("data.csv", 0o600)
    with on_workers():
        cluster("data.csv", output="run.zarr", **BEE)
    assert open_to_others() == []


def test_a_copy_of_a_private_anndata_is_private():
    with using_anndata() as anndata:
        anndata.AnnData(blobs(200, 3)[0]).write_h5ad("cells.h5ad")
    run = cluster("cells.h5ad", output="run.zarr", **BEE)
    os.chmod("cells.h5ad", 0o600)
    export(run, "out.h5ad")
    assert mode("out.h5ad") == 0o600


def test_public_files_and_frames_follow_the_umask():
    for name, data in {"file": "data.csv", "frame": pd.read_csv("data.csv")}.items():
        export(cluster(data, output=name, **BEE), f"{name}.csv")
        assert {mode(path) for path in Path(name).rglob("*")} == {0o755, 0o644}
        assert mode(f"{name}.csv") == 0o644
    assert mode(cluster(data, **BEE).save("saved").url) == 0o755


def test_a_replacement_is_as_private_as_the_stricter_of_the_old_and_the_input():
    run = cluster("data.csv", output="run.zarr", **BEE)
    for name, write in {"a.html": run.report, "a.csv": lambda file: export(run, file)}.items():
        Path(name).touch(0o600)
        write(name)
        assert mode(name) == 0o600
    os.chmod("a.csv", 0o644)
    os.chmod("data.csv", 0o600)
    export(cluster("data.csv", output="run.zarr", overwrite=True, **BEE), "a.csv")
    os.chmod("data.csv", 0o644)
    cluster("data.csv", output="run.zarr", overwrite=True, **BEE)
    assert open_to_others() == ["data.csv"]


@needs_a_group
def test_the_inputs_group_is_kept_or_else_shut_out(monkeypatch):
    os.chown("data.csv", -1, OTHER_GROUP)
    os.chmod("data.csv", 0o640)
    export(cluster("data.csv", output="run.zarr", **BEE), "out.csv")
    found = {(mode(path), path.stat().st_gid) for path in Path().rglob("*")}
    assert found == {(0o750, OTHER_GROUP), (0o640, OTHER_GROUP)}

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    export(open_run("run.zarr").save("own/run.zarr"), "own/out.csv")
    assert open_to_others("own") == []


@needs_a_group
def test_the_strictest_source_counts(tmp_path):
    for name, bits in {"all": 0o644, "us": 0o640, "them": 0o640, "not-us": 0o604}.items():
        Path(name).touch(bits)
    os.chown("them", -1, OTHER_GROUP)
    Path("closed").mkdir(0o700)
    Path("closed/all").touch(0o644)
    Path("link").symlink_to("closed/all")
    assert permissions_of(["all", "s3://bucket/a.csv"], "out") == EVERYONE
    assert permissions_of(["all", "them"], "out") == Permissions(0o770, OTHER_GROUP)
    for sources in (["us", "them"], ["all", "not-us"], ["closed/all"], ["link"], [str(tmp_path)]):
        assert permissions_of(sources, "out") == OWNER
    assert permissions_of(["closed/all"], "closed/out") == EVERYONE


def test_a_private_archive_counts():
    Path("a.zip").touch(0o600)
    for archive in ("a.zip", Path("a.zip").resolve().as_uri()):
        assert permissions_for("out", [f"zip://a.csv::{archive}"]) == OWNER


def test_a_draft_is_private_before_its_first_byte():
    with replacing(files.absolute("out.csv"), OWNER) as stream:
        assert mode(stream.name) == 0o600
