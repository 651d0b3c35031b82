"""Columns of numbers with a unit or a multiple: "72 kg", "$120K", "1,5 km", "5 ft 11 in"."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names, parsed
from swarmcluster.flows.columns.encoder import COLUMNS, Training
from swarmcluster.flows.columns.units import CURRENCY, Unit, conversion, unit_of
from swarmcluster.flows.record.declared import Notation
from swarmcluster.storage.readers import numbers

_NUMBER = r"\d+(?:[.,' ]\d{3})*(?:[.,]\d+)*(?:[eE][-+]?\d+)?|[.,]\d+"
_UNIT = r"[^-+\d ,;:.|()][^-+\d,;:|()]*?"
_CELL = (
    rf"^(?P<sign>[-−]?)\+?(?P<before>{CURRENCY})? ?(?P<inner_sign>[-−]?)(?P<number>{_NUMBER}) ?"
    rf"(?:(?P<larger>ft|feet|'|lbs?) ?(?P<rest>\d+(?:\.\d+)?) ?(?P<smaller>{_UNIT})?"
    rf"|\+?|(?P<after>{_UNIT}[23]??\+?))$"
)
_BETWEEN = "\n"  # what stands before a number and what stands after it
_FEWEST_VALUES = 3  # two are a category
_MOST_LABELS = 12  # as many as sizes or terms come in


@dataclass(frozen=True)
class Quantity(parsed.Parsed):
    """Converts numbers to the column's commonest unit. K, M and B are multiplied out."""

    expected = "a number in the column's unit"

    currency: str
    unit: str  # as most cells spell it
    decimal: str

    @classmethod
    def recognises(cls, name: str, sample: pa.Array) -> bool:
        cells = parsed.cells_with_digits(sample)
        if not len(cells) or not parsed.are_nearly_all(
            pc.match_substring_regex(_plain(cells), _CELL)
        ):
            return False
        counts = _count_forms(cells)
        made = cls._from_counts([name], counts, None)
        x = made.transform(cells)[:, 0]
        if not parsed.are_nearly_all(np.isfinite(x)) or names.is_serial(name):
            return False
        forms = {form: n for (what, form), n in counts.items() if what == "form"}
        with_unit = sum(n for form, n in forms.items() if unit_of(*_sides(form))[0].dimension)
        multiples = {form: n for form, n in forms.items() if unit_of(*_sides(form))[1] > 1}
        if _may_be_labels(name, cells, forms, made.unit):
            return False
        # A few rooms are "12B". Numbers that reach billions have thousands or millions too.
        least = 0.5 if multiples.keys() == {f"{_BETWEEN}B"} else 0
        has_multiples = sum(multiples.values()) > least * len(cells)
        # A few units among bare numbers are slips, since the bare ones may be in any unit.
        n_marked = with_unit or pc.sum(pc.ends_with(cells, "+")).as_py()
        is_marked = 2 * n_marked > len(cells) or (has_multiples and not made.unit)
        return is_marked and len(np.unique(x[np.isfinite(x)])) >= _FEWEST_VALUES

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        counts = parsed.tally(training.table, columns[0], _count_forms)
        mark = training.job.decimal or training.table.layout.decimals.get(columns[0])
        return cls._from_counts(columns, counts, mark)

    @classmethod
    def _from_counts(cls, columns: list[str], counts: Counter[Any], decimal: str | None) -> Self:
        """Make the encoder for the commonest unit and decimal mark that `_count_forms` found."""
        forms = Counter({form: n for (what, form), n in counts.items() if what == "form"})
        by_unit: Counter[tuple[str, str]] = Counter()
        for form, n in forms.items():
            unit, _, spelling = unit_of(*_sides(form))
            if unit.dimension:
                sign = re.search(CURRENCY, form)
                by_unit[sign[0] if sign else "", "ft" if spelling == "'" else spelling] += n
        currency, spelling = parsed.commonest(by_unit)[0] if by_unit else ("", "")
        shown = "," if counts["decimal", ","] > counts["decimal", "."] else "."
        return cls(columns, currency, spelling, decimal or shown)

    def read(self, cells: pa.Array) -> Array:
        parts = parsed.groups(_plain(cells), _CELL)
        to = unit_of(self.currency, self.unit)[0]
        signs = pc.coalesce(parts["sign"], parts["inner_sign"])
        x = parsed.as_floats(parts["number"], self.decimal)
        x = _converted(np.where(np.asarray(signs.is_valid()), -x, x), _forms(parts), to)
        # The inches of 5'11 often go without their sign.
        smaller = pc.binary_join_element_wise("", parts["smaller"].fill_null("in"), _BETWEEN)
        rest = _converted(parsed.as_floats(parts["rest"]), smaller, to)
        return np.asarray(x + np.where(np.asarray(parts["rest"].is_valid()), rest, 0))[:, None]

    @classmethod
    def of_sample(cls, name: str, sample: pa.Array, decimal: str | None) -> Self:
        """Make the encoder for a column that is in no table."""
        return cls._from_counts([name], _count_forms(sample), decimal)

    def with_decimal(self, mark: str) -> Self:
        return replace(self, decimal=mark)

    def describe(self) -> str:
        unit = f"{self.currency} {self.unit}".strip()
        return f"read {COLUMNS} in {unit}" if unit else f"read {COLUMNS} as numbers"

    def notation(self) -> Notation:
        before = f"{self.currency} " if self.currency.isalpha() else self.currency
        return Notation(
            before=before, after=f" {self.unit}" if self.unit[:1].isalpha() else self.unit
        )


