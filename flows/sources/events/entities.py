"""Reduce a log to its entities, whose table then has a reader as a file has.

`roles.py` says what the columns are, `scatter.py` sorts the events by entity, `totals.py` adds them
up, and `figures.py` makes the entities' columns of the totals.
"""

import shlex
from contextlib import closing
from dataclasses import replace
from functools import cached_property, reduce
from itertools import accumulate, chain, islice

import pyarrow as pa

from swarmcluster.clustering.core.tasks import active_client, map_items
from swarmcluster.flows.columns import names, parsed
from swarmcluster.flows.columns.encoder import COLUMNS
from swarmcluster.flows.job import Job, window_length
from swarmcluster.flows.sources.events import times
from swarmcluster.flows.sources.events.figures import (
    MEASURES,
    Figure,
    choose_figures,
    shared_keys,
)
from swarmcluster.flows.sources.events.gaps import Codes, find_gaps, gap_notices
from swarmcluster.flows.sources.events.recipe import Recipe
from swarmcluster.flows.sources.events.roles import (
    CATEGORY,
    CODE,
    Roles,
    clock_and_order,
    find_roles,
)
from swarmcluster.flows.sources.events.scatter import ID, Scatter, Seen, by_partition
from swarmcluster.flows.sources.events.slices import Slice
from swarmcluster.flows.sources.events.totals import Summary, Totalled, Totals, Variation
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.reader import Batches, InputFile, Reader, ReadLog
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.portions import divide
from swarmcluster.storage.table.reading import FirstLook, Reading
from swarmcluster.storage.wording import count

# Adding a partition up takes this if each event is another entity's, and a copy or two of it.
_PARTITION_BYTES = 96 * 2**20
_SUMS_BYTES, _SHARE_BYTES = 48, 8  # of an event's time, or of one of its numbers or codes
_MOST_PARTITIONS = 256  # or the number of slices would grow as the square of the log
_BATCH_ROWS = 2**16
_MOST_NOTICES = 8


