"""A table's encoders side by side: from its stored columns to rows of numbers."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.encoder import (
    COLUMNS,
    Content,
    Encoder,
    Role,
    Training,
    side_by_side,
)
from swarmcluster.flows.columns.kinds import encoder_class
from swarmcluster.flows.columns.place import Place
from swarmcluster.flows.record.declared import Notation
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed


@dataclass(frozen=True)
class Encoding:
    """The encoders of the columns that are clustered, in the order of their encoded columns.

    Numbers and vectors come first, in the table's order, then the other kinds, and places last.
    """

    layout: Layout  # what `ingest` must find in new files
    encoders: list[Encoder]
    # For each column that is no measurement, the share of a measurement's variance that it gets.
    weights: dict[str, float] = field(default_factory=dict)
    # The numbers that stand for a missing value, by column; also in those that are only described.
    codes: dict[str, list[float]] = field(default_factory=dict)
    # Those of them that a fit has met there. The others were met in other columns.
    met_codes: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def fit(cls, training: Training) -> "Encoding":
        """Fit an encoder to each of the table's features, or to its text if it has none."""
        layout = replace(training.table.layout, left_out={}, described=[])
        if layout.by_words:
            kind = "words" if training.embedder is None else "embedded"
            return cls(layout, [encoder_class(kind).fit([str(layout.text)], training)])
        ordered = sorted(layout.features, key=lambda feature: feature.width == 0)
        encoders = []
        kinds = {feature.name: feature.form for feature in ordered} | layout.kinds
        for kind, run in groupby(ordered, lambda feature: kinds[feature.name]):
            names = [feature.name for feature in run]
            groups = [names] if kind == "number" else [[name] for name in names]
            encoders += [encoder_class(kind).fit(columns, training) for columns in groups]
        return cls(layout, encoders, layout.weights)

    @property
    def content(self) -> Content:
        """Whether the rows are a table, a sparse matrix or documents."""
        return self.encoders[0].content

    @cached_property
    def spans(self) -> dict[str, range]:
        """The encoded columns of each input column."""
        return side_by_side({n: w for one in self.encoders for n, w in one.widths().items()})

    @cached_property
    def roles(self) -> dict[str, Role]:
        """The role of each input column."""
        return {name: encoder.role for encoder in self.encoders for name in encoder.columns}

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return sum(encoder.width for encoder in self.encoders)

    @property
    def places(self) -> list[list[str]]:
        """The names of each latitude and longitude."""
        return [encoder.columns for encoder in self.encoders if isinstance(encoder, Place)]

    def columns_of(self, *roles: Role) -> list[int]:
        """The encoded columns that have one of these roles."""
        return [j for name, span in self.spans.items() if self.roles[name] in roles for j in span]

    def measured_columns(self) -> list[int]:
        """The encoded columns of the measurements that count in full."""
        weighed = {j for name in self.weights for j in self.spans[name]}
        return [j for j in self.columns_of(Role.MEASUREMENT) if j not in weighed]

    def names(self) -> list[str]:
        """A name for each encoded column."""
        return [name for encoder in self.encoders for name in encoder.names()]

    def notations(self) -> dict[str, Notation]:
        """How profiles write the values of the columns that are no plain numbers."""
        return {one.columns[0]: its for one in self.encoders if (its := one.notation())}

    def describe(self) -> list[str]:
        """What the encoders did, as phrases. Scaling tells of the categories that are weighed."""
        columns: dict[str, list[str]] = {}
        for encoder in self.encoders:
            is_told = encoder.role is Role.INDICATOR and encoder.columns[0] in self.weights
            if (phrase := encoder.describe()) and not is_told:
                columns.setdefault(phrase, []).extend(encoder.columns)
        return [phrase.replace(COLUMNS, listed(names)) for phrase, names in columns.items()]

    def without(self, names: Collection[str]) -> "Encoding":
        """The encoding with these input columns left out."""
        features = [feature for feature in self.layout.features if feature.name not in names]
        layout = replace(self.layout, features=features)
        return replace(self, layout=layout, encoders=_without(self.encoders, names))

    def with_places(self, places: list[Place]) -> "Encoding":
        """The encoding with some pairs of numbers taken as these places."""
        others = _without(self.encoders, {name for place in places for name in place.columns})
        return replace(self, encoders=[*others, *places])

    def rows(self, table: Table, *, in_full: bool = False) -> Rows:
        """A table's encoded rows, with NaN for gaps and with its weights; perhaps `in_full`."""
        sources: dict[str, Any] = {"w": table.weights} if table.weights else {}
        readings = []
        for encoder, columns in self._in_table(table):
            source = encoder.source(table, columns)
            sources[source.key] = source.blocks
            encode = encoder.in_full if in_full else encoder.transform
            readings.append(_Reading(encode, source.key, source.pick))
        codes = {
            self.spans[name].start: its for name, its in self.codes.items() if name in self.spans
        }
        return Rows(sources, table.sizes, self.width).viewed(partial(_encode, readings, codes))

    def is_identity(self, table: Table) -> bool:
        """Whether the encoded rows are the table's own array of features."""
        has_all = self.layout.features == table.layout.features
        return has_all and not self.codes and all(encoder.is_identity for encoder in self.encoders)

    def advice(self, table: Table) -> list[str]:
        """The encoders' notices for the run that fits them."""
        return [notice for encoder in self.encoders for notice in encoder.advice(table)]

    def mismatches(self, table: Table) -> list[str]:
        """Notices of the values in a later table that the encoders do not know."""
        pairs = self._in_table(table)
        return [notice for encoder, names in pairs for notice in encoder.mismatches(table, names)]

    def _in_table(self, table: Table) -> Iterator[tuple[Encoder, list[str]]]:
        """Each encoder, as it reads a table, with the names that its columns have there."""
        needed, held = self.layout.features, table.layout.features
        spelt = {}
        if not set(needed) <= set(held):  # a prediction's table has just these, under any names
            spelt = {ours.name: its.name for ours, its in zip(needed, held, strict=True)}
        for encoder in self.encoders:
            names = [spelt.get(name, name) for name in encoder.columns]
            mark = table.layout.decimals.get(names[0])
            yield encoder.with_decimal(mark) if mark else encoder, names


class _Reading(NamedTuple):
    """An encoder's function, and where its values are in a block."""

    encode: Callable[[Any], Any]
    key: str
    pick: Callable[[Any], Any] | None


def _encode(readings: list[_Reading], codes: dict[int, list[float]], block: Block) -> Block:
    """Encode one block of a table's stored columns as its `x`, with gaps for the `codes`."""
    parts = []
    for encode, key, pick in readings:
        values = block.columns[key]
        parts.append(encode(values if pick is None else pick(values)))
    for reading in readings:
        block.columns.pop(reading.key, None)
    x = parts[0] if len(parts) == 1 and not codes else np.hstack(parts)
    for column, its in codes.items():
        x[:, column] = without_codes(x[:, column], its)
    return block._replace(x=x)


def without_codes(values: Array, codes: list[float]) -> Array:
    """Numbers with NaN for some codes, which float32 may have rounded on either side."""
    with np.errstate(over="ignore"):
        return np.where(
            np.isin(values.astype(np.float32), np.array(codes, np.float32)), np.nan, values
        )


def _without(encoders: list[Encoder], names: Collection[str]) -> list[Encoder]:
    """The encoders less these input columns, and less those that then have no column."""
    kept = []
    for encoder in encoders:
        if columns := [name for name in encoder.columns if name not in names]:
            kept.append(replace(encoder, columns=columns))
    return kept
