"""How a prediction refers to its model, and finds it again."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.store.runs import Generation, published


class Origin(TypedDict):
    """Where a prediction's model is. Only that very generation will do."""

    url: str  # of its run
    relative: str | None  # the same from the prediction, for when both are moved
    generation: str


def origin_of(model: Generation, prediction: str) -> Origin:
    """How a prediction at this location refers to a model."""
    url, relative = model.url.rpartition("/")[0], None
    if files.is_local(url) and files.is_local(prediction):
        with suppress(ValueError):  # there is none between two drives
            way = os.path.relpath(files.resolved(url), files.resolved(prediction))
            relative = Path(way).as_posix()
    return Origin(url=url, relative=relative, generation=model.name)


def find_model(origin: Origin, prediction: str) -> Generation:
    """The model of the prediction at this location, or an InputError if it is gone."""
    if origin["relative"] and files.is_local(prediction):
        with suppress(StoreError):  # anything may lie there, if the prediction has moved alone
            found = published(files.resolved(f"{prediction}/{origin['relative']}"))
            if found is not None and found.name == origin["generation"]:
                return found
    if (found := published(origin["url"])) is not None and found.name == origin["generation"]:
        return found
    raise InputError(
        f"{prediction} is a prediction, and this needs its model, which is no longer at "
        f"{origin['url']}. Put that run back, or use it where it is now."
    )
