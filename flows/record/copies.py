"""Copy a run out of its place, so that the copy needs nothing that is temporary."""

from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

import numpy as np

from swarmcluster.flows.record.origin import origin_of
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage import files, temporary
from swarmcluster.storage.permissions import Permissions
from swarmcluster.storage.store import arrays, runs
from swarmcluster.storage.store.arrays import StoredArray, StoredRange, StoredSparse
from swarmcluster.storage.store.runs import Generation


def save_copy(run: Parts, url: str, permissions: Permissions, *, overwrite: bool) -> Generation:
    """Publish a copy of a run at `url`."""
    amend = partial(_provide_model, run)
    return runs.copy_run(run.generation, url, permissions, amend, overwrite=overwrite)


def _provide_model(run: Parts, copy: Generation) -> None:
    """Let a prediction's copy find its model from its new place, or hold a temporary one."""
    if run.origin is None:
        return
    record = copy.record()
    if temporary.folder_of(run.origin["url"]) is None:
        if (model := runs.published(run.origin["url"])) and model.name == run.origin["generation"]:
            arrays.create_group(copy.url, record | {"origin": origin_of(model, Parts(copy).url)})
        return
    del record["origin"]
    arrays.create_group(copy.url, record)
    files.remove(f"{copy.url}/model_summary")
    for name in {*Parts.of_the_model()} & {*run.fitted.declared()}:
        copy.save(name, getattr(run, name))


def in_memory(value: Any) -> Any:
    """A nested value with its stored arrays read."""
    if isinstance(value, StoredArray | StoredRange | StoredSparse):
        return value[:]
    if isinstance(value, dict):
        return {key: in_memory(one) for key, one in value.items()}
    return list(map(in_memory, value)) if isinstance(value, list) else value


@dataclass(frozen=True)
class PickledByValue(StoredArray):
    """An array of a temporary run. Its pickle holds the values, since the files may go first."""

    @classmethod
    def of(cls, array: StoredArray) -> StoredArray:
        """Such a handle for a stored array."""
        return cls(*astuple(array))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it as a NumPy array."""
        return np.asarray, (self[:],)


def packed(run: Parts) -> dict[str, bytes | None]:
    """The files of a copy of a run, by their paths within it."""
    with temporary.folder() as folder:
        save_copy(run, folder, Permissions(), overwrite=False)
        return {name: files.get(f"{folder}/{name}") for name in files.files_under(folder)}


def unpacked(content: dict[str, bytes | None], url: str) -> Generation:
    """Write what `packed` gave, and open it."""
    for name, data in content.items():
        files.put(f"{url}/{name}", data)
    return runs.open_generation(url)
