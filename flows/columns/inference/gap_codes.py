"""Find the numbers that stand for a missing value, such as −999, or 99 among marks of 1 to 5.

A *code* is a number that people use so, and that lies where the column's other values cannot.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.sample import Sample, draw_sample
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

_NINES = [10**n - 1 for n in range(2, 11)]
_LARGE = [
    *(nines - less for nines in _NINES for less in (0, 1, 2, 3)),  # 98 is "don't know", and so on
    *(nines // 9 * digit for nines in _NINES[:4] for digit in (7, 8)),
    *(nines + fraction for nines in _NINES[:5] for fraction in (0.9, 0.99)),
]
# The ends of types of integers, and what formats for grids fill with.
_LIMITS = 2**15 - 1, -(2**15), 2**16 - 1, 2**31 - 1, -(2**31), 2**32 - 1, 1e20, 9.96921e36
_SMALL = -9, -8, -7, -1, 8, 9
_USUAL = np.array([*_LARGE, *(-code for code in _LARGE), *_LIMITS, *_SMALL], np.float64)

# A code that several rows have lies beyond the other values by twice their range. One that few
# have may be the end of a long tail, and must lie further.
_SEVERAL, _BEYOND, _FAR_BEYOND = 3, 2, 10
_FEWEST_OTHERS = 20  # rows, to tell where values can lie
_HIGHEST_MARK = 5  # of a scale on which 8 and 9 are codes
_CLEAR_GAP = 10  # steps between neighbouring values; floors and degrees skip a few by chance
_SHORTEST_GAP = 5  # nearer values are neighbours, however narrow the range is
_ALL_PERCENT = 100
_HIGHEST_PRICE = 10_000  # that people end in nines


def sample_without_codes(table: Table, encoding: Encoding) -> tuple[Encoding, Sample]:
    """Add a table's codes to those of an encoding, and sample the rows with gaps for them."""
    layout = table.layout
    sample = draw_sample(encoding.rows(table))
    if layout.is_cytometry:
        return encoding, sample
    measured = [name for name, role in encoding.roles.items() if role is Role.MEASUREMENT]
    places = {name: encoding.spans[name].start for name in measured if name not in layout.given}
    revised = _with_codes(encoding, sample, places)
    if revised.codes != encoding.codes:
        sample = draw_sample(revised.rows(table))
    if table.described:
        places = {name: place for place, name in enumerate(layout.described_numbers)}
        rows = Rows({"x": table.described}, table.sizes, len(places))
        revised = _with_codes(revised, draw_sample(rows), places)
    return revised, sample


def _with_codes(encoding: Encoding, sample: Sample, places: dict[str, int]) -> Encoding:
    """The encoding with the codes of the columns at some places of a sample added."""
    codes, met = dict(encoding.codes), dict(encoding.met_codes)
    known = {code for its in codes.values() for code in its}
    for name, found in find_codes(sample, places, known).items():
        codes[name] = sorted({*found, *codes.get(name, [])})
        if present := np.intersect1d(found, _seen(sample, places[name])).tolist():
            met[name] = sorted({*present, *met.get(name, [])})
    return replace(encoding, codes=codes, met_codes=met)


def _seen(sample: Sample, place: int) -> Array:
    """A column's sampled values, and the lowest and highest of all its values."""
    return np.append(sample.known(place), [sample.lowest[place], sample.highest[place]])


def find_codes(
    sample: Sample, places: dict[str, int], known: Collection[float]
) -> dict[str, list[float]]:
    """The codes of the columns at some places of a sample, for each column that has any.

    A code that one column has, or that is `known`, holds wherever else it would be out of place.
    """
    ends = np.array([sample.lowest, sample.highest])[:, list(places.values())]
    suspects = [name for name, its in zip(places, _is_usual(ends).T, strict=True) if its.any()]
    on_scale = _codes_of_scales(sample, {name: places[name] for name in suspects})
    found = {name: _own_codes(name, sample, places[name], (), on_scale[name]) for name in suspects}
    shared = {code for codes in found.values() for code in codes if abs(code) > max(_SMALL)}
    if shared := shared | {code for code in known if abs(code) > max(_SMALL)}:
        found = {
            name: _own_codes(name, sample, place, shared, on_scale.get(name, ()))
            for name, place in places.items()
        }
    return {name: codes for name, codes in found.items() if codes}


def _codes_of_scales(sample: Sample, places: dict[str, int]) -> dict[str, set[float]]:
    """For each column, the small codes that several columns on its scale may have.

    In one column, −1 may be a floor and 9 a number of bedrooms. Several make a questionnaire.
    """
    scales = {}
    n_columns: Counter[tuple[float, float, float]] = Counter()
    for name, place in places.items():
        codes = _own_codes(name, sample, place, (), _SMALL)
        rest = np.setdiff1d(sample.known(place), codes)
        scales[name] = (rest.min(initial=np.inf), rest.max(initial=-np.inf))
        n_columns.update((code, *scales[name]) for code in codes if code in _SMALL)
    usual = [one for one, n in n_columns.items() if n >= _SEVERAL]
    return {
        name: {code for code, lowest, highest in usual if lowest <= low and high <= highest}
        for name, (low, high) in scales.items()
    }


