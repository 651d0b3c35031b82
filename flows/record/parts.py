"""Read and write the parts of a run, whose types are in `declared.py`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    TypeVar,
    cast,
)

from swarmcluster.flows.embedder.model import Embedder
from swarmcluster.flows.job import Job
from swarmcluster.flows.methods import estimator_class
from swarmcluster.flows.record.declared import (
    Absent,
    Baseline,
    Changes,
    Choice,
    Edits,
    FitCost,
    Labelled,
    Merge,
    ModelSummary,
    Monitoring,
    Numbered,
    Numbering,
    Preparation,
    PreparedBlocks,
    PreviousLabels,
    Record,
    Scores,
    Shapes,
    SharedIds,
    Space,
    Split,
    StoredModel,
    StoredTransform,
    Topics,
    numbers_of,
)
from swarmcluster.flows.record.origin import Origin, find_model
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import Array, StoredArray
from swarmcluster.storage.store.migrations.earlier_defaults import settings_in_version
from swarmcluster.storage.store.runs import ROWS, TABLE, Generation

if TYPE_CHECKING:  # opening a run must not wait for numba and scikit-learn
    from swarmcluster.clustering.core.estimator import Clusterer
    from swarmcluster.clustering.core.workspace import Piece
    from swarmcluster.clustering.layout.placing import Map
    from swarmcluster.clustering.metrics.outliers import Reference
    from swarmcluster.storage.table.stored import Table

T = TypeVar("T")


class _Part(Generic[T]):
    """An attribute of `Parts` that is a group of the same name in the store."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, parts: Parts, owner: type) -> T:
        if self.name not in vars(parts):
            vars(parts)[self.name] = self.load(parts)
        return cast(T, vars(parts)[self.name])

    def __set__(self, parts: Parts, value: T) -> None:
        vars(parts).pop(self.name, None)
        self.save(parts, value)

    def load(self, parts: Parts) -> Any:
        """Read the part from the store."""
        return parts.generation.load(self.name)

    def save(self, parts: Parts, value: T) -> None:
        """Write the part to the store."""
        parts.generation.save(self.name, value)


class _Checkpoint(_Part[T]):
    """A part that is kept in the workspace. It is None until it is assigned."""

    def load(self, parts: Parts) -> Any:
        return parts.generation.workspace().load(self.name)

    def save(self, parts: Parts, value: T) -> None:
        parts.generation.workspace().save(self.name, value)


class _OfTheModel(_Part[T]):
    """A part that can hold training rows, so that a prediction reads it from its model's run.

    What is assigned in a prediction is a checkpoint, and goes when the run is published.
    """

    def load(self, parts: Parts) -> Any:
        if parts.origin is None:
            return parts.generation.load(self.name)
        held = parts.generation.workspace().load(self.name)
        return getattr(parts.fitted, self.name) if held is None else held

    def save(self, parts: Parts, value: T) -> None:
        home = parts.generation
        (home if parts.origin is None else home.workspace()).save(self.name, value)


