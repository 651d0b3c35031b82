"""Numbers as people write them: decimal commas, grouped thousands, words for a missing one."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil"}
    | {"missing", "\\n", "?", ".", "..", "...", "-", "--", "–", "—", "#n/a", "#na", "#nv"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
"""In lower case. The last are a spreadsheet's errors."""

# Python's re and Arrow's RE2 read all of these alike.
_REWRITES = (
    ("−", "-"),
    (r"^([-+(]?) ?[$€£¥₩₹] ?| ?[$€£¥₩₹%]$", r"\1"),
    (r"^\(([0-9.,' ]+)\)$", r"-\1"),
    (r"^([0-9.,' ]+)-$", r"-\1"),
    (r"^\+", ""),
    ("\u2019", "'"),
    ("^true$", "1"),
    ("^false$", "0"),
)


def _pattern(decimal: str, group: str) -> str:
    """A regular expression for a number with this decimal mark and this thousands separator."""
    indian = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}" if group == "," else "0"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|{indian}"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"^-?(?:(?:{digits})(?:e[-+]?[0-9]+)?|inf|infinity)$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_ANY_NUMBER = re.compile("|".join(_PATTERNS.values()))
_LONGEST_NUMBER = 400  # the largest float64 has 309 digits
_MISSING = pa.array(sorted(MISSING))


class BadValue(Exception):
    """The error for a value that cannot be used. The caller adds the file and the column."""

    def __init__(self, row: int, problem: str) -> None:
        """Name the value's row within its array, and say what is wrong with it."""
        self.row = row
        self.problem = problem


def is_missing(cell: str) -> bool:
    """Whether one cell says that it has no value."""
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    """Whether one cell is a number, with either decimal mark."""
    if len(cell) > _LONGEST_NUMBER:
        return False
    cell = unicodedata.normalize("NFKC", cell).strip().lower()
    if _ANY_NUMBER.match(cell):
        return True
    for pattern, replacement in _REWRITES:
        cell = re.sub(pattern, replacement, cell)
    return bool(_ANY_NUMBER.match(cell))


def without_missing(text: Any) -> Any:
    """Trimmed text, with null for each spelling of a missing value."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _MISSING), None, text)


def are_numbers(text: Any, decimal: str | None = None) -> Any:
    """For each cell, whether it is a number with this decimal mark, or else with either."""
    return _matches(_plain(text), _PATTERNS[decimal] if decimal else _ANY_NUMBER.pattern)


def decimal_shown(columns: Iterable[Any], usual: str) -> str | None:
    """The decimal mark that columns of text show, or None if they read as well with either."""
    votes = dict.fromkeys(_PATTERNS, 0.0)
    for text in columns:
        plain = _plain(without_missing(text).drop_null())
        fits = {mark: _matches(plain, form) for mark, form in _PATTERNS.items()}
        if 2 * _count(pc.or_(*fits.values())) <= len(plain):
            continue
        for mark, other in (".,", ",."):
            votes[mark] += _count(pc.and_not(fits[mark], fits[other]))
            # 987 beside 1,234 is a hint: someone who writes three decimals writes 987,000.
            has_grouped = other not in usual and _count(_matches(plain, _grouped(other)))
            if has_grouped and _count(_matches(plain, "^-?[1-9][0-9]{2}$")):
                votes[mark] += 1e-6
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def parse_numbers(text: Any, decimal: str | None, usual: str) -> Any:
    """Text as float64, with null where it is missing.

    If the `decimal` mark is neither known nor shown, 1.234 and 1,234 are read with a decimal point
    where their mark is among the `usual` ones, and are refused otherwise.
    """
    if decimal == "." or (decimal is None and ("." in usual or not _has_point(text))):
        if (numbers := _cast(text)) is not None:
            return numbers
        if (numbers := _cast(without_missing(text))) is not None:
            return numbers
    given = without_missing(text)
    ungrouped = decimal == "," and not _has_point(given)
    if ungrouped and (numbers := _cast(pc.replace_substring(given, ",", "."))) is not None:
        return numbers
    plain = _plain(given)
    # The text may be of several columns, so 987 is no hint here.
    decimal = decimal or decimal_shown([given], usual=".,")
    for mark in () if decimal else set(".,") - set(usual):
        if (row := pc.index(_matches(plain, _grouped(mark)), True).as_py()) >= 0:
            raise BadValue(
                row,
                f"{quoted(text[row])} may have a decimal mark or a thousands separator. "
                "Name the decimal mark with --decimal . or --decimal ,",
            )
    decimal = decimal or "."
    if (row := pc.index(_matches(plain, _PATTERNS[decimal]), False).as_py()) >= 0:
        if is_number(text[row].as_py()):
            problem = (
                f"is not a number with the decimal mark {decimal!r}. Mend it, or give --decimal."
            )
        else:
            problem = "is not a number. Mend or empty it, or leave the column out with --exclude."
        raise BadValue(row, f"{quoted(text[row])} {problem}")
    digits = pc.replace_substring_regex(plain, "[ ',]" if decimal == "." else "[ '.]", "")
    numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return pc.if_else(pc.ends_with(given, "%"), pc.divide(numbers, 100.0), numbers)


def quoted(value: Any) -> str:
    """A cell for a message: short, and with nothing that a terminal would act on."""
    text = str(value.as_py())
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _cast(text: Any) -> Any:
    """Text as float64 by Arrow's own parser; None if any cell is not a plain number."""
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _plain(text: Any) -> Any:
    """Text in lower case, without currency signs, full-width digits and unusual minus signs."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    text = pc.ascii_lower(text)
    if _count(_matches(text, "[^-0-9.,e]|-$")):
        for pattern, replacement in _REWRITES:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _has_point(text: Any) -> bool:
    """Whether any cell holds a full stop."""
    return bool(pc.any(pc.match_substring(text, ".")).as_py())


def _grouped(mark: str) -> str:
    """A regular expression for a number like 1,234, whose mark may be decimal or not."""
    return f"^-?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$"


def _matches(text: Any, pattern: str) -> Any:
    """For each cell, whether it matches a regular expression."""
    return pc.match_substring_regex(text, pattern)


def _count(mask: Any) -> int:
    """How many of an array of booleans are true."""
    return int(pc.sum(mask).as_py() or 0)
