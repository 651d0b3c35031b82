import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pandas
import psutil
import pytest
from samples import blobs
from typer.testing import CliRunner

from swarmcluster.cli.commands import app


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_API_URL", "")
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path_factory.getbasetemp() / "prefect-client"))


@pytest.fixture
def write_table():
    """Saves rows as a CSV file with the IDs 0000, 0001 and so on."""

    def write(path, x, **columns):
        frame = pandas.DataFrame(x).add_prefix("x")
        frame.insert(0, "id", [f"{i:04}" for i in range(len(x))])
        frame.assign(**columns).to_csv(path, index=False)

    return write


@pytest.fixture
def truth(write_table):
    """The blob of each row of data.csv."""
    x, labels = blobs(1200, 3)
    write_table("data.csv", x)
    return labels


@pytest.fixture
def command():
    """Runs a command line in this process, and checks its exit code."""

    def run(line, code=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def disk(tmp_path):
    """Takes a snapshot of the test's folder."""
    return lambda: {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.2)
        return found

    return wait


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def started(wait_for):
    """Runs `python -m LINE` for the length of a `with`, which starts once `port` is open."""

    @contextmanager
    def start(line, port=None, **environment):
        process = psutil.Popen(
            [sys.executable, "-m", *shlex.split(line)],
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
        )

        def listens():
            assert process.poll() is None, f"{line} has ended"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_for(lambda: port is None or listens())
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for one in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        one.kill()
            process.wait()

    return start
