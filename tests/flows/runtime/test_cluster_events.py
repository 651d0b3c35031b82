"""Workers that come and go. They live in this process where they can, which starts much faster."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import Client, Event, LocalCluster, get_worker

from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.clustering.core.tasks import active_client, run_tasks, task
from swarmcluster.flows import Job, run_job
from swarmcluster.storage import files
from swarmcluster.storage.errors import StoreError

BEE = "run data.csv -o a.zarr --method bee -k 4"
LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
KILLS_THE_SCHEDULER = """
import os, sys
from swarmcluster.cli import main
from swarmcluster.clustering.core.progress import watched_by

pids = [int(sys.argv.pop())]
def watch(now):
    if now.stage == "fit" and now.done and pids:
        os.kill(pids.pop(), 9)

with watched_by(watch):
    main()
"""


@pytest.fixture(autouse=True)
def _quick_looks(truth, monkeypatch):
    monkeypatch.setattr("swarmcluster.clustering.core.tasks._POLL_SECONDS", 0.1)


@pytest.fixture
def empty():
    """A scheduler with no worker yet."""
    with LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=False,
        memory_limit=None,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as started:
        yield started


def bee(output="a.zarr", **settings):
    return run_job(Job(inputs="data.csv", output=output, method="bee", k=4, **settings))


def on_step(**actions):
    """Takes each action once: when its stage has tasks to run, or when the job first waits."""

    def watch(now):
        name = "waiting" if "without a worker" in now.step else now.stage
        if now.step != "starting":
            actions.pop(name, lambda: None)()

    return watched_by(watch)


def lose_all(cluster):
    cluster.scale(0)
    cluster.sync(cluster._correct_state)


def test_an_adaptive_cluster_scales_up_from_nothing(empty):
    empty.adapt(minimum=0, maximum=1, interval="100ms")
    labels = bee(scheduler=empty.scheduler_address).labels
    np.testing.assert_array_equal(labels, bee("here.zarr").labels)


def test_the_wait_for_a_first_worker_is_set_and_shown(empty, command):
    line, steps = f"{BEE} --scheduler {empty.scheduler_address} --wait-for-workers", []
    with watched_by(steps.append):
        notice, error = command(f"{line} 300ms", code=1).stderr.splitlines()
    assert "Waiting up to 0.3 s" in notice
    assert "had no worker for 0.3 s" in error
    assert steps[0].step == "seconds without a worker"
    assert not Path("a.zarr").exists()
    assert "give a time like" in command(f"{line} ages", code=2).stderr
    with on_step(waiting=lambda: empty.scale(1)):
        assert "Waiting up to 7200 s" in command(f"{line} 2h").stderr
    assert "already holds this run" in command(BEE).stderr


def test_a_job_that_loses_all_workers_gives_up_ready_to_resume(empty, command, wait_for):
    empty.scale(1)
    wait_for(lambda: empty.scheduler.running)
    with on_step(fit=lambda: lose_all(empty)):
        line = f"{BEE} --scheduler {empty.scheduler_address} --wait-for-workers 0.5"
        said = command(line, code=1).stderr
    assert "The cluster has no worker" in said
    assert "had no worker for 0.5 s" in said
    assert not list(Path("a.zarr").glob("lease-*"))
    assert "finished: ingest, prepare" in command(BEE).stderr


def test_tasks_that_prefer_a_lost_worker_go_to_a_new_one(empty, monkeypatch):
    monkeypatch.setattr("swarmcluster.clustering.core.tasks._POLL_SECONDS", 1.0)
    empty.scale(1)
    with Client(empty) as client:
        client.wait_for_workers(1)
        assert run_tasks(None, [task(abs, -1)]) == [1]
        lose_all(empty)
        empty.adapt(minimum=0, maximum=1, interval="100ms")
        assert run_tasks(None, [task(abs, -2)]) == [2]


def test_a_late_worker_without_the_store_is_named_and_the_work_is_kept(empty, started):
    output, address = "memory://in-this-process", empty.scheduler_address
    worker = f"distributed.cli.dask_worker {address} --no-nanny --nthreads 1 {LOOPBACK}"
    empty.scale(1)
    late = started(worker)

    def replace_the_worker():
        lose_all(empty)
        late.__enter__()

    try:
        with on_step(fit=replace_the_worker), pytest.raises(StoreError) as failure:
            bee(output, scheduler=address)
        (name,) = empty.scheduler.workers
    finally:
        late.__exit__(None, None, None)
    assert f"The worker {name} cannot reach the output" in str(failure.value)
    steps = []
    with watched_by(steps.append):
        bee(output)
    assert steps[0].stage == "fit"
    files.remove(output)


def test_a_dead_scheduler_is_one_message(started, free_port, command):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with (
        started(f"distributed.cli.dask_worker {address} --no-nanny --nthreads 1 {LOOPBACK}"),
        started(f"distributed.cli.dask_scheduler --port {port} {LOOPBACK}", port) as scheduler,
    ):
        flags = f"{BEE} --scheduler {address} {scheduler.pid}".split()
        line = [sys.executable, "-c", KILLS_THE_SCHEDULER, *flags]
        done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Error: The connection to the Dask scheduler")
    assert "Traceback" not in done.stderr, done.stderr
    assert "finished: ingest, prepare" in command(BEE).stderr


def test_jobs_at_once_keep_their_own_schedulers(empty):
    empty.scale(1)
    meeting, seen = threading.Barrier(3, timeout=240), {}

    def job(name, scheduler):
        def meet():
            meeting.wait()
            (thread,) = run_tasks(None, [task(lambda: threading.current_thread().name)])
            seen[name] = thread.rpartition("_")[0], active_client(), dask.config.get("scheduler", 0)
            meeting.wait()

        with on_step(fit=meet):
            return bee(name, scheduler=scheduler).labels

    with ThreadPoolExecutor(3) as pool:
        a, b, c = pool.map(job, "abc", [None, "threads", empty.scheduler_address])
    np.testing.assert_array_equal([a, b], [c, c])
    pools, clients, settings = zip(*map(seen.get, "abc"), strict=True)
    assert len(set(pools)) == 3
    assert [client is not None for client in clients] == [False, False, True]
    assert not any(settings)


def test_an_adaptive_cluster_grows_and_shares_tasks_that_prefer_one_worker(empty):
    def work():
        if get_worker().address == first:
            Event("helped").wait(240)
        else:
            Event("helped").set()
        return get_worker().address

    empty.scale(1)
    with Client(empty) as client:
        client.wait_for_workers(1)
        (first,) = client.nthreads()
        empty.adapt(minimum=1, maximum=2, interval="100ms", target_duration="100ms")
        assert len(set(run_tasks(None, [task(work) for _ in range(6)]))) == 2
