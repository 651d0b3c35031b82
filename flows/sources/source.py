"""A job's input on its way into a table: reduced if it is a log, and with any joined columns."""

from collections.abc import Callable
from functools import partial

from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.job import Job
from swarmcluster.flows.sources.events.entities import Log
from swarmcluster.flows.sources.events.estimate import check_names, estimated
from swarmcluster.flows.sources.events.recipe import recipe_to_follow
from swarmcluster.flows.sources.events.resemblance import log_notices
from swarmcluster.flows.sources.join import Join
from swarmcluster.flows.sources.rules import SourceRules
from swarmcluster.storage import files
from swarmcluster.storage.readers.exclusion import in_joined_file, without_excluded_keys
from swarmcluster.storage.readers.reader import AnyReader
from swarmcluster.storage.table.ingest import Workers, ingest
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.probe import Probe, probe
from swarmcluster.storage.table.reading import FirstLook
from swarmcluster.storage.table.stored import Table


class Source:
    """A job's input, once a sample of it has been read."""

    def __init__(self, job: Job, rules: ColumnRules, earlier: Layout | None = None) -> None:
        """Look at the input. A log is reduced as that of the `earlier` layout was, if it can be."""
        self.job = job
        self.rules = rules
        self.log = None
        self.join = None
        self._is_fit = rules.like is None
        if job.per is None:
            self.look = FirstLook(job.inputs, rules)
            key = job.id or (rules.like.id if rules.like else None)
        else:
            # `--columns` may name figures, of which the readers know nothing.
            options = rules.options.model_copy(update={"columns": None})
            self.look = FirstLook(job.inputs, ColumnRules(options))
            recipe = recipe_to_follow(earlier or rules.like, job, self.look, must=not self._is_fit)
            self.log = Log(job, self.look, recipe, applies=not self._is_fit)
            key = job.per
        if job.join is not None:
            self.join = Join(job, self.look, key)
            if self.log is None:
                self.join.name_apart(self.look.sample)
                self.look = self._joined(self.look.readers, self.look.notices, SourceRules(rules))

    @property
    def joined_bytes(self) -> int:
        """The memory that the joined file takes."""
        return 0 if self.join is None else int(self.join.lookup.table.nbytes)

    @property
    def spilled_bytes(self) -> int:
        """The disk that a log's events take until they are added up."""
        return 0 if self.log is None else self.look.n_rows * self.log.event_bytes

    def probe(self) -> Probe:
        """Estimate the table's size, and refuse what is wrong with the sample or the options."""
        if self.log is None:
            return probe(self.job.inputs, self.look.rules, self.look)
        if self._is_fit:
            joined = [*self.join.lookup.columns, *self.join.excluded] if self.join else []
            check_names(self.log, joined, self.rules.earlier_exclude)
        return estimated(self.log, self.joined_bytes)

    def ingest(
        self, url: str, work: str, rows_per_block: Callable[[int], int] | int, workers: Workers
    ) -> Table:
        """Read the input into a table at `url`. `work` is a folder in the run's workspace."""
        look = self.look
        notices: list[str] = []
        also_read = []
        if self.log is not None:
            look, notices = self._reduced(self.log, work)
            also_read = list(dict.fromkeys(reader.file.name for reader in self.look.readers))
        if self.join is not None and workers.are_remote:
            self.join.lookup.store(f"{work}/joined")
        table = ingest(self.job.inputs, url, look.rules, rows_per_block, workers, look)
        if self.join is not None:
            notices += self.join.unmatched(table, must_match=self._is_fit)
            also_read += self.join.files
        if self._is_fit and not (self.log or table.layout.text or table.layout.is_cytometry):
            notices += log_notices(look.sample, look.n_rows)
        if also_read:
            files.remove(work)
        hidden = partial(without_excluded_keys, exclude=in_joined_file(self.job.exclude))
        versions = {hidden(name): n for name, n in self.look.versions.items()}
        return table.with_more([*map(hidden, notices)], [*map(hidden, also_read)], versions)

    def _reduced(self, log: Log, work: str) -> tuple[FirstLook, list[str]]:
        """Reduce the log. Returns a look at its entities, and notices."""
        entities, notices = log.reduce(work)
        recipe, joined = entities.recipe, []
        if self.join is not None:
            self.join.name_apart([one.name for one in recipe.figures])
            joined = self.join.lookup.columns
        rules = SourceRules(self.rules).with_figures(recipe, [*self.look.sample], joined)
        return self._joined([entities], [], rules), notices

    def _joined(
        self, readers: list[AnyReader], notices: list[str], rules: SourceRules
    ) -> FirstLook:
        """Look at some readers' rows, with the columns of any joined file."""
        if self.join is not None:
            rules = rules.with_joined(self.join)
            for reader in readers:
                reader.join = self.join.lookup
        return FirstLook(self.job.inputs, rules, (readers, notices))
