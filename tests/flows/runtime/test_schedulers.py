import importlib.metadata
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster, Security, get_worker
from samples import blobs

from swarmcluster import open_run
from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.clustering.core.tasks import active_client, run_tasks, task
from swarmcluster.flows import Job, run_job
from swarmcluster.flows.runtime.budget import INTERPRETER
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store import cache


@pytest.fixture(autouse=True)
def _overlapping_blobs(write_table, small_blocks):
    """Many rows lie near a border, so that a sum in another order would show."""
    write_table("data.csv", blobs(3000, 5, apart=4)[0])


def labels(output, **settings):
    return run_job(Job(**{"inputs": "data.csv", "output": output, "k": 4} | settings)).labels


@pytest.fixture(scope="module")
def address(started, free_port):
    port = free_port()
    scheduler = f"--host 127.0.0.1 --port {port} --no-dashboard --dashboard-address 127.0.0.1:0"
    worker = (
        f"distributed.cli.dask_worker tcp://127.0.0.1:{port} --host 127.0.0.1 --nworkers 2 "
        "--nthreads 1 --memory-limit 2GB --no-dashboard --dashboard-address 127.0.0.1:0"
    )
    with started(f"distributed.cli.dask_scheduler {scheduler}", port), started(worker):
        with Client(f"tcp://127.0.0.1:{port}") as client:
            client.wait_for_workers(2)
        yield f"tcp://127.0.0.1:{port}"


def test_threads_processes_and_a_cluster_agree(address):
    expected = labels("threads.zarr", workers=3)
    others = {
        "one": {"workers": 1, "memory_limit": "1GB"},
        "processes": {"scheduler": "processes", "workers": 2},
        "cluster": {"scheduler": address},
    }
    for name, settings in others.items():
        np.testing.assert_array_equal(labels(f"{name}.zarr", **settings), expected, name)


@pytest.mark.parametrize("method", ["bee", "fuzzy", "som", "overlap"])
def test_the_callers_client_does_the_work(address, method):
    settings = {"method": method, "id": "id", "previous": "first.zarr"}
    labels("first.zarr", method=method, id="id", k=3)
    expected = labels("threads.zarr", **settings)
    with Client(address) as client:
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        np.testing.assert_array_equal(labels("client.zarr", **settings), expected)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before + 1


@pytest.mark.parametrize(("method", "when"), [("ant", "graph"), ("fuzzy", "fit")])
def test_a_worker_killed_in_the_middle_changes_nothing(address, method, when):
    with Client(address) as client:
        living, events = list(client.run(os.getpid).values()), []

        def kill_one(now):
            if now.stage == when and 0 < now.done < now.total - 2:
                events.append(now)
                if len(events) == 3:
                    os.kill(living[0], signal.SIGKILL)

        with watched_by(kill_one):
            disturbed = labels("disturbed.zarr", method=method)
        assert living[0] not in client.run(os.getpid).values()
        client.wait_for_workers(2)
    np.testing.assert_array_equal(disturbed, labels("calm.zarr", method=method))


def test_workers_must_have_this_version(address, tmp_path):
    other = tmp_path / "site/swarmcluster-0.0.1.dist-info"
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Name: swarmcluster\nVersion: 0.0.1\n")
    ours = importlib.metadata.version("swarmcluster")
    with Client(address) as client:
        client.run(lambda: sys.path.insert(0, str(other.parent)))
        try:
            with pytest.raises(InputError, match=f"needs swarmcluster {ours}.* has version 0.0.1"):
                labels("a.zarr")
        finally:
            client.run(lambda: sys.path.remove(str(other.parent)))
    assert not Path("a.zarr").exists()


def test_workers_must_reach_the_store(address):
    with pytest.raises(InputError, match="cannot reach the output"):
        labels("memory://only-in-this-process", scheduler=address)


def test_a_job_that_would_pause_the_workers_is_refused(address, monkeypatch):
    from swarmcluster.clustering.core.descriptions import Cost

    monkeypatch.setattr("swarmcluster.BeeKMeans.cost", lambda *_: Cost(14 * 10**8, 0, 0))
    with pytest.raises(InputError, match=r"cannot fit.* in each worker.* at 80% of 1.86 GiB"):
        labels("a.zarr", method="bee", scheduler=address)


@pytest.fixture
def client(address, monkeypatch, wait_for):
    """Any worker that a test pauses runs again after it."""
    monkeypatch.setattr("swarmcluster.clustering.core.tasks._POLL_SECONDS", 0.1)
    with Client(address) as connected:
        yield connected
        connected.run(pause_at, 0.8)
        connected.wait_for_workers(2)


def sendable(function):
    """Workers cannot import this file, so the function must travel whole."""
    function.__module__ = "__main__"
    return function


@sendable
def pause_at(fraction, dask_worker):
    dask_worker.memory_manager.memory_pause_fraction = fraction


