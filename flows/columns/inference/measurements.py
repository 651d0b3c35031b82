"""Tell a table's measurements from its other columns, and find how much each of those counts.

A flag, code, year, counter, clock or category cuts the rows into layers, whatever else is true of
them. So it counts only as far as another column explains it, and is left out if none does.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.relatedness import (
    FEW_VALUES,
    Binned,
    binned,
    relatedness,
)
from swarmcluster.clustering.preprocessing.scaling import MANY_ALIKE, share_a_unit
from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.inference.first_rows import is_whole
from swarmcluster.flows.columns.sample import Sample, evenly_spaced

FLAG, CODE, YEAR, COUNTER, CLOCK = "a flag", "a code", "a year", "a counter", "a clock"
CATEGORY = "a category"

_YEARS = 1800, 2100
_ROWS_A_VALUE = 5  # with fewer, a measurement may have few values just for lack of rows
# A count thins out towards its highest values: the last two have half the rows of an average one.
_FEWEST_OF_A_COUNT, _TAIL = 5, 0.5
# A clock rises in nearly every row, since it starts again only with each file. Without a telling
# name it must also rise at a steady rate, and through more values than a sorted age has.
_RISING, _UNSTEADY, _FEWEST_TICKS = 0.95, 0.1, 200
_PANEL = 6  # so many columns of fractions in one unit, beside a clock, are an instrument's channels
_MOST_LEVELS = 256  # of a pixel or a mark
_MOST_COLUMNS, _MOST_COMPARED, _COMPARED_ROWS = 256, 64, 4096


class Weighing(NamedTuple):
    """What becomes of the columns that are no measurements, by name."""

    weights: dict[str, float]  # the share of a measurement's variance that each gets
    left_out: dict[str, str]  # with the reason


def weigh_columns(encoding: Encoding, sample: Sample, given: Collection[str]) -> Weighing:
    """Weigh or leave out the columns that are no measurements, unless their kind is `given`.

    Some column always stays.
    """
    spans, roles = encoding.spans, encoding.roles
    numbers = [one.name for one in encoding.layout.features if one.form == "number"]
    categories = [name for name in encoding.layout.categories if name not in given]
    if len(numbers) > _MOST_COLUMNS:
        return Weighing({}, dict.fromkeys(categories, "beside very many numbers"))
    places = {name: spans[name].start for name in numbers if roles[name] is Role.MEASUREMENT}
    suspects = {} if _are_marks(sample, places, len(spans)) else _suspects(sample, places)
    suspects = {name: what for name, what in suspects.items() if name not in given}
    measured = [place for name, place in places.items() if name not in suspects]
    left_out = {}
    if len(measured) >= MANY_ALIKE and share_a_unit(sample.x[:, measured], sample.w):
        # They are a picture or a panel of markers, and the categories describe it.
        left_out = dict.fromkeys(categories, "beside many numbers in one unit")
    else:
        suspects |= dict.fromkeys(categories, CATEGORY)
    if not suspects:
        return Weighing({}, left_out)

    weights = _explained_shares(encoding, sample, numbers, [*suspects])
    if len(suspects) + len(left_out) == len(spans) and not any(weights.values()):
        return Weighing(dict.fromkeys(suspects, 1.0), left_out)
    for name in [name for name, weight in weights.items() if not weight]:
        left_out[name] = f"{suspects[name]} unrelated to the other columns"
        del weights[name]
    return Weighing(weights, left_out)


def _explained_shares(
    encoding: Encoding, sample: Sample, numbers: list[str], suspects: list[str]
) -> dict[str, float]:
    """For each suspect column, the largest share of its variance that one other explains."""
    spans = encoding.spans
    x = evenly_spaced(sample.x, _COMPARED_ROWS)
    columns = {name: binned(x[:, spans[name].start]) for name in numbers}
    columns |= {name: _levels(x[:, spans[name]]) for name in encoding.layout.categories}
    # Wider tables are compared by their measurements first, and a vector by its first members.
    compared = sorted(columns, key=suspects.__contains__)
    members = [j for name, span in spans.items() if name not in columns for j in span]
    vector = [binned(x[:, j]) for j in members[:_MOST_COMPARED]]
    shares = {}
    for name in suspects:
        others = [columns[other] for other in compared if other != name][:_MOST_COMPARED]
        shares[name] = relatedness(columns[name], others + vector)
    return shares


def _are_marks(sample: Sample, places: dict[str, int], n_features: int) -> bool:
    """Whether all the numbers are pixels or marks on one scale, which have few values by nature."""
    levels = [np.unique(sample.known(place)) for place in places.values()]
    if len(levels) >= MANY_ALIKE and max(map(len, levels)) <= _MOST_LEVELS:
        return share_a_unit(sample.x[:, [*places.values()]], sample.w)
    if len(places) < n_features or not all(0 < len(its) <= FEW_VALUES for its in levels):
        return False
    ranges = np.array([np.ptp(its) for its in levels if len(its) > 1] or [0])
    return bool(2 * ranges.min() >= np.ptp(np.concatenate(levels)))


def _suspects(sample: Sample, places: dict[str, int]) -> dict[str, str]:
    """The columns of numbers that may be no measurements, and what each looks like."""
    suspects, whole, panel = {}, [], []
    for name, place in places.items():
        values = sample.known(place)
        if what := _looks_like(name, values):
            suspects[name] = what
        elif is_whole(values):
            whole.append(name)
        else:
            panel.append(place)
    is_recording = CLOCK in suspects.values() and len(panel) >= _PANEL
    if is_recording and share_a_unit(sample.x[:, panel], sample.w):
        suspects |= dict.fromkeys(whole, COUNTER)
    return suspects


def _looks_like(name: str, values: Array) -> str | None:
    """Whether one column looks like a year, flag, code, counter or clock; None if like none."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return None
    if is_whole(distinct):
        if _YEARS[0] <= distinct[0] and distinct[-1] <= _YEARS[1]:
            return YEAR
        is_count = len(distinct) >= _FEWEST_OF_A_COUNT and counts[-2:].sum() < _TAIL * counts.mean()
        if len(distinct) <= min(FEW_VALUES, len(values) / _ROWS_A_VALUE) and not is_count:
            return FLAG if len(distinct) == 2 else CODE
        if names.is_counter(name):
            return COUNTER
        if names.is_period_or_code(name):
            return CODE
    if np.mean(np.diff(values) >= 0) < _RISING:
        return None
    even = np.linspace(distinct[0], distinct[-1], len(values))
    is_steady = np.abs(np.sort(values) - even).max() < _UNSTEADY * np.ptp(distinct)
    by_values = is_steady and len(distinct) >= _FEWEST_TICKS
    return CLOCK if by_values or names.is_clock(name) else None


def _levels(flags: Array) -> Binned:
    """Turn a category's columns of 0 and 1 back into one column of levels."""
    return Binned(np.where(np.isnan(flags[:, 0]), -1, flags.argmax(axis=1)), False, True)
