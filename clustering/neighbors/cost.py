"""The memory that the tasks of a neighbour search need."""

from swarmcluster.clustering.centres.cells import REMOTE_CELLS
from swarmcluster.clustering.kernels.lists import SLOTS
from swarmcluster.clustering.kernels.pairs import BLOCK, STRIDE
from swarmcluster.clustering.kernels.simd import LANES
from swarmcluster.clustering.neighbors.buckets import TASK_MEMBERS, TASK_NODES
from swarmcluster.clustering.neighbors.index import CELL_ROWS
from swarmcluster.clustering.neighbors.leaders import (
    CELLS_AT_A_TIME,
    CHOICES,
    MIN_LEADER_SIZE,
    SHORTLIST,
)
from swarmcluster.clustering.neighbors.partitions import partition_rows
from swarmcluster.clustering.neighbors.search import EXACT_WIDTH

_QUERY_BYTES = 400  # of a row: its neighbours, their votes and its outputs


def search_bytes(n: int, width: int, k: int) -> int:
    """The most memory that a task takes while finding the k nearest neighbours of n rows."""
    rows = min(n, int(1.3 * partition_rows(width)))  # of the largest partition
    if width <= EXACT_WIDTH:
        return scan_bytes(n, width, k)

    # Every cell may have a shortlist of its own, and one extra leader.
    leaders = min(n // MIN_LEADER_SIZE, SHORTLIST * (rows // CELL_ROWS + REMOTE_CELLS)) * 5 // 4
    sorting_cells = 40 * CELLS_AT_A_TIME * (n // CELL_ROWS)
    choosing = rows * (5 * width + 16 * CHOICES) + leaders * (4 * width + 24) + sorting_cells

    nodes = min(n, TASK_NODES * partition_rows(width))
    members = TASK_MEMBERS * rows
    list_bytes = 8 * -(-k // SLOTS) * SLOTS
    node_bytes = max(4 * width, list_bytes) + list_bytes + 24
    in_buckets = max(32 * members, 4 * members + nodes * node_bytes + 5 * rows * width)

    scratch = 8 * (BLOCK + LANES) * (width + STRIDE)
    return scratch + max(
        scan_bytes(n, width, k), _centre_bytes(n, width) + max(choosing, in_buckets)
    )


def scan_bytes(n: int, width: int, k: int) -> int:
    """The most memory that a task takes to index n rows, and to scan for k neighbours of each."""
    rows = min(n, int(1.3 * partition_rows(width)))
    return _centre_bytes(n, width) + rows * (5 * 4 * width + 24 * (k + SLOTS))


def tree_bytes(n: int, width: int) -> int:
    """The memory that the submitting process takes to fit the planes that divide n rows."""
    return 32 * width * min(n, CELL_ROWS * max(n // partition_rows(width), 16))


def query_bytes(n: int, width: int) -> int:
    """The most memory that a task takes, beside the index, to find a few neighbours of n rows."""
    return min(n, 2 * partition_rows(width)) * (3 * 4 * width + _QUERY_BYTES)


def _centre_bytes(n: int, width: int) -> int:
    """The memory that the centres of all cells take in a task."""
    return 12 * width * n // CELL_ROWS
