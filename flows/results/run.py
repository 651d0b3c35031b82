"""A finished run, as Python sees it. Nothing is read until it is asked for."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from swarmcluster.flows.job import Job
from swarmcluster.flows.methods import make_estimator
from swarmcluster.storage import files
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import Array, StoredArray
from swarmcluster.storage.store.runs import Generation, open_generation

if TYPE_CHECKING:
    from swarmcluster.clustering.core.estimator import Clusterer
    from swarmcluster.clustering.core.workspace import Workspace
    from swarmcluster.flows.prepare.rows import Prepared
    from swarmcluster.storage.table.stored import Table


def open_run(location: str | os.PathLike[str]) -> "Run":
    """The run at a path or URL, or the latest run of a schedule's folder."""
    return Run(open_generation(files.absolute(location)))


class Run:
    """One generation of a run store.

    Everything with a value for each row is in input order, and names clusters by their stable
    numbers: −1 is noise, and −2 a row that was set aside.
    """

    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self.url = generation.url.rpartition("/")[0]

    def __repr__(self) -> str:
        n_rows, n_clusters = self.metrics["n_rows"], self.metrics["n_clusters"]
        return f"<Run {self.url}: {self.job.method}, {n_rows:,} rows, {n_clusters:,} clusters>"

    # How it was made.

    @cached_property
    def record(self) -> dict[str, Any]:
        """`kind`, `settings`, `fingerprint`, `versions`, `created`, and the `stages`' seconds."""
        return self.generation.record()

    @property
    def kind(self) -> str:
        """Which command made it: "fit", "predict" or "recut"."""
        return str(self.record["kind"])

    @cached_property
    def job(self) -> Job:
        """Its settings."""
        return Job.of(**self.record["settings"], output=self.url)

    @cached_property
    def table(self) -> "Table":
        """The input as it was read."""
        from swarmcluster.storage.table.stored import Table

        return Table(f"{self.generation.url}/table")

    @cached_property
    def preparation(self) -> dict[str, Any]:
        """The `columns` used, those `left_out`, the `scaling` and the transform's `steps`."""
        return dict(self._prepared["summary"])

    @cached_property
    def transform(self) -> Any:
        """What turns a table into the rows that the model knows."""
        return self.generation.load("transform")

    def apply_transform(self, table: "Table", workspace: "Workspace") -> "Prepared":
        """A table's rows as this run's model takes them."""
        from swarmcluster.flows.prepare.rows import prepare

        job, metric = self.job, make_estimator(self.job).metric
        return prepare(
            table, workspace, job, metric=metric, seed=job.seed, transform=self.transform
        )

    @cached_property
    def estimator(self) -> "Clusterer":
        """The fitted estimator. It takes transformed rows, and its labels index `numbers`."""
        return make_estimator(self.job).set_model(self.generation.load("model"))

    # What it found.

    @cached_property
    def outputs(self) -> dict[str, StoredArray]:
        """`labels`, `distance` and the method's own, as handles that read slices of rows."""
        url = f"{self.generation.url}/rows"
        names = arrays.read_attributes(url)["outputs"]
        return {name: arrays.open_array(f"{url}/{name}") for name in names}

    @property
    def labels(self) -> Array:
        """Each row's cluster."""
        return self.outputs["labels"][:]

    @property
    def ids(self) -> Array:
        """Each row's ID as it was written, or its position if the input had none."""
        return np.arange(self.table.n_rows) if self.table.ids is None else self.table.ids[:]

    @cached_property
    def numbering(self) -> dict[str, Any]:
        """`numbers`, the `next_number` not yet used, and `reach`: beyond it, a row is far."""
        return dict(self.generation.load("numbering"))

    @property
    def numbers(self) -> Array:
        """The stable number for each of the estimator's labels."""
        return np.asarray(self.numbering["numbers"])

    @cached_property
    def scores(self) -> dict[str, Any]:
        """All that the score stage found."""
        return dict(self.generation.load("scores"))

    @property
    def metrics(self) -> dict[str, Any]:
        """Counts, sizes and measures of quality, as JSON."""
        return dict(self.scores["metrics"])

    @property
    def profiles(self) -> Any:
        """A DataFrame of what sets each cluster apart, in the input's units."""
        from swarmcluster.flows.describe.score import profile_frame

        return profile_frame(self.scores)

    @cached_property
    def topics(self) -> Any:
        """Keywords, typical documents and the topic tree; None without text."""
        return self.generation.load("topics")

    @cached_property
    def changes(self) -> Any:
        """What appeared, vanished, drifted and moved since the previous run; None without one."""
        return self.generation.load("changes") if "compare" in self.record["stages"] else None

    @property
    def notices(self) -> list[str]:
        """What the user should know about this run."""
        of_changes = self.changes["notices"] if self.changes else []
        found = [*self.table.notices, *self._prepared["notices"]]
        return list(dict.fromkeys([*found, *self.numbering["notices"], *of_changes]))

    @cached_property
    def _prepared(self) -> Any:
        return self.generation.load("preparation")

    # Other forms.

    def to_xarray(self) -> Any:
        """The outputs as a lazy xarray Dataset along `row`, with the IDs as a coordinate."""
        import dask.array
        import xarray

        def lazy(array: StoredArray) -> Any:
            meta = np.empty((0,) * len(array.shape), array[:0].dtype)
            steps = range(0, len(array), array.chunk_rows)
            chunks = ([min(array.chunk_rows, len(array) - at) for at in steps], *array.shape[1:])
            chunks = dask.array.core.normalize_chunks(chunks, array.shape)
            values = dask.array.map_blocks(_chunk, array, chunks=chunks, meta=meta)
            return ("row", "rank")[: len(array.shape)], values

        ids = {} if self.table.ids is None else {"id": lazy(self.table.ids)}
        variables = {name: lazy(array) for name, array in self.outputs.items()}
        return xarray.Dataset(variables, ids, {"method": self.job.method, **self.metrics})

    def report(self, location: str | os.PathLike[str]) -> None:
        """Write the HTML report."""
        from swarmcluster.flows.results.report import write_report

        write_report(self, os.fspath(location))

    def plot(self, name: str) -> Any:
        """One of the report's pictures, as a matplotlib Figure."""
        from swarmcluster.flows.results.report import plot

        return plot(self, name)

    def plots(self) -> dict[str, Any]:
        """All of the report's pictures, by name."""
        from swarmcluster.flows.results.report import plots

        return dict(plots(self))

    def _repr_html_(self) -> str:
        from swarmcluster.flows.results.report import summary_html

        return summary_html(self)


def _chunk(array: StoredArray, block_id: tuple[int, ...]) -> Array:
    return array[block_id[0] * array.chunk_rows : (block_id[0] + 1) * array.chunk_rows]
