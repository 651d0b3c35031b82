"""Weighted k-means as plain functions: in memory, and in passes over `Rows`.

Rows and centres are C-contiguous float32, weights float64. Any function here returns fewer than k
centres if there are fewer distinct rows.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.kmeans_kernels import TRIALS, assign_and_sum, greedy_seeds
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.progress import report
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace, Workspace
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.screening import find_nearest, is_screened

# Saving is worth its cost only when it spares this much work. It never changes a result.
CHECKPOINT_SECONDS = 2.0


class Totals(NamedTuple):
    """Sums over the rows, each assigned to its nearest centre."""

    sums: Array  # (k, d) Σ w x, by cluster
    mass: Array  # (k,) Σ w
    error: float  # Σ w ‖x − centre‖²

    @classmethod
    def of(cls, x: Array, w: Array, centres: Array) -> "Totals":
        """Assign rows x (n, d) with weights w (n,) to their nearest centres, and sum them."""
        if not is_screened(x, centres):
            return cls(*assign_and_sum(x, w, centres))
        labels, squared = find_nearest(x, centres, exact=False)
        return cls(*sums_by_label(x, w, labels, len(centres)), float(w @ squared))

    def means(self) -> Array:
        """The float32 means of the clusters that are not empty."""
        return as_centres(self.sums[self.mass > 0] / self.mass[self.mass > 0, None])


class Solution(NamedTuple):
    """Centres (k, d) and the weight (k,) of each one's rows."""

    centres: Array
    mass: Array
    curve: list[float]  # the error at the start and after each step; the last is these centres'


def seed_centres(
    x: Array, w: Array, k: int, rng: np.random.Generator, start: Array | None = None
) -> Array:
    """Choose k starting centres by greedy k-means++, after those in `start` if it is given."""
    if start is None:
        start = x[[np.searchsorted(np.cumsum(w), rng.random() * w.sum(), side="right")]]
    draws = rng.random((k - len(start), TRIALS))
    return np.concatenate([start, x[greedy_seeds(x, w, find_nearest(x, start)[1], draws)]])


def kmeans(
    x: Array, w: Array, k: int, rng: np.random.Generator, *, max_iter: int = 20, tol: float = 1e-4
) -> Solution:
    """Run weighted k-means on rows in memory: k-means++ seeds, then Lloyd's steps."""
    return lloyd(x, w, seed_centres(x, w, k, rng), max_iter=max_iter, tol=tol)


def lloyd(
    x: Array, w: Array, centres: Array, *, max_iter: int = 20, tol: float = 1e-4, label: str = ""
) -> Solution:
    """Run Lloyd's k-means steps on rows in memory, from the given centres.

    A centre that loses all its rows moves to a far row. Progress is reported under `label`.
    """
    return converge(
        partial(Totals.of, x, w),
        centres,
        max_iter=max_iter,
        tol=tol,
        farthest=lambda centres, count: _farthest(Block(0, 0, x, w, {}), centres, count).x,
        label=label,
    )


def lloyd_over_rows(
    rows: Rows, centres: Array, workspace: Workspace, *, max_iter: int = 20, tol: float = 1e-4
) -> Solution:
    """Run Lloyd's k-means steps with one pass over all blocks each, resuming from a checkpoint."""
    return converge(
        partial(totals_over_rows, "moving centres", rows),
        centres,
        max_iter=max_iter,
        tol=tol,
        farthest=lambda centres, count: farthest_rows(rows, centres, count).x,
        checkpoint=Checkpoint(workspace, "lloyd"),
    )


def totals_over_rows(label: str, rows: Rows, centres: Array) -> Totals:
    """Sum all rows by their nearest centre in one pass, reporting progress under `label`."""
    return reduce_blocks(label, rows, _totals, centres)


def _totals(block: Block, centres: Array) -> Totals:
    """Sum one block's rows, weights and squared error by nearest centre."""
    return Totals.of(block.x, block.w, centres)


