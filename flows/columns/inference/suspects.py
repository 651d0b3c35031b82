"""Find the columns of numbers that may be no measurements, such as flags, codes and clocks."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.relatedness import FEW_VALUES
from swarmcluster.clustering.preprocessing.scaling import MANY_ALIKE, share_a_unit
from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.inference.by_sample import is_whole, unevenness
from swarmcluster.flows.columns.sample import Sample

FLAG, CODE, YEAR, COUNTER, CLOCK = "a flag", "a code", "a year", "a counter", "a clock"
CATEGORY, LABEL = "a category", "a number that labels"

_YEARS = 1800, 2100
_ROWS_A_VALUE = 5  # with fewer, a measurement may have few values just for lack of rows
# A count thins out towards its highest values: the last two have half the rows of an average one.
_FEWEST_OF_A_COUNT, _TAIL = 5, 0.5
_UNEVEN = 0.15  # of its range: a clock's sorted values lie closer than this to a straight line
_PANEL = 6  # so many columns of fractions in one unit, beside a clock, are an instrument's channels
_MOST_LEVELS = 256  # of a pixel or a mark


def find_suspects(sample: Sample, places: dict[str, int], n_features: int) -> dict[str, str]:
    """Those of the numbers at some `places` of a sample that are suspect, with what each may be."""
    suspects = {} if _are_marks(sample, places, n_features) else _by_values(sample, places)
    return suspects | {n: LABEL for n, j in places.items() if _is_label(n, sample.known(j))}


def _is_label(name: str, values: Array) -> bool:
    """Whether numbers only tell things apart, as those on shirts do."""
    return names.is_numbering(name) and is_whole(values) and len(np.unique(values)) > 1


def _are_marks(sample: Sample, places: dict[str, int], n_features: int) -> bool:
    """Whether all the numbers are pixels or marks on one scale, which have few values by nature."""
    levels = [np.unique(sample.known(place)) for place in places.values()]
    if len(levels) >= MANY_ALIKE and max(map(len, levels)) <= _MOST_LEVELS:
        return share_a_unit(sample.x[:, [*places.values()]], sample.w)
    if len(places) < n_features or not all(0 < len(its) <= FEW_VALUES for its in levels):
        return False
    ranges = np.array([np.ptp(its) for its in levels if len(its) > 1] or [0])
    return bool(2 * ranges.min() >= np.ptp(np.concatenate(levels)))


def _by_values(sample: Sample, places: dict[str, int]) -> dict[str, str]:
    """The columns whose values look like those of no measurement, and what each looks like."""
    suspects, whole, even, panel = {}, [], [], []
    for name, place in places.items():
        values = sample.known(place)
        if what := _looks_like(name, values):
            suspects[name] = what
        elif is_whole(values):
            whole.append(name)
        elif _is_even(values) or names.is_clock(name):
            even.append(name)
        else:
            panel.append(place)
    if len(panel) >= _PANEL and share_a_unit(sample.x[:, panel], sample.w):
        # Beside an instrument's channels, a clock needs no name if it is in another unit.
        for name in even:
            if not share_a_unit(sample.x[:, [*panel, places[name]]], sample.w):
                suspects[name] = CLOCK
        if CLOCK in suspects.values():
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
    return CLOCK if names.is_clock(name) and _is_even(values) else None


def _is_even(values: Array) -> bool:
    """Whether values are spread evenly over their range, as a running clock's are."""
    if len(values) < 2:
        return False
    return bool(unevenness(values) < _UNEVEN * np.ptp(values))
