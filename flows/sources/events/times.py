"""Read a log's clock, however it is written, as microseconds since 1970 in UTC."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.numbers import BadValue, are_numbers, quoted, without_missing

SECOND = 10**6
DAY = 86_400 * SECOND
NO_TIME = np.iinfo(np.int64).min
DAY_FIRST, MONTH_FIRST, EITHER = "dmy", "mdy", "either"

# Databases write 1900-01-01 and 9999-12-31 for a date that is not known.
_EARLIEST, _LATEST = np.array(["1900-01-02", "2200-01-01"], "M8[us]").astype(np.int64)
_SPREADSHEET_EPOCH = 25_569 * DAY  # it counts days from the end of 1899
_MOST_DAYS = 100_000  # larger numbers are seconds
_MOST_SECONDS = 10**11  # larger ones are their thousandths, millionths or billionths
_CENTURY_PIVOT = 69  # as in POSIX
_MONTHS = pa.array(
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
)
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:t?([0-2]\d)([0-5]\d)([0-5]\d)z?)?$"
_WRITTEN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/., 年]+)"
    r"(?P<middle>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/., 月]+(?P<last>\d{1,4})[.日]?)?"
    r"(?:[ t,:_]+(?:at )?(?P<hour>\d\d?)(?:[:.h](?P<minute>[0-5]\d))?"
    r"(?:[:.](?P<whole>[0-6]\d)(?:[.,](?P<fraction>\d+))?)? ?(?:(?P<half>[ap])\.?m\.?)?)?"
    r" ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
    r"(?: [a-z]{2,4}t| utc)?$"
)


class Spelling(NamedTuple):
    """What must be known of a column to read one of its cells."""

    order: str = MONTH_FIRST  # of a date such as 1/2/2024
    unit: int = 0  # in microseconds, if the cells count days or seconds


class Times(NamedTuple):
    """A column's times, and what its cells show of their order."""

    values: Array  # int64, with `NO_TIME` where there is none
    orders: dict[str, str]  # a cell that is `DAY_FIRST`, `MONTH_FIRST` or `EITHER`, by that word


def unit_of(sample: pa.Array) -> int:
    """The microseconds in one unit of a column of numbers; 0 if it holds dates, as 20240131 is."""
    if pa.types.is_temporal(sample.type):
        return 0
    text = without_missing(values.as_text(values.as_ids(sample))).drop_null()
    numbers = text.filter(are_numbers(text, "."))
    n_compact = len(numbers.filter(pc.match_substring_regex(numbers, _COMPACT)))
    if 2 * (len(numbers) - n_compact) <= len(text):
        return 0
    return DAY if np.median(values.to_numbers(numbers, ".", ".")) < _MOST_DAYS else SECOND


def are_dates(sample: pa.Array) -> bool:
    """Whether a column has a type for dates, or is text of which most cells are dates."""
    if not values.is_text(sample.type):
        return bool(pa.types.is_timestamp(sample.type) or pa.types.is_date(sample.type))
    text = without_missing(sample).drop_null()
    return 2 * int(_written(text, MONTH_FIRST)[1].sum()) > len(text)


def read_times(
    column: pa.Array, spelling: Spelling, decimal: str | None = None, *, strict: bool = True
) -> Times:
    """Read a column as times. A cell that is no time raises BadValue if `strict`, or is a gap."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return Times(_known(_of_dates(column)), {})
    if spelling.unit and not strict and values.is_text(column.type):
        column = pc.if_else(are_numbers(column), column, None)
    if spelling.unit:
        with suppress(BadValue):  # another file of the log may have dates
            return Times(_of_numbers(values.to_numbers(column, decimal, "."), spelling.unit), {})
    text = values.as_text(values.as_ids(column))
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):  # Arrow is fast, but reads only ISO 8601
            return Times(_known(_of_dates(text.cast(pa.timestamp("us", zone)))), {})
    text = without_missing(text)
    text = pc.if_else(pc.starts_with(text, "0000-00-00"), None, text).dictionary_encode()
    times, is_date, orders = _written(text.dictionary, spelling.order)
    if strict and not is_date.all():
        cell = int(is_date.argmin())
        raise BadValue(
            pc.index(text.indices, cell).as_py(),
            f"{quoted(text.dictionary[cell])} is not a date. Mend or empty it, or name another "
            "column with --time.",
        )
    places = text.indices.fill_null(len(times)).to_numpy()
    return Times(np.append(np.where(is_date, _known(times), NO_TIME), NO_TIME)[places], orders)


def as_day(time: int) -> str:
    """A time's day, as in 2024-01-31."""
    return str(np.datetime64(time, "us").astype("M8[D]"))