class Parts:
    """The parts of one generation. Reading an attribute loads it, and assigning to it stores it."""

    transform: _Part[StoredTransform] = _OfTheModel()
    preparation: _Part[Preparation] = _Part()
    choice: _Part[Choice] = _Part()
    model: _Part[StoredModel] = _OfTheModel()
    cost: _Part[FitCost] = _Part()
    edits: _Part[Edits | None] = _OfTheModel()
    absent: _Part[Absent | None] = _OfTheModel()
    reference: _Part[Reference | None] = _OfTheModel()  # None before format version 3
    map: _Part[Map | None] = _OfTheModel()  # only with `--map`; None if rows are their own map
    numbering: _Part[Numbering] = _Part()
    scores: _Part[Scores] = _Part()
    stability: _Part[Array | None] = _Part()  # by label; NaN where no refit could tell
    topics: _Part[Topics | None] = _Part()
    changes: _Part[Changes] = _Part()  # only with a previous run
    monitoring: _Part[Monitoring] = _Part()  # only in a prediction
    # These two are of fitted rows. They are None in a prediction, and before format version 3.
    baseline: _Part[Baseline | None] = _Part()
    id_hashes: _Part[list[Piece] | None] = _Part()  # for each block of the table
    model_summary: _Part[ModelSummary] = _Part()  # only with an `origin`

    prepared: _Checkpoint[PreparedBlocks] = _Checkpoint()
    used_embedder: _Checkpoint[Embedder | None] = _Checkpoint()  # with what its stage has learnt
    first_centres: _Checkpoint[Array | None] = _Checkpoint()
    labelled: _Checkpoint[Labelled] = _Checkpoint()
    numbered: _Checkpoint[Numbered] = _Checkpoint()
    coordinates: _Checkpoint[list[Piece] | None] = _Checkpoint()
    previous_labels: _Checkpoint[PreviousLabels | None] = _Checkpoint()
    shared_ids: _Checkpoint[SharedIds | None] = _Checkpoint()

    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self.url = generation.url.rpartition("/")[0]  # of the run
        self.table_url, self.rows_url = f"{generation.url}/{TABLE}", f"{generation.url}/{ROWS}"

    @cached_property
    def record(self) -> Record:
        """How the run was made."""
        return cast(Record, self.generation.record())

    @cached_property
    def job(self) -> Job:
        """The run's settings."""
        return Job.of(**self.record["settings"], output=self.url)

    @property
    def origin(self) -> Origin | None:
        """Where its model is, if the run is a prediction."""
        return self.record.get("origin")

    @property
    def fitted(self) -> Parts:
        """The run that holds the model: this one, unless it is a prediction."""
        return self if self.origin is None else Parts(find_model(self.origin, self.url))

    def summarise_model(self) -> ModelSummary:
        """What results need of the model: a prediction's stored summary, or else a new one."""
        if self.origin is not None:
            return self.model_summary
        transform = self.transform
        places = [fields["columns"] for fields in self._encoders("place")]
        return ModelSummary(
            space=Space(metric=transform["metric"], places=places, offset=transform["offset"]),
            numbers=self.unedited["numbers"],
            edits=[numbers_of(edit) for edit in self.edit_list],
        )

    @property
    def embedder(self) -> Embedder | None:
        """The model that embedded the run's documents, if one did."""
        return embedder_of(self.transform)

    @property
    def is_from_words(self) -> bool:
        """Whether the rows are components of TF-IDF. An embedder's are vectors like any others."""
        return bool(self._encoders("words"))

    def _encoders(self, kind: str) -> list[dict[str, Any]]:
        """The stored fields of the transform's encoders of one kind."""
        return [one["fields"] for one in self.transform["encoders"] if one["name"] == kind]

    @property
    def edit_list(self) -> list[Merge | Split]:
        """The run's merges and splits, in their order."""
        return [] if self.edits is None else self.edits["steps"]

    @classmethod
    def of_the_model(cls) -> list[str]:
        """The names of the parts that a prediction leaves in its model's run."""
        return [name for name, part in vars(cls).items() if isinstance(part, _OfTheModel)]

    def declared(self) -> list[str]:
        """The names of the parts that this run stores once it is published."""
        left_out = _Checkpoint | _OfTheModel if self.origin else _Checkpoint
        has = {
            "changes": "compare" in self.record["stages"],
            "map": "map" in self.record["stages"],
            "monitoring": "monitor" in self.record["stages"],
            "model_summary": self.origin is not None,
        }
        return [
            name
            for name, part in vars(Parts).items()
            if isinstance(part, _Part) and not isinstance(part, left_out) and has.get(name, True)
        ]

    def check_whole(self) -> None:
        """Read a published run, and raise DamageError for anything that is missing or damaged."""
        self.generation.check_whole()
        for name in [*self.declared(), "job", "outputs"]:
            getattr(self, name)
        self.table.check_whole()

    def has_settings(self, job: Job, names: Collection[str]) -> bool:
        """Whether a job gives the named settings as this run's command did."""
        given = settings_in_version(job.settings(), self.generation.format_version)
        return all(given.get(name) == self.record["settings"].get(name) for name in names)

    @cached_property
    def table(self) -> Table:
        """The input as it was read."""
        from swarmcluster.storage.table.stored import Table

        return Table(self.table_url)

    @cached_property
    def outputs(self) -> dict[str, StoredArray]:
        """A value for each row of the table, by name. Clusters have their stable numbers."""
        names = arrays.read_attributes(self.rows_url)["outputs"]
        opened = {name: arrays.open_array(f"{self.rows_url}/{name}") for name in names}
        # A stamp lets their chunks be cached. Each holds several blocks, which are read one by one.
        return {name: replace(one, stamp=arrays.new_stamp()) for name, one in opened.items()}

    @cached_property
    def estimator(self) -> Clusterer:
        """The fitted estimator that `model` holds."""
        return load_estimator(self.choice["method"], self.model)

    @property
    def unedited(self) -> Shapes:
        """The model's own clusters, by its labels."""
        return self.shapes if self.edits is None else self.edits["unedited"]

    @cached_property
    def shapes(self) -> Shapes:
        """The run's clusters. These few of its `scores` are read without the profiles."""
        keys = list(Shapes.__annotations__)
        found = vars(self).get("scores") or self.generation.load("scores", keys)
        return cast(Shapes, {key: found[key] for key in keys})

    @property
    def n_noise(self) -> int:
        """How many rows the run left as noise."""
        return int(self.generation.load("scores", ["metrics"])["metrics"]["noise"])

    @property
    def names(self) -> dict[int, str]:
        """The names that clusters have been given, by number."""
        return {int(number): name for number, name in self.numbering["names"].items()}


def embedder_of(transform: StoredTransform) -> Embedder | None:
    """The model that embedded a transform's documents, if one did."""
    embedded = (one["fields"] for one in transform["encoders"] if one["name"] == "embedded")
    return next((fields["embedder"] for fields in embedded), None)


def stored_model(estimator: Clusterer) -> StoredModel:
    """A fitted estimator as a run stores it."""
    return StoredModel(parameters=estimator.get_params(), fields=estimator.get_model())


def load_estimator(method: str, model: StoredModel) -> Clusterer:
    """The estimator that was stored."""
    return estimator_class(method)(**model["parameters"]).set_model(model["fields"])
