"""From a job to what will be done. All that can be checked without writing is checked here."""

import hashlib
import importlib.metadata
import json
import platform
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any

from swarmcluster.flows.edits.request import Request
from swarmcluster.flows.embedder.declared import Embedder
from swarmcluster.flows.embedder.libraries import check_installed
from swarmcluster.flows.embedder.settings import read_embedder
from swarmcluster.flows.embedder.sources import is_folder, source_of
from swarmcluster.flows.job import Job, PrepareOptions
from swarmcluster.flows.methods import AUTO, estimator_class
from swarmcluster.flows.record.declared import Kind, Record
from swarmcluster.flows.record.origin import origin_of
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.locations import fingerprint
from swarmcluster.storage.store.earlier_defaults import settings_in_version
from swarmcluster.storage.store.migrations.steps import FORMAT_VERSION
from swarmcluster.storage.store.runs import Generation, open_generation

_PACKAGES = ("swarmcluster", "numpy", "scipy", "numba", "scikit-learn", "dask", "pyarrow")
_SETTINGS_OF_THE_MODEL = {
    *("method", "k", "metric", "seed", "set", "columns", "exclude", "describe", "text", "weight"),
    *PrepareOptions.model_fields,
}


@dataclass(frozen=True)
class Plan:
    """A job with its defaults resolved, and the runs that it names pinned to their generations."""

    kind: Kind
    job: Job
    fingerprint: str
    model: Generation | None = None  # of the run whose model is applied, cut again or edited
    previous: Generation | None = None
    request: Request | None = None  # of an edit
    encoder: Embedder | None = None  # the one that `--embed` names, or the model's

    def key(self) -> str:
        """A hash of all that the result depends on."""
        return self._key(importlib.metadata.version("swarmcluster"), FORMAT_VERSION)

    def made(self, generation: Generation) -> bool:
        """Whether a run is this plan's, under this or an earlier version of swarmcluster."""
        record = Parts(generation).record
        version = record["versions"]["swarmcluster"]
        plan = self
        if generation.format_version == 1 and self.kind in ("fit", "predict"):
            plan = replace(self, fingerprint=fingerprint(self.job.inputs, 1))
        return record["key"] == plan._key(version, generation.format_version)

    def _key(self, version: str, format_version: int) -> str:
        settings = settings_in_version(self.job.settings(), format_version) | {
            "model": self.model and self.model.name,
            "previous": self.previous and self.previous.name,
        }
        facts: list[Any] = [self.kind, settings, self.fingerprint, version]
        if self.request is not None:
            facts.append(asdict(self.request))
        if self.encoder is not None:
            facts += [self.encoder["revision"], self.encoder["weights"]]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()

    @property
    def fits(self) -> bool:
        """Whether it fits an estimator, as the recut of a method without a hierarchy must too."""
        if self.kind != "recut":
            return self.kind == "fit"
        return not estimator_class(self.job.method).can_recut

    @property
    def embeds(self) -> bool:
        """Whether it runs an encoder. A recut or an edit finds the vectors in its run's table."""
        return self.encoder is not None and self.kind in ("fit", "predict")

    def record(self) -> Record:
        """The record of a generation that has finished no stage yet."""
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        record = Record(
            key=self.key(),
            kind=self.kind,
            fitted_rows=self.model is None
            or self.fits
            or (self.kind != "predict" and Parts(self.model).record["fitted_rows"]),
            settings=self.job.settings(),
            fingerprint=self.fingerprint,
            versions={"python": platform.python_version(), **versions},
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            stages={},
        )
        if self.kind == "predict" and self.model is not None:
            record["origin"] = origin_of(self.model, self.job.output)
        return record


def plan_job(job: Job) -> Plan:
    """The plan of a fit or, if the job names a `model`, of a prediction."""
    return _plan_fit(job) if job.model is None else _plan_prediction(job, job.model)


def _plan_fit(job: Job) -> Plan:
    job.check_params()
    previous = None if job.previous is None else open_generation(job.previous)
    before = None if previous is None else Parts(previous)
    # A method that was chosen for words does not suit vectors, nor the other way round.
    if before is not None and job.method == AUTO and bool(before.job.embed) == bool(job.embed):
        job = job.model_copy(update={"method": before.choice["method"]})
    inputs = fingerprint(job.inputs)
    return Plan("fit", job, inputs, previous=previous, encoder=_encoder_of_fit(job, before))


def _encoder_of_fit(job: Job, before: Parts | None) -> Embedder | None:
    if job.embed is None:
        return None
    if job.columns is not None:
        raise InputError("--embed clusters the text, and --columns other columns. Leave one out.")
    check_installed()
    earlier = None if before is None else before.transform["encoder"]
    if earlier is not None and earlier["name"] == job.embed and not is_folder(earlier):
        source_of(earlier)
        return earlier  # a new commit on the hub must not move the clusters of a refit
    return read_embedder(job.embed, job.prompt)


def _plan_prediction(job: Job, model: str) -> Plan:
    fitted = Parts(open_generation(model)).fitted
    if files.is_same(job.output, fitted.url) or (job.cron and files.is_same(job.output, model)):
        raise InputError(
            "A prediction needs its model, and cannot replace it. Name another output."
        )
    for name in sorted(_SETTINGS_OF_THE_MODEL | {"previous"}):
        given = getattr(job, name)
        if given != Job.model_fields[name].get_default(call_default_factory=True):
            raise InputError(f"A prediction takes its settings from the model. Leave out {name}.")
    inherited = {name: getattr(fitted.job, name) for name in _SETTINGS_OF_THE_MODEL}
    if (encoder := fitted.transform["encoder"]) is not None:
        check_installed()
        source_of(encoder)
    job = job.model_copy(update=inherited)
    return Plan("predict", job, fingerprint(job.inputs), fitted.generation, encoder=encoder)


def plan_recut(model: str, **settings: Any) -> Plan:
    """The plan to divide a run's rows again. `settings` are `k`, `output` and resources."""
    fitted = Parts(open_generation(files.absolute(model)))
    parameters = {name: one for name, one in fitted.job.set.items() if name != "init"}
    changed = {"model": model, "previous": None, "method": fitted.choice["method"]}
    job = Job.of(**fitted.job.settings() | changed | {"set": parameters} | settings)
    if not isinstance(job.k, int):
        raise InputError("A recut takes one number of clusters, not a range.")
    encoder = fitted.transform["encoder"]
    return Plan("recut", job, fitted.record["fingerprint"], fitted.generation, encoder=encoder)


def plan_edit(run: Generation, request: Request, **settings: Any) -> Plan:
    """The plan to edit a run's clusters. `settings` are `output` and resources."""
    fitted = Parts(run)
    if wrong := sorted(settings.keys() & fitted.job.settings().keys()):
        raise InputError(f"An edit takes its settings from the run. Leave out {wrong[0]}.")
    if not fitted.record["fitted_rows"]:
        raise InputError(
            f"{fitted.url} is a prediction. Edit the run that it came from, and predict again."
        )
    numbering = fitted.numbering
    request.check(numbering["numbers"].tolist(), fitted.names, numbering["next_number"])
    changed = {"model": fitted.url, "previous": None, "method": fitted.choice["method"]}
    job = Job.of(**fitted.job.settings() | changed | settings)
    if files.is_same(job.output, fitted.url):
        raise InputError("An edit never changes its run. Name another output.")
    encoder = fitted.transform["encoder"]
    return Plan("edit", job, fitted.record["fingerprint"], run, request=request, encoder=encoder)
