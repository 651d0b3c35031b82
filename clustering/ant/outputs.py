"""Each row's outputs, from those of the nodes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.ant.cut import VOTERS
from swarmcluster.clustering.ant.cut_kernels import vote
from swarmcluster.clustering.ant.microclusters import Microclusters, label
from swarmcluster.clustering.core.passes import map_blocks
from swarmcluster.clustering.core.rows import Block, Columns, Rows
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.index import Index, IndexView
from swarmcluster.clustering.neighbors.partitions import to_row_order
from swarmcluster.clustering.neighbors.search import Graph, query


class NodeValues(NamedTuple):
    """What the outputs are looked up in. `labels`, `pheromone` and `levels` are (nodes,)."""

    labels: Piece
    pheromone: Piece
    levels: Piece
    level_shares: Array
    nodes: Piece | None  # each distinct row's node, if they are not the same

    def at(self, rows: Array | slice) -> dict[str, Array]:
        """The outputs of some distinct rows.

        `strength` is the share of all weight that is shaved before the row is.
        """
        nodes = rows if self.nodes is None else self.nodes[:][rows]

        def pick(piece: Piece) -> Any:
            return piece[nodes] if isinstance(nodes, slice) else piece[:][nodes]

        return {
            "labels": pick(self.labels),
            "pheromone": pick(self.pheromone),
            "strength": self.level_shares.astype(np.float32)[pick(self.levels)],
        }


def of_nodes(index: Index, graph: Graph, values: NodeValues, workspace: Workspace) -> Columns:
    """The outputs for the rows that the index was built from."""
    starts = IndexView.of(index).node_starts.tolist()
    tasks = [
        task(_of_partition, values, slice(starts[p], starts[p + 1]), distances, workspace, p)
        for p, distances in enumerate(graph["distances"])
    ]
    parts = run_tasks("labelling", tasks)
    by_partition = {key: [part[key] for part in parts] for key in parts[0]}
    return to_row_order(index["routes"], by_partition, workspace, "ant.rows")


def _of_partition(
    values: NodeValues, nodes: slice, distances: Piece, workspace: Workspace, partition: int
) -> dict[str, Piece]:
    arrays = values.at(nodes) | {"distance": distances[:][:, 0].copy()}
    return {k: workspace.write(f"ant.nodes.{k}", partition, v) for k, v in arrays.items()}


def of_new_rows(
    index: Index, graph: Graph, values: NodeValues, rows: Rows, workspace: Workspace
) -> Columns:
    """The outputs of each row's nearest node. Unless it equals that node, its label is a vote."""
    voters = min(VOTERS, int(IndexView.of(index).node_starts[-1]))
    return query(
        index, rows, voters, graph["search_margin"], workspace, partial(_from_neighbours, values)
    )


def _from_neighbours(values: NodeValues, nodes: Array, distances: Array) -> dict[str, Array]:
    outputs = values.at(nodes[:, 0]) | {"distance": distances[:, 0].copy()}
    voted = vote(values.at(nodes)["labels"])
    return outputs | {"labels": np.where(outputs["distance"] == 0, outputs["labels"], voted)}


def through_microclusters(
    micro: Microclusters, of_centres: Columns, rows: Rows, workspace: Workspace
) -> Columns:
    """A row gets its micro-cluster's outputs, but is labelled by a vote of the nearest ones."""
    arrays = {key: np.concatenate([p[:] for p in pieces]) for key, pieces in of_centres.items()}
    return map_blocks("labelling", rows, workspace, "ant.outputs", _look_up, micro, arrays)


def _look_up(block: Block, micro: Microclusters, arrays: dict[str, Array]) -> dict[str, Array]:
    labels, nodes, squared = label(block.x, micro, arrays["labels"])
    outputs = {key: values[nodes] for key, values in arrays.items()}
    return outputs | {"labels": labels, "distance": np.sqrt(squared)}
