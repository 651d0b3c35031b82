"""Which files an export may replace: an earlier export or what the user gives up, but no input."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import IO

from swarmcluster.flows.record.permissions import files_at
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.export import ANNDATA, MARK, heading_of
from swarmcluster.storage.extras import import_extra
from swarmcluster.storage.replacing import present
from swarmcluster.storage.store.runs import open_generation

Headings = Callable[[], list[list[str]]]
"""Gives all the columns of each kind of table that a run can export."""


def check_replaceable(run: StoredRun, file: str, headings: Headings, *, overwrite: bool) -> None:
    """Raise InputError if writing the file would damage the run, or lose what is not an export."""
    url = files.absolute(file)
    if _resolved(url).startswith(_resolved(run.url) + "/"):
        raise InputError(f"Cannot export to {file}: it is inside the run. Name a file beside it.")
    with present(url) as old:
        is_free = old is None
        is_export = old is not None and _is_export(url, old, headings)
    for one in _with_its_model(run):
        read = set(map(_name, one.table.sources))
        # An earlier export may lie in an input folder, but is not among the files that were read.
        inputs = [found for found in files_at(one.job.inputs) if _name(found) in read]
        # An input may be a Zarr store, and so a folder.
        if any(f"{_resolved(url)}/".startswith(f"{_resolved(found)}/") for found in inputs):
            raise InputError(
                f"Cannot export to {file}: it is an input of the run. Name another file."
            )
        # One that has moved is known by its name. It may itself have been an export.
        moved = read - set(map(_name, inputs))
        had_clusters = "cluster" in {*one.table.schema.names, *one.job.exclude}
        suspect = (moved if had_clusters else set()) if is_export else read
        if not is_free and {_name(url), _name(_resolved(url))} & suspect:
            raise InputError(
                f"Cannot export to {file}: to judge by its name, it is an input of the run. "
                "Name another file."
            )
    if not (is_free or is_export or overwrite):
        raise InputError(
            f"{file} exists and is not an earlier export. Pass --overwrite to replace it, or name "
            "another file."
        )


def _is_export(url: str, old: IO[bytes], headings: Headings) -> bool:
    """A table must have an export's columns, and be as we write it or hold nothing of its own."""
    if url.lower().endswith(ANNDATA):
        with suppress(OSError), import_extra("h5py", "bio", "AnnData").File(old) as root:
            return MARK in root.attrs
        return False
    names, is_ours = heading_of(url, old)
    return _has_shape_of_export(names) and (
        is_ours or any(names[0] == ours[0] and {*names} <= {*ours} for ours in headings())
    )


def _has_shape_of_export(names: Collection[str]) -> bool:
    plain = [name for name in names if name != "cluster_name"]
    return (
        plain[:3] == ["cluster", "rows", "share"]
        or plain[1:3] == ["cluster", "weight"]
        or (plain[1:2] == ["cluster"] and "distance" in plain)
    )


def _with_its_model(run: StoredRun) -> list[StoredRun]:
    model = run.fitted_run() if "origin" in run.record else None
    if model is None and run.job.model:
        with suppress(InputError, StoreError):
            model = StoredRun(open_generation(run.job.model))
    return [run, model] if model else [run]


def _name(url: str) -> str:
    return url.rpartition("/")[2].casefold()


def _resolved(url: str) -> str:
    """One spelling for a file, also where the file system ignores case."""
    return os.path.realpath(url).casefold() if files.is_local(url) else url