def code_notices(encoding: Encoding) -> list[str]:
    """Name the codes and their columns, in one notice for each set of codes."""
    columns: dict[str, list[str]] = {}
    for name, codes in sorted(encoding.met_codes.items()):
        written = " or ".join(f"{round(code, 2):.12g}" for code in codes)
        columns.setdefault(written, []).append(name)
    notices = []
    for written, its in columns.items():
        notices.append(f"In {listed(map(repr, its))}, {written} counts as a missing value.")
        if clustered := [name for name in its if name in encoding.spans]:
            notices[-1] += f" If it is a real one, give --kind {clustered[0]}=number."
    return notices


def _is_usual(values: Array) -> Array:
    """Which values are used as codes, also after a passage through float32."""
    inexact = _USUAL[(_USUAL % 1 != 0) | (_USUAL > 2**53)]
    return np.isin(values, _USUAL) | np.isin(values, inexact.astype(np.float32))


def _own_codes(
    name: str, sample: Sample, place: int, shared: Collection[float], on_scale: Collection[float]
) -> list[float]:
    """One column's codes: at either end, the longest run of usual ones that is out of place.

    Other columns have the `shared` codes, and those on this column's scale have `on_scale`.
    """
    values = sample.known(place)
    if len(values) < _FEWEST_OTHERS:
        return []
    distinct = np.union1d(_seen(sample, place), list(shared))
    others = np.flatnonzero(~_is_usual(distinct))
    first, last = others[[0, -1]] if len(others) else (0, 0)
    # While one end is judged, the suspects at the other are held back.
    low = [distinct[:n] for n in range(first, 0, -1)]
    high = [distinct[n:] for n in range(last + 1, len(distinct))]
    without_high = values[values <= max(distinct[last], max(_SMALL))]
    below = next(
        (run for run in low if _is_below(name, run, without_high, shared, on_scale)), np.zeros(0)
    )
    values = values[~np.isin(values, below)]
    above = next((run for run in high if _is_above(name, run, values, on_scale)), np.zeros(0))
    return [*below.tolist(), *above.tolist()]


def _is_below(
    name: str, run: Array, values: Array, shared: Collection[float], on_scale: Collection[float]
) -> bool:
    """Whether some usual codes, in order, are out of place below the other values."""
    code = run[-1]
    rest = values[values > code]
    n_rows = len(values) - len(rest)
    if code >= 0 or not _are_enough(rest):
        return False
    distance = rest.min() - code
    if distance >= _SHORTEST_GAP and _lies_beyond(distance, rest, n_rows):
        return True
    if rest.min() < 0:
        return False
    # No other value is negative. Refunds make an amount so, and a scale may start at −1.
    if code < min(_SMALL):
        return n_rows >= _SEVERAL or code in shared
    if names.is_amount(name):
        return False
    if code in on_scale and (rest.min() > 0 or code < -1):
        return True
    marks, counts = np.unique(rest, return_counts=True)
    step = np.median(np.diff(marks[:_FEWEST_OTHERS]))
    has_gap = marks[0] - run[run >= min(_SMALL)][0] >= _CLEAR_GAP * step
    is_heap = n_rows > _SEVERAL * counts.max()
    return bool(n_rows >= _SEVERAL and len(marks) > 2 and (has_gap or is_heap))


def _is_above(name: str, run: Array, values: Array, on_scale: Collection[float]) -> bool:
    """Whether some usual codes, in order, are out of place above the other values."""
    code = run[0]
    rest = values[values < code]
    n_rows = len(values) - len(rest)
    if code <= 0 or not _are_enough(rest):
        return False
    if code < _HIGHEST_PRICE and names.is_money(name):
        return False
    if code < _ALL_PERCENT and names.is_percentage(name):
        return False
    if code > max(_SMALL):
        return _lies_beyond(code - rest.max(), rest, n_rows)
    # Marks fill their scale to the top, where a count would thin out.
    marks, counts = np.unique(rest, return_counts=True)
    is_scale = marks[0] in (0, 1) and (np.diff(marks) == 1).all() and marks[-1] <= _HIGHEST_MARK
    is_filled = _FAR_BEYOND * counts[-1] > counts.mean()
    return bool(is_scale and is_filled and code in on_scale)


def _are_enough(rest: Array) -> bool:
    """Whether the other values are enough to tell where values can lie."""
    return len(rest) >= _FEWEST_OTHERS and rest.min() < rest.max()


def _lies_beyond(distance: float, rest: Array, n_rows: int) -> bool:
    """Whether a value that so many rows have is too far from the others to be one of them."""
    return bool(distance >= np.ptp(rest) * (_BEYOND if n_rows >= _SEVERAL else _FAR_BEYOND))
