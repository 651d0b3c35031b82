"""Read the columns that divide a run's rows into groups, units and pairs, as text."""

import re
import shlex
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.flows.columns.category import level_key
from swarmcluster.flows.columns.orders import SCALES, scale_of
from swarmcluster.flows.job import suggestion
from swarmcluster.flows.sources.events import times
from swarmcluster.flows.sources.events.roles import clock_and_order, date_columns
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.exclusion import is_excluded
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.numbers import without_missing
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.table.layout import find_column
from swarmcluster.storage.table.stored import Table

GAP = ""
FEW_PERIODS = 24
"""Without a given period, it is the shortest of which at most so many have rows."""
# How each is written, which sorts by time.
PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "quarter": "%Y-Q%q", "year": "%Y"}
_CONTROL = re.compile(
    r"ref(erence)?|control|ctrl|baseline|before|pre|placebo|healthy|wt|un(stim|treat)\w*", re.I
)
_SAMPLED = 2000  # cells, by which a column is judged
_FIRST_LIKELY_DAY = -20 * 365  # 1950. Years and weeks, read as a spreadsheet's days, lie before it.


@dataclass(frozen=True)
class Key:
    """A column whose values name the rows' groups, units or pairs. It may stand for the file."""

    name: str
    is_file: bool = False
    period: str | None = None  # one of `PERIODS`, if the column holds dates
    spelling: times.Spelling = times.Spelling()  # noqa: RUF009

    def read(self, table: Table, block: int, held: pa.Table) -> pd.Categorical:
        """One block's values, with `GAP` for a missing one. `held` has the block's columns."""
        if self.is_file:
            start = table.starts[block]
            files, sizes = table.sources_between(start, start + table.sizes[block])
            return _categorical(
                [table.sources[i] for i in files], np.arange(len(files)).repeat(sizes)
            )
        column = values.plain(held[self.name])
        if self.period:
            codes, days = pd.factorize(_days(column, self.spelling, table.layout.decimal)[0])
            return _categorical(_periods(days, self.period), codes)
        coded = values.as_text(values.as_ids(column)).fill_null(GAP).dictionary_encode()
        known, text = values.to_classes(
            coded.dictionary, None, table.layout.words.get(self.name, ())
        )
        names = np.full(len(coded.dictionary), GAP, object)
        names[known] = text.to_numpy(zero_copy_only=False)
        return _categorical(names, coded.indices.to_numpy())

    def in_order(self, table: Table, found: list[str]) -> list[str]:
        """Some of its values in their natural order: by time, by size, or on their scale."""
        if self.period:
            return sorted(found)
        declared = table.sources if self.is_file else table.layout.orders.get(self.name, [])
        if set(found) <= set(declared):
            return sorted(found, key={name: i for i, name in enumerate(declared)}.__getitem__)
        if np.isfinite(numbers := pd.to_numeric(pd.Series(found), errors="coerce")).all():
            return [found[i] for i in np.argsort(numbers.to_numpy(), kind="stable")]
        if scale := scale_of({level_key(one) for one in found}):
            return sorted(found, key=lambda one: SCALES[scale](level_key(one)))
        return sorted(found, key=_place)


def _place(value: str) -> tuple[bool, str]:
    """A key for sorting that puts a control first, and "day 2" before "day 10"."""
    return not _CONTROL.fullmatch(value), re.sub(r"\d+", lambda n: n[0].zfill(20), value.lower())


def file_key(table: Table) -> Key:
    """The key for each row's file. It is called `source`, unless a column has that name."""
    return Key("source_file" if "source" in table.schema.names else "source", is_file=True)


def stored_column(table: Table, name: str, flag: str, more: tuple[str, ...] = ()) -> str:
    """The table's column, or the one of `more`, that an option names. Raises InputError if none."""
    known = [*table.schema.names, *more]
    if not match_names([name], known) and is_excluded(name, table.excluded):
        raise InputError(f"{name!r} was in --exclude, so the run does not hold it.")
    return find_column(name, known, flag, "The run")


def plain_key(table: Table, name: str, flag: str) -> Key:
    """The key that an option names, whose values are taken as they are written."""
    file = file_key(table)
    if (name := stored_column(table, name, flag, (file.name,))) == file.name:
        return file
    kind = table.schema.field(name).type
    if pa.types.is_nested(kind) or isinstance(kind, pa.FixedShapeTensorType):
        raise InputError(f"{name!r} holds lists, and {flag} needs one value for each row.")
    return Key(name)


