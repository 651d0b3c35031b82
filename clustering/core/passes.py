"""The one mechanism of computation: a map over blocks, and a reduction of small results.

Functions given to a pass are defined at module level and take `(block, *arguments)`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from dask.sizeof import sizeof

from swarmcluster.clustering.core.rows import Block, Columns, Rows, block_rng
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array

T = TypeVar("T")

# So many tasks' results are merged by one further task, to spare the submitting process.
_FAN_IN = 16
MOST_UNMERGED = 4 * _FAN_IN
"""The submitting process takes up to so many tasks' results as they are."""
_HELD_BYTES = 2**22  # of results, so that small ones are written together


def block_groups(n_blocks: int) -> list[list[int]]:
    """Divide the block numbers into consecutive groups, one for each task of a pass.

    There are 2√blocks tasks, so that both their number and their length grow with the data, and the
    order of every sum follows from the data alone.
    """
    count = min(n_blocks, 2 * math.ceil(math.sqrt(n_blocks)))
    return [group.tolist() for group in np.array_split(np.arange(n_blocks), count)]


def add(a: Any, b: Any) -> Any:
    """a + b, member by member for tuples. Lists are joined, so they collect in block order."""
    if isinstance(a, tuple):
        members = [add(x, y) for x, y in zip(a, b, strict=True)]
        return a._make(members) if hasattr(a, "_make") else tuple(members)
    return a + b


def reduce_blocks(
    step: str,
    rows: Rows,
    function: Callable[..., T],
    *arguments: Any,
    combine: Callable[[T, T], T] = add,
) -> T:
    """Call `function(block, *arguments)` on all blocks in tasks, and combine the results.

    They are combined in a fixed order. Progress is reported under the name `step`.
    """
    tasks = rows.tasks(_fold, block_groups(len(rows.sizes)), function, arguments, combine)
    if len(tasks) > MOST_UNMERGED:
        batches = [tasks[i : i + _FAN_IN] for i in range(0, len(tasks), _FAN_IN)]
        tasks = [task(_merge, combine, needs=batch) for batch in batches]
    results: list[T] = run_tasks(step, tasks)
    return _merge(combine, *results)


def _fold(
    blocks: Iterator[Block],
    function: Callable[..., T],
    arguments: tuple[Any, ...],
    combine: Callable[[T, T], T],
) -> T:
    """Apply `function` to each of one task's blocks, and combine the results in order."""
    return reduce(combine, (function(block, *arguments) for block in blocks))


def _merge(combine: Callable[[T, T], T], *results: T) -> T:
    """Combine several tasks' results into one, from left to right."""
    return reduce(combine, results)


def map_blocks(
    step: str,
    rows: Rows,
    workspace: Workspace,
    name: str,
    function: Callable[..., dict[str, Any]],
    *arguments: Any,
    batch_rows: int = 0,
) -> Columns:
    """Call `function(block, *arguments)` on all blocks in tasks, and keep the results.

    It returns arrays by key, with one entry a row. Each is written to the workspace as
    `name.<key>`.

    A function that is quicker on more rows gets consecutive blocks joined, up to `batch_rows`.
    """
    given = workspace, name, function, arguments, batch_rows
    parts = run_tasks(step, rows.tasks(_write, block_groups(len(rows.sizes)), *given))
    return {key: [piece for part in parts for piece in part[key]] for key in parts[0]}


def _write(
    blocks: Iterator[Block],
    workspace: Workspace,
    name: str,
    function: Callable[..., dict[str, Any]],
    arguments: tuple[Any, ...],
    batch_rows: int,
) -> Columns:
    """Apply `function` to one task's blocks, and write the arrays that it returns."""
    pieces: Columns = defaultdict(list)
    held: dict[int, dict[str, Any]] = {}

    def write_held() -> None:
        """Write the results that have collected to the workspace, and forget them."""
        for key in next(iter(held.values()), {}):
            values = [arrays[key] for arrays in held.values()]
            pieces[key] += workspace.write_many(f"{name}.{key}", min(held), values)
        held.clear()

    for batch, sizes in _batches(blocks, batch_rows):
        found = function(batch, *arguments)
        for number, (start, stop) in enumerate(pairwise([0, *accumulate(sizes)]), batch.number):
            own = {key: values[start:stop] for key, values in found.items()} if sizes[1:] else found
            held[number] = own
        if sum(sizeof(one) for arrays in held.values() for one in arrays.values()) > _HELD_BYTES:
            write_held()
    write_held()
    return pieces


def _batches(blocks: Iterator[Block], most_rows: int) -> Iterator[tuple[Block, list[int]]]:
    """Join consecutive blocks into batches of up to `most_rows`, each with its blocks' sizes."""
    run: list[Block] = []
    for block in blocks:
        run.append(block)
        if (len(run) + 1) * len(block.w) > most_rows:
            yield _joined(run)
    if run:
        yield _joined(run)


def _joined(run: list[Block]) -> tuple[Block, list[int]]:
    """Concatenate blocks into one, and give their sizes.

    The list is emptied, so that their memory is freed.
    """
    whole = run[0]
    sizes = [len(block.w) for block in run]
    if len(run) > 1:
        columns = {key: stack([block.columns[key] for block in run]) for key in whole.columns}
        x = stack([block.x for block in run])
        w = stack([block.w for block in run])
        whole = whole._replace(x=x, w=w, columns=columns)
    run.clear()
    return whole, sizes


def materialise(step: str, rows: Rows, workspace: Workspace, name: str) -> Rows:
    """Apply the rows' views once and store the result, so that later passes only read it."""
    kept = map_blocks(step, rows, workspace, name, _features, "w" in rows.sources)
    return Rows.of(kept["x"], kept.get("w"))


def _features(block: Block, weighted: bool) -> dict[str, Any]:
    """A block's features as `x`, and its weights as `w` if the rows are `weighted`."""
    return {"x": block.x, "w": block.w} if weighted else {"x": block.x}


def take_rows(rows: Rows, positions: Array) -> tuple[Any, Array]:
    """Fetch the features and weights of the rows at sorted `positions` into memory.

    Only the blocks that hold them are read.
    """
    numbers = np.unique(np.searchsorted(rows.starts, positions, side="right") - 1)
    groups = [numbers[group].tolist() for group in block_groups(len(numbers))]
    parts = run_tasks("sampling rows", rows.tasks(_take, groups, positions))
    x, w = zip(*parts, strict=True)
    return stack(x), np.concatenate(w)


def _take(blocks: Iterator[Block], positions: Array) -> tuple[Any, Array]:
    """The features and weights of those rows at `positions` that lie in these blocks."""
    x = []
    w = []
    for block in blocks:
        first, last = np.searchsorted(positions, [block.start, block.start + len(block.w)])
        chosen = positions[first:last] - block.start
        x.append(block.x[chosen])
        w.append(block.w[chosen])
    return (stack(x), np.concatenate(w)) if x[1:] else (x[0], w[0])


def sample_rows(rows: Rows, size: int, seed: int) -> tuple[Any, Array]:
    """Draw up to `size` rows uniformly, and return their features and weights in row order."""
    n = len(rows)
    return take_rows(rows, np.sort(block_rng(seed).choice(n, min(size, n), replace=False)))


def stack(blocks: Any) -> Any:
    """Concatenate dense or CSR arrays, one below the other."""
    if scipy.sparse.issparse(blocks[0]):
        return scipy.sparse.vstack(blocks, format="csr")
    return np.concatenate(blocks)
