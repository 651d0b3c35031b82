"""From the paths, patterns, folders and URLs that a user names to the files that are read."""

import errno
import os
import posixpath
import re
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress, takewhile
from typing import Any
from urllib.parse import unquote

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import delta, delta_log, stamps, urls
from swarmcluster.storage.readers.annotated import AnnDataZarrReader
from swarmcluster.storage.readers.delimited import DelimitedReader
from swarmcluster.storage.readers.documents import DocumentReader, TextTableReader, are_documents
from swarmcluster.storage.readers.fcs import FcsReader
from swarmcluster.storage.readers.json_lines import JsonReader
from swarmcluster.storage.readers.lakes import check_not_in_lake
from swarmcluster.storage.readers.matrices import ZarrReader
from swarmcluster.storage.readers.parquet import MAGIC, ParquetReader
from swarmcluster.storage.readers.reader import (
    READERS,
    AnyReader,
    InputFile,
    evenly_spaced,
    open_raw,
    read_error,
)
from swarmcluster.storage.wording import listed

_HIDDEN = (".", "_", "~$")  # as in .DS_Store, _SUCCESS and Excel's lock files
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# As Hive, Athena, Spark and pandas's manual name Parquet files.
_MAY_BE_PARQUET = re.compile(r"[^.]*|.*\.c\d+|.*\.parquet\.\w+|.*\.snappy")
_SAMPLED_FILES = 32


def open_readers(
    inputs: Sequence[str], options: InputOptions, text: str | None = None
) -> tuple[list[AnyReader], list[str]]:
    """A reader for each file, and notices about the files passed over.

    `text` is the column of documents that a stored run needs.
    """
    found, notices = find_files(inputs)
    if options.join:  # a sample sheet often lies among the files that it describes
        found = [file for file in found if not files.is_same(file.url, options.join)] or found
        notices = [
            one for one in notices if not one.endswith(f"over {urls.name_of(options.join)}.")
        ]
    check_not_in_lake([file.url for file in found if file.reader in (ParquetReader, JsonReader)])
    if are_documents(found, options, text):
        return [DocumentReader(found, options)], notices
    return [file.reader(file, options) for file in found], notices


def find_files(inputs: Sequence[str]) -> tuple[list[InputFile], list[str]]:
    """The files to read, each once and in a fixed order, and notices about those passed over."""
    found: dict[str, InputFile] = {}
    notices: list[str] = []
    for url in map(files.absolute, inputs):
        with _explained(url):
            table = delta_log.snapshot_at(url)
            for file in delta.files_of(table) if table else _expand(url, notices):
                if found.setdefault(file.url, file).version != file.version:
                    raise InputError(f"{url} names a table twice. Name one version of it.")
    # Names go back to the nearest folder that holds all files, which is enough to tell them apart.
    own = {file.name: urls.own_part(file.name) for file in found.values()}
    shared = "/".join(_shared_start([url.split("/")[:-1] for url in own.values()]))
    if not shared or len(set(own.values())) < len(own):
        return list(found.values()), notices
    names = {name: url.removeprefix(shared + "/") for name, url in own.items()}
    return [replace(file, name=names[file.name]) for file in found.values()], notices


def pinned(inputs: Sequence[str]) -> list[str]:
    """The inputs, with each Delta table at the version that it has now."""
    found = []
    for url in inputs:
        with _explained(url):
            found.append(delta_log.pinned(url))
    return found


def fingerprint(inputs: Sequence[str]) -> str:
    """A hash of the files' names, sizes and times of change, and a little of what is in them."""
    found = find_files(inputs)[0]
    facts: list[Any] = [(file.url, file.size, file.stamp) for file in found]
    local = [file.url for file in found if files.is_local(file.url)]
    facts += map(stamps.hash_of_samples, evenly_spaced(local, _SAMPLED_FILES))
    return stamps.hash_of(facts)


