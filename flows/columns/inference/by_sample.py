"""Guess a column's kind from its name and a sample, in any order. This decides how it is stored."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.category import level_key
from swarmcluster.storage.readers import numbers, values
from swarmcluster.storage.store.arrays import Array

# Why a column is not clustered by default.
ID, INDEX, CODE, DATE = "an ID", "a saved row index", "a code", "a date"
LABEL, TEXT, EMPTY, OTHER = "a class label", "text", "empty", "not numbers"

_LETTERS = r"A-Za-z\x{c0}-\x{10ffff}"  # \pL would take 50 times as long to compile, on every call
_WRITTEN_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    rf"|\d\d?[ -][{_LETTERS}\d]{{3,9}}[ -]\d{{2,4}}|\d\d?/[{_LETTERS}]{{3}}/\d{{2,4}}"
    rf"|[{_LETTERS}]{{3,9}}\.? \d\d?, \d{{4}})"
)
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{6})?$"
_SPREADSHEET_DAYS = 20_000, 58_500  # the years 1955 to 2060
# The years 1990 to 2065, in seconds and in their thousandths down to nanoseconds.
_UNIX_TIMES = [(6.3e8 * 1000**i, 3e9 * 1000**i) for i in range(4)]
_PADDED_OR_LONG = r"^(0\d+|\d{16,})$"  # float64 holds 15 digits

# Whole numbers that were measured repeat by chance. If this many repeats were due and there is none
# (odds of e⁻¹⁰), they are IDs.
_EXPECTED_REPEATS = 10
_LONGEST_NUMBERS = 100  # characters, on average
_LETTERED = r"^([A-Za-z]{1,4}[-_/]?\d+[A-Za-z]*|\d{5,}[A-Za-z]{1,2})$"  # as C537893 and 85123A are
_SHORTEST_CODE = 4
_NEVER_EVEN = 4000  # so many measurements are not both distinct and evenly spread
_MEMBER = r"(?i)^([-+]?[\d.]+(e[-+]?\d+)?|nan|-?inf|true|false)$"  # of a printed vector
_FEWEST_COUNTED = 5  # rows that must count up by one before that says anything
_HIGHEST_IN_ORDER = 120  # a table with a row for each age, or mark, counts up too, but no further
MOST_DEFAULT_LEVELS = 50
"""Text with more different values than this is no category unless the user names it."""
_ROWS_A_LEVEL = 3  # on average; fewer are names or remarks that happen to repeat


class Guess(NamedTuple):
    """The kind that a column would be clustered as, and why by default it is not clustered."""

    kind: str | None  # one of `KINDS`; None if it cannot be clustered
    reason: str | None = None
    width: int = 1  # of a vector
    is_distinct: bool = False  # whether no value repeats, as in an ID
    has_words: bool = False  # whether some cells among numbers are none
    plain: "Guess | None" = None  # what it would be, if no kind had recognised it


def guess_kind(name: str, sample: pa.Array, n_rows: int) -> Guess:
    """Take a column for numbers, vectors or a category, or for something that is not clustered.

    The sample is drawn from an input of about `n_rows` rows.
    """
    if values.is_text(sample.type):
        return _guess_text(name, sample, n_rows)
    if not len(sample := sample.drop_null()):
        return Guess("number", EMPTY)
    if values.is_list(sample.type):
        return _guess_lists(sample)
    if values.is_numeric(sample.type):
        return _guess_numbers(name, values.to_numbers(sample, ".", "."), n_rows)
    if pa.types.is_temporal(sample.type):
        return Guess(None, DATE)
    return Guess(None, ID if names.is_id(name) else OTHER, is_distinct=_is_distinct(sample))


def _guess_text(name: str, sample: pa.Array, n_rows: int) -> Guess:
    """Guess the kind of a column of strings, which may spell numbers."""
    if not len(text := numbers.without_missing(sample).drop_null()):
        return Guess("number", EMPTY)
    if text.nbytes > _LONGEST_NUMBERS * len(text):
        return _guess_words(name, text)
    try:
        parsed = values.to_numbers(text, ".", ".")
    except numbers.BadValue:
        are_numbers = numbers.are_numbers(text)
        readable = text.filter(are_numbers)
        if 2 * len(readable) < len(text):
            return _guess_words(name, text)
        if _are_lettered_codes(name, readable, text.filter(pc.invert(are_numbers))):
            guess = guess_category(name, text)
            if guess.reason != TEXT:
                return guess
            return guess._replace(reason=ID if guess.is_distinct else CODE)
        # The rest are stray words, which reading will refuse. Only the digits matter here.
        parsed = pc.replace_substring_regex(readable, r"^.*\D.*$", "0.5").cast(pa.float64())
        parsed = parsed.to_numpy()
    guess = _guess_numbers(name, parsed, n_rows)._replace(has_words=len(parsed) < len(text))
    if len(parsed) < len(text) and names.is_id(name) and guess.reason:
        return Guess("category", ID, is_distinct=_is_distinct(text))
    if guess.reason is None and is_whole(parsed) and _are_padded_codes(text):
        return guess._replace(reason=CODE)
    return guess._replace(is_distinct=_is_distinct(text)) if guess.reason in (ID, INDEX) else guess


def _are_lettered_codes(name: str, readable: pa.Array, others: pa.Array) -> bool:
    """Whether numbers and the other cells among them are all codes, of which some have letters.

    The numbers must be whole. Either the name says so, or they have one length and the others are
    digits with a few letters.
    """
    if not len(others) or not pc.all(pc.ascii_is_decimal(readable)).as_py():
        return False
    if names.is_serial(name) or names.is_postal_or_phone(name):
        return True
    lengths = np.bincount(pc.binary_length(readable).to_numpy())
    is_even = lengths.argmax() >= _SHORTEST_CODE and lengths.max() > 0.9 * len(readable)
    are_lettered = pc.mean(pc.match_substring_regex(others, _LETTERED)).as_py() >= 0.5
    return bool(is_even and are_lettered) and not (names.is_quantity(name) or names.is_money(name))


def _are_padded_codes(digits: pa.Array) -> bool:
    """Whether strings of digits have too many leading zeros, or digits, to be numbers.

    One 007 may be a slip, but a tenth of all five-digit codes start with 0.
    """
    n_coded = pc.sum(pc.match_substring_regex(digits, _PADDED_OR_LONG)).as_py()
    lengths = pc.min_max(pc.binary_length(digits)).as_py()
    return bool(n_coded) and (lengths["min"] == lengths["max"] or 20 * n_coded > len(digits))


def _guess_words(name: str, text: pa.Array) -> Guess:
    """Guess the kind of strings that are no numbers: lists, dates, IDs, free text or a category."""
    if values.mostly_bracketed(text):
        return _guess_lists(values.to_lists(text))
    are_dates = pc.mean(pc.match_substring_regex(text, _WRITTEN_DATE)).as_py() > 0.5
    if are_dates and not names.is_id(name):
        return Guess(None, DATE)
    return guess_category(name, text)


def guess_category(name: str, text: pa.Array) -> Guess:
    """Take strings for a category, unless they are IDs, free text or class labels."""
    if not len(text):
        return Guess("category", EMPTY)
    is_distinct = _is_distinct(text)
    if names.is_id(name) or (is_distinct and names.is_index(name)):
        return Guess("category", ID, is_distinct=is_distinct)
    n_levels = len(set(map(level_key, pc.unique(text).to_pylist())))
    if n_levels > min(MOST_DEFAULT_LEVELS, len(text) / _ROWS_A_LEVEL):
        return Guess("category", TEXT, is_distinct=is_distinct)
    return Guess("category", LABEL if names.is_label(name) else None)


def _guess_lists(lists: pa.Array) -> Guess:
    """Take lists for vectors if they hold numbers and nearly all have one length."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if not len(lengths := lengths[lengths > 0]):
        return Guess(None, EMPTY)
    width = int(np.bincount(lengths).argmax())
    members = values.plain(lists.flatten())
    are_numbers = values.is_numeric(members.type) or (
        values.is_text(members.type)
        and pc.mean(pc.match_substring_regex(members, _MEMBER)).as_py() > 0.5
    )
    # A few of another length are faults, which reading will refuse; many mean lists of tags.
    is_vector = are_numbers and np.mean(lengths == width) > 0.9
    return Guess("vector", None, width) if is_vector else Guess(None, "a list")


