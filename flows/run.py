"""`Run`, a result that can be applied, edited and saved, and the functions that give one."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

from swarmcluster.flows import series
from swarmcluster.flows.curation import RunCuration
from swarmcluster.flows.job import Job, suggestion
from swarmcluster.flows.record import copies
from swarmcluster.flows.record.parts import load_estimator
from swarmcluster.flows.results.views import RunViews
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.verbs.table import VERBS, verb_module
from swarmcluster.storage import files, temporary
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store import runs
from swarmcluster.storage.store.arrays import StoredArray

if TYPE_CHECKING:
    import pandas as pd

    from swarmcluster.clustering.core.estimator import Clusterer

_Location = str | os.PathLike[str]
_Names = Sequence[str] | str


def open_run(location: _Location) -> "Run":
    """Open a stored run. Nothing of it is read until it is asked for.

    Parameters
    ----------
    location : str or path
        A run's folder or URL. A schedule's folder stands for its latest run.

    Returns
    -------
    Run

    Examples
    --------
    >>> import swarmcluster
    >>> _ = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], k=2, output="run.zarr")
    >>> swarmcluster.open_run("run.zarr").metrics["n_clusters"]
    2
    """
    return Run(runs.open_generation(files.absolute(location)))


def run_job(job: Job) -> "Run":
    """Carry out a job as the command does: fit, or predict if it names a `model`.

    Parameters
    ----------
    job : Job
        With a `cron` line, the run is added to the series at the job's output.

    Returns
    -------
    Run

    Examples
    --------
    >>> import pandas as pd
    >>> from swarmcluster.flows import Job, run_job
    >>> pd.DataFrame({"x": [0.1, 0.2, 9.1, 9.2]}).to_csv("table.csv", index=False)
    >>> run_job(Job(inputs="table.csv", output="run.zarr", method="bee", k=2)).method
    'bee'
    """
    from swarmcluster.flows.dispatch import carry_out

    return Run(carry_out(job))


def apply_verb(verb: str, run: "Run", **options: Any) -> runs.Generation:
    """Make a new run from a stored one, by a verb with its options and the job's `output`."""
    from swarmcluster.flows.pipeline import run_plan

    known = [name for name, one in VERBS.items() if one.help]
    if verb not in known:
        raise InputError(f"A run has no verb {verb!r}. {suggestion(verb, known)}")
    runs.check_published(run._parts.generation)
    plan = verb_module(verb).plan(run._parts, **options)
    output = plan.job.output
    if not series.is_series(output):
        return run_plan(plan)

    def make() -> runs.Generation:
        """Write the new run into the series, unless that would put later runs aside."""
        if runs.published(output) != run._parts.generation and not plan.job.overwrite:
            raise InputError(
                f"{run.url} is not the latest run of the series {output}. Start from the series "
                "itself, or pass --overwrite to make the result its latest run all the same."
            )
        job = plan.job.model_copy(update={"output": series.next_url(output)})
        return run_plan(replace(plan, job=job))

    return series.add_run(output, make, run.permissions(output), is_prediction=not plan.fitted_rows)


