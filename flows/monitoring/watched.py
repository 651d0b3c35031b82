"""A sample of a table in the form in which it is monitored: each column as series of numbers.

A difference that is too small to show in a sample is too small to matter, so the work does not
grow with the table, but for reading it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse.linalg

from swarmcluster.clustering.core.gathered import Gathered
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Readable, Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.terms import count_terms
from swarmcluster.flows.columns.encoder import Content, Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.positions import position
from swarmcluster.flows.record.declared import Notation
from swarmcluster.storage.table.stored import Table

_MOST_ROWS = 2**14
_MOST_VALUES = 2**21
_FEWEST_ROWS = 2**8
_ROWS_WITH_TERMS = 2**11
_OPENING_CHARACTERS = 1000  # of a document, whose words are counted
_LENGTH_BITS = 8  # so that vectors of one length still have it after rounding


class Column(NamedTuple):
    """A column of the input, and where its series are."""

    name: str
    form: str  # as profiles have it, or "text"
    series: list[int]
    labels: list[str]  # the levels or tags of its first series
    notation: Notation
    has_unit: bool  # whether it can be rescaled, unlike a rank, an hour or a latitude


class Watched(NamedTuple):
    """Some rows of a table."""

    columns: list[Column]
    values: Array  # (rows, series), with NaN for a gap
    terms: dict[str, int]  # how many rows have each word, or each column of a sparse matrix
    sampled: float  # the share of the table's rows that these are


def sample_size(encoding: Encoding) -> int:
    """About how many rows of a table are watched."""
    if encoding.content in (Content.WORDS, Content.SPARSE):
        return _ROWS_WITH_TERMS
    return min(max(_MOST_VALUES // encoding.width, _FEWEST_ROWS), _MOST_ROWS)


def watch_table(table: Table, encoding: Encoding) -> Watched:
    """Sample a table evenly. Weights are ignored, since a prediction has none."""
    chance = min(sample_size(encoding) / table.n_rows, 1)
    x, _ = _sample(_rows(table, encoding), np.array([0]), np.array([chance]))
    return watch(encoding, x, chance)


def watch_groups(
    table: Table, encoding: Encoding, labels: list[Readable], groups: Array, chances: Array
) -> list[Watched | None]:
    """Sample the rows of each of some rising labels with its own chance; None if none is drawn."""
    x, drawn = _sample(_rows(table, encoding).attach(labels=labels), groups, chances)
    members = [np.flatnonzero(drawn == group) for group in groups]
    return [
        watch(encoding, x[at], chance) if len(at) else None
        for at, chance in zip(members, chances, strict=True)
    ]


def watch(encoding: Encoding, x: Any, sampled: float) -> Watched:
    """Make the series of some encoded rows, or of the openings and lengths of some documents."""
    name = encoding.encoders[0].columns[0]
    if encoding.content is Content.WORDS:
        counts, words = count_terms(x[:, 0])
        lengths = x[:, 1:].astype(float)
        lengths[lengths == 0] = np.nan
        terms = dict(zip(words.to_pylist(), np.bincount(counts.indices).tolist(), strict=True))
        return Watched([Column(name, "text", [0], [], {}, False)], lengths, terms, sampled)
    if encoding.content is Content.SPARSE:
        lengths = _rounded(scipy.sparse.linalg.norm(x.astype(np.float64), axis=1))[:, None]
        places, n_rows = np.unique(x.indices[x.data != 0], return_counts=True)
        terms = dict(zip(map(str, places.tolist()), n_rows.tolist(), strict=True))
        return Watched([Column(name, "sparse", [0], [], {}, True)], lengths, terms, sampled)
    x = np.where(np.isfinite(x), x, np.nan)
    if encoding.content is Content.EMBEDDED:
        x[~x.any(axis=1)] = np.nan  # there was no text
        column = Column(name, "vector", [*range(x.shape[1] + 1)], [], {}, False)
        return Watched([column], _with_length(x, {}), {}, sampled)
    return Watched(*_of_table(encoding, x), {}, sampled)


def _of_table(encoding: Encoding, x: Array) -> tuple[list[Column], Array]:
    """The columns and the series of a dense table's encoded rows."""
    columns = []
    series = []
    start = n_series = 0
    for encoder in encoding.encoders:
        has_unit = encoder.role in (Role.MEASUREMENT, Role.VECTOR)
        notation = encoder.notation()
        for name, form, width in encoder.profiled():
            made = _SERIES.get(form, _as_they_are)(x[:, start : start + width], notation)
            labels = []
            if form in ("category", "tags"):
                labels = [one.removeprefix(f"{name}=") for one in encoder.names()]
            places = [*range(n_series, n_series + made.shape[1])]
            columns.append(Column(name, form, places, labels, notation, has_unit))
            series.append(made)
            start += width
            n_series += len(places)
    return columns, np.hstack(series)


