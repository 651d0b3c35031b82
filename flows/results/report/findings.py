"""From a run's stored scores to the clusters that a reader is shown, and what sets each apart."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.results.profiles import feature_spans, level_of
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.results.wording import clip, number, percent

# With more clusters than these together, the middle ones are left to the exported profiles.
LARGEST_SHOWN, SMALLEST_SHOWN = 100, 20
FEW_CLUSTERS = 24  # so many fit side by side on half a page
# Half a standard deviation, the usual bound for a difference that one would notice, makes one row
# exceed the other in 64% of pairs.
_NOTICEABLE, _MOST_TRAITS = 0.14, 5
_LARGEST_Z = 2  # standard deviations; the cap keeps one rare cluster from deciding
PALETTE = (
    *("#3b6fb6", "#e8842c", "#3a9d5d", "#d1454b", "#8a63c2", "#1fa6b8", "#d868ab", "#b3a218"),
    *("#8c5a44", "#24406b", "#8fc15a", "#f0a58c", "#7db4e8", "#84204f", "#1c6650", "#f2c14e"),
    *("#bda0e3", "#a84a0e", "#68cdb4", "#5c6b1f"),
)


class Trait(NamedTuple):
    """A column in which a cluster differs from the others, in words and original units."""

    name: str
    higher: bool
    phrase: str
    here: str
    median: str
    elsewhere: str


@dataclass(frozen=True)
class Cluster:
    label: int  # the model's, which indexes the scores
    number: int  # the user's
    colour: str
    rows: int
    share: float
    traits: list[Trait]
    keywords: list[str]


class Findings:
    """What the page and the plots both show."""

    def __init__(self, run: StoredRun) -> None:
        self.run, self.scores, self.metrics = run, run.scores, run.metrics
        self.topics = {one["cluster"]: one for one in run.topics["topics"]} if run.topics else {}
        self.topic_tree = run.topics["tree"] if run.topics else []
        # Keywords say more than the members of an embedding.
        self.profiles = None if self.topics else self.scores["profiles"]
        self.noun = "document" if self.topics else "row"
        self.clustered: int = self.metrics["n_rows"] - self.metrics["set_aside"]

    @cached_property
    def clusters(self) -> list[Cluster]:
        """The clusters that are shown, largest first."""
        sizes, numbers = self.scores["sizes"], self.scores["numbers"]
        order = np.lexsort((numbers, -sizes))[: np.count_nonzero(sizes)]
        shown = np.r_[order[:LARGEST_SHOWN], order[LARGEST_SHOWN:][-SMALLEST_SHOWN:]]
        colours = self._colours(shown[np.argsort(numbers[shown])].tolist())
        return [
            Cluster(
                label=c,
                number=int(numbers[c]),
                colour=colours[c],
                rows=int(sizes[c]),
                share=sizes[c] / self.clustered,
                traits=self._traits(c) if self.profiles else [],
                keywords=[clip(w, 24) for w in self.topics[numbers[c]]["keywords"]]
                if self.topics
                else [],
            )
            for c in shown.tolist()
        ]

    def _colours(self, labels: list[int]) -> dict[int, str]:
        """The palette in turn; once it repeats, never the colour of a nearest cluster."""
        nearest, given = self.scores["nearest"], dict[int, str]()
        for place, c in enumerate(labels):
            near = {colour for o, colour in given.items() if o == nearest[c] or c == nearest[o]}
            turn = [PALETTE[(place + step) % len(PALETTE)] for step in range(len(PALETTE))]
            given[c] = next((colour for colour in turn if colour not in near), turn[0])
        return given

    @cached_property
    def mass(self) -> Array:
        weights = self.scores["weights"]
        return np.asarray(self.scores["sizes"] if weights is None else weights, np.float64)

    @cached_property
    def overall(self) -> tuple[Array, Array]:
        """Each column's mean and standard deviation over all clusters."""
        assert self.profiles
        share, means = safe_divide(self.mass, self.mass.sum()), self.profiles["means"]
        mean = share @ means
        variance = share @ (self.profiles["sds"] ** 2 + (means - mean) ** 2)
        # What rounding leaves of a constant column is no variation.
        return mean, np.where(variance > (1e-13 * mean) ** 2, np.sqrt(variance), 0)

    @cached_property
    def categories(self) -> dict[int, str]:
        """The profile's columns that stand for a category, as "region is north"."""
        assert self.profiles
        return {
            j: f"{clip(name, 30)} is {clip(level_of(self.profiles['columns'][j], name), 30)}"
            for name, kind, span in feature_spans(self.profiles)
            for j in span
            if kind == "category"
        }

    def column_name(self, j: int) -> str:
        assert self.profiles
        return self.categories.get(j) or clip(self.profiles["columns"][j], 40)

    def value(self, j: int, value: float) -> str:
        """A mean in the column's own units; a share for a category."""
        if j in self.categories:
            return percent(value)
        sd = self.overall[1][j]
        return number(0.0 if abs(value) < 1e-6 * sd else float(value), sd)

    def distinguishing_columns(self, most: int) -> list[int]:
        """In input order, the columns in which clusters, small ones too, stand out most."""
        assert self.profiles
        mean, sd = self.overall
        z = safe_divide(self.profiles["means"][self.mass > 0] - mean, sd) * (sd > 0)
        standing_out = np.square(z.clip(-_LARGEST_Z, _LARGEST_Z)).sum(axis=0)
        return sorted(np.argsort(-standing_out, kind="stable")[:most].tolist())

    def _effect_sizes(self, c: int) -> Array:
        """By column, the chance that a row of c exceeds a row of another cluster, less a half.

        Taken cluster by cluster, as if each were normal, so that a few huge values in one of them
        do not hide the differences among the rest.
        """
        assert self.profiles
        means, sds, overall_sd = self.profiles["means"], self.profiles["sds"], self.overall[1]
        others = np.argsort(-self.mass, kind="stable")[:LARGEST_SHOWN]
        others = others[others != c]
        z = safe_divide(means[c] - means[others], np.hypot(sds[c], sds[others]) + 1e-6 * overall_sd)
        # Where clusters do not overlap the chance is 1, and the wider gap decides.
        leads = ndtr(z) - 0.5 + 1e-3 * np.tanh(z / 20)
        return np.asarray(np.average(leads, 0, self.mass[others]) * (overall_sd > 0))

    def _traits(self, c: int) -> list[Trait]:
        """The columns in which cluster c differs most from the other clusters.

        The overall mean is no use here, since a large cluster makes up most of it.
        """
        assert self.profiles
        others = self.mass * (np.arange(len(self.mass)) != c)
        if not (others.any() and self.mass[c]):
            return []
        mean, medians = self.profiles["means"][c], self.profiles["medians"]
        rest, effect = others @ self.profiles["means"] / others.sum(), self._effect_sizes(c)
        effect[effect * (mean - rest) <= 0] = 0  # the means shown beside it would say the opposite
        traits: list[Trait] = []
        for j in np.argsort(-abs(effect), kind="stable").tolist():
            if abs(effect[j]) < _NOTICEABLE or len(traits) == _MOST_TRAITS:
                break
            higher, name, category = bool(effect[j] > 0), self.column_name(j), j in self.categories
            if category and not higher:
                continue  # it is more telling to say what a cluster is than what it is not
            median = "" if category or medians is None else self.value(j, medians[c, j])
            phrase = name if category else f"{'high' if higher else 'low'} {name}"
            here, elsewhere = self.value(j, mean[j]), self.value(j, rest[j])
            traits.append(Trait(name, higher, phrase, here, median, elsewhere))
        return traits
