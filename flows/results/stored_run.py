"""What a finished run holds, read-only. Nothing is read until it is asked for."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from swarmcluster.flows.job import Job
from swarmcluster.flows.record.declared import (
    Family,
    ModelSummary,
    PreparationSummary,
    Record,
    Scores,
    Space,
    StoredTransform,
    Topics,
)
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.results.markers import MarkerScale, has_markers, marker_scale
from swarmcluster.flows.results.monitoring import (
    drift_as_json,
    drift_notices,
    monitoring_as_json,
    monitoring_notices,
)
from swarmcluster.flows.results.profiles import profile_frame
from swarmcluster.flows.results.verdict import Verdict, verdict
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.store.arrays import Array, StoredArray
from swarmcluster.storage.store.runs import Generation

if TYPE_CHECKING:
    import pandas as pd

    from swarmcluster.clustering.core.estimator import Clusterer
    from swarmcluster.storage.permissions import Permissions
    from swarmcluster.storage.table.stored import Table


class StoredRun:
    """A finished run's settings and results, as properties.

    Values for each row are in input order, and name clusters by their stable numbers.
    −1 is noise, and −2 a row that was set aside.
    """

    def __init__(self, generation: Generation) -> None:
        self._parts = Parts(generation)

    def permissions(self, target: str) -> "Permissions":
        """Who may read a file at `target` that is made from the run."""
        from swarmcluster.flows.record.permissions import permissions_of_run

        return permissions_of_run(self._parts, target)

    # How it was made.

    @property
    def url(self) -> str:
        """The run's absolute path or URL."""
        return self._parts.url

    @property
    def record(self) -> Record:
        """`kind`, `settings`, `fingerprint`, `versions`, `created`, and the `stages`' seconds."""
        return self._parts.record

    @property
    def kind(self) -> str:
        """Which command made it: "fit", "predict", "recut" or "edit"."""
        return self.record["kind"]

    @property
    def job(self) -> Job:
        """The settings that the run was made with."""
        return self._parts.job

    @property
    def method(self) -> str:
        """The method that was fitted, also where the job left it to `auto`."""
        return self._parts.choice["method"]

    @property
    def reason(self) -> str:
        """Why that method was taken; empty if the job named it."""
        return self._parts.choice["reason"]

    @property
    def table(self) -> "Table":
        """The input as it was read."""
        return self._parts.table

    @property
    def preparation(self) -> PreparationSummary:
        """The `columns` used, those `left_out`, the `scaling` and the transform's `steps`."""
        return self._parts.preparation["summary"]

    @property
    def transform(self) -> StoredTransform:
        """What turns a table into the rows that the model knows."""
        return self._parts.transform

    @cached_property
    def estimator(self) -> "Clusterer":
        """The fitted estimator. It takes transformed rows, and its labels index `numbers`."""
        return self._parts.estimator

    def method_lines(self) -> dict[str, str]:
        """The method's own lines of the summary, by heading. The model is read, but not kept."""
        if not self.record["fitted_rows"]:
            return {}
        return Parts(self._parts.generation).estimator.summary_lines()

    @property
    def has_model(self) -> bool:
        """Whether it has a `transform` and an `estimator`. A prediction's model may be gone."""
        return self.fitted_run() is not None

    def fitted_run(self) -> "StoredRun | None":
        """The run that holds its model, if that is still there."""
        with suppress(InputError, StoreError):
            return StoredRun(self._parts.fitted.generation)
        return None

    @property
    def space(self) -> Space:
        """The transform's `metric`, `places` and `offset`."""
        return self._model_summary["space"]

    @cached_property
    def marker_scale(self) -> MarkerScale | None:
        """The `names` of a cytometer's markers and their arcsinh's `cofactor`; otherwise None."""
        if not has_markers(layout := self.table.layout):
            return None
        return marker_scale(layout, self.transform if self.has_model else None)

    @cached_property
    def _model_summary(self) -> ModelSummary:
        """What results need of the model, which a prediction has even if its model is gone."""
        return self._parts.summarise_model()

    # What it found.

    @cached_property
    def outputs(self) -> dict[str, StoredArray]:
        """`labels`, `distance` and the method's own, as handles that read slices of rows."""
        return self._parts.outputs

    @property
    def labels(self) -> Array:
        """Each row's cluster."""
        return self.outputs["labels"][:]

    @property
    def ids(self) -> Array:
        """Each row's ID as it was written, or its position if the input had none."""
        return np.arange(self.table.n_rows) if self.table.ids is None else self.table.ids[:]

    @property
    def numbers(self) -> Array:
        """The stable number for each of the estimator's labels, before any merge or split."""
        return self._model_summary["numbers"]

    @property
    def names(self) -> dict[int, str]:
        """The names that clusters have been given, by number."""
        return self._parts.names

    @cached_property
    def titles(self) -> dict[int, str]:
        """By number, a distinct title for each cluster: its name, or else what sets it apart."""
        from swarmcluster.flows.results.titles import cluster_titles
        from swarmcluster.flows.results.traits import Traits, cluster_keywords

        traits = Traits(self.scores, cluster_keywords(self.topics), self.space, self.marker_scale)
        return cluster_titles(traits, self.names, self.table.layout.truth)

    @cached_property
    def families(self) -> dict[int, Family]:
        """By number in `cluster_coarse`, largest first: each one's `title`, `rows` and `clusters`.

        It is empty with under eight clusters, and if the coarse level does not group them.
        """
        from swarmcluster.flows.results.families import titled_families

        levels = self._parts.numbering["levels"]
        truth = self.table.layout.truth
        return titled_families(
            levels, self.scores, self.topics, self.space, truth, self.marker_scale
        )

    @property
    def edits(self) -> list[dict[str, list[int]]]:
        """Its merges and splits in order, as the numbers that each went `from` and `to`."""
        return self._model_summary["edits"]

    @property
    def scores(self) -> Scores:
        """All that the score stage found."""
        return self._parts.scores

    @property
    def metrics(self) -> dict[str, Any]:
        """Counts, sizes and measures of quality, as JSON."""
        return dict(self.scores["metrics"])

    @cached_property
    def stability(self) -> dict[int, float]:
        """By cluster number, from 0 to 1: how well it comes back when the rows are resampled."""
        if (found := self._parts.stability) is None:
            return {}
        return {
            int(self.scores["numbers"][c]): float(found[c])
            for c in np.flatnonzero(np.isfinite(found))
        }

    @property
    def verdict(self) -> Verdict:
        """How far the clusters can be trusted: a short `label`, and a `text`."""
        return verdict(self.scores, self._parts.choice["finding"], self._parts.stability)

    @property
    def profiles(self) -> "pd.DataFrame":
        """What sets each cluster apart, in the input's units."""
        frame = profile_frame(self.scores, self._parts.stability, self.table.sources)
        if self.names:
            frame.insert(1, "cluster_name", frame["cluster"].map(self.names))
        return frame

    @property
    def topics(self) -> Topics | None:
        """Keywords, typical documents and the topic tree; None without text."""
        return self._parts.topics

    @property
    def changes(self) -> dict[str, Any] | None:
        """What appeared, vanished, drifted and moved since the previous run; None without one."""
        if "compare" not in self.record["stages"]:
            return None
        changes = self._parts.changes
        return {**changes, "columns": list(map(drift_as_json, changes["columns"]))}

    @cached_property
    def monitoring(self) -> dict[str, Any] | None:
        """In a prediction, the `shares`, `drifted` columns and `ids` against the model's run."""
        if "monitor" not in self.record["stages"]:
            return None
        return monitoring_as_json(self._parts.monitoring)

    @property
    def notices(self) -> list[str]:
        """What the user should know about this run."""
        found = [*self.table.notices, *self._parts.preparation["notices"]]
        found += self._parts.numbering["notices"]
        if changes := self.changes:
            found += changes["notices"] + drift_notices(changes["columns"], "the previous run")
        if self.monitoring:
            found += monitoring_notices(self.monitoring)
        return list(dict.fromkeys(found))
