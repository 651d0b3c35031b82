import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pandas
import psutil
import pytest
from samples import blobs

from swarmcluster import open_run
from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.flows import Job, run_job
from swarmcluster.flows.scheduled.settings import api_url
from swarmcluster.flows.stages import fit as fit_stage
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.store import runs


@pytest.fixture(scope="module")
def server(started, free_port, tmp_path_factory):
    port, home = free_port(), str(tmp_path_factory.mktemp("prefect"))
    line = f"prefect server start --host 127.0.0.1 --port {port} --analytics-off --no-ui"
    quick = {"PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2"}
    url = f"http://127.0.0.1:{port}/api"
    with ExitStack() as running:

        def start():
            running.enter_context(
                started(line, port, PREFECT_HOME=home, PREFECT_API_URL=url, **quick)
            )

        start()
        yield SimpleNamespace(url=url, start=start, kill=running.close)


@pytest.fixture
def ask(server, monkeypatch):
    """Points Prefect at the server, and lists what the server has of one kind."""
    monkeypatch.setenv("PREFECT_API_URL", server.url)
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: server.url}):
        yield lambda kind: httpx.post(f"{server.url}/{kind}/filter", json={}, timeout=60).json()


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
    wait_for(
        lambda: names <= {one["description"] for one in ask("artifacts") if one["data"] == 100}
    )
    artifacts = ask("artifacts")
    tables = {one["key"]: json.loads(one["data"]) for one in artifacts if one["type"] == "table"}
    assert {"metric": "Rows", "value": 3000} in tables["swarmcluster-metrics"]
    assert sum(one["now"] for one in tables["swarmcluster-shares"]) == pytest.approx(1)
    assert tables["swarmcluster-drift"] == []


@pytest.mark.parametrize(("fault", "tries"), [(StoreError, 2), (InputError, 1)])
def test_passing_faults_are_retried_and_bad_input_is_not(ask, truth, monkeypatch, fault, tries):
    from swarmcluster.flows import cluster_flow

    fit, calls = fit_stage.FIT, []

    def fail_once(plan, run):
        calls.append(plan)
        if len(calls) == 1:
            raise fault("just this once")
        fit.run(plan, run)

    monkeypatch.setattr(fit_stage, "FIT", fit._replace(run=fail_once))
    monkeypatch.setattr("swarmcluster.flows.prefect_flows.RETRY_DELAYS", [0.0])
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


def test_a_run_outlives_a_restart_of_the_server(ask, server, truth, monkeypatch):
    from swarmcluster.flows import cluster_flow

    monkeypatch.setattr("swarmcluster.flows.scheduled.progress._LAST_UPDATE", 0.1)
    events, starts = {"fit": server.kill, "publish": server.start}, []

    def watch(now):
        starts.extend([now.stage] * (now.step == "starting"))
        events.pop(now.stage, lambda: None)()

    job = Job(inputs="data.csv", output="nightly", method="bee", k=4, cron="0 2 * * *")
    with watched_by(watch):
        assert cluster_flow(job, return_state=True).is_completed()
    assert not events
    assert starts == list(open_run("nightly").record["stages"])


def test_a_run_that_meets_the_last_one_is_cancelled(ask, truth):
    from swarmcluster.flows import cluster_flow

    job = Job(inputs="data.csv", output="nightly", cron="0 2 * * *")
    with runs.writing(job.output, runs.SERIES):
        assert cluster_flow(job, return_state=True).is_cancelled()
        with pytest.raises(StoreError, match="is being written"):
            cluster_flow(job)


@pytest.mark.parametrize(("cell", "settings"), [("Ann's", {}), ("-4321", {"weight": "b"})])
def test_a_bad_cell_is_shown_only_to_the_caller(ask, cell, settings):
    from swarmcluster.flows import cluster_flow

    Path("bad.csv").write_text("a,b\n" + "1,2\n3,1\n5,9\n" * 50 + f"7,{cell}\n")
    state = cluster_flow(Job(inputs="bad.csv", output="a.zarr", **settings), return_state=True)
    assert "line 152, column 'b': the " in state.message
    assert cell not in state.message
    with pytest.raises(InputError, match=cell):
        state.result()


