"""Find a row's nearest among very many centres without measuring them all.

The centres are grouped into cells, and very many cells again into regions. A row *probes* its few
nearest groups on each level, and is compared only with their members. The answer follows from the
row alone, so a row of the fit gets the same one whenever it is asked about.
"""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypedDict

import numpy as np

from swarmcluster.clustering.centres.cells import form_cells
from swarmcluster.clustering.centres.lookup_kernels import probed_cells, search_cells, visitors
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.screening import find_nearest

PART_VALUES = 2**20  # a part is worth a read, and is small beside a batch
_PART_ROWS = 2**17
# A batch must bring a few dozen rows to each cell that it visits, or the distance tiles stay empty.
_BATCH_VALUES = 2**23
_BATCH_ROWS = 2**19

_LIST_BYTES = 16  # for each row and probe: its places in the lists, and among the visitors
_MOST_LISTED = 2**22  # rows × probes at a time
MOST_PROBES = 64  # with more, measuring every centre is about as quick
MENDING_PROBES = 16  # a step of a fit needs fewer
# The share of the tuning rows that must get their nearest centre, so that 0.99 can be promised. It
# has a standard error of 0.001, and new rows are a little harder than those of the fit.
ACCURACY = 0.996
TUNING_ROWS = 4096
_REACHES = (1.02, 1.05, 1.1, 1.15, 1.2, 1.3, 1.4, 1.6, 2.0, 3.0)
_SEARCHED_ONCE = 0.98  # the share of rows that are near enough to their centre for one search


class Level(TypedDict):
    """One level of a lookup: groups of the next level's points, or lastly of the centres."""

    points: Piece  # (groups, d): their middles
    starts: Array  # (groups + 1,): each one's first member


class Lookup(TypedDict):
    """An index for approximate nearest-centre search: the centres by cell, and its limits."""

    levels: list[Level]  # the coarsest first
    parts: list[Piece]  # the centres, in runs of whole cells, which a search reads one at a time
    probes: int  # the most groups that a row probes on a level
    reach: float  # it probes none at more than this many times the least squared distance
    doubtful: float  # `look_up` searches further for a row that ends up at a squared distance above