def _known(times: Array) -> Array:
    """The times, with `NO_TIME` for the dates that stand in for a missing one."""
    return np.where((times >= _EARLIEST) & (times < _LATEST), times, NO_TIME)


def _of_dates(column: pa.Array) -> Array:
    """The times of one of Arrow's types for dates."""
    kind = pa.timestamp("us", getattr(column.type, "tz", None))
    return np.asarray(column.cast(kind, safe=False).cast(pa.int64()).fill_null(NO_TIME))


def _of_numbers(x: Array, unit: int) -> Array:
    """The times of a count of days, or of seconds or their fractions."""
    x = x.astype(np.float64)
    if unit == DAY:
        times = x * DAY - _SPREADSHEET_EPOCH
    else:
        thousands = np.searchsorted(_MOST_SECONDS * 1000.0 ** np.arange(3), np.abs(x))
        times = x * (SECOND / 1000.0 ** np.arange(4))[thousands]
    is_known = np.abs(times) < _LATEST
    return np.where(is_known, np.rint(np.where(is_known, times, 0)).astype(np.int64), NO_TIME)


def _written(text: pa.Array, order: str) -> tuple[Array, Array, dict[str, str]]:
    """Read dates as people write them: their times, which cells are dates, and `Times.orders`.

    `order` is used only where a cell does not show its own.
    """
    plain = pc.replace_substring_regex(pc.utf8_lower(text), r"[\s\pZ]+", " ")
    plain = pc.replace_substring_regex(plain, _COMPACT, r"\1-\2-\3 \4:\5:\6")
    found = pc.extract_regex(pc.utf8_rtrim(plain, " :"), _WRITTEN)
    parts = {
        field.name: part.fill_null("")
        for field, part in zip(found.type, found.flatten(), strict=True)
    }

    def has(name: str, pattern: str) -> Array:
        """Whether a part of each cell matches a pattern."""
        return np.asarray(pc.match_substring_regex(parts[name], pattern))

    first, middle, last = (_number(parts[name]) for name in ("first", "middle", "last"))
    is_iso = has("first", r"\d{4}")
    is_month = has("last", "^$")  # such as 2024-01 or Jan 2024
    is_open = has("first", r"\d") & has("middle", r"\d") & ~is_iso & ~is_month
    shown = {
        DAY_FIRST: is_open & (first > 12),
        MONTH_FIRST: is_open & (middle > 12),
        # Those who write dots put the day first.
        EITHER: is_open
        & (np.maximum(first, middle) <= 12)
        & (first != middle)
        & ~has("mark", r"\."),
    }
    is_day_first = np.where(shown[EITHER], order == DAY_FIRST, has("first", r"\d") & (middle <= 12))
    year = np.select([is_iso, is_month], [first, middle], last)
    month = np.where(is_iso | (is_day_first & ~is_month), middle, first)
    day = np.select([is_month, is_iso, is_day_first], [1, last, first], middle)
    has_year = np.where(is_month, year >= 1000, is_iso | has("last", r"^(\d\d|\d{4})$"))
    year = year + np.select([is_iso | (year >= 100), year < _CENTURY_PIVOT], [0, 2000], 1900)

    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    dates = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    hour = _number(parts["hour"])
    is_date = has_year & (month >= 1) & (month <= 12) & (dates.astype("M8[M]") == months)
    is_date &= (hour <= 24) & ~(is_month & has("mark", r"[.,]"))  # 2024.5 is a number
    hour = np.where(has("half", "."), hour % 12 + 12 * has("half", "p"), hour)
    ahead = 60 * _number(parts["hours"]) + _number(parts["minutes"])
    minutes = 60 * hour + _number(parts["minute"]) - np.where(has("sign", "-"), -ahead, ahead)
    fraction = _number(pc.utf8_slice_codeunits(pc.utf8_rpad(parts["fraction"], 6, "0"), 0, 6))
    times = dates.astype(np.int64) * DAY + (60 * minutes + _number(parts["whole"])) * SECOND
    cells = {word: text.filter(mask & is_date) for word, mask in shown.items()}
    return times + fraction, is_date, {word: quoted(its[0]) for word, its in cells.items() if its}


def _number(part: pa.Array) -> Array:
    """Digits as int64, the name of a month as its number, and anything else as 0."""
    digits = pc.if_else(pc.ascii_is_decimal(part), part, "0").cast(pa.int64())
    month = pc.index_in(pc.utf8_slice_codeunits(part, 0, 3), _MONTHS).fill_null(-1)
    return np.asarray(digits.to_numpy() + month.to_numpy() + 1)