class Checkpoint:
    """The centres and the error curve of an iteration, saved now and then."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        """Take the workspace and the name to save under, and start the clock."""
        self._workspace = workspace
        self._name = name
        self._saved_at = time.monotonic()

    def resume(self, centres: Array) -> tuple[Array, list[float]]:
        """The saved centres and curve, if there are any; otherwise these centres and no curve."""
        centres, curve = self._workspace.load(self._name) or (centres, [])
        return as_centres(centres), list(curve)

    def offer(self, centres: Array, curve: list[float]) -> None:
        """Save the centres and curve, if `CHECKPOINT_SECONDS` have passed since the last time."""
        if time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
            self._workspace.save(self._name, [centres, list(curve)])
            self._saved_at = time.monotonic()


def as_centres(values: Array) -> Array:
    """Copy an array as C-contiguous float32, the one type that kernels are compiled for."""
    return np.array(values, np.float32, order="C")


def converge(
    sweep: Callable[[Array], Totals],
    centres: Array,
    *,
    max_iter: int,
    tol: float,
    farthest: Callable[[Array, int], Array] | None = None,
    checkpoint: Checkpoint | None = None,
    label: str = "",
    last_sweep: bool = True,
) -> Solution:
    """Lloyd's loop: move centres to their means until a step would gain at most `tol` of the error.

    `sweep(centres)` assigns the rows and sums them. A centre without rows goes to one of the
    `farthest(centres, count)` rows, or else is dropped. Steps are reported under `label`, if any.
    Without `last_sweep`, step `max_iter`'s means come with the weights and errors from before it.
    """
    checkpoint = checkpoint or Checkpoint(MemoryWorkspace(), "")
    centres, curve = checkpoint.resume(centres)
    while True:
        if label and (step := len(curve) + 1) < max_iter:
            report(label, step, max_iter)
        _, mass, error = totals = sweep(centres)
        curve.append(float(error))
        held = mass > 0
        means = totals.means()
        if not last_sweep and len(curve) >= max_iter:
            return Solution(means, mass[held], curve)
        gain = mass[held] @ np.square(means - centres[held], dtype=np.float64).sum(axis=1)
        settled = held.all() and (gain == 0 or (len(curve) > 1 and gain <= tol * error))
        done = settled or len(curve) > max_iter
        kept = centres[held] if done else means
        spare = kept[:0]
        if not held.all() and farthest is not None:  # even when done, or a cluster would be lost
            spare = np.unique(farthest(kept, len(held) - len(kept)), axis=0)
        if done and not len(spare):
            if label:
                report(label, max_iter, max_iter)
            return Solution(kept, mass[held], curve)
        # The far rows take the numbers of the centres that they replace.
        empty = np.flatnonzero(~held)[: len(spare)]
        centres = np.insert(kept, empty - np.arange(len(spare)), spare, 0) if len(spare) else kept
        checkpoint.offer(centres, curve)


class Ranked(NamedTuple):
    """Rows with a key each, of which a pass keeps the highest."""

    key: Array
    x: Array
    w: Array

    def top(self, count: int) -> "Ranked":
        """The `count` rows with the highest keys, in their present order."""
        if len(self.key) <= count:
            return self
        kept = np.sort(np.argpartition(self.key, -count)[-count:])
        return Ranked(self.key[kept], self.x[kept], self.w[kept])

    def above(self, key: float) -> "Ranked":
        """Only the rows whose key is above `key`."""
        kept = self.key > key
        return self if kept.all() else Ranked(self.key[kept], self.x[kept], self.w[kept])


def highest(count: int, a: Ranked, b: Ranked) -> Ranked:
    """Join two sets of ranked rows, and keep the `count` with the highest keys."""
    if len(a.key) >= count:  # most of a further block's rows are then too low to be worth copying
        b = b.above(a.key.min())
    return Ranked(*map(np.concatenate, zip(a, b, strict=True))).top(count)


def farthest_rows(rows: Rows, centres: Array, count: int) -> Ranked:
    """Up to `count` rows farthest from any centre, keyed by their squared distance."""
    merge = partial(highest, count)
    far: Ranked = reduce_blocks("finding far rows", rows, _farthest, centres, count, combine=merge)
    return far


def _farthest(block: Block, centres: Array, count: int) -> Ranked:
    """Up to `count` of a block's rows that lie farthest from any centre, by squared distance."""
    squared = np.where(block.w > 0, find_nearest(block.x, centres, exact=False)[1], 0)
    return Ranked(squared, block.x, block.w).top(count).above(0)
