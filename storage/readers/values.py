"""Convert Arrow columns of any type to numbers, vectors, text or classes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage.readers.numbers import MISSING, BadValue, parse_numbers, without_missing
from swarmcluster.storage.store.arrays import Array

# "None" and "-" are answers to many questions, and so are classes like any other.
_NO_CLASS = MISSING - {"none", "nil", "-"}
DOUBTFUL = ("missing", "na", "nan", "nat", "null")
"""Words for a gap that are also names: of North America, a null result, a province or a person."""
_BRACKETED = r"(?s)^(\[.*\]|[\w.]*(array|tensor)\(\[.*\].*\))$"
# What NumPy and PyTorch print around a list, and around each of its members.
_AROUND_NUMBERS = r"(?s)\],\s*[a-z_]+=.*|[\w.]+\(|\)"


def is_text(kind: pa.DataType) -> bool:
    """Whether a type is one of Arrow's strings."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    """Whether a type is one of Arrow's lists."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_numeric(kind: pa.DataType) -> bool:
    """Whether a type is a float, an integer, a boolean or a decimal."""
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def fits_float32(kind: pa.DataType) -> bool:
    """Whether float32 holds every value of a type, or of the members of its lists."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return fits_float32(kind.storage_type)
    if is_list(kind):
        return fits_float32(kind.value_type)
    if pa.types.is_struct(kind):
        return fits_float32(kind.field("value").type)
    return kind in (pa.float32(), pa.null()) or (is_numeric(kind) and kind.bit_width <= 16)


def needs_float64(kind: pa.DataType) -> bool:
    """Whether a type is of numbers, or lists of numbers, that float32 cannot all hold."""
    members = kind.value_type if is_list(kind) else kind
    return is_numeric(members) and not fits_float32(members)


def is_sparse(kind: pa.DataType) -> bool:
    """Whether a type is that of sparse rows: lists of index and value."""
    return is_list(kind) and pa.types.is_struct(kind.value_type)


def plain(column: Any) -> pa.Array:
    """A column as one array, with no dictionary and one type for all text."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column, pa.FixedShapeTensorArray):
        column = column.storage
    return column.cast(pa.string()) if is_text(column.type) else column


def as_text(column: Any) -> pa.Array:
    """Values as text: lists as JSON, and bytes that are no UTF-8 in hexadecimal."""
    column = plain(column)
    if not pa.types.is_nested(column.type) and not isinstance(column.type, pa.BaseExtensionType):
        try:
            return column.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    return pa.array(
        [None if v is None else _value_as_text(v) for v in column.to_pylist()], pa.string()
    )


def as_ids(column: pa.Array) -> pa.Array:
    """A column of IDs, with whole floats as integers. One gap makes pandas keep them as floats."""
    if pa.types.is_floating(column.type) and not are_rounded(column):
        with suppress(pa.ArrowInvalid):  # some have a fraction
            return pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
    return column


def are_rounded(column: pa.Array) -> bool:
    """Whether a column has floats too large for their type to hold every whole number."""
    if not pa.types.is_floating(column.type):
        return False
    floats = column.to_numpy(zero_copy_only=False)
    return bool((np.abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1)).any())


