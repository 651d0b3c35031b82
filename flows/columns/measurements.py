"""Which of a table's columns are measurements, and how much each of the others counts.

A flag, code, year, counter, clock or category cuts the rows into layers, whatever else is true of
them. So it counts only as far as another column explains it, and is left out if none does.
"""

import re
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
from swarmcluster.flows.columns.infer import name_words
from swarmcluster.flows.preparation.sample import Sample
from swarmcluster.flows.preparation.transform import needed_layout, spans
from swarmcluster.flows.record.declared import Transform

FLAG, CODE, YEAR, COUNTER, CLOCK = "a flag", "a code", "a year", "a counter", "a clock"
CATEGORY = "a category"

_CODE_NAME = re.compile(r"(.* )?(code|batch|month|week|weekday|day|hour|minute|second|quarter)")
_AMOUNT_NAME = re.compile(r".* (per|a|each|last|this|next) .*")
_CLOCK_NAME = re.compile(r"(.* )?(time|clock|elapsed|frame|tick|seq|sequence|counter)( .*)?")
_COUNTER_NAME = re.compile(r"(event|cell) (length|number|count)")  # a cytometer's own bookkeeping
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


class Roles(NamedTuple):
    """The verdict on a table's columns, by name. The rest are measurements."""

    weights: dict[str, float]  # the share of a measurement's variance that each gets
    left_out: dict[str, str]


def judge_columns(transform: Transform, sample: Sample, places: set[str]) -> Roles:
    """Weigh or leave out the columns that are no measurements. Some column always stays."""
    layout, at = needed_layout(transform), spans(transform)
    numbers = [name for name, kind, _ in layout.features if kind == "number"]
    if len(numbers) > _MOST_COLUMNS:
        return Roles({}, dict.fromkeys(layout.categories, "beside very many numbers"))
    values = {name: sample.known(at[name].start) for name in numbers if name not in places}
    kinds = {} if _are_marks(values, sample, at) else _kinds_of_numbers(values, sample, at)
    measured = [at[name].start for name in values if name not in kinds]
    if len(measured) >= MANY_ALIKE and share_a_unit(sample.x[:, measured], sample.w):
        # They are a picture or a panel of markers, and the categories describe it.
        left_out = dict.fromkeys(layout.categories, "beside many numbers in one unit")
    else:
        left_out, kinds = {}, kinds | dict.fromkeys(layout.categories, CATEGORY)
    if not kinds:
        return Roles({}, left_out)

    x = sample.x[:: -(-len(sample.x) // _COMPARED_ROWS)]
    columns = {name: binned(x[:, at[name].start]) for name in numbers}
    columns |= {name: _levels(x[:, at[name]]) for name in layout.categories}
    compared = sorted(columns, key=kinds.__contains__)
    # Wider tables are compared by their measurements first, and a vector by its first members.
    members = [j for name, kind, _ in layout.features if kind == "vector" for j in at[name]]
    vector = [binned(x[:, j]) for j in members[:_MOST_COMPARED]]
    weights = {}
    for name in kinds:
        others = [columns[other] for other in compared if other != name][:_MOST_COMPARED]
        weights[name] = relatedness(columns[name], others + vector)
    if len(kinds) + len(left_out) == len(at) and not any(weights.values()):
        return Roles(dict.fromkeys(kinds, 1.0), left_out)
    for name in [name for name, weight in weights.items() if not weight]:
        left_out[name] = f"{kinds[name]} unrelated to the other columns"
        del weights[name]
    return Roles(weights, left_out)


def _are_marks(values: dict[str, Array], sample: Sample, at: dict[str, range]) -> bool:
    """Whether all the numbers are pixels or marks on one scale, which have few values by nature."""
    levels = [np.unique(column) for column in values.values()]
    if len(levels) >= MANY_ALIKE and max(map(len, levels)) <= _MOST_LEVELS:
        return share_a_unit(sample.x[:, [at[name].start for name in values]], sample.w)
    if len(values) < len(at) or not all(0 < len(its) <= FEW_VALUES for its in levels):
        return False
    ranges = np.array([np.ptp(its) for its in levels if len(its) > 1] or [0])
    return bool(2 * ranges.min() >= np.ptp(np.concatenate(levels)))


def _kinds_of_numbers(
    values: dict[str, Array], sample: Sample, at: dict[str, range]
) -> dict[str, str]:
    """The columns of numbers that may be no measurements, and what they look like."""
    kinds = {name: kind for name, its in values.items() if (kind := _kind(name_words(name), its))}
    whole = [name for name, its in values.items() if name not in kinds and _is_whole(its)]
    panel = [at[name].start for name in values if name not in kinds and name not in whole]
    is_recording = CLOCK in kinds.values() and len(panel) >= _PANEL
    if is_recording and share_a_unit(sample.x[:, panel], sample.w):
        kinds |= dict.fromkeys(whole, COUNTER)
    return kinds


def _kind(words: str, values: Array) -> str | None:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return None
    if _is_whole(distinct):
        if _YEARS[0] <= distinct[0] and distinct[-1] <= _YEARS[1]:
            return YEAR
        is_count = len(distinct) >= _FEWEST_OF_A_COUNT and counts[-2:].sum() < _TAIL * counts.mean()
        if len(distinct) <= min(FEW_VALUES, len(values) / _ROWS_A_VALUE) and not is_count:
            return FLAG if len(distinct) == 2 else CODE
        if _COUNTER_NAME.fullmatch(words):
            return COUNTER
        if _CODE_NAME.fullmatch(words) and not _AMOUNT_NAME.fullmatch(words):
            return CODE
    if np.mean(np.diff(values) >= 0) < _RISING:
        return None
    even = np.linspace(distinct[0], distinct[-1], len(values))
    is_steady = np.abs(np.sort(values) - even).max() < _UNSTEADY * np.ptp(distinct)
    by_values = is_steady and len(distinct) >= _FEWEST_TICKS
    return CLOCK if by_values or _CLOCK_NAME.fullmatch(words) else None


def _is_whole(values: Array) -> bool:
    return bool((values == values.round()).all())


def _levels(flags: Array) -> Binned:
    """A category's columns of 0 and 1 as one column."""
    return Binned(np.where(np.isnan(flags[:, 0]), -1, flags.argmax(axis=1)), False, True)
