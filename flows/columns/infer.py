"""What a column is, judged by its name and a sample of its values."""

import re
import unicodedata
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage.readers import numbers, values
from swarmcluster.storage.store.arrays import Array

ID, INDEX, CODE, DATE = "an ID", "a saved row index", "a code", "a date"
LABEL, TEXT, EMPTY, OTHER = "a class label", "text", "empty", "not numbers"

# Names are matched as lower-case words with single spaces between them.
_INDEX_NAME = re.compile(
    r"unnamed( 0)+( \d+)?|index( level \d+)?|level 0|idx|row ?(num|number|no)?"
)
_ID_NAME = re.compile(r"(.* )?(id|uuid|guid|identifier)|id .*|(row|user|cust|customer|item|doc)id")
_SERIAL_NAME = re.compile(
    r"(.* )?(no|nr|num|number|key|code|index|serial|ref|sku)|.*(id|번호|番号)"
)
_CODE_NAME = re.compile(
    r"(.* )?(zip|(zip|post|postal|bar) ?code|plz|phone( no| number)?|ssn|isbn|ean)"
)
_LABEL_NAME = re.compile(r"(true )?(labels?|class|target|cluster|truth)")
_DATE_NAME = re.compile(r"(?!.* (to|since|from|until|by|per) )(.* )?(date|datetime|timestamp)")
# "Price per day" and "time on site" are amounts, though their values may look like days.
_AMOUNT_NAME = re.compile(
    r".* (to|since|from|until|by|per|a|each|on|at|in) .*|(.* )?(price|cost|amount|sales|revenue"
    r"|income|salary|spend|spent|total|sum|mean|avg|average|count|steps|views|visits)( .*)?"
)
# These may also name amounts, so their values must be in one of the `_DATE_RANGES`.
_DATE_WORDS = {"date", "datetime", "timestamp", "time", "ts", "day", "dob", "at", "on", "datum"} | {
    *("created", "updated", "modified", "joined", "born", "birthday", "since")
}
_WRITTEN_DATE = re.compile(
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[ -]\w{3,9}[ -]\d{2,4})"
)
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{6})?$"
# The years 1955 to 2060 as a spreadsheet's days; 1990 to 2065 as Unix seconds and their fractions.
_DATE_RANGES = [(20_000, 58_500), *((6.3e8 * 1000**i, 3e9 * 1000**i) for i in range(4))]
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00\u200b\ufeff]")  # colour codes, padding and marks
_PADDED_OR_LONG = r"^(0\d+|\d{16,})$"  # float64 holds 15 digits

# Whole numbers that were measured repeat by chance. If this many repeats were due and there is none
# (odds of e⁻¹⁰), they are IDs.
_EXPECTED_REPEATS = 10
_FEW_VALUES = 64  # if none of so many is a number, the column is not one of numbers
_FEWEST_COUNTED = 5  # rows that must count up by one before that says anything
_HIGHEST_IN_ORDER = 120  # a table with a row for each age, or mark, counts up too, but no further
MOST_DEFAULT_LEVELS = 50
"""Text with more different values than this is no category unless the user names it."""
_ROWS_A_LEVEL = 3  # on average; fewer are names or remarks that happen to repeat


class Kind(NamedTuple):
    """How a column would be clustered if it were asked for, and why by default it is not."""

    use: Literal["number", "vector", "sparse", "category"] | None
    reason: str | None = None
    width: int = 1
    distinct: bool = False


