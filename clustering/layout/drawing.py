"""Draw a map: choose its nodes, lay their neighbour graph out, and give every row its place."""

import numpy as np

from swarmcluster.clustering.centres.lookup import lookup_bytes
from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.passes import map_blocks, sample_rows
from swarmcluster.clustering.core.rows import Block, Rows, block_rng, read
from swarmcluster.clustering.core.sphere import DEGREES, to_places
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.layout.descent import Anchors, flows_of, lay_out
from swarmcluster.clustering.layout.nodes import sample_nodes
from swarmcluster.clustering.layout.placing import SEARCHED_WIDTH, Map, place, searchable
from swarmcluster.clustering.neighbors.cost import search_bytes
from swarmcluster.clustering.neighbors.index import Index, IndexView, build_index
from swarmcluster.clustering.neighbors.partitions import to_row_order
from swarmcluster.clustering.neighbors.search import Graph, build_graph
from swarmcluster.clustering.preprocessing.pca import Components, fit_pca, project

MAX_NODES = 2**17
"""One task lays so many nodes out in about a second, and a screen could show no finer detail."""
_NEIGHBOURS = 15
_PCA_ROWS = 1024
_DESCENT_BYTES = 1200  # of a node: its arcs both ways, and their copies while levels are made


def is_flat(width: int, metric: str) -> bool:
    """Whether such rows are their own map: places, and rows of up to two columns."""
    return width <= 2 or metric == "haversine"


def flat_map(
    rows: Rows, metric: str, offset: Array, workspace: Workspace, unit: float = DEGREES
) -> list[Piece]:
    """The coordinates of flat rows by block: longitude and latitude, or their own columns."""
    return map_blocks("placing rows", rows, workspace, "flat", _flat, metric, offset, unit)["xy"]


def draw_map(
    rows: Rows, workspace: Workspace, seed: int, n_labels: int = 0, max_nodes: int = MAX_NODES
) -> tuple[Map, list[Piece]]:
    """Draw a map of the rows. Returns it, and their two coordinates by block.

    The rows may have `labels` below `n_labels`, and `anchors` on an earlier map.
    """
    is_sampled = len(rows) > max_nodes
    chosen = sample_nodes(rows, max_nodes, n_labels, workspace, seed) if is_sampled else rows
    index = build_index(_features(chosen), workspace, seed, distinct=True)
    n_nodes = int(IndexView.of(index).node_starts[-1])
    graph = build_graph(index, max(min(_NEIGHBOURS, n_nodes - 1), 1), workspace, seed)

    nodes = Rows.of(index["points"])
    components = _components(nodes, seed)
    is_wide = rows.width > SEARCHED_WIDTH
    axes = map_blocks("projecting nodes", nodes, workspace, "axes", _project, components, is_wide)
    anchors = _anchors_of_nodes(chosen, index, workspace) if "anchors" in chosen.sources else None
    tasks = [
        task(_lay_out, graph, axes["principal"], anchors, seed),
        task(searchable, axes.get("all", index["points"]), seed),
    ]
    xy, (lookup, spacings, order) = run_tasks("laying nodes out", tasks)
    drawn = Map(
        components=components if is_wide else None, lookup=lookup, spacings=spacings, xy=xy[order]
    )
    if is_sampled:
        return drawn, place(drawn, _features(rows), workspace)
    return drawn, _of_rows(index, xy, workspace)


def placing_cost(n_rows: int, width: int, n_fitted: int) -> Cost:
    """Estimate the bytes for placing rows on the map of `n_fitted` rows."""
    stored = 4 * min(n_fitted, MAX_NODES) * (min(width, SEARCHED_WIDTH) + 3)
    return Cost(2 * stored + lookup_bytes(n_rows, width), 3 * stored, stored + 12 * n_rows)


def drawing_cost(n_rows: int, width: int) -> Cost:
    """Estimate the bytes for drawing a map, and for placing its rows."""
    n = min(n_rows, MAX_NODES)
    placing = placing_cost(n_rows, width, n_rows)
    task_bytes = max(search_bytes(n, width, _NEIGHBOURS), _DESCENT_BYTES * n, placing.task)
    return Cost(task_bytes, placing.driver, placing.disk + n * (12 * width + _DESCENT_BYTES))


def _flat(block: Block, metric: str, offset: Array, unit: float) -> dict[str, Array]:
    """The coordinates of a block of flat rows. One column gets a height of 0."""
    x = block.x + offset
    if metric == "haversine":
        x = to_places(x, unit)[:, ::-1]
    return {"xy": np.pad(x, [(0, 0), (0, 2 - x.shape[1])]).astype(np.float32)}


def _features(rows: Rows) -> Rows:
    """The rows without their labels and anchors."""
    sources = {name: one for name, one in rows.sources.items() if name in ("x", "w")}
    return Rows(sources, rows.sizes, rows.width, rows.views)


def _components(nodes: Rows, seed: int) -> Components:
    """The nodes' principal axes: two, or as many as are searched if the nodes are wider."""
    sample = Rows.of([sample_rows(nodes, _PCA_ROWS, seed)[0]])
    found = fit_pca(sample, SEARCHED_WIDTH if nodes.width > SEARCHED_WIDTH else 2, seed)
    found["mean"] = found["mean"].astype(np.float32)
    found["axes"] = found["axes"].astype(np.float32)
    return found


def _project(block: Block, components: Components, is_wide: bool) -> dict[str, Array]:
    """A block's two `principal` components, and `all` of them if it is wide."""
    x = project(components, block.x)
    return {"principal": x[:, :2].copy()} | ({"all": x} if is_wide else {})


def _of_rows(index: Index, values: Array, workspace: Workspace) -> list[Piece]:
    """The nodes' values for the rows that the index was built from, by block."""
    by_partition: list[Piece] = [*np.split(values, IndexView.of(index).node_starts[1:-1])]
    name = f"of_rows{values.ndim}"
    return to_row_order(index["routes"], {"values": by_partition}, workspace, name)["values"]


def _anchors_of_nodes(rows: Rows, index: Index, workspace: Workspace) -> Anchors:
    """Give each node the anchor of one of its rows."""
    n_nodes = IndexView.of(index).node_starts[-1]
    nodes = _joined(_of_rows(index, np.arange(n_nodes, dtype=np.int32), workspace))
    of_rows = np.concatenate([read(block) for block in rows.sources["anchors"]])
    of_nodes = of_rows[np.unique(nodes, return_index=True)[1]]
    return Anchors(of_nodes[:, :2], of_nodes[:, 2])


def _lay_out(graph: Graph, principal: list[Piece], anchors: Anchors | None, seed: int) -> Array:
    """Lay the whole graph out, in one task."""
    flows = flows_of(_joined(graph["neighbours"]), _joined(graph["distances"]))
    return lay_out(flows, _joined(principal), anchors, block_rng(seed, Stream.MAP_DESCENT))


def _joined(pieces: list[Piece]) -> Array:
    """Read pieces as one array."""
    return np.concatenate([piece[:] for piece in pieces])
