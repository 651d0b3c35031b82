"""A remote file for readers that know which bytes they need."""

import io
from typing import Any

from swarmcluster.storage import files

_REQUEST_BYTES = 2**22  # one connection to an object store is far slower than several


class RangeFile(io.RawIOBase):
    """It fetches just what is read, and a long range in several requests at once."""

    def __init__(self, url: str, size: int) -> None:
        self._url, self._size, self._at = url, size, 0
        self._fs, self._path = files.filesystem(url)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._at + size, self._size)

        def fetch(start: int) -> Any:
            return self._fs.cat_file(self._path, start=start, end=min(start + _REQUEST_BYTES, end))

        data = b"".join(files.each(self._url, fetch, range(self._at, end, _REQUEST_BYTES)))
        self._at += len(data)
        return data
