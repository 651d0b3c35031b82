"""Each row's outputs, from those of the nodes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.ant.cut import CutLevels
from swarmcluster.clustering.ant.graph.microclusters import Microclusters
from swarmcluster.clustering.ant.graph.votes import (
    VOTERS,
    rows_near_other_labels,
    vote,
    weighted_vote,
)
from swarmcluster.clustering.centres.lookup import (
    Lookup,
    batch_rows,
    nearest_cells,
    nearest_in_cells,
)
from swarmcluster.clustering.core.levels import COARSE, FINE
from swarmcluster.clustering.core.passes import map_blocks
from swarmcluster.clustering.core.rows import Block, Columns, Rows
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.index import Index, IndexView
from swarmcluster.clustering.neighbors.partitions import to_row_order
from swarmcluster.clustering.neighbors.scan import query
from swarmcluster.clustering.neighbors.search import Graph

_OUTPUTS = {
    "labels": "int32",
    "pheromone": "float32",
    "strength": "float32",
    "distance": "float32",
    COARSE: "int32",  # these two are last, since a model of format 1 or 2 lacks them
    FINE: "int32",
}
_VOTED = ("labels", COARSE, FINE)


class NodeValues(NamedTuple):
    """What the outputs are looked up in. Pieces are (nodes,)."""

    labels: Piece
    levels: CutLevels | None
    pheromone: Piece
    height_levels: Piece
    level_shares: Array
    nodes: Piece | None  # each distinct row's node, if they are not the same

    def at(self, rows: Array | slice) -> dict[str, Array]:
        """The clusters, pheromone and strength of the distinct rows with these numbers.

        `strength` is the share of all weight that is shaved before the row is.
        """
        nodes = rows if self.nodes is None else self.nodes[:][rows]

        def pick(piece: Piece) -> Any:
            """The values of one per-node array at the wanted nodes."""
            return piece[nodes] if isinstance(nodes, slice) else piece[:][nodes]

        found = {
            "labels": pick(self.labels),
            "pheromone": pick(self.pheromone),
            "strength": self.level_shares.astype(np.float32)[pick(self.height_levels)],
        }
        if self.levels is not None:
            found[COARSE] = np.append(self.levels["coarse"], np.int32(-1))[found["labels"]]
            found[FINE] = pick(self.levels["fine"])
        return found


def of_nodes(index: Index, graph: Graph, values: NodeValues, workspace: Workspace) -> Columns:
    """Give each row that the index was built from its node's outputs, in the rows' order."""
    sizes = [piece.shape[0] for piece in graph["distances"]]
    nodes = Rows.without_features(sizes, distances=graph["distances"])
    by_partition = map_blocks("labelling", nodes, workspace, "ant.nodes", _of_partition, values)
    return to_row_order(index["routes"], by_partition, workspace, "ant.rows", _unpacked)


def _of_partition(block: Block, values: NodeValues) -> dict[str, Array]:
    """The outputs of one partition's nodes, as the single int32 array `packed`."""
    nearest = block.columns["distances"][:, 0].copy()
    found = values.at(slice(block.start, block.start + len(nearest))) | {"distance": nearest}
    return {"packed": _packed(found)}


def _packed(found: dict[str, Array]) -> Array:
    """Stack the outputs' bits as the columns of one int32 array, with the labels first."""
    typed = [found[n].astype(kind, copy=False) for n, kind in _OUTPUTS.items() if n in found]
    return np.column_stack([values.view(np.int32) for values in typed])


def _unpacked(columns: dict[str, Array]) -> dict[str, Array]:
    """Split the int32 array `packed` back into the named outputs, each in its own type."""
    outputs = zip(_OUTPUTS.items(), columns["packed"].T, strict=False)
    return {name: bits.view(kind) for (name, kind), bits in outputs}


