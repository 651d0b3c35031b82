"""Columns whose highest value lies next to their lowest: hours, weekdays, months and directions."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from operator import or_
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names, parsed
from swarmcluster.flows.columns.encoder import COLUMNS, Role, Source, Training, feature_source
from swarmcluster.flows.record.declared import Notation
from swarmcluster.storage.table.stored import Table

_FEWEST_VALUES = 3  # two are a category
_TIME = (
    r"^(?:\d{4}-\d\d-\d\d[ t])?(?P<h>[01]?\d|2[0-4])"
    r"(?:[:h](?P<m>[0-5]\d)(?::(?P<s>[0-5]\d)(?:\.\d+)?)?"
    r" ?(?P<half>[ap]\.?m\.?)?| ?(?P<only_half>[ap]\.?m\.?))(?: ?(?:z|utc|uhr|[-+]\d\d:?\d*))?$"
)
_EARLY = 6  # a column with no later hour is of lengths of time
_WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
)
_POINTS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw"
_FEWEST_POINTS = 9  # the eight main ones are names of regions too


@dataclass(frozen=True)
class Circle(parsed.Parsed):
    """Takes a value to its cosine and sine. A number that is not on the circle is a gap."""

    role = Role.FIXED
    counts_as_one = True
    keeps_numbers = True
    period: ClassVar[int]
    lowest: ClassVar[int] = 0

    @classmethod
    def recognises(cls, name: str, sample: pa.Array) -> bool:
        if pa.types.is_nested(sample.type) or pa.types.is_duration(sample.type):
            return False
        if not (cls.may_be_numbers(name) or cls.is_worded(name, sample)):
            return False
        x = cls._positions(parsed.as_cells(sample).drop_null())
        is_valid = np.isfinite(x)
        return parsed.are_nearly_all(is_valid) and cls.fits(name, np.unique(x[is_valid]))

    @classmethod
    def likely_width(cls, sample: pa.Array) -> int:
        return 2

    @classmethod
    def is_worded(cls, name: str, sample: pa.Array) -> bool:
        """Whether a column's cells point to this circle, though its name does not."""
        coded = pc.dictionary_encode(parsed.short_cells(sample))
        x = cls.of_words(pc.utf8_lower(coded.dictionary))
        return parsed.are_nearly_all(np.isfinite(x)[coded.indices.to_numpy()])

    @classmethod
    def fits(cls, name: str, distinct: Array) -> bool:
        """Whether the different values of a column, in order, bear that out."""
        return len(distinct) >= _FEWEST_VALUES and bool((distinct % 1 == 0).all())

    @classmethod
    @abstractmethod
    def of_words(cls, cells: pa.Array) -> Array:
        """The value of each cell in lower case that is no plain number; NaN if it has none."""

    @classmethod
    def _positions(cls, cells: pa.Array) -> Array:
        """Each cell's place on the circle, from a number or from words; NaN if it has none."""
        worded = cls.of_words(pc.utf8_lower(cells))
        return cls._on_circle(np.where(np.isnan(worded), parsed.as_floats(cells), worded))

    @classmethod
    def _on_circle(cls, x: Array) -> Array:
        """Numbers, with NaN for those out of range."""
        return np.where((cls.lowest <= x) & (x <= cls.period), x, np.nan)

    def read(self, cells: pa.Array) -> Array:
        return self._points(self._positions(cells))

    def transform(self, values: Any) -> Array:
        if isinstance(values, np.ndarray):
            return self._points(self._on_circle(values[:, 0].astype(np.float64)))
        return super().transform(values)

    def _points(self, positions: Array) -> Array:
        """The cosine and sine (n, 2) of places on the circle."""
        angles = 2 * np.pi * (positions % self.period) / self.period
        return np.column_stack([np.cos(angles), np.sin(angles)])

    def source(self, table: Table, columns: list[str]) -> Source:
        if columns[0] in table.layout.numeric:
            return feature_source(table, columns)
        return super().source(table, columns)

    def mismatches(self, table: Table, columns: list[str]) -> list[str]:
        return [] if columns[0] in table.layout.numeric else super().mismatches(table, columns)

    def names(self) -> list[str]:
        return [f"{self.columns[0]} ({part})" for part in ("cosine", "sine")]

    def profiled(self) -> list[tuple[str, str, int]]:
        return [(self.columns[0], "circle", 2)]

    def describe(self) -> str:
        return f"took {COLUMNS} as {self.expected}, on a circle"


