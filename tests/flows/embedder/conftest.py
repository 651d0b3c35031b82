"""A model hub on this machine. Tests that use it are skipped without the extra `test-embed`."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest

from swarmcluster.flows.embedder import loading
from swarmcluster.flows.embedder.libraries import library


class Hub(ThreadingHTTPServer):
    """Serves the model lab/tiny. While `is_silent`, it accepts requests and never answers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}  # by revision
        self.files = {}  # by commit, then by name
        self.requests = []  # the path and the User-Agent of each
        self.is_silent = False
        self.closing = threading.Event()

    def publish(self, folder, *tags):
        """Make a folder the model's latest commit, and return the commit."""
        commit = hashlib.sha1(str(len(self.files)).encode()).hexdigest()
        paths = [path for path in Path(folder).rglob("*") if path.is_file()]
        self.files[commit] = {one.relative_to(folder).as_posix(): one.read_bytes() for one in paths}
        self.commits |= dict.fromkeys(["main", commit, *tags], commit)
        return commit


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.path, self.headers["User-Agent"]))
        if hub.is_silent:
            hub.closing.wait()
            return b""
        try:
            commit, body = self.find()
        except KeyError:
            self.send_error(404)
            return b""
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def find(self):
        """The commit and the content that the path asks for, or a KeyError."""
        hub = self.server
        match self.path.split("/")[1:]:
            case ["api", "models", "lab", "tiny", *rest]:
                commit = hub.commits[rest[-1] if rest else "main"]
                files = [{"rfilename": name} for name in hub.files[commit]]
                listing = {"id": "lab/tiny", "sha": commit, "siblings": files}
                return commit, json.dumps(listing).encode()
            case ["lab", "tiny", "resolve", revision, *file]:
                commit = hub.commits[revision]
                return commit, hub.files[commit]["/".join(file)]
        raise KeyError(self.path)

    def log_message(self, *arguments):
        """Keep quiet."""


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """An empty `Hub`, to which the client turns, with an empty cache and no model loaded."""
    if not (find_spec("sentence_transformers") and find_spec("onnx")):
        pytest.skip('needs PyTorch: pip install -e ".[test-embed]"')
    constants = library("huggingface_hub.constants")
    with Hub() as server:
        server.cache = tmp_path_factory.mktemp("cache")
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(server.cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(library("huggingface_hub.hf_api").api, "endpoint", server.url)
        monkeypatch.setattr(loading, "_latest", {})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
