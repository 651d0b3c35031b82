"""What tells that a file has changed, without reading all of it."""

import hashlib
import os
from contextlib import suppress
from typing import Any

# Each file system has its own words.
_TIMES = ("mtime", "LastModified", "last_modified", "Last-Modified", "modify", "modificationTime")
_TAGS = ("ETag", "etag", "generation", "CRC")
_PIECES = 16
_PIECE_BYTES = 2**16


def stamp(info: dict[str, Any]) -> str:
    """A file's times of change and tags, as text that changes when its content does.

    A local file's "created" is no evidence, since it moves with its owner and its mode too.
    """
    keys = [key for key in (*_TIMES, *_TAGS) if key in info] or ["created"]
    return " ".join(str(info.get(key, "")) for key in keys)


def hash_of_samples(path: str) -> str:
    """A hash of a megabyte from all over a local file.

    It shows a change that keeps the file's time, as archives and copies can.
    """
    found = hashlib.sha256()
    with suppress(OSError), open(path, "rb") as file:  # reading it will tell what is wrong
        last = max(os.path.getsize(path) - _PIECE_BYTES, 0)
        for start in sorted({last * i // (_PIECES - 1) for i in range(_PIECES)}):
            file.seek(start)
            found.update(file.read(_PIECE_BYTES))
    return found.hexdigest()


def hash_of(value: Any) -> str:
    """A hash of plain values."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()
