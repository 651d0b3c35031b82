"""The life of a run on each cloud's emulator. Those of S3 and GCS run only with `-m clouds`."""

import base64
import io
import shutil
import socket
import subprocess
import sys

import fsspec
import pandas as pd
import pytest
from samples import same_partition

from swarmcluster import cluster, open_run
from swarmcluster.storage import files

KEY = base64.b64encode(b"dummy").decode()


def s3(port):
    settings = {"key": "dummy", "secret": "dummy", "endpoint_url": f"http://127.0.0.1:{port}"}
    return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], settings


def gs(port):
    line = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory", "--quiet"]
    settings = {"token": "anon", "project": "test", "endpoint_url": f"http://127.0.0.1:{port}"}
    return [*line, "--host", "127.0.0.1", "--port", port], settings


def abfs(port):
    if not (program := shutil.which("azurite-blob")):
        pytest.skip("Azurite is not installed")
    line = [program, "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    account = f"AccountName=test;AccountKey={KEY};BlobEndpoint=http://127.0.0.1:{port}/test"
    return [*line, "--blobHost", "127.0.0.1", "--blobPort", port], {"connection_string": account}


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@pytest.fixture(params=[abfs, *(pytest.param(one, marks=pytest.mark.clouds) for one in (s3, gs))])
def bucket(request, monkeypatch, wait_for):
    protocol = request.param.__name__
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line, settings = request.param(str(port))
    monkeypatch.setitem(fsspec.config.conf, protocol, settings)
    monkeypatch.setenv("AZURITE_ACCOUNTS", f"test:{KEY}")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")  # the emulator has no gRPC
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: is_listening(port), 60)
            fsspec.filesystem(protocol).mkdir("bucket")
            yield f"{protocol}://bucket"
        finally:
            server.kill()


def test_runs_series_and_exports_are_written_and_replaced(bucket, truth, command):
    with open("data.csv", "rb") as data:
        files.put(f"{bucket}/in/data.csv", data.read())
    files.put(f"{bucket}/run.zarr.txt", b"mine")
    line = f"run {bucket}/in -o {bucket}/run.zarr --method fuzzy"
    command(f"{line} -k 2")
    command(f"{line} -k 4 --overwrite")
    assert len(files.names(f"{bucket}/run.zarr")) == 2  # the root's metadata and one generation

    for name, read in {"out.csv": pd.read_csv, "out.parquet": pd.read_parquet}.items():
        for _ in range(2):
            command(f"export {bucket}/run.zarr {bucket}/{name}")
        assert same_partition(read(io.BytesIO(files.get(f"{bucket}/{name}")))["cluster"], truth)
    files.put(f"{bucket}/out.csv", b"a,b\n1,2\n")
    assert "--overwrite" in command(f"export {bucket}/run.zarr {bucket}/out.csv", code=2).stderr

    for _ in range(2):
        cluster(
            "data.csv", output=f"{bucket}/series", method="fuzzy", k=4, cron="0 2 * * *", keep=1
        )
    assert len(files.names(f"{bucket}/series")) == 2
    assert same_partition(open_run(f"{bucket}/series").labels, truth)
    kept = ["in", "out.csv", "out.parquet", "run.zarr", "run.zarr.txt", "series"]
    assert files.names(bucket) == kept
