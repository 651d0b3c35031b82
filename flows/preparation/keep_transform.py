"""Keep the previous run's transform, unless today's table clearly calls for another."""

from dataclasses import replace

import numpy as np

from swarmcluster.flows.columns.encoder import Content
from swarmcluster.flows.columns.inference.gap_codes import sample_without_codes
from swarmcluster.flows.job import COLUMN_SETTINGS, LOG_SETTINGS, Job, PrepareOptions
from swarmcluster.flows.monitoring.drifted import drifted_columns, share_outside
from swarmcluster.flows.monitoring.watched import Watched, watch
from swarmcluster.flows.preparation.baseline import first_rows_of
from swarmcluster.flows.preparation.fit_transform import Fitted, keyword_vocabulary
from swarmcluster.flows.preparation.fitting import is_automatic
from swarmcluster.flows.preparation.steps.scale import scaling_of
from swarmcluster.flows.preparation.steps.strays import PullInStrays
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.record.declared import ColumnSummaries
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
    if not np.isfinite(sample.x).all(axis=1).any():
        return None
    watched = watch(encoding, sample.x, len(sample.x) / table.n_rows)
    if changed := _outgrown(first_rows_of(before), watched):
        log.info("The preparation is made anew, since %s changed.", listed(map(repr, changed)))
        return None

    if transform.filling is not None and is_automatic(transform, job):
        one_unit = scaling_of(transform) == "none"
        if strays := PullInStrays.extend(table, transform, sample, one_unit=one_unit):
            transform = transform.with_step(strays)
    transform = replace(transform, keywords=keyword_vocabulary(table, encoding, job))
    reasons = before.preparation["summary"]["left_out"]
    unused = [feature.name for feature in table.layout.features if feature not in needed]
    left_out = {name: reasons.get(name, "not in the previous run") for name in unused}
    return Fitted(transform, left_out, sample.largest)


def _outgrown(before: ColumnSummaries, now: Watched) -> list[str]:
    """Those drifted columns that have many values outside their usual range, or in no level."""
    drifted = {one["column"] for one in drifted_columns(before, now)}
    columns = [column for column in now.columns if column.name in drifted]
    return [one.name for one in columns if share_outside(before, now, one) > _CHANGED]
