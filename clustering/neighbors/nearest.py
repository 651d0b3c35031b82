"""Find the stored rows that are nearest to a few queries: in one block, or through an index."""

from typing import NamedTuple, Self

import numpy as np

from swarmcluster.clustering.centres.lookup import Level, Lookup, nearest_in_cells
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.distances import squared_distances
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.lists import empty_lists
from swarmcluster.clustering.kernels.pairs import compare, make_scratch
from swarmcluster.clustering.neighbors.index import Index, IndexView
from swarmcluster.clustering.neighbors.probes import draw_probes

_TUNED_NEIGHBOURS = 10
# Cells are counted for this recall on stored rows. Rows from elsewhere lie further from all cells,
# so a query probes twice as many.
_RECALL, _SPARE = 0.99, 2
_FEW_QUERIES = 8  # which would leave most of a lookup's panels empty
_LEAST_VALUES = 2**23  # comparing a query with so many takes a few milliseconds
MOST_LISTED = 2**21  # queries × cells, or queries × neighbours, at a time


class Nearest(NamedTuple):
    """Each query's nearest rows, nearest first, and then −1 at infinity."""

    rows: Array  # (queries, k)
    squared: Array

    def merged(self, other: "Nearest") -> "Nearest":
        """The k nearest of both. Of equally near rows, the first are taken."""
        both = Nearest(*map(np.hstack, zip(self, other, strict=True)))
        return both.first(self.rows.shape[1])

    def first(self, k: int) -> "Nearest":
        """The k nearest, sorted by distance and then by row."""
        order = np.lexsort((self.rows, self.squared))[:, :k]
        return Nearest(*(np.take_along_axis(one, order, 1) for one in self))


def nearest_among(x: Array, positions: Array, queries: Array, k: int) -> Nearest:
    """Each query's exact k nearest among the rows x, which are named by their `positions`."""
    lists = empty_lists(len(queries), k)
    if len(x):
        own, others = (np.arange(len(one), dtype=np.int32) for one in (queries, x))
        origin = np.median(x[:: -(-len(x) // 32)], axis=0)
        compare(queries, own, x, others, origin, lists, make_scratch(x.shape[1]))
    return Nearest(np.append(positions, -1)[lists.ids[:, :k]], lists.best[:, :k].copy())


class CellSearch(NamedTuple):
    """An index's cells as a lookup, in which a query is compared with its nearest cells' nodes."""

    points: list[Piece]  # for each partition
    centres: Array
    cell_starts: Array
    n_probed: int  # cells, for `_TUNED_NEIGHBOURS` neighbours

    @classmethod
    def tuned(cls, index: Index, seed: int) -> Self:
        """Measure how many cells a query must probe. In a small index, it probes them all."""
        centres, starts = index["centres"][:], index["cell_starts"]
        n_probed = -(-_LEAST_VALUES * len(centres) // (starts[-1] * centres.shape[1]))
        if n_probed < len(centres):
            view = IndexView.of(index)
            probes = draw_probes(view, _TUNED_NEIGHBOURS, seed)
            cells = np.searchsorted(starts, probes["neighbours"], side="right") - 1
            x = np.concatenate(
                [view.points[p][:][at] for p, at in enumerate(view.by_partition(probes["nodes"]))]
            )
            ranks = []
            for row, its in zip(x, cells, strict=True):
                to_cells = squared_distances(centres, row[None])[:, 0]
                ranks.append((to_cells < to_cells[its, None]).sum(axis=1))
            n_probed = max(n_probed, _SPARE * (int(np.quantile(ranks, _RECALL)) + 1))
        return cls(index["points"], centres, starts, int(n_probed))

    def nearest(self, queries: Array, k: int) -> Nearest:
        """Each query's k nearest nodes, as far as they lie in the cells that it probes."""
        step = max(MOST_LISTED // len(self.centres), 1)
        found = [self._search(queries[at : at + step], k) for at in range(0, len(queries), step)]
        return Nearest(*map(np.concatenate, zip(*found, strict=True)))

    def _search(self, x: Array, k: int) -> Nearest:
        """`nearest` for a batch. More neighbours reach further, so more cells are probed."""
        further = max(np.sqrt(k / _TUNED_NEIGHBOURS), 1)
        count = min(max(int(self.n_probed * further), k), len(self.centres))
        cells = np.argpartition(squared_distances(x, self.centres), count - 1, axis=1)[:, :count]
        if len(x) < _FEW_QUERIES:
            found = [self._search_alone(row, its, k) for row, its in zip(x, cells, strict=True)]
            return Nearest(*map(np.concatenate, zip(*found, strict=True)))
        levels = [Level(points=self.centres, starts=self.cell_starts)]
        lookup = Lookup(levels=levels, parts=self.points, probes=count, reach=np.inf, doubtful=0)
        return Nearest(*nearest_in_cells(lookup, x, cells.astype(np.int32), k))

    def _search_alone(self, query: Array, cells: Array, k: int) -> Nearest:
        """`nearest` for one query in these cells, with the nodes in the panels instead."""
        cells = np.sort(cells)
        starts, stops = self.cell_starts[cells], self.cell_starts[cells + 1]
        found = [Nearest(np.full((1, k), -1), np.full((1, k), np.inf, np.float32))]
        firsts = np.cumsum([0, *(part.shape[0] for part in self.points)])
        homes = np.searchsorted(firsts, starts, side="right") - 1
        for p in np.unique(homes):
            points, first, inside = self.points[p][:], int(firsts[p]), homes == p
            for start, stop in zip(starts[inside].tolist(), stops[inside].tolist(), strict=True):
                squared = squared_distances(query[None], points[start - first : stop - first])
                found.append(Nearest(np.arange(start, stop)[None], squared))
        nodes, squared = map(np.hstack, zip(*found, strict=True))
        is_near = squared <= np.partition(squared[0], k - 1)[k - 1]
        return Nearest(nodes[is_near][None], squared[is_near][None]).first(k)
