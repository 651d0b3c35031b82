"""The label stage: number and edit the clusters, and write each row's outputs."""

import math
from functools import partial

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.prepared import Selection
from swarmcluster.clustering.core.rows import Block, Columns, Readable, Rows, read, rows_per_block
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics import far_rows
from swarmcluster.clustering.metrics.matching import renumber
from swarmcluster.flows.edits.editor import Clusters, edit_clusters, editing_cost
from swarmcluster.flows.edits.steps import CLUSTER_OUTPUTS
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.previous.carry_over import carry_numbers, share_ids
from swarmcluster.flows.previous.id_join import join_cost
from swarmcluster.flows.record.declared import PREVIOUS_CLUSTER, Numbering
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import StoredArray

_BLOCKS_A_CHUNK = 8  # a block's outputs alone are not worth a request to an object store
_FLAG_BYTES = 2  # `far` and `filled`
_COPIES_OF_A_CHUNK = 4  # as read, joined, renumbered and encoded


def run(plan: Plan, parts: Parts) -> None:
    """Store the `numbering` and the `edits`, and the outputs under `rows`."""
    estimator, prepared = parts.estimator, prepared_rows(parts)
    fitted_rows = parts.record["fitted_rows"]
    label = estimator.label_fitted_rows if fitted_rows else estimator.label_rows
    outputs = label(prepared.rows, parts.generation.workspace("fit"))
    parts.unedited_labels = outputs["labels"]

    numbers, next_number, limit = np.arange(estimator.n_clusters_), estimator.n_clusters_, None
    if plan.previous is not None:
        numbers, next_number = carry_numbers(Parts(plan.previous), parts, outputs["labels"])
    elif plan.model is not None:
        model = Parts(plan.model)
        limit = None if fitted_rows else model.numbering["far_distance"]
        if plan.kind != "recut":
            numbers, next_number = model.unedited["numbers"], model.numbering["next_number"]
    clusters = Clusters(outputs, numbers, next_number, {}, [])
    outputs, numbers, next_number, names, notices = edit_clusters(plan, parts, clusters)
    parts.prepared_outputs = outputs
    if plan.previous is not None:
        share_ids(Parts(plan.previous), parts, outputs["labels"], len(numbers))

    distances, n_far = _write_outputs(parts, prepared.selection, outputs, numbers, limit)
    notices = (estimator.notices_ if fitted_rows else []) + notices
    if n_far:
        notices.append(
            f"{n_far:,} of {len(prepared.rows):,} rows lie far from everything seen in training. "
            "They have the nearest cluster all the same, and are marked in the column `far`."
        )
    parts.numbering = Numbering(
        numbers=numbers,
        next_number=next_number,
        names={str(number): name for number, name in names.items()},
        far_distance=far_rows.far_distance(distances) if limit is None else limit,
        notices=notices,
    )


def cost(work: Workload) -> Cost:
    """A model needs no more to label rows than it needed to be fitted. A split is a fit."""
    previous = work.plan.previous
    joining = (
        join_cost(max(work.n_rows, Parts(previous).table.n_rows)) if previous else Cost(0, 0, 0)
    )
    row_bytes = work.output_bytes + _FLAG_BYTES
    chunk_rows = min(_BLOCKS_A_CHUNK * rows_per_block(work.dense_width), work.n_rows)
    task = max(
        work.fit.task, work.block_bytes, joining.task, _COPIES_OF_A_CHUNK * chunk_rows * row_bytes
    )
    # The outputs are in the workspace too. The cost of a fit includes those.
    disk = work.n_rows * (row_bytes + (0 if work.plan.fits else work.output_bytes))
    if previous and Parts(previous).table.ids is not None:
        disk += joining.disk
    labelling = Cost(task, work.fit.driver, disk)
    editing = editing_cost(work)
    return Cost(
        max(labelling.task, editing.task),
        max(labelling.driver, editing.driver),
        labelling.disk + editing.disk,
    )


def _write_outputs(
    parts: Parts, selection: Selection, outputs: Columns, numbers: Array, limit: float | None
) -> tuple[Array, int]:
    """Write the outputs; return a sample of the distances, and how many exceed `limit`."""
    table, fills = parts.table, parts.estimator.output_fills
    first_rows = {name: pieces[0][:1] for name, pieces in outputs.items()}
    if limit is not None:
        first_rows["far"] = np.zeros(1, bool)
    if any(filled := parts.prepared["filled"]):
        first_rows["filled"] = np.zeros(1, bool)
    targets = {
        name: arrays.create_array(
            f"{parts.rows_url}/{name}",
            (table.n_rows, *first.shape[1:]),
            first.dtype,
            _BLOCKS_A_CHUNK * table.block_rows,
            ("row", "rank")[: first.ndim],
        )
        for name, first in first_rows.items()
    }
    columns = {name: selection.expand(one, fills.get(name, 0)) for name, one in outputs.items()}
    if any(filled):
        columns["filled"] = [partial(_mask, *one) for one in zip(table.sizes, filled, strict=True)]
    chunks = [slice(at, at + _BLOCKS_A_CHUNK) for at in range(0, len(table.sizes), _BLOCKS_A_CHUNK)]
    rows = Rows.without_features(
        [sum(table.sizes[chunk]) for chunk in chunks],
        **{name: [partial(_joined, one[c]) for c in chunks] for name, one in columns.items()},
    )
    stride = math.ceil(table.n_rows / far_rows.SAMPLE_ROWS)
    distances, n_far = reduce_blocks("writing rows", rows, _write, targets, numbers, limit, stride)
    joined = [PREVIOUS_CLUSTER] if parts.shared_ids else []
    arrays.create_group(parts.rows_url, {"outputs": [*targets, *joined]})
    return distances.whole(), n_far


def _joined(blocks: list[Readable]) -> Array:
    return np.concatenate([read(block) for block in blocks])


def _mask(n_rows: int, positions: Piece | None) -> Array:
    return np.isin(np.arange(n_rows), [] if positions is None else positions[:])


def _write(
    block: Block, targets: dict[str, StoredArray], numbers: Array, limit: float | None, stride: int
) -> tuple[Gathered, int]:
    outputs = block.columns
    outputs["far"] = outputs["distance"] > (np.inf if limit is None else limit)
    for name, target in targets.items():
        values = outputs[name]
        target.write(block.start, renumber(values, numbers) if name in CLUSTER_OUTPUTS else values)
    sample = outputs["distance"][outputs["labels"] != SET_ASIDE][::stride].copy()
    return Gathered.of(sample), int(outputs["far"].sum())
