"""The second pass over a log: add up the events of one partition by entity, with Arrow's group-by.

Every sum is of whole numbers, and so is the same in any order: a number is split into its whole
part and its billionths.
"""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.sources.events.roles import Roles
from swarmcluster.flows.sources.events.scatter import (
    HELD_BYTES,
    ID,
    TIME,
    code_field,
    gathered,
    number_field,
)
from swarmcluster.flows.sources.events.slices import Slice, write_slices
from swarmcluster.flows.sources.keys import hashes

MOST_PAIRS = 2**20
"""The pairs of an entity and a code that a task counts at a time."""

_BILLION = 10**9
_ENTITY, _CODE, _COUNT = "entity", "code", "sum count"


class Variation(NamedTuple):
    """The sums that tell how much of a column's variance lies between the entities.

    The arrays have an entry for a number, or for the flag of each value of a category.
    """

    n_events: int  # that have a value
    n_entities: int  # likewise
    n_varying: int  # the entities with different values
    n_distinct: int  # of a code, the entities' counts of different values added up
    sums: Array
    squares: Array
    between: Array  # Σ (an entity's sum)² / its events

    def plus(self, other: "Variation") -> "Variation":
        """The sums over the entities of both."""
        return Variation._make(map(operator.add, self, other))

    def explained(self) -> Array:
        """Each entry's share of the whole variance that the entities explain beyond chance: ω²."""
        correction = self.sums**2 / max(self.n_events, 1)
        total = (self.squares - correction).sum()
        if self.n_events == self.n_entities or total <= 0:
            return np.zeros(len(self.sums))
        within = (self.squares - self.between) / (self.n_events - self.n_entities)
        beyond = self.between - correction - (self.n_entities - 1) * within
        return np.asarray(np.maximum(beyond, 0) / (total + within.sum()))


class Totalled(NamedTuple):
    """What a task has made of one partition."""

    totals: Slice
    n_events: int
    n_refunds: int
    n_lapsed: int  # the entities whose events all lie before the window
    variations: dict[str, Variation]  # by column


@dataclass(frozen=True)
class Totals:
    """The task that adds up one partition, and all that it needs.

    It stores a row for each entity, in the order of their hashes, with these columns:

        id, events, first, last, refunds
        known NAME, total NAME                      for a number
        known NAME, distinct NAME                   for a code or a category
        commonest NAME, count KEY of NAME           if that has few values
    """

    roles: Roles
    id_type: pa.DataType
    start: int | None  # of the window
    labels: dict[str, dict[str, str]]  # by column and key, all values of those that have few
    counted: dict[str, list[str]]  # by column, the keys of the values that have a share
    url: str

    def add_up(self, numbered: tuple[int, list[Slice]]) -> Totalled:
        """Add up and store the partition of this number, which has these slices."""
        number, slices = numbered
        events = _Events(slices, self.id_type, self.start)
        sums = _folded(map(self._as_sums, events), [_ENTITY]).sort_by(_ENTITY)
        present = sums[_ENTITY].to_numpy()
        ids = events.ids.take(present)
        made = {ID: ids, "events": sums[_COUNT]}
        if self.roles.clock:
            made |= {"first": sums["min time"], "last": sums["max time"]}
        if self.roles.amount:
            made["refunds"] = sums["sum refunds"]
        variations = {}
        for name in self.roles.numbers:
            columns, variations[name] = _of_number(name, sums)
            made |= columns
        for name in self.roles.codes:
            columns, variations[name] = self._of_code(name, events, present)
            made |= columns
        totals = pa.table(made).take(np.argsort(hashes(ids)))
        (stored,) = write_slices(f"{self.url}/{number}", [totals])
        n_events, n_refunds = (
            int(np.sum(np.asarray(made.get(n, 0)))) for n in ("events", "refunds")
        )
        return Totalled(stored, n_events, n_refunds, len(events.ids) - len(ids), variations)

    def _as_sums(self, events: pa.Table) -> pa.Table:
        """Events as the partial sums of one event each."""
        made = {_ENTITY: events[_ENTITY], _COUNT: np.ones(len(events), np.int64)}
        if self.roles.clock:
            made |= {"min time": events[TIME], "max time": events[TIME]}
        for name in self.roles.numbers:
            x = events[number_field(name)].to_numpy()
            is_known = np.isfinite(x)
            made[f"min {name}"] = made[f"max {name}"] = pa.array(x, mask=~is_known)
            x = np.where(is_known, x, 0)
            whole = np.floor(x)
            made[f"sum known {name}"] = is_known.astype(np.int64)
            made[f"sum whole {name}"] = whole
            made[f"sum billionths {name}"] = np.rint((x - whole) * _BILLION).astype(np.int64)
            made[f"sum squares {name}"] = x * x
            if name == self.roles.amount:
                made["sum refunds"] = (x < 0).astype(np.int64)
        return pa.table(made)

    def _of_code(
        self, name: str, events: "_Events", present: Array
    ) -> tuple[dict[str, Array], Variation]:
        """The totals of a code or a category for the entities that are `present`."""
        n, labels = len(events.ids), self.labels.get(name, {})
        keys = sorted(labels)
        levels = pa.array(hashes(pa.array(keys, pa.string())))
        known, distinct = np.zeros(n, np.int64), np.zeros(n, np.int64)
        # A count and then a level's place from the end, so that the greatest is the commonest.
        best = np.full(n, -1)
        counts = {key: np.zeros(n, np.int64) for key in self.counted.get(name, [])}
        sums, between = np.zeros(len(keys)), np.zeros(len(keys))
        for entity, code, count in events.pairs(code_field(name), few=bool(keys)):
            known += np.bincount(entity, count, n).astype(np.int64)
            distinct += np.bincount(entity, minlength=n)
            if keys:  # these are all pairs, so `known` is complete
                level = pc.index_in(code, levels).to_numpy()
                np.maximum.at(best, entity, count * len(keys) + len(keys) - 1 - level)
                sums += np.bincount(level, count, len(keys))
                between += np.bincount(level, count**2 / known[entity], len(keys))
                for key in counts.keys() & labels.keys():
                    is_it = level == keys.index(key)
                    counts[key][entity[is_it]] = count[is_it]
        made = {f"known {name}": known, f"distinct {name}": distinct}
        made |= {f"count {key!r} of {name}": its for key, its in counts.items()}
        made = {column: its[present].astype(np.uint32) for column, its in made.items()}
        places = pa.array(len(keys) - 1 - best % max(len(keys), 1), mask=best < 0).take(present)
        made[f"commonest {name}"] = pa.array(map(labels.get, keys), pa.string()).take(places)
        tallies = known.sum(), (known > 0).sum(), (distinct > 1).sum(), distinct.sum()
        return made, Variation._make([*map(int, tallies), sums, sums, between])


