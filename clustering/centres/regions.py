"""Divide rows into *regions* of nearby rows, and store each region's together."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.cells import even_centres
from swarmcluster.clustering.centres.lookup import MENDING_PROBES, batch_rows
from swarmcluster.clustering.core.passes import sample_rows
from swarmcluster.clustering.core.rows import Block, Rows, Source, block_rng
from swarmcluster.clustering.core.shuffle import Inbox, Outbox, deliver, send
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.screening import find_nearest

_SAMPLE_ROWS = 128  # for each region
_SAMPLE_VALUES = 2**24  # in all
# A region with more than this many times the planned rows is divided again, in so many rounds.
_OVERSIZED = 2
_DIVIDING_ROUNDS = 4

SENDER_VALUES = 2**24  # the most that one task sorts
SENDER_ROWS = 2**21  # likewise
_FEWEST_SENDERS = 8  # so that a laptop's cores share mid-sized data
_NAME = "regions"


class RegionPlan(NamedTuple):
    """The regions' middles, and the mean squared distance of a row from its region's."""

    middles: Array
    spread: float


class Regions(NamedTuple):
    """Rows sorted by region. Arrays have an entry for each region, and no region is empty."""

    rows: Rows
    blocks: list[range]  # the numbers of each region's blocks
    middles: Array
    counts: Array  # of rows
    mass: Array  # Σ w
    errors: Array  # Σ w ‖x − middle‖²
    inboxes: list[Inbox]  # what `discard_delivered` frees


def plan_regions(rows: Rows, count: int, seed: int) -> RegionPlan:
    """Place the middles of about `count` regions of equal size, by k-means on a sample."""
    size = min(_SAMPLE_ROWS * count, max(_SAMPLE_VALUES // rows.width, count))
    x = sample_rows(rows, size, seed)[0]
    distinct = np.unique(x.view(f"V{x.shape[1] * x.itemsize}"), return_index=True)[1]
    x = x[block_rng(seed, Stream.REGION_PLAN).permutation(distinct)]
    middles = even_centres(x, count)
    planned = max(len(x) / count, 1)
    for _ in range(_DIVIDING_ROUNDS):
        regions = nearest(x, middles)[0]
        shares = np.bincount(regions, minlength=len(middles)) / planned
        large = np.flatnonzero(shares > _OVERSIZED)
        if not len(large):
            break
        parts = [even_centres(x[regions == r], math.ceil(shares[r])) for r in large]
        middles = np.concatenate([np.delete(middles, large, axis=0), *parts])
    return RegionPlan(middles, float(nearest(x, middles)[1].mean(dtype=np.float64)))


def sort_by_region(
    rows: Rows, plan: RegionPlan, workspace: Workspace, seed: int, share: float = 1.0
) -> Regions:
    """Assign each row with weight to its nearest region, and store the rows region by region.

    Given a `share` under 1, about that many are kept, with weights that make up for the rest. Rows
    far from their region's middle are likelier to be kept, so that small far groups are.
    """
    most = min(SENDER_VALUES // rows.width, SENDER_ROWS, len(rows) // _FEWEST_SENDERS)
    numbers = range(len(rows.sizes))
    step = max(most // max(rows.sizes), 1)
    senders = [numbers[first : first + step] for first in numbers[::step]]
    is_weighted = share < 1 or "w" in rows.sources
    tasks = rows.tasks(_send, senders, plan, share, is_weighted, workspace, seed)
    outboxes, mass, errors = zip(*run_tasks("sorting rows by region", tasks), strict=True)
    counts = np.sum([np.diff(box.starts) for box in outboxes], axis=0)
    inboxes = deliver("relaying rows", outboxes, workspace, _NAME)
    filled = np.flatnonzero(counts)

    sources: dict[str, list[Source]] = {column: [] for column in inboxes[0].columns}
    sizes: list[int] = []
    blocks = []
    for region in filled:
        first = len(sizes)
        for size, part in _in_batches(inboxes[region], batch_rows(rows.width, MENDING_PROBES)):
            sizes.append(size)
            for column, pieces in sources.items():
                pieces.append(partial(part.read, column))
        blocks.append(range(first, len(sizes)))
    weights = np.sum(mass, axis=0)[filled]
    squares = np.sum(errors, axis=0)[filled]
    by_region = Rows(dict(sources), sizes, rows.width)
    return Regions(
        by_region, blocks, plan.middles[filled], counts[filled], weights, squares, inboxes
    )


def _send(
    blocks: Iterator[Block],
    plan: RegionPlan,
    share: float,
    is_weighted: bool,
    workspace: Workspace,
    seed: int,
) -> tuple[Outbox, Array, Array]:
    """Assign some blocks' rows to regions, thin them to `share`, and write them by region.

    Returns the outbox, and each region's weight and squared error before thinning.
    """
    count = len(plan.middles)
    sender = -1
    kept_x = []
    kept_w = []
    kept_regions = []
    mass = np.zeros(count)
    errors = np.zeros(count)
    for block in blocks:
        sender = block.number
        x = block.x
        w = block.w
        regions, squared = find_nearest(x, plan.middles, exact=False)
        mass += np.bincount(regions, w, count)
        errors += np.bincount(regions, w * squared, count)
        if share < 1:
            chance = _chances(w, squared / (plan.spread or 1.0), share)
            is_drawn = block_rng(seed, Stream.REGION_THINNING, sender).random(len(w)) < chance
            w = np.divide(w, chance, out=np.zeros(len(w)), where=is_drawn)
        if not w.all():
            x = x[w > 0]
            regions = regions[w > 0]
            w = w[w > 0]
        kept_x.append(x)
        kept_regions.append(regions)
        kept_w.append(w if is_weighted else w[:0])
    columns = {"x": np.concatenate(kept_x)}
    del kept_x
    if is_weighted:
        columns["w"] = np.concatenate(kept_w)
    outbox, _ = send(columns, np.concatenate(kept_regions), count, workspace, _NAME, sender)
    return outbox, mass, errors


def _chances(w: Array, squared: Array, share: float) -> Array:
    """Each row's chance to be kept in a sample of about this `share` of the rows.

    It rises with the row's weight and with `squared`: its squared distance from its region's
    middle, scaled to a mean of 1.
    """
    return np.asarray(np.minimum(share * w / (w.mean() or 1.0) * (1 + squared) / 2, 1))


def _in_batches(inbox: Inbox, most_rows: int) -> Iterator[tuple[int, Inbox]]:
    """Split an inbox into equal parts of at most `most_rows`, and yield each with its size."""
    total = sum(window.shape[0] for window in inbox.columns["x"])
    count = -(-total // most_rows)
    for i in range(count):
        first = i * total // count
        stop = (i + 1) * total // count
        yield stop - first, inbox.rows(first, stop)
