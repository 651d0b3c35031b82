"""What the clusters mean for a reader: their shares of amounts, and the described columns."""

from functools import cached_property
from typing import NamedTuple

from swarmcluster.flows.results.measures import YES
from swarmcluster.flows.results.phrases import spoken
from swarmcluster.flows.results.report.findings import Cluster, Difference, Findings, difference
from swarmcluster.flows.results.wording import clip, percent
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.store.arrays import Array

_MOST_AMOUNTS, _MOST_AT_A_GLANCE, _MOST_ON_A_CARD, _MOST_LEADS = 2, 3, 12, 2
# A column that nobody asked for is shown if the clusters explain this share of its variance.
_TELLING = 0.02
_UNEVEN = 0.05  # a cluster's share of an amount is news if it exceeds its share of rows by this
_FEWEST_FOR_A_LEAD = 10  # rows; the extremes of smaller clusters are chance


class Cell(NamedTuple):
    text: str
    bar: float  # its length, from 0 to 1


class Column(NamedTuple):
    """A column of the table of clusters."""

    heading: str
    overall: str
    cells: dict[int, Cell]  # by label


class Contrast(NamedTuple):
    """The clusters in which a described column is highest and lowest."""

    name: str
    overall: str
    highest: tuple[Cluster, str]
    lowest: tuple[Cluster, str]


class Outcomes:
    """The figures with which a report opens."""

    def __init__(self, found: Findings) -> None:
        self.found, self.measures, self.amounts = found, found.described, found.scores["amounts"]

    def shares(self, cluster: Cluster) -> str:
        """As in "17% of customers, 63% of spend"."""
        noun = f"{self.found.noun}s"
        if not self.amounts:
            return f"{percent(cluster.share)} of {noun}"
        weighted = " by weight" * (self.found.scores["weights"] is not None)
        said = [f"{percent(self.amounts['weight_shares'][cluster.label])} of {noun}{weighted}"]
        said += [f"{percent(its[cluster.label])} of {name}" for name, its in self._shares.items()]
        return ", ".join(said)

    @property
    def leader(self) -> Cluster | None:
        """The cluster whose share of an amount most exceeds its share of the rows."""
        if not (self.amounts and self.found.clusters):
            return None
        excess = next(iter(self._shares.values())) - self.amounts["weight_shares"]
        best = max(self.found.clusters, key=lambda cluster: excess[cluster.label])
        return best if excess[best.label] >= _UNEVEN else None

    @property
    def contrasts(self) -> list[Contrast]:
        """For the first described columns."""
        if (measures := self.measures) is None:
            return []
        found = []
        for feature in self._features[:_MOST_LEADS]:
            if (j := measures.rate_of(feature)) is None:
                continue
            values = [
                (measures.means[one.label, j], one)
                for one in self.found.clusters
                if one.rows >= _FEWEST_FOR_A_LEAD and measures.mass[one.label, j]
            ]
            values.sort(key=lambda pair: pair[0])
            ends = [(one, measures.text(j, value)) for value, one in values[-1:] + values[:1]]
            if ends and ends[0][1] != ends[1][1]:
                overall = measures.text(j, measures.overall[0][j])
                found.append(Contrast(self._heading(j), overall, *ends))
        return found

    @property
    def columns(self) -> list[Column]:
        """The shares of amounts, then the first described columns."""
        labels = [cluster.label for cluster in self.found.clusters]
        columns = [
            Column(f"Share of {name}", "", {c: Cell(percent(its[c]), its[c]) for c in labels})
            for name, its in self._shares.items()
        ]
        return columns + [self._column(one, labels) for one in self._features[:_MOST_AT_A_GLANCE]]

    def described(self, cluster: Cluster) -> list[Difference]:
        """A cluster beside the others, in the described columns that it has values for."""
        if (measures := self.measures) is None:
            return []
        chosen = [self._measure(one, cluster.label) for one in self._features[:_MOST_ON_A_CARD]]
        known = [j for j in chosen if measures.mass[cluster.label, j]]
        return [difference(measures, cluster.label, j) for j in known]

    def _measure(self, feature: str, c: int) -> int:
        """The one that sums up a column, or else the cluster's commonest value."""
        assert self.measures
        j, means = self.measures.rate_of(feature), self.measures.means[c]
        return max(self.measures.spans[feature], key=means.__getitem__) if j is None else j

    def _column(self, feature: str, labels: list[int]) -> Column:
        measures = self.measures
        assert measures
        cells, j = dict.fromkeys(labels, Cell("–", 0)), measures.rate_of(feature)
        known = [c for c in labels if measures.mass[c, measures.spans[feature].start]]
        if j is None:
            for c in known:
                top = self._measure(feature, c)
                level, share = clip(measures.columns[top].level, 24), measures.means[c, top]
                cells[c] = Cell(f"{level} ({percent(share)})", 0)
            return Column(f"Commonest {spoken(feature)}", "", cells)
        means = measures.means[:, j]
        # A bar starts at zero, so it cannot show a column with negative means.
        longest = 1 if measures.is_share[j] else means.max() if means.min() >= 0 else 0
        for c in known:
            cells[c] = Cell(measures.text(j, means[c]), means[c] / longest if longest else 0)
        return Column(self._heading(j), measures.text(j, measures.overall[0][j]), cells)

    def _heading(self, j: int) -> str:
        assert self.measures
        name, _, kind, level = self.measures.columns[j]
        if kind == "flag" or level.lower() in YES:
            return f"{clip(name, 40)} rate"
        return self.measures.label(j) if level else f"Average {spoken(name)}"

    @cached_property
    def _named(self) -> list[str]:
        known = list(self.measures.spans) if self.measures else []
        named = match_names(self.found.run.job.describe, known).values()
        return [feature for feature in known if feature in named]

    @cached_property
    def _features(self) -> list[str]:
        """The described columns that the user named, then others in which the clusters differ."""
        if (measures := self.measures) is None:
            return []
        mean, sd = measures.overall
        between = (measures.mass * (measures.means - mean) ** 2).sum(axis=0)
        total = measures.mass.sum(axis=0) * sd**2
        # Any k clusters of n rows explain (k − 1) / n by chance; twice that is not held to count.
        bar = _TELLING + 2 * self.found.metrics["n_clusters"] / max(self.found.n_kept, 1)
        explained = {
            feature: between[span].sum() / total[span].sum()
            for feature, span in measures.spans.items()
            if feature not in self._named and total[span].any()
        }
        telling = [feature for feature, share in explained.items() if share >= bar]
        return self._named + sorted(telling, key=lambda feature: -explained[feature])

    @cached_property
    def _shares(self) -> dict[str, Array]:
        """Of the amounts that the user named, then of those that are spread most unevenly."""
        if not self.amounts:
            return {}
        names, shares = self.amounts["columns"], self.amounts["shares"]
        uneven = abs(shares - self.amounts["weight_shares"][:, None]).sum(axis=0)
        order = sorted(range(len(names)), key=lambda j: (names[j] not in self._named, -uneven[j]))
        return {spoken(names[j]): shares[:, j] for j in order[:_MOST_AMOUNTS]}
