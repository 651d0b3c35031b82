"""Find the rows of a run that are nearest to some queries, by one pass or by a local index."""

import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.progress import in_stage, report
from swarmcluster.clustering.core.rows import Block
from swarmcluster.clustering.core.tasks import in_this_thread
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.cost import scan_bytes, tree_bytes
from swarmcluster.clustering.neighbors.index import build_index
from swarmcluster.clustering.neighbors.nearest import (
    MOST_LISTED,
    CellSearch,
    Nearest,
    nearest_among,
)
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.preparation.vectors import prepared_at
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.results.curation.ids import Ids, Lines
from swarmcluster.flows.results.curation.space import Space
from swarmcluster.flows.results.curation.working import working_on
from swarmcluster.flows.runtime.budget import check_disk
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.storage import files, temporary
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import count, listed

DEFAULT_N = 10
MOST_IN_ONE_PASS = 2**15
"""Queries × neighbours. For more, building an index costs less than comparing with every row."""
_ENTRY_BYTES = 12  # a row and its distance
_SEARCH_BYTES = 32 * MOST_LISTED


class Queries(NamedTuple):
    """A batch of queries."""

    names: pa.Array
    x: Array
    own: Array | None = None  # their positions, if they are the run's own rows


class Search(Protocol):
    """A way to find a run's nearest rows."""

    space: Space
    ids: Ids

    def points_at(self, positions: Array) -> Array:
        """The points of some of the run's rows. Raises InputError if one was set aside."""

    def nearest(self, x: Array, k: int) -> Nearest:
        """The positions of each query's k nearest rows."""


class OnePass:
    """Compares the queries with all rows, as the workers prepare them. It stores nothing."""

    def __init__(self, run: Parts, resources: Mapping[str, Any]) -> None:
        """Read only the run's transform."""
        self.space = Space(load_transform(run.transform))
        self.ids = Ids.of(run.table)
        self._run = run
        self._resources = resources

    def points_at(self, positions: Array) -> Array:
        """The points of some of the run's rows. Raises InputError if one was set aside."""
        _check_compared(
            self.ids.table, positions[self._run.outputs["labels"].take(positions) == SET_ASIDE]
        )
        rising, places = np.unique(positions, return_inverse=True)
        return np.asarray(in_this_thread(prepared_at, self._run, rising)[places])

    def nearest(self, x: Array, k: int) -> Nearest:
        """The positions of each query's exact k nearest rows."""

        def cost(work: Workload) -> Cost:
            """Estimate the bytes for the queries and their lists."""
            lists = _ENTRY_BYTES * len(x) * k
            own = work.reduction_bytes + x.nbytes + 8 * lists
            return Cost(own, own + work.n_results * lists, 0)

        rows, given = self.space.rows(self._run.table), (self.space, x, k)
        with working_on(self._run, "similar", cost, self._resources):
            return reduce_blocks("comparing rows", rows, _in_block, *given, combine=Nearest.merged)


@dataclass(frozen=True)
class _Mapped:
    """An array in a local file, which takes memory only while and where it is read."""

    path: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, path: str, values: Array) -> "_Mapped":
        """Write an array to a new file."""
        np.save(path, values)
        return cls(path, values.shape)

    def __getitem__(self, rows: Any, /) -> Array:
        """Map some rows. They can be written to, as kernels expect, but the file never changes."""
        return np.asarray(np.load(self.path, mmap_mode="c"))[rows]  # type: ignore[no-any-return]


class LocalIndex:
    """A run's rows by cell, in private temporary files that last as long as this object."""

    def __init__(self, run: Parts, resources: Mapping[str, Any]) -> None:
        """Have the workers build the index, and copy it here."""
        self.space = Space(load_transform(run.transform))
        self._folder = temporary.Folder()
        home = self._folder.path
        check_disk(run.table.n_rows * (4 * self.space.width + 16), home)
        with working_on(run, "similar", partial(_index_cost, self.space), resources) as workspace:
            points = self.space.stored(run.table, workspace)
            index = build_index(points.rows, workspace, run.job.seed, distinct=False)
            workspace.discard("points.x")
            cells = CellSearch.tuned(index, run.job.seed)
            rows = points.positions()[np.concatenate([one[:] for one in index["row_numbers"]])]
            nodes = np.full(run.table.n_rows, -1)
            nodes[rows] = np.arange(len(rows))
            with files.explained("write", home):
                parts = [_Mapped.of(f"{home}/{p}.npy", x[:]) for p, x in enumerate(cells.points)]
                self._cells = cells._replace(points=[*parts])
                self._parts = parts
                self._rows = _Mapped.of(f"{home}/rows.npy", np.append(rows, -1))
                self._nodes = _Mapped.of(f"{home}/nodes.npy", nodes)
                self.ids = Ids.of(run.table).mapped(f"{home}/ids.arrow")

    def points_at(self, positions: Array) -> Array:
        """The points of some of the run's rows. Raises InputError if one was set aside."""
        nodes = self._nodes[positions]
        _check_compared(self.ids.table, positions[nodes < 0])
        starts = np.cumsum([0, *(part.shape[0] for part in self._parts)])
        homes = np.searchsorted(starts, nodes, side="right") - 1
        x = np.empty((len(nodes), self.space.width), np.float32)
        for p in np.unique(homes):
            x[homes == p] = self._parts[p][nodes[homes == p] - starts[p]]
        return x

    def nearest(self, x: Array, k: int) -> Nearest:
        """The positions of each query's k nearest rows, with a recall of 0.95 or more."""
        nodes, squared = self._cells.nearest(x, k)
        return Nearest(self._rows[nodes], squared).first(k)