def of_new_rows(
    index: Index, graph: Graph, values: NodeValues, rows: Rows, workspace: Workspace
) -> Columns:
    """Give new rows the outputs of their nearest node, and a label voted by the nearest few.

    A row that equals a node takes that node's label.
    """
    voters = min(VOTERS, int(IndexView.of(index).node_starts[-1]))
    return query(
        index, rows, voters, graph["query_effort"], workspace, partial(_from_neighbours, values)
    )


def _from_neighbours(values: NodeValues, nodes: Array, distances: Array) -> dict[str, Array]:
    """Rows' outputs from their nearest `nodes` (n, voters) and the `distances` to them.

    The label is the nodes' vote, unless the row equals the first. The other levels are those of the
    nearest node with that label, and all else is the first node's.
    """
    of_voters = values.at(nodes)
    labels = of_voters["labels"]
    winners = _first_with(labels, np.where(distances[:, 0] == 0, labels[:, 0], vote(labels)))
    outputs = {"distance": distances[:, 0].copy()}
    for name, found in of_voters.items():
        outputs[name] = found[winners] if name in _VOTED else found[:, 0].copy()
    return outputs


def _first_with(labels: Array, chosen: Array) -> tuple[Array, Array]:
    """The index into `labels` (n, voters) of each row's first voter for its `chosen` label."""
    return np.arange(len(labels)), (labels == chosen[:, None]).argmax(axis=1)


class _MicroclusterOutputs(NamedTuple):
    """The micro-clusters' outputs, which a task reads for each batch of rows."""

    packed: Piece  # (micro-clusters, outputs)
    label_range: Piece  # (cells, 2): the lowest and the highest label in each cell


def through_microclusters(
    micro: Microclusters, of_centres: Columns, rows: Rows, workspace: Workspace
) -> Columns:
    """Give each row its micro-cluster's outputs, and a label voted by the nearest few."""
    lookup = micro["lookup"]
    packing = task(_pack_centres, of_centres, lookup["levels"][-1]["starts"], workspace)
    given = lookup, micro["voters"], run_tasks("labelling micro-clusters", [packing])[0]
    size = batch_rows(rows.width, lookup["probes"])
    return map_blocks(
        "labelling", rows, workspace, "ant.outputs", _label_by_vote, *given, batch_rows=size
    )


def _pack_centres(
    of_centres: Columns, cell_starts: Array, workspace: Workspace
) -> _MicroclusterOutputs:
    """Store the micro-clusters' outputs as one array, and the range of labels in each cell."""
    found = {key: np.concatenate([p[:] for p in pieces]) for key, pieces in of_centres.items()}
    ends = [end.reduceat(found["labels"], cell_starts[:-1]) for end in (np.minimum, np.maximum)]
    return _MicroclusterOutputs(
        workspace.write("ant.by_centre", 0, _packed(found)),
        workspace.write("ant.label_range", 0, np.column_stack(ends)),
    )


def _label_by_vote(
    block: Block, lookup: Lookup, voters: int, by_centre: _MicroclusterOutputs
) -> dict[str, Array]:
    """A block's outputs from each row's nearest micro-cluster, with a vote near borders."""
    cells = nearest_cells(lookup, block.x)
    packed = by_centre.packed[:]
    nodes, squared = nearest_in_cells(lookup, block.x, cells[:, :1])
    found = _unpacked({"packed": packed.take(nodes[:, 0], axis=0)})
    found = {name: values.copy() for name, values in found.items()}
    # Most rows lie among cells that are all of one cluster, and need no vote.
    if voters > 1 and len(
        mixed := rows_near_other_labels(cells, by_centre.label_range[:], found["labels"])
    ):
        nodes, to_nodes = nearest_in_cells(lookup, block.x[mixed], cells[mixed], voters)
        labels = packed[nodes, 0]
        winners = nodes[_first_with(labels, weighted_vote(labels, to_nodes))]
        for name, values in _unpacked({"packed": packed.take(winners, axis=0)}).items():
            if name in _VOTED:
                found[name][mixed] = values
    return found | {"distance": np.sqrt(squared[:, 0])}
