"""The chunks that this process has read from an object store, or written there, within a budget.

A key names a chunk's content as well as its place, so nothing here can be out of date, and losing
an entry only costs a read.
"""

import threading
from collections import OrderedDict

_Key = tuple[str, int]


class ChunkCache:
    """When it is full, the chunk that was used longest ago goes."""

    def __init__(self) -> None:
        self._lock, self._limit, self._size = threading.Lock(), 0, 0
        self._chunks: OrderedDict[_Key, bytes] = OrderedDict()

    @property
    def is_on(self) -> bool:
        return self._limit > 0

    def set_limit(self, n_bytes: int) -> None:
        """Hold no more than this from now on. It is 0 until a job sets it."""
        with self._lock:
            self._limit = max(n_bytes, 0)
            self._trim()

    def get(self, key: _Key) -> bytes | None:
        with self._lock:
            if key in self._chunks:
                self._chunks.move_to_end(key)
            return self._chunks.get(key)

    def put(self, key: _Key, chunk: bytes) -> None:
        with self._lock:
            self._size += len(chunk) - len(self._chunks.pop(key, b""))
            self._chunks[key] = chunk
            self._trim()

    def _trim(self) -> None:
        while self._size > self._limit:
            self._size -= len(self._chunks.popitem(last=False)[1])


CACHE = ChunkCache()


def limit_cache(n_bytes: int) -> None:
    """Set this process's budget. A worker can be sent this function."""
    CACHE.set_limit(n_bytes)
