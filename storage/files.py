"""Whole files on a disk or at an fsspec URL, with failures put in the user's words.

A location is always a string, so each process takes its credentials from its own environment.
Its parts are separated by `/`, on Windows too, so that paths and URLs are taken apart alike.
"""

import errno
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

from swarmcluster.storage.errors import DamageError, InputError, StoreError

A = TypeVar("A")
T = TypeVar("T")

UNFINISHED = ".partial"
"""How the name of a file ends while it is being written."""

_PARALLEL_REQUESTS = 8
_CONNECTIONS = 64  # of a process, whose tasks read and write at once; botocore allows 10
_DELETED_AT_ONCE = 1000  # S3's limit


def is_local(url: str) -> bool:
    """Whether a location that `absolute` returned is a path."""
    return "://" not in url


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a location that means the same in every process."""
    url = os.fspath(location)
    if url.startswith("file://"):
        url = filesystem(url)[1]
    if not is_local(url):
        return url.rstrip("/")
    return Path(os.path.abspath(os.path.expanduser(url))).as_posix()


def resolved(path: str) -> str:
    """An absolute path with its links followed."""
    return Path(os.path.realpath(path)).as_posix()


def missing_folders(path: str) -> list[str]:
    """An absolute path and the folders above it, the deepest first, as far as they do not exist."""
    above = (one.as_posix() for one in (Path(path), *Path(path).parents))
    return list(takewhile(lambda one: not os.path.lexists(one), above))


def nearest_existing(path: str) -> str:
    """An absolute path, or else the nearest folder above it that exists, or else its drive."""
    missing = missing_folders(path)
    return Path(missing[-1]).parent.as_posix() if missing else path


def is_same(a: str, b: str) -> bool:
    """Whether two absolute locations are one, also through a link or in another letter case."""
    return a == b or (os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b))


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system and the path within it.

    Its listings are not cached, since other processes write here too.
    """
    import fsspec

    try:
        fs, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:  # no such protocol, or its package is not installed
        raise InputError(f"Cannot open {url}: {error}") from error
    if _is_s3(fs):
        fs.config_kwargs.setdefault("max_pool_connections", _CONNECTIONS)
    fs.invalidate_cache()
    return fs, path


@contextmanager
def explained(verb: str, url: str) -> Iterator[None]:
    """Turn whatever a file system raises into a StoreError."""
    try:
        yield
    except (InputError, StoreError):
        raise
    except Exception as error:  # each fsspec back end has exceptions of its own
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise StoreError(
                f"The disk is full, so {url} cannot be written. Earlier runs are whole. "
                "Free some space and run the same command again to continue."
            ) from error
        # Azure's first line is followed by its whole reply.
        cause = str(getattr(error, "strerror", None) or error).strip().partition("\n")[0]
        raise StoreError(f"Cannot {verb} {url}: {cause}") from error


def put(url: str, *parts: Any) -> None:
    """Write buffers as one file, which readers see wholly or not at all.

    On a disk, it is no more readable than its folder.
    """
    with explained("write", url):
        if not is_local(url):
            fs, path = filesystem(url)
            if not fs.async_impl:  # object stores have no folders to make
                fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            # botocore would send bytes as a stream, after a round trip to ask whether it may.
            fs.pipe_file(path, (bytearray() if _is_s3(fs) else b"").join(parts))
            return
        mode = _folder_mode(os.path.dirname(url)) & 0o666
        draft = f"{url}.{secrets.token_hex(4)}{UNFINISHED}"
        try:
            with open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
                file.writelines(parts)
            os.replace(draft, url)
        except BaseException:
            with suppress(OSError):
                os.remove(draft)
            raise


def _folder_mode(folder: str) -> int:
    """A folder's permissions. If it is missing, it is made like the one above it."""
    mode = os.stat(nearest_existing(folder)).st_mode & 0o777
    for missing in reversed(missing_folders(folder)):
        with suppress(FileExistsError):
            os.mkdir(missing, mode)
    return mode


def check_writable(url: str) -> None:
    """Raise StoreError if a local folder cannot be made or written to. Nothing is left behind."""
    if is_local(url):
        with explained("write", url):
            tempfile.TemporaryFile(dir=nearest_existing(url)).close()


def get(url: str) -> bytes | None:
    """A file's bytes, or None if there is no such file."""
    with explained("read", url), suppress(FileNotFoundError, NotADirectoryError):
        if is_local(url):
            with open(url, "rb", buffering=0) as file:
                return file.read()
        fs, path = filesystem(url)
        return bytes(fs.cat_file(path, start=0))  # with no range, s3fs asks for the size first
    return None


def each(url: str, request: Callable[[A], T], items: Sequence[A]) -> Iterator[T]:
    """`map`, for requests to the file system of `url`. An object store gets several at once."""
    if len(items) < 2 or is_local(url):
        return map(request, items)
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        return pool.map(request, items)


def to_json(value: Any) -> str:
    """Strict JSON: NumPy's values become Python's, and NaN and infinity become null."""
    loose = json.dumps(value, default=lambda other: other.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None))


def put_json(url: str, value: Any) -> None:
    """Write a value as strict JSON."""
    put(url, to_json(value).encode())


