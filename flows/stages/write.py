"""The write stage: store each row's outputs under `rows`, in input order, and the `numbering`.

A fit also stores its `reference`, which is drawn by the labels, and what else later runs are
compared with: the `baseline` and the `id_hashes`.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Readable, Rows, read, rows_per_block
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics import far_rows
from swarmcluster.clustering.metrics.matching import renumber
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.baseline import new_baseline, watching_cost
from swarmcluster.flows.preparation.reference import reference_bytes, reference_of, sample_reference
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.previous.carry_over import hash_run_ids
from swarmcluster.flows.record import outputs
from swarmcluster.flows.record.declared import Levels, Numbering
from swarmcluster.flows.record.levels import entries_of_rows
from swarmcluster.flows.record.outputs import FINE, OUTLIER_SCORE, Output, declaration_of
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import COPIES_OF_A_SAMPLE, Workload, in_turn
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import StoredArray

_BLOCKS_A_CHUNK = 8  # a block's outputs alone are not worth a request to an object store
_SCORE_BYTES = 8  # of a new row: in the workspace, and as an output
_HASH_BYTES = 8
_COPIES_OF_A_CHUNK = 4  # as read, joined, renumbered and encoded


def _write(plan: Plan, parts: Parts) -> None:
    """Write the model's outputs and those that the table of outputs makes, in one pass."""
    table, numbered = parts.table, parts.numbered
    columns = _blocks_of_outputs(plan, parts)
    targets = {name: _create(parts, name, read(blocks[0])) for name, blocks in columns.items()}
    chunks = [slice(at, at + _BLOCKS_A_CHUNK) for at in range(0, len(table.sizes), _BLOCKS_A_CHUNK)]
    rows = Rows.without_features(
        [sum(table.sizes[chunk]) for chunk in chunks],
        **{name: [partial(_joined, one[c]) for c in chunks] for name, one in columns.items()},
    )
    declared = {name: declaration_of(name) for name in targets}
    stride = math.ceil(table.n_rows / far_rows.SAMPLE_ROWS)
    given = targets, declared, numbered["numbers"], numbered["levels"], stride
    distances, n_marked = reduce_blocks("writing rows", rows, _write_chunk, *given)
    arrays.create_group(parts.rows_url, {"outputs": [*targets]})

    n_rows = table.n_rows
    marked = [declared[name].notice.format(n=n, n_rows=n_rows) for name, n in n_marked.items() if n]
    if plan.fitted_rows:
        far_distance = far_rows.far_distance(distances.whole())
    else:
        far_distance = plan.source.numbering["far_distance"]
    parts.numbering = Numbering(
        numbers=numbered["numbers"],
        next_number=numbered["next_number"],
        levels=numbered["levels"],
        next_level_numbers=numbered["next_level_numbers"],
        names=numbered["names"],
        far_distance=far_distance,
        notices=numbered["notices"] + marked,
    )
    parts.baseline = new_baseline(plan, parts)
    parts.id_hashes = hash_run_ids(parts) if plan.fitted_rows else None
    if plan.fits:
        parts.reference = sample_reference(parts)
    elif not plan.refers_to_model:
        parts.reference = reference_of(plan.source)


def _cost(work: Workload) -> Cost:
    """Estimate the bytes for a few copies of a chunk of outputs, the reference, and the disk."""
    uncounted = [OUTLIER_SCORE, *([] if work.plan.job.map else outputs.COORDINATES)]
    made = [one for name, one in outputs.OUTPUTS.items() if one.made_by and name not in uncounted]
    row_bytes = work.output_bytes + sum(np.dtype(output.dtype).itemsize for output in made)
    chunk_rows = min(_BLOCKS_A_CHUNK * rows_per_block(work.dense_width), work.n_rows)
    task = work.beyond_block(_COPIES_OF_A_CHUNK * chunk_rows * row_bytes)
    n_fitted = work.n_rows if work.plan.fits else work.plan.source.fitted.table.n_rows
    reference = reference_bytes(n_fitted, work.dense_width)
    searching = reference + work.reduction_bytes
    driver = COPIES_OF_A_SAMPLE * reference + work.reduction_bytes
    scores = 0 if work.plan.fitted_rows else _SCORE_BYTES * work.n_rows
    hashes = _HASH_BYTES * work.n_rows if work.layout.id else 0
    writing = Cost(max(task, searching), driver, work.n_rows * row_bytes + reference + scores)
    return in_turn(writing, watching_cost(work)._replace(disk=hashes))


def _blocks_of_outputs(plan: Plan, parts: Parts) -> dict[str, list[Readable]]:
    """Each output that the run has, as a reader for each block of the table."""
    found: dict[str, Any] = dict(parts.numbered["outputs"])
    for name, output in outputs.OUTPUTS.items():
        if output.made_by and (blocks := resolve_name(output.made_by)(plan, parts)) is not None:
            found[name] = [_Sliceable(block) for block in blocks]
    selection = prepared_rows(parts).selection
    for name, blocks in found.items():
        if (fill := declaration_of(name).fill) is not None:
            found[name] = selection.expand(blocks, fill)
    return found


@dataclass(frozen=True)
class _Sliceable:
    """Lets a block be sliced as a stored piece is, even if it is a function."""

    block: Readable

    def __getitem__(self, rows: slice) -> Any:
        return read(self.block)[rows]


def _create(parts: Parts, name: str, first_block: Array) -> StoredArray:
    """Create the empty array for an output."""
    return arrays.create_array(
        f"{parts.rows_url}/{name}",
        (parts.table.n_rows, *first_block.shape[1:]),
        declaration_of(name).dtype or first_block.dtype,
        _BLOCKS_A_CHUNK * parts.table.block_rows,
        ("row", "rank")[: first_block.ndim],
    )


def _joined(blocks: list[Readable]) -> Array:
    """Read consecutive blocks as one array."""
    return np.concatenate([read(block) for block in blocks])


def _write_chunk(
    chunk: Block,
    targets: dict[str, StoredArray],
    declared: dict[str, Output],
    numbers: Array,
    levels: Levels | None,
    stride: int,
) -> tuple[Gathered, Counter[str]]:
    """Write one chunk of each output; return a sample of its distances, and its counts of marks."""
    values = {
        name: renumber(one, numbers) if declared[name].holds_clusters else one
        for name, one in chunk.columns.items()
    }
    if levels is not None:
        entries = entries_of_rows(levels, values["labels"], values[FINE])
        values |= {name: renumber(entries, one) for name, one in levels["numbers"].items()}
    for name, target in targets.items():
        target.write(chunk.start, values[name])
    n_marked = Counter({n: np.count_nonzero(values[n]) for n in targets if declared[n].notice})
    sample = values["distance"][values["labels"] != SET_ASIDE][::stride].copy()
    return Gathered.of(sample), n_marked


OUTPUTS = Stage("write", _write, _cost)
