"""Decide from a sample what each column of a log is: the entity, the clock, a number or a code."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names, parsed, tags
from swarmcluster.flows.columns.duration import Duration
from swarmcluster.flows.columns.encoder import Encoder
from swarmcluster.flows.columns.inference import by_sample
from swarmcluster.flows.columns.inference.classes import class_words
from swarmcluster.flows.columns.inference.guesses import guess_columns
from swarmcluster.flows.columns.kinds import encoder_class
from swarmcluster.flows.columns.quantity import Quantity
from swarmcluster.flows.job import Job
from swarmcluster.flows.sources.events import times
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.exclusion import is_excluded
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.numbers import BadValue, are_numbers
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.layout import Layout, find_column
from swarmcluster.storage.wording import listed

SPEND, MINUTES = "spend", "minutes"
NUMBER, CODE, CATEGORY = "number", "code", "category"
QUANTITY, DURATION, TAGS = "quantity", "duration", "tags"
# The role of each kind of column that a log may have.
_ROLES = {NUMBER: NUMBER, QUANTITY: NUMBER, DURATION: NUMBER, CATEGORY: CATEGORY, TAGS: CATEGORY}

Sample = dict[str, pa.Array]


@dataclass(frozen=True)
class Roles:
    """What a log's columns are, as JSON."""

    per: str
    clock: str | None
    # `NUMBER`, `CODE` or `CATEGORY`, by column. Only a category's spellings may differ in case.
    kinds: dict[str, str]
    # The numbers that are made of two columns: `SPEND` is a product, and `MINUTES` a difference.
    derived: dict[str, list[str]] = field(default_factory=dict)
    amount: str | None = None  # the number whose total stands for the entity's worth
    passive: list[str] = field(default_factory=list)  # the columns that are only described
    words: dict[str, list[str]] = field(default_factory=dict)  # as a `Layout` has them
    # For the quantities and durations among the numbers, their kind and their encoder's fields.
    units: dict[str, dict[str, Any]] = field(default_factory=dict)
    separators: dict[str, str] = field(default_factory=dict)  # of the categories that are tags
    gaps: dict[str, list[float]] = field(default_factory=dict)  # the codes for a missing number

    def encoder(self, name: str) -> Encoder | None:
        """What reads a number that is written with units; None for any other column."""
        fields = dict(self.units.get(name, {}))
        return encoder_class(fields.pop("kind"))(**fields) if fields else None

    @property
    def numbers(self) -> list[str]:
        """The names of the numbers, read or derived."""
        return [*self.derived, *(name for name, kind in self.kinds.items() if kind == NUMBER)]

    @property
    def codes(self) -> list[str]:
        """The names of the codes and the categories."""
        return [name for name, kind in self.kinds.items() if kind != NUMBER]

    @property
    def columns(self) -> list[str]:
        """All columns that are read."""
        made_of = [name for pair in self.derived.values() for name in pair]
        return list(dict.fromkeys([self.per, *filter(None, [self.clock]), *self.kinds, *made_of]))

    def within(self, present: Collection[str]) -> "Roles":
        """The roles without the numbers, codes and categories that are not `present`."""
        kinds = {name: kind for name, kind in self.kinds.items() if name in present}
        derived = {name: its for name, its in self.derived.items() if {*its} <= {*present}}
        amount = self.amount if self.amount in kinds | derived else None
        return replace(self, kinds=kinds, derived=derived, amount=amount)


def find_roles(job: Job, sample: Sample, schema: FileSchema) -> Roles:
    """Give a log's columns their roles. They are in the order of their names, not of the file."""
    assert job.per is not None
    per = _named(job.per, "--per", job, sample, schema)
    others = {name: sample[name] for name in sorted(sample) if name != per}
    given = {column: job.kinds[name] for name, column in match_names(job.kinds, others).items()}
    dates = date_columns({name: one for name, one in others.items() if name not in given})
    if job.time is None:
        clock = _evident_clock(dates, sample, schema)
    else:
        clock = _named(clock_and_order(job.time)[0], "--time", job, sample, schema)
    if clock is None and job.window:
        raise schema.error(
            "--window needs a clock, and no column holds dates. Name it with --time."
        )

    given |= dict.fromkeys(match_names(filter(None, [job.truth]), others).values(), CATEGORY)
    kinds, passive, units, separators = {}, [], {}, {}
    decimal = job.decimal or schema.decimal
    recognised = guess_columns(Layout(), others, FileSchema(schema.name, len(sample[per])))
    for name, column in others.items():
        if name == clock or name in dates:
            continue
        guess = by_sample.guess_kind(name, column, len(column))
        if given.get(name, NUMBER) not in _ROLES:
            raise InputError(
                f"In a log, the kind of {name!r} can be {listed(_ROLES, len(_ROLES))}."
            )
        written = _written(name, column, recognised[name], given.get(name), schema)
        if kind := _ROLES.get(written or "") or _kind(name, column, guess, schema):
            kinds[name] = kind
        if written == QUANTITY:
            units[name] = {"kind": written, **asdict(Quantity.of_sample(name, column, decimal))}
        elif written == DURATION:
            units[name] = {"kind": written, **asdict(Duration.of_sample(name, column, decimal))}
        elif written == TAGS:
            separators[name] = tags.separator_of(column)
        is_aside = guess.reason == by_sample.LABEL or name in schema.partition_keys
        if name not in given and (is_aside or schema.reasons.get(name)):
            passive.append(name)
    words = class_words(sample, [name for name, kind in kinds.items() if kind == CATEGORY])
    roles = Roles(per, clock, kinds, passive=passive, words=words)
    return _with_amounts(replace(roles, units=units, separators=separators), dates, job)


