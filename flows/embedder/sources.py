"""Where a model's files come from: a folder, or one commit on the hub."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swarmcluster.flows.embedder.declared import CONFIG, Embedder
from swarmcluster.flows.embedder.libraries import library
from swarmcluster.storage.errors import InputError


class Folder:
    """A model on this machine."""

    def __init__(self, name: str) -> None:
        self.name = name

    def has(self, file: str) -> bool:
        return self.path(file).is_file()

    def path(self, file: str) -> Path:
        return Path(self.name, file)

    def size(self, file: str) -> int:
        return self.path(file).stat().st_size

    def revision(self, files: list[str]) -> str:
        """A hash of these files' names and contents."""
        digest = hashlib.sha256()
        for file in sorted(files):
            with self.path(file).open("rb") as opened:
                digest.update(file.encode() + hashlib.file_digest(opened, "sha256").digest())
        return digest.hexdigest()


class Repository:
    """A model on the hub. A file is downloaded, into the hub's own cache, when it is asked for."""

    def __init__(self, name: str, commit: str, files: list[str]) -> None:
        self.name, self._commit, self._files = name, commit, files
        self._hub = library("huggingface_hub")

    def has(self, file: str) -> bool:
        return file in self._files

    def path(self, file: str) -> Path:
        with self._fetching(file):
            return Path(self._hub.hf_hub_download(self.name, file, revision=self._commit))

    def size(self, file: str) -> int:
        if isinstance(cached := self._cached(file), str):
            return os.path.getsize(cached)
        with self._fetching(file):
            url = self._hub.hf_hub_url(self.name, file, revision=self._commit)
            return int(self._hub.get_hf_file_metadata(url).size)

    def revision(self, files: list[str]) -> str:
        return self._commit

    def _cached(self, file: str) -> object:
        return self._hub.try_to_load_from_cache(self.name, file, revision=self._commit)

    @contextmanager
    def _fetching(self, file: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the errors of the hub's HTTP library have no base that we know
            raise InputError(
                f"Cannot get {file} of {self.name} at revision {self._commit}: {cause_of(error)}"
            ) from None


Source = Folder | Repository


def find_source(given: str) -> Source:
    """The folder of that name, or else the hub's model NAME or NAME@REVISION."""
    if os.path.isdir(path := os.path.expanduser(given)):
        return Folder(os.path.abspath(path))
    hub, (name, _, revision) = library("huggingface_hub"), given.partition("@")
    try:
        library("huggingface_hub.utils").validate_repo_id(name)
    except ValueError:
        raise InputError(f"--embed {given!r} is neither a folder nor a model's name.") from None
    try:
        listing = hub.model_info(name, revision=revision or None)
    except Exception as error:
        if not isinstance(
            cached := hub.try_to_load_from_cache(name, CONFIG, revision=revision or None), str
        ):
            raise InputError(
                f"--embed {given!r} is no folder, and the model hub did not give it: "
                f"{cause_of(error)}"
            ) from None
        commit = Path(cached).parent  # as it was downloaded earlier
        files = [file.relative_to(commit).as_posix() for file in commit.rglob("*")]
        return Repository(name, commit.name, files)
    return Repository(name, listing.sha, [file.rfilename for file in listing.siblings])


def source_of(encoder: Embedder) -> Source:
    """The very files that a run used, or an InputError."""
    name, files = encoder["name"], encoder["files"]
    if not is_folder(encoder):
        repository = Repository(name, encoder["revision"], files)
        repository.size(encoder["weights"])  # it must be cached, or still on the hub
        return repository
    folder = Folder(name)
    is_whole = all(map(folder.has, files))
    if not is_whole or folder.revision(files) != encoder["revision"]:
        raise InputError(
            f"The run's model in {name} {'has changed' if is_whole else 'is missing'}, and another "
            "one's vectors would not match. Put it there as it was, on each machine, or fit again."
        )
    return folder


def is_folder(encoder: Embedder) -> bool:
    """No name on the hub is an absolute path."""
    return os.path.isabs(encoder["name"])


def cause_of(error: Exception) -> str:
    """A library's error in one line."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
