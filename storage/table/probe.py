"""Estimate a table from a first look at the input, and refuse early what an ingest would."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from swarmcluster.storage.readers import values
from swarmcluster.storage.table.ingest import block_writer, encoded_width, feature_dtype
from swarmcluster.storage.table.layout import Layout, LayoutRules
from swarmcluster.storage.table.reading import FIRST_ROWS, FirstLook
from swarmcluster.storage.table.tally import MOST_CLASSES
from swarmcluster.storage.table.writer import BadCell

_ID_BYTES = 16
_FEW_CLASSES = 0.05  # for each row of the sample


@dataclass(frozen=True)
class Probe:
    """What a first look tells about the input."""

    layout: Layout
    n_rows: int
    exact: bool  # otherwise `n_rows` is estimated from the files' sizes
    width: int  # of a row once categories are encoded; 0 for text
    table_bytes: int
    non_feature_bytes: int  # the part of those that is not dense features
    n_classes: int  # of the truth; an estimate
    look: FirstLook


def probe(inputs: Sequence[str], rules: LayoutRules, look: FirstLook | None = None) -> Probe:
    """Look at the first rows, and refuse what `ingest` would refuse in them. Nothing is written."""
    look = look or FirstLook(inputs, rules)
    layout = look.layout
    writer = block_writer("", layout, FIRST_ROWS, feature_dtype(layout, look.sample, look))
    try:
        for part in look.parts(layout):
            writer.parsed(part)
    except BadCell as bad:
        raise bad.explained() from None
    row_bytes = 8 * len(layout.described_numbers)
    if not layout.sparse:
        row_bytes += layout.width * np.dtype(writer.dtype).itemsize
    if layout.id:
        row_bytes += _ID_BYTES
    if layout.weight:
        row_bytes += 8
    return Probe(
        layout=layout,
        n_rows=look.n_rows,
        exact=look.exact,
        width=encoded_width(layout, look.sample),
        table_bytes=look.non_feature_bytes + look.n_rows * row_bytes,
        non_feature_bytes=look.non_feature_bytes,
        n_classes=_n_classes(layout, look),
        look=look,
    )


def _n_classes(layout: Layout, look: FirstLook) -> int:
    """Estimate the number of true classes.

    If many of the sample's rows bring a new class, the other rows are taken to do the same.
    """
    if (column := look.sample.get(layout.truth or "")) is None:
        return 0
    seen = len(pc.unique(values.to_classes(column, layout.truth_separator)[1]))
    grows = seen > _FEW_CLASSES * len(column)
    return min(seen * look.n_rows // len(column), MOST_CLASSES) if grows else seen
