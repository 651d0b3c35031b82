"""The first pass over a log: read its events, and sort them into *partitions* by their entity.

A partition is a range of the entities' hashes, so all partitions in turn give the entities in an
order that does not depend on how many there are. Events are kept as an ID, a time, float64 numbers
and the hashes of codes.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names, parsed, tags
from swarmcluster.flows.sources.events import times
from swarmcluster.flows.sources.events.gaps import range_of, with_gaps
from swarmcluster.flows.sources.events.roles import CATEGORY, NUMBER, SPEND, Roles
from swarmcluster.flows.sources.events.slices import Slice, write_slices
from swarmcluster.flows.sources.keys import as_keys, hashes
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.locations import is_in_reach
from swarmcluster.storage.readers.numbers import BadValue
from swarmcluster.storage.table.portions import Portion
from swarmcluster.storage.table.reading import Reading
from swarmcluster.storage.table.tally import MOST_CATEGORIES
from swarmcluster.storage.table.writer import BadCell, Part
from swarmcluster.storage.wording import listed

ID, TIME = "id", "time"
HELD_BYTES = 2**25
"""A task writes its events out when it holds so many bytes of them."""

_CODE_WITH_LETTERS = re.compile(r"[A-Za-z]+[-_]?\d+\w*|\d{3,}[A-Za-z]{1,2}")


def number_field(name: str) -> str:
    """What a column of numbers is called among the stored events."""
    return f"number {name}"


def code_field(name: str) -> str:
    """What a column of codes is called among the stored events."""
    return f"code {name}"


@dataclass
class Levels:
    """The different values of a code or a category, by their keys."""

    counts: Counter[str] = field(default_factory=Counter)
    labels: dict[str, str] = field(default_factory=dict)  # the first spelling in sorted order

    def add(self, key: str, label: str, n: int) -> None:
        """Count n more events of a value."""
        self.counts[key] += n
        self.labels[key] = min(label, self.labels.get(key, label))


@dataclass
class Seen:
    """What a pass has found in some of a log's events. It does not depend on their order."""

    n_events: int = 0
    n_without_entity: int = 0
    n_without_time: int = 0
    earliest: int = np.iinfo(np.int64).max
    latest: int = times.NO_TIME
    has_text_ids: bool = False
    orders: dict[str, str] = field(default_factory=dict)  # as `Times` has them
    levels: dict[str, Levels | None] = field(default_factory=dict)  # None if there are too many
    coded: set[str] = field(default_factory=set)  # columns of numbers that turned out to be codes
    ends: dict[str, list[float]] = field(
        default_factory=dict
    )  # of each number, with its gaps' codes
    met_gaps: set[tuple[str, float]] = field(default_factory=set)  # a column, and a code in it
    n_unread: Counter[str] = field(default_factory=Counter)  # cells that do not fit their unit
    unread: dict[str, str] = field(default_factory=dict)  # the first such cell in sorted order
    notices: list[str] = field(default_factory=list)
    slices: list[list[Slice]] = field(default_factory=list)  # by file and partition

    def extend(self, other: "Seen") -> None:
        """Take in what was found in other events."""
        self.n_events += other.n_events
        self.n_without_entity += other.n_without_entity
        self.n_without_time += other.n_without_time
        self.earliest = min(self.earliest, other.earliest)
        self.latest = max(self.latest, other.latest)
        self.has_text_ids |= other.has_text_ids
        self.orders = other.orders | self.orders
        self.coded |= other.coded
        self.met_gaps |= other.met_gaps
        for name, ends in other.ends.items():
            self.add_ends(name, ends)
        for name, cell in other.unread.items():
            self.add_unread(name, cell, other.n_unread[name])
        self.notices += other.notices
        self.slices += other.slices
        for name, its in other.levels.items():
            found = [(key, its.labels[key], n) for key, n in its.counts.items()] if its else None
            self.add_levels(name, found)

    def add_ends(self, name: str, ends: list[float]) -> None:
        """Take in the least and the greatest of some values of a number."""
        self.ends[name] = range_of(np.array([*ends, *self.ends.get(name, [])]))

    def add_unread(self, name: str, cell: str, n: int) -> None:
        """Count n more cells that could not be read, of which `cell` is one."""
        self.n_unread[name] += n
        self.unread[name] = min(cell, self.unread.get(name, cell))

    def add_levels(self, name: str, found: Iterable[tuple[str, str, int]] | None) -> None:
        """Take in the key, label and count of some values of a column; None for too many."""
        levels = self.levels.setdefault(name, Levels())
        if levels is not None and found is not None:
            for one in found:
                levels.add(*one)
        if levels is None or found is None or len(levels.counts) > MOST_CATEGORIES:
            self.levels[name] = None


