"""Find the numbers that stand for a missing value, such as −999, or 99 among marks of 1 to 5.

A *code* is a number that people use so, and that lies where the column's other values cannot.
"""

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
_HIGHEST_PRICE = 10_000  # that people end in nines


def sample_without_codes(table: Table, encoding: Encoding) -> tuple[Encoding, Sample]:
    """Add a table's codes to those of an encoding, and sample the rows with gaps for them."""
    layout = table.layout
    sample = draw_sample(encoding.rows(table))
    if layout.is_cytometry:
        return encoding, sample
    measured = [name for name, role in encoding.roles.items() if role is Role.MEASUREMENT]
    places = {name: encoding.spans[name].start for name in measured if name not in layout.given}
    known = {code for codes in encoding.codes.values() for code in codes}
    found = find_codes(sample, places, known)
    if table.described:
        places = {name: place for place, name in enumerate(layout.described_numbers)}
        rows = Rows({"x": table.described}, table.sizes, len(places))
        found |= find_codes(draw_sample(rows), places, known.union(*found.values()))
    codes = {name: sorted({*its, *encoding.codes.get(name, [])}) for name, its in found.items()}
    revised = replace(encoding, codes=encoding.codes | codes)
    if revised.codes != encoding.codes:
        sample = draw_sample(revised.rows(table))
    return revised, sample


def find_codes(
    sample: Sample, places: dict[str, int], known: Collection[float]
) -> dict[str, list[float]]:
    """The codes of the columns at some places of a sample, for each column that has any.

    A code that one column has, or that is `known`, holds wherever else it would be out of place.
    """
    ends = np.array([sample.lowest, sample.highest])[:, list(places.values())]
    suspects = [name for name, its in zip(places, _is_usual(ends).T, strict=True) if its.any()]
    found = {name: _own_codes(name, sample, places[name], ()) for name in suspects}
    shared = {code for codes in found.values() for code in codes if abs(code) > max(_SMALL)}
    if shared := shared | {code for code in known if abs(code) > max(_SMALL)}:
        found = {name: _own_codes(name, sample, place, shared) for name, place in places.items()}
    return {name: codes for name, codes in found.items() if codes}


def code_notices(encoding: Encoding) -> list[str]:
    """Name the codes and their columns, in one notice for each set of codes."""
    columns: dict[str, list[str]] = {}
    for name, codes in sorted(encoding.codes.items()):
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


def _own_codes(name: str, sample: Sample, place: int, shared: Collection[float]) -> list[float]:
    """One column's codes: at either end, the longest run of usual ones that is out of place."""
    values = sample.known(place)
    if len(values) < _FEWEST_OTHERS:
        return []
    ends = [sample.lowest[place], sample.highest[place]]
    distinct = np.unique(np.concatenate([values, ends, list(shared)]))
    others = np.flatnonzero(~_is_usual(distinct))
    first, last = others[[0, -1]] if len(others) else (0, 0)
    # While one end is judged, the suspects at the other are held back.
    low = [distinct[:n] for n in range(first, 0, -1)]
    high = [distinct[n:] for n in range(last + 1, len(distinct))]
    without_high = values[values <= max(distinct[last], max(_SMALL))]
    below = next((run for run in low if _is_below(name, run, without_high, shared)), np.zeros(0))
    values = values[~np.isin(values, below)]
    above = next((run for run in high if _is_above(name, run, values)), np.zeros(0))
    return [*below.tolist(), *above.tolist()]


def _is_below(name: str, run: Array, values: Array, shared: Collection[float]) -> bool:
    """Whether some usual codes, in order, are out of place below the other values."""
    code = run[-1]
    rest = values[values > code]
    n_rows = len(values) - len(rest)
    if code >= 0 or not _are_enough(rest):
        return False
    if _lies_beyond(rest.min() - code, rest, n_rows):
        return True
    if rest.min() < 0:
        return False
    # No other value is negative. Refunds make an amount so, and a scale may start at −1.
    if code < min(_SMALL):
        return n_rows >= _SEVERAL or code in shared
    is_apart = rest.min() > 0 or code < -1 or n_rows > _SEVERAL * (1 + np.sum(rest <= 1))
    has_scale = len(np.unique(rest)) > 2
    return n_rows >= _SEVERAL and is_apart and has_scale and not names.is_amount(name)


def _is_above(name: str, run: Array, values: Array) -> bool:
    """Whether some usual codes, in order, are out of place above the other values."""
    code = run[0]
    rest = values[values < code]
    n_rows = len(values) - len(rest)
    if code <= 0 or not _are_enough(rest):
        return False
    if code < _HIGHEST_PRICE and names.is_money(name):
        return False
    if code > max(_SMALL):
        return _lies_beyond(code - rest.max(), rest, n_rows)
    # Marks fill their scale to the top, where a count would thin out.
    marks, counts = np.unique(rest, return_counts=True)
    is_scale = marks[0] in (0, 1) and (np.diff(marks) == 1).all() and marks[-1] <= _HIGHEST_MARK
    return bool(is_scale and n_rows >= _SEVERAL and _FAR_BEYOND * counts[-1] > counts.mean())


def _are_enough(rest: Array) -> bool:
    """Whether the other values are enough to tell where values can lie."""
    return len(rest) >= _FEWEST_OTHERS and rest.min() < rest.max()


def _lies_beyond(distance: float, rest: Array, n_rows: int) -> bool:
    """Whether a value that so many rows have is too far from the others to be one of them."""
    return bool(distance >= np.ptp(rest) * (_BEYOND if n_rows >= _SEVERAL else _FAR_BEYOND))