def checked_count(n: Any, n_rows: int) -> int:
    """The number of neighbours to find among so many rows. Raises InputError for a bad one."""
    if n is None:
        return min(DEFAULT_N, n_rows)
    if isinstance(n, bool) or not isinstance(n, numbers.Integral) or int(n) < 1:
        raise InputError(f"-n takes a whole number from 1 up, not {n!r}.")
    if int(n) > n_rows:
        raise InputError(
            f"{n:,} rows were asked for, but there are only {n_rows:,} to compare with."
        )
    return int(n)


def own_queries(search: Search, positions: Array) -> Iterator[Queries]:
    """Some of the run's own rows as queries."""
    for start in range(0, len(positions), step := search.ids.table.block_rows):
        some = positions[start : start + step]
        yield Queries(search.ids.take(some), search.points_at(some), some)


def new_queries(space: Space, new: Table) -> Iterator[Queries]:
    """A table of new rows as queries, block by block."""
    rows, ids = space.rows(new), Ids.of(new)
    n_compared = 0
    for number, start in enumerate(new.starts):
        x, kept = space.points(rows.block(number))
        n_compared += len(kept)
        if len(kept):
            yield Queries(ids.take(start + kept), x)
    _tell_of_missing(space, new.n_rows, n_compared)


def vector_queries(space: Space, vectors: Array) -> Iterator[Queries]:
    """Rows as queries that are already what the run's encoders would make."""
    x, kept = space.points(Block(0, 0, vectors, np.ones(len(vectors)), {}))
    _tell_of_missing(space, len(vectors), len(kept))
    yield Queries(pa.array(kept), x)


def neighbour_lines(
    search: Search, queries: Iterator[Queries], n: int, n_queries: int, lines: Lines
) -> Iterator[pa.Table]:
    """Each query's n nearest rows, nearest first. A row is not its own neighbour."""
    done = 0
    step = max(MOST_LISTED // 4 // (n + 1), 1)
    for batch in queries:
        for start in range(0, len(batch.x), step):
            some = slice(start, start + step)
            rows, squared = search.nearest(batch.x[some], n + (batch.own is not None))
            is_taken = rows >= 0
            if batch.own is not None:
                is_taken &= rows != batch.own[some, None]
                is_taken &= is_taken.cumsum(axis=1) <= n
            names = batch.names[some].take(np.nonzero(is_taken)[0])
            distances = search.space.distances(np.sqrt(squared[is_taken]))
            with in_stage("similar"):
                report("answering queries", done := done + len(rows), n_queries)
            yield lines.of(rows[is_taken], query=names, distance=distances)


def _in_block(block: Block, space: Space, queries: Array, k: int) -> Nearest:
    """Each query's k nearest rows in one block."""
    x, kept = space.points(block)
    return nearest_among(x, block.start + kept, queries, k).first(k)


def _index_cost(space: Space, work: Workload) -> Cost:
    """Estimate the bytes for building the index, and for searching it in this process."""
    n, width = work.n_rows, space.width
    task = max(work.reduction_bytes, scan_bytes(n, width, 0))
    searching = work.reduction_bytes + min(_SEARCH_BYTES, 8 * n * width)
    return Cost(task, 32 * n + max(tree_bytes(n, width), searching), disk=12 * n * width)


def _check_compared(table: Table, set_aside: Array) -> None:
    """Raise InputError if any rows that are asked about were set aside."""
    if len(set_aside):
        shown = listed(map(repr, table.ids_at(set_aside)))
        raise InputError(f"The run set aside the row {shown}, so it has no neighbours.")


def _tell_of_missing(space: Space, n_queries: int, n_compared: int) -> None:
    """Say how many queries have no point. Raises InputError if none has."""
    encoding = space.transform.encoding
    why = (
        encoding.encoders[0].why_zero if encoding.content.is_text else "a missing or unusable value"
    )
    if not n_compared:
        raise InputError(f"No query can be compared with the run's rows: each has {why}.")
    if n := n_queries - n_compared:
        log.warning("%s with %s got no neighbours.", count(n, "row"), why)
