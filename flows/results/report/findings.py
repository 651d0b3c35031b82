"""From a run's stored scores to the clusters that a reader is shown, and what sets each apart."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from swarmcluster.clustering.metrics.many_clusters import shown_clusters
from swarmcluster.flows.columns.names import words
from swarmcluster.flows.results.measures import Measures
from swarmcluster.flows.results.report.colours import NOT_SHOWN, colours
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.results.titles import Titler
from swarmcluster.flows.results.traits import Traits
from swarmcluster.flows.results.wording import clip

FEW_CLUSTERS = 24  # so many fit side by side on half a page
_MOST_DIFFERENCES, _LONGEST_TITLE = 5, 200
# What rows are called if their ID is named after one of these, as in "CustomerID".
_NOUNS = {
    *("account", "cell", "client", "customer", "employee", "member", "patient", "player"),
    *("product", "respondent", "store", "student", "subscriber", "user", "visitor"),
}


class Difference(NamedTuple):
    """A measure in which a cluster differs from the others, in original units."""

    measure: int
    name: str
    higher: bool
    here: str
    median: str
    elsewhere: str


@dataclass(frozen=True)
class Cluster:
    label: int  # the model's, which indexes the scores
    number: int  # the user's
    title: str
    colour: str
    rows: int
    share: float
    differences: list[Difference]
    keywords: list[str]

    def caption(self, length: int) -> str:
        """For a picture, in which a shortened title needs the number to stay distinct."""
        return f"{clip(self.title, length)}  ({self.number})"


class Findings(Traits):
    """What the page and the plots both show."""

    def __init__(self, run: StoredRun) -> None:
        super().__init__(run.scores, run.topics, run.space)
        self.run, self.metrics = run, run.metrics
        self.topic_tree = run.topics["tree"] if run.topics else []
        self.titler = Titler(self.clustered) if self.clustered else None
        self.n_kept: int = self.metrics["n_rows"] - self.metrics["set_aside"]

    @cached_property
    def noun(self) -> str:
        """What a row is called."""
        if self.topics:
            return "document"
        said = [word.lower().removesuffix("id") for word in words(self.run.table.layout.id or "")]
        return next((word for word in said if word in _NOUNS), "row")

    @cached_property
    def clusters(self) -> list[Cluster]:
        """The clusters that are shown, largest first."""
        sizes, numbers = self.scores["sizes"], self.scores["numbers"].tolist()
        shown = shown_clusters(sizes, self.scores["numbers"]).tolist()
        coloured = colours({numbers[c]: numbers[self.scores["nearest"][c]] for c in shown})
        return [
            Cluster(
                label=c,
                number=numbers[c],
                title=self.title(c),
                colour=coloured[numbers[c]],
                rows=int(sizes[c]),
                share=sizes[c] / self.n_kept,
                differences=_differences(self.titler, c) if self.titler else [],
                keywords=[clip(w, 36) for w in self.topics[numbers[c]]["keywords"]]
                if self.topics
                else [],
            )
            for c in shown
        ]

    def title(self, label: int) -> str:
        """Of any cluster, shown or not."""
        number = int(self.scores["numbers"][label])
        return clip(self.run.titles.get(number, f"Cluster {number}"), _LONGEST_TITLE)

    def colour_of_model_label(self, label: int) -> str:
        """The colour of the cluster that one of the model's own has become."""
        number = int(self.run.numbers[label]) if 0 <= label < len(self.run.numbers) else -1
        for step in self.run.edits:
            if number in step["from"] and number not in step["to"]:
                number = step["to"][0]
        return next((one.colour for one in self.clusters if one.number == number), NOT_SHOWN)


def difference(measures: Measures, c: int, j: int) -> Difference:
    """Cluster c beside the others in measure j."""
    here, rest, medians = measures.means[c, j], measures.elsewhere(c, j), measures.medians
    median = "" if medians is None or measures.is_share[j] else measures.text(j, medians[c, j])
    elsewhere = measures.text(j, rest) if measures.mass[:, j].sum() > measures.mass[c, j] else "–"
    return Difference(j, measures.label(j), here > rest, measures.text(j, here), median, elsewhere)


def _differences(titler: Titler, c: int) -> list[Difference]:
    """The largest, and those that the title names."""
    measures = titler.measures
    effects = measures.effects(c)
    titled = titler.defining(c, effects)
    found = [
        difference(measures, c, j) for j in measures.differences(effects, _MOST_DIFFERENCES, titled)
    ]
    # A few huge values elsewhere can make the means say the opposite of most rows.
    found = [one for one in found if one.higher == (effects[one.measure] > 0)]
    if found or not len(measures.rivals(c)):
        return found
    # It lies between the others, and is shown in the columns that set those apart.
    return [difference(measures, c, j) for j in measures.distinguishing(_MOST_DIFFERENCES)]
