"""Learn a transform from a table, step by step, each step from the rows that the last one gives."""

from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import has_direction
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.preprocessing.pca import fit_pca
from swarmcluster.clustering.preprocessing.sparse import fit_reduction
from swarmcluster.clustering.text.embedding import fit_embedding
from swarmcluster.clustering.text.tfidf import Vocabulary, fit_vocabulary
from swarmcluster.flows.columns.infer import level_key
from swarmcluster.flows.embedder.declared import Embedder
from swarmcluster.flows.job import Job
from swarmcluster.flows.preparation.fit_dense import fit_dense
from swarmcluster.flows.preparation.transform import (
    as_directions,
    encoded_rows,
    to_coordinates,
    usable,
    usable_rows,
)
from swarmcluster.flows.record.declared import Transform
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.stored import Table

_COFACTOR = 5.0  # usual in mass cytometry


class Fitted(NamedTuple):
    """A transform, and what fitting it showed of the table."""

    transform: Transform
    left_out: dict[str, str]  # columns, with the reason for each
    largest: float | None  # the largest magnitude in the table, if all its values are finite
    origin: Literal["new", "kept", "stored"] = "new"  # a refit keeps one; a prediction's is stored

    @classmethod
    def stored(cls, transform: Transform) -> "Fitted":
        """A transform that was fitted to another table."""
        return cls(transform, {}, None, "stored")


def fit_transform(
    table: Table, workspace: Workspace, job: Job, encoder: Embedder | None = None
) -> Fitted:
    """The transform that the job asks for, with our own choices for what it leaves open."""
    layout = table.layout
    check_options(layout, job, encoder)
    if layout.is_cytometry:
        job = _for_markers(job, layout)
    transform = Transform(
        layout=replace(layout, left_out={}, described=[]).to_json(),
        levels=[_one_spelling_each(table.levels(name)) for name in layout.categories],
        fill=None,
        most_gaps=0.0,
        function="none" if job.transform == "auto" else job.transform,
        cofactors=np.array([(job.cofactor or _COFACTOR) if job.transform == "arcsinh" else 1.0]),
        fences=None,
        scaling="none",
        weights={},
        centre=None,
        spread=None,
        places=[],
        place_scales=[],
        components=None,
        reduction=None,
        embedding=None,
        encoder=encoder,
        vocabulary=keyword_vocabulary(table, encoder),
        metric=job.metric or ("cosine" if layout.text else job.usual_metric()),
        offset=np.zeros(0),
        usual=None,
    )
    if layout.features and not table.sparse:
        return Fitted(transform, *fit_dense(table, transform, job))
    if encoder is not None:
        if job.components:
            rows = usable_rows(table, transform).viewed(_without_empty_documents)
            transform["components"] = fit_pca(
                as_directions(transform, rows), job.components, job.seed
            )
        transform["offset"] = np.zeros(job.components or encoder["width"])
        return Fitted(transform, {}, None)
    if layout.by_words:
        texts = encoded_rows(table, transform).viewed(partial(usable, transform))
        embedding = fit_embedding(texts, workspace, job.components, job.seed)
        transform["embedding"], reduction = embedding, embedding["reduction"]
    else:
        transform["fill"] = np.zeros((1, 1)) if job.impute else None
        rows = usable_rows(table, transform, to_coordinates)
        transform["reduction"] = reduction = fit_reduction(rows, job.components, job.seed)
    transform["offset"] = np.zeros(reduction["basis"].shape[1])
    return Fitted(transform, {}, None)


def _for_markers(job: Job, layout: Layout) -> Job:
    """The job with what it leaves open settled: the instrument's arcsinh, and no scaling."""
    cofactor = job.cofactor or layout.cofactor
    settled = {"transform": "arcsinh" if cofactor else "none", "scale": "none"}
    changes = {name: one for name, one in settled.items() if getattr(job, name) == "auto"}
    return job.model_copy(update=changes | {"cofactor": cofactor or None})


def _without_empty_documents(block: Block) -> Block:
    return block._replace(w=block.w * has_direction(block.x))


def keyword_vocabulary(table: Table, encoder: Embedder | None = None) -> Vocabulary | None:
    """The terms of a text that is embedded, or stands beside dense features."""
    if not table.texts or (table.layout.by_words and encoder is None) or table.sparse:
        return None
    return fit_vocabulary(Rows.without_features(table.sizes, text=table.texts))


def _one_spelling_each(levels: list[str]) -> list[str]:
    spellings = {level_key(level): level for level in reversed(levels)}
    return [spellings[key] for key in sorted(spellings)]


def check_options(layout: Layout, options: Job, encoder: Embedder | None) -> None:
    """Raise DataError for options that do not go with this kind of input."""
    if encoder is not None:
        _check_with_encoder(layout, options, encoder)
    if layout.by_words and options.transform in ("log1p", "arcsinh"):
        raise DataError("--transform is for numbers. Words are weighed by TF-IDF.")
    if (layout.by_words or layout.sparse) and options.scale in ("standard", "robust"):
        raise DataError(
            f"--scale {options.scale} would make sparse rows dense, and raise their rarest "
            "columns the most. Leave it out."
        )
    if options.metric == "haversine" and (layout.by_words or layout.sparse or options.components):
        raise DataError("--metric haversine is for a latitude and a longitude, as they are.")
    if layout.width and not layout.categories and (options.components or 0) > layout.width:
        raise DataError(
            f"--components is {options.components}, but there are only {layout.width} columns."
        )


def _check_with_encoder(layout: Layout, options: Job, encoder: Embedder) -> None:
    if layout.text is None:
        raise DataError("--embed needs documents. Name their column with --text.")
    if options.transform in ("log1p", "arcsinh") or options.scale in ("standard", "robust"):
        raise DataError(
            "--embed uses the model's vectors as they are. Leave out --transform and --scale."
        )
    if (options.components or 0) > encoder["width"]:
        raise DataError(
            f"--components is {options.components}, but the model's vectors have only "
            f"{encoder['width']} values."
        )
