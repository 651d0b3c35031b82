"""Recognise a column that counts the rows, in a sample that has only some of them."""

import numpy as np
import pyarrow as pa

from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.inference.first_rows import ID, INDEX, Guess
from swarmcluster.storage.readers import numbers, values

_NEARLY = 0.9  # the number of rows may be an estimate
_STEPS = 10  # a sample's least value lies within so many of its mean steps from the column's


def as_counter(name: str, sample: pa.Array, guess: Guess, n_rows: int) -> Guess:
    """Revise a guess if distinct whole numbers span about as many values as there are rows."""
    is_open = guess.kind == "number" and guess.reason in (None, ID) and not names.is_id(name)
    if not (is_open and guess.is_distinct and len(sample) < n_rows) or sample.null_count:
        return guess
    try:
        x = values.to_numbers(sample, ".", ".").astype(np.float64)
    except numbers.BadValue:
        return guess
    low = np.nanmin(x)
    span = np.nanmax(x) - low
    if _NEARLY * span > n_rows or (guess.reason is None and span < _NEARLY * n_rows):
        return guess
    starts_at_zero = 0 <= low <= _STEPS * span / len(x)
    return guess._replace(reason=INDEX if starts_at_zero and not names.ends_as_serial(name) else ID)
