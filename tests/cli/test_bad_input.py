import re
import shutil
from pathlib import Path

import pytest

RUN = "run data.csv -o new/folder/out.zarr"
WAITING = re.compile(r"Compiling|\w+: .* \d+/\d+$")  # what a slow first run prints


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run nothing.csv -o out.zarr", "nothing.csv"),
        ("run empty.csv -o out.zarr", "empty"),
        ("run data.csv", "-o RUN"),
        ("run -o out.zarr", "input"),
        ("run stray.csv -o new/out.zarr", "oops"),
        ("run same.csv -o new/out.zarr -k 5", "5 clusters"),
        (f"{RUN} --id nobody", "nobody"),
        (f"{RUN} --method wasp", "wasp"),
        (f"{RUN} --set varient=paper", "Did you mean variant"),
        (f"{RUN} --set variant=wasp", "wasp"),
        (f"{RUN} --set variant", "NAME=VALUE"),
        (f"{RUN} -k 3 --set n_clusters=4", "not both"),
        (f"{RUN} -k 0", "from 1 up"),
        (f"{RUN} -k 9..3", "rising"),
        (f"{RUN} -k 5000", "5000 clusters"),
        (f"{RUN} --scale big", "scale"),
        (f"{RUN} --scheduler thread", "thread"),
        (f"{RUN} --memory-limit lots", "lots"),
        (f"{RUN} --memory-limit 50MB", "cannot fit"),
        (f"{RUN} --previous mine", "no swarmcluster run"),
        ("run data.csv -o mine --overwrite", "not a swarmcluster run"),
        ("run data.csv -o data.csv --overwrite", "not a swarmcluster run"),
        ("run data.csv -o . --overwrite", "not a swarmcluster run"),
        ("run data.csv -o memory://me:hunter2@host/out", "secret"),
        ("run data.csv -o nosuch://place", "nosuch"),
        ("run --job nothing.toml", "nothing.toml"),
        ("run --job typo.toml", "Did you mean method"),
        ("run --job data.csv", "job file"),
        ("predict mine data.csv -o out.zarr", "no swarmcluster run"),
        ("export nothing.zarr out.csv", "no swarmcluster run"),
        ("report data.csv", "no swarmcluster run"),
        ("serve unscheduled.toml", "needs a schedule"),
    ],
)
def test_one_message_and_no_change_on_disk(command, truth, disk, line, cause):
    Path("empty.csv").touch()
    Path("stray.csv").write_text("a,b\n" + "1.5,2\n2.5,1\n" * 200_000 + "oops,3\n")
    Path("same.csv").write_text("a,b\n" + "1,2\n3,1\n5,9\n" * 50)
    Path("typo.toml").write_text('inputs = "data.csv"\noutput = "o"\nmethdo = "bee"')
    Path("unscheduled.toml").write_text('inputs = "data.csv"\noutput = "o"')
    Path("mine").mkdir()
    Path("mine/thesis.txt").write_text("the only copy")
    before = disk()
    result = command(line, code=2)
    (message,) = [row for row in result.stderr.splitlines() if not WAITING.match(row)]
    assert cause in message
    assert "hunter2" not in message
    assert not result.stdout
    assert disk() == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run data.csv -o a.zarr --method bee -k 3", "--overwrite"),
        ("run same.csv -o a.zarr -k 5 --overwrite", "5 clusters"),
        ("predict a.zarr same.csv -o b.zarr", "x0"),
        ("run same.csv -o b.zarr --previous a.zarr", "cannot be matched"),
    ],
)
def test_an_earlier_run_is_untouched(command, truth, disk, line, cause):
    command("run data.csv -o a.zarr --method bee -k 4")
    Path("same.csv").write_text("a,b\n" + "1,2\n3,1\n5,9\n" * 50)
    before = disk()
    assert cause in command(line, code=2).stderr
    assert disk() == before


def test_a_job_too_large_for_the_disk_is_refused(command, truth, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "of disk" in command("run data.csv -o a.zarr", code=2).stderr
    assert not Path("a.zarr").exists()
