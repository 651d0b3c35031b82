"""A series: the dated runs of a schedule, in a folder that stands for the latest."""

import os
from collections.abc import Callable
from datetime import UTC, datetime

from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.notices import log
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.permissions import Permissions
from swarmcluster.storage.store import arrays, runs
from swarmcluster.storage.store.runs import Generation


def is_series(url: str) -> bool:
    """Whether a location holds a series."""
    root = runs.read_root(url)
    return root is not None and root["swarmcluster"] == runs.SERIES


def add_run(
    series: str,
    make: Callable[[], Generation],
    permissions: Permissions,
    *,
    is_prediction: bool,
    keep: int | None = None,
) -> Generation:
    """Hold a series while `make` writes a dated run into it, which then becomes the latest."""
    with runs.writing(series, runs.SERIES, permissions) as writer:
        check_kind(series, is_prediction=is_prediction)
        run = make()
        url = Parts(run).url
        writer.point_to(url.rpartition("/")[2])
        for unfinished in dated_runs(series, whole=False):
            files.remove(unfinished)
        if keep is not None:
            files.flush(url)
            files.flush(series, only=[arrays.METADATA])
            _prune(series, url, keep)
        return run


def check_kind(series: str, *, is_prediction: bool) -> None:
    """Refuse to mix models and predictions, since the latest run must stand for the series."""
    whole = dated_runs(series, whole=True)
    if whole and not any(_is_prediction(url) == is_prediction for url in reversed(whole)):
        held, new = ("models", "prediction") if is_prediction else ("predictions", "model")
        raise InputError(
            f"{series} is a series of {held}, so it cannot take a {new}. Name another output."
        )


def next_url(series: str) -> str:
    """The place for a run that starts now."""
    now = datetime.now(UTC)
    return f"{series}/{now:%Y-%m-%dT%H%M%S}.{now.microsecond // 1000:03}Z.zarr"


def dated_runs(series: str, *, whole: bool) -> list[str]:
    """The URLs of a series' whole runs, or of its unfinished ones, the oldest first."""
    dated = [f"{series}/{name}" for name in files.names(series) if runs.DATED.fullmatch(name)]
    roots = {url: runs.read_root(url) for url in dated}
    return [
        url
        for url, root in roots.items()
        if root and root["swarmcluster"] == runs.RUN and (root["current"] is not None) == whole
    ]


def _is_prediction(url: str) -> bool:
    """Whether the run at a location labels rows that its model was not fitted to."""
    return not runs.open_generation(url).record()["fitted_rows"]


def _prune(series: str, latest: str, keep: int) -> None:
    """Delete all but the latest run and the `keep - 1` before it. A failure is only a warning."""
    older = [url for url in dated_runs(series, whole=True) if url < latest]
    for url in older[::-1][keep - 1 :]:
        try:
            # A link leads to a run that lies elsewhere. Earlier versions let the kinds mix.
            if os.path.islink(url) or _is_prediction(url) != _is_prediction(latest):
                continue
            with runs.writing(url) as writer:
                generation = runs.open_generation(url)
                writer.point_to(None)  # so that half of it is never taken for a run
                writer.drop(generation)
            files.remove(url)
        except StoreError as error:
            log.warning("The old run %s was not deleted. %s", url, error)
