"""Pick the clusters that the report shows, and work out what sets each apart."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from swarmcluster.clustering.metrics.many_clusters import shown_clusters
from swarmcluster.flows.columns.names import words
from swarmcluster.flows.record.declared import Family
from swarmcluster.flows.results.column_stats import ColumnStats
from swarmcluster.flows.results.report.colours import NOT_SHOWN, colours
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.results.titles import TitleMaker
from swarmcluster.flows.results.traits import Traits, cluster_keywords
from swarmcluster.flows.results.wording import clip

FEW_CLUSTERS = 24  # so many fit side by side on half a page
_MOST_DIFFERENCES = 5
_LONGEST_TITLE = 200
# What rows are called if their ID is named after one of these, as in "CustomerID".
_NOUNS = {
    *("account", "cell", "client", "customer", "employee", "member", "patient", "player"),
    *("product", "respondent", "store", "student", "subscriber", "user", "visitor"),
}


class Difference(NamedTuple):
    """A cluster's mean and median in one column, beside the other clusters' mean, as text."""

    column: int  # its position in the profile
    name: str
    higher: bool | None  # None on a circle
    here: str
    median: str
    elsewhere: str
    basis: str  # how many of the cluster's rows have a value, unless nearly all do


@dataclass(frozen=True)
class ShownCluster:
    """A cluster as the report shows it: its title, colour, size and what sets it apart."""

    label: int  # the model's, which indexes the scores
    number: int  # the user's
    title: str
    colour: str
    rows: int
    share: float
    differences: list[Difference]
    keywords: list[str]

    def caption(self, length: int) -> str:
        """The cluster's label in a plot: its title cut to `length`, then its number."""
        return f"{clip(self.title, length)}  ({self.number})"


class Findings(Traits):
    """What the report's page and plots show of a run: its clusters, titles and colours."""

    def __init__(self, run: StoredRun) -> None:
        """Read the run's scores, topics and metrics."""
        super().__init__(run.scores, cluster_keywords(run.topics), run.space, run.marker_scale)
        self.run = run
        self.metrics = run.metrics
        self.topics = {one["cluster"]: one for one in run.topics["topics"]} if run.topics else {}
        self.topic_tree = run.topics["tree"] if run.topics else []
        self.title_maker = TitleMaker(self.clustered) if self.clustered else None
        self.n_kept: int = self.metrics["n_rows"] - self.metrics["set_aside"]

    @cached_property
    def noun(self) -> str:
        """The report's word for a row: "document", a word from the ID's name, or "row"."""
        if self.topics:
            return "document"
        said = [word.lower().removesuffix("id") for word in words(self.run.table.layout.id or "")]
        return next((word for word in said if word in _NOUNS), "row")

    @cached_property
    def clusters(self) -> list[ShownCluster]:
        """The clusters that the report shows, largest first. Of many, the largest and smallest."""
        sizes = self.scores["sizes"]
        numbers = self.scores["numbers"].tolist()
        shown = shown_clusters(sizes, self.scores["numbers"]).tolist()
        coloured = colours({numbers[c]: numbers[self.scores["nearest"][c]] for c in shown})
        return [self.cluster(c, coloured[numbers[c]]) for c in shown]

    def cluster(self, c: int, colour: str) -> ShownCluster:
        """The cluster with label c, whether or not the report shows it."""
        number = int(self.scores["numbers"][c])
        n_rows = int(self.scores["sizes"][c])
        return ShownCluster(
            label=c,
            number=number,
            title=self.title(c),
            colour=colour,
            rows=n_rows,
            share=n_rows / self.n_kept,
            differences=_differences(self.title_maker, c, n_rows) if self.title_maker else [],
            keywords=[clip(w, 36) for w in self.keywords.get(number, [])],
        )

    def clusters_of(self, family: Family) -> list[ShownCluster]:
        """Those of a family's clusters that the report shows, largest first."""
        numbers = set(family["clusters"])
        return [cluster for cluster in self.clusters if cluster.number in numbers]

    def family_of(self, cluster: ShownCluster) -> Family | None:
        """The family that a cluster is shown under, if there are families."""
        families = self.run.families.values()
        return next((one for one in families if cluster.number in one["clusters"]), None)

    def title(self, label: int) -> str:
        """The title of the cluster with this label, whether or not the report shows it."""
        number = int(self.scores["numbers"][label])
        return clip(self.run.titles.get(number, f"Cluster {number}"), _LONGEST_TITLE)

    def colour_of_model_label(self, label: int) -> str:
        """The report's colour for one of the estimator's labels, following any merges."""
        number = int(self.run.numbers[label]) if 0 <= label < len(self.run.numbers) else -1
        for step in self.run.edits:
            if number in step["from"] and number not in step["to"]:
                number = step["to"][0]
        return next((one.colour for one in self.clusters if one.number == number), NOT_SHOWN)


def difference(stats: ColumnStats, c: int, j: int, n_rows: int) -> Difference:
    """Compare cluster c, of so many rows, with the other clusters in column j, as text."""
    here = stats.means[c, j]
    rest = stats.elsewhere(c, j)
    medians = stats.medians
    median = "" if medians is None or stats.is_share[j] else stats.text(j, medians[c, j])
    elsewhere = stats.text(j, rest) if stats.mass[:, j].sum() > stats.mass[c, j] else "–"
    basis = stats.basis(c, j, n_rows)
    higher = None if j in stats.circles else bool(here > rest)
    return Difference(j, stats.label(j), higher, stats.text(j, here), median, elsewhere, basis)


def _differences(title_maker: TitleMaker, c: int, n_rows: int) -> list[Difference]:
    """List the columns in which cluster c differs most, including those that its title names."""
    stats = title_maker.stats
    effects = stats.effects(c)
    titled = title_maker.defining(c, effects)
    differing = stats.differences(effects, _MOST_DIFFERENCES, titled)
    found = [difference(stats, c, j, n_rows) for j in differing]
    # A few huge values elsewhere can make the means say the opposite of most rows.
    found = [one for one in found if one.higher in (None, effects[one.column] > 0)]
    if found or not len(stats.reference_clusters(c)):
        return found
    # It lies between the others, and is shown in the columns that set those apart.
    return [difference(stats, c, j, n_rows) for j in stats.distinguishing(_MOST_DIFFERENCES)]