def get_json(url: str) -> Any:
    """A JSON file's value, or None if there is no such file."""
    data = get(url)
    try:
        return None if data is None else json.loads(data)
    except ValueError as error:
        raise DamageError(url, "damaged: it is not JSON") from error


def names(url: str) -> list[str]:
    """What a folder holds, in order; nothing if it is not there."""
    with explained("list", url), suppress(FileNotFoundError, NotADirectoryError):
        if is_local(url):
            return sorted(os.listdir(url))
        fs, path = filesystem(url)
        inside = (name.rstrip("/") for name in fs.ls(path, detail=False))
        return sorted(name.rpartition("/")[2] for name in inside if name != path)
    return []


def remove(url: str) -> None:
    """Delete a file, or a folder with all that it holds, if it is there."""
    with explained("delete", url), suppress(FileNotFoundError):
        if not is_local(url):
            fs, path = filesystem(url)
            _delete(fs, _found(fs, path), url)
            if not fs.async_impl and fs.isdir(path):  # object stores have no folders to remove
                for folder in sorted({path, *fs.find(path, withdirs=True)}, reverse=True):
                    fs.rmdir(folder)
        elif os.path.isdir(url) and not os.path.islink(url):
            shutil.rmtree(url)
        else:
            os.remove(url)


def remove_each(url: str, inside: Collection[str]) -> None:
    """`remove` for several names within a folder; on S3, in one listing and few requests."""
    if is_local(url) or not _is_s3(filesystem(url)[0]):
        for name in inside:
            remove(f"{url}/{name}")
        return
    with explained("delete", url):
        (fs, path) = filesystem(url)
        folders = tuple(f"{name}/" for name in inside)
        _delete(
            fs,
            [one for one in _found(fs, path) if f"{one[len(path) + 1 :]}/".startswith(folders)],
            url,
        )


def move(source: str, target: str) -> None:
    """Put a whole file in the place of another on the same file system."""
    with explained("write", target):
        if is_local(source):
            _sync(source)
            os.replace(source, target)
            return
        from fsspec import AbstractFileSystem

        (fs, old) = filesystem(source)
        (_, new) = filesystem(target)
        # fsspec's own `mv` takes brackets for a pattern. SFTP and the like have a true rename.
        if fs.async_impl or type(fs).mv is AbstractFileSystem.mv:
            fs.cp_file(old, new)
            _delete(fs, [old], source)
        else:
            fs.mv(old, new)


def _is_s3(fs: Any) -> bool:
    """Whether a file system is s3fs."""
    return hasattr(fs, "call_s3")


def _found(fs: Any, path: str) -> list[str]:
    """The files at or under a path."""
    folder, _, name = path.rpartition("/")
    # With a prefix, s3fs does not take an empty listing as a reason for two more requests.
    found = fs.find(folder, prefix=name) if _is_s3(fs) and folder else fs.find(path)
    return [one for one in found if f"{one}/".startswith(f"{path}/")]


def _delete(fs: Any, paths: list[str], url: str) -> None:
    """Delete files by their exact paths, and raise if any is refused.

    fsspec's `rm` takes brackets for a pattern, even in a list, and s3fs's ignores refusals.
    """
    if not _is_s3(fs):
        list(each(url, fs.rm_file, paths))
        return
    for start in range(0, len(paths), _DELETED_AT_ONCE):
        keys = [{"Key": path.partition("/")[2]} for path in paths[start:][:_DELETED_AT_ONCE]]
        bucket = paths[0].partition("/")[0]
        wanted = {"Objects": keys, "Quiet": True}
        for refusal in fs.call_s3("delete_objects", Bucket=bucket, Delete=wanted).get("Errors", []):
            raise PermissionError(f"{refusal.get('Message') or refusal['Code']} ({refusal['Key']})")


def files_under(url: str) -> list[str]:
    """The files in a folder at any depth, as paths relative to it."""
    with explained("list", url):
        fs, path = filesystem(url)
        return [found[len(path) + 1 :] for found in _found(fs, path)]


def size(url: str) -> int:
    """The bytes in a folder at any depth."""
    with explained("list", url):
        fs, path = filesystem(url)
        return sum(entry["size"] for entry in fs.find(path, detail=True).values())


def copy(source: str, target: str) -> None:
    """Copy a folder, perhaps to another file system, holding only a few files at a time."""

    def copy_file(name: str) -> None:
        """Copy one file, named by its path within the folder."""
        if (data := get(f"{source}/{name}")) is None:
            raise DamageError(f"{source}/{name}")
        put(f"{target}/{name}", data)

    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        list(pool.map(copy_file, files_under(source)))


def flush(url: str, only: Sequence[str] | None = None) -> None:
    """Sync a local folder and all that it holds, or `only` some names, against a power cut."""
    if is_local(url):
        with explained("write", url):
            held = os.walk(url) if only is None else [(url, [], list(only))]
            for folder, _, inside in held:
                for name in [*inside, ""]:
                    _sync(os.path.join(folder, name))


def _sync(path: str) -> None:
    """Make the system write a file or a folder's entries to the disk."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
