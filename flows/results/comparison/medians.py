"""The medians of some columns in each cell of a design: exact, unless the values outgrow memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, block_rng
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.flows.columns.encoder import Training
from swarmcluster.flows.columns.encoding import without_codes
from swarmcluster.flows.columns.kinds import encoder_class
from swarmcluster.flows.describe.breakdown import places_of_numbers
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.results.comparison.counts import keyed_rows
from swarmcluster.flows.results.comparison.design import Design
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.runtime.notices import log
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.numbers import BadValue
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.table.stored import Table

MOST_VALUES = 2**24
"""So many values are held, with each row's cell and weight: 128 MB."""
_WITH_UNITS = "quantity", "duration"


class Medians(NamedTuple):
    """What the columns hold in each cell. Arrays are (cells, columns)."""

    medians: Array  # NaN without a value
    rows: Array  # those with a value
    # For Mood's test, of the rows that were held: their weight above the cluster's own median,
    # their whole weight, and their squared weights.
    above: Array
    weight: Array
    squares: Array


class Number(NamedTuple):
    """How a task gets one column's numbers."""

    source: str  # the key in a block's columns
    pick: Callable[[Any], Array]
    codes: list[float]  # that stand for a gap
    transform: Callable[[Array], Array]


def numbers_of(run: StoredRun, names: Sequence[str]) -> tuple[list[Number], dict[str, Any]]:
    """How to read some of a table's columns as numbers, and the blocks that this needs, by key."""
    table, scale = run.table, run.marker_scale
    places = places_of_numbers(table)
    codes = load_transform(run.transform).encoding.codes if run.has_model else {}
    fitted = match_names(names, codes)
    numbers, sources = [], {}
    for name in names:
        pick: Callable[[Any], Array]
        if name in places:
            source, place = places[name]
            sources[source], pick = getattr(table, source), partial(_column, place)
        elif (kind := table.layout.kinds.get(name, "")) in _WITH_UNITS:
            encoder = encoder_class(kind).fit([name], Training(table, run.job, MemoryWorkspace()))
            source, pick = f"raw {name}", encoder.transform
            sources[source] = table.raw(name)
        else:
            source, pick = f"read {name}", np.asarray
            sources[source] = [partial(_parsed, table, b, name) for b in range(len(table.sizes))]
        transform = scale.transform if scale and name in scale.names else np.asarray
        numbers.append(Number(source, pick, codes.get(fitted.get(name, ""), []), transform))
    return numbers, sources


def _column(place: int, x: Array) -> Array:
    """One column of a block of stored numbers."""
    return x[:, place]


def _parsed(table: Table, block: int, name: str) -> Array:
    """Read one block of a column that is kept as it was written. Refuses what is no number."""
    column = values.plain(table.read(block, [name])[name])
    try:
        return values.to_numbers(column, table.layout.decimal, ".")
    except BadValue as bad:
        cell = values.as_text(column[bad.row : bad.row + 1])[0].as_py()[:40]
        raise InputError(
            f"{name!r} has no median, since it holds {cell!r}. --columns is for numbers."
        ) from None


def cell_medians(
    run: Parts, design: Design, numbers: list[Number], sources: dict[str, Any]
) -> Medians:
    """Find the weighted medians in one pass. If need be, the largest cells are sampled."""
    sizes = design.cells["rows"].to_numpy()
    most = _largest_sample(sizes, MOST_VALUES // (len(numbers) + 2))
    if most < sizes.max():
        log.warning("Medians of over %s rows are estimated from about so many.", f"{int(most):,}")
    chances = np.minimum(most / sizes, 1)
    rows = keyed_rows(run, design.keys).attach(**sources)
    given = design.counted, design.cell_of, chances, numbers
    held, gaps = reduce_blocks("finding medians", rows, _gather, *given)
    cells, w = (np.concatenate([part[i] for part in held]) for i in range(2))
    clusters = pd.factorize(design.cells["cluster"])[0]
    shape = len(sizes), len(numbers)
    found = Medians(np.empty(shape), sizes[:, None] - gaps.toarray(), *np.empty((3, *shape)))
    for j in range(len(numbers)):
        x = np.concatenate([part[2][:, j] for part in held])
        order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
        x, at, its = x[order], cells[order], w[order]
        found.medians[:, j] = _medians(x, its, at, len(sizes))
        if design.unit is None:
            is_above = _are_above(x, its / chances[at], clusters[at], clusters[-1] + 1)
            for sums, weights in zip(found[2:], (its * is_above, its, its**2), strict=True):
                sums[:, j] = np.bincount(at, weights, len(sizes))
    return found


def _largest_sample(sizes: Array, room: int) -> float:
    """The most rows that each cell may keep, if all together may keep `room`."""
    rising = np.sort(sizes)
    shares = (room - (rising.cumsum() - rising)) / np.arange(len(sizes), 0, -1)
    return float(shares.max())


def _gather(
    block: Block, counted: pd.MultiIndex, cell_of: Array, chances: Array, numbers: list[Number]
) -> tuple[list[tuple[Array, Array, Array]], Any]:
    """The cells, weights and values of a block's sampled rows, and each cell's count of gaps."""
    places = counted.get_indexer(pd.MultiIndex.from_frame(block.columns["keys"]))
    kept = np.flatnonzero((places >= 0) & (block.w > 0))
    cells = cell_of[places[kept]]
    x = np.empty((len(kept), len(numbers)))
    for j, (source, pick, codes, transform) in enumerate(numbers):
        column = pick(block.columns[source]).reshape(-1)[kept].astype(np.float64)
        x[:, j] = transform(without_codes(column, codes))
    x[np.isinf(x)] = np.nan
    row, place = np.nonzero(np.isnan(x))
    shape = len(chances), len(numbers)
    gaps = scipy.sparse.csc_array((np.ones(len(row), np.int64), (cells[row], place)), shape)
    drawn = block_rng(0, block.number).random(len(kept)) < chances[cells]
    return [(cells[drawn], block.w[kept[drawn]], x[drawn])], gaps


def _medians(x: Array, w: Array, sets: Array, n_sets: int) -> Array:
    """The weighted median of each numbered set of some rising values; NaN for an empty set.

    It is midway between two values where exactly half of the weight lies below.
    """
    order = np.argsort(sets, kind="stable")
    totals = np.bincount(sets, w, n_sets)
    present = np.flatnonzero(totals)
    # Each set's weights add up to 1, so that a light set is as exact as a heavy one.
    below = pd.Series((w / totals[sets])[order]).groupby(sets[order]).cumsum().to_numpy()
    starts = np.searchsorted(sets[order], present)
    medians = np.where(totals > 0, 0.0, np.nan)
    for half in (0.5 - 1e-12, 0.5 + 1e-12):
        n_below = np.bincount(sets[order], below < half, n_sets)[present].astype(np.int64)
        medians[present] += x[order[starts + n_below]] / 2
    return medians


def _are_above(x: Array, w: Array, clusters: Array, k: int) -> Array:
    """Mark the rising values that exceed their cluster's median. Ties go to the lighter side."""
    sides = np.sign(x - _medians(x, w, clusters, k)[clusters])
    is_upper_lighter = np.bincount(clusters, w * sides, k) < 0
    return np.asarray((sides > 0) | ((sides == 0) & is_upper_lighter[clusters]))
