"""How a column of classes is written, judged by a sample of the table."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage.readers import numbers, values

_CODE = re.compile(r"[A-Z]{2,5}")
_JUDGED_COLUMNS, _JUDGED_VALUES = 200, 64


def class_separator(sample: pa.Array) -> str | None:
    """The separator of several classes in one cell, if most of its parts also occur alone."""
    if not values.is_text(sample.type):
        return None
    if values.mostly_bracketed(sample):
        return "["
    classes = set(pc.unique(values.to_classes(sample)[1]).to_pylist())
    for mark in "|;,":
        members = {part.strip() for name in classes if mark in name for part in name.split(mark)}
        if members and 2 * len(members & classes) > len(members):
            return mark
    return None


def class_words(sample: dict[str, pa.Array], names: Sequence[str]) -> dict[str, list[str]]:
    """For each of some columns, which words such as NA are classes there.

    A word is a gap if the table writes gaps among its numbers so, unless it stands among codes
    like itself, as NA does beside EU and APAC.
    """
    texts = [sample[name] for name in sorted(sample) if values.is_text(sample[name].type) and names]
    gaps = {word for column in texts[:_JUDGED_COLUMNS] for word in _gaps_among_numbers(column)}
    words = {}
    for name in names:
        own = sample.get(name, pa.nulls(0))
        is_gap = gaps - _among_codes(own) | _gaps_among_numbers(own)
        words[name] = [word for word in values.DOUBTFUL if word not in is_gap]
    return words


def _words_and_others(column: pa.Array) -> tuple[set[str], list[str]]:
    """The words such as NA that a column holds, as it spells them, and some of its other values."""
    if not values.is_text(column.type):
        return set(), []
    distinct = pc.utf8_trim_whitespace(pc.unique(column))
    words = distinct.filter(pc.is_in(pc.ascii_lower(distinct), pa.array(values.DOUBTFUL)))
    if not len(words):
        return set(), []
    others = numbers.without_missing(distinct).drop_null().sort()
    return set(words.to_pylist()), others[:: len(others) // _JUDGED_VALUES + 1].to_pylist()


def _gaps_among_numbers(column: pa.Array) -> set[str]:
    """The words such as NA in a column whose other values are numbers, in lower case."""
    words, others = _words_and_others(column)
    return {word.lower() for word in words} if all(map(numbers.is_number, others)) else set()


def _among_codes(column: pa.Array) -> set[str]:
    """The word "na" if a column has NA among codes like it, such as EU; otherwise nothing."""
    words, others = _words_and_others(column)
    is_coded = "NA" in words and len(others) > 1 and all(map(_CODE.fullmatch, others))
    return {"na"} if is_coded and 2 in map(len, others) else set()
