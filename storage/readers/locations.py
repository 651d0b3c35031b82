"""From the paths, patterns, folders and URLs that a user names to the files that are read."""

import hashlib
import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

from fsspec.utils import infer_compression

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.annotated import AnnDataZarrReader
from swarmcluster.storage.readers.delimited import DelimitedReader
from swarmcluster.storage.readers.documents import DocumentReader, TextTableReader, are_documents
from swarmcluster.storage.readers.fcs import FcsReader
from swarmcluster.storage.readers.matrices import ZarrReader
from swarmcluster.storage.readers.reader import READERS, InputFile, Reader, read_error
from swarmcluster.storage.wording import listed

_HIDDEN = (".", "_", "~$")  # as in .DS_Store, _SUCCESS and Excel's lock files
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def open_readers(inputs: Sequence[str], options: InputOptions) -> tuple[list[Reader], list[str]]:
    """A reader for each file, and notices about the files passed over."""
    found, notices = find_files(inputs)
    if are_documents(found, options):
        return [DocumentReader(found, options)], notices
    return [file.reader(file, options) for file in found], notices


def find_files(inputs: Sequence[str]) -> tuple[list[InputFile], list[str]]:
    """The files to read, each once and in a fixed order, and notices about those passed over."""
    found: dict[str, InputFile] = {}
    notices: list[str] = []
    for url in map(files.absolute, inputs):
        try:
            for file in _expand(url, notices):
                found.setdefault(file.url, file)
        except InputError:
            raise
        except Exception as error:  # each fsspec back end has exceptions of its own
            raise read_error(f"Cannot read {url}", error) from error
    # Names go back to the nearest folder that holds all files, which is enough to tell them apart.
    shared = "/".join(_shared_start([url.split("/")[:-1] for url in found]))
    named = [replace(file, name=url.removeprefix(shared + "/")) for url, file in found.items()]
    return named if shared else list(found.values()), notices


def fingerprint(inputs: Sequence[str]) -> str:
    """A digest of the files' names, sizes and times of change. No data is read."""
    return _digest([(file.url, file.size, file.stamp) for file in find_files(inputs)[0]])


def is_in_reach(reader: Reader) -> bool:
    """Whether this process finds a reader's file as it was where the reader was made."""
    file = reader.documents[-1] if isinstance(reader, DocumentReader) else reader.file
    try:
        (found,), _ = find_files([file.url])
    except (InputError, ValueError):
        return False
    return (found.size, found.stamp) == (file.size, file.stamp)


def _shared_start(paths: list[list[str]]) -> list[str]:
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    return [names[0] for names in levels]


def _expand(url: str, notices: list[str]) -> Iterator[InputFile]:
    fs, path = files.filesystem(url)
    # A name that exists is no pattern, though it may hold brackets.
    if _exists(fs, path):
        paths, root = [path], None
    elif any(mark in path for mark in "*?["):
        root = posixpath.dirname(path[: min(path.find(m) for m in "*?[" if m in path)])
        paths = sorted(p for p in fs.glob(path) if p != root and _is_shown(p[len(root) + 1 :]))
        if not paths:
            raise InputError(f"No file matches {url}.")
    else:
        raise InputError(f"There is no file or folder {url}.")
    for one in paths:
        location = one if files.is_local(url) else fs.unstrip_protocol(one)
        info = _info(fs, one)
        if info["type"] == "directory":
            yield from _folder(fs, one, location, root or one, notices)
        elif info["type"] != "file":
            raise InputError(f"{location} is a pipe or a device. Save its content to a file first.")
        else:
            yield _file(location, info, one, root)