def group_key(table: Table, by: str, period: str | None) -> Key:
    """The key of the groups. That of a date has a period, which takes a pass over the column."""
    if period is not None and period not in PERIODS:
        raise InputError(f"There is no period {period!r}. {suggestion(str(period), PERIODS)}")
    name, order = (by, None) if by in table.schema.names else clock_and_order(by)
    key = plain_key(table, name, "compare")
    sample = pa.nulls(0) if key.is_file else _sample(table, key.name)
    if not _are_dates(key.name, sample, is_asked=bool(period or order)):
        if period or order:
            raise InputError(f"{key.name!r} does not hold dates, so it has no periods.")
        return key
    spelling = times.Spelling(order or times.MONTH_FIRST, times.unit_of(sample))
    seen = _survey(table, key.name, spelling)
    found = _order(key.name, seen.orders, order)
    if found != spelling.order and times.EITHER in seen.orders and not period:
        seen = _survey(table, key.name, spelling._replace(order=found))
    fitting = (one for one in PERIODS if len({*_periods(seen.days, one)} - {GAP}) <= FEW_PERIODS)
    return Key(key.name, False, period or next(fitting, "year"), spelling._replace(order=found))


def holds_dates(table: Table, name: str) -> bool:
    """Whether a stored column is of dates, to judge by a sample."""
    return _are_dates(name, _sample(table, name), is_asked=False)


def _sample(table: Table, name: str) -> pa.Array:
    """Some cells with a value, from the first block that has any."""
    for block in range(len(table.sizes)):
        column = values.plain(table.read(block, [name])[name])
        column = without_missing(column) if values.is_text(column.type) else column
        column = column.filter(pc.invert(pc.is_null(column, nan_is_null=True)))
        if len(column):
            break
    return column[:: len(column) // _SAMPLED + 1]


def _are_dates(name: str, sample: pa.Array, *, is_asked: bool) -> bool:
    """Whether a sample is of dates. Numbers need a date's name for that, unless `is_asked`."""
    if not len(sample) or not (is_asked or date_columns({name: sample})):
        return False
    days = _days(sample, times.Spelling(unit=times.unit_of(sample)), None)[0]
    return times.are_dates(sample) or bool(np.mean(days > _FIRST_LIKELY_DAY) > 0.5)


class _Seen(NamedTuple):
    """The distinct days of some blocks, and what their cells show of the order of day and month."""

    days: Array
    orders: dict[str, str]

    def merged(self, other: "_Seen") -> "_Seen":
        """What both have seen."""
        return _Seen(np.union1d(self.days, other.days), other.orders | self.orders)


def _survey(table: Table, name: str, spelling: times.Spelling) -> _Seen:
    """Read a whole column of dates."""
    blocks = [partial(table.read, block, [name]) for block in range(len(table.sizes))]
    rows = Rows.without_features(table.sizes, dates=blocks)
    given = spelling, table.layout.decimal
    return reduce_blocks("reading dates", rows, _seen, *given, combine=_Seen.merged)


def _seen(block: Block, spelling: times.Spelling, decimal: str | None) -> _Seen:
    """What one block of dates shows."""
    days, orders = _days(values.plain(block.columns["dates"][0]), spelling, decimal)
    return _Seen(np.unique(days), orders)


def _order(name: str, orders: dict[str, str], given: str | None) -> str:
    """The order of day and month that dates show. Refuses both, neither, or not the `given` one."""
    shown = sorted(orders.keys() - {times.EITHER})
    if len(shown) > 1:
        raise InputError(
            f"{name!r} has dates with the day first, such as {orders[times.DAY_FIRST]}, and with "
            f"the month first, such as {orders[times.MONTH_FIRST]}. Write them all one way."
        )
    if given and shown and shown != [given]:
        raise InputError(f"{name!r} is not {given}: it has dates such as {orders[shown[0]]}.")
    if orders and not (shown or given):
        raise InputError(
            f"The dates in {name!r}, such as {orders[times.EITHER]}, may have the day or the month "
            f"first. Say which, by comparing {shlex.quote(name)}:dmy or {shlex.quote(name)}:mdy."
        )
    return shown[0] if shown else given or times.MONTH_FIRST


def _days(
    column: pa.Array, spelling: times.Spelling, decimal: str | None
) -> tuple[Array, dict[str, str]]:
    """Each cell's day since 1970, or `NO_TIME` if it is no date; and `Times.orders`."""
    read = times.read_times(column, spelling, decimal, strict=False)
    return np.where(
        read.values == times.NO_TIME, times.NO_TIME, read.values // times.DAY
    ), read.orders


def _periods(days: Array, period: str) -> list[str]:
    """The name of each day's period, as in "2024-Q1"; `GAP` for `NO_TIME`."""
    dates = pd.DatetimeIndex(days.astype("M8[D]").astype("M8[s]"))
    # Only pandas' periods know quarters, and only its dates know the weeks of ISO 8601.
    named = dates.to_period("Q") if period == "quarter" else dates
    return list(named.strftime(PERIODS[period]).fillna(GAP))


def _categorical(names: "list[str] | Array", codes: Array) -> pd.Categorical:
    """The values `names[codes]`, where names may repeat."""
    places, distinct = pd.factorize(np.asarray(names, object))
    return pd.Categorical.from_codes(places[codes], pd.Index(distinct, dtype=object))
