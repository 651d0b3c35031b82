"""Find a run's duplicates, or the new rows that duplicate one of its rows, and tell the user."""

import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.clustering.core.workspace import Prefixed
from swarmcluster.clustering.duplicates.groups import find_groups, groups_cost
from swarmcluster.clustering.duplicates.threshold import cautious_radius
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.radius import nearest_within
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.results.curation import agreement
from swarmcluster.flows.results.curation.ids import Ids, Lines
from swarmcluster.flows.results.curation.space import Space, space_of_duplicates
from swarmcluster.flows.results.curation.working import working_on
from swarmcluster.flows.runtime.notices import log, printable
from swarmcluster.flows.runtime.workload import Workload, in_turn
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import count, listed

# The share of the rows by whose spacing a distance is chosen. Vectors are dense where they are
# copies. A table is dense where different rows share values, such as customers who bought nothing.
_DENSEST, _DENSEST_OF_TABLE = 0.25, 0.01
_EXAMPLES = 3
_SHOWN_CHARACTERS = 70
_NEW_ROW_BYTES = 32  # its position, its match and their distance, as found and as joined
_MATCHES_AT_ONCE = 2**19  # each batch reads all of the run's IDs
_UNITS = {"cosine": " (1 − cos)", "haversine": " degrees"}


@dataclass(frozen=True)
class Pairs:
    """Rows that are duplicates, each with the row of the run that it duplicates."""

    rows: Array  # rising positions in their table
    originals: Array
    distances: Array
    within: float


class _Distance(NamedTuple):
    """The distance that is searched for, as the user and the search have it."""

    within: float
    radius: float


def check_distance(within: Any, metric: str) -> None:
    """Raise InputError unless `within` is None or a distance."""
    if within is None:
        return
    if isinstance(within, bool) or not isinstance(within, numbers.Real):
        raise InputError(f"--within takes a distance, such as 0.05, not a {type(within).__name__}.")
    if not 0 <= float(within) < math.inf:
        raise InputError(f"--within takes a distance of 0 or more, not {within}.")
    if metric == "cosine" and float(within) >= 1:
        raise InputError(
            f"--within is 1 − cos here, so {within} would join unrelated rows. Give a distance "
            "under 1, such as 0.05 for a similarity of 0.95."
        )


def space_of(run: Parts) -> Space:
    """The space in which a run's duplicates are found."""
    return space_of_duplicates(load_transform(run.transform))


def pairs_in_run(
    run: Parts, space: Space, within: float | None, resources: Mapping[str, Any]
) -> Pairs:
    """Find the rows to drop, each with its keeper."""
    table, encoding = run.table, space.transform.encoding
    is_table = agreement.is_of_measurements(encoding)
    unseen = agreement.unseen_columns(table, encoding) if is_table else []
    with working_on(run, "duplicates", partial(_cost, space, 0), resources) as workspace:
        points = space.stored(table, workspace)
        found = _distance(space, points, within, run.job.seed)
        rows = points.rows
        if within is None and is_table and (unseen or "filled" in run.outputs):
            rows = agreement.kept_apart(points, table, encoding, found.radius, workspace)
        keepers, squared = find_groups(rows, found.radius, workspace, run.job.seed)
        dropped = np.flatnonzero(keepers != np.arange(len(keepers), dtype=keepers.dtype))
        positions = points.positions()
        distances = _shown(space, np.sqrt(squared[dropped]), found.within)
        pairs = Pairs(positions[dropped], positions[keepers[dropped]], distances, found.within)
    groups = count(len(np.unique(pairs.originals)), "group")
    log.info("%s of %s can be dropped, from %s.", f"{len(dropped):,}", _rows(table), groups)
    _tell_of_missing(table, points)
    if within is None:
        _tell_of_distance(pairs, space, table, table)
    if within is None and unseen:
        log.warning("Rows also had to agree in %s. With --within they need not.", _named(unseen))
    return pairs


def pairs_with_new(
    run: Parts, new: Table, space: Space, within: float | None, resources: Mapping[str, Any]
) -> Pairs:
    """Find the new rows that are duplicates of the run's, each with the nearest of those."""
    with working_on(run, "duplicates", partial(_cost, space, new.n_rows), resources) as workspace:
        theirs = space.stored(new, Prefixed(workspace, "new"))
        points = space.stored(run.table, workspace)
        found = _distance(space, points, within, run.job.seed)
        blocks = nearest_within(points.rows, theirs.rows, found.radius, workspace, run.job.seed)
        at, nearest, squared = map(np.concatenate, zip(*blocks, strict=True))
        distances = _shown(space, np.sqrt(squared), found.within)
        originals = points.positions()[nearest]
        pairs = Pairs(theirs.positions()[at], originals, distances, found.within)
    log.info("The run has duplicates of %s of the %s.", f"{len(at):,}", _rows(new, "new row"))
    _tell_of_missing(new, theirs)
    if within is None:
        _tell_of_distance(pairs, space, new, run.table)
    return pairs


