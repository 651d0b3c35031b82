"""The rows that a sample may be drawn from, each in its leaf of the run's hierarchy.

A *leaf* is a fine cluster, or a cluster in a run without levels. Noise is leaf 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from swarmcluster.clustering.core.passes import map_blocks
from swarmcluster.clustering.core.rows import Block, Readable, Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.preparation.vectors import output_blocks
from swarmcluster.flows.record.outputs import COARSE, FINE
from swarmcluster.flows.results.curation.drawing import count_strata
from swarmcluster.flows.results.stored_run import StoredRun


@dataclass(frozen=True)
class Pool:
    """A run's rows, by block of its table, with the seed and the workspace of one sample."""

    run: StoredRun
    workspace: Workspace
    seed: int
    leaves: Sequence[Readable]  # each row's; −1 if it must not be drawn
    clusters: Array  # each leaf's cluster number plus one, and so 0 for noise
    families: Array  # each leaf's coarse cluster

    @classmethod
    def of(cls, run: StoredRun, workspace: Workspace, seed: int) -> Self:
        """All of a run's rows that were not set aside."""
        levels, numbers = run._parts.numbering["levels"], run._parts.numbering["numbers"]
        own, above, coarse = numbers, numbers, numbers
        if levels is not None:
            own, above, coarse = (
                levels["numbers"][FINE],
                levels["clusters"],
                levels["numbers"][COARSE],
            )
        clusters, families = np.zeros((2, own.max(initial=-1) + 2), np.int64)
        clusters[own + 1] = above + 1
        families[own + 1] = coarse + 1
        labels = output_blocks(run._parts, "labels" if levels is None else FINE)
        rows = Rows.without_features(run.table.sizes, labels=labels)
        leaves = map_blocks("reading clusters", rows, workspace, "all", _leaves)["leaf"]
        return cls(run, workspace, seed, leaves, clusters, families)

    @cached_property
    def sizes(self) -> Array:
        """The number of rows in each leaf."""
        return count_strata(self.leaves, len(self.clusters))

    @cached_property
    def cluster_sizes(self) -> Array:
        """The number of rows in each cluster, by its number plus one."""
        return np.bincount(self.clusters, self.sizes).astype(np.int64)

    def rng(self, stream: Stream, *keys: int) -> np.random.Generator:
        """A random generator of the sample's seed."""
        return block_rng(self.seed, stream, *keys)

    def rows(self, **columns: Sequence[Readable]) -> Rows:
        """The rows, with the column `leaves` and these others."""
        return Rows.without_features(self.run.table.sizes, leaves=self.leaves, **columns)

    def without(self, name: str, values: Sequence[Readable], limit: float) -> Self:
        """The pool less the rows whose values are over a limit. `name` says what those are."""
        given = self.workspace, f"without_{name}", _without, limit
        found = map_blocks(f"leaving out {name}", self.rows(values=values), *given)
        return replace(self, leaves=found["leaf"])


def _leaves(block: Block) -> dict[str, Array]:
    """A block's leaves, from the numbers of its finest clusters."""
    return {"leaf": block.columns["labels"] + 1}


def _without(block: Block, limit: float) -> dict[str, Array]:
    """A block's leaves, with −1 where its values are over the limit."""
    return {"leaf": np.where(block.columns["values"] > limit, -1, block.columns["leaves"])}
