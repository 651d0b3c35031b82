"""The memory and disk that a fit of `AntClustering` needs."""

from swarmcluster.clustering.ant.community.borders import SAMPLE_VALUES
from swarmcluster.clustering.ant.community.giants import SAMPLE
from swarmcluster.clustering.ant.community.walk import KEPT_PAIRS
from swarmcluster.clustering.ant.graph.arcs import BAND_VALUES, HELD_ARCS
from swarmcluster.clustering.ant.graph.microclusters import CELL_NODES, REMOTE_ROWS
from swarmcluster.clustering.ant.trees import COMMUNITY_DIMENSION
from swarmcluster.clustering.centres.lookup import lookup_bytes
from swarmcluster.clustering.centres.partitioned import region_bytes
from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.passes import MOST_UNMERGED
from swarmcluster.clustering.neighbors.cost import search_bytes
from swarmcluster.clustering.neighbors.search import EXACT_WIDTH

_NODE_BYTES = 52  # while the tree grows
_PAIR_BYTES = 48  # of two groups of nodes with flow between them
_MICROCLUSTER_BYTES = 56  # of its outputs, while they are joined into one array
_OUTPUT_BYTES = 24  # of a row
_GRAPHS = 3  # at most: of the distinct rows, without near-duplicates, and without layers


def fit_cost(n_rows: int, n_nodes: int, width: int, k: int, walks: bool) -> Cost:
    """The memory and disk to fit and label rows whose graph has up to `n_nodes` nodes.

    If those are fewer than the rows, they are micro-clusters, which must be fitted first. A
    node has k arcs, and `walks` says whether ants walk them at random.
    """
    task = max(search_bytes(n_nodes, width, k), _tree_bytes(n_nodes, width, k, walks))
    driver = 4 * n_nodes + 2**24
    # The search's unmerged neighbour lists on disk are larger than the steps' own arrays.
    scratch = 12 * k + 60 if width <= EXACT_WIDTH else 32 * (k + 15) + 250
    disk_for_nodes = n_nodes * (_GRAPHS * (8 * width + 8 * k + 40) + scratch)
    disk_for_rows = _OUTPUT_BYTES * n_rows

    if n_nodes < n_rows:
        cells = 4 * width * n_nodes // CELL_NODES
        labelling = lookup_bytes(n_rows, width) + _MICROCLUSTER_BYTES * n_nodes
        task = max(task, max(region_bytes(n_rows, width), labelling) + 2 * cells)
        driver += min(REMOTE_ROWS, n_rows) * width * MOST_UNMERGED + 4 * cells + 2**26
        # Relays write the sorted rows a second time. Those are gone before the outputs come.
        sorted_rows = 2 * n_rows * 4 * width + 8 * n_nodes * (4 * width + 16)
        disk_for_rows = max(disk_for_rows, sorted_rows)
    return Cost(task=task, driver=driver, disk=disk_for_nodes + disk_for_rows)


def _tree_bytes(n_nodes: int, width: int, k: int, walks: bool) -> int:
    """The most memory that laying pheromone, growing the tree or cutting it takes."""
    n_arcs = n_nodes * k
    held = _NODE_BYTES * n_nodes
    if n_arcs <= HELD_ARCS:
        held += 12 * n_arcs
    if walks:  # random walks hold the whole graph, with copies
        held += 64 * n_arcs
    shaving = 8 * min(BAND_VALUES, 2 * n_arcs)
    if width < COMMUNITY_DIMENSION:
        return held + shaving
    pairs = _PAIR_BYTES * min(max(n_nodes, KEPT_PAIRS), n_arcs)
    sampled_steps = 8 * min(SAMPLE_VALUES, 32 * n_nodes * width)
    sample = min(n_nodes, SAMPLE)
    null_cloud = sample * (12 * sample + 32 * width)
    return held + max(shaving, pairs + sampled_steps, null_cloud)
