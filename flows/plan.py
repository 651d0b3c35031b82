"""What a verb has decided to do, before anything is written."""

import hashlib
import importlib.metadata
import json
import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from swarmcluster.flows.embedder.model import Embedder, identity
from swarmcluster.flows.job import Job
from swarmcluster.flows.record.declared import Record
from swarmcluster.flows.record.origin import origin_of
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.store.runs import Generation
from swarmcluster.storage.table.layout import LayoutRules

_PACKAGES = ("swarmcluster", "numpy", "scipy", "numba", "scikit-learn", "dask", "pyarrow")
_OTHER_RUNS = ("model", "previous")  # they count by their generations, so that they may be moved


@dataclass(frozen=True)
class Plan:
    """A job with its defaults resolved, and the runs that it names pinned to their generations."""

    verb: str  # its key in `VERBS`
    job: Job
    fingerprint: str  # of the input
    rules: LayoutRules | None  # by which the input is read; None if the model's table is copied
    model: Generation | None = None  # the run that it starts from, unless it fits a new one
    previous: Generation | None = None
    embedder: Embedder | None = None  # the one that it runs
    options: dict[str, Any] = field(default_factory=dict)  # the verb's own, as JSON
    fits: bool = True  # whether it fits an estimator
    fitted_rows: bool = True  # whether its rows are the ones that its estimator is fitted to
    n_clusters: int | None = None  # if about that many are known to come
    refers_to_model: bool = False  # whether its run leaves the model in the run that has it
    recorded_as: str | None = None  # the run's `kind`, if that is not the verb

    @property
    def source(self) -> Parts:
        """The parts of the `model` run."""
        assert self.model is not None
        return Parts(self.model)

    @property
    def before(self) -> Parts:
        """The parts of the `previous` run."""
        assert self.previous is not None
        return Parts(self.previous)

    def key(self) -> str:
        """A hash of all that the result depends on."""
        return self._key(self.job.settings(), importlib.metadata.version("swarmcluster"))

    def made(self, generation: Generation) -> bool:
        """Whether a run is what this plan gives, or gave under the version that made the run."""
        run, unnamed = Parts(generation), dict.fromkeys(_OTHER_RUNS)
        if run.job.settings() | unnamed != self.job.settings() | unnamed:
            return False
        record = run.record
        return record["key"] == self._key(record["settings"], record["versions"]["swarmcluster"])

    def record(self) -> Record:
        """The record of a generation that has finished no stage yet."""
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        record = Record(
            key=self.key(),
            kind=self.recorded_as or self.verb,
            fitted_rows=self.fitted_rows,
            settings=self.job.settings(),
            fingerprint=self.fingerprint,
            versions={"python": platform.python_version(), **versions},
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            stages={},
        )
        if self.refers_to_model:
            record["origin"] = origin_of(self.source.generation, self.job.output)
        return record

    def _key(self, settings: dict[str, Any], version: str) -> str:
        """Hash the plan, with these settings and this version of swarmcluster."""
        runs = {name: (run := getattr(self, name)) and run.name for name in _OTHER_RUNS}
        facts = [self.recorded_as or self.verb, settings | runs, self.fingerprint, version]
        if self.options:
            facts.append(self.options)
        if self.embedder is not None:
            facts += identity(self.embedder)
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