def _may_be_labels(name: str, cells: pa.Array, forms: dict[str, int], unit: str) -> bool:
    """Whether the letter of cells such as "34B", "6M" or "18K" may be no multiple."""
    letters = {after for before, after in map(_sides, forms) if not before} & {*"kKmMB"}
    if letters & {*"mM"} and names.is_term(name):
        return True
    letters.discard("m")
    if not letters:
        return False
    if len(unit) == 1 and unit.isalpha():  # as in 34B and 34C, or 6M and 1Y
        return parsed.are_nearly_all(pc.match_substring_regex(cells, "^[0-9]+ ?[A-Z]$"))
    # Amounts have fractions, several multiples or many values.
    are_whole = pc.all(pc.match_substring_regex(cells, "^[0-9]{1,2}[kKMB]$")).as_py()
    is_named = names.is_money(name) or names.is_quantity(name)
    is_few = len(letters) == 1 and len(pc.unique(cells)) <= _MOST_LABELS
    return bool(are_whole and is_few and not is_named)


def _plain(cells: pa.Array) -> pa.Array:
    """Text with plain spaces, digits and quotes, so that "m²" is "m2" and "℃" is "°C"."""
    text = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), "[\u2019\u2032]", "'")
    text = pc.replace_substring_regex(text, r"(^[\d.,' ]+)ft2$", r"\1sqft")  # not 2 inches
    return pc.replace_substring_regex(pc.replace_substring(text, "”", '"'), r"\s+", " ")


def _forms(parts: dict[str, pa.Array]) -> pa.Array:
    """What stands around each cell's first number, as one string."""
    after = pc.coalesce(parts["after"], parts["larger"], "")
    return pc.binary_join_element_wise(parts["before"].fill_null(""), after, _BETWEEN)


def _sides(form: str) -> tuple[str, str]:
    """What stands before a number, and what after it."""
    before, _, after = form.partition(_BETWEEN)
    return before, after


def _converted(x: Array, forms: pa.Array, to: Unit) -> Array:
    """Numbers in one unit, given the form of each."""
    coded = pc.dictionary_encode(forms)
    each = [conversion(*_sides(form), to) for form in coded.dictionary.to_pylist()]
    factors, offsets = np.reshape(each, (-1, 2))[coded.indices.to_numpy()].T
    return np.asarray(x * factors + offsets)


def _count_forms(column: pa.Array) -> Counter[Any]:
    """Count a column's cells by their form, and by the decimal mark that alone fits them."""
    parts = parsed.groups(_plain(parsed.as_cells(column)), _CELL)
    digits = parts["number"]
    forms = parsed.counted(_forms(parts).filter(digits.is_valid()))
    counts = Counter({("form", form): n for form, n in forms.items()})
    fits = {mark: numbers.are_numbers(digits, mark) for mark in ".,"}
    for mark, other in (".,", ",."):
        counts["decimal", mark] = pc.sum(pc.and_not(fits[mark], fits[other])).as_py() or 0
    return counts
