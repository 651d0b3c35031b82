"""Open a file at a URL through fsspec, with the options that suit its server and its reader."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from typing import IO, Any

import fsspec

from swarmcluster.storage import files, temporary
from swarmcluster.storage.readers import urls

_AHEAD_BYTES = 2**23


@contextmanager
def open_remote(url: str, size: int, *, read_ahead: bool, seeks: bool) -> Iterator[IO[bytes]]:
    """Open a remote file for reading. `size` is 0 if it is not known.

    From a web server that cannot send ranges, the file is streamed or, for a reader that `seeks`,
    downloaded to a temporary folder.
    """
    # An FTP connection carries one transfer at a time. An archive is open while `fs` lasts.
    own = {"skip_instance_cache": True} if url.startswith("ftp://") else {}
    fs, path = fsspec.url_to_fs(url, **own)
    with ExitStack() as stack:
        if not fs.async_impl:
            stream = fs.open(path, "rb")
        elif not urls.is_web(url) or (size and _serves_ranges(fs, path)):
            cache_type = "readahead" if read_ahead else "none"
            stream = fs.open(path, "rb", block_size=_AHEAD_BYTES, cache_type=cache_type)
        elif seeks:
            folder = stack.enter_context(temporary.folder())
            cached = fsspec.filesystem(
                "simplecache", fs=fs, cache_storage=folder, skip_instance_cache=True
            )
            stream = cached.open(path, "rb")
        else:
            # The reads of a download may come up short, which the buffer makes good.
            stream = io.BufferedReader(fs.open(path, "rb", block_size=0))
        yield stack.enter_context(stream)


def zarr_store(url: str) -> Any:
    """What Zarr opens for reading a local or remote store.

    From a URL it would make a file system without a loop, which adlfs fails to close at exit.
    """
    from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
    from zarr.storage import FsspecStore

    if files.is_local(url):
        return url
    fs, path = files.filesystem(url)
    return FsspecStore(AsyncFileSystemWrapper(fs, asynchronous=True), read_only=True, path=path)


def _serves_ranges(fs: Any, path: str) -> bool:
    """Whether a web server answers a request for one byte with that byte, not the whole file."""
    headers = {**fs.kwargs.get("headers", {}), "Range": "bytes=0-0"}
    with fs.open(path, "rb", block_size=0, size=1, headers=headers) as stream:
        return bool(stream.r.status == HTTPStatus.PARTIAL_CONTENT)