@dataclass(frozen=True)
class TimeOfDay(Circle):
    """Takes hours from 0 to 24, times such as "13:30" and "1:30 pm", and Arrow's times."""

    expected = "a time of day"
    period = 24

    @classmethod
    def may_be_numbers(cls, name: str) -> bool:
        return names.is_hour(name)

    @classmethod
    def recognises(cls, name: str, sample: pa.Array) -> bool:
        if not super().recognises(name, sample):
            return False
        if names.is_hour_of_event(name) or cls.is_worded(name, sample):
            return True
        # Under a name such as "work hour", numbers must reach midnight from both sides.
        hours = cls._positions(parsed.as_cells(sample).drop_null())
        return bool(np.nanmin(hours) < 1 and np.nanmax(hours) // 1 == cls.period - 1)

    @classmethod
    def is_worded(cls, name: str, sample: pa.Array) -> bool:
        if pa.types.is_time(sample.type):
            return True
        is_clock = not names.is_duration(name) and super().is_worded(name, sample)
        if not is_clock or _has_dates(sample):
            return False
        return not parsed.may_be_scores(name, parsed.short_cells(sample))

    @classmethod
    def fits(cls, name: str, distinct: Array) -> bool:
        is_short = distinct[-1] < _EARLY and not names.is_moment(name)
        return len(distinct) >= _FEWEST_VALUES and not is_short

    @classmethod
    def of_words(cls, cells: pa.Array) -> Array:
        parts = parsed.groups(pc.utf8_normalize(cells, "NFKC"), _TIME)
        hours, minutes, seconds = (parts[key].cast(pa.float64()) for key in "hms")
        half = pc.coalesce(parts["half"], parts["only_half"])
        h = hours.to_numpy(zero_copy_only=False)
        is_late = np.asarray(pc.starts_with(half, "p").fill_null(False))
        h = np.where(np.asarray(half.is_valid()), h % 12 + 12 * is_late, h)
        return np.asarray(
            h + minutes.fill_null(0).to_numpy() / 60 + seconds.fill_null(0).to_numpy() / 3600
        )

    def notation(self) -> Notation:
        return Notation(period=self.period, is_clock=True)


@dataclass(frozen=True)
class _Calendar(Circle):
    """Takes English names or their starts, and numbers from 0 or from 1."""

    has_steps = True
    words: ClassVar[tuple[str, ...]]  # for the values from 1 on

    is_named: bool  # whether it is known which name each value has

    @classmethod
    def of_words(cls, cells: pa.Array) -> Array:
        words = [word.lower() for word in cls.words]
        starts = {w[:n]: i for i, w in enumerate(words, 1) for n in range(3, len(w) + 1)}
        return _looked_up(pc.utf8_rtrim(cells, "."), starts)

    @classmethod
    def _numbers_in(cls, table: Table, name: str) -> set[float]:
        """The different numbers that a column holds as such."""
        source = cls([name], False).source(table, [name])
        rows = Rows.without_features(table.sizes, cells=source.blocks)
        return reduce_blocks("reading cells", rows, _small_numbers, source.pick, combine=or_)

    def notation(self) -> Notation:
        if not self.is_named:
            return Notation(period=self.period)
        return Notation(period=self.period, first=1, labels=[*self.words])


@dataclass(frozen=True)
class Weekday(_Calendar):
    """Takes the days of the week. Numbers stay numbers, since any day may be the first."""

    expected = "a weekday"
    period = 7
    words = _WEEKDAYS

    @classmethod
    def may_be_numbers(cls, name: str) -> bool:
        return names.is_weekday(name)

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        return cls(columns, not cls._numbers_in(training.table, columns[0]))


@dataclass(frozen=True)
class Month(_Calendar):
    """Takes the months. Numbers from 1 get the months' names."""

    expected = "a month"
    period = 12
    words = _MONTHS

    @classmethod
    def may_be_numbers(cls, name: str) -> bool:
        return names.is_month(name)

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        return cls(columns, 0 not in cls._numbers_in(training.table, columns[0]))


@dataclass(frozen=True)
class Angle(Circle):
    """Takes degrees from −180 to 360, and the points of the compass."""

    expected = "a direction"
    period = 360
    lowest = -180

    @classmethod
    def may_be_numbers(cls, name: str) -> bool:
        return names.is_direction(name)

    @classmethod
    def is_worded(cls, name: str, sample: pa.Array) -> bool:
        if not super().is_worded(name, sample):
            return False
        cells = parsed.short_cells(sample)
        has_degrees = pc.any(pc.match_substring_regex(cells, r"\d")).as_py()  # of heat, perhaps
        return not has_degrees and len(pc.unique(cells)) >= _FEWEST_POINTS

    @classmethod
    def fits(cls, name: str, distinct: Array) -> bool:
        # Within half a turn, ends do not meet; and the values may be radians, or codes.
        return len(distinct) >= _FEWEST_VALUES and bool(np.ptp(distinct) > cls.period / 2)

    @classmethod
    def of_words(cls, cells: pa.Array) -> Array:
        letters = pc.replace_substring_regex(cells, "orth|outh|ast|est|[- ]", "")
        points = _looked_up(letters, {p: 22.5 * i for i, p in enumerate(_POINTS.split())})
        degrees = parsed.groups(cells, r"^(?P<degrees>-?[\d.,]+) ?(?:°|deg)")["degrees"]
        return np.where(np.isnan(points), parsed.as_floats(degrees), points)

    def notation(self) -> Notation:
        return Notation(period=self.period, after="°")


def _small_numbers(block: Block, pick: Callable[[Any], Any] | None) -> set[float]:
    """Which of the whole numbers from 0 to 12 a block of one column holds."""
    cells = block.columns["cells"] if pick is None else pick(block.columns["cells"])
    if not isinstance(cells, np.ndarray):
        cells = parsed.as_floats(pc.unique(parsed.as_cells(cells)))
    return set(np.intersect1d(cells, np.arange(len(_MONTHS) + 1)).tolist())


def _looked_up(cells: pa.Array, table: dict[str, Any]) -> Array:
    """Each cell's value in a table, or NaN."""
    places = pc.index_in(cells, pa.array(table, pa.string())).fill_null(-1).to_numpy()
    return np.asarray(np.array([*table.values(), np.nan])[places])


def _has_dates(sample: pa.Array) -> bool:
    """Whether any cell starts with a year."""
    return bool(pc.any(pc.match_substring_regex(sample, r"^\s*\d{4}-")).as_py())
