"""Open a file at a URL, in the way that suits its server and its reader."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from typing import IO, Any

import fsspec

from swarmcluster.storage import files
from swarmcluster.storage.readers import urls

_REQUEST_BYTES = 2**22  # one connection to an object store is far slower than several
_AHEAD_BYTES = 2**23


@contextmanager
def open_remote(url: str, size: int, *, read_ahead: bool, seeks: bool) -> Iterator[IO[bytes]]:
    """The file's bytes. `size` is 0 if it is not known."""
    # An FTP connection carries one transfer at a time. An archive is open while `fs` lasts.
    own = {"skip_instance_cache": True} if url.startswith("ftp://") else {}
    fs, path = fsspec.url_to_fs(url, **own)
    with ExitStack() as stack:
        stream: Any
        if urls.is_web(url) and not (size and _serves_ranges(fs, path)):
            stream = io.BufferedReader(_Stream(fs.open(path, "rb", block_size=0)))
            if seeks:
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stack.enter_context(stream), copy)
                (stream := copy).seek(0)
        elif fs.async_impl and size and not read_ahead:
            stream = RangeFile(url, size)
        else:
            stream = fs.open(path, "rb", **{"block_size": _AHEAD_BYTES} if fs.async_impl else {})
        yield stack.enter_context(stream)


def _serves_ranges(fs: Any, path: str) -> bool:
    """A server that does not sends the whole file in place of any part."""
    headers = {**fs.kwargs.get("headers", {}), "Range": "bytes=0-0"}
    with fs.open(path, "rb", block_size=0, size=1, headers=headers) as stream:
        return bool(stream.r.status == HTTPStatus.PARTIAL_CONTENT)


class _Stream(io.RawIOBase):
    """A download, whose reads may come up short, for a buffer to read from."""

    def __init__(self, download: Any) -> None:
        self._download, self._has_ended = download, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b"" if self._has_ended else self._download.read(len(buffer))
        self._has_ended = not data  # aiohttp logs a warning for reads past the end
        buffer[: len(data)] = data
        return len(data)

    def tell(self) -> int:
        return int(self._download.tell())

    def close(self) -> None:
        self._download.close()
        super().close()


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
