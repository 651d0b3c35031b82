"""From a job to what will be done. All that can be checked without writing is checked here."""

import hashlib
import importlib.metadata
import json
import platform
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.flows.job import Job
from swarmcluster.flows.methods import make_estimator, supplies
from swarmcluster.flows.results.run import Run, open_run
from swarmcluster.flows.transform_options import PrepareOptions
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store.runs import Generation, open_generation
from swarmcluster.storage.table.ingest import fingerprint

_PACKAGES = ("swarmcluster", "numpy", "scipy", "numba", "scikit-learn", "dask", "pyarrow")
_OF_THE_MODEL = {
    *("method", "k", "metric", "seed", "set", "columns", "exclude", "text", "weight"),
    *PrepareOptions.model_fields,
}


@dataclass(frozen=True)
class Plan:
    """A job with its blanks filled in, and the runs that it names pinned to their generations."""

    kind: Literal["fit", "predict", "recut"]
    job: Job
    fingerprint: str
    source: Generation | None = None  # whose model is applied or cut again
    previous: Generation | None = None

    @property
    def key(self) -> str:
        """Equal for two plans only if the work of one is right for the other."""
        settings = self.job.settings() | {
            "model": self.source and self.source.name,
            "previous": self.previous and self.previous.name,
        }
        facts = [self.kind, settings, self.fingerprint, importlib.metadata.version("swarmcluster")]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()

    @property
    def fitted_rows(self) -> bool:
        """Whether this run's rows are the ones that its model was fitted to."""
        if self.source is None:
            return True
        return self.kind == "recut" and bool(self.source.record()["fitted_rows"])

    def record(self) -> dict[str, Any]:
        """What a generation says about itself."""
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        return {
            "key": self.key,
            "kind": self.kind,
            "fitted_rows": self.fitted_rows,
            "settings": self.job.settings(),
            "fingerprint": self.fingerprint,
            "versions": {"python": platform.python_version(), **versions},
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
        }


def plan_job(job: Job) -> Plan:
    """The plan of a fit or, if the job names a `model`, of a prediction."""
    return _plan_fit(job) if job.model is None else _plan_prediction(job, job.model)


def _plan_fit(job: Job) -> Plan:
    if job.text is not None and job.metric is None:
        job = job.model_copy(update={"metric": "cosine"})
    estimator = make_estimator(job)
    estimator.check_params()
    job = job.model_copy(update={"metric": estimator.metric})
    previous = None if job.previous is None else open_generation(job.previous)
    return Plan("fit", job, fingerprint(job.inputs), previous=previous)


def _plan_prediction(job: Job, model: str) -> Plan:
    source = open_generation(model)
    fitted = Run(source).job
    for name in sorted(_OF_THE_MODEL | {"previous"}):
        given = getattr(job, name)
        if given != Job.model_fields[name].get_default(call_default_factory=True):
            raise InputError(f"A prediction takes its settings from the model. Leave out {name}.")
    job = job.model_copy(update={name: getattr(fitted, name) for name in _OF_THE_MODEL})
    return Plan("predict", job, fingerprint(job.inputs), source)


def plan_recut(model: str, **settings: Any) -> Plan:
    """The plan to cut a run's hierarchy again. `settings` are `k`, `output` and resources."""
    run = open_run(model)
    job = Job.of(**run.job.settings() | {"model": model, "previous": None} | settings)
    estimator = make_estimator(job)
    if not supplies(estimator, "recut"):
        raise DataError(
            f"The {job.method} method keeps no hierarchy to cut again. Run it anew with another -k."
        )
    if not isinstance(job.k, int):
        raise InputError("A recut takes one number of clusters, not a range.")
    return Plan("recut", job, run.record["fingerprint"], run.generation)
