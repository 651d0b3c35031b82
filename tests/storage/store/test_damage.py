"""Damage is mended or named, and output that cannot be written gives one message."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import blobs

from swarmcluster import open_run
from swarmcluster.cli.terminal import checked_output
from swarmcluster.flows import Job, run_job
from swarmcluster.storage import files
from swarmcluster.storage.errors import StoreError

BEE = "run data.csv -o a.zarr --method bee -k 4"


def test_repeating_a_run_notices_damage_to_any_file(write_table):
    x, kinds = blobs(200, 3)
    write_table("data.csv", x, kind=kinds, note="a")
    job = Job(inputs="data.csv", output="a.zarr", method="ant", id="id", truth="kind")
    run_job(job)
    (generation,) = Path("a.zarr").glob("g-*")
    # Groups that only hold others tell us nothing.
    needed = [
        path for path in generation.rglob("*") if not path.is_relative_to(generation / "pieces")
    ]
    for path in [*needed, *sorted(generation.glob("pieces/*/*/c.*"))[:2]]:
        if path.is_dir():
            if len(os.listdir(path)) == 1 and path.parent != generation:
                continue
            path.rename("aside")
        else:
            path.rename("aside")
            data = Path("aside").read_bytes()
            path.write_bytes(b"{}" if path.suffix == ".json" else bytes([data[0] ^ 1]) + data[1:])
        with pytest.raises(StoreError, match=r"(damaged|missing).*--overwrite"):
            run_job(job)
        Path("aside").replace(path)
    run_job(job)


def test_an_empty_object_for_any_metadata_gives_a_message(command, truth):
    command(BEE)
    (generation,) = Path("a.zarr").glob("g-*")
    for name in ("", "table", "rows", "rows/labels", "numbering"):
        whole = (path := generation / name / "zarr.json").read_bytes()
        path.write_text("{}")
        assert f"{path} is damaged" in command("export a.zarr out.csv", code=1).stderr
        path.write_bytes(whole)
    (generation / "zarr.json").write_text("{}")
    command(f"{BEE} --overwrite")
    assert len(os.listdir("a.zarr")) == 2


@pytest.mark.parametrize("blank", ["", "{}"])
def test_a_blank_root_or_lease_neither_blocks_nor_loses_a_run(blank, command, truth):
    def cut_the_power():
        Path("a.zarr/lease-0123456789abcdef").mkdir(parents=True)
        for name in ("zarr.json", "lease-0123456789abcdef/zarr.json", "lease-fedcba9876543210"):
            Path("a.zarr", name).write_text(blank)

    cut_the_power()
    command(BEE)
    labels, root = open_run("a.zarr").labels, Path("a.zarr/zarr.json").read_text()
    cut_the_power()
    np.testing.assert_array_equal(open_run("a.zarr").labels, labels)
    assert "other input or settings" in command(f"{BEE} --seed 1", code=2).stderr
    command(BEE)
    assert Path("a.zarr/zarr.json").read_text() == root
    cut_the_power()
    command(f"{BEE} --seed 1 --overwrite")
    assert len(os.listdir("a.zarr")) == 2

    shutil.rmtree("a.zarr")
    cut_the_power()
    Path("a.zarr/mine.txt").touch()
    assert "not a swarmcluster run" in command(f"{BEE} --overwrite", code=2).stderr


def test_a_series_with_blank_roots_goes_on(truth):
    job = Job(inputs="data.csv", output="nightly", method="bee", k=4, cron="0 2 * * *")
    first = run_job(job)
    for folder in ("nightly", first.url):
        Path(folder, "zarr.json").write_text("")
    assert run_job(job).changes["previous"] == first.url
    assert len(open_run(first.url).labels) == 1200


def test_the_new_pointer_is_on_the_disk_before_the_old_run_goes(command, truth, monkeypatch):
    command(BEE)
    (old,), root = Path("a.zarr").glob("g-*"), Path("a.zarr").resolve()
    synced = []

    def note(path):
        if old.name not in (root / "zarr.json").read_text() and (old / "zarr.json").exists():
            synced.append(Path(path))

    monkeypatch.setattr(files, "_sync", note)
    command(f"{BEE} --overwrite")
    assert synced == [root / "zarr.json", root]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's devices")
def test_output_that_cannot_be_written(command, truth):
    refusal = command("run data.csv -o /proc/a.zarr --dry-run", code=1).stderr
    assert refusal.startswith("Error: Cannot write /proc/a.zarr")
    command(BEE)
    for line in ("export a.zarr -", "--help"):
        with open("/dev/full", "w") as full:
            arguments = [sys.executable, "-m", "swarmcluster", *line.split()]
            done = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
        assert done.stderr == "Error: Cannot write the output: No space left on device\n"
        assert done.returncode == 1


def test_letters_that_the_output_lacks_are_spelled_out(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    with checked_output():
        sys.stdout.write("é")
    assert written.getvalue() == rb"\xe9"
