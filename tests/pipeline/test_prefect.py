import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
from samples import blobs

from swarmcluster import open_run
from swarmcluster.flows import Job, run_job, stages
from swarmcluster.flows.scheduled.settings import api_url
from swarmcluster.storage.errors import InputError, StoreError


@pytest.fixture(scope="module")
def server(started, free_port, tmp_path_factory):
    port, home = free_port(), str(tmp_path_factory.mktemp("prefect"))
    line = f"prefect server start --host 127.0.0.1 --port {port} --analytics-off --no-ui"
    quick = {"PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", home)
        patch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{port}/api")
        with started(line, port, **quick):
            yield os.environ["PREFECT_API_URL"]


@pytest.fixture
def ask(server, monkeypatch):
    """Points Prefect at the server, and lists what the server has of one kind."""
    monkeypatch.setenv("PREFECT_API_URL", server)
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: server}):
        yield lambda kind: httpx.post(f"{server}/{kind}/filter", json={}, timeout=60).json()


def test_the_flows_give_the_direct_labels_and_show_their_work(ask, write_table, wait_for):
    from swarmcluster.flows import cluster_flow, predict_flow

    write_table("data.csv", blobs(3000, 5, apart=4)[0])
    direct = run_job(Job(inputs="data.csv", output="direct.zarr"))
    fitted = cluster_flow(Job(inputs="data.csv", output="flow.zarr"))
    predicted = predict_flow(Job(inputs="data.csv", output="new.zarr", model=fitted))
    for url in (fitted, predicted):
        np.testing.assert_array_equal(open_run(url).labels, direct.labels)

    names = set(direct.record["stages"])
    wait_for(lambda: names <= {one["name"].split("-")[0] for one in ask("task_runs")})
    artifacts = ask("artifacts")
    assert names <= {one["description"] for one in artifacts if one["type"] == "progress"}
    table = json.loads(next(one["data"] for one in artifacts if one["type"] == "table"))
    assert {"metric": "Rows", "value": 3000} in table


@pytest.mark.parametrize(("fault", "tries"), [(StoreError, 2), (InputError, 1)])
def test_passing_faults_are_retried_and_bad_input_is_not(ask, truth, monkeypatch, fault, tries):
    from swarmcluster.flows import cluster_flow

    fit, calls = stages.STAGES["fit"], []

    def fail_once(plan, run):
        calls.append(plan)
        if len(calls) == 1:
            raise fault("just this once")
        fit.run(plan, run)

    monkeypatch.setitem(stages.STAGES, "fit", fit._replace(run=fail_once))
    monkeypatch.setattr("swarmcluster.flows.scheduled.flows.RETRY_DELAYS", [0.0])
    job = Job(inputs="data.csv", output="a.zarr", method="bee", k=4)
    assert cluster_flow(job, return_state=True).is_completed() == (tries == 2)
    assert len(calls) == tries


def test_the_command_goes_through_a_configured_api_with_one_message(ask):
    Path("same.csv").write_text("a,b\n" + "1,2\n3,1\n5,9\n" * 50)
    before = len(ask("flow_runs"))
    line = [sys.executable, "-m", "swarmcluster", "run", "same.csv", "-o", "a.zarr", "-k", "5"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("5 clusters")) == (2, 1), done.stderr
    assert "Traceback" not in done.stderr
    assert len(ask("flow_runs")) == before + 1


def test_a_schedule_fires_twice_and_keeps_its_numbers(ask, started, write_table, wait_for):
    x, _ = blobs(1200, 3)
    write_table("data.csv", x)
    settings = 'inputs = "data.csv"\noutput = "nightly"\nmethod = "bee"\nk = "3..5"\nid = "id"\n'
    Path("nightly.toml").write_text(settings + 'cron = "* * * * * */10"\n')

    def latest():
        try:
            return open_run("nightly")
        except InputError:
            return None

    quick = {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}
    with started("swarmcluster serve nightly.toml", **quick):
        first = wait_for(latest)
        write_table("next.csv", x[::-1])
        os.replace("next.csv", "data.csv")
        second = wait_for(
            lambda: (run := latest()).record["fingerprint"] != first.record["fingerprint"] and run
        )
    np.testing.assert_array_equal(second.labels, first.labels[::-1])
    assert second.url != first.url
    assert second.changes["appeared"] == []
    (deployment,) = ask("deployments")
    assert deployment["global_concurrency_limit"]["limit"] == 1


def test_a_bad_cron_line_is_named(ask, command):
    Path("a.toml").write_text('inputs = "data.csv"\noutput = "a"\ncron = "at night"')
    assert "bad cron" in command("serve a.toml", code=2).stderr


def test_no_api_is_found_where_none_is_configured(monkeypatch, tmp_path):
    monkeypatch.delenv("PREFECT_API_URL")
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    assert api_url() is None
    profile = 'active = "team"\n[profiles.team]\nPREFECT_API_URL = "http://127.0.0.1:1/api"'
    (tmp_path / "profiles.toml").write_text(profile)
    code = "from swarmcluster.flows.scheduled.settings import api_url; print(api_url())"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == "http://127.0.0.1:1/api"