def _as_they_are(x: Array, notation: Notation) -> Array:
    """Each encoded column as a series."""
    return x


def _with_new_values(x: Array, notation: Notation) -> Array:
    """A category's levels, and last whether a row has none of them."""
    return np.column_stack([x, 1 - x.sum(axis=1)])


def _with_length(x: Array, notation: Notation) -> Array:
    """A vector's length, and then its dimensions."""
    with np.errstate(over="ignore"):
        lengths = _rounded(np.linalg.norm(x.astype(np.float64), axis=1)).astype(x.dtype)
    return np.column_stack([lengths, x])


def _rounded(lengths: Array) -> Array:
    """Lengths to a few bits."""
    fractions, exponents = np.frexp(lengths)
    return np.asarray(np.ldexp(np.round(fractions * 2**_LENGTH_BITS), exponents - _LENGTH_BITS))


_SERIES: dict[str, Callable[[Array, Notation], Array]] = {
    "category": _with_new_values,
    "vector": _with_length,
    "ordered": lambda x, notation: x[:, :1],
    "circle": lambda x, notation: position(x[:, :1] + 1j * x[:, 1:], notation),
}


def _rows(table: Table, encoding: Encoding) -> Rows:
    """A table's rows as `watch` takes them.

    Words are not encoded: a vocabulary and its components suit the documents that they were fitted
    to better than any others, which would look like drift.
    """
    if encoding.content is not Content.WORDS:
        return encoding.rows(table)
    return Rows.without_features(table.sizes, text=table.texts or []).viewed(_openings)


def _openings(block: Block) -> Block:
    """A block whose `x` has each document's opening and its length."""
    texts = [text.strip() for text in block.columns["text"]]
    pairs = [(text[:_OPENING_CHARACTERS], len(text)) for text in texts]
    return block._replace(x=np.array(pairs, object))


def _sample(rows: Rows, groups: Array, chances: Array) -> tuple[Any, Array]:
    """Draw from the rows of some labels. Gives those rows, and their labels."""
    x, labels = reduce_blocks(
        "sampling rows", replace(rows, views=()), _draw, rows.views, groups, chances
    )
    return (x.whole(), labels.whole()) if x.parts else (None, np.zeros(0))


def _draw(
    block: Block, views: Sequence[Callable[[Block], Block]], groups: Array, chances: Array
) -> tuple[Gathered, Gathered]:
    """Draw rows of a stored block, and encode only those. Without labels, all have the label 0."""
    labels = block.columns.get("labels", np.zeros(len(block.w), int))
    places = np.searchsorted(groups, labels).clip(max=len(groups) - 1)
    uniform = block_rng(0, Stream.DRIFT_SAMPLE, block.number).random(len(labels))
    at = np.flatnonzero((groups[places] == labels) & (uniform < chances[places]))
    if not len(at):
        return Gathered([]), Gathered([])
    columns = {name: values[at] for name, values in block.columns.items()}
    block = block._replace(w=block.w[at], columns=columns)
    for view in views:
        block = view(block)
    return Gathered.of(block.x), Gathered.of(labels[at])