def batch_rows(width: int, probes: int) -> int:
    """How many rows to search a lookup for at once, if each probes so many cells."""
    return min(_BATCH_VALUES // width, _BATCH_ROWS, _MOST_LISTED // probes)


def lookup_bytes(n_rows: int, width: int) -> int:
    """The memory that a task needs to find the nearest centres of its rows in a lookup.

    A batch of rows is held twice while it is joined from blocks.
    """
    lists = _LIST_BYTES * min(n_rows * MOST_PROBES, _MOST_LISTED)
    return min(n_rows, batch_rows(width, 1)) * (8 * width + 64) + lists + 8 * PART_VALUES


def part_rows(width: int) -> int:
    """How many centres of this width go in one stored part of a lookup."""
    return min(max(PART_VALUES // width, 1), _PART_ROWS)


def arrange(centres: Array, size: int, seed: int, *keys: int) -> tuple[Level, Array]:
    """Cluster centres into cells of about `size`; return the cells and the order by cell."""
    points, cells, _ = form_cells(centres, size, block_rng(seed, Stream.LOOKUP_CELLS, *keys))
    order, _, starts = group(cells, len(points))
    return Level(points=points, starts=starts), order


def lookup_of(centres: Array, seed: int) -> tuple[Lookup, Array]:
    """Build a lookup that has √k cells for k centres, and probes one cell for each row.

    Also returns the position in `centres` of each of the lookup's centres.
    """
    level, order = arrange(centres, math.isqrt(len(centres)), seed)
    parts = split(centres[order], level)
    return Lookup(levels=[level], parts=parts, probes=1, reach=np.inf, doubtful=np.inf), order


def split(ordered: Array, cells: Level) -> list[Piece]:
    """Cut centres that are sorted by cell into parts, each a run of whole cells."""
    starts = cells["starts"][:-1]
    firsts = np.unique(starts // part_rows(ordered.shape[1]), return_index=True)[1]
    return [*np.split(ordered, starts[firsts[1:]])]


def part_starts(lookup: Lookup) -> Array:
    """The number of the first centre in each of a lookup's parts, then the total."""
    return np.cumsum([0, *(part.shape[0] for part in lookup["parts"])])


def nearest_cells(lookup: Lookup, x: Array) -> Array:
    """The cells of a lookup in which to search for each row: int32 (n, probes), padded with −1.

    The first is the row's *home*: the nearest member of its home on the level above. A centre lies
    in its own home, even where another region has a nearer cell.
    """
    cells = np.zeros((len(x), 1), np.int32)
    reach = lookup["reach"]
    starts = np.array([0, lookup["levels"][0]["points"].shape[0]])
    for level in lookup["levels"]:
        points = [level["points"][:]]
        best, ids = _empty_lists(len(x), min(lookup["probes"], len(points[0])))
        _search(x, cells[:, :1], points, starts, reach, best, ids)
        homes = ids[:, 0].copy()
        _search(x, cells[:, 1:], points, starts, reach, best, ids)
        cells = probed_cells(homes, best, ids, reach)
        starts = level["starts"]
    return cells


def nearest_in_cells(lookup: Lookup, x: Array, cells: Array, count: int = 1) -> tuple[Array, Array]:
    """Each row's `count` nearest centres in its `cells`, and their squared distances: (n, count).

    Where there are fewer, the rest are −1 at infinity.
    """
    best, ids = _empty_lists(len(x), count)
    _search(x, cells, lookup["parts"], lookup["levels"][-1]["starts"], np.inf, best, ids)
    return ids, best


def look_up(lookup: Lookup, x: Array) -> tuple[Array, Array]:
    """Find each row's nearest centre approximately: its number and squared distance, (n,).

    A row that ends up far from any centre is searched for again in more cells.
    """
    found, squared = nearest_in_cells(lookup, x, nearest_cells(lookup, x))
    # The misses that matter leave a row far from any centre.
    if len(far := np.flatnonzero(squared[:, 0] > lookup["doubtful"])):
        wider: Lookup = lookup | {"probes": 2 * lookup["probes"] + 2, "reach": np.inf}
        found[far], squared[far] = nearest_in_cells(wider, x[far], nearest_cells(wider, x[far]))
    return found[:, 0], squared[:, 0]


def _empty_lists(n: int, count: int) -> tuple[Array, Array]:
    """Distances at infinity and ids of −1, both (n, count), for a search to fill in."""
    return np.full((n, count), np.inf, np.float32), np.full((n, count), -1, np.int32)


def _search(
    x: Array, cells: Array, parts: list[Piece], starts: Array, reach: float, best: Array, ids: Array
) -> None:
    """Update each row's nearest points, in `best` and `ids`, with the points of its `cells`.

    Only the `parts` that hold those cells are read.
    """
    rows, bounds = visitors(np.ascontiguousarray(cells), len(starts) - 1)
    first_cells = np.searchsorted(starts, np.cumsum([0, *(part.shape[0] for part in parts)]))
    for part, (first, stop) in zip(parts, pairwise(first_cells), strict=True):
        if bounds[first] < bounds[stop]:
            own = slice(first, stop + 1)
            points = np.require(part[:], np.float32, ["C", "W"])
            search_cells(x, rows, bounds[own], points, starts[own], reach, best, ids)


class AccuracyTest(NamedTuple):
    """Rows to try a search on, and each one's squared distance to its nearest centre."""

    x: Array
    least: Array

    @classmethod
    def of(cls, x: Array, lookup: Lookup) -> "AccuracyTest":
        """Find the rows' true least distances, by comparing them with all of a lookup's centres."""
        centres = Rows.of(lookup["parts"])
        least = reduce_blocks("measuring accuracy", centres, _least, x, combine=_lesser)
        return cls(x, least * np.float32(1 + 1e-5))  # the kernels round differently

    def accuracy(self, lookup: Lookup) -> float:
        """The share of the test's rows for which a lookup finds the truly nearest centre."""
        return float(np.mean(look_up(lookup, self.x)[1] <= self.least))


def _least(block: Block, x: Array) -> Array:
    """The squared distance from each row of x to the nearest centre in this block."""
    return find_nearest(x, block.x)[1]


def _lesser(a: Array, b: Array) -> Array:
    """The element-wise minimum of two arrays."""
    return np.asarray(np.minimum(a, b))


def tuned(lookup: Lookup, x: Array, most_probes: int) -> tuple[Lookup, float]:
    """Set a lookup's probes and reach to the cheapest that give the `ACCURACY` on rows x.

    Returns that lookup and its accuracy, which is lower if `most_probes` are too few.
    """
    trial = AccuracyTest.of(x, lookup)
    lookup = lookup | {"doubtful": float(np.quantile(trial.least, _SEARCHED_ONCE))}

    @cache
    def measured(probes: int, reach: float) -> tuple[Lookup, float]:
        """The lookup with these limits, and its accuracy on the rows."""
        tried: Lookup = lookup | {"probes": probes, "reach": reach}
        return tried, trial.accuracy(tried)

    # Half of the misses are left to the limit on probes, and half to the reach.
    probes = 1
    while probes < most_probes and measured(probes, np.inf)[1] < (1 + ACCURACY) / 2:
        probes = min(2 * probes, most_probes)
    trials = (measured(probes, reach) for reach in _REACHES)
    return next((one for one in trials if one[1] >= ACCURACY), None) or measured(probes, np.inf)
