"""The ingest stage: read the input into the run's `table`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.core.rows import rows_per_block
from swarmcluster.clustering.core.tasks import active_client, map_items
from swarmcluster.flows.columns.layout import ColumnRules
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.fit_transform import check_options
from swarmcluster.flows.preparation.transform import needed_layout
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import COPIES_OF_A_BLOCK, MB, SAMPLE_BYTES, Workload
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.locations import fingerprint
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.table.ingest import Workers, ingest, probe
from swarmcluster.storage.table.portion_tasks import Outcome
from swarmcluster.storage.table.reading import FirstLook

_LOOKS: dict[str, FirstLook] = {}  # the latest, by its plan's key, so that it is not fetched twice
_BATCH_BYTES = 256 * MB  # the readers' batches, which do not grow with the input
_COPIES_OF_A_LOAD = 4  # as read, joined and encoded, and the block before


def run(plan: Plan, parts: Parts) -> None:
    """Read the job's inputs. A recut or an edit copies its run's table."""
    job = plan.job
    if plan.model is not None and plan.kind != "predict":
        files.copy(Parts(plan.model).table_url, parts.table_url)
        return
    block_rows = partial(_rows_per_block, plan)
    look = _LOOKS.pop(plan.key(), None)
    ingest(job.inputs, parts.table_url, _how_to_read(plan), block_rows, workers(), look)
    if fingerprint(job.inputs) != plan.fingerprint:
        raise InputError("The input changed while it was being read. Run the command again.")


def workers() -> Workers:
    """The active scheduler, as an ingest takes it."""
    return Workers(_as_tasks, are_remote=active_client() is not None, progress=report)


def _as_tasks(step: str, function: Callable[[Any], Outcome], items: Sequence[Any]) -> list[Outcome]:
    return map_items(step, function, items, len(items))


def cost(work: Workload) -> Cost:
    """The submitting process reads the first rows, and what a cluster's workers cannot see."""
    known = SAMPLE_BYTES + COPIES_OF_A_BLOCK * work.table_bytes if work.exact else _BATCH_BYTES
    reading = min(_BATCH_BYTES, known) + _COPIES_OF_A_LOAD * work.block_load + work.held_bytes
    may_read = work.plan.job.scheduler not in (None, "threads") or active_client() is not None
    driver = (reading if may_read else SAMPLE_BYTES) + work.class_bytes
    return Cost(reading, driver, disk=work.table_bytes)


def measure_input(plan: Plan) -> Workload:
    """The size of what `run` will read, from its first rows. Refuses what is wrong with them."""
    if plan.model is not None and plan.kind != "predict":
        table = Parts(plan.model).table
        reduced = table.sparse or table.layout.by_words
        return Workload(
            plan,
            table.n_rows,
            exact=True,
            table_width=table.width,
            reduced=reduced,
            table_bytes=files.size(table.url),
            load_bytes=table.load,
            has_text=bool(table.texts),
            n_classes=len(table.classes),
        )
    found = probe(plan.job.inputs, _how_to_read(plan))
    _LOOKS.clear()
    _LOOKS[plan.key()] = found.look
    if plan.model is None:
        check_options(found.layout, plan.job, plan.encoder)
    reduced = found.layout.sparse or found.layout.by_words
    return Workload(
        plan,
        found.n_rows,
        exact=found.exact,
        table_width=found.width,
        reduced=reduced,
        table_bytes=found.table_bytes,
        load_bytes=found.load_bytes,
        has_text=bool(found.layout.text),
        held_bytes=found.look.held_bytes,
        n_classes=found.n_classes,
    )


def _rows_per_block(plan: Plan, width: int) -> int:
    """A block of short texts is wider once it is embedded."""
    return rows_per_block(max(width, plan.encoder["width"] if plan.encoder else 0))


def _how_to_read(plan: Plan) -> ColumnRules:
    """A prediction has its model's layout, and excludes what that did unless it is asked for."""
    job = plan.job
    if plan.model is None:
        return ColumnRules(job)
    like = needed_layout(Parts(plan.model).transform)
    # Runs of version 1 could give an excluded column a role.
    used = match_names(job.exclude, [*filter(None, [job.id, job.truth, like.id, like.text])])
    exclude = [name for name in job.exclude if name not in used]
    job = job.model_copy(update={"exclude": exclude, "weight": None})
    return ColumnRules(job, like)
