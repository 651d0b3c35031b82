"""A job's input on its way into a table: reduced if it is a log, and with any joined columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from swarmcluster.flows.columns.inference.first_rows import LABEL, guess_kind
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.job import Job
from swarmcluster.flows.sources import names
from swarmcluster.flows.sources.events.entities import Log
from swarmcluster.flows.sources.events.figures import shared_keys
from swarmcluster.flows.sources.events.recipe import Recipe, figures_named, select
from swarmcluster.flows.sources.events.resemblance import log_notices
from swarmcluster.flows.sources.events.roles import clock_and_order
from swarmcluster.flows.sources.join import Join
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.exclusion import is_excluded, without_excluded_keys
from swarmcluster.storage.readers.names import find_spelling, match_names
from swarmcluster.storage.readers.reader import AnyReader
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.ingest import Probe, Workers, ingest, probe
from swarmcluster.storage.table.layout import Feature, Layout
from swarmcluster.storage.table.reading import FirstLook
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

_FIGURE_BYTES = 8


@dataclass(frozen=True)
class _Rules:
    """The `LayoutRules` for rows that have figures or joined columns."""

    options: InputOptions  # as the readers take them
    columns: ColumnRules
    excluded: Sequence[str] = ()  # of the joined file
    known: dict[str, Any] = field(default_factory=dict)  # fields of the layout
    reasons: dict[str, str | None] = field(default_factory=dict)  # for `left_out`; None omits one
    unasked: Sequence[str] = ()  # columns that are described only if that tells something
    as_categories: Sequence[str] = ()  # described numbers that are labels

    @property
    def like(self) -> Layout | None:
        """The stored layout whose features the input must have, or None in a fit."""
        return self.columns.like

    def layout(
        self, sample: dict[str, pa.Array], excluded: Sequence[str], schema: FileSchema
    ) -> Layout:
        """The layout for a sample of each column but the `excluded` ones."""
        layout = self.columns.layout(sample, [*excluded, *self.excluded], schema)
        described = [
            Feature(one.name, "category", 0) if one.name in self.as_categories else one
            for one in layout.described
            if one.name not in self.unasked
        ]
        reasons = layout.left_out | dict.fromkeys(layout.left_out.keys() & self.unasked, "joined")
        for name, reason in self.reasons.items():
            if name in reasons or name not in sample:
                reasons[name] = reason  # type: ignore[assignment]
        left_out = {name: reason for name, reason in reasons.items() if reason}
        return replace(layout, described=described, left_out=left_out, **self.known)

    def with_late_columns(self, layout: Layout, late: dict[str, pa.Array]) -> Layout:
        """The layout, with its reasons revised by samples of the columns that began empty."""
        return self.columns.with_late_columns(layout, late)


class Source:
    """A job's input, once its first rows have been looked at."""

    def __init__(self, job: Job, rules: ColumnRules, earlier: Layout | None = None) -> None:
        """Look at the input. A log is reduced as that of the `earlier` layout was, if it can be."""
        self.job = job
        self.rules = rules
        self.log = None
        self.join = None
        if job.per is None:
            self.look = FirstLook(job.inputs, rules)
            key = job.id or (rules.like and rules.like.id)
        else:
            self.look = FirstLook(job.inputs, ColumnRules(_for_a_log(rules.options)))
            recipe = self._recipe_to_follow(earlier or rules.like)
            self.log = Log(job, self.look, recipe, applies=rules.like is not None)
            key = job.per
        if job.join is not None:
            self.join = Join(job, self.look, key)

    @property
    def joined_bytes(self) -> int:
        """The memory that the joined file takes."""
        return 0 if self.join is None else int(self.join.lookup.table.nbytes)

    @property
    def spilled_bytes(self) -> int:
        """The disk that a log's events take until they are added up."""
        return 0 if self.log is None else self.look.n_rows * self.log.event_bytes

    def probe(self) -> Probe:
        """Estimate the table's size, and refuse what is wrong with the input's first rows."""
        if self.log is None:
            self.look = self._with_joined(self.look)
            return probe(self.job.inputs, self.look.rules, self.look)
        roles, seen = self.log.roles, self.log.check_sample()
        n_shares = sum(map(len, shared_keys(roles, seen.levels).values()))
        width = 4 + len(roles.numbers) + n_shares
        n_rows = self.log.estimate_entities()
        features = [Feature(str(place), "number", 1) for place in range(width)]
        n_figures = width + len(roles.numbers) + len(roles.codes)
        table_bytes = n_rows * n_figures * _FIGURE_BYTES + self.joined_bytes
        layout = Layout(features, id=roles.per)
        return Probe(layout, n_rows, False, width, table_bytes, 0, 0, self.look)

    def ingest(
        self, url: str, work: str, rows_per_block: Callable[[int], int] | int, workers: Workers
    ) -> Table:
        """Read the input into a table at `url`. `work` is a folder in the run's workspace."""
        job, notices = self.job, []
        if self.log is None:
            look = self._with_joined(self.look)
            is_fit = self.rules.like is None and not (job.text or look.schema.cofactor is not None)
            notices += log_notices(look.sample, look.n_rows) if is_fit else []
        else:
            entities, notices = self.log.reduce(work)
            look = self._of_entities(entities, entities.recipe)
        if self.join is not None and workers.are_remote:
            self.join.lookup.store(f"{work}/joined")
        table = ingest(job.inputs, url, look.rules, rows_per_block, workers, look)
        read = [reader.file.name for reader in self.look.readers] if self.log else []
        if self.join is not None:
            notices += self.join.unmatched(table, must_match=self.rules.like is None)
            read += self.join.files
        if read or notices:
            files.remove(work)
            table.add(
                *(
                    [without_excluded_keys(one, job.exclude) for one in its]
                    for its in (notices, read)
                )
            )
        return Table(url)

    def _recipe_to_follow(self, earlier: Layout | None) -> Recipe | None:
        """The earlier run's recipe, if the log has the columns for its features.

        If it has not, a refit makes a new one, and a prediction is refused.
        """
        if earlier is None or earlier.recipe is None:
            return None
        recipe = Recipe.from_json(earlier.recipe)
        roles, features = recipe.roles, {one.name for one in earlier.features}
        if self.job.time and not find_spelling(
            clock_and_order(self.job.time)[0], [roles.clock or ""]
        ):
            raise InputError(f"The run's clock is {roles.clock!r}, so --time cannot name another.")
        used = [one.column for one in recipe.figures if one.name in features and one.column]
        needed = [roles.per, *filter(None, [roles.clock])]
        needed += [name for column in used for name in roles.derived.get(column, [column])]
        here = match_names(needed, self.look.sample)
        lacking = [name for name in dict.fromkeys(needed) if name not in here]
        if lacking and self.rules.like is not None:
            raise self.look.schema.error(
                f"it lacks {listed(map(repr, lacking))}, which the run's log had. "
                f"It has {listed(map(repr, self.look.sample))}."
            )
        return None if lacking else recipe

    def _with_joined(self, look: FirstLook) -> FirstLook:
        """A look at the input's rows with the joined columns, which are only described."""
        if self.join is None or look.rules is not self.rules:
            return look
        self.join.name_apart([*look.sample, *look.excluded])
        options = self.rules.options
        named = match_names(options.named_columns, self.join.lookup.columns).values()
        free = [name for name in self.join.lookup.columns if name not in named]
        describing = options.model_copy(update={"describe": options.describe + free})
        rules = _Rules(options, replace(self.rules, options=describing))
        return self._look(look.readers, rules, free, look.notices)

    def _of_entities(self, entities: AnyReader, recipe: Recipe) -> FirstLook:
        """A look at the entities, with rules that cluster the chosen figures and describe the rest."""
        assert self.log is not None
        options, joined = self.rules.options, []
        figures = [one for one in recipe.figures if not is_excluded(one.name, options.exclude)]
        own = [one.name for one in figures]
        if self.join is not None:
            self.join.name_apart([one.name for one in recipe.figures])
            self.join.lookup.key = recipe.roles.per
            joined = self.join.lookup.columns
        asked = [name for name in options.describe if not figures_named(name, figures)]
        asked = [name for name in asked if not find_spelling(name, self.look.sample)]
        columns, weights = select(figures, self.job, joined)
        roles = match_names(
            filter(None, [options.truth, options.weight, options.text]), own + joined
        )
        taken = {*match_names(columns + asked, own + joined).values(), *roles.values()}
        free = [name for name in own + joined if name not in taken]
        settings = {
            "id": recipe.roles.per,
            "columns": columns,
            "describe": asked + free,
            "kinds": {
                n: options.kinds[n]
                for n in options.kinds
                if not find_spelling(n, self.look.sample) or n in columns
            },
        }
        made_of = {one.column for one in recipe.figures} | {recipe.roles.per, recipe.roles.clock}
        made_of |= {name for pair in recipe.roles.derived.values() for name in pair}
        unused = [*self.log.unread, *(name for name in recipe.roles.columns if name not in made_of)]
        reasons: dict[str, str | None] = dict.fromkeys(unused, "gives no figure")
        reasons |= {one.name: None for one in figures if one.name != one.column}
        rules = _Rules(
            options,
            replace(self.rules, options=options.model_copy(update=settings)),
            known={"recipe": recipe.to_json(), "weights": weights},
            reasons=reasons,
            as_categories=[one.name for one in figures if one.measure == "commonest"],
        )
        return self._look([entities], rules, [name for name in free if name in joined], [])

    def _look(
        self, readers: list[AnyReader], rules: _Rules, free: list[str], notices: list[str]
    ) -> FirstLook:
        """Look at some readers' rows with the joined columns, of which no option names the `free`."""
        if self.join is not None:
            lookup = self.join.lookup
            for reader in readers:
                reader.join = lookup
            labels, unasked = [], []
            for name in free:
                guess = guess_kind(name, lookup.table[name].chunk(0)[:4096])
                if names.is_code(name):
                    labels.append(name)
                elif lookup.key and guess.reason not in (None, LABEL):
                    unasked.append(name)
            rules = replace(
                rules,
                excluded=self.join.excluded,
                known=rules.known | {"joined": lookup.columns},
                unasked=unasked,
                as_categories=[*rules.as_categories, *labels],
            )
        return FirstLook(self.job.inputs, rules, (readers, notices))


def _for_a_log(options: InputOptions) -> InputOptions:
    """The options with which a log's files are read. `--columns` may name figures, so it is not."""
    return options.model_copy(update={"columns": None})
