"""k-means for very many centres: cluster each region in its own task, then mend the borders.

Centres that were fitted region by region shrink towards each region's middle, and both sides of a
border spend a centre on a group that lies across it. *Mending* is a Lloyd's step in which a row may
take any centre near it, whatever its region. Since the rows are sorted by region, a task meets few
of the centres, and no process ever holds them all.
"""

import bisect
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from swarmcluster.clustering.centres.lookup import Lookup, look_up, part_rows, part_starts
from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.clustering.centres.regions import SENDER_ROWS, SENDER_VALUES, Regions
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.shuffle import Inbox, Outbox, deliver, discard_delivered, send
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.grouping import add_by_label
from swarmcluster.clustering.kernels.jit import Array

T = TypeVar("T")
RegionFit = Callable[[Array, Array, int, int], T]
"""`fit(x, w, quota, region)` clusters a region's rows."""

# A region's task holds so many values or rows, or else so many rows for each of its centres.
_HELD_VALUES = 2**23
_HELD_ROWS = 2**21
_FEWEST_ROWS_EACH = 2


class Mended(NamedTuple):
    """The result of `mend`: the centres after one Lloyd's step, their weights and the error."""

    lookup: Lookup  # with the centres moved, but for those that have no rows
    mass: list[Piece]  # for each part: the weight of each centre's rows
    error: float  # Σ w ‖x − centre‖², before the centres moved


def region_rows(width: int) -> int:
    """How many rows of this width the task that clusters a region may hold."""
    return min(_HELD_VALUES // width, _HELD_ROWS)


def region_bytes(n_rows: int, width: int) -> int:
    """The most memory that a task takes to sort rows by region, or to cluster one region."""
    sorting = min(n_rows, SENDER_VALUES // width, SENDER_ROWS) * (10 * width + 48)
    # A region's rows, the blocks that they came in, and the fit's own copy.
    fitting = min(n_rows, region_rows(width)) * (12 * width + 64)
    return max(sorting, fitting)


def quotas(shares: Array, fewest: Array | int, most: Array, total: int) -> Array:
    """Divide at most `total` centres among regions by their `shares`, each within its limits."""

    def at(steps: int) -> Array:
        """The regions' quotas at a scale that rises by 0.1% with each of `steps`."""
        scale = total * 1.001**steps / len(shares) / shares.max()
        return np.maximum(np.clip(scale * shares, fewest, most), 1).astype(int)  # type: ignore[no-any-return]

    steps = bisect.bisect(range(30_000), total, key=lambda steps: at(steps).sum())
    return at(steps - 1)


def fit_regions(
    regions: Regions, fit: RegionFit[T], counts: Array, rows_each: int, seed: int
) -> list[T]:
    """Call `fit` on a sample of each region's rows, one task a region, and list the results.

    Region r gets counts[r] centres, and up to `rows_each` rows for each of them.

    The rows are in random order, and their weights make up for those that are left out.
    """
    held = region_rows(regions.rows.width)
    wanted = np.maximum(np.minimum(rows_each * counts, held), _FEWEST_ROWS_EACH * counts)
    firsts = np.array([blocks[0] for blocks in regions.blocks])
    given = fit, firsts, counts, np.minimum(wanted / regions.counts, 1), seed
    return run_tasks("clustering regions", regions.rows.tasks(_fit_region, regions.blocks, *given))


def _fit_region(
    blocks: Iterator[Block],
    fit: RegionFit[T],
    firsts: Array,
    counts: Array,
    rates: Array,
    seed: int,
) -> T:
    """Sample one region's blocks at its rate, shuffle the rows, and call `fit` on them."""
    drawn_x = []
    drawn_w = []
    for block in blocks:
        region = int(np.searchsorted(firsts, block.number, side="right")) - 1
        n = len(block.w)
        size = min(int(np.ceil(rates[region] * n)), n)
        drawn = block_rng(seed, Stream.REGION_SAMPLE, block.number).choice(n, size, replace=False)
        drawn_x.append(block.x.take(drawn, axis=0))
        drawn_w.append(block.w[drawn] * (n / size))
    x = drawn_x[0]
    w = drawn_w[0]
    if len(drawn_x) > 1:
        w = np.concatenate(drawn_w)
        order = block_rng(seed, Stream.REGION_SAMPLE, region, 0).permutation(len(w))
        x = np.concatenate(drawn_x)
        del drawn_x
        x = x[order]
        w = w[order]
    return fit(x, w, int(counts[region]), region)


def mend(
    rows: Rows, lookup: Lookup, workspace: Workspace, name: str, stride: float = 1.0
) -> Mended:
    """Take one Lloyd's step on rows sorted by region, finding their centres by a lookup.

    The moved centres are written to the workspace under `name`.

    Each centre goes the share `stride` of the way to the mean of its rows.
    """
    starts = part_starts(lookup)
    # Small parts are joined, since every later search reads each part that it needs.
    firsts = np.unique(starts[:-1] // part_rows(rows.width), return_index=True)[1]
    bounds = [*firsts.tolist(), len(starts) - 1]
    given = lookup, starts[bounds], workspace, f"{name}.sums"
    outboxes, error = reduce_blocks("mending borders", rows, _send_sums, *given)
    inboxes = deliver("relaying sums", outboxes, workspace, f"{name}.sums")
    tasks = [
        task(
            _move,
            inboxes[p],
            lookup["parts"][low:high],
            int(starts[low]),
            stride,
            workspace,
            name,
            p,
        )
        for p, (low, high) in enumerate(pairwise(bounds))
    ]
    parts, mass = zip(*run_tasks("moving centres", tasks), strict=True)
    discard_delivered(inboxes, workspace)
    return Mended(lookup | {"parts": list(parts)}, list(mass), error)


def _send_sums(
    block: Block, lookup: Lookup, starts: Array, workspace: Workspace, name: str
) -> tuple[list[Outbox], float]:
    """Average a block's rows by nearest centre, and send each mean to that centre's part.

    Returns the outbox, in a list, and the block's squared error.
    """
    found, squared = look_up(lookup, block.x)
    is_met = np.zeros(starts[-1], bool)
    is_met[found] = True
    met = np.flatnonzero(is_met)
    places = np.empty(starts[-1], np.int32)
    places[met] = np.arange(len(met))
    means, mass = means_by_label(block.x, block.w, places[found], len(met))
    columns = {"means": means.astype(np.float32), "whose": np.column_stack([met, mass])}
    parts = np.searchsorted(starts, met, side="right") - 1
    outbox, _ = send(columns, parts, len(starts) - 1, workspace, name, block.number)
    return [outbox], float(block.w @ squared)


def _move(
    arrived: Inbox,
    old: list[Piece],
    first: int,
    stride: float,
    workspace: Workspace,
    name: str,
    number: int,
) -> tuple[Piece, Piece]:
    """Move one part's centres the share `stride` towards the means of their rows.

    `arrived` has each block's means and weights for them. The new centres and their weights are
    written to the workspace.
    """
    centres = np.concatenate([part[:] for part in old])
    sums = np.zeros(centres.shape)
    mass = np.zeros(len(centres))
    for means, whose in zip(arrived.columns["means"], arrived.columns["whose"], strict=True):
        numbers, weights = whose[:].T.copy()
        add_by_label(means[:], weights, (numbers - first).astype(np.int32), sums, mass)
    held = mass > 0
    centres[held] += stride * (sums[held] / mass[held, None] - centres[held])
    return (
        workspace.write(f"{name}.centres", number, centres),
        workspace.write(f"{name}.mass", number, mass),
    )