def name_words(name: str) -> str:
    """A column's name as lower-case words with single spaces between them."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def level_key(level: str) -> str:
    """What the spellings of one category have in common.

    They may differ in case, spacing, Unicode's forms, a final full stop and what does not show.
    """
    shown = _UNSEEN.sub("", unicodedata.normalize("NFKC", level))
    return " ".join(shown.casefold().split()).removesuffix(".")


def kind_of(name: str, sample: pa.Array) -> Kind:
    """Judge one column."""
    words = name_words(name)
    if values.is_text(sample.type):
        return _text_kind(words, sample)
    if not len(sample := sample.drop_null()):
        return Kind("number", EMPTY)
    if values.is_list(sample.type):
        return _list_kind(sample)
    if values.is_numeric(sample.type):
        return _number_kind(words, values.to_numbers(sample, ".", "."))
    if pa.types.is_temporal(sample.type):
        return Kind(None, DATE)
    return Kind(None, ID if _ID_NAME.fullmatch(words) else OTHER, distinct=_is_distinct(sample))


def _text_kind(words: str, sample: pa.Array) -> Kind:
    if not len(text := numbers.without_missing(sample).drop_null()):
        return Kind("number", EMPTY)
    if not any(map(numbers.is_number, text[:: len(text) // _FEW_VALUES + 1].to_pylist())):
        return _words_kind(words, text)
    try:
        parsed = values.to_numbers(text, ".", ".")
    except numbers.BadValue:
        readable = text.filter(numbers.are_numbers(text))
        if 2 * len(readable) < len(text):
            return _words_kind(words, text)
        # The rest are stray words, which reading will refuse. Only the digits matter here.
        parsed = pc.replace_substring_regex(readable, r"^.*\D.*$", "0.5").cast(pa.float64())
        parsed = parsed.to_numpy()
    kind = _number_kind(words, parsed)
    if len(parsed) < len(text) and _ID_NAME.fullmatch(words) and kind.reason:
        return Kind("category", ID, distinct=_is_distinct(text))
    if kind.reason is None and _is_whole(parsed):
        # One 007 may be a slip, but a tenth of all five-digit codes start with 0.
        coded = pc.sum(pc.match_substring_regex(text, _PADDED_OR_LONG)).as_py()
        lengths = pc.min_max(pc.binary_length(text)).as_py()
        if coded and (lengths["min"] == lengths["max"] or 20 * coded > len(text)):
            return Kind("number", CODE)
    return kind._replace(distinct=_is_distinct(text)) if kind.reason in (ID, INDEX) else kind


def _words_kind(words: str, text: pa.Array) -> Kind:
    if values.mostly_bracketed(text):
        return _list_kind(values.to_lists(text[:100]))
    first = text[:_FEW_VALUES].to_pylist()
    dated = 2 * sum(bool(_WRITTEN_DATE.match(cell)) for cell in first) > len(first)
    if dated and not _ID_NAME.fullmatch(words):
        return Kind(None, DATE)
    distinct = _is_distinct(text)
    if _ID_NAME.fullmatch(words) or (distinct and _INDEX_NAME.fullmatch(words)):
        return Kind("category", ID, distinct=distinct)
    n_levels = len(set(map(level_key, pc.unique(text).to_pylist())))
    if n_levels > min(MOST_DEFAULT_LEVELS, len(text) / _ROWS_A_LEVEL):
        return Kind("category", TEXT, distinct=distinct)
    return Kind("category", LABEL if _LABEL_NAME.fullmatch(words) else None)


def _list_kind(lists: pa.Array) -> Kind:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if not len(lengths := lengths[lengths > 0]):
        return Kind(None, EMPTY)
    width, members = int(np.bincount(lengths).argmax()), values.plain(lists.flatten())
    numeric = values.is_numeric(members.type) or (
        values.is_text(members.type) and pc.mean(numbers.are_numbers(members[:1000])).as_py() > 0.5
    )
    # A few of another length are faults, which reading will refuse; many mean lists of tags.
    is_vector = numeric and np.mean(lengths == width) > 0.9
    return Kind("vector", None, width) if is_vector else Kind(None, "a list")


def _number_kind(words: str, sample: Array) -> Kind:
    if not len(sample := sample[~np.isnan(sample)]):
        return Kind("number", EMPTY)
    low, high = float(sample.min()), float(sample.max())
    named_as_date = _DATE_WORDS & {*words.split()[:1], *words.split()[-1:]}
    ranges = _DATE_RANGES[bool(_AMOUNT_NAME.fullmatch(words)) :]
    in_range = any(start <= low and high <= end for start, end in ranges)
    if (named_as_date and in_range) or _DATE_NAME.fullmatch(words):
        return Kind("number", DATE)
    if not _is_whole(sample):
        return Kind("number")
    n, distinct = len(sample), len(np.unique(sample)) == len(sample)
    counts_up = n >= _FEWEST_COUNTED and bool((np.diff(sample) == 1).all())
    too_distinct = distinct and n * n / 2 > _EXPECTED_REPEATS * (high - low + 1)
    never_repeats = (counts_up or too_distinct) and (low in (0, 1) or high > _HIGHEST_IN_ORDER)
    reason: str | None
    if _INDEX_NAME.fullmatch(words) and (distinct or low == 0 or words.startswith("unnamed")):
        reason = INDEX
    elif _ID_NAME.fullmatch(words):
        reason = ID
    elif _CODE_NAME.fullmatch(words):
        reason = CODE
    elif _LABEL_NAME.fullmatch(words):
        reason = LABEL
    elif low > 19e6 and all(re.match(_COMPACT_DATE, f"{value:.0f}") for value in sample):
        reason = DATE
    elif counts_up and low in (0, 1) and not _SERIAL_NAME.fullmatch(words):
        reason = INDEX
    elif never_repeats or (distinct and (counts_up or n > 20) and _is_serial(words)):
        reason = ID
    else:
        reason = CODE if low >= 1e15 and sample.dtype.kind in "iu" else None
    return Kind("number", reason, distinct=distinct)


def _is_serial(words: str) -> bool:
    # "paid" and "acid" end in id too.
    is_word = re.search(r"(pa|ac|b|lip|flu|val|gr)id$", words)
    return bool(_SERIAL_NAME.fullmatch(words)) and not is_word


def is_named_as_id(name: str) -> bool:
    """Whether a name says outright that its column identifies something."""
    return kind_of(name, pa.array(["a"])).reason == ID


def _is_whole(sample: Array) -> bool:
    return bool(np.isfinite(sample).all() and (sample == np.round(sample)).all())


def _is_distinct(sample: pa.Array) -> bool:
    return len(pc.unique(values.as_text(sample))) == len(sample)
