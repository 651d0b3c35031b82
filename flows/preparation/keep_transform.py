"""Keep the previous run's transform, unless today's table clearly calls for another."""

import numpy as np

from swarmcluster.flows.job import Job, PrepareOptions
from swarmcluster.flows.preparation import fit_scales
from swarmcluster.flows.preparation.fit_dense import is_automatic, largest_magnitude, usual_range
from swarmcluster.flows.preparation.fit_transform import Fitted, keyword_vocabulary
from swarmcluster.flows.preparation.sample import Sample, draw_sample
from swarmcluster.flows.preparation.transform import needed_layout, spans
from swarmcluster.flows.record.declared import Transform
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.notices import log
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

_SETTINGS = {
    "metric",
    "columns",
    "exclude",
    "describe",
    "text",
    "weight",
    *PrepareOptions.model_fields,
}
# A column has changed if this share of its values lies outside what held 98% of them.
# A new group of a few percent does not do that, but another unit does.
_CHANGED = 0.25


def keep_transform(table: Table, before: Parts, job: Job) -> Fitted | None:
    """The previous transform as it serves today. Text and sparse rows always get a new one."""
    transform, needed = before.transform.copy(), needed_layout(before.transform)
    if (
        needed.by_words
        or needed.sparse
        or not before.has_settings(job, _SETTINGS)
        or not set(needed.features) <= set(table.layout.features)
        or not set(table.schema.names) <= {*before.table.schema.names, job.id, job.truth}
    ):
        return None
    sample = draw_sample(table, transform)
    finite = sample.x[np.isfinite(sample.x).all(axis=1)]
    if not len(finite):
        return None
    if transform["usual"] is None:
        transform["usual"] = usual_range(finite)
    if changed := _changed(transform, sample):
        log.info("The preparation is made anew, since %s changed.", listed(map(repr, changed)))
        return None
    if transform["fill"] is not None and is_automatic(transform, job):
        fit_scales.fit_fences(table, transform, sample, one_unit=transform["scaling"] == "none")
    transform["vocabulary"] = keyword_vocabulary(table)
    reasons = before.preparation["summary"]["left_out"]
    unused = [feature.name for feature in table.layout.features if feature not in needed.features]
    left_out = {name: reasons.get(name, "not in the previous run") for name in unused}
    return Fitted(transform, left_out, largest_magnitude(sample), origin="kept")


def _changed(transform: Transform, sample: Sample) -> list[str]:
    assert transform["usual"] is not None
    low, high = transform["usual"]
    margin, categories = (high - low) / 20, needed_layout(transform).categories
    unusual = (sample.x < low - margin) | (sample.x > high + margin)
    return [
        name
        for name, span in spans(transform).items()
        if np.mean(sample.x[:, span].sum(axis=1) == 0 if name in categories else unusual[:, span])
        > _CHANGED
    ]
