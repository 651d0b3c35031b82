"""Find the decimal mark of each column of quantities or durations, as for plain numbers."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.flows.columns import parsed
from swarmcluster.storage.readers import numbers, values
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.layout import Layout

_KINDS = "quantity", "duration"
# Clocks and ISO 8601 have no thousands, and say nothing about the other numbers.
_FIRST_NUMBER = r"^[^\dPp]*?(?P<digits>\d(?:[\d.,]|[' ]\d{3})*)[^:]*$"


def with_decimal_marks(
    layout: Layout,
    sample: dict[str, pa.Array],
    schema: FileSchema,
    given: str | None,
    like: Layout | None,
) -> Layout:
    """Add the marks: the `given` one, else a column's own, else the file's.

    The features of a stored layout `like` keep the marks that they were fitted with, unless the
    column shows one or the file shows another than before.
    """
    fitted = {}
    if like is not None:
        pairs = zip(layout.features, like.features, strict=True)
        fitted = {here.name: like.kinds.get(stored.name) for here, stored in pairs}
    digits = {
        name: _digits_by_unit(sample[name])
        for name, kind in (fitted | layout.kinds).items()
        if kind in _KINDS and name in sample and values.is_text(sample[name].type)
    }
    every = [one for its in digits.values() for one in its]
    of_file = schema.decimal or numbers.decimal_shown(every, ".,")
    is_as_before = like is not None and like.decimal == of_file
    marks = {}
    for name, its in digits.items():
        mark = given or numbers.decimal_shown(its, ".,")
        if name not in fitted:
            mark = mark or of_file or numbers.decimal_shown(every, schema.usual_decimals)
            if mark is None and name in layout.needed:
                _check_plain(name, its, schema)
        elif not is_as_before:
            mark = mark or of_file
        if mark:
            marks[name] = mark
    return replace(layout, decimal=of_file, decimals=marks)


def _digits_by_unit(column: pa.Array) -> list[pa.Array]:
    """The cells' first numbers, apart for each unit, since 976 g says nothing about 1.250 kg."""
    cells = pc.utf8_normalize(parsed.as_cells(column).drop_null(), "NFKC")
    digits = parsed.groups(cells, _FIRST_NUMBER)["digits"]
    is_number = numbers.are_numbers(digits).fill_null(False)
    units = pc.replace_substring_regex(cells.filter(is_number), r"[-\d.,\s]", "")
    digits = digits.filter(is_number)
    return [digits.filter(pc.equal(units, unit)) for unit in pc.unique(units).sort()]


def _check_plain(name: str, digits: list[pa.Array], schema: FileSchema) -> None:
    """Refuse a column whose numbers depend on a decimal mark that nothing shows."""
    try:
        for one in digits:
            numbers.parse_numbers(one, None, schema.usual_decimals)
    except numbers.BadValue as bad:
        raise schema.error(f"in column {name!r}, {bad.problem}") from None