def is_in_reach(reader: AnyReader) -> bool:
    """Whether this process finds a reader's file as it was where the reader was made."""
    if reader.is_in_run:
        return True
    file = reader.documents[-1] if isinstance(reader, DocumentReader) else reader.file
    try:
        with _explained(file.url):
            (found,) = _expand(file.url, [])
    except (InputError, ValueError):
        return False
    is_fixed = file.version is not None  # a table's files never change
    return found.size == file.size and (is_fixed or found.stamp == file.stamp)


@contextmanager
def _explained(url: str) -> Iterator[None]:
    """Put whatever a file system raises about an input in the user's words."""
    try:
        yield
    except (InputError, StoreError):
        raise
    except Exception as error:  # each fsspec back end has exceptions of its own
        raise read_error(f"Cannot read {url}", error) from error


def _shared_start(paths: list[list[str]]) -> list[str]:
    """The folder names with which all paths start."""
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    return [names[0] for names in levels]


def _expand(url: str, notices: list[str]) -> Iterator[InputFile]:
    """Yield the files that one path, folder, pattern or URL names."""
    fs, path = files.filesystem(url)
    # A name that exists is no pattern, though it may hold brackets.
    if _exists(fs, path):
        located = {path: url}
        root = None
    elif (mark := re.search(r"[*?[]", path)) and not urls.is_web(url):
        root = path[: path.rfind("/", 0, mark.start()) + 1]
        folder = urls.without(url, path.removeprefix(root))
        matches = {one: one.removeprefix(root) for one in sorted(fs.glob(path))}
        located = {
            one: urls.inside(folder, name)
            for one, name in matches.items()
            if f"{one}/" != root and name and _is_shown(name)
        }
        if not located:
            raise InputError(f"No file matches {url}.")
    else:
        raise InputError(f"There is no file or folder {url}.")
    for one, location in located.items():
        info = _info(fs, one)
        if info["type"] == "directory":
            yield from _folder(fs, one, location, one if root is None else root, notices)
        elif info["type"] != "file":
            raise InputError(f"{location} is a pipe or a device. Save its content to a file first.")
        else:
            reader = _reader_of(location, info["size"] or 0)
            yield _file(location, reader, info, one.removeprefix(root or ""))


def _folder(fs: Any, path: str, url: str, root: str, notices: list[str]) -> Iterator[InputFile]:
    """Yield a folder's data files at any depth, or the folder itself if it is a Zarr store."""
    start = f"{path.rstrip('/')}/" if path else ""  # the top of an archive has no name
    held = {name.removeprefix(start): info for name, info in fs.find(path, detail=True).items()}
    if any(mark in held for mark in ZarrReader.marks):
        facts = [(name, info["size"], stamps.stamp(info)) for name, info in sorted(held.items())]
        store = AnnDataZarrReader if AnnDataZarrReader.recognises(held) else ZarrReader
        size = sum(info["size"] for info in held.values())
        yield InputFile(url, url, store, size, stamps.hash_of(facts))
        return
    # A run that is kept beside its input is no part of it.
    stores = {posixpath.dirname(n) + "/" for n in held if posixpath.basename(n) in ZarrReader.marks}
    outermost = tuple(s for s in stores if posixpath.dirname(s[:-1]) + "/" not in stores)
    shown = sorted(name for name in held if _is_shown(name) and not name.startswith(outermost))
    readers = {name: READERS.get(_suffix(name)) for name in shown}
    unknown = [n for n in shown if not readers[n] and _MAY_BE_PARQUET.fullmatch(urls.name_of(n))]
    are_parquet = files.each(
        url, lambda name: _is_parquet(urls.inside(url, name), held[name]["size"]), unknown
    )
    readers |= dict.fromkeys(compress(unknown, are_parquet), ParquetReader)
    chosen = _data_files({name: reader for name, reader in readers.items() if reader})
    if not chosen:
        raise InputError(f"{url} holds no data files. {_known_formats()}")
    if passed := sorted(set(shown) - set(chosen)):
        notices.append(f"{url}: passed over {listed(passed, 3)}.")
    for name, reader in chosen.items():
        info = _info(fs, start + name) if held[name].get("islink") else held[name]
        yield _file(urls.inside(url, name), reader, info, (start + name).removeprefix(root))