def _guess_numbers(name: str, sample: Array, n_rows: int) -> Guess:
    """Guess whether numbers are to be clustered, or are dates, IDs, codes or class labels."""
    if not len(sample := sample[~np.isnan(sample)]):
        return Guess("number", EMPTY)
    if _are_dates(name, sample):
        return Guess("number", DATE)
    if not is_whole(sample):
        return Guess("number")
    is_distinct = len(np.unique(sample)) == len(sample)
    reason = _why_no_measure(name, sample, is_distinct, n_rows)
    return Guess("number", reason, is_distinct=is_distinct)


def _are_dates(name: str, sample: Array) -> bool:
    """Whether numbers are dates: by a clear name, or by a likely name and their range."""
    # "Price per day" and "time on site" may well have values that look like days.
    ranges = _UNIX_TIMES if names.is_quantity(name) else [_SPREADSHEET_DAYS, *_UNIX_TIMES]
    low, high = float(sample.min()), float(sample.max())
    in_range = any(start <= low and high <= end for start, end in ranges)
    return names.is_date(name) or (in_range and names.may_be_date(name))


def _why_no_measure(name: str, whole: Array, is_distinct: bool, n_rows: int) -> str | None:
    """What whole numbers are if they measure nothing, such as an ID; otherwise None."""
    n = len(whole)
    low, high = float(whole.min()), float(whole.max())
    if names.is_index(name) and (is_distinct or low == 0 or names.is_unnamed(name)):
        return INDEX
    if names.is_id(name):
        return ID
    if names.is_postal_or_phone(name):
        return CODE
    if names.is_label(name):
        return LABEL
    if low > 19e6 and all(re.match(_COMPACT_DATE, f"{value:.0f}") for value in whole):
        return DATE
    counts_up = is_distinct and n >= _FEWEST_COUNTED and _count_rows(whole, n_rows)
    step = (high - low) / max(n - 1, 1)
    if (
        counts_up
        and 0 <= low <= 1 + _EXPECTED_REPEATS * (step - 1)
        and not names.ends_as_serial(name)
    ):
        return INDEX
    lacks_repeats = is_distinct and n * n / 2 > _EXPECTED_REPEATS * (high - low + 1)
    if (counts_up or lacks_repeats) and (low in (0, 1) or high > _HIGHEST_IN_ORDER):
        return ID
    if is_distinct and (counts_up or n > 20) and names.is_serial(name):
        return ID
    return CODE if low >= 1e15 and whole.dtype.kind in "iu" else None