def cluster(
    data: Any,
    *,
    output: _Location | None = None,
    method: str | None = None,
    k: int | str | Sequence[int] | None = None,
    metric: Literal["euclidean", "cosine", "haversine"] | None = None,
    seed: int | None = None,
    set: Mapping[str, Any] | None = None,
    previous: "Run | _Location | None" = None,
    model: "Run | _Location | None" = None,
    map: bool | None = None,
    id: str | None = None,
    columns: _Names | None = None,
    exclude: _Names | None = None,
    describe: _Names | None = None,
    kinds: Mapping[str, str] | None = None,
    text: str | Sequence[str] | None = None,
    stop_words: str | Iterable[str] | None = None,
    embed: str | None = None,
    prompt: str | None = None,
    weight: str | None = None,
    truth: str | None = None,
    per: str | None = None,
    time: str | None = None,
    window: str | timedelta | None = None,
    join: Any = None,
    impute: bool | None = None,
    transform: Literal["auto", "none", "log1p", "arcsinh"] | None = None,
    cofactor: float | None = None,
    scale: Literal["auto", "none", "standard", "robust"] | None = None,
    components: int | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    compensate: bool | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    memory_limit: int | str | None = None,
    wait_for_workers: float | str | None = None,
    overwrite: bool | None = None,
    name: str | None = None,
    cron: str | None = None,
    timezone: str | None = None,
    keep: int | None = None,
    **misspelt: object,
) -> "Run":
    """Cluster a table, vectors or documents. A setting that is None takes its default.

    Parameters
    ----------
    data : frame, table, array, AnnData, path or list of paths
        A pandas, polars or Dask frame, an Arrow table, or a NumPy, sparse, Dask or Zarr array.
    output : str or path
        Where to store the run. Without it, the run is deleted with the last reference to it.
    method : str
        "auto", the default, or "ant", "bee", "fuzzy", "som" or "overlap".
    k : int or (int, int)
        The number of clusters, or a range to choose it from. By default it is found.
    metric : str
        "euclidean", "cosine" or "haversine". By default it follows from the data and the method.
    seed : int
        0 by default.
    set : dict
        Parameters of the method's estimator.
    previous : Run or path
        Continue this run's clusters, numbers and names.
    model : Run or path
        Apply this run and fit nothing, as `Run.predict` does.
    map : bool
        Give every row `map_x` and `map_y`. By default, only if the previous run has them.
    id, weight, truth : str
        The columns of the IDs, of the rows' weights and of known classes.
    per, time, window : str
        The column of a log's entities, which are then clustered; its clock, unless that is evident;
        and how far back from the latest event it counts, such as "180d".
    join : frame or path
        A table whose columns are added, by ID or by file name. They are only described by default.
    columns, exclude, describe : list of str
        The only columns to cluster; those never to store; those to profile but not to cluster.
    kinds : dict
        What to take a column for, by its name: "number", "category" or "vector".
    text : str or list of str
        The column of the documents, or several whose texts are joined in this order.
    stop_words : list of str
        Words and phrases that make no topics and no keywords, in any case and word form.
    embed, prompt : str
        A sentence model's name or folder, and the text to put before each document.
    impute, transform, cofactor, scale, components : optional
        How values are filled, transformed, scaled and reduced, as for `Job`.
    delimiter, decimal, encoding, header, skip_rows, sheet, compensate : optional
        How files are read, as for `Job`.
    scheduler, workers, memory_limit, wait_for_workers : optional
        Where the work is done, as for `Job`.
    overwrite : bool
        Replace a run at the output.
    name, cron, timezone, keep : optional
        With `cron`, the run is added to the series at the output, as for `Job`.
    **misspelt : object
        Any other keyword is a ValueError that suggests the closest setting.

    Returns
    -------
    Run

    Examples
    --------
    >>> import pandas as pd, swarmcluster
    >>> shops = pd.DataFrame({"sales": [1.5, 1.7, 80.2, 80.9], "store": [7, 7, 12, 12]})
    >>> run = swarmcluster.cluster(shops, k=2, kinds={"store": "category"})
    >>> run.metrics["sizes"]
    {'0': 2, '1': 2}
    """
    arguments = dict(locals())
    from swarmcluster.clustering.core.fit_warnings import warn_of
    from swarmcluster.flows.dispatch import carry_out
    from swarmcluster.flows.frames import as_files, as_joined_file

    if "inputs" in misspelt:
        raise InputError("The data is the first argument. Leave out inputs.")
    for given in (model, previous):
        if isinstance(given, Run):
            runs.check_published(given._parts.generation)
    settings = {
        setting: value.url if isinstance(value, Run) else value
        for setting, value in (arguments | misspelt).items()
        if value is not None and setting not in ("data", "output", "misspelt")
    }
    with temporary.folder() as folder:
        inputs, index = as_files(data, folder, **settings)
        if join is not None:
            settings["join"] = as_joined_file(join, folder, exclude)
        run = _made(
            lambda url: carry_out(Job.of(inputs=inputs, output=url, **settings)), output, index
        )
    warnings = run._parts.estimator.warning_notices() if run.kind == "fit" else []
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
    folder = temporary.Folder()
    try:
        return Run(make(f"{folder.path}/run.zarr"), index)
    except BaseException:
        folder.remove()
        raise


def _unpickled(content: dict[str, bytes | None], index: "pd.Index | None") -> "Run":
    """A temporary run with the files that a pickle holds."""
    return _made(lambda url: copies.unpacked(content, os.fspath(url)), None, index)


