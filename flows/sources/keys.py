"""IDs and codes as 64-bit hashes that are the same however a file stores them.

The number 7, the float 7.0 and the text " 7" are one key. The text "007" is another.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.numbers import without_missing

_MOST_DIGITS = 18  # int64 holds every number of so many
_WORD = 8
_FIRST_BYTES = np.array([2 ** (8 * n) - 1 for n in range(_WORD + 1)], np.uint64)


def as_keys(column: pa.Array) -> pa.Array:
    """A column of IDs as int64, or else as trimmed text. A missing one is null."""
    column = values.as_ids(values.plain(column))
    if pa.types.is_integer(column.type) or pa.types.is_null(column.type):
        ends = pc.min_max(column).as_py().values()
        if all(0 <= (end or 0) < 10**_MOST_DIGITS for end in ends):
            return column.cast(pa.int64())
    text = without_missing(values.as_text(column))
    if pc.any(pc.ends_with(text, ".0")).as_py():  # as pandas writes IDs among which one is missing
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    return text


def hashes(keys: pa.Array) -> Array:
    """The uint64 hash of each of the values that `as_keys` gives. That of a null is arbitrary."""
    if not values.is_text(keys.type):
        return _mixed(keys.fill_null(0).to_numpy().view(np.uint64))
    text = keys.fill_null("")
    lengths = pc.binary_length(text).to_numpy()
    is_padded = pc.starts_with(text, "0").to_numpy(zero_copy_only=False) & (lengths > 1)
    is_number = pc.ascii_is_decimal(text).to_numpy(zero_copy_only=False)
    is_number = is_number & ~is_padded & (lengths <= _MOST_DIGITS)
    found = np.empty(len(text), np.uint64)
    found[is_number] = hashes(text.filter(is_number).cast(pa.int64()))
    if not is_number.all():
        found[~is_number] = _of_bytes(text.filter(~is_number))
    return found


def _of_bytes(text: pa.Array) -> Array:
    """Hash strings eight bytes at a time, all strings at once."""
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int32)[text.offset :][: len(text) + 1]
    padded = np.concatenate([np.frombuffer(data, np.uint8), np.zeros(_WORD, np.uint8)])
    words = np.ndarray(len(padded) - _WORD + 1, "<u8", padded, strides=1)  # one at every byte
    at, left = bounds[:-1], np.diff(bounds)
    found = _mixed(~left.astype(np.uint64))
    rows = np.arange(len(text))
    while len(rows):
        found[rows] = _mixed(found[rows] ^ (words[at] & _FIRST_BYTES[np.minimum(left, _WORD)]))
        goes_on = left > _WORD
        rows, at, left = rows[goes_on], at[goes_on] + _WORD, left[goes_on] - _WORD
    return found


def _mixed(x: Array) -> Array:
    """SplitMix64's finaliser: a permutation of uint64 in which each bit affects all."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))
