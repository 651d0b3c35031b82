"""Input at a URL is read from the host, account or archive that the URL names."""

import os
import re
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import fsspec
import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from swarmcluster.flows.job import Job
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.locations import fingerprint

X = np.random.default_rng(0).normal(size=(40, 3)).round(2)
NAMES = ["a.csv", "b.parquet", "c.csv.gz", "d.xlsx", "e"]


@pytest.fixture(autouse=True)
def _served_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    os.makedirs("box/in")
    frame = pd.DataFrame(X, columns=list("xyz"))
    for name in NAMES:
        save = frame.to_csv if "csv" in name else frame.to_parquet
        (frame.to_excel if "xlsx" in name else save)(f"box/in/{name}", index=False)


def assert_reads_all_ways(read, url):
    for name, sources in [("in/a.csv", NAMES[:1]), ("in", NAMES), ("i*/[ab].*", NAMES[:2])]:
        table = read(url.format(name), block_rows=256)
        assert table.sources == sources
        np.testing.assert_array_equal(table.features[0](), np.tile(X, (len(sources), 1)))


def test_files_in_an_archive(read):
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name in NAMES:
            archive.write(f"box/in/{name}", f"in/{name}")
        archive.write("box/in/a.csv", "top.csv")
    assert_reads_all_ways(read, "zip://{}::all.zip")
    assert read("zip://*.csv::all.zip").sources == ["top.csv"]
    assert read("zip://::all.zip").n_rows == 240


class Accounts(DirFileSystem):
    """As Azure's: the account is an argument, and a path starts with the container."""

    protocol = "accounts"

    def __init__(self, account, **_):
        super().__init__(account, LocalFileSystem())

    @classmethod
    def _strip_protocol(cls, url):
        parts = urlsplit(url)
        return f"{parts.username}{parts.path}".rstrip("/") if parts.scheme else url

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"account": os.path.abspath(urlsplit(url).hostname)}


def test_a_container_in_an_account(read):
    fsspec.register_implementation("accounts", Accounts, clobber=True)
    os.renames("box", "north/box")
    assert_reads_all_ways(read, "accounts://box@north/{}")
    os.mkdir("north/box/_delta_log")
    with pytest.raises(InputError, match="accounts://box@north is a Delta table"):
        read("accounts://box@north/in/b.parquet")


def test_ftp_on_another_port(read):
    users = DummyAuthorizer()
    users.add_anonymous(os.path.abspath("box"))
    handler = type("Handler", (FTPHandler,), {"authorizer": users})
    server, done = FTPServer(("127.0.0.1", 0), handler, IOLoop()), threading.Event()

    def serve():
        while not done.is_set():
            server.serve_forever(0.01, blocking=False, handle_exit=False)
        server.close_all()

    (thread := threading.Thread(target=serve)).start()
    try:
        assert_reads_all_ways(read, f"ftp://127.0.0.1:{server.address[1]}/{{}}")
    finally:
        done.set()
        thread.join()


class Plain(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_head(self):
        return self.send_error(403) if "private" in self.path else super().send_head()


class WithRanges(Plain):
    def do_GET(self):
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return super().do_GET()
        data = Path(self.translate_path(self.path)).read_bytes()
        part = data[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        return self.wfile.write(part)


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory="box")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("handler", [Plain, WithRanges])
def test_a_web_server(handler, read):
    with serving(handler) as site:
        for name in NAMES:
            table = read(f"{site}/in/{name}?raw=1")
            assert table.sources == [name]
            np.testing.assert_array_equal(table.features[0](), X)
        before = fingerprint([f"{site}/in/a.csv"])
        os.utime("box/in/a.csv", (1, 1))
        assert fingerprint([f"{site}/in/a.csv"]) != before
        with pytest.raises(InputError, match="There is no file"):
            read(f"{site}/none.csv?raw=1")
        with pytest.raises(InputError, match="403"):
            read(f"{site}/private.csv")


@pytest.mark.parametrize("handler", [Plain, WithRanges])
def test_files_from_a_web_server_that_take_many_reads(handler, read, monkeypatch, tmp_path):
    monkeypatch.setattr("swarmcluster.storage.readers.remote._AHEAD_BYTES", 2**16)
    monkeypatch.setattr("tempfile.tempdir", str(downloads := tmp_path / "downloads"))
    downloads.mkdir()
    x = np.random.default_rng(0).normal(size=(20_000, 3)).round(4)
    frame = pd.DataFrame(x, columns=list("xyz"))
    frame.to_csv("box/a.csv", index=False)
    frame.to_csv("box/a.zip", index=False)
    frame.to_parquet("box/a.parquet", row_group_size=3000)
    np.save("box/a.npy", x)
    with serving(handler) as site:
        for name in ("a.csv", "a.zip", "a.parquet", "a.npy"):
            table = read(f"{site}/{name}", block_rows=2**15)
            np.testing.assert_array_equal(table.features[0](), x)
    assert not os.listdir(downloads)


@pytest.mark.parametrize(
    "url",
    [
        "ftp://ann:hunter2@127.0.0.1/a.csv",
        "ftp://ann:hunter2/x@127.0.0.1/a.csv",
        "ftp://ann:hunter2#x@127.0.0.1/a.csv",
        "https://hunter2@127.0.0.1/a.csv",
        "zip://a.csv::https://ann:hunter2@127.0.0.1/a.zip",
        "https://127.0.0.1/a.csv?sig=hunter2",
    ],
)
def test_a_url_with_a_secret_is_refused_without_showing_it(url):
    with pytest.raises(InputError, match="holds a secret") as refusal:
        Job.of(inputs=url, output="run")
    assert "hunter2" not in str(refusal.value)
