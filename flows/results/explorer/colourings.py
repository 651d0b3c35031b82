"""The ways to colour an explorer's dots. Each puts every row into one entry of a legend."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib import colormaps
from matplotlib.colors import to_hex

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.flows.columns.encoder import Encoder, Training
from swarmcluster.flows.columns.encoding import without_codes
from swarmcluster.flows.columns.kinds import encoder_class
from swarmcluster.flows.columns.parsed import Parsed, as_cells, as_floats
from swarmcluster.flows.columns.positions import position
from swarmcluster.flows.record.declared import Notation
from swarmcluster.flows.results.notations import written
from swarmcluster.flows.results.report.colours import NOISE, PALETTE
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.results.wording import clip
from swarmcluster.flows.sources.events import times
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.table.layout import Layout

_RANGES = 9  # more shades of one scale cannot be told apart
_MOST_SINGLE = 12  # so many different numbers, such as months, get an entry each
_STRAYS = 0.005  # this share at each end does not stretch the scale
_DATES_TRIED = 1000
_MOST_LEVELS = 200  # in a legend; the colours repeat, as those of clusters do
_OTHERS = "#6f7885"


class Colouring(NamedTuple):
    """A legend's labels and colours, and each row's place in it."""

    labels: list[str]
    colours: list[str]
    codes: Array


def by_level(numbers: Array, noun: str, titles: dict[int, str]) -> Colouring:
    """Colour rows by their number in a level above or below the clusters."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    labels = [clip(titles.get(n, f"{noun} {n}")) if n >= 0 else "Noise" for n in distinct.tolist()]
    return Colouring(
        labels, [PALETTE[n % len(PALETTE)] if n >= 0 else NOISE for n in distinct], codes
    )


def by_column(run: StoredRun, name: str, column: pa.Array) -> Colouring:
    """Colour rows by an input column, which is read as the run has read it."""
    table = run.table
    layout = table.layout
    forms = {one.name: one.form for one in [*layout.features, *layout.described]}
    kind = layout.kinds.get(name)
    gap_codes: list[float] = []
    if run.has_model:  # a prediction's input may spell the names otherwise
        fitted_kinds = Layout.from_json(run.transform["layout"]).kinds
        fitted = match_names([name], [*fitted_kinds, *run.transform["codes"]]).get(name, "")
        kind = kind or (fitted_kinds.get(fitted) if forms.get(name) != "category" else None)
        gap_codes = run.transform["codes"].get(fitted, [])
    with suppress(DataError):  # a column that is only described need not be readable
        if kind and (made := _by_encoder(run, encoder_class(kind), name, column)):
            return made
    if times.are_dates(column.drop_null()[:_DATES_TRIED]) and len(column.unique()) > _MOST_SINGLE:
        return _by_date(column)
    is_number = forms.get(name) == "number" or values.is_numeric(column.type)
    if name in layout.levelled or pa.types.is_boolean(column.type) or not is_number:
        separator = layout.truth_separator if name == layout.truth else None
        if name in forms.keys() | {layout.truth} and values.is_list(table.schema.field(name).type):
            separator = "["
        return by_category(column, separator, layout.words.get(name, []))
    if values.is_numeric(column.type):
        x = values.to_numbers(column, ".", ".")
    else:
        x = as_floats(as_cells(column), layout.decimal or ".")
    cofactor = layout.cofactor if name in layout.numeric else None
    return by_number(without_codes(x.astype(np.float64), gap_codes), Notation(), cofactor)


def by_category(
    column: pa.Array, separator: str | None = None, words: list[str] | None = None
) -> Colouring:
    """Give each of the commonest values a colour. A row with several has that of its first.

    `separator` and `words` are as for `to_classes`.
    """
    rows, classes = values.to_classes(column, separator, words or [])
    rows, firsts = np.unique(rows, return_index=True)
    coded = pc.dictionary_encode(classes.take(firsts))
    levels = coded.dictionary.to_pylist()
    commonest = np.argsort(-np.bincount(coded.indices.to_numpy()), kind="stable")[:_MOST_LEVELS]
    shown = sorted(commonest.tolist(), key=lambda level: _natural_order(levels[level]))
    places = np.full(len(levels), len(shown))
    places[shown] = np.arange(len(shown))
    codes = np.full(len(column), len(shown) + 1)
    codes[rows] = places[coded.indices.to_numpy()]
    labels = [*(clip(levels[level]) for level in shown), "All other values", "No value"]
    return Colouring(labels, [*islice(cycle(PALETTE), len(shown)), _OTHERS, NOISE], codes)