class EntityReader(Reader[FileSchema]):
    """Reads the figures of a log's entities from their stored totals."""

    format = "a log's totals"
    is_in_run = True

    def __init__(self, job: Job, recipe: Recipe, totals: list[Slice], schema: FileSchema) -> None:
        """Take the totals of each partition, and the schema that `inspect` gives."""
        size = sum(one.stop for one in totals)
        super().__init__(InputFile(totals[0].url, schema.name, type(self), size, "", {}), job)
        self.recipe = recipe
        self.totals = totals
        self._given = schema

    def inspect(self) -> FileSchema:
        """Return the schema that the reduction has made."""
        return self._given

    def boundaries(self) -> list[int]:
        """Where each partition starts, and where the last one ends."""
        return [0, *accumulate(one.n_rows for one in self.totals)]

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the entities of the partitions that start within `rows`."""
        recipe = self.recipe
        for start, stored in zip(self.boundaries(), self.totals, strict=False):
            if rows is None or start in rows:
                whole = stored.read()
                for at in range(0, len(whole), _BATCH_ROWS):
                    totals = whole[at : at + _BATCH_ROWS]
                    made = {
                        one.name: MEASURES[one.measure](totals, one, recipe.latest)
                        for one in recipe.figures
                    }
                    yield pa.table({recipe.roles.per: totals[ID], **made})


class Log:
    """A log of events, before it is reduced."""

    def __init__(self, job: Job, look: FirstLook, earlier: Recipe | None, *, applies: bool) -> None:
        """Judge a log by its sample, or by the `earlier` recipe of a run that it follows.

        If it `applies` that run, recency counts from that run's latest event, or from a later one.
        """
        self.job = job
        self.look = look
        self.earlier = earlier
        self.applies = applies
        self.portions = divide(look.readers)
        sample = look.sample
        if earlier is None:
            self.roles = find_roles(job, sample, look.schema)
        else:
            here = match_names(earlier.roles.columns, sample)
            sample = sample | {name: sample[its] for name, its in here.items()}
            truth = match_names(filter(None, [job.truth]), look.sample).values()
            roles = earlier.roles.within(here)
            self.roles = replace(roles, kinds=dict.fromkeys(truth, CATEGORY) | roles.kinds)
        self.sample = sample
        self.unit = times.unit_of(sample[self.roles.clock]) if self.roles.clock else 0

    @property
    def event_bytes(self) -> int:
        """About the bytes in which one event is kept."""
        return 8 * (3 + len(self.roles.numbers) + len(self.roles.codes))

    @property
    def n_shares(self) -> int:
        """About how many shares an entity has, to judge by the first events."""
        return sum(map(len, shared_keys(self.roles, self._first_events.levels).values()))

    @property
    def _partition_events(self) -> int:
        """How many events a partition should have."""
        n_sums = 1 + len(self.roles.numbers) + len(self.roles.codes)
        return _PARTITION_BYTES // (_SUMS_BYTES * n_sums + _SHARE_BYTES * self.n_shares)

    @cached_property
    def _first_events(self) -> Seen:
        """Read the first batch of events, and refuse what the reduction would refuse in it."""
        scatter, seen = Scatter(self.roles, times.Spelling(unit=self.unit), 1, ""), Seen()
        with closing(Reading(self.portions[0].sections, self.roles.columns)) as reading:
            for part in islice(reading.parts, 1):
                scatter.events(part, seen)
        return seen

    def reduce(self, url: str) -> tuple[EntityReader, list[str]]:
        """Add up the events in the folder `url`. Returns the entities' reader, and notices."""
        roles, order, seen = self._scattered(f"{url}/events")
        if not seen.n_events:
            timed = f" and a time in {roles.clock!r}" if roles.clock else ""
            raise self.look.schema.error(f"no event has an entity in {roles.per!r}{timed}.")
        for name in sorted(n for n in seen.unread if seen.n_unread[n] > 1 and not seen.ends[n]):
            expected = _parser(roles, name).expected
            raise self.look.schema.error(
                f"no cell of {name!r} is {expected}. One is {seen.unread[name]!r}."
            )
        latest = (
            max(seen.latest, self.earlier.latest) if self.earlier and self.applies else seen.latest
        )
        start = None
        if self.job.window:
            length = round(window_length(self.job.window).total_seconds() * times.SECOND)
            start = latest - length
        if start is not None and seen.latest <= start:
            raise self.look.schema.error(
                f"no event lies in the model's window, the {self.job.window} up to "
                f"{times.as_day(latest)}."
            )
        done = self._totalled(roles, seen, start, f"{url}/totals")
        files.remove(f"{url}/events")

        totals = [one.totals for one in done if one.totals.n_rows]
        n_entities = sum(one.n_rows for one in totals)
        whole = reduce(Summary.plus, (one.summary for one in done))
        if n_entities == seen.n_events and not self.applies:
            raise self.look.schema.error(
                f"each value of {roles.per!r} has one row, so --per has nothing to add up. "
                "Give it as --id."
            )
        earliest = seen.earliest if start is None else max(seen.earliest, start)
        recipe = Recipe(roles, order, earliest, latest, self._figures(roles, seen, whole))
        until = f", up to {times.as_day(latest)}" if roles.clock and latest > 0 else ""
        within = f" of the last {self.job.window}" if self.job.window else ""
        read = [reader.file.name for reader in self.look.readers]
        steps = [
            one.describe().replace(COLUMNS, name)
            for name in roles.kinds
            if (one := roles.encoder(name))
        ]
        steps.append(f"added up {count(whole.n_events, 'event')}{within} per {roles.per}{until}")
        schema = FileSchema(
            read[0] if len(read) == 1 else "The log",
            n_rows=n_entities,
            id_column=roles.per,
            excluded=self.look.excluded,
            steps=steps,
        )
        notices = self._notices(recipe, seen, whole)
        return EntityReader(self.job, recipe, totals, schema), notices

    def _scattered(self, url: str) -> tuple[Roles, str | None, Seen]:
        """Sort the events into partitions. Returns the roles and the dates' order that held.

        If the whole log overturns what was assumed of those or of gaps, it is read again.
        """
        given = clock_and_order(self.job.time or "")[1]
        usual = given or (self.earlier.order if self.earlier else None)
        shown = self._first_events.orders.keys() - {times.EITHER}
        roles, order = self.roles, min(shown, default=usual or times.MONTH_FIRST)
        n_partitions = min(self.look.n_rows // self._partition_events + 1, _MOST_PARTITIONS)
        roles = replace(roles, gaps=self._gaps(roles, {}))
        while True:
            seen = self._read(Scatter(roles, times.Spelling(order, self.unit), n_partitions, url))
            found = _order_shown(seen.orders, given, usual, roles, self.look.schema)
            gaps = self._gaps(roles, seen.ends)
            holds = not seen.coded and gaps == roles.gaps
            if holds and (times.EITHER not in seen.orders or found == order):
                return roles, found, seen
            if self.earlier and seen.coded:
                raise self.look.schema.error(
                    f"{min(seen.coded)!r} has codes with letters, where the run had numbers."
                )
            roles = replace(roles, kinds=roles.kinds | dict.fromkeys(seen.coded, CODE), gaps=gaps)
            order = found or order

    def _gaps(self, roles: Roles, ends: dict[str, list[float]]) -> Codes:
        """The codes for gaps: those of the earlier run, and unless that is applied, this log's."""
        if self.applies:
            return self.roles.gaps
        given = match_names(self.job.kinds, roles.kinds).values()
        decimal = self.job.decimal or self.look.schema.decimal or "."
        return find_gaps(replace(roles, gaps=self.roles.gaps), self.sample, decimal, ends, [*given])

    def _read(self, scatter: Scatter) -> Seen:
        """Run the first pass. What the workers cannot see is read here."""
        read = scatter.read if active_client() is None else scatter.read_if_in_reach
        outcomes = map_items("reading events", read, self.portions, len(self.portions))
        seen = Seen()
        for portion, outcome in zip(self.portions, outcomes, strict=True):
            if isinstance(outcome := outcome or scatter.read(portion), InputError):
                raise outcome
            seen.extend(outcome)
        return seen

    def _totalled(self, roles: Roles, seen: Seen, start: int | None, url: str) -> list[Totalled]:
        """Run the second pass."""
        counted = shared_keys(roles, seen.levels)
        if self.earlier is not None:
            shares = [one for one in self.earlier.figures if one.measure == "share"]
            counted = {n: [str(s.key) for s in shares if s.column == n] for n in roles.codes}
            for name in (n for n in roles.codes if counted[n] and seen.levels[n] is None):
                raise self.look.schema.error(f"{name!r} has far more values than the run had.")
        labels = {name: its.labels for name, its in seen.levels.items() if its}
        id_type = pa.string() if seen.has_text_ids else pa.int64()
        sizes = len(seen.slices[0]), self._partition_events
        totals = Totals(roles, id_type, start, labels, counted, *sizes, url)
        numbered = list(by_partition(seen.slices).items())
        done = map_items("adding up events", totals.add_up, numbered, len(numbered))
        return list(chain.from_iterable(done))

    def _figures(self, roles: Roles, seen: Seen, whole: Summary) -> list[Figure]:
        """The entities' figures: those of the earlier run, or else those that suit this log."""
        known = [*roles.numbers, *roles.columns, None]
        if self.earlier is None:
            figures = choose_figures(roles, seen.levels, whole)
        else:
            figures = [one for one in self.earlier.figures if one.column in known]
        for flag, name in {"--truth": self.job.truth, "--weight": self.job.weight}.items():
            if name and (column := match_names([name], roles.kinds).get(name)):
                self._check_own(flag, column, whole.variations[column], seen)
                measure = "mean" if column in roles.numbers else "commonest"
                figures = [one for one in figures if column not in (one.column, one.name)]
                figures.append(Figure(column, measure, column))
        return figures

    def _check_own(self, flag: str, name: str, variation: Variation, seen: Seen) -> None:
        """Refuse a column that cannot give each entity its one truth or weight."""
        if flag == "--weight" and variation.n_varying:
            raise InputError(
                f"With --per, --weight is the weight of an entity, but {name!r} differs among an "
                "entity's events. Name a figure, such as frequency."
            )
        if name in seen.levels and seen.levels[name] is None:
            raise InputError(f"{name!r} has too many different values to be {flag} in a log.")

    def _notices(self, recipe: Recipe, seen: Seen, whole: Summary) -> list[str]:
        """Say what was left out, and where the figures may not mean what the user expects."""
        roles = recipe.roles
        notices = list(dict.fromkeys(self.look.notices + seen.notices))[:_MOST_NOTICES]
        for n, what in [
            (seen.n_without_entity, f"no {roles.per!r}"),
            (seen.n_without_time, f"no time in {roles.clock!r}"),
        ]:
            if n:
                notices.append(f"Left out {count(n, 'event')} with {what}.")
        if whole.n_lapsed:
            notices.append(
                f"Left out {count(whole.n_lapsed, 'value')} of {roles.per!r} with no event in "
                f"the last {self.job.window}."
            )
        notices += gap_notices(seen.met_gaps, advises=not self.applies)
        notices += [
            _parser(roles, name).unread_notice(name, seen.n_unread[name], cell)
            for name, cell in sorted(seen.unread.items())
        ]
        notices += [
            f"{name!r} is not added up, since its cells are no numbers in one unit or currency."
            for name in roles.codes
            if not roles.amount and names.money_rank(name) is not None
            if len(parsed.cells_with_digits(self.sample[name]))
        ]
        if roles.amount and (n := whole.n_events - whole.variations[roles.amount].n_events):
            events = count(n, "event")
            notices.append(f"{roles.amount!r} is missing in {events}, and counts as 0.")
        if roles.clock is None:
            notices.append("The log has no clock, and so no recency or tenure. --time names one.")
        elif self.earlier and self.applies:
            ours, theirs = (one.latest - one.earliest for one in (recipe, self.earlier))
            if seen.earliest > self.earlier.earliest + theirs // 2 and 2 * ours < theirs:
                notices.append(
                    f"These events start on {times.as_day(seen.earliest)}, and the model's on "
                    f"{times.as_day(self.earlier.earliest)}. An entity is judged only by the "
                    "events that are given, so add the earlier ones of those that are not new."
                )
        return notices


def _parser(roles: Roles, name: str) -> parsed.Parsed:
    """The encoder that reads the cells of a quantity or a duration."""
    encoder = roles.encoder(name)
    assert isinstance(encoder, parsed.Parsed)
    return encoder


def _order_shown(
    orders: dict[str, str], given: str | None, usual: str | None, roles: Roles, schema: FileSchema
) -> str | None:
    """The order of day and month that a log's dates show, or else the `usual` one.

    Refuses dates that show both, or neither, or not the one that is `given`.
    """
    shown = sorted(orders.keys() - {times.EITHER})
    if len(shown) > 1:
        raise schema.error(
            f"{roles.clock!r} has dates with the day first, such as {orders[times.DAY_FIRST]}, and "
            f"with the month first, such as {orders[times.MONTH_FIRST]}. Write them all one way."
        )
    if given and shown and shown != [given]:
        other = orders[shown[0]]
        raise schema.error(f"--time says {given}, but {roles.clock!r} has dates such as {other}.")
    if orders and not shown and not usual:
        name = shlex.quote(str(roles.clock))
        raise schema.error(
            f"the dates in {roles.clock!r}, such as {orders[times.EITHER]}, may have the day or "
            f"the month first. Say which, with --time {name}:dmy or --time {name}:mdy."
        )
    return shown[0] if shown else usual
