"""Each cluster's weighted mean and scatter, column by column, in a form that adds across blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any

import numpy as np

from swarmcluster.clustering.centres.means import means_by_label, safe_divide
from swarmcluster.clustering.core.passes import block_groups, reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.tasks import run_tasks
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.many_clusters import MANY_CLUSTERS
from swarmcluster.clustering.metrics.moment_kernels import add_rows

# A task takes so many rows for each cluster, so that its result is an eighth of what it reads.
_ROWS_A_CLUSTER = 32


@dataclass(frozen=True)
class Moments:
    """Each cluster's weight, mean and scatter by column, as float64; zeros if it is empty."""

    mass: Array  # (k,)
    means: Array  # (k, d)
    scatter: Array  # (k, d) Σ w (x − mean)²

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together, by Chan's numerically stable update."""
        mass = self.mass + other.mass
        step = other.means - self.means
        share = safe_divide(other.mass, mass)[:, None]
        between = self.mass[:, None] * share * step**2
        return Moments(mass, self.means + share * step, self.scatter + other.scatter + between)

    @property
    def variances(self) -> Array:
        """Each cluster's variance in each column: (k, d)."""
        return safe_divide(self.scatter, self.mass[:, None])

    @property
    def deviations(self) -> Array:
        """Each cluster's standard deviation in each column: (k, d)."""
        variances = self.variances
        return np.asarray(np.sqrt(variances, out=variances))

    @property
    def total_variances(self) -> Array:
        """Each cluster's mean squared distance to its mean."""
        return safe_divide(self.scatter.sum(axis=1), self.mass)

    @property
    def spreads(self) -> Array:
        """Each cluster's root mean square distance to its mean."""
        return np.asarray(np.sqrt(self.total_variances))


def moments(x: Array, w: Array, labels: Array, k: int) -> tuple[Moments, Array]:
    """Compute k clusters' weights, means and scatter from rows in memory.

    Also returns each value's squared difference from its cluster's mean, (n, d).
    """
    x, w, labels = _for_kernels(x, w, labels)
    means, mass = means_by_label(x, w, labels, k)
    rounded = means.astype(x.dtype)
    gaps = rounded.take(labels, axis=0, mode="clip")
    np.square(np.subtract(x, gaps, out=gaps), out=gaps)
    # The gaps are to the rounded means; the parallel axis theorem moves their sums back.
    scatter = sums_by_label(gaps, w, labels, k)[0] - mass[:, None] * (means - rounded) ** 2
    return Moments(mass, means, scatter.clip(0)), gaps


def _for_kernels(x: Array, w: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Rows, weights and int32 labels as the contiguous, writable arrays that kernels take."""
    layout: Any = ["C", "W"]
    return (
        np.require(x, None, layout),
        np.require(w, None, layout),
        np.require(labels, np.int32, layout),
    )


def cluster_moments(step: str, rows: Rows, k: int, workspace: Workspace) -> Moments:
    """Each cluster's weight, mean and scatter, in one pass over dense rows with `labels`.

    Those of very many clusters are too large to make for each block, or to hold for each task. A
    few tasks then leave theirs in the workspace, from where they are added one at a time.
    """
    if k <= MANY_CLUSTERS:
        return reduce_blocks(step, rows, _of_block, k)
    n_blocks = len(rows.sizes)
    parts = np.array_split(np.arange(n_blocks), n_summing_tasks(len(rows), n_blocks, k))
    groups = [part.tolist() for part in parts]
    kept = run_tasks(step, rows.tasks(_keep_moments, groups, k, workspace, step))
    total = _no_moments(*kept[0][1].shape)
    for mass, means, scatter in kept:
        _add_rows(total, means[:], mass[:], np.arange(k))
        np.add(total.scatter, scatter[:], out=total.scatter)
    for field in fields(Moments):
        workspace.discard(f"{step}.{field.name}")
    return total


def n_summing_tasks(n_rows: int, n_blocks: int, k: int) -> int:
    """How many tasks share the pass that computes the moments of very many clusters."""
    return min(math.ceil(n_rows / (_ROWS_A_CLUSTER * k)), len(block_groups(n_blocks)))


def _of_block(block: Block, k: int) -> Moments:
    """The k clusters' weights, means and scatter in one block, by its `labels` column."""
    return moments(block.x, block.w, block.columns["labels"], k)[0]


def _keep_moments(blocks: Iterator[Block], k: int, workspace: Workspace, name: str) -> list[Piece]:
    """Accumulate the clusters' moments over one task's blocks, and write them to the workspace."""
    first = next(blocks)
    total = _no_moments(k, first.x.shape[1])
    for block in chain([first], blocks):
        _add_rows(total, block.x, block.w, block.columns["labels"])
    return [
        workspace.write(f"{name}.{field}", first.number, values)
        for field, values in vars(total).items()
    ]


def _no_moments(k: int, width: int) -> Moments:
    """The all-zero moments of k empty clusters."""
    return Moments(np.zeros(k), np.zeros((k, width)), np.zeros((k, width)))


def _add_rows(total: Moments, x: Array, w: Array, labels: Array) -> None:
    """Add weighted, labelled rows to the moments in `total`, in place."""
    add_rows(*_for_kernels(x, w, labels), total.mass, total.means, total.scatter)
