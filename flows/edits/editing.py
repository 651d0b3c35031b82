"""Apply merges and splits to a model's outputs, in which clusters have their stable numbers."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.inputs import NOISE
from swarmcluster.clustering.core.passes import map_blocks, materialise, reduce_blocks
from swarmcluster.clustering.core.prepared import Selection
from swarmcluster.clustering.core.rows import Block, Columns, Readable, Rows
from swarmcluster.clustering.core.workspace import Piece, Prefixed, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import renumber
from swarmcluster.flows.record.declared import Merge, Split, numbers_of
from swarmcluster.flows.record.outputs import cluster_outputs
from swarmcluster.flows.record.parts import load_estimator


class Members(NamedTuple):
    """The rows of one cluster, and how they line up with all prepared rows."""

    rows: Rows
    selection: Selection


class Editing:
    """A model's `outputs` for prepared rows, as one edit after another changes them."""

    def __init__(self, rows: Rows, outputs: Columns, numbers: Array, workspace: Workspace) -> None:
        self.rows, self.outputs, self.numbers = rows, dict(outputs), set(numbers.tolist())
        self._workspace, self._n_passes = workspace, 0
        self._change(partial(_renumbered, numbers))

    def apply(self, edit: Merge | Split) -> list[Piece] | None:
        """Make one stored edit. For a split, return each row's part, or −1 outside the cluster.

        An edit of clusters that are all absent does nothing.
        """
        if self.numbers.isdisjoint(numbers_of(edit)["from"]):
            return None
        if "merged" in edit:
            self.merge(edit["merged"])
            return None
        estimator = load_estimator(edit["method"], edit["model"])
        return self.split(edit["cluster"], estimator, edit["numbers"])

    def merge(self, clusters: list[int]) -> None:
        """Give clusters the lowest of their numbers."""
        table = np.arange(max(*self.numbers, *clusters) + 1)
        table[clusters] = min(clusters)
        self.numbers = self.numbers - set(clusters) | {min(clusters)}
        self._change(partial(_merged, table))

    def split(self, cluster: int, estimator: Clusterer, numbers: Array) -> list[Piece] | None:
        """Divide a cluster by an estimator's labels, which get the `numbers`."""
        self.numbers = self.numbers - {cluster} | set(numbers.tolist())
        if (members := self.members(cluster, lesser_too=True)) is None:
            return None
        found = estimator.label_rows(members.rows, self.new_workspace())["labels"]
        self._change(
            partial(_split, cluster, numbers), parts=members.selection.expand(found, NOISE)
        )
        return self.outputs.pop("parts")

    def members(self, cluster: int, *, lesser_too: bool = False) -> Members | None:
        """The rows whose main cluster this is, or that have any share in it. None if none has."""
        name = "member_of" if lesser_too and "member_of" in self.outputs else "labels"
        held = Rows.without_features(self.rows.sizes, clusters=self.outputs[name])
        workspace = self.new_workspace()
        others = reduce_blocks("finding a cluster's rows", held, _others, cluster, workspace)
        if not (selection := Selection(self.rows.sizes, others)).blocks:
            return None
        sources: dict[str, Any] = self.rows.sources
        sources = {name: selection.select(blocks) for name, blocks in sources.items()}
        rows = Rows(sources, selection.sizes, self.rows.width)
        return Members(materialise("gathering its rows", rows, workspace, "rows"), selection)

    def finish(self) -> tuple[Columns, Array]:
        """The outputs with labels from 0 again, and the number for each label."""
        numbers = np.array(sorted(self.numbers), np.int32)
        self._change(partial(_renumbered, np.searchsorted(numbers, np.arange(numbers[-1] + 1))))
        return self.outputs, numbers

    def new_workspace(self) -> Workspace:
        """A workspace for one more pass. Its name is the same in every attempt at this work."""
        self._n_passes += 1
        return Prefixed(self._workspace, f"edit{self._n_passes}")

    def _change(self, function: Any, **more: list[Readable]) -> None:
        """Rewrite the outputs that hold clusters, and their shares, by a function of a block."""
        columns: dict[str, Any] = cluster_outputs(self.outputs) | more
        if "membership" in self.outputs:
            columns["membership"] = self.outputs["membership"]
        rows = Rows.without_features(self.rows.sizes, **columns)
        self.outputs |= map_blocks(
            "editing clusters", rows, self.new_workspace(), "outputs", function
        )


def _others(block: Block, cluster: int, workspace: Workspace) -> list[Piece | None]:
    """Write the positions of a block's rows that are not in the cluster; None if all are."""
    inside = (block.columns["clusters"] == cluster).reshape(len(block.w), -1).any(axis=1)
    others = np.flatnonzero(~inside)
    return [workspace.write("others", block.number, others) if len(others) else None]


def _renumbered(numbers: Array, block: Block) -> dict[str, Array]:
    """A block's outputs that hold clusters, with `numbers[c]` for each cluster c."""
    return {name: renumber(one, numbers) for name, one in cluster_outputs(block.columns).items()}


def _merged(table: Array, block: Block) -> dict[str, Array]:
    """Renumber a block's clusters by a table, and add up a row's shares in those that merge.

    Its main cluster stays the first.
    """
    outputs = _renumbered(table, block)
    if "member_of" not in outputs:
        return outputs
    clusters, shares = outputs["member_of"], block.columns["membership"].copy()
    for rank in range(1, clusters.shape[1]):
        first = (clusters[:, : rank + 1] == clusters[:, [rank]]).argmax(axis=1)
        repeats = np.flatnonzero((first < rank) & (clusters[:, rank] >= 0))
        shares[repeats, first[repeats]] += shares[repeats, rank]
        clusters[repeats, rank], shares[repeats, rank] = NOISE, 0
    keys = np.column_stack([np.full(len(shares), -np.inf), -shares[:, 1:]])
    order = np.argsort(keys, axis=1, kind="stable")
    ranked = (np.take_along_axis(one, order, axis=1) for one in (clusters, shares))
    return outputs | dict(zip(("member_of", "membership"), ranked, strict=True))


def _split(cluster: int, numbers: Array, block: Block) -> dict[str, Array]:
    """Replace a cluster in a block's outputs by the number of each row's part."""
    new, outputs = renumber(block.columns["parts"], numbers), cluster_outputs(block.columns)
    changed = {
        name: np.where(cluster == old.T, new, old.T).T.copy() for name, old in outputs.items()
    }
    return changed | {"parts": block.columns["parts"]}
