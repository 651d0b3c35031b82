"""The ingest stage, which gives a run its `table`, and the measuring of the input before it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.core.rows import rows_per_block
from swarmcluster.clustering.core.tasks import active_client, map_items
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.job import COLUMN_SETTINGS, LOG_SETTINGS
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.options import check_options
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import COPIES_OF_A_BLOCK, MB, SAMPLE_BYTES, Workload
from swarmcluster.flows.sources.source import Source
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.locations import fingerprint
from swarmcluster.storage.store.nested import PIECES
from swarmcluster.storage.table.ingest import Workers
from swarmcluster.storage.table.portion_tasks import Outcome

_SOURCES: dict[str, Source] = {}  # the latest, by its plan's key, so that it is not fetched twice
_BATCH_BYTES = 256 * MB  # the readers' batches, which do not grow with the input
_COPIES_OF_JOINED = 4  # as read, in one piece, filtered and sorted
_COPIES_OF_NON_FEATURES = 4  # as read, joined and encoded, and the block before


def measure_input(plan: Plan) -> Workload:
    """Find how much a plan has to cluster. Refuses what is wrong with the input's first rows."""
    if plan.rules is None:
        return _measure_table(plan)
    source = _source(plan)
    found = source.probe()
    _SOURCES.clear()
    _SOURCES[plan.key()] = source
    if plan.fits:
        check_options(found.layout, plan.job, plan.embedder)
    return Workload(
        plan,
        found.layout,
        found.n_rows,
        exact=found.exact,
        table_width=found.width,
        table_bytes=found.table_bytes,
        non_feature_bytes=found.non_feature_bytes,
        n_classes=found.n_classes,
        embedder=plan.embedder,
        held_bytes=found.look.held_bytes,
        joined_bytes=source.joined_bytes,
        spilled_bytes=source.spilled_bytes,
    )


def workers() -> Workers:
    """The active scheduler, as an ingest takes it."""
    return Workers(_as_tasks, are_remote=active_client() is not None, progress=report)


def _measure_table(plan: Plan) -> Workload:
    """The size of the stored table that a plan copies."""
    source = plan.source
    table = source.table
    n_levels = sum(len(table.levels(name)) for name in table.layout.categories)
    return Workload(
        plan,
        table.layout,
        table.n_rows,
        exact=True,
        table_width=table.width + n_levels + table.layout.raw_width,
        table_bytes=files.size(table.url),
        non_feature_bytes=table.non_feature_bytes,
        n_classes=len(table.classes),
        embedder=source.embedder,
    )


def _source(plan: Plan) -> Source:
    """Look at a plan's input. A log is reduced as its model's was, or as in the previous run."""
    assert isinstance(plan.rules, ColumnRules)
    earlier = None
    if plan.job.per and plan.model:
        earlier = plan.source.table.layout
    elif plan.job.per and plan.previous:
        is_same = plan.before.has_settings(plan.job, LOG_SETTINGS | COLUMN_SETTINGS)
        earlier = plan.before.table.layout if is_same else None
    return Source(plan.job, plan.rules, earlier)


def _read(plan: Plan, parts: Parts) -> None:
    """Read the job's inputs into the table. Refuses input that changes meanwhile."""
    source = _SOURCES.pop(plan.key(), None) or _source(plan)
    work = f"{parts.generation.url}/{PIECES}/source"
    source.ingest(parts.table_url, work, partial(_rows_per_block, plan), workers())
    if fingerprint(plan.job.locations) != plan.fingerprint:
        raise InputError("The input changed while it was being read. Run the command again.")


def _copy(plan: Plan, parts: Parts) -> None:
    """Copy the table of the run that the plan starts from."""
    files.copy(plan.source.table_url, parts.table_url)


def cost(work: Workload) -> Cost:
    """Estimate the bytes for batches in each task, and the first rows in the submitting process.

    That process also reads what a cluster's workers cannot see.
    """
    batches = _BATCH_BYTES
    if work.exact:
        batches = min(batches, SAMPLE_BYTES + COPIES_OF_A_BLOCK * work.table_bytes)
    reading = batches + _COPIES_OF_NON_FEATURES * work.non_feature_bytes_of_block + work.held_bytes
    may_read = work.plan.job.scheduler not in (None, "threads") or active_client() is not None
    driver = (reading if may_read else SAMPLE_BYTES) + work.class_bytes
    task = work.beyond_block(reading + work.joined_bytes)
    driver += _COPIES_OF_JOINED * work.joined_bytes
    return Cost(task, driver, disk=work.table_bytes + work.spilled_bytes)


def _as_tasks(step: str, function: Callable[[Any], Outcome], items: Sequence[Any]) -> list[Outcome]:
    """Call a function on each item, in one task each."""
    return map_items(step, function, items, len(items))


def _rows_per_block(plan: Plan, width: int) -> int:
    """The rows of a block of this width, or of the embedder's if that is greater."""
    return rows_per_block(max(width, plan.embedder["width"] if plan.embedder else 0))


READ = Stage("ingest", _read, cost)
COPY = Stage("ingest", _copy, cost)
