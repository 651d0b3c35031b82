import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import blobs

from swarmcluster import open_run
from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.flows import Job, run_job
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.store import runs

BEE = "run data.csv -o a.zarr --method bee -k 4"
DIES_IN_A_STAGE = """
import os, sys
from swarmcluster.flows import Job, run_job
from swarmcluster.clustering.core.progress import watched_by

def watch(now):
    if now.stage == sys.argv[1] and (now.done or now.stage == "publish"):
        os.kill(os.getpid(), 9)

with watched_by(watch):
    run_job(Job.model_validate_json(sys.argv[2]))
"""


class Interruption(BaseException):
    pass


def interrupt(job, stage):
    def watch(now):
        if now.stage == stage:
            raise Interruption

    with pytest.raises(Interruption), watched_by(watch):
        run_job(job)


def stages_run(job):
    seen = []
    with watched_by(lambda now: seen.append(now.stage)):
        run_job(job)
    return list(dict.fromkeys(seen))


def test_a_driver_killed_in_each_stage_ends_with_the_undisturbed_labels(write_table):
    write_table("data.csv", blobs(3000, 3, apart=4)[0])
    run_job(Job(inputs="data.csv", output="a.zarr", id="id", method="bee", k=3))
    earlier = open_run("a.zarr").labels
    settings = {"inputs": "data.csv", "id": "id", "k": 4, "previous": "a.zarr"}
    calm = run_job(Job(**settings, output="calm.zarr"))

    job = Job(**settings, output="a.zarr", overwrite=True)
    for stage in [*calm.record["stages"], "publish"]:
        line = [sys.executable, "-c", DIES_IN_A_STAGE, stage, job.model_dump_json()]
        assert subprocess.run(line).returncode == -signal.SIGKILL, stage
        np.testing.assert_array_equal(open_run("a.zarr").labels, earlier)
    assert stages_run(job) == ["publish"]
    np.testing.assert_array_equal(open_run("a.zarr").labels, calm.labels)
    assert open_run("a.zarr").changes == calm.changes
    assert len(os.listdir("a.zarr")) == 2  # the root's metadata and one generation


def test_long_iterations_continue_from_a_checkpoint(write_table, monkeypatch):
    monkeypatch.setattr("swarmcluster.clustering.centres.kmeans.CHECKPOINT_SECONDS", 0)
    write_table("data.csv", np.random.default_rng(0).random((3000, 2)))
    settings = {"inputs": "data.csv", "method": "fuzzy", "k": 9, "set": {"tol": 0, "max_iter": 40}}

    def fit_events(output, most=np.inf):
        events = []

        def watch(now):
            events.extend([now] * (now.stage == "fit"))
            if len(events) > most:
                raise Interruption

        with watched_by(watch):
            run_job(Job(**settings, output=output))
        return len(events)

    whole = fit_events("calm.zarr")
    with pytest.raises(Interruption):
        fit_events("a.zarr", most=0.8 * whole)
    assert fit_events("a.zarr") < 0.4 * whole
    centres = [open_run(name).estimator.cluster_centers_ for name in ("a.zarr", "calm.zarr")]
    np.testing.assert_array_equal(*centres)


def test_half_a_run_is_not_a_run_and_finished_stages_are_skipped(truth):
    job = Job(inputs="data.csv", output="a.zarr", method="bee", k=4)
    interrupt(job, "label")
    with pytest.raises(InputError, match="not finished"):
        open_run("a.zarr")
    assert stages_run(job.model_copy(update={"workers": 1})) == [
        "label",
        "number",
        "write",
        "score",
        "stability",
        "publish",
    ]
    assert stages_run(job) == []


@pytest.mark.parametrize("change", ["input", "setting"])
def test_stale_work_is_never_reused(truth, write_table, change):
    job = Job(inputs="data.csv", output="a.zarr", method="bee", k=4)
    interrupt(job, "score")
    if change == "input":
        write_table("data.csv", blobs(1200, 3, seed=1)[0])
    else:
        job = job.model_copy(update={"seed": 1})
    assert stages_run(job)[0] == "ingest"
    assert len(os.listdir("a.zarr")) == 2


