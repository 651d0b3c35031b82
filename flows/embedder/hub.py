"""Get a model's files from the Hugging Face Hub, or from its client's cache."""

import os
from pathlib import Path
from typing import Any

from swarmcluster.flows.embedder.libraries import cause_of, library
from swarmcluster.storage.errors import InputError

_PATIENCE = 10.0  # seconds; the client itself would wait for ever for a listing


def listing_of(name: str, revision: str | None) -> tuple[str, list[str]]:
    """The commit that a revision names, and its files. Raises if the hub does not answer."""
    found = _client().model_info(name, revision=revision, timeout=_PATIENCE)
    return found.sha, [file.rfilename for file in found.siblings]


def remember_revision(name: str, revision: str | None, file: str) -> None:
    """Have the cache note the revision's commit, so that the name can be resolved offline.

    It does so only when a file is fetched by the revision's name.
    """
    _client().hf_hub_download(name, file, revision=revision)


def cached_folder(name: str, revision: str | None) -> Path | None:
    """The cache's folder for a revision, which is named after the commit, if there is one."""
    try:
        folder = _client().snapshot_download(
            name, revision=revision, local_files_only=True, allow_patterns=[]
        )
    except FileNotFoundError:
        return None
    return Path(folder)


def download(name: str, commit: str, file: str) -> Path:
    """The path of a file in the cache, where it is put if it is missing."""
    return Path(_client().hf_hub_download(name, file, revision=commit))


def download_all(name: str, commit: str, files: list[str]) -> list[Path]:
    """The files' paths in the cache, or an InputError. The hub is asked only for missing ones."""
    folder = cached_folder(name, commit)
    try:
        if folder is None or not all(os.path.exists(folder / file) for file in files):
            listing_of(name, commit)  # fails in seconds, where a download would retry for minutes
        return [download(name, commit, file) for file in files]
    except Exception as error:  # the errors of the client's HTTP library share no base with its own
        raise InputError(
            f"Cannot get the model {name} at revision {commit}: {cause_of(error)}"
        ) from None


def is_model_name(name: str) -> bool:
    """Whether the hub would allow a model of this name."""
    try:
        library("huggingface_hub.utils").validate_repo_id(name)
    except ValueError:
        return False
    return True


def _client() -> Any:
    """The hub's client library."""
    return library("huggingface_hub")