def _data_files(readers: dict[str, type[AnyReader]]) -> dict[str, type[AnyReader]]:
    """The files of a folder that are data: FCS files, or else the tables or the .txt files.

    The .txt files are taken if they outnumber the tables by two. Tables beside FCS files only
    describe the panel or the donors.
    """
    if recordings := {name: one for name, one in readers.items() if one is FcsReader}:
        return {**recordings}
    texts = {name: one for name, one in readers.items() if one is TextTableReader}
    others = {name: one for name, one in readers.items() if name not in texts}
    tables = {n: one for n, one in others.items() if not n.lower().endswith(".json")} or others
    return {**texts} if len(texts) > len(tables) + 1 or not tables else tables


def _file(url: str, reader: type[AnyReader], info: Any, path: str) -> InputFile:
    """Describe one file. The key=value folders in `path` become its partition."""
    pairs = [folder.partition("=") for folder in path.split("/")[:-1] if "=" in folder[1:]]
    partition = {unquote(k): None if v == _HIVE_NULL else unquote(v) for k, _, v in pairs}
    return InputFile(url, url, reader, info["size"] or 0, stamps.stamp(info), partition)


def _exists(fs: Any, path: str) -> bool:
    """Whether a path exists. Unlike `fs.exists`, it raises a refusal or a broken connection."""
    try:
        return not path or bool(fs.info(path))
    except (FileNotFoundError, NotADirectoryError) as error:
        # fsspec raises this whatever has gone wrong with a web server.
        if urls.is_web(path) and error.__cause__ and getattr(error.__cause__, "status", 0) != 404:
            raise OSError(str(error.__cause__)) from error
        return False
    except OSError as error:
        if error.errno != errno.EINVAL:  # Windows allows no * or ? in a name
            raise
        return False


def _info(fs: Any, path: str) -> Any:
    """A file's size, type and times, with a symbolic link followed."""
    info = fs.info(path)
    return fs.info(os.path.realpath(path)) if info.get("islink") else info


def _suffix(url: str) -> str:
    """The suffix that names the format, which comes before any that names a compression."""
    stem, suffix = posixpath.splitext(urls.name_of(url).lower())
    return posixpath.splitext(stem)[1] if urls.compression(url) else suffix


def _reader_of(url: str, size: int) -> type[AnyReader]:
    """The reader for a file, by its suffix or its first bytes. One with no suffix is CSV."""
    if _suffix(url) in READERS:
        return READERS[_suffix(url)]
    if _is_parquet(url, size):
        return ParquetReader
    if not _suffix(url) or urls.compression(url):
        return DelimitedReader
    raise InputError(f"The format of {url} is not known from its name. {_known_formats()}")


def _is_parquet(url: str, size: int) -> bool:
    """Whether a file starts with Parquet's magic letters and then a byte that is not text.

    A CSV heading could start with the same letters.
    """
    if not size and not urls.is_web(url):  # as a pipe, or an object store's mark for a folder
        return False
    with open_raw(url, size, read_ahead=False, seeks=False) as stream:
        start = stream.read(len(MAGIC) + 1)
    return start[:-1] == MAGIC and start[-1:] not in string.printable.encode()


def _known_formats() -> str:
    """A sentence that lists the formats that can be read."""
    usual = sorted({reader.suffixes[0] for reader in READERS.values()})
    return f"These are read: {', '.join(usual)} and Zarr stores."


def _is_shown(relative: str) -> bool:
    """Whether no part of a relative path is hidden, as `.git` and `_SUCCESS` are."""
    return not any(part.startswith(_HIDDEN) and "=" not in part for part in relative.split("/"))
