"""Read new rows as a stored run's were read, into a table that is deleted after use."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.frames import as_files, as_joined_file
from swarmcluster.flows.job import Job
from swarmcluster.flows.pipeline import run_plan
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.results.curation.working import RESOURCES, scratch_for
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.verbs import read
from swarmcluster.storage import temporary
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import READING_OPTIONS
from swarmcluster.storage.readers.locations import pinned

READING = frozenset({"id", "time", "join", *READING_OPTIONS})
"""The settings that say how new rows are read."""
_FILE_NAME = re.compile(r"\S+\.(csv|tsv|jsonl?|parquet|xlsx)(\.\w+)?", re.IGNORECASE)


def resources_among(settings: Mapping[str, Any], *, has_new_rows: bool) -> dict[str, Any]:
    """The settings that are not for reading. Those that are need new rows."""
    for name in sorted(READING & {key for key, one in settings.items() if one is not None}):
        if not has_new_rows:
            raise InputError(f"--{name.replace('_', '-')} is for reading new rows. Leave it out.")
    return {name: one for name, one in settings.items() if name not in READING}


@contextmanager
def new_rows(run: Parts, data: Any, settings: Mapping[str, Any]) -> Iterator[StoredRun]:
    """Read data as `predict` would. Of what is yielded, only the table and the job are there."""
    given = {name: one for name, one in settings.items() if one is not None and name != "scratch"}
    resources = {name: settings.get(name) for name in RESOURCES}
    exclude = run.job.exclude
    with temporary.folder() as folder, scratch_for(run, resources) as scratch:
        inputs = as_files(data, folder, **given, model=run.url, exclude=exclude).inputs
        if "join" in given:
            given["join"] = as_joined_file(given["join"], folder, exclude)
        job = Job.of(inputs=inputs, output=f"{scratch.url}/new.zarr", model=run.url, **given)
        job = job.model_copy(update={"inputs": pinned(job.inputs)})
        made = StoredRun(run_plan(read.plan(job, run.url)))
        for notice in made.table.notices:
            log.warning("%s", notice)
        yield made


def as_table(run: Parts, data: Any) -> Any:
    """Make a table of one row given by its columns' names, or of texts for a run of documents.

    Other data stays as it is, and so do strings that name files.
    """
    layout = run.table.layout
    needed = {*layout.texts} if layout.by_words else {one.name for one in layout.features}
    if isinstance(data, pd.Series | Mapping) and needed <= {*data.keys()}:
        return pd.DataFrame([dict(data)])
    texts = [data] if isinstance(data, str) else data
    if not (layout.by_words and isinstance(texts, list | tuple | np.ndarray | pd.Series)):
        return data
    if not all(isinstance(text, str) for text in texts):
        return data
    if all(os.path.isfile(text) or _FILE_NAME.fullmatch(text) for text in texts):
        return data
    return documents(run, list(texts))


def documents(run: Parts, texts: list[str]) -> pa.Table:
    """A table with these texts in the first of a run's text columns."""
    if not run.table.layout.by_words:
        raise InputError("The run did not cluster documents, so it cannot be searched by --text.")
    first, *others = run.fitted.table.layout.texts
    return pa.table({first: texts} | {name: [""] * len(texts) for name in others})


def as_vectors(run: Parts, data: Any) -> Array | None:
    """The data as rows of floats, if it is an array that needs no reading; otherwise None."""
    layout, encoding = run.table.layout, load_transform(run.transform).encoding
    is_plain = not (layout.sparse or layout.steps or layout.recipe or layout.by_words)
    if not (is_plain and isinstance(data, list | np.ndarray) and encoding.is_identity(run.table)):
        return None
    try:
        x = np.atleast_2d(data)
    except ValueError:  # rows of different lengths
        return None
    if np.ma.isMA(x) or x.dtype.kind not in "iuf" or x.shape[1:] != (encoding.width,):
        return None
    return np.array(x, np.float32 if x.dtype == np.float32 else np.float64)