def _count_rows(distinct: Array, n_rows: int) -> bool:
    """Whether different whole numbers are consecutive, or a sample of some that are."""
    span = float(distinct.max()) - float(distinct.min()) + 1
    if span == len(distinct):
        return True
    matches_rows = len(distinct) < n_rows and n_rows / 2 <= span <= 2 * n_rows
    if not matches_rows and len(distinct) < _NEVER_EVEN:
        return False
    if matches_rows and len(distinct) ** 2 / 2 > _EXPECTED_REPEATS * span:
        return True  # even if the sample is from a few places, as a first look's is
    # By Kolmogorov's test, at odds of about 1 in 1,000.
    return bool(unevenness(distinct) < 2 * span / np.sqrt(len(distinct)))


def unevenness(x: Array) -> float:
    """How far sorted numbers lie, at most, from as many in equal steps over the same range."""
    even = np.linspace(x.min(), x.max(), len(x))
    return float(np.abs(np.sort(x) - even).max())


def is_scale_with_words(sample: pa.Array) -> bool:
    """Whether a column has few values, of which some are no numbers, such as 1, 2 and "5+"."""
    if not values.is_text(sample.type):
        return False
    levels = pc.unique(numbers.without_missing(sample).drop_null())
    has_words = not pc.all(numbers.are_numbers(levels), min_count=0).as_py()
    return has_words and len(levels) <= MOST_DEFAULT_LEVELS


def is_whole(sample: Array) -> bool:
    """Whether all values are finite whole numbers."""
    return bool(np.isfinite(sample).all() and (sample == np.round(sample)).all())


def _is_distinct(sample: pa.Array) -> bool:
    """Whether no value occurs twice."""
    return len(pc.unique(values.as_text(sample))) == len(sample)
