"""The report's opening figures: the clusters' shares of amounts, and their described columns."""

from functools import cached_property
from typing import NamedTuple

from swarmcluster.flows.results.column_stats import YES
from swarmcluster.flows.results.phrases import plain_name
from swarmcluster.flows.results.report.findings import (
    Difference,
    Findings,
    ShownCluster,
    difference,
)
from swarmcluster.flows.results.wording import clip, percent
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.store.arrays import Array

_MOST_AMOUNTS = 2
_MOST_IN_THE_TABLE = 3  # described columns in the opening table
_MOST_FOR_A_CLUSTER = 12  # described columns in a cluster's own section
_MOST_CONTRASTS = 2
# A column that nobody asked for is shown if the clusters explain this share of its variance.
_LEAST_EXPLAINED = 0.02
_UNEVEN = 0.05  # a cluster's share of an amount is news if it exceeds its share of rows by this
_FEWEST_FOR_A_CONTRAST = 10  # rows; the extremes of smaller clusters are chance


class OverviewCell(NamedTuple):
    """One cluster's entry in a column of the report's opening table: a text and a bar."""

    text: str
    bar: float  # its length, from 0 to 1


class OverviewColumn(NamedTuple):
    """A column of the report's opening table, with an entry for each cluster."""

    heading: str
    overall: str
    cells: dict[int, OverviewCell]  # by label


class Contrast(NamedTuple):
    """The clusters in which a described column is highest and lowest."""

    name: str
    overall: str
    highest: tuple[ShownCluster, str, str]  # with its mean, and the count that this rests on
    lowest: tuple[ShownCluster, str, str]


