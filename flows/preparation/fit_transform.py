"""Learn a transform from a table: its encoders, then each step from what the last one gives.

What the user has set is done as set, and the rest is our choice.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import choose_offset
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.tfidf import Vocabulary, fit_vocabulary
from swarmcluster.flows.columns.encoder import Content, Training
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.inference.whole_table import count_gaps, infer_columns
from swarmcluster.flows.columns.sample import Sample, evenly_spaced
from swarmcluster.flows.job import Job
from swarmcluster.flows.preparation.filling import Filling
from swarmcluster.flows.preparation.fitting import Fitting, TableFitting
from swarmcluster.flows.preparation.options import check_options
from swarmcluster.flows.preparation.step import Phase
from swarmcluster.flows.preparation.steps.table import STEPS
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

_OFFSET_ROWS, _PROTOTYPE_ROWS = 1024, 4096
_FEWEST_WHOLE_ROWS = 64  # to take prototypes from; with fewer, rows filled with medians help out


@dataclass(frozen=True)
class Fitted:
    """A transform, and what fitting it showed of the table."""

    transform: Transform
    left_out: dict[str, str] = field(default_factory=dict)  # columns, with the reason for each
    largest: float | None = None  # magnitude in the table, if all its values are known to be finite


def fit_transform(training: Training) -> Fitted:
    """Fit the transform that the job asks for."""
    table = training.table
    check_options(table.layout, training.job, training.embedder)
    job = _for_markers(training.job, table.layout) if table.layout.is_cytometry else training.job
    metric = job.metric or ("cosine" if table.layout.text else job.usual_metric())
    encoding = Encoding.fit(training)
    if encoding.content is Content.TABLE:
        fitted = _fit_table(table, encoding, metric, job)
    else:
        is_filled = job.impute and encoding.content is Content.SPARSE
        transform = Transform(encoding, metric, Filling.with_zeros() if is_filled else None)
        transform = _fit_steps(Fitting(table, job, transform), list(Phase))
        fitted = Fitted(replace(transform, offset=np.zeros(transform.width)))
    keywords = keyword_vocabulary(table, encoding, job)
    return replace(fitted, transform=replace(fitted.transform, keywords=keywords))


def keyword_vocabulary(table: Table, encoding: Encoding, job: Job) -> Vocabulary | None:
    """Fit the terms of a text that is embedded, or that stands beside dense features."""
    if not table.texts or encoding.content not in (Content.TABLE, Content.EMBEDDED):
        return None
    return fit_vocabulary(Rows.without_features(table.sizes, text=table.texts), job.stop_words)


def _fit_table(table: Table, encoding: Encoding, metric: str, job: Job) -> Fitted:
    """Fit the transform of a dense table: which columns count, the filling, and the steps."""
    inferred = infer_columns(table, encoding, metric, job)
    sample, transform = inferred.sample, Transform(inferred.encoding, inferred.metric)
    if job.impute is not False and transform.metric != "haversine":
        filling = Filling.with_medians(transform.encoding, sample, always=bool(job.impute))
        transform = replace(transform, filling=filling)
    usable = _usable_sample(table, transform, sample)
    fitting = TableFitting(table, job, transform, sample, usable)

    # Rows are alike by their scaled columns, and components are of the rows as they will be filled.
    transform = _fit_steps(fitting, [phase for phase in Phase if phase < Phase.REDUCE])
    if transform.filling is not None and not job.impute:
        x = _whole_rows(sample, usable)
        filling = transform.filling.with_prototypes(x, transform.coordinates(x))
        fitting.transform = replace(transform, filling=filling)
    transform = _fit_steps(fitting, [Phase.REDUCE])

    few = evenly_spaced(usable.x, _OFFSET_ROWS)
    offset = choose_offset(transform.coordinates(few), transform.metric)
    transform = replace(transform, offset=offset)
    return Fitted(transform, inferred.left_out, sample.largest)


def _fit_steps(fitting: Fitting, phases: Collection[Phase]) -> Transform:
    """Add the steps of some phases that the rows need to the fitting's transform, and return it."""
    for step_type in STEPS.values():
        is_due = step_type.phase in phases and fitting.encoding.content in step_type.applies_to
        if is_due and (step := step_type.fit(fitting)) is not None:
            fitting.transform = fitting.transform.with_step(step)
    return fitting.transform


def _for_markers(job: Job, layout: Layout) -> Job:
    """Settle what a job leaves open for a cytometer's file: its own arcsinh, and no scaling."""
    cofactor = job.cofactor or layout.cofactor
    settled = {"transform": "arcsinh" if cofactor else "none", "scale": "none"}
    changes = {name: one for name, one in settled.items() if getattr(job, name) == "auto"}
    return job.model_copy(update=changes | {"cofactor": cofactor or None})


def _usable_sample(table: Table, transform: Transform, sample: Sample) -> Sample:
    """The sample's rows that will not be set aside, filled. Raises DataError if there is none."""
    _, _, x, w, _ = transform.usable(Block(0, 0, sample.x, sample.w, {}))
    if w.any():
        return sample._replace(x=x[w > 0], w=w[w > 0])
    counts = {name: n for name, n in count_gaps(table, transform.encoding, sample).items() if n}
    if not counts or (transform.filling is not None and transform.filling.most_gaps == 1):
        raise DataError(
            "There is nothing to cluster: every row, or nearly, has a missing or infinite value or "
            "a weight of zero."
        )
    worst = sorted(counts, key=lambda name: -counts[name])
    raise DataError(
        f"Every row, or nearly, has missing values: in {listed(map(repr, worst))}. "
        "Fill them with --impute, or leave columns out with --exclude."
    )


def _whole_rows(sample: Sample, usable: Sample) -> Array:
    """Some rows that have no gap, or, if those are too few, some that have been filled."""
    x = sample.x[np.isfinite(sample.x).all(axis=1)]
    return evenly_spaced(x if len(x) >= _FEWEST_WHOLE_ROWS else usable.x, _PROTOTYPE_ROWS)