def _folder(fs: Any, path: str, url: str, root: str, notices: list[str]) -> Iterator[InputFile]:
    held = {name[len(path) + 1 :]: info for name, info in fs.find(path, detail=True).items()}
    if any(mark in held for mark in ZarrReader.marks):
        stamp = _digest([(name, info["size"], _stamp(info)) for name, info in sorted(held.items())])
        reader = AnnDataZarrReader if AnnDataZarrReader.recognises(held) else ZarrReader
        yield InputFile(url, url, reader, sum(info["size"] for info in held.values()), stamp)
        return
    if any(
        name.startswith(("_delta_log/", ".hoodie/")) or ".metadata.json" in name for name in held
    ):
        raise InputError(
            f"{url} is a Delta, Iceberg or Hudi table, whose files also hold deleted rows. "
            "Export its current version as Parquet."
        )
    # A run that is kept beside its input is no part of it.
    stores = {posixpath.dirname(n) + "/" for n in held if posixpath.basename(n) in ZarrReader.marks}
    outermost = tuple(s for s in stores if posixpath.dirname(s[:-1]) + "/" not in stores)
    shown = sorted(name for name in held if _is_shown(name) and not name.startswith(outermost))
    chosen = _data_files(shown)
    if not chosen:
        raise InputError(f"{url} holds no data files. {_known_formats()}")
    if passed := sorted(set(shown) - set(chosen)):
        notices.append(f"{url}: passed over {listed(passed, 3)}.")
    for name in chosen:
        info = _info(fs, f"{path}/{name}") if held[name].get("islink") else held[name]
        yield _file(f"{url}/{name}", info, f"{path}/{name}", root)


def _data_files(names: list[str]) -> list[str]:
    """The names to read: the .txt files if they outnumber the tables by two, or else the tables.

    Tables beside FCS files describe the panel or the donors.
    """
    if recordings := [name for name in names if READERS.get(_suffix(name)) is FcsReader]:
        return recordings
    texts = [name for name in names if READERS.get(_suffix(name)) is TextTableReader]
    others = [name for name in names if READERS.get(_suffix(name)) not in (TextTableReader, None)]
    tables = [name for name in others if not name.lower().endswith(".json")] or others
    return texts if len(texts) > len(tables) + 1 or not tables else tables


def _file(url: str, info: Any, path: str, root: str | None) -> InputFile:
    folders = path.removeprefix(root or "").split("/")[:-1]
    pairs = [folder.partition("=") for folder in folders if "=" in folder[1:]]
    partition = {unquote(k): None if v == _HIVE_NULL else unquote(v) for k, _, v in pairs}
    return InputFile(url, url, _reader_of(url), info["size"] or 0, _stamp(info), partition)


def _exists(fs: Any, path: str) -> bool:
    """Unlike `fs.exists`, this does not take a refusal or a broken connection for absence."""
    try:
        return bool(fs.info(path))
    except (FileNotFoundError, NotADirectoryError):
        return False


def _info(fs: Any, path: str) -> Any:
    info = fs.info(path)
    return fs.info(os.path.realpath(path)) if info.get("islink") else info


def _suffix(path: str) -> str:
    """The suffix that names the format, which comes before any that names a compression."""
    stem, suffix = posixpath.splitext(path.lower())
    return posixpath.splitext(stem)[1] if infer_compression(path) else suffix


def _reader_of(url: str) -> type[Reader]:
    """A file is taken as CSV unless its name says that it is something else."""
    if _suffix(url) in READERS:
        return READERS[_suffix(url)]
    if not _suffix(url) or infer_compression(url):
        return DelimitedReader
    raise InputError(f"The format of {url} is not known from its name. {_known_formats()}")


def _known_formats() -> str:
    usual = sorted({reader.suffixes[0] for reader in READERS.values()})
    return f"These are read: {', '.join(usual)} and Zarr stores."


def _is_shown(relative: str) -> bool:
    return not any(part.startswith(_HIDDEN) and "=" not in part for part in relative.split("/"))


def _stamp(info: dict[str, Any]) -> str:
    # "created" is a local file's time of last change, which copying with `cp -p` does not keep.
    keys = ("mtime", "created", "ETag", "etag", "LastModified", "last_modified", "generation")
    return " ".join(str(info[key]) for key in keys if key in info)


def _digest(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