class Outcomes:
    """The report's opening figures: shares of amounts, and means of the described columns.

    An amount is a column that adds up, such as spend. A described column is one that was profiled
    but not clustered.
    """

    def __init__(self, found: Findings) -> None:
        """Take the described columns and the amounts from a run's findings."""
        self.found = found
        self.stats = found.described
        self.amounts = found.scores["amounts"]

    def shares(self, cluster: ShownCluster) -> str:
        """Word a cluster's shares of the rows and amounts: "17% of customers, 63% of spend"."""
        noun = f"{self.found.noun}s"
        if not self.amounts:
            return f"{percent(cluster.share)} of {noun}"
        weighted = "" if self.found.scores["weights"] is None else " by weight"
        said = [f"{percent(self.amounts['weight_shares'][cluster.label])} of {noun}{weighted}"]
        said += [f"{percent(its[cluster.label])} of {name}" for name, its in self._shares.items()]
        return ", ".join(said)

    @property
    def leader(self) -> ShownCluster | None:
        """The cluster whose share of an amount, such as spend, most exceeds its share of rows.

        None if there is no amount, or no cluster stands out.
        """
        if not (self.amounts and self._shares and self.found.clusters):
            return None
        excess = next(iter(self._shares.values())) - self.amounts["weight_shares"]
        best = max(self.found.clusters, key=lambda cluster: excess[cluster.label])
        return best if excess[best.label] >= _UNEVEN else None

    @property
    def contrasts(self) -> list[Contrast]:
        """Find the highest and the lowest cluster in each of the first two described columns."""
        if (stats := self.stats) is None:
            return []
        found = []
        for feature in self._features[:_MOST_CONTRASTS]:
            if (j := stats.summary_column(feature)) is None or j in stats.circles:
                continue
            values = [
                (stats.means[one.label, j], one)
                for one in self.found.clusters
                if stats.speaks_for(one.label)[j]
                and one.rows * stats.known[one.label, j] >= _FEWEST_FOR_A_CONTRAST
            ]
            values.sort(key=lambda pair: pair[0])
            ends = [
                (one, stats.text(j, value), stats.basis(one.label, j, one.rows))
                for value, one in values[-1:] + values[:1]
            ]
            if ends and ends[0][1] != ends[1][1]:
                overall = stats.text(j, stats.overall[0][j])
                found.append(Contrast(self._heading(j), overall, *ends))
        return found

    @property
    def columns(self) -> list[OverviewColumn]:
        """The columns of the opening table: shares of amounts, then the first described columns."""
        labels = [cluster.label for cluster in self.found.clusters]
        columns = [
            OverviewColumn(
                f"Share of {name}", "", {c: OverviewCell(percent(its[c]), its[c]) for c in labels}
            )
            for name, its in self._shares.items()
        ]
        return columns + [self._column(one, labels) for one in self._features[:_MOST_IN_THE_TABLE]]

    def described(self, cluster: ShownCluster) -> list[Difference]:
        """Compare a cluster with the others in each described column for which it has values."""
        if (stats := self.stats) is None:
            return []
        chosen = [
            self._shown_column(one, cluster.label) for one in self._features[:_MOST_FOR_A_CLUSTER]
        ]
        known = [j for j in chosen if stats.mass[cluster.label, j]]
        return [difference(stats, cluster.label, j, cluster.rows) for j in known]

    def _shown_column(self, feature: str, c: int) -> int:
        """The position of the profile column to show for the input column `feature` in cluster c.

        For a category of more than two values, that is the cluster's commonest value.
        """
        assert self.stats
        j = self.stats.summary_column(feature)
        means = self.stats.means[c]
        return max(self.stats.spans[feature], key=means.__getitem__) if j is None else j

    def _column(self, feature: str, labels: list[int]) -> OverviewColumn:
        """Make the opening table's column for a described column.

        It has each cluster's mean or rate with a bar, or else its commonest value.
        """
        stats = self.stats
        assert stats
        cells = dict.fromkeys(labels, OverviewCell("–", 0))
        j = stats.summary_column(feature)
        known = [c for c in labels if stats.mass[c, stats.spans[feature].start]]
        sizes = self.found.scores["sizes"]
        if j is None:
            for c in known:
                top = self._shown_column(feature, c)
                level = clip(stats.columns[top].level, 24)
                share = stats.means[c, top]
                cells[c] = OverviewCell(
                    f"{level} ({percent(share)}){stats.basis(c, top, sizes[c])}", 0
                )
            return OverviewColumn(f"Commonest {plain_name(feature)}", "", cells)
        means = stats.means[:, j]
        # A bar starts at zero, so it cannot show a column with negative means.
        longest = means.max() if means.min() >= 0 else 0
        if stats.is_share[j]:
            longest = 1
        elif j in stats.circles:
            longest = 0
        for c in known:
            text = stats.text(j, means[c]) + stats.basis(c, j, sizes[c])
            cells[c] = OverviewCell(text, means[c] / longest if longest else 0)
        return OverviewColumn(self._heading(j), stats.text(j, stats.overall[0][j]), cells)

    def _heading(self, j: int) -> str:
        """The heading for described column j: "churn rate", "Average age" or "plan: pro"."""
        assert self.stats
        name, _, kind, level = self.stats.columns[j]
        if kind == "flag" or level.lower() in YES:
            return f"{clip(name, 40)} rate"
        return self.stats.label(j) if level else f"Average {plain_name(name)}"

    @cached_property
    def _named(self) -> list[str]:
        """The described columns that the user named in `--describe`."""
        known = list(self.stats.spans) if self.stats else []
        named = match_names(self.found.run.job.describe, known).values()
        return [feature for feature in known if feature in named]

    @cached_property
    def _features(self) -> list[str]:
        """The described columns to show: those that the user named, then others that differ."""
        if (stats := self.stats) is None:
            return []
        mean, sd = stats.overall
        between = (stats.mass * stats.around(stats.means - mean) ** 2).sum(axis=0)
        total = stats.mass.sum(axis=0) * sd**2
        # Any k clusters of n rows explain (k − 1) / n by chance; twice that is not held to count.
        bar = _LEAST_EXPLAINED + 2 * self.found.metrics["n_clusters"] / max(self.found.n_kept, 1)
        explained = {
            feature: between[span].sum() / total[span].sum()
            for feature, span in stats.spans.items()
            if feature not in self._named and total[span].any()
        }
        differing = [feature for feature, share in explained.items() if share >= bar]
        return self._named + sorted(differing, key=lambda feature: -explained[feature])

    @cached_property
    def _shares(self) -> dict[str, Array]:
        """Each cluster's share of up to two amounts, such as spend, by the amount's name.

        Amounts that the user named come first, then those that are spread most unevenly.
        """
        if not self.amounts:
            return {}
        names = self.amounts["columns"]
        shares = self.amounts["shares"]
        uneven = abs(shares - self.amounts["weight_shares"][:, None]).sum(axis=0)
        order = sorted(range(len(names)), key=lambda j: (names[j] not in self._named, -uneven[j]))
        order = [j for j in order if self._is_mostly_known(names[j])]
        return {plain_name(names[j]): shares[:, j] for j in order[:_MOST_AMOUNTS]}

    def _is_mostly_known(self, amount: str) -> bool:
        """Whether most rows of each shown cluster have an amount. If not, its total is unknown."""
        for stats in (self.stats, self.found.clustered):
            if stats and amount in stats.spans:
                j = stats.spans[amount].start
                large = (one for one in self.found.clusters if one.rows >= _FEWEST_FOR_A_CONTRAST)
                return all(stats.speaks_for(one.label)[j] for one in large)
        return True