@dataclass(frozen=True)
class Scatter:
    """The task that reads one portion of a log, and all that it needs."""

    roles: Roles
    spelling: times.Spelling
    n_partitions: int
    url: str  # of a folder in the workspace

    def read_if_in_reach(self, portion: Portion) -> Seen | InputError | None:
        """`read`, or None on a machine that does not see the files."""
        is_seen = all(is_in_reach(section.reader) for section in portion.sections)
        return self.read(portion) if is_seen else None

    def read(self, portion: Portion) -> Seen | InputError:
        """Store a portion's events. A fault is returned, so that the first one is reported."""
        seen = Seen()
        try:
            with closing(Reading(portion.sections, self.roles.columns)) as reading:
                for events in gathered(self.events(part, seen) for part in reading.parts):
                    url = f"{self.url}/{portion.number}-{len(seen.slices)}"
                    tables = partitioned(events, self.n_partitions, range(self.n_partitions))
                    seen.slices.append(write_slices(url, tables))
        except InputError as fault:
            return fault
        seen.notices += reading.log.notices
        return seen

    def events(self, part: Part, seen: Seen) -> pa.Table:
        """A part's events that have an entity and a time, in the form in which they are kept."""
        roles, columns = self.roles, self._columns(part)
        made = {ID: as_keys(columns[roles.per])}
        is_kept = np.asarray(made[ID].is_valid())
        seen.n_without_entity += int((~is_kept).sum())
        if roles.clock:
            made[TIME] = self._times(part, roles.clock, columns, seen)
            seen.n_without_time += int((is_kept & (made[TIME] == times.NO_TIME)).sum())
            is_kept = is_kept & (made[TIME] != times.NO_TIME)
            seen.earliest = int(made[TIME].min(where=is_kept, initial=seen.earliest))
            seen.latest = int(made[TIME].max(where=is_kept, initial=seen.latest))
        seen.n_events += int(is_kept.sum())
        seen.has_text_ids |= values.is_text(made[ID].type)

        for name, kind in roles.kinds.items():
            if kind == NUMBER:
                x = self._numbers(part, name, columns[name], seen)
                seen.add_ends(name, range_of(x))
                made[number_field(name)], met = with_gaps(x, roles.gaps.get(name, []))
                seen.met_gaps |= {(name, code) for code in met}
            else:
                made[code_field(name)] = self._codes(name, columns[name], seen)
        for name, (first, second) in roles.derived.items():
            if name == SPEND:
                x = made[number_field(first)] * made[number_field(second)]
            else:
                ends = self._times(part, second, columns, seen)
                x = np.where(ends >= made[TIME], (ends - made[TIME]) / (60 * times.SECOND), np.nan)
            made[number_field(name)] = x
        return pa.table(made) if is_kept.all() else pa.table(made).filter(is_kept)

    def _columns(self, part: Part) -> dict[str, pa.Array]:
        """The columns of a part that have a role. Refuses a file that lacks one."""
        rows, wanted = part.rows, self.roles.columns
        held = {name: values.plain(rows[name]) for name in wanted if name in rows.column_names}
        lacking = [n for n in wanted if n not in held and self.roles.kinds.get(n) != CATEGORY]
        if lacking and part.reader.schema.fixed_columns:
            raise part.reader.error(
                f"it lacks {listed(map(repr, lacking))}, which other files have. "
                "Add it there, or leave it out everywhere with --exclude."
            )
        return dict.fromkeys(wanted, pa.nulls(len(rows))) | held

    def _times(self, part: Part, name: str, columns: dict[str, pa.Array], seen: Seen) -> Array:
        """Read a column of dates."""
        try:
            read = times.read_times(columns[name], self.spelling, part.decimal)
        except BadValue as bad:
            raise _located(part, name, bad) from None
        seen.orders = read.orders | seen.orders
        return read.values

    def _numbers(self, part: Part, name: str, column: pa.Array, seen: Seen) -> Array:
        """A column as float64. If it has units, a cell that does not fit them is a counted gap."""
        encoder = self.roles.encoder(name)
        in_seconds = self.roles.units.get(name, {}).get("unit") == "s"
        is_plain = values.is_numeric(column.type) or (
            in_seconds and pa.types.is_duration(column.type)
        )
        if encoder is None or is_plain:
            return _plain_numbers(part, name, column, seen)
        x = (encoder.with_decimal(part.decimal) if part.decimal else encoder).transform(column)[
            :, 0
        ]
        if len(unread := parsed.as_cells(column.filter(np.isnan(x))).drop_null()):
            seen.add_unread(name, pc.min(unread).as_py(), len(unread))
        return np.asarray(x)

    def _codes(self, name: str, column: pa.Array, seen: Seen) -> pa.Array:
        """The hashes of a code or a category. Its values are counted while they are few."""
        is_category = self.roles.kinds[name] == CATEGORY
        if separator := self.roles.separators.get(name):
            column = tags.in_one_spelling(column, separator)
        if not is_category and seen.levels.get(name, Levels()) is None:
            keys = as_keys(column)
            return pa.array(hashes(keys), mask=np.asarray(keys.is_null()))
        encoded = (values.as_text(column) if is_category else as_keys(column)).dictionary_encode()
        labels = keys = encoded.dictionary
        places = encoded.indices
        if is_category:
            known, labels = values.to_classes(labels, words=self.roles.words.get(name, []))
            places = pc.index_in(places, pa.array(known, places.type))
            labels = pc.replace_substring_regex(labels, r"^(-?\d+)\.0$", r"\1")
            keys = pc.utf8_lower(labels)
        found = None
        if len(pc.unique(keys)) <= MOST_CATEGORIES:
            counts = np.bincount(places.drop_null(), minlength=len(keys)).tolist()
            texts = (values.as_text(one).to_pylist() for one in (keys, labels))
            found = zip(*texts, counts, strict=True)
        seen.add_levels(name, found)
        return pa.array(hashes(keys)).take(places)


