"""Pin a model to exact files, in a folder or at a commit on the hub, and find those again."""

import hashlib
import os
from functools import partial
from pathlib import Path
from typing import TypedDict

from swarmcluster.flows.embedder import hub
from swarmcluster.flows.embedder.libraries import cause_of
from swarmcluster.flows.embedder.selection import select_files
from swarmcluster.storage.errors import InputError


class Source(TypedDict):
    """Which files a model consists of, and where they come from."""

    name: str  # on the hub, or the absolute path of a folder
    revision: str  # the hub's commit, or a hash of the folder's `files`
    files: list[str]  # all that the vectors depend on


def find_source(given: str) -> Source:
    """The folder of that name as it is now, or else the hub's model NAME or NAME@REVISION."""
    try:
        if (folder := folder_named(given)) is None:
            return _source_on_hub(given)
        files = select_files(folder, _files_in(Path(folder)), Path(folder).joinpath)
        return Source(name=folder, revision=_hash_of(Path(folder), files), files=files)
    except InputError:
        raise
    except Exception as error:  # of a damaged file, the disk or the hub's HTTP library
        raise InputError(f"Cannot read the model {given}: {cause_of(error)}") from None


def folder_named(given: str) -> str | None:
    """The absolute path of the folder that `--embed` names, or None if it names none."""
    path = os.path.expanduser(given)
    return os.path.abspath(path) if os.path.isdir(path) else None


def is_in_folder(source: Source, folder: str) -> bool:
    """Whether a folder holds the model's very files."""
    files = source["files"]
    if not set(files) <= set(_files_in(Path(folder))):
        return False
    return _hash_of(Path(folder), files) == source["revision"]


def paths_of(source: Source) -> list[Path]:
    """The model's very files on this machine, downloaded if need be, or an InputError."""
    name = source["name"]
    if not os.path.isabs(name):  # no name on the hub is
        return hub.download_all(name, source["revision"], source["files"])
    if not is_in_folder(source, name):
        state = "has changed" if os.path.isdir(name) else "is missing"
        raise InputError(
            f"The run's model in {name} {state}, and another one's vectors would not match. Put it "
            "there as it was, on each machine, or fit again."
        )
    return [Path(name, file) for file in source["files"]]


def _source_on_hub(given: str) -> Source:
    """The hub's model NAME or NAME@REVISION; as it was last downloaded if the hub does not say."""
    name, _, named_revision = given.partition("@")
    revision = named_revision or None
    if not hub.is_model_name(name):
        raise InputError(f"--embed {given!r} is neither a folder nor a model's name.")
    try:
        commit, listing = hub.listing_of(name, revision)
    except Exception as error:
        if (cached := hub.cached_folder(name, revision)) is None:
            raise InputError(
                f"--embed {given!r} is no folder, and the model hub did not give it: "
                f"{cause_of(error)}"
            ) from None
        files = select_files(name, _files_in(cached), cached.joinpath)
        return Source(name=name, revision=cached.name, files=files)
    files = select_files(name, listing, partial(hub.download, name, commit))
    hub.remember_revision(name, revision, files[0])
    return Source(name=name, revision=commit, files=files)


def _files_in(folder: Path) -> list[str]:
    """The relative paths of a folder's files, as deep as a model's may lie."""
    paths = (path for depth in ("*", "*/*", "*/*/*") for path in folder.glob(depth))
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def _hash_of(folder: Path, files: list[str]) -> str:
    """A hash of these files' names and contents."""
    whole = hashlib.sha256()
    for file in sorted(files):
        with (folder / file).open("rb") as opened:
            whole.update(file.encode() + hashlib.file_digest(opened, "sha256").digest())
    return whole.hexdigest()
