import io
import logging
import subprocess
import sys
import threading

import numpy as np
import pandas
import pyarrow as pa
import pytest
import s3fs
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import create_backend_app
from samples import blobs, same_partition
from werkzeug.serving import make_server

from swarmcluster import cluster, open_run
from swarmcluster.storage import files
from swarmcluster.storage.export import write_tables

KEY, SECRET = "dummy-key-id-1234", "dummy-secret-never-stored"


class Server:
    """A mock of S3 that notes each request, and answers some with an error if it is told to."""

    def __init__(self):
        self.mock, self.log, self.refuse = create_backend_app("s3"), [], lambda verb, path: None

    def __call__(self, request, respond):
        verb, path = request["REQUEST_METHOD"], request["RAW_URI"]
        if refusal := self.refuse(verb, path):
            respond(refusal[0], [("Content-Type", "application/xml")])
            return [refusal[1].encode()]
        reply = b"".join(self.mock(request, respond))
        self.log.append((verb, path, len(reply)))
        return [reply]


@pytest.fixture
def server():
    return Server()


@pytest.fixture
def s3(server, monkeypatch):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    running = make_server("127.0.0.1", 0, server, threaded=True)
    threading.Thread(target=running.serve_forever, daemon=True).start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{running.port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_MAX_ATTEMPTS": "2",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    fs = s3fs.S3FileSystem(use_listings_cache=False)
    fs.mkdir("bucket")
    yield fs
    running.shutdown()
    s3_backends[DEFAULT_ACCOUNT_ID]["aws"].reset()
    s3fs.S3FileSystem.clear_instance_cache()


def table(s3, n_rows=300):
    frame = pandas.DataFrame(blobs(n_rows, 3)[0], columns=list("abc"))
    s3.pipe("bucket/in.parquet", data := frame.to_parquet())
    return len(data)


def test_blocks_are_read_from_the_store_once(s3, server, command, small_blocks):
    size = table(s3, 2000)
    server.log.clear()
    command("run s3://bucket/in.parquet -o s3://bucket/out.zarr --method bee -k 4")
    read = [path for verb, path, _ in server.log if verb == "GET"]
    assert not [
        path for path in read if "/c.0" in path and ("features" in path or "pieces" in path)
    ]
    assert sum(path.endswith("/rows/labels/c.0") for path in read) < 8  # it holds eight blocks
    assert sum(n for _, path, n in server.log if path.endswith("parquet")) < 5 * size
    assert len(server.log) < 250


@pytest.mark.parametrize(
    ("status", "code"), [("503 Slow Down", "SlowDown"), ("500 X", "InternalError")]
)
def test_a_busy_server_is_asked_again_and_is_no_bad_input(
    status, code, s3, server, command, monkeypatch
):
    table(s3)
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 2)
    left = [1]

    def refuse(verb, path):
        if verb == "GET" and path.endswith("in.parquet") and left[0]:
            left[0] -= 1
            return status, f"<Error><Code>{code}</Code><Message>Try later.</Message></Error>"
        return None

    server.refuse, line = refuse, "run s3://bucket/in.parquet -o out.zarr --dry-run"
    command(line)
    left[0] = 1000
    assert "Try later" in command(line, code=1).stderr


def test_a_store_that_permits_no_deletes_is_reported_at_once(s3, server, command):
    table(s3)
    denied = "<Error><Key>k</Key><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
    server.refuse = lambda verb, path: (
        "?delete" in path and ("200 OK", f"<DeleteResult>{denied}</DeleteResult>")
    )
    line = "run s3://bucket/in.parquet -o s3://bucket/out.zarr --method bee -k 4"
    assert "permission to list, read, write and delete" in command(line, code=1).stderr
    assert not [path for _, path, _ in server.log if "/g-" in path]
    server.refuse = lambda verb, path: None
    command(line)


@pytest.mark.parametrize("root", ["s3://bucket", "memory://exact"])
def test_only_the_names_given_are_deleted(root, s3):
    for name in ("n[1]/zarr.json", "n[1]/a/b", "n1/zarr.json", "n[1]x/zarr.json", "*/zarr.json"):
        files.put(f"{root}/{name}", b"1")
    files.remove(f"{root}/n[1]")
    files.remove(f"{root}/*/zarr.json")
    assert sorted(files.files_under(root)) == ["n1/zarr.json", "n[1]x/zarr.json"]


@pytest.mark.parametrize("root", ["s3://bucket", "memory://moved"])
def test_an_export_touches_only_the_name_given(root, s3):
    others = ["n1/a1.csv", "n1/a[1].csv", "n[1]/a1.csv"]
    for name in others:
        files.put(f"{root}/{name}", b"mine")
    for value in (1, 2):
        write_tables(f"{root}/n[1]/a[1].csv", [pa.table({"a": [value]})])
    found = {name: files.get(f"{root}/{name}") for name in files.files_under(root)}
    assert found == dict.fromkeys(others, b"mine") | {"n[1]/a[1].csv": b'"a"\n2\n'}


def test_a_run_with_brackets_in_its_name_leaves_its_neighbour_alone(truth):
    run = cluster("data.csv", method="bee", k=4)
    run.save("memory://brackets/n1")
    before = files.files_under("memory://brackets/n1")
    run.save("memory://brackets/n[1]")
    cluster("data.csv", method="bee", k=2, output="memory://brackets/n[1]", overwrite=True)
    assert files.files_under("memory://brackets/n1") == before
    assert len(files.names("memory://brackets/n[1]")) == 2


def test_from_s3_to_s3_with_no_secret_kept(s3, command):
    x, truth = blobs(1200, 3)
    frame = pandas.DataFrame(x, columns=list("abc")).assign(customer=[f"c{i}" for i in range(1200)])
    for part in range(2):
        s3.pipe(f"bucket/in/part-{part}.parquet", frame[600 * part :][:600].to_parquet(index=False))

    line = "run s3://bucket/in -o s3://bucket/out.zarr --id customer"
    on_workers = [sys.executable, "-m", "swarmcluster", *line.split(), "--scheduler", "processes"]
    done = subprocess.run([*on_workers, "--workers", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first = open_run("s3://bucket/out.zarr").labels
    assert same_partition(first, truth)
    assert "already holds" in command(line).stderr

    again = command(f"{line} --method bee -k 4 --overwrite --previous s3://bucket/out.zarr")
    assert len(s3.ls("bucket/out.zarr")) == 2  # the root's metadata and one generation
    command("export s3://bucket/out.zarr s3://bucket/out.parquet")
    exported = pandas.read_parquet(io.BytesIO(s3.cat("bucket/out.parquet")))
    np.testing.assert_array_equal(exported.cluster, first)

    for _ in range(2):
        command("export s3://bucket/out.zarr s3://bucket/out.csv")
    np.testing.assert_array_equal(pandas.read_csv("s3://bucket/out.csv").cluster, first)

    logs = (done.stdout + done.stderr + again.output).encode()
    for data in [logs, *s3.cat(s3.find("bucket")).values()]:
        assert SECRET.encode() not in data
        assert KEY.encode() not in data

    assert "not a swarmcluster run" in command("run s3://bucket/in -o s3://bucket/in", 2).stderr
    assert "Cannot write" in command("run s3://bucket/in -o s3://no-bucket/out.zarr", 1).stderr
    assert not s3.exists("no-bucket")