class Run(RunViews, RunCuration):
    """The result of a job, as `cluster`, `run_job` and `open_run` give it.

    It never changes: a prediction, a recut or an edit gives a new run. Values for each row are in
    input order, with −1 for noise and −2 for a row that was set aside.

    Attributes
    ----------
    labels, ids : ndarray
        Each row's cluster, and its ID or position.
    outputs : dict
        Each of the values for a row, such as "distance", as an array that is read by slice.
    vectors : Vectors
        The rows as they were clustered, as an array that is read by slice.
    names, titles, stability : dict
        By cluster number: the name that it was given, its title, and how well it comes back.
    families : dict
        By number in `cluster_coarse`, largest first: each family's `title`, its `rows`, and the
        numbers of its `clusters`. It is empty without a hierarchy, or with under eight clusters.
    edits : list of dict
        The merges and splits in order, as the numbers that each went `from` and `to`.
    metrics, topics, changes : dict or None
        Counts and measures of quality; keywords of documents; differences from the previous run.
    monitoring : dict or None
        In a prediction: each cluster's change of share, and the columns that have drifted.
    profiles : DataFrame
        What sets each cluster apart, in the input's units.
    method, reason, verdict, notices : str, str, Verdict, list of str
        What was fitted, why, how far it can be trusted, and what else the user should know.
    estimator, numbers : Clusterer, ndarray
        The fitted estimator, which takes transformed rows, and the number for each of its labels.
    table, preparation, transform : Table, dict, dict
        The input as it was read, a summary of what was done to it, and the stored transform.
    job, record : Job, dict
        The settings; the fingerprint, the versions and each stage's seconds.

    Examples
    --------
    >>> import swarmcluster
    >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
    >>> run
    <Run: bee, 4 rows, 2 clusters>
    >>> len(run.labels), run.outputs["distance"][:2].shape
    (4, (2,))
    """

    def __init__(self, generation: runs.Generation, index: "pd.Index | None" = None) -> None:
        super().__init__(generation)
        self._index = None if index is None or self.job.per else index  # a log's is of its events
        if self.is_temporary and (origin := self._parts.origin) is not None:
            temporary.keep_for(generation, origin["url"])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a temporary run with its files, and any other as a reference to its store."""
        if self.is_temporary:
            return _unpickled, (copies.packed(self._parts), self._index)
        return Run, (self._parts.generation, self._index)

    @cached_property
    def outputs(self) -> dict[str, StoredArray]:
        """`labels`, `distance` and the method's own, as handles that read slices of rows."""
        if not self.is_temporary:
            return self._parts.outputs
        return {name: copies.PickledByValue.of(one) for name, one in self._parts.outputs.items()}

    @cached_property
    def estimator(self) -> "Clusterer":
        """The fitted estimator. It takes transformed rows, and its labels index `numbers`."""
        if not self.is_temporary:
            return self._parts.estimator
        return load_estimator(self.method, copies.in_memory(self._parts.model))

    def to_pandas(
        self, columns: Sequence[str] = (), *, outlier_score: bool = True
    ) -> "pd.DataFrame":
        """Give each row's ID, cluster and other outputs as a frame, on the clustered one's index.

        Parameters
        ----------
        columns : list of str
            Input columns to carry along; "*" for all.
        outlier_score : bool
            False leaves that column out, and saves the time of computing it.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> list(run.to_pandas())
        ['row', 'cluster', 'distance', 'outlier_score']
        """
        from swarmcluster.flows.export import as_frame, input_columns

        names = input_columns(self.table, columns)
        return as_frame(self, names, self._index, self._outlier_scores if outlier_score else None)

    def export(
        self,
        file: _Location,
        *,
        columns: Sequence[str] = (),
        long: bool = False,
        profiles: bool = False,
        vectors: bool = False,
        outlier_score: bool = True,
        overwrite: bool = False,
        **resources: Any,
    ) -> None:
        """Write each row's cluster to a file, as the command `export` does.

        Parameters
        ----------
        file : str or path
            A .csv, .parquet or .h5ad file or URL, or "-" to print CSV.
        columns : list of str
            Input columns to carry along; "*" for all.
        long : bool
            Write a line for each membership instead.
        profiles : bool
            Write a line for each cluster instead.
        vectors : bool
            Write each row's ID and `vector` instead, as a file that can be clustered.
        outlier_score : bool
            False leaves that column out, and saves the time of computing it.
        overwrite : bool
            Also replace a file that is no earlier export.
        **resources : optional
            `scheduler`, `workers`, `memory_limit`, `wait_for_workers` and `scratch`, for computing
            the outlier scores. By default that is done on threads.

        Examples
        --------
        >>> import pandas as pd, swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> run.export("clusters.parquet")
        >>> pd.read_parquet("clusters.parquet").shape
        (4, 4)
        """
        from swarmcluster.flows.export import export, export_profiles, export_vectors
        from swarmcluster.flows.results.curation.working import planned

        planned(self._parts, "export", resources)
        if vectors and (long or profiles):
            raise InputError("--vectors goes with neither --long nor --profiles.")
        if vectors:
            export_vectors(self, file, columns, overwrite=overwrite)
            return
        if not profiles:
            notices = export(
                self,
                file,
                columns=columns,
                long=long,
                outlier_score=outlier_score,
                overwrite=overwrite,
                **resources,
            )
        elif len(columns) or long:
            raise InputError("--profiles goes with neither --columns nor --long.")
        else:
            notices = export_profiles(self, file, overwrite=overwrite)
        for notice in notices:
            log.warning("%s", notice)

    def predict(self, data: Any, **settings: Any) -> "Run":
        """Give raw rows the clusters of this run. Columns are matched by name.

        Parameters
        ----------
        data : frame, table, array, AnnData, path or list of paths
            The new rows.
        **settings : optional
            Those of `cluster` for the output, the ID, the truth, reading files and the resources.

        Returns
        -------
        Run

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> bool(run.predict([[9.15]]).labels[0] == run.labels[3])
        True
        """
        return cluster(data, model=self, **settings)

    def recut(self, k: int, **settings: Any) -> "Run":
        """Divide the run's rows into another number of clusters, which are numbered afresh.

        Parameters
        ----------
        k : int
            The number of clusters.
        **settings : optional
            Those of `cluster` for the output and the resources.

        Returns
        -------
        Run

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [5.1], [9.2]], method="bee", k=2)
        >>> run.recut(3)
        <Run: bee, 4 rows, 3 clusters>
        """
        return self.apply("recut", k=k, **settings)

    def rename(self, names: Mapping[int, str], **settings: Any) -> "Run":
        """Name clusters.

        Parameters
        ----------
        names : dict
            A name for some cluster numbers. An empty name takes one away.
        **settings : optional
            Those of `cluster` for the output and the resources.

        Returns
        -------
        Run

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> run.rename({0: "Core"}).names
        {0: 'Core'}
        """
        return self.apply("edit", name=dict(names), **settings)

    def merge(self, clusters: Iterable[int], **settings: Any) -> "Run":
        """Join clusters under the lowest of their numbers.

        Parameters
        ----------
        clusters : list of int
            Two or more cluster numbers.
        **settings : optional
            Those of `cluster` for the output and the resources.

        Returns
        -------
        Run

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [5.1], [9.2]], method="bee", k=3)
        >>> run.merge([1, 2]).edits
        [{'from': [1, 2], 'to': [1]}]
        """
        return self.apply("edit", merge=[clusters], **settings)

    def split(self, cluster: int, k: int | None = None, **settings: Any) -> "Run":
        """Divide one cluster. The largest part keeps its number.

        Parameters
        ----------
        cluster : int
            Its number.
        k : int
            The number of parts. By default they are its natural groups, or else two.
        **settings : optional
            Those of `cluster` for the output and the resources.

        Returns
        -------
        Run

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> run.split(0, k=2).edits
        [{'from': [0], 'to': [0, 2]}]
        """
        return self.apply("edit", split=[(cluster, k)], **settings)

    def apply(self, verb: str, *, output: _Location | None = None, **options: Any) -> "Run":
        """Make a new run from this one by a verb, as the command of that name does.

        Parameters
        ----------
        verb : str
            "recut" or "edit".
        output : str or path
            Where to store the new run. Without it, that is temporary.
        **options : optional
            The command's flags, and the settings of `cluster` for the resources.

        Returns
        -------
        Run

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [5.1], [9.2]], method="bee", k=3)
        >>> run.apply("edit", merge=[(1, 2)], name={1: "Rest"}).names
        {1: 'Rest'}
        """
        return _made(lambda url: apply_verb(verb, self, output=url, **options), output, self._index)

    def save(self, location: _Location, *, overwrite: bool = False) -> "Run":
        """Copy the run to a path or URL.

        Parameters
        ----------
        location : str or path
            Where to.
        overwrite : bool
            Replace a run that is there, or become the latest run of a series.

        Returns
        -------
        Run
            The copy.

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> run.save("kept.zarr").url.endswith("kept.zarr")
        True
        """
        url = files.absolute(location)
        origin, there = self._parts.origin, runs.published(url)
        if origin and there and there.name == origin["generation"]:
            raise InputError(f"{url} holds this prediction's model. Name another place.")
        runs.check_published(self._parts.generation)
        permissions = self.permissions(url)
        copy = partial(copies.save_copy, self._parts, permissions=permissions, overwrite=overwrite)
        if not series.is_series(url):
            return Run(copy(url), self._index)
        if not overwrite:
            raise InputError(f"{url} is a series. Pass overwrite=True to make this its latest run.")
        is_prediction = not self.record["fitted_rows"]
        added = series.add_run(
            url, lambda: copy(series.next_url(url)), permissions, is_prediction=is_prediction
        )
        return Run(added, self._index)
