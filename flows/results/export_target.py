"""Decide whether an export may replace a file, so that it never destroys a run or an input."""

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
    """Raise InputError if exporting to `file` would destroy something.

    A file inside the run, or an input of the run or of its model, is always refused. Any other
    existing file is refused unless it is an earlier export, or `overwrite` is set.
    """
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
            f"{file} exists and is not an earlier export. Pass --overwrite to replace it, or name "
            "another file."
        )


def _is_export(url: str, old: IO[bytes], headings: Headings) -> bool:
    """Whether the existing file `old` is an earlier export, which may be replaced.

    An .h5ad file must carry our mark. A table must start with an export's columns, and either carry
    our mark or have only columns that this run can export.
    """
    if url.lower().endswith(ANNDATA):
        with suppress(OSError), import_extra("h5py", "bio", "AnnData").File(old) as root:
            return MARK in root.attrs
        return False
    names, is_ours = heading_of(url, old)
    return _has_shape_of_export(names) and (
        is_ours or any(names[0] == ours[0] and {*names} <= {*ours} for ours in headings())
    )


def _has_shape_of_export(names: Collection[str]) -> bool:
    """Whether column names start as those of an export do: of profiles, memberships or rows."""
    plain = [name for name in names if name != "cluster_name"]
    return (
        plain[:3] == ["cluster", "rows", "share"]
        or plain[1:3] == ["cluster", "weight"]
        or (plain[1:2] == ["cluster"] and "distance" in plain)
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
