"""The files that a run is made from, which limit who may read it and all that comes from it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.permissions import EVERYONE, Permissions, permissions_of
from swarmcluster.storage.readers.locations import find_files
from swarmcluster.storage.store.runs import Generation


def files_at(inputs: Iterable[str]) -> Iterator[str]:
    """The files that some inputs stand for today, as far as they can still be found."""
    for location in inputs:
        with suppress(InputError, StoreError):
            yield from (file.url for file in find_files([location])[0])


def permissions_for(target: str, inputs: Iterable[str], *runs: Generation | None) -> Permissions:
    """Who may read a `target` that is made from these inputs and runs."""
    if not files.is_local(target):
        return EVERYONE
    sources = [run.url for run in runs if run]
    for location in inputs:
        if files.is_local(location):
            sources += files_at([location])
        else:  # a chain of URLs may end in a local file, such as an archive
            sources.append(files.absolute(location.rpartition("::")[2]))
    return permissions_of(sources, target)


def permissions_of_run(parts: Parts, target: str) -> Permissions:
    """Who may read a run's copy, export or report."""
    return permissions_for(target, parts.job.locations, parts.generation)
