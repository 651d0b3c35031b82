"""Find how much each of a table's columns counts beside a measurement.

A flag, code, label, year, counter, clock or category cuts the rows into layers, whatever else is
true of them. So it counts in full only if the other columns explain it as well as they do a typical
column, and is left out if none does.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.scaling import MANY_ALIKE, share_a_unit
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.inference.explained import COMPARED_ROWS, explained
from swarmcluster.flows.columns.inference.suspects import CATEGORY, LABEL, find_suspects
from swarmcluster.flows.columns.sample import Sample, evenly_spaced

_LEAST_USUAL = 0.5  # or among unrelated columns, a relation by chance would count in full
_LIGHTEST = 0.05  # a column with less weight would only make layers
_OFTEN_EMPTY = 0.8  # a column is known in less than this share of the rows that a typical one is
_SAME_FACT = 0.999  # a correlation, of values and of ranks, that one fact in two units has
_FEWEST_RANKED = 50  # rows; fewer can rank alike in columns that are only closely related
_MOST_COLUMNS = 256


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
    suspects = find_suspects(sample, places, len(spans))
    suspects = {name: what for name, what in suspects.items() if name not in given}
    measured = {name: place for name, place in places.items() if name not in suspects}
    x = sample.x[:, [*measured.values()]]
    has_one_unit = len(measured) > 1 and share_a_unit(x, sample.w)
    if has_one_unit and len(measured) >= MANY_ALIKE:
        # They are a picture or a panel of markers, and categories and labels describe it.
        beside = [*categories, *(name for name, what in suspects.items() if what == LABEL)]
        left_out = dict.fromkeys(beside, "beside many numbers in one unit")
        suspects = {name: what for name, what in suspects.items() if name not in left_out}
    else:
        left_out = {} if has_one_unit else _restatements([*measured], x, given)
        suspects |= dict.fromkeys(categories, CATEGORY)

    weights = _by_relatedness(encoding, sample, [*suspects], left_out) if suspects else {}
    if len(suspects) + len(left_out) == len(spans) and not any(weights.values()):
        return Weighing(dict.fromkeys(suspects, 1.0), left_out)
    for name in [name for name, weight in weights.items() if not weight]:
        left_out[name] = f"{suspects[name]} unrelated to the other columns"
        del weights[name]
    return Weighing(weights, left_out)


def _restatements(names: list[str], x: Array, given: Collection[str]) -> dict[str, str]:
    """The measurements x that are another in a second unit, such as inches beside cm."""
    x = evenly_spaced(x, COMPARED_ROWS).astype(np.float64)
    x = x[np.isfinite(x).all(axis=1)]
    if len(names) < 3 or len(x) < _FEWEST_RANKED:
        return {}
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in x.T])
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant column has no correlation
        both = [np.abs(np.corrcoef(one, rowvar=False)) for one in (x, ranks)]
    are_same = np.minimum(*both) >= _SAME_FACT
    kept: list[int] = []
    reasons = {}
    for j in sorted(range(len(names)), key=lambda j: (names[j] not in given, names[j])):
        if names[j] in given or not (same := [names[i] for i in kept if are_same[i, j]]):
            kept.append(j)
        else:
            reasons[names[j]] = f"only another form of {same[0]!r}"
    return reasons


def weigh_gaps(encoding: Encoding, sample: Sample) -> dict[str, float]:
    """The encoding's weights, lowered for the columns that have far more gaps than is usual.

    Filled values are all much alike, so at full weight rows would part by whether they were filled.
    """
    known = {
        name: float(np.isfinite(sample.x[:, span.start]).mean())
        for name, span in encoding.spans.items()
        if encoding.roles[name] in (Role.MEASUREMENT, Role.INDICATOR)
    }
    usual = float(np.median([*known.values()] or [1]))
    return encoding.weights | {
        name: encoding.weights.get(name, 1.0) * (share / usual) ** 2
        for name, share in known.items()
        if 0 < share < _OFTEN_EMPTY * usual and name not in encoding.layout.given
    }


def _by_relatedness(
    encoding: Encoding, sample: Sample, suspects: list[str], left_out: Collection[str]
) -> dict[str, float]:
    """Each suspect column's weight, from the sum of the shares of it that the others explain.

    That sum is compared with the median of all related columns. So two columns that explain only
    each other count for little beside several that go together. Those that are one fact share.
    """
    found = explained(encoding, sample, suspects, left_out)
    usual = max(found.usual, _LEAST_USUAL)
    weights = {name: min(found.totals.get(name, 0) / usual, 1) ** 2 for name in suspects}
    return {n: one / found.n_alike[n] if one >= _LIGHTEST else 0.0 for n, one in weights.items()}