def test_paused_workers_are_named_and_not_waited_for_for_ever(client, command):
    names, stages = list(client.nthreads()), ["fit"]

    def pause(now):
        if now.stage in stages:
            stages.clear()
            client.run(pause_at, 0.01)
            while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.running)):
                time.sleep(0.05)

    with watched_by(pause):
        line = "run data.csv -o a.zarr --method bee -k 4 --wait-for-workers 0.5"
        said = command(line, code=1).stderr.splitlines()
    assert any(line.startswith("Dask has paused tcp://") for line in said)
    assert all(name in said[-1] for name in names)
    assert "stayed paused for 0.5 s" in said[-1]


def test_a_paused_worker_gives_up_its_last_task(client):
    first, second = sorted(client.nthreads())

    def pause_the_first():
        if (worker := get_worker()).address == first:
            pause_at(0.01, worker)
            while worker.status.name != "paused":
                time.sleep(0.05)
        return worker.address

    places = run_tasks(None, [task(pause_the_first) for _ in range(4)])
    assert places.count(second) >= 3


def test_the_same_tasks_prefer_the_same_workers(client):
    def preferred():
        worker = get_worker()
        return worker.state.tasks[worker.get_current_task()].annotations["workers"][0]

    def where():
        return get_worker().address

    a, b = sorted(client.nthreads())
    assert run_tasks(None, [task(preferred) for _ in range(5)]) == [a, a, a, b, b]
    merged = task(lambda *parts: parts, needs=[task(preferred) for _ in range(4)])
    assert run_tasks(None, [merged]) == [(a, a, b, b)]
    for _ in range(3):
        assert run_tasks(None, [task(where)]) == [a]
        assert run_tasks(None, [task(where), task(where)]) == [a, b]


def test_each_worker_probes_a_name_of_its_own(address):
    probes = set()
    with watched_by(lambda now: probes.update(Path("a.zarr").glob("*/pieces/access/*"))):
        labels("a.zarr", method="bee", scheduler=address)
    assert len(probes) == 2


def test_every_process_caches_within_its_memory_until_the_job_ends(client, tmp_path):
    def limit():
        return cache.CACHE._chunks.maxsize

    def limits():
        return [limit(), *client.run(limit).values()]

    def watch(now):
        if now.step == "starting" and now.stage == "fit" and restarts:
            client.restart_workers([min(client.nthreads())])
        if now.step == "starting" and now.stage == "score":
            run_tasks(None, [task(int), task(int)])
            during.extend(limits())

    restarts, during = False, []
    with watched_by(watch):
        labels("disk.zarr", method="bee")
    assert during == [0, 0, 0]
    restarts, during = True, []
    with watched_by(watch):
        labels(f"local://{tmp_path}/url.zarr", method="bee", memory_limit="1800MB")
    assert min(during) > 0
    assert during[0] + INTERPRETER < 1.8e9
    assert max(during[1:]) + INTERPRETER < 0.7 * 2e9
    assert limits() == [0, 0, 0]


def test_local_workers_serve_only_their_job():
    addresses = []

    def watch(*_):
        if (client := active_client()) is not None and not addresses:
            addresses.append(client.scheduler.address)
            with pytest.raises((OSError, TypeError)):
                Client(addresses[0], timeout=1, set_as_default=False)

    with watched_by(watch):
        labels("private.zarr", method="bee", scheduler="processes", workers=1)
    assert addresses[0].startswith("tls://127.0.0.1")


def test_a_scheduler_that_is_not_there(command, free_port):
    line = f"run data.csv -o a.zarr --scheduler tcp://127.0.0.1:{free_port()}"
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        assert "Cannot reach a Dask scheduler" in command(line, code=2).stderr
    assert not Path("a.zarr").exists()


def test_tls_comes_from_dasks_settings(tmp_path):
    security, settings = Security.temporary(), {}
    for name in ("ca_file", "client_cert", "client_key"):
        (tmp_path / name).write_text(getattr(security, f"tls_{name}"))
        key = name.replace("client_", "client.")
        settings[f"distributed.comm.tls.{key}"] = str(tmp_path / name)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        LocalCluster(n_workers=1, protocol="tls://", security=security, **local) as cluster,
        dask.config.set(settings),
    ):
        assert cluster.scheduler_address.startswith("tls://")
        secured = labels("tls.zarr", method="bee", scheduler=cluster.scheduler_address)
    np.testing.assert_array_equal(secured, labels("plain.zarr", method="bee"))


def test_late_bad_input_on_workers_is_one_message():
    Path("same.csv").write_text("a,b\n" + "1,2\n3,1\n5,9\n" * 50)
    line = "swarmcluster run same.csv -o a.zarr -k 5 --scheduler processes --workers 1"
    done = subprocess.run([sys.executable, "-m", *line.split()], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("Error: ")
    assert "Traceback" not in done.stderr
    assert not Path("a.zarr").exists()


def test_predict_in_a_new_process_gives_the_stored_labels():
    stored = labels("a.zarr")
    line = "swarmcluster predict a.zarr data.csv -o b.zarr"
    subprocess.run([sys.executable, "-m", *line.split()], check=True, capture_output=True)
    np.testing.assert_array_equal(open_run("b.zarr").labels, stored)
