"""`Run`, a result that can be edited, applied and saved, and the functions that give one."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from swarmcluster.flows.edits.request import Request
from swarmcluster.flows.job import Job
from swarmcluster.flows.results.views import RunViews
from swarmcluster.flows.runtime.notices import log
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.permissions import TEMPORARY
from swarmcluster.storage.store import runs

if TYPE_CHECKING:
    import pandas as pd

_Location = str | os.PathLike[str]


def open_run(location: _Location) -> "Run":
    """The run at a path or URL, or the latest run of a schedule's folder."""
    return Run(runs.open_generation(files.absolute(location)))


def run_job(job: Job) -> "Run":
    """Fit or predict. A job with a `cron` line adds a dated run to the series at its output."""
    from swarmcluster.flows.pipeline import carry_out

    return Run(carry_out(job))


def cluster(data: Any, **settings: Any) -> "Run":
    """Cluster a frame, an Arrow table, an array, an AnnData or a path, with any `Job` settings.

    Unless `output` is given, the run is temporary, and is deleted with the last reference to it.
    `previous` may be a `Run`.
    """
    from swarmcluster.clustering.core.fit_warnings import warn_of
    from swarmcluster.flows.frames import spool
    from swarmcluster.flows.pipeline import carry_out

    given = {name: one.url if isinstance(one, Run) else one for name, one in settings.items()}
    if "inputs" in given:
        raise InputError("The data is the first argument. Leave out inputs.")
    with tempfile.TemporaryDirectory(prefix=TEMPORARY) as folder:
        inputs, index = spool(data, folder, given.get("columns"), given.get("exclude"))
        output = given.pop("output", None)
        run = _made(
            lambda url: carry_out(Job.of(inputs=inputs, output=url, **given)), output, index
        )
    run._model = settings.get("model")
    warnings = run.estimator.warning_notices() if run.kind == "fit" else []
    for notice in run.notices:
        if notice not in warnings:
            log.warning("%s", notice)
    warn_of(warnings)
    return run


def _made(
    make: Callable[[_Location], runs.Generation], output: _Location | None, index: "pd.Index | None"
) -> "Run":
    """The run that `make` writes to the output, or to a folder that lasts as long as the run."""
    if output is not None:
        return Run(make(output), index)
    folder = tempfile.mkdtemp(prefix=TEMPORARY)
    try:
        run = Run(make(f"{folder}/run.zarr"), index)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    run.is_temporary = True
    weakref.finalize(run, _remove, folder, os.getpid())
    return run


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a process that was forked from it
        shutil.rmtree(folder, ignore_errors=True)


class Run(RunViews):
    """The result of a job. It never changes: an edit or a prediction gives a new one.

    Those take the settings for resources and for the `output`, and are temporary without one.
    """

    def __init__(self, generation: runs.Generation, index: "pd.Index | None" = None) -> None:
        super().__init__(generation)
        self._index = index
        self._model: object = None  # held, so that a temporary model outlasts its predictions

    def to_pandas(self, columns: Sequence[str] = ()) -> "pd.DataFrame":
        """The export's table, with some input `columns`, on the given frame's index."""
        from swarmcluster.flows.export import as_frame

        frame = as_frame(self, columns)
        if self._index is None:
            return frame
        return frame.drop(columns=[*self._index.names, "source"], errors="ignore").set_axis(
            self._index
        )

    def predict(self, data: Any, **settings: Any) -> "Run":
        """Give raw rows the clusters of this run. Columns are matched by name."""
        return cluster(data, model=self, **settings)

    def rename(self, names: Mapping[int, str], **settings: Any) -> "Run":
        """Name clusters by their numbers. An empty name takes one away."""
        return self._edited(Request.of(names=dict(names).items()), settings)

    def merge(self, clusters: Iterable[int], **settings: Any) -> "Run":
        """Join clusters under the lowest of their numbers."""
        return self._edited(Request.of(merges=[clusters]), settings)

    def split(self, cluster: int, k: int | None = None, **settings: Any) -> "Run":
        """Divide a cluster in k, or into its natural groups. The largest part keeps its number."""
        return self._edited(Request.of(splits=[(cluster, k)]), settings)

    def save(self, location: _Location, *, overwrite: bool = False) -> "Run":
        """Copy the run to a path or URL, and return it as it is there."""
        url = files.absolute(location)
        origin, there = self._parts.origin, runs.published(url)
        if origin and there and there.name == origin["generation"]:
            raise InputError(f"{url} holds this prediction's model. Name another place.")
        copied = runs.copy_run(
            self._parts.generation, url, self.permissions(url), overwrite=overwrite
        )
        saved = Run(copied, self._index)
        saved._model = self._model
        return saved

    def _edited(self, request: Request, settings: dict[str, Any]) -> "Run":
        from swarmcluster.flows.pipeline import run_plan
        from swarmcluster.flows.plan import plan_edit

        output, generation = settings.pop("output", None), self._parts.generation
        return _made(
            lambda url: run_plan(plan_edit(generation, request, output=url, **settings)),
            output,
            self._index,
        )