def test_input_that_changes_while_it_is_read_is_refused(truth):
    def touch(now):
        if now.stage == "ingest":
            os.utime("data.csv", (1, 1))

    with watched_by(touch), pytest.raises(InputError, match="changed while"):
        run_job(Job(inputs="data.csv", output="a.zarr"))


@pytest.mark.parametrize("files_that_fit", [0, 3, 15, 25])
def test_a_full_disk_loses_no_earlier_run(command, truth, monkeypatch, files_that_fit):
    command(BEE)
    earlier, room = open_run("a.zarr").labels, iter(range(files_that_fit))

    def open_until_full(path, mode, **options):
        if "w" in mode and next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return open(path, mode, **options)

    again = "run data.csv -o a.zarr --method bee -k 2 --overwrite"
    with monkeypatch.context() as patch:
        patch.setattr("swarmcluster.storage.files.open", open_until_full, raising=False)
        assert "The disk is full" in command(again, code=1).stderr
    np.testing.assert_array_equal(open_run("a.zarr").labels, earlier)
    command(again)
    assert open_run("a.zarr").metrics["n_clusters"] == 2


def test_two_writers_cannot_share_an_output(command, truth):
    with runs.writing(os.path.abspath("a.zarr")):
        assert "is being written by process" in command(BEE, code=1).stderr


def test_a_missing_chunk_is_named_by_every_reader(command, truth):
    command(BEE)
    next(Path("a.zarr").glob("*/rows/labels/c.0")).unlink()
    for line in ("export a.zarr out.csv", BEE):
        assert "rows/labels/c.0 is missing" in command(line, code=1).stderr
    assert not Path("out.csv").exists()
    command(f"{BEE} --overwrite")
    assert len(open_run("a.zarr").labels) == 1200


def test_damage_to_unfinished_work_is_met_only_once(command, truth):
    interrupt(Job(inputs="data.csv", output="a.zarr", method="bee", k=4), "prepare")
    for chunk in Path("a.zarr").glob("*/table/**/c.*"):
        chunk.write_bytes(b"damaged")
    assert "is damaged" in command(BEE, code=1).stderr
    command(BEE)


def test_a_newer_format_is_refused(command, truth):
    command(BEE)
    root = json.loads(Path("a.zarr/zarr.json").read_text())
    root["attributes"]["format_version"] += 1
    Path("a.zarr/zarr.json").write_text(json.dumps(root))
    with pytest.raises(StoreError, match="Upgrade"):
        open_run("a.zarr")
    assert "Upgrade" in command(f"{BEE} --overwrite", code=1).stderr


def test_a_schedules_interrupted_run_is_resumed_or_cleared(truth):
    job = Job(inputs="data.csv", output="nightly", method="bee", k=4, cron="0 2 * * *")
    first = run_job(job)
    interrupt(job.model_copy(update={"k": 3}), "fit")
    interrupt(job, "score")
    assert open_run("nightly").url == first.url
    assert stages_run(job) == ["score", "stability", "compare", "publish"]
    assert open_run("nightly").changes["previous"] == first.url
    assert len(list(Path("nightly").glob("*.zarr"))) == 2


def test_a_schedule_keeps_so_many_of_its_own_runs(command, truth):
    def add(**settings):
        schedule = {"output": "nightly", "cron": "0 2 * * *", "id": "id"} | settings
        return Path(run_job(Job(inputs="data.csv", method="bee", k=4, **schedule)).url).name

    def held():
        return set(os.listdir("nightly")) - {"zarr.json"}

    first, second = add(), add()
    assert held() == {first, second}
    others = ["mine.zarr", "2001-01-01T000000.000Z.zarr", "2002-01-01T000000.000Z.zarr"]
    open_run("nightly").save(f"nightly/{others[0]}")
    Path("nightly", others[1], "notes").mkdir(parents=True)
    Path("nightly", others[2]).symlink_to(others[0])
    third = add(keep=2)
    assert held() == {second, third, *others}
    assert {add(keep=1), *others} == held()
    command("export nightly out.csv")
    assert len(open_run("nightly/mine.zarr").labels) == 1200


@pytest.mark.parametrize("settings", [{"keep": 2}, {"keep": 0, "cron": "0 2 * * *"}])
def test_keep_needs_a_schedule_and_at_least_one_run(settings):
    with pytest.raises(InputError, match="keep"):
        Job.of(inputs="data.csv", output="nightly", **settings)