class _Events:
    """The events of a partition that lie in the window, with their entities numbered.

    They can be gone through many times. They are held if they are few, and otherwise read again.
    """

    def __init__(self, slices: list[Slice], id_type: pa.DataType, start: int | None) -> None:
        """Take a partition's slices, of which there is one at least."""
        self.slices = slices
        self.start = start
        self.ids = pa.array([], id_type)  # by number; all are known after one pass
        self.n_rows = sum(one.n_rows for one in slices)
        is_small = sum(one.stop - one.start for one in slices) <= 2 * HELD_BYTES
        self._held = list(self._read()) if is_small else None

    def __iter__(self) -> Iterator[pa.Table]:
        """Yield the events, some megabytes at a time."""
        return self._read() if self._held is None else iter(self._held)

    def pairs(self, field: str, *, few: bool) -> Iterator[tuple[Array, pa.Array, Array]]:
        """Yield each pair of an entity and a code once, with its count of events.

        One entity may have millions of codes, so unless they are `few`, some are taken at a time.
        """
        n_rounds = 1 if few else -(-self.n_rows // MOST_PAIRS)
        for turn in range(n_rounds):
            taken = (_pairs(events, field, turn, n_rounds) for events in self)
            pairs = _folded(taken, [_ENTITY, _CODE])
            yield pairs[_ENTITY].to_numpy(), pairs[_CODE], pairs[_COUNT].to_numpy()

    def _read(self) -> Iterator[pa.Table]:
        """Read the events, and number the entities in the order in which they first occur."""
        tables = (one.read() for one in self.slices)
        for events in gathered(t.set_column(0, ID, t[ID].cast(self.ids.type)) for t in tables):
            encoded = pa.concat_arrays([self.ids, *events[ID].chunks]).dictionary_encode()
            events = events.set_column(0, _ENTITY, encoded.indices[len(self.ids) :])
            self.ids = encoded.dictionary
            yield (
                events
                if self.start is None
                else events.filter(pc.greater(events[TIME], self.start))
            )


def _pairs(events: pa.Table, field: str, turn: int, n_rounds: int) -> pa.Table:
    """The events whose code is due in one of some rounds, as partial counts."""
    pairs = events.select([_ENTITY, field]).rename_columns([_ENTITY, _CODE]).drop_null()
    if n_rounds > 1:
        pairs = pairs.filter(pairs[_CODE].to_numpy() % np.uint64(n_rounds) == turn)
    return pairs.append_column(_COUNT, pa.array(np.ones(len(pairs), np.int64)))


def _folded(partials: Iterable[pa.Table], keys: list[str]) -> pa.Table:
    """Merge partial sums by their keys. A column's first word says how: sum, min or max."""
    held: list[pa.Table] = []
    for partial in partials:
        names = [name for name in partial.column_names if name not in keys]
        groups = pa.concat_tables([*held, partial]).group_by(keys, use_threads=False)
        merged = groups.aggregate([(name, name[:3]) for name in names])
        merged = merged.rename_columns({f"{name}_{name[:3]}": name for name in names})
        held = [merged.select(partial.column_names)]
    return held[0]


def _of_number(name: str, sums: pa.Table) -> tuple[dict[str, Array], Variation]:
    """The totals of a number, from the merged sums."""
    known, whole, billionths, squares = (
        sums[f"sum {part} {name}"].to_numpy()
        for part in ("known", "whole", "billionths", "squares")
    )
    carried, billionths = np.divmod(billionths, _BILLION)
    total = np.round(whole + carried + billionths / _BILLION, 9)
    n_varying = pc.sum(pc.less(sums[f"min {name}"], sums[f"max {name}"])).as_py() or 0
    moments = (np.array([its.sum()]) for its in (total, squares, total**2 / np.maximum(known, 1)))
    variation = Variation(int(known.sum()), int((known > 0).sum()), n_varying, 0, *moments)
    return {f"known {name}": known, f"total {name}": total}, variation
