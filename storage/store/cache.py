"""The chunks that this process has read from an object store, or written there, within a budget.

A key names a chunk's content as well as its place, so nothing here can be out of date, and losing
an entry only costs a read.
"""

import threading

from cachetools import LRUCache

_Key = tuple[str, int]


class ChunkCache:
    """A cache of chunks that threads share. It drops the least recently used ones."""

    def __init__(self) -> None:
        """Make a cache that holds nothing until it is given a limit."""
        self._lock = threading.Lock()
        self._chunks: LRUCache[_Key, bytes] = LRUCache(0, getsizeof=len)

    @property
    def is_on(self) -> bool:
        """Whether it may hold anything."""
        return self._chunks.maxsize > 0

    def set_limit(self, n_bytes: int) -> None:
        """Hold no more than this from now on, keeping the most recent chunks that fit."""
        with self._lock:
            old = self._chunks
            self._chunks = LRUCache(max(n_bytes, 0), getsizeof=len)
            while old:
                self._put(*old.popitem())

    def get(self, key: _Key) -> bytes | None:
        """A chunk, or None if it is not held."""
        with self._lock:
            return self._chunks.get(key)

    def put(self, key: _Key, chunk: bytes) -> None:
        """Keep a chunk, unless it alone is past the limit."""
        with self._lock:
            self._put(key, chunk)

    def _put(self, key: _Key, chunk: bytes) -> None:
        """`put`, for a caller that holds the lock."""
        if len(chunk) <= self._chunks.maxsize:
            self._chunks[key] = chunk


CACHE = ChunkCache()


def limit_cache(n_bytes: int) -> None:
    """Limit this process's cache of chunks to so many bytes. A worker can be sent this function."""
    CACHE.set_limit(n_bytes)
