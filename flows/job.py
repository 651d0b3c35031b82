"""The settings of a job: the same whether they come from flags, a TOML file or Python."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from swarmcluster.flows.methods import AUTO, FOR_CUTS, FOR_GROUPS, METHODS, estimator_class
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.exclusion import in_joined_file, without_excluded_keys

if TYPE_CHECKING:
    from swarmcluster.clustering.core.estimator import Clusterer

_LOCATIONS = ("inputs", "output", "previous", "model", "join")
_NO_BEARING_ON_LABELS = {
    *("output", "overwrite", "scheduler", "workers", "memory_limit", "wait_for_workers"),
    *("name", "cron", "timezone", "keep"),
}
COLUMN_SETTINGS = frozenset({"columns", "exclude", "describe", "kinds", "text", "weight"})
"""The settings that say which columns are clustered, and as what."""
LOG_SETTINGS = frozenset({"per", "time", "window"})
"""The settings that say how a log is reduced."""
_SETTING_OF_PARAMETER = {"n_clusters": "k", "metric": "metric", "random_state": "seed"}
# A password, which may hold a slash, unlike a port; or a token in the place of a web user.
_SECRET_BEFORE_HOST = re.compile(r"[\w+]+://[^/:]*:(?!\d*/)[^@]+@|https?://[^/?#]*@", re.I)
_SECRET_IN_QUERY = re.compile(r"(^|&)[^=&]*(sig|token|secret|key|credential|password)[^=&]*=", re.I)


class PrepareOptions(BaseModel):
    """How values are changed before they are clustered. The steps are taken in this order."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    impute: bool | None = None  # None: rows with a few gaps are filled in
    transform: Literal["auto", "none", "log1p", "arcsinh"] = "auto"
    cofactor: float | None = Field(None, gt=0, allow_inf_nan=False)  # None: an FCS file's, or 5
    scale: Literal["auto", "none", "standard", "robust"] = "auto"
    components: int | None = Field(None, ge=1)
    embed: str | None = None  # a model hub's name or a folder
    prompt: str | None = None  # goes before each embedded text; None: the model's own
    stop_words: list[str] = Field(default_factory=list)

    @field_validator("stop_words", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _words_and_phrases(cls, given: Any) -> Any:
        """Split text at commas and line ends, and put the words of any collection in order."""
        if isinstance(given, os.PathLike) or (isinstance(given, str) and given.endswith(".txt")):
            raise ValueError("give the words themselves, with commas between them, and not a file")
        if isinstance(given, str):
            given = re.split(r"[,\r\n]", given)
        if isinstance(given, Iterable):
            return sorted({str(one).strip() for one in given} - {""})
        return [] if given is None else given


class Job(InputOptions, PrepareOptions):
    """What to cluster, how, and where. Each setting is also a flag, and a key of a job file.

    Parameters
    ----------
    inputs : str or list of str
        Files, folders, globs or URLs.
    output : str
        The folder or URL of the run.
    model : str
        A stored run. The job then applies it, and fits nothing.
    method : str
        "auto", the default, or "ant", "bee", "fuzzy", "som" or "overlap".
    k : int, (int, int) or str
        The number of clusters, or a range such as "4..12". By default it is found.
    metric : str
        "euclidean", "cosine" or "haversine". By default it is cosine for text, haversine for a
        place, and otherwise the method's own.
    seed : int
        0 by default.
    set : dict
        Parameters of the method's estimator.
    previous : str
        A run whose clusters, numbers and names are continued.
    map : bool
        Give every row `map_x` and `map_y`. By default, only if the previous run has them.
    id, weight, truth : str
        The columns of the IDs, of the rows' weights and of known classes.
    text : str or list of str
        The column of the documents, or several whose texts are joined in this order.
    stop_words : list of str
        Words and phrases that make no topics and no keywords, in any case and word form.
    per, time, window : str
        The column of a log's entities, which are then clustered; its clock, unless that is evident;
        and how far back from the latest event it counts, such as "180d".
    join : str
        A table whose columns are added, by ID or by file name. They are only described by default.
    columns, exclude, describe : list of str
        The only columns to cluster; those never to store; those to profile but not to cluster.
    kinds : dict
        What to take a column for, by its name: "number", "category" or "vector".
    embed, prompt : str
        A sentence model's name or folder, and the text to put before each document.
    impute : bool
        True fills every gap with a median, and False none. By default, rows with few are filled.
    transform, cofactor : str, float
        "auto", "none", "log1p" or "arcsinh", which is of x / cofactor: an FCS file's own, or 5.
    scale : str
        "auto", "none", "standard" or "robust".
    components : int
        Reduce the rows to so many dimensions first.
    delimiter, decimal, encoding, sheet : str
        A file's separator, decimal mark and encoding, and a workbook's sheet. Found by default.
    header, skip_rows : bool, int
        Whether there is a row of names, and how many rows stand above the table. Likewise.
    compensate : bool
        Whether to apply an FCS file's spillover matrix. By default, unless that has been done.
    overwrite : bool
        Replace a run at the output.
    scheduler : str
        "threads", "processes" or a Dask address. By default the active client, or else threads.
    workers, memory_limit : int, int or str
        The number of local threads or processes, and each process's memory, such as "2GB".
    wait_for_workers : float or str
        How long a cluster may have no worker: seconds, or a time such as "10m", the default.
    name, cron, timezone, keep : str, str, str, int
        A schedule: its Prefect deployment, its times, their zone, and how many runs it keeps.

    Examples
    --------
    >>> from swarmcluster.flows import Job
    >>> job = Job(inputs="table.csv", output="run.zarr", k="4..12", memory_limit="2GB")
    >>> job.k, job.memory_limit
    ((4, 12), 2000000000)
    """

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    inputs: list[str] = Field(min_length=1)
    output: str
    model: str | None = None
    window: str | None = None

    method: str = AUTO
    k: int | tuple[int, int] | None = None
    metric: Literal["euclidean", "cosine", "haversine"] | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    set: dict[str, Any] = Field(default_factory=dict)
    previous: str | None = None
    map: bool | None = None  # None: only if the previous run has one

    overwrite: bool = False
    scheduler: str | None = None
    workers: int | None = Field(None, ge=1)
    memory_limit: int | None = Field(None, gt=0)
    wait_for_workers: float = Field(600.0, gt=0, allow_inf_nan=False)

    name: str | None = None
    cron: str | None = None
    timezone: str = "UTC"
    keep: int | None = Field(None, ge=1, strict=True)

    @classmethod
    def of(cls, **settings: Any) -> Self:
        """A job, or an InputError that names the first setting at fault."""
        try:
            return cls(**settings)
        except ValidationError as error:
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise InputError(_explain(faults[0])) from None

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **overrides: Any) -> Self:
        """A job from a TOML file, whose relative paths start at the file's folder."""
        path = Path(path)
        try:
            settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"Cannot read the job file {path}: {cause}") from None
        for name in settings.keys() & _LOCATIONS:
            settings[name] = _beside(path, settings[name])
        if isinstance(model := settings.get("embed"), str) and (path.parent / model).is_dir():
            settings["embed"] = files.absolute(path.parent / model)
        for name in ("set", "kinds"):  # flags add to these tables
            if isinstance(settings.get(name), dict):
                overrides[name] = settings[name] | overrides.get(name, {})
        return cls.of(**{"name": path.stem} | settings | overrides)

    @property
    def locations(self) -> list[str]:
        """All that the job reads: its inputs, and the joined file."""
        return [*self.inputs, *filter(None, [self.join])]

    def settings(self) -> dict[str, Any]:
        """The settings that the result depends on, as JSON, without any excluded value."""
        inputs = [without_excluded_keys(one, self.exclude) for one in self.inputs]
        read = {
            "inputs": inputs,
            "join": self.join and without_excluded_keys(self.join, in_joined_file(self.exclude)),
        }
        return self.model_dump(mode="json", exclude=_NO_BEARING_ON_LABELS) | read

    def new_estimator(self, method: str) -> "Clusterer":
        """An estimator of the job's method, or of one that `auto` may take, not yet fitted."""
        estimator = estimator_class(method)()
        known = estimator.get_params()
        for name in sorted(self.set.keys() - known):
            raise InputError(
                f"The {method} method has no parameter {name!r}. {suggestion(name, known)}"
            )
        estimator.set_params(**self.set, n_clusters=self.k, random_state=self.seed)
        estimator.metric = self.metric or ("cosine" if self.text else estimator.metric)
        return estimator

    def estimators(self) -> list["Clusterer"]:
        """The estimators that the job may fit: one, unless the method is still to be chosen."""
        if self.method != AUTO:
            return [self.new_estimator(self.method)]
        return [self.new_estimator(method) for method in (FOR_GROUPS, FOR_CUTS)]

    def check_params(self) -> None:
        """Raise for a parameter that no data could make right."""
        for estimator in self.estimators():
            estimator.check_params()

    def usual_metric(self) -> str:
        """The metric of the job's method, for rows that call for no other."""
        return "euclidean" if self.method == AUTO else estimator_class(self.method)().metric

    @model_validator(mode="before")
    @classmethod
    def _move_parameters_to_settings(cls, given: Any) -> Any:
        """Move k, the metric and the seed from `set` to the settings that they have.

        Parameters without a method are the ant method's.
        """
        if not isinstance(given, dict) or not isinstance(given.get("set"), dict):
            return given
        given = ({"method": "ant"} if given["set"] else {}) | given | {"set": dict(given["set"])}
        for parameter, name in _SETTING_OF_PARAMETER.items():
            if parameter in given["set"]:
                if given.get(name) is not None:
                    raise ValueError(f"Give {name} or the parameter {parameter}, not both")
                given[name] = given["set"].pop(parameter)
        if given["set"] and given.get("method") == AUTO:
            raise ValueError("--set names a parameter of one method, so choose that with --method")
        return given

    @model_validator(mode="after")
    def _keep_needs_a_schedule(self) -> Self:
        """Refuse `keep` without `cron`."""
        if self.keep is not None and self.cron is None:
            raise ValueError("keep counts the dated runs of a schedule, so it needs a cron line")
        return self

    # Prefect checks parameters against the JSON schema, so it must name all the forms taken.
    @field_validator("inputs", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _several_locations(cls, given: Any) -> Any:
        """Take one input or several, as absolute paths or URLs."""
        return [_location(one) for one in (given if isinstance(given, list | tuple) else [given])]

    @field_validator("output", "previous", "model", "join", mode="before")
    @classmethod
    def _one_location(cls, given: Any) -> Any:
        """Take a location as an absolute path or URL."""
        return _location(given)

    @field_validator("method")
    @classmethod
    def _known_method(cls, given: str) -> str:
        """Refuse a name that is not in the table of methods."""
        if given not in (AUTO, *METHODS):
            raise ValueError(f"choose one of {', '.join([AUTO, *METHODS])}, not {given!r}")
        return given

    @field_validator("k", mode="before", json_schema_input_type=int | str | list[int] | None)
    @classmethod
    def _count_or_range(cls, given: Any) -> Any:
        """Take k as a number, a pair or text such as "2..10"."""
        if given is None:
            return None
        text = "..".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
        ends = [int(end) for end in re.findall(r"\d+", text)]
        if not re.fullmatch(r"\s*\d+\s*(\.\.\s*\d+\s*)?", text) or not 1 <= ends[0] <= ends[-1]:
            raise ValueError(f"give a number from 1 up, or a rising range like 2..10, not {text}")
        return ends[0] if ends[0] == ends[-1] else tuple(ends)

    @field_validator("set", mode="before")
    @classmethod
    def _plain_values(cls, given: Any) -> Any:
        """Turn NumPy values among the parameters into lists and numbers."""
        if isinstance(given, dict):
            return {k: v.tolist() if hasattr(v, "tolist") else v for k, v in given.items()}
        return given

    @field_validator("memory_limit", mode="before", json_schema_input_type=int | str | None)
    @classmethod
    def _size(cls, given: Any) -> Any:
        """Take a size such as "2GB" as bytes."""
        from dask.utils import parse_bytes

        try:
            return parse_bytes(given) if isinstance(given, str) else given
        except ValueError:
            raise ValueError(f"give a size like 2GB or 512MiB, not {given!r}") from None

    @field_validator("wait_for_workers", mode="before", json_schema_input_type=float | str)
    @classmethod
    def _duration(cls, given: Any) -> Any:
        """Take a time such as "30m" as seconds."""
        from dask.utils import parse_timedelta

        try:
            return parse_timedelta(given) if isinstance(given, str) else given
        except (ValueError, LookupError, StopIteration):
            raise ValueError(f"give a time like 90s, 30m or 2h, not {given!r}") from None

    @field_validator("window", mode="before", json_schema_input_type=str | None)
    @classmethod
    def _window(cls, given: Any) -> Any:
        """Take a time such as "180d" or "6 months", or a `timedelta`."""
        if isinstance(given, timedelta):
            given = f"{given / timedelta(days=1):.10g}d"
        if given is not None:
            window_length(given := str(given).strip().lower())
        return given

    @field_validator("scheduler")
    @classmethod
    def _known_scheduler(cls, given: str | None) -> str | None:
        """Refuse a scheduler that is neither a local one nor an address."""
        if given not in (None, "threads", "processes") and not re.search(r":\d+$", given or ""):
            raise ValueError(
                f"choose threads, processes or an address like tcp://host:8786, not {given!r}"
            )
        return given


def window_length(window: str) -> timedelta:
    """The length of a window such as "180d". Raises ValueError for other text."""
    days = {"h": 1 / 24, "d": 1, "w": 7, "mo": 365.25 / 12, "y": 365.25}
    match = re.fullmatch(
        r"(\d{1,5}(?:\.\d+)?) ?(h|d|w|mo|y)(?:(?:our|r|ay|eek|nth|ear)s?)?", window
    )
    if match is None or not float(match[1]):
        raise ValueError(f"give a time like 12h, 180d, 8w, 6mo or 2y, not {window!r}")
    return timedelta(float(match[1]) * days[match[2]])


def suggestion(name: str, known: Collection[str]) -> str:
    """The sentence that follows "there is no `name`": the closest known name, or all of them."""
    close = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"There are: {', '.join(sorted(known))}."


def _location(given: Any) -> Any:
    """Make a path absolute. Refuses an empty one, and a URL that holds a secret."""
    if not isinstance(given, str | os.PathLike):
        return given
    if not os.fspath(given).strip():
        raise ValueError("the path is empty")
    url = files.absolute(given)
    for link in [] if files.is_local(url) else url.split("::"):
        if _SECRET_BEFORE_HOST.match(link) or _SECRET_IN_QUERY.search(urlsplit(link).query):
            raise ValueError(
                "the URL holds a secret, which would be stored with the run. "
                "Give credentials through the environment or fsspec's configuration"
            )
    return url


def _beside(job_file: Path, location: Any) -> Any:
    """Resolve a job file's relative paths from that file's folder."""
    if isinstance(location, list):
        return [_beside(job_file, one) for one in location]
    if isinstance(location, str) and location.strip() and files.is_local(location):
        return job_file.parent / os.path.expanduser(location)
    return location


def _explain(fault: Any) -> str:
    """Put one of pydantic's validation errors in the user's words."""
    message = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        return f"{message}."
    name = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        return f"A job has no setting {name!r}. {suggestion(name, Job.model_fields)}"
    if fault["type"] == "missing":
        return {"inputs": "Name at least one input.", "output": "Name an output with -o RUN."}[name]
    return f"{name}: {message}."