def test_a_schedule_keeps_its_numbers_and_reports_a_bad_cell_once(
    ask, server, started, write_table, wait_for, capfd
):
    from swarmcluster.flows import cluster_flow

    cluster_flow.to_deployment("nightly", concurrency_limit=1).apply()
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
    with started("swarmcluster serve nightly.toml", **quick) as serving:
        first = wait_for(latest)
        write_table("next.csv", x[::-1])
        os.replace("next.csv", "data.csv")
        second = wait_for(
            lambda: (run := latest()).record["fingerprint"] != first.record["fingerprint"] and run
        )
        Path("next.csv").write_text(Path("data.csv").read_text() + "1200,1,a secret,3\n")
        os.replace("next.csv", "data.csv")
        failed = wait_for(
            lambda: [
                one for one in ask("flow_runs") if "line 1,202" in str(one["state"]["message"])
            ]
        )[0]

        def log_of_the_run():
            own = {"logs": {"flow_run_id": {"any_": [failed["id"]]}}}
            lines = httpx.post(f"{server.url}/logs/filter", json=own, timeout=60).text
            return "Finished in state Failed(" in lines and lines

        def has_ended():
            with suppress(psutil.Error):
                return all(failed["id"] not in one.environ().values() for one in serving.children())

        wait_for(has_ended)
        logged = wait_for(log_of_the_run)
    assert failed["state_type"] == "FAILED"
    assert logged.count("the value is not a number") == 1
    everywhere = str([logged, ask("flow_runs"), ask("task_runs"), capfd.readouterr().err])
    assert "a secret" not in everywhere
    assert "Traceback" not in everywhere
    np.testing.assert_array_equal(second.labels, first.labels[::-1])
    assert second.url != first.url
    assert second.changes["appeared"] == []
    (deployment,) = ask("deployments")
    assert deployment["global_concurrency_limit"] is None  # its lease would not survive a restart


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


def test_a_refusal_reaches_prefect_without_its_examples():
    from swarmcluster import cluster
    from swarmcluster.flows.scheduled.failures import final_state

    frame = pandas.DataFrame({"id": ["secret", "secret's"], "a": [1.5, 2.5]})
    with pytest.raises(ValueError, match="secret") as caught:
        cluster(frame, join=frame.assign(id=frame["id"] + "!"))
    assert "secret" not in final_state(caught.value).message


@pytest.mark.parametrize(
    "settings",
    [
        {"kinds": {"note": "duration"}},
        {"kinds": {"note": "ordered"}},
        {"kinds": {"note": "duration"}, "per": "customer"},
    ],
)
def test_a_column_of_the_wrong_kind_reaches_prefect_without_its_cells(settings):
    from swarmcluster import cluster
    from swarmcluster.flows.scheduled.failures import final_state

    notes = [f"secret {word}" for word in ("red", "green", "blue")] * 20
    frame = pandas.DataFrame({"customer": [*"abcdef"] * 10, "a": 1.5, "note": notes})
    with pytest.raises(ValueError, match="secret") as caught:
        cluster(frame, **settings)
    message = final_state(caught.value).message
    assert "'note'" in message
    assert "secret" not in message


def test_notices_reach_prefect_without_ids_or_categories():
    from swarmcluster import cluster
    from swarmcluster.flows.scheduled.failures import without_values

    frame = pandas.DataFrame(
        {"id": ["secret's", *range(99)], "a": range(100), "plan": [*"xy"] * 50}
    )
    model = cluster(frame, id="id", columns="a,plan", method="bee", k=2)
    notices = model.predict(frame.assign(id="secret's", plan="secret")).notices
    assert sum("secret" in notice for notice in notices) == 2
    told = " ".join(without_values(notice, frame) for notice in notices)
    assert "secret" not in told
    assert "'plan' has values" in told


def test_a_server_that_wants_credentials_gives_one_message(command, truth, monkeypatch):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    class Guarded(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path.endswith("/health") else 401)
            self.end_headers()

        do_POST = do_GET

    Path("a.toml").write_text('inputs = "data.csv"\noutput = "a"\ncron = "0 2 * * *"')
    with HTTPServer(("127.0.0.1", 0), Guarded) as guarded:
        threading.Thread(target=guarded.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PREFECT_API_URL", url := f"http://127.0.0.1:{guarded.server_port}/api")
        with temporary_settings({PREFECT_API_URL: url}):
            for line in ("run data.csv -o a.zarr", "serve a.toml"):
                assert "PREFECT_API_AUTH_STRING" in command(line, code=1).stderr
        guarded.shutdown()
