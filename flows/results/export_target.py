"""Decide whether an export may replace a file, so that it never destroys a run or an input."""

from collections.abc import Callable
from contextlib import suppress
from typing import IO

from swarmcluster.flows.record.permissions import files_at
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.replacing import present
from swarmcluster.storage.store.runs import open_generation

Recogniser = Callable[[str, IO[bytes]], bool]
"""Tells from a file's URL and content whether it is an earlier export."""


def check_replaceable(
    run: StoredRun, file: str, recognises: Recogniser, *, overwrite: bool
) -> None:
    """Raise InputError if exporting to `file` would destroy something.

    A file inside the run, or an input of the run or of its model, is always refused. Any other
    existing file is refused unless it is an earlier export, or `overwrite` is set.
    """
    url = files.absolute(file)
    if _resolved(url).startswith(_resolved(run.url) + "/"):
        raise InputError(f"Cannot export to {file}: it is inside the run. Name a file beside it.")
    with present(url) as old:
        is_free = old is None
        is_export = old is not None and recognises(url, old)
    for one in _with_its_model(run):
        read = set(map(_name, one.table.files_read))
        # An earlier export may lie in an input folder, but is not among the files that were read.
        inputs = [found for found in files_at(one.job.locations) if _name(found) in read]
        # An input may be a Zarr store, and so a folder.
        if any(f"{_resolved(url)}/".startswith(f"{_resolved(found)}/") for found in inputs):
            raise InputError(
                f"Cannot export to {file}: it is an input of the run. Name another file."
            )
        # One that has moved is known by its name. It may itself have been an export.
        moved = read - set(map(_name, inputs))
        had_clusters = "cluster" in {*one.table.schema.names, *one.job.exclude}
        if not is_export:
            suspect = read
        elif had_clusters:
            suspect = moved
        else:
            suspect = set()
        if not is_free and {_name(url), _name(_resolved(url))} & suspect:
            raise InputError(
                f"Cannot export to {file}: to judge by its name, it is an input of the run. "
                "Name another file."
            )
    if not (is_free or is_export or overwrite):
        raise InputError(
            f"{file} exists and is not an earlier export, or has been changed since. "
            "Pass --overwrite to replace it, or name another file."
        )


def _with_its_model(run: StoredRun) -> list[StoredRun]:
    """List the run and, if it is a prediction whose model's run still exists, that run too."""
    model = run.fitted_run() if "origin" in run.record else None
    if model is None and run.job.model:
        with suppress(InputError, StoreError):
            model = StoredRun(open_generation(run.job.model))
    return [run, model] if model else [run]


def _name(url: str) -> str:
    """The file name at the end of a path or URL, case-folded for comparing."""
    return url.rpartition("/")[2].casefold()


def _resolved(url: str) -> str:
    """Normalise a local path for comparing: resolve its links and fold its case. A URL is kept."""
    return files.resolved(url).casefold() if files.is_local(url) else url
