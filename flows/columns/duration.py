"""Columns of lengths of time: "1:23:45", "3 days 04:00:00", "PT5M", "2h 30m", or Arrow's own."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names, parsed
from swarmcluster.flows.columns.encoder import COLUMNS, Training
from swarmcluster.flows.record.declared import Notation
from swarmcluster.storage.readers import values

_DAY = 86_400
SECONDS = {"years": 365.25 * _DAY, "months": 365.25 * _DAY / 12, "weeks": 7 * _DAY, "days": _DAY}
SECONDS |= {"h": 3600, "min": 60, "s": 1, "ms": 1e-3}
"""The length of each unit, under the name that profiles give it."""
SPELLINGS = {
    "years": "y|yrs?|years?",
    "months": "mos?|mons?|mths?|months?",
    "weeks": "w|wks?|weeks?",
    "days": "d|days?",
    "h": "h|hrs?|hours?",
    "min": "m|mins?|minutes?",
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|milliseconds?",
}
_NUMBER = r"\d+(?:[.,]\d+)*(?:e[-+]?\d+)?"
_TERMS = "".join(
    rf"(?:(?P<{unit}>{_NUMBER}) ?(?:{spellings})\.?,? ?(?:and )?)?"
    for unit, spellings in SPELLINGS.items()
)
_CLOCK = r"(?:\+?(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:[.,]\d+)?))?"
_CELL = rf"^(?P<sign>-?){_TERMS}{_CLOCK}(?: ago)?$"
# In ISO 8601, M is months before the T and minutes after it. .NET writes days as "3.04:00:00".
_REWRITES = (
    (r"^(-?p[^t]*\d)m", r"\1mo"),
    (r"^(-?)p([^t]*)t?", r"\1\2"),
    (r"^(-?\d+)\.(\d\d:\d\d:)", r"\1d\2"),
)
_FEWEST_VALUES = 3  # two are a category


@dataclass(frozen=True)
class Duration(parsed.Parsed):
    """Converts lengths of time to one unit, which suits the column's cells."""

    expected = "a duration"

    unit: str  # one of `SECONDS`
    short_clock: int  # the seconds in the last unit of "7:30": 60 if that is in hours, or else 1
    decimal: str = "."

    @classmethod
    def recognises(cls, name: str, sample: pa.Array) -> bool:
        if pa.types.is_duration(sample.type):
            return bool(sample.null_count < len(sample))
        if not len(cells := parsed.cells_with_digits(sample)):
            return False
        seconds, units = _read(cells, 1, ".")
        if parsed.may_be_scores(name, cells) or _may_be_months(name, cells, units):
            return False
        # By themselves, "5m" is metres or millions, "60W" watts and "3D" no time.
        is_doubtful = pc.match_substring_regex(cells, rf"^-?{_NUMBER} ?[mMwWDSH]$")
        return (
            parsed.are_nearly_all(np.isfinite(seconds))
            and (names.is_duration(name) or not parsed.are_nearly_all(is_doubtful))
            and len(np.unique(seconds)) >= _FEWEST_VALUES
        )

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        short_clock = 60 if names.is_in_hours(columns[0]) else 1
        mark = training.job.decimal or training.table.layout.decimals.get(columns[0], ".")
        counts = parsed.tally(training.table, columns[0], partial(_count_units, short_clock, mark))
        return cls(columns, parsed.commonest(counts)[0] if counts else "s", short_clock, mark)

    def text(self, column: pa.Array) -> pa.Array:
        return _as_cells(column)

    def read(self, cells: pa.Array) -> Array:
        return _read(cells, self.short_clock, self.decimal)[0][:, None] / SECONDS[self.unit]

    def with_decimal(self, mark: str) -> Self:
        return replace(self, decimal=mark)

    @classmethod
    def of_sample(cls, name: str, sample: pa.Array, decimal: str | None) -> Self:
        """Make the encoder for a column that is in no table. Only text suggests a unit."""
        short_clock = 60 if names.is_in_hours(name) else 1
        mark = decimal or "."
        counts = _count_units(short_clock, mark, sample) if values.is_text(sample.type) else None
        return cls([name], parsed.commonest(counts)[0] if counts else "s", short_clock, mark)

    def describe(self) -> str:
        return f"read {COLUMNS} as time in {self.unit}"

    def notation(self) -> Notation:
        return Notation(after=f" {self.unit}")


def _may_be_months(name: str, cells: pa.Array, units: list[str]) -> bool:
    """Whether cells have a bare "m" that neither other units nor the name show to be minutes."""
    bare = pc.match_substring_regex(cells, r"^[^Pp]*\d ?[mM]\b")
    if not pc.any(bare).as_py() or {"h", "s", "minutes"} & {*units}:
        return False
    if pc.any(pc.match_substring(cells, "min", ignore_case=True)).as_py():
        return False
    return units != ["min"] or not names.is_in_minutes(name)


def _as_cells(column: pa.Array) -> pa.Array:
    """A column as text, in which Arrow's durations are seconds, as ISO 8601 writes them."""
    if not pa.types.is_duration(column.type):
        return parsed.as_cells(column)
    ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
    per_second = np.timedelta64(1, "s") / np.timedelta64(1, column.type.unit)
    seconds = pc.divide(ticks, per_second).cast(pa.string())
    return pc.binary_join_element_wise("PT", seconds, "S", "")


def _read(cells: pa.Array, short_clock: int, decimal: str) -> tuple[Array, list[str]]:
    """Each cell in seconds, or NaN, and the units that the cells are written in."""
    text = pc.utf8_lower(cells)
    has_no_thousands = pc.match_substring_regex(text, "^-?p|:")
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    marked = pc.replace_substring_regex(text, r"[.,](\d)", rf"{decimal}\1")
    text = pc.if_else(has_no_thousands, marked, text)
    parts = parsed.groups(text, _CELL)
    sign = np.where(np.asarray(parts.pop("sign").is_valid()), -1, 1)
    terms = {
        unit: parsed.as_floats(its, decimal)
        for unit, its in parts.items()
        if its.null_count < len(its)
    }
    if not terms:
        return np.full(len(cells), np.nan), []
    sizes: dict[str, float | Array] = {**SECONDS, "hours": 3600}
    is_short = np.asarray(parts["hours"].is_null())
    sizes["seconds"] = np.where(is_short, short_clock, 1)
    sizes["minutes"] = 60 * sizes["seconds"]
    # In "-1 days +23:00:00", as pandas and Python write it, only the days are negative.
    clock_sign = np.where(np.asarray(parts["days"].is_valid()), 1, sign)
    each = np.array(
        [x * sizes[unit] * (sign if unit in SECONDS else clock_sign) for unit, x in terms.items()]
    )
    return np.where(np.isnan(each).all(axis=0), np.nan, np.nansum(each, axis=0)), [*terms]


def _count_units(short_clock: int, decimal: str, column: pa.Array) -> Counter[str]:
    """Count a column's cells by the unit that suits them: their only one, or the largest filled."""
    cells = _as_cells(column).drop_null()
    seconds, units = _read(cells, short_clock, decimal)
    seconds = np.abs(seconds[np.isfinite(seconds) & (seconds != 0)])
    if len(units) == 1 and values.is_text(column.type):
        return Counter({units[0]: len(seconds)})
    # Of the long units, only those that the cells use: nobody counts recency in months unasked.
    fitting = [unit for unit in SECONDS if unit in units or SECONDS[unit] <= _DAY]
    places = (seconds[:, None] < [SECONDS[unit] for unit in fitting[:-1]]).sum(axis=1)
    return +Counter(dict(zip(fitting, np.bincount(places).tolist(), strict=False)))
