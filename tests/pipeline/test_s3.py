import io
import subprocess
import sys

import numpy as np
import pandas
import pytest
import s3fs
from samples import blobs, same_partition

from swarmcluster import open_run

KEY, SECRET = "dummy-key-id-1234", "dummy-secret-never-stored"


@pytest.fixture
def s3(started, free_port, monkeypatch):
    port = free_port()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    with started(f"moto.server -H 127.0.0.1 -p {port}", port):
        fs = s3fs.S3FileSystem(use_listings_cache=False)
        fs.mkdir("bucket")
        yield fs
    s3fs.S3FileSystem.clear_instance_cache()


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

    logs = (done.stdout + done.stderr + again.output).encode()
    for data in [logs, *s3.cat(s3.find("bucket")).values()]:
        assert SECRET.encode() not in data
        assert KEY.encode() not in data

    assert "not a swarmcluster run" in command("run s3://bucket/in -o s3://bucket/in", 2).stderr
    assert "Cannot write" in command("run s3://bucket/in -o s3://no-bucket/out.zarr", 1).stderr
    assert not s3.exists("no-bucket")