def by_number(x: Array, notation: Notation, cofactor: float | None = None) -> Colouring:
    """Colour ranges of a number from light to dark. With a `cofactor`, they are even in arcsinh."""
    known = x[np.isfinite(x)].astype(np.float64)
    if len(distinct := np.unique(known)) <= _MOST_SINGLE:
        write = partial(written, notation=notation, within=np.diff(distinct).min(initial=np.inf))
        return _shaded(x, distinct[1:], [write(one) for one in distinct.tolist()])
    if cofactor:
        low, high = np.arcsinh(np.quantile(known, [_STRAYS, 1 - _STRAYS]).clip(0) / cofactor)
        edges = cofactor * np.sinh(np.linspace(low, high, _RANGES + 1)[1:-1])
    else:
        edges = _edges(known)
    # Each edge is rounded to the digits that tell it from its neighbours.
    edges = np.unique(edges)
    gaps = np.diff([distinct[0], *edges, distinct[-1]])
    gaps[gaps <= 0] = np.ptp(distinct)
    steps = 10 ** np.floor(np.log10(np.minimum(gaps[:-1], gaps[1:]) / 2))
    if (distinct == distinct.round()).all():
        steps = steps.clip(1)
    edges = np.unique([float(f"{edge:z.15g}") for edge in np.round(edges / steps) * steps])
    edges = edges[edges > distinct[0]] if edges[-1] > distinct[0] else distinct[1:2]
    return _in_ranges(x, edges, partial(written, notation=notation, within=steps.min()), "under")


def _by_encoder(
    run: StoredRun, kind: type[Encoder], name: str, column: pa.Array
) -> Colouring | None:
    """Colour by a column whose encoder reads one value from each cell, such as "2 kg" or "9:30"."""
    if not issubclass(kind, Parsed):
        return None
    encoder = kind.fit([name], Training(run.table, run.job, MemoryWorkspace()))
    notation = encoder.notation()
    x = encoder.transform(column).astype(np.float64)
    if "period" in notation:
        return by_number(position(x[:, 0] + 1j * x[:, 1], notation).round(3), notation)
    return by_number(x[:, 0], notation) if encoder.width == 1 or "labels" in notation else None


def _by_date(column: pa.Array) -> Colouring:
    """Colour ranges of a date from light to dark. A cell that is no date is a gap."""
    read = times.read_times(column, times.Spelling(), strict=False)
    if times.DAY_FIRST in read.orders:
        read = times.read_times(column, times.Spelling(times.DAY_FIRST), strict=False)
    x = np.where(read.values == times.NO_TIME, np.nan, read.values)
    known = x[np.isfinite(x)]
    if not len(known):
        return _shaded(x, known, [])
    unit = "D" if np.ptp(known) > _RANGES * times.DAY or not (known % times.DAY).any() else "s"
    rounded = _edges(known).astype(np.int64).astype("M8[us]").astype(f"M8[{unit}]")
    edges = np.unique(rounded).astype("M8[us]").astype(np.int64)

    def write(time: float) -> str:
        """A time as a day, or to the second."""
        return str(np.datetime64(int(time), "us").astype(f"M8[{unit}]")).replace("T", " ")

    return _in_ranges(x, edges, write, "before")


def _edges(known: Array) -> Array:
    """The inner edges of ranges that lie between those of equal counts and of equal widths.

    By counts alone, a long tail would get one colour. By widths alone, most rows would.
    """
    low, high = np.quantile(known, [_STRAYS, 1 - _STRAYS])
    ordered = np.sort(known.clip(low, high) if low < high else known)
    by_width = (ordered - ordered[0]) / (np.ptp(ordered) or 1)
    levels = (by_width + np.linspace(0, 1, len(ordered))) / 2
    return np.asarray(np.interp(np.arange(1, _RANGES) / _RANGES, levels, ordered))


def _in_ranges(x: Array, edges: Array, write: Callable[[float], str], below: str) -> Colouring:
    """Colour the ranges that start at rising edges, and the one below them."""
    said = [write(edge) for edge in edges.tolist()]
    return _shaded(x, edges, [f"{below} {said[0]}", *(f"from {one}" for one in said)])


def _shaded(x: Array, edges: Array, labels: list[str]) -> Colouring:
    """Give the ranges between edges the shades of one scale, and gaps grey."""
    shades = colormaps["magma_r"](np.linspace(0.1, 0.9, len(labels)))  # without white and black
    codes = np.where(np.isfinite(x), np.searchsorted(edges, x, side="right"), len(labels))
    return Colouring([*labels, "No value"], [*map(to_hex, shades), NOISE], codes)


def _natural_order(label: str) -> list[str | int]:
    """A key that sorts "p2" before "p10"."""
    parts = re.split(r"([0-9]{1,18})", label.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