def group_lines(pairs: Pairs, lines: Lines) -> Iterator[pa.Table]:
    """The rows of all groups, in input order. Groups are numbered in the order of their keepers."""
    keepers = np.unique(pairs.originals)
    for start in lines.ids.table.starts:
        ends = [start, start + lines.ids.table.block_rows]
        kept, dropped = (slice(*np.searchsorted(one, ends)) for one in (keepers, pairs.rows))
        rows = np.append(keepers[kept], pairs.rows[dropped])
        originals = np.append(keepers[kept], pairs.originals[dropped])
        distances = np.append(np.zeros(len(keepers[kept]), np.float32), pairs.distances[dropped])
        order = np.argsort(rows)
        if len(rows) or not start:
            yield lines.of(
                rows[order],
                group=np.searchsorted(keepers, originals[order]),
                keep=(rows == originals)[order],
                distance=distances[order],
            )


def match_lines(pairs: Pairs, new: Table, lines: Lines) -> Iterator[pa.Table]:
    """The new rows that are duplicates, in their order."""
    for start in range(0, max(len(pairs.rows), 1), _MATCHES_AT_ONCE):
        some = slice(start, start + _MATCHES_AT_ONCE)
        queries = Ids.of(new).take(pairs.rows[some])
        yield lines.of(pairs.originals[some], query=queries, distance=pairs.distances[some])


def _cost(space: Space, n_new: int, work: Workload) -> Cost:
    """Estimate the bytes for preparing the run's rows and any new ones, and for the search."""
    n = work.n_rows + n_new
    preparing = Cost(work.reduction_bytes, 0, disk=4 * n * space.width)
    total = in_turn(preparing, groups_cost(n, space.width + agreement.KEY_WIDTH))
    return total._replace(driver=total.driver + _NEW_ROW_BYTES * n_new)


def _distance(space: Space, points: Prepared, within: float | None, seed: int) -> _Distance:
    """The user's distance, or else a cautious one, rounded down to one digit."""
    if within is None:
        is_table = agreement.is_of_measurements(space.transform.encoding)
        radius = cautious_radius(points.rows, seed, _DENSEST_OF_TABLE if is_table else _DENSEST)
        within = float(space.distances(np.array(radius)))
        if within:
            exponent = math.floor(math.log10(within))
            within = float(f"{math.floor(within / 10**exponent)}e{exponent}")
    return _Distance(float(within), space.radius(float(within)))


def _shown(space: Space, straight: Array, within: float) -> Array:
    """Distances for the user. Rounding must not put one beyond `within`."""
    most = np.float32(min(within, float(np.finfo(np.float32).max)))
    most = most if float(most) <= within else np.nextafter(most, np.float32(0))
    return np.asarray(np.minimum(space.distances(straight), most), np.float32)


def _tell_of_missing(table: Table, points: Prepared) -> None:
    """Say how many rows have no point, if any."""
    if n := table.n_rows - len(points.rows):
        log.warning("%s without values or words to compare stayed out.", count(n, "row"))


def _tell_of_distance(pairs: Pairs, space: Space, table: Table, stored: Table) -> None:
    """Say which distance was chosen, and show the pairs that come nearest to it."""
    unit = _UNITS.get(space.metric, "")
    log.warning(
        "Took rows within %g%s for duplicates. Set another with --within.", pairs.within, unit
    )
    farthest = np.argsort(-pairs.distances, kind="stable")[:_EXAMPLES]
    shown = _examples(table, pairs.rows[farthest]), _examples(stored, pairs.originals[farthest])
    if len(farthest):
        are_equal = not pairs.distances.any()
        log.warning("All are at 0, such as:" if are_equal else "The least alike of them are:")
    for distance, row, original in zip(pairs.distances[farthest], *shown, strict=True):
        log.warning("  %.2g  %s  and  %s", distance, row, original)


def _examples(table: Table, positions: Array) -> list[str]:
    """Some rows' IDs, each with the start of its text if it has one."""
    shown = [f"{table.id_name} {one}" for one in table.ids_at(positions)]
    if table.layout.texts:
        for i, cells in enumerate(table.take(positions, table.layout.texts).to_pylist()):
            text = " ".join(" ".join(str(one or "") for one in cells.values()).split())
            shown[i] += f' "{text[:_SHOWN_CHARACTERS]}{"…" if text[_SHOWN_CHARACTERS:] else ""}"'
    return [printable(one) for one in shown]


def _rows(table: Table, noun: str = "row") -> str:
    """How many rows a table has, in words."""
    return count(table.n_rows, noun)


def _named(columns: list[str]) -> str:
    """Some columns' names as a phrase."""
    return listed(map(repr, columns))
