"""Write a file for the user. It takes the place of any other only once it is whole."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, cast

from swarmcluster.storage import files, temporary
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.permissions import Permissions, permissions_of


@contextmanager
def present(url: str) -> Iterator[IO[bytes] | None]:
    """Open the file that would be replaced; None if there is none, or it is empty."""
    with files.explained("read", url):
        if not files.is_local(url):
            fs, path = files.filesystem(url)
            size = fs.size(path) if fs.isfile(path) else 0
        elif os.path.exists(url) and not os.path.isfile(url):
            raise InputError(f"Cannot write {url}: it is a folder, a pipe or a device.")
        else:
            size = os.path.getsize(url) if os.path.exists(url) else 0
        if not size:
            yield None
            return
        with _open(url, "rb") as stream:
            # fsspec's own files lack some of what files can do, such as `readline(size)`.
            yield io.BufferedReader(cast(io.RawIOBase, stream))


@contextmanager
def replacing(url: str, permissions: Permissions) -> Iterator[IO[bytes]]:
    """A stream whose content takes the place of `url` only if nothing goes wrong."""
    with _draft_of(url, permissions) as draft, _open(draft, "wb") as stream:
        yield stream


@contextmanager
def replacing_file(url: str, permissions: Permissions) -> Iterator[str]:
    """Yield the local path of an empty file, whose content replaces `url` if nothing goes wrong."""
    if files.is_local(url):
        with _draft_of(url, permissions) as draft:
            yield draft
        return
    with (
        temporary.folder() as folder,
        replacing(url, permissions) as out,
    ):
        yield (path := f"{folder}/draft")
        with open(path, "rb") as written:
            shutil.copyfileobj(written, out)


def _open(url: str, mode: str) -> IO[bytes]:
    """Open a local or remote file. For writing, a remote one's folder is made."""
    if files.is_local(url):
        return open(url, mode)
    fs, path = files.filesystem(url)
    if "w" in mode and not fs.async_impl:  # object stores have no folders to make
        fs.makedirs(path.rpartition("/")[0] or "/", exist_ok=True)
    return fs.open(path, mode)  # type: ignore[no-any-return]


@contextmanager
def _draft_of(url: str, permissions: Permissions) -> Iterator[str]:
    """Yield the URL of a draft that replaces `url` at the end, or is removed after an error."""
    with files.explained("write", url):
        target = files.resolved(url) if files.is_local(url) else url
        folder, _, name = target.rpartition("/")
        draft = f"{folder}/.{name}.{secrets.token_hex(4)}{files.UNFINISHED}"
        try:
            if files.is_local(url):
                os.makedirs(f"{folder}/", exist_ok=True)
                mode = os.stat(target).st_mode | 0o600 if os.path.exists(target) else None
                (permissions & permissions_of([target], target)).make_file(draft, mode)
            yield draft
            files.move(draft, target)
        except BaseException:
            with suppress(StoreError):
                files.remove(draft)
            raise
