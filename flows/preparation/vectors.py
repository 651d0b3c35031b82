"""A published run's rows as they were clustered. They are made again from its table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from swarmcluster.clustering.core.inputs import to_kernel_form
from swarmcluster.clustering.core.passes import block_groups
from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.clustering.core.rows import Block, Readable, Window
from swarmcluster.clustering.core.tasks import run_tasks
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.preparation.apply_transform import apply_transform
from swarmcluster.flows.preparation.rows import open_prepared
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.store.arrays import StoredArray
from swarmcluster.storage.table.stored import Table


def output_blocks(run: Parts, name: str) -> list[Readable]:
    """One of a run's stored outputs, by block of its table."""
    return in_blocks(run, run.outputs[name])


def in_blocks(run: Parts, array: StoredArray | None) -> list[Readable]:
    """An array with a value for each row of a run, in the blocks of its table."""
    spans = zip(run.table.starts, run.table.sizes, strict=True)
    return [Window(array, start, start + size) for start, size in spans]


def prepare_again(run: Parts, workspace: Workspace) -> Prepared:
    """Write all of a run's prepared rows to a workspace, in one pass over its table."""
    transform = load_transform(run.transform)
    applied = apply_transform(run.table, transform, workspace)
    return open_prepared(run.table, transform.offset, applied.blocks)


def prepared_at(run: Parts, positions: Array) -> Array:
    """The prepared rows at rising positions of a run's table. None may have been set aside."""
    return prepared_in(run.table, load_transform(run.transform), positions)


def prepared_in(table: Table, transform: Transform, positions: Array) -> Array:
    """Like `prepared_at`, for a transform that is loaded already."""
    rows = transform.encoding.rows(table)
    numbers = np.unique(np.searchsorted(rows.starts, positions, side="right") - 1)
    groups = [numbers[group].tolist() for group in block_groups(len(numbers))]
    tasks = replace(rows, views=()).tasks(_prepare_some, groups, positions, rows.views, transform)
    return np.concatenate(run_tasks("reading rows", tasks))


def _prepare_some(
    blocks: Iterator[Block],
    positions: Array,
    views: Sequence[Callable[[Block], Block]],
    transform: Transform,
) -> Array:
    """Encode and transform only those rows of stored blocks that are at the positions."""
    made = []
    for block in blocks:
        first, last = np.searchsorted(positions, [block.start, block.start + len(block.w)])
        made.append(prepared_of(block, positions[first:last] - block.start, views, transform))
    return np.concatenate(made)


def prepared_of(
    block: Block, at: Array, views: Sequence[Callable[[Block], Block]], transform: Transform
) -> Array:
    """Encode and transform some rows of a stored block. None may have been set aside."""
    x = transform.coordinates(transform.filled(encoded_of(block, at, views).x))
    made: Array = to_kernel_form(x, transform.metric, transform.offset)
    return made


def encoded_of(block: Block, at: Array | slice, views: Sequence[Callable[[Block], Block]]) -> Block:
    """Encode some rows of a stored block."""
    columns = {name: values[at] for name, values in block.columns.items()}
    block = block._replace(w=block.w[at], columns=columns)
    for view in views:
        block = view(block)
    return block