def partitioned(events: pa.Table, n_partitions: int, among: range) -> list[pa.Table]:
    """Divide events among some of so many partitions, which must hold them all."""
    high = np.concatenate([hashes(ids) for ids in events[ID].chunks]) >> np.uint64(32)
    places = ((high * np.uint64(n_partitions)) >> np.uint64(32)) - np.uint64(among.start)
    places = places.astype(np.min_scalar_type(len(among)))  # for NumPy's radix sort
    events = events.take(np.argsort(places, kind="stable"))
    ends = np.bincount(places, minlength=len(among)).cumsum().tolist()
    return [events[start:stop] for start, stop in pairwise([0, *ends])]


def by_partition(written: list[list[Slice]]) -> dict[int, list[Slice]]:
    """Sort the slices of some files by their partition's place, leaving out the empty ones."""
    found = ([one for one in its if one.n_rows] for its in zip(*written, strict=True))
    return {place: slices for place, slices in enumerate(found) if slices}


def gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join tables of events until they take `HELD_BYTES`, or their IDs change their type."""
    held: list[pa.Table] = []
    n_bytes = 0
    for table in filter(len, tables):
        if held and (n_bytes >= HELD_BYTES or table.schema != held[0].schema):
            yield pa.concat_tables(held)
            held = []
            n_bytes = 0
        held.append(table)
        n_bytes += table.nbytes
    if held:
        yield pa.concat_tables(held)


def _plain_numbers(part: Part, name: str, column: pa.Array, seen: Seen) -> Array:
    """A column as float64, with NaN for a gap. A cell such as C5378 shows that it is a code."""
    if pa.types.is_duration(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    try:
        return values.to_numbers(column, part.decimal, part.usual_decimals).astype(np.float64)
    except BadValue as bad:
        is_coded = _CODE_WITH_LETTERS.fullmatch(str(column[bad.row]).strip())
        if not is_coded or names.adds_up(name) or names.is_price(name):
            raise _located(part, name, bad) from None
    seen.coded.add(name)
    return np.full(len(column), np.nan)


def _located(part: Part, name: str, bad: BadValue) -> Exception:
    """The InputError for a value, with its file, line and column."""
    return BadCell(part, bad.row, name, bad.problem).explained()