def _value_as_text(value: Any) -> str:
    """One Python value as text: a list or a dictionary as JSON, and bytes in hexadecimal."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_value_as_text)
    return value.hex() if isinstance(value, bytes) else str(value)


def common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    """The type for a column whose files, or batches, differ: a wider one, or else text."""
    if all(kind == kinds[0] for kind in kinds):
        return kinds[0]
    try:
        schemas = [pa.schema([("", kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.string()


def as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """A column as the type that `common_type` chose."""
    if column.type == kind:
        return column
    return as_text(column) if is_text(kind) else column.cast(kind, safe=False)


def joined(columns: Sequence[pa.Array]) -> pa.Array:
    """Concatenate arrays, in their common type if they differ."""
    if len(columns) == 1:
        return columns[0]
    kind = common_type([column.type for column in columns])
    return pa.concat_arrays([as_type(column, kind) for column in columns])


def to_numbers(column: pa.Array, decimal: str | None, usual: str) -> Array:
    """A column as NumPy numbers, with NaN where it is missing."""
    kind = column.type
    if pa.types.is_decimal(kind) or not (is_numeric(kind) or pa.types.is_null(kind)):
        # Arrow rounds a decimal better by way of its digits.
        column = parse_numbers(as_text(column), decimal if is_text(kind) else ".", usual)
    elif not pa.types.is_floating(kind) and (column.null_count or pa.types.is_boolean(kind)):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def to_lists(column: pa.Array) -> pa.Array:
    """Vectors that were saved as text, "[1, 2]" or "[1 2]", as lists; other columns as they are."""
    if is_list(column.type):
        return column
    text = without_missing(as_text(column))
    if pc.any(pc.match_substring(text, "(")).as_py():
        text = pc.replace_substring_regex(text, _AROUND_NUMBERS, "")
    inside = pc.utf8_trim(text, "[] \n\r")
    inside = pc.if_else(pc.equal(inside, ""), None, inside)
    return pc.ascii_split_whitespace(pc.replace_substring(inside, ",", " "))


def to_vectors(column: pa.Array, width: int) -> Array:
    """Lists as (n, width) numbers, with NaN in a row that is missing or empty."""
    if (
        is_text(column.type)
        and (row := pc.index(pc.match_substring(column, "..."), True).as_py()) >= 0
    ):
        raise BadValue(
            row,
            "the list was abridged with '...' when it was printed, and has lost values. "
            "Save it with tolist(), or as Parquet.",
        )
    lists = to_lists(column)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if len(wrong := np.flatnonzero((lengths != width) & (lengths != 0))):
        row = int(wrong[0])
        raise BadValue(row, f"it has {lengths[row]:,} values, where {width:,} were expected.")
    filled = np.flatnonzero(lengths)
    try:
        values = to_numbers(lists.flatten(), ".", ".").reshape(-1, width)
    except BadValue as bad:
        raise BadValue(int(filled[bad.row // width]), bad.problem) from None
    if len(filled) == len(lists):
        return values
    padded = np.full((len(lists), width), np.nan)
    padded[filled] = values
    return padded


def mostly_bracketed(text: pa.Array) -> bool:
    """Whether text holds lists as Python, NumPy and JSON print them."""
    given = without_missing(text).drop_null()
    return 2 * int(pc.sum(pc.match_substring_regex(given, _BRACKETED)).as_py() or 0) > len(given)


def to_classes(
    column: pa.Array, separator: str | None = None, words: Sequence[str] = DOUBTFUL
) -> tuple[Array, pa.Array]:
    """Each (row, class) pair of a column, as two arrays. A row may have no class or several.

    `separator` parts the classes of a row within text; "[" stands for a printed list.
    `words` are those of the `DOUBTFUL` ones that are classes here.
    """
    if not is_list(column.type):
        column = as_text(column)
        if separator == "[":
            members = pc.replace_substring_regex(column, r"""['"]\s+['"]""", ",")  # as NumPy prints
            column = pc.split_pattern(pc.replace_substring_regex(members, r"""[][\"']""", ""), ",")
        elif separator:
            column = pc.split_pattern(column, separator)
    if is_list(column.type):
        counts = pc.list_value_length(column).fill_null(0).to_numpy()
        rows = np.repeat(np.arange(len(column)), counts)
        names = as_text(column.flatten())
    else:
        rows = np.arange(len(column))
        names = column
    names = pc.utf8_trim_whitespace(names).fill_null("")
    named = pc.invert(pc.is_in(pc.ascii_lower(names), pa.array(_NO_CLASS - {*words})))
    return rows[named.to_numpy(zero_copy_only=False)], names.filter(named)
