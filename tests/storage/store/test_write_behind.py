import threading

import numpy as np
import pytest

from swarmcluster.storage import files
from swarmcluster.storage.errors import StoreError
from swarmcluster.storage.store.cache import ChunkCache
from swarmcluster.storage.store.workspace import StoreWorkspace
from swarmcluster.storage.write_behind import writing_behind

WORKSPACE = StoreWorkspace("memory://behind")


def test_a_task_goes_on_but_reads_what_it_wrote(monkeypatch):
    gate, put = threading.Event(), files.put
    monkeypatch.setattr(files, "put", lambda *given: gate.wait(60) and put(*given))
    with writing_behind():
        piece = WORKSPACE.write("a", 0, values := np.arange(5))
        values[:] = 0
        assert files.get(piece.chunk_urls()[0]) is None
        threading.Timer(0.05, gate.set).start()
        assert piece[:].tolist() == [0, 1, 2, 3, 4]


def test_a_failed_write_fails_the_task_and_saves_no_checkpoint(monkeypatch):
    def refuse_chunks(url, *parts, put=files.put):
        if "/c." in url:
            raise StoreError("refused")
        put(url, *parts)

    monkeypatch.setattr(files, "put", refuse_chunks)
    with pytest.raises(StoreError), writing_behind():
        WORKSPACE.write("b", 0, np.arange(5))
    with pytest.raises(StoreError), writing_behind():
        WORKSPACE.save("state", [WORKSPACE.write("b", 0, np.arange(5))])
    assert WORKSPACE.load("state") is None


def test_the_cache_keeps_the_latest_chunks_within_its_limit():
    cache = ChunkCache()
    cache.set_limit(4)
    for name in "abac":
        cache.put((name, 1), b"12")
    assert [cache.get((name, 1)) for name in "abc"] == [b"12", None, b"12"]
    assert cache.get(("a", 2)) is None
    cache.put(("large", 1), b"12345")
    cache.set_limit(2)
    assert [cache.get((name, 1)) for name in ("a", "c", "large")] == [None, b"12", None]
