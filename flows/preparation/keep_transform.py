"""Keep the previous run's transform, unless today's table clearly calls for another."""

from dataclasses import replace

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.encoder import Content, Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.inference.gap_codes import sample_without_codes
from swarmcluster.flows.columns.sample import Sample
from swarmcluster.flows.job import COLUMN_SETTINGS, LOG_SETTINGS, Job, PrepareOptions
from swarmcluster.flows.preparation.fit_transform import Fitted, keyword_vocabulary, usual_range
from swarmcluster.flows.preparation.fitting import is_automatic
from swarmcluster.flows.preparation.steps.scale import scaling_of
from swarmcluster.flows.preparation.steps.strays import PullInStrays
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.notices import log
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

_SETTINGS = {"metric", *LOG_SETTINGS, *COLUMN_SETTINGS, *PrepareOptions.model_fields}
# A column has changed if this share of its values lies outside what held 98% of them.
# A new group of a few percent does not do that, but another unit does.
_CHANGED = 0.25


def keep_transform(table: Table, before: Parts, job: Job) -> Fitted | None:
    """Adapt the previous transform to today's table, or return None if a new one is needed.

    Text and sparse rows always need one.
    """
    transform = load_transform(before.transform)
    encoding = transform.encoding
    needed = set(encoding.layout.features)
    if (
        encoding.content is not Content.TABLE
        or not before.has_settings(job, _SETTINGS)
        or not needed <= set(table.layout.features)
        or not set(table.schema.names) <= {*before.table.schema.names, job.id, job.truth}
    ):
        return None
    encoding, sample = sample_without_codes(table, encoding)
    transform = replace(transform, encoding=encoding)
    finite = sample.x[np.isfinite(sample.x).all(axis=1)]
    if not len(finite):
        return None
    usual = usual_range(finite) if transform.usual is None else transform.usual
    if changed := _changed_columns(encoding, usual, sample):
        log.info("The preparation is made anew, since %s changed.", listed(map(repr, changed)))
        return None

    if transform.filling is not None and is_automatic(transform, job):
        one_unit = scaling_of(transform) == "none"
        if strays := PullInStrays.extend(table, transform, sample, one_unit=one_unit):
            transform = transform.with_step(strays)
    transform = replace(transform, usual=usual, keywords=keyword_vocabulary(table, encoding, job))
    reasons = before.preparation["summary"]["left_out"]
    unused = [feature.name for feature in table.layout.features if feature not in needed]
    left_out = {name: reasons.get(name, "not in the previous run") for name in unused}
    return Fitted(transform, left_out, sample.largest)


def _changed_columns(encoding: Encoding, usual: Array, sample: Sample) -> list[str]:
    """The columns with many values outside the `usual` range, or in no known level."""
    low, high = usual
    margin = (high - low) / 20
    is_outside = (sample.x < low - margin) | (sample.x > high + margin)
    changed = []
    for name, span in encoding.spans.items():
        is_category = encoding.roles[name] is Role.INDICATOR
        is_unusual = sample.x[:, span].sum(axis=1) == 0 if is_category else is_outside[:, span]
        if is_unusual.mean() > _CHANGED:
            changed.append(name)
    return changed