def clock_and_order(time: str) -> tuple[str, str | None]:
    """Split the value of `--time`, such as "date" or "date:dmy", into the column and the order."""
    name, _, order = time.rpartition(":")
    return (name, order) if order in (times.DAY_FIRST, times.MONTH_FIRST) else (time, None)


def date_columns(sample: Sample) -> list[str]:
    """The columns that hold dates: by their type, their text, or as numbers by their name."""
    return [
        name
        for name, column in sample.items()
        if (times.are_dates(column) and not names.is_id(name))
        or by_sample.guess_kind(name, column, len(column))[:2] == (NUMBER, by_sample.DATE)
    ]


def _named(name: str, flag: str, job: Job, sample: Sample, schema: FileSchema) -> str:
    """The column that an option names, which must not be excluded."""
    if name not in sample and is_excluded(name, job.exclude):
        raise InputError(f"{name!r} is named by --exclude, so it cannot be in {flag} too.")
    return find_column(name, sample, flag, schema.name)


def _evident_clock(dates: list[str], sample: Sample, schema: FileSchema) -> str | None:
    """The column that says when an event happened. Refuses a log in which several may."""
    possible = [name for name in dates if not names.is_of_the_entity(name)]
    likely = [name for name in possible if not names.is_afterwards(name)] or possible
    if len(likely) <= 1:
        return next(iter(likely), None)
    with suppress(BadValue, ValueError):  # a cell is no date, or only some files have a column
        table = np.stack([_times(sample[name]) for name in likely])
        whole = table[:, (table != times.NO_TIME).all(axis=0)]
        if whole.size and np.ptp(whole, axis=0).max() < times.DAY:  # one clock, written twice
            return likely[int(np.argmax([len(np.unique(one)) for one in table]))]
    raise schema.error(
        f"it has several columns of dates: {listed(map(repr, likely))}. "
        "Name the one that says when an event happened with --time."
    )


def _times(sample: pa.Array) -> Array:
    """Read a sample as times."""
    return times.read_times(sample, times.Spelling(unit=times.unit_of(sample))).values


def _written(
    name: str, column: pa.Array, guess: by_sample.Guess, given: str | None, schema: FileSchema
) -> str | None:
    """The kind that is `given`, or else the one that cells with units or tags show."""
    found = guess.kind if guess.kind in (QUANTITY, DURATION, TAGS) else None
    is_paid = names.money_rank(name) is not None or names.is_price(name)
    if is_paid and guess.kind == CATEGORY and len(cells := parsed.cells_with_digits(column)):
        prices = Quantity.of_sample(name, cells, None)  # are amounts even if there are only two
        if prices.currency and parsed.are_nearly_all(np.isfinite(prices.transform(cells))):
            found = QUANTITY
    if given:
        return found if given == NUMBER and found in (QUANTITY, DURATION) else given
    is_label = name in (*schema.categories, *schema.partition_keys) or names.is_code(name)
    return None if is_label and found == QUANTITY and not is_paid else found


def _kind(name: str, column: pa.Array, guess: by_sample.Guess, schema: FileSchema) -> str | None:
    """Whether a column is a number, a code or a category; None if it has no figures."""
    if pa.types.is_duration(column.type):
        return NUMBER
    if pa.types.is_nested(column.type) or pa.types.is_temporal(column.type):
        return None
    if guess.kind is None or guess.width > 1 or guess.reason == by_sample.EMPTY:
        return None
    if names.is_order(name) or guess.reason in (by_sample.ID, by_sample.INDEX, by_sample.CODE):
        return NUMBER if guess.kind == NUMBER and names.money_rank(name) is not None else CODE
    may_be_code = guess.kind == CATEGORY and names.is_code(name) and values.is_text(column.type)
    if may_be_code and 2 * len(column.filter(are_numbers(column))) > len(column):
        return CODE  # of which a few have letters
    if guess.kind != NUMBER or guess.reason or name in (*schema.categories, *schema.partition_keys):
        return CATEGORY
    if names.is_code(name) or names.is_period_or_code(name):
        text = values.as_text(column)
        if by_sample.is_whole(values.to_numbers(text.filter(are_numbers(text, ".")), ".", ".")):
            return CODE
    return NUMBER


def _with_amounts(roles: Roles, dates: list[str], job: Job) -> Roles:
    """Add the derived numbers, and choose the amount: what was paid, or else how much was used."""
    weights = match_names(filter(None, [job.weight]), roles.kinds).values()
    numbers = [name for name in roles.numbers if name not in (*weights, *roles.passive)]
    ranks = {name: rank for name in numbers if (rank := names.money_rank(name)) is not None}
    paid = sorted(ranks, key=lambda name: (ranks[name], len(name)))
    prices = sorted(filter(names.is_price, numbers), key=lambda name: "cost" in name.lower())
    quantities = sorted(filter(names.is_number_bought, numbers), key=len)
    ends = list(filter(names.is_end, dates))
    derived = {}
    if prices and quantities and not paid and SPEND not in roles.kinds:
        derived[SPEND] = [quantities[0], prices[0]]
        paid = [SPEND]
    if names.is_start(roles.clock or "") and len(ends) == 1 and MINUTES not in roles.kinds:
        derived[MINUTES] = [str(roles.clock), ends[0]]
    used = [name for name in [*numbers, *derived] if names.adds_up(name)]
    amount = next(iter(paid or prices or quantities or used), None)
    return replace(roles, derived=derived, amount=amount)
