"""From a run's stored scores to the clusters that a reader is shown, and what sets each apart."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.metrics.moments import per
from swarmcluster.flows.report.wording import clip, number, percent
from swarmcluster.flows.score import feature_spans, level_of

if TYPE_CHECKING:
    from swarmcluster.flows.run import Run

# With more clusters than these together, the middle ones are left to the exported profiles.
LARGEST_SHOWN, SMALLEST_SHOWN = 100, 20
# Half a standard deviation is the usual bound for a difference that one would notice.
_NOTICEABLE, _MOST_TRAITS = 0.5, 5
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

    def __init__(self, run: "Run") -> None:
        self.run, self.scores, self.metrics = run, run.scores, run.scores["metrics"]
        self.profiles: dict[str, Any] | None = self.scores["profiles"]
        self.topics = {topic["cluster"]: topic for topic in (run.topics or {}).get("topics", [])}
        self.noun = "document" if self.topics else "row"
        self.clustered: int = self.metrics["n_rows"] - self.metrics["set_aside"]

    @property
    def files(self) -> list[str]:
        """The inputs' names, without the folders, which are nobody else's business."""
        return [PurePath(source).name for source in self.run.table.sources]

    @cached_property
    def clusters(self) -> list[Cluster]:
        """The clusters that are shown, largest first."""
        sizes, numbers = self.scores["sizes"], self.scores["numbers"]
        order = np.lexsort((numbers, -sizes))[: np.count_nonzero(sizes)]
        shown = np.r_[order[:LARGEST_SHOWN], order[LARGEST_SHOWN:][-SMALLEST_SHOWN:]]
        places = np.argsort(np.argsort(numbers[shown]))
        return [
            Cluster(
                label=c,
                number=int(numbers[c]),
                colour=PALETTE[place % len(PALETTE)],
                rows=int(sizes[c]),
                share=sizes[c] / self.clustered,
                traits=self._traits(c) if self.profiles else [],
                keywords=[clip(w, 24) for w in self.topics.get(numbers[c], {}).get("keywords", [])],
            )
            for c, place in zip(shown.tolist(), places, strict=True)
        ]

    @cached_property
    def mass(self) -> Array:
        weights = self.scores["weights"]
        return np.asarray(self.scores["sizes"] if weights is None else weights, np.float64)

    @cached_property
    def overall(self) -> tuple[Array, Array]:
        """Each column's mean and standard deviation over all clusters."""
        return self._pooled(self.mass)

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

    def telling_columns(self, most: int) -> list[int]:
        """In input order, the columns whose variance the clusters explain best."""
        assert self.profiles
        mean, sd = self.overall
        explained = per(self.mass @ (self.profiles["means"] - mean) ** 2, sd**2)
        return sorted(np.argsort(-explained, kind="stable")[:most].tolist())

    def _pooled(self, mass: Array) -> tuple[Array, Array]:
        assert self.profiles
        share, means = per(mass, mass.sum()), self.profiles["means"]
        mean = share @ means
        variance = share @ (self.profiles["sds"] ** 2 + (means - mean) ** 2)
        # What rounding leaves of a constant column is no variation.
        return mean, np.where(variance > (1e-13 * mean) ** 2, np.sqrt(variance), 0)

    def _traits(self, c: int) -> list[Trait]:
        """Against the other clusters, since a large cluster is itself most of the average."""
        assert self.profiles
        others = self.mass * (np.arange(len(self.mass)) != c)
        if not (others.any() and self.mass[c]):
            return []
        mean, medians = self.profiles["means"][c], self.profiles["medians"]
        rest, rest_sd = self._pooled(others)
        within = np.sqrt((self.profiles["sds"][c] ** 2 + rest_sd**2) / 2)
        effect = per(mean - rest, within + 0.01 * self.overall[1]) * (self.overall[1] > 0)
        traits = []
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
