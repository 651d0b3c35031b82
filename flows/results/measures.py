"""A run's stored profiles as figures that can be compared from one cluster to the next."""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from scipy.special import ndtr

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.flows.record.declared import Described, Profiles
from swarmcluster.flows.results.profiles import feature_spans, level_of
from swarmcluster.flows.results.wording import clip, number, percent
from swarmcluster.storage.store.arrays import Array

YES, NO = {"yes", "y", "true", "1"}, {"no", "n", "false", "0", "none"}
# Half a standard deviation, the usual bound for a difference that one would notice, makes one row
# exceed the other in 64% of pairs.
NOTICEABLE = 0.14
# A cluster is compared with the largest others: with fewer, if there are very many pairs of values.
_MOST_RIVALS, _FEWEST_RIVALS, _MOST_PAIRS = 100, 4, 20_000_000
_LARGEST_Z = 2  # standard deviations; the cap keeps one rare cluster from deciding
_SAME_SHARE = 0.002  # two shares that are so close in every cluster say the same


class Measure(NamedTuple):
    """A numeric column, or the share of rows that have one value of a category."""

    name: str  # as in "spend", "x[3]" or, for a category, "region"
    feature: str  # the input column
    kind: str  # "number", "vector", "sparse", "category", or "flag" for zeros and ones
    level: str = ""

    @property
    def is_share(self) -> bool:
        return self.kind in ("category", "flag")


class Measures:
    """Arrays are (clusters, measures). `mass` is each cluster's weight.

    `n_compared` clusters will be compared with their rivals.
    """

    def __init__(self, profiles: Profiles | Described, mass: Array, n_compared: int) -> None:
        self.means, self.sds, self.medians = profiles["means"], profiles["sds"], profiles["medians"]
        self.mass = np.broadcast_to(mass[:, None], self.means.shape)  # of the rows with a value
        if "known" in profiles:
            widths = [width for _, _, width in profiles["features"]]
            self.mass = cast(Described, profiles)["known"].repeat(widths, axis=1)
        self.columns = [
            Measure(name, name, kind, level_of(profiles["columns"][j], name))
            if kind == "category"
            else Measure(
                profiles["columns"][j],
                name,
                "flag" if kind == "number" and self._is_flag(j) else kind,
            )
            for name, kind, span in feature_spans(profiles)
            for j in span
        ]
        self.spans = {name: span for name, _, span in feature_spans(profiles)}
        self.is_share = np.array([column.is_share for column in self.columns], bool)
        self.is_level = np.array([column.kind == "category" for column in self.columns], bool)
        n_values = n_compared * len(self.columns)
        pairs = np.clip(_MOST_PAIRS // max(n_values, 1), _FEWEST_RIVALS, _MOST_RIVALS)
        self._rivals = np.argsort(-mass, kind="stable")[:pairs]

    def _is_flag(self, j: int) -> bool:
        """Whether a column holds only zeros and ones, which alone have the variance p (1 − p)."""
        p, sds = self.means[:, j], self.sds[:, j]
        return bool(p.any() and (abs(sds**2 - p * (1 - p)) < 1e-6).all())

    def _averaged(self, *factors: Array) -> Array:
        """Each measure's weighted mean of a product, for which no further table is made."""
        formula = "ij" + ",ij" * len(factors) + "->j"
        return safe_divide(np.einsum(formula, self.mass, *factors), self.mass.sum(axis=0))

    @cached_property
    def overall(self) -> tuple[Array, Array]:
        """Each measure's mean and standard deviation over all clusters."""
        mean = self._averaged(self.means)
        gaps = self.means - mean
        variance = self._averaged(self.sds, self.sds) + self._averaged(gaps, gaps)
        # What rounding leaves of a constant column is no variation.
        return mean, np.where(variance > (1e-13 * mean) ** 2, np.sqrt(variance), 0)

    def label(self, j: int) -> str:
        """As in "spend" or "region: north"."""
        name, _, kind, level = self.columns[j]
        return f"{clip(name, 30)}: {clip(level, 30)}" if kind == "category" else clip(name, 40)

    def text(self, j: int, value: float) -> str:
        """A mean in the column's own units, or a share."""
        if self.is_share[j]:
            return percent(value)
        sd = self.overall[1][j]
        return number(0.0 if abs(value) < 1e-6 * sd else float(value), sd)

    def elsewhere(self, c: int, j: int) -> float:
        """The mean over the other clusters."""
        others = self.mass[:, j] * (np.arange(len(self.mass)) != c)
        return float(safe_divide(others @ self.means[:, j], others.sum()))

    def leads(self, c: int, others: Array) -> Array:
        """(others, measures): the chance that a row of c exceeds one of the other, less a half.

        Numbers, or the logarithms of those with long tails, are taken to be normal in each cluster.
        """
        gaps, sd = self.means[c] - self.means[others], self.overall[1]
        middles, widths = self._bells(np.append(c, others))
        z = safe_divide(middles[0] - middles[1:], np.hypot(widths[0], widths[1:]))
        # Where clusters do not overlap the chance is 1, and the wider gap decides.
        leads = np.where(self.is_share, gaps / 2, ndtr(z) - 0.5 + 1e-3 * np.tanh(z / 20))
        return np.asarray(leads * ((sd > 0) & (self.mass[c] > 0) & (self.mass[others] > 0)))

    def _bells(self, clusters: Array) -> tuple[Array, Array]:
        """The middles and widths of the normal curves. A long tail would swamp a plain width."""
        means = self.means[clusters]
        middles, widths = means.copy(), self.sds[clusters] + 1e-6 * self.overall[1]
        if self.medians is not None and self._has_long_tail.any():
            tailed = (self.mass[clusters] > 0) & self._has_long_tail
            variances = np.log1p((widths[tailed] / means[tailed]) ** 2)
            medians = self.medians[clusters][tailed]
            # A median that was not measured is that of the log-normal curve.
            likely = np.log(means[tailed]) - variances / 2
            middles[tailed] = np.where(np.isnan(medians), likely, np.log(medians))
            widths[tailed] = np.sqrt(variances)
        return middles, widths

    @cached_property
    def _has_long_tail(self) -> Array:
        """For each measure, whether it is positive, and in some cluster varies by over its mean."""
        assert self.medians is not None
        is_positive = ~(self.medians <= 0) & (self.means > 0)
        positive = (is_positive | (self.mass <= 0)).all(axis=0)
        return np.asarray(positive & (self.sds > self.means).any(axis=0) & ~self.is_share)

    def rivals(self, c: int) -> Array:
        """The other clusters that c is compared with."""
        return np.asarray(self._rivals[self._rivals != c])

    def effects(self, c: int) -> Array:
        """For each measure, c's mean lead over the other clusters.

        It is taken cluster by cluster, so that a few huge values in one of them do not hide the
        differences among the rest. The overall mean is no use, since a large cluster makes it.
        """
        others = self.rivals(c)
        mass = self.mass[others]
        return safe_divide((self.leads(c, others) * mass).sum(axis=0), mass.sum(axis=0))

    def differences(self, effects: Array, most: int, first: list[int]) -> list[int]:
        """The measures with a noticeable effect, largest first. Those in `first` always count."""
        # It is more telling to say what a cluster is than what it is not.
        strengths = np.where(self.is_level, effects, abs(effects))
        strengths[strengths < NOTICEABLE] = 0
        strengths[first] += 1
        return sorted(self.strongest(strengths, most), key=lambda j: -abs(effects[j]))

    def distinguishing(self, most: int) -> list[int]:
        """In input order, the measures in which clusters, small ones too, stand out most."""
        # Of Yes and No, which stand out alike, it is Yes that is shown.
        noes = np.array([column.level.lower() in NO for column in self.columns])
        return sorted(self.strongest(self._standing_out * (1 - 1e-6 * noes) + 1e-12, most))

    @cached_property
    def _standing_out(self) -> Array:
        """For each measure, the sum of the clusters' squared and capped standard scores."""
        mean, sd = self.overall
        z = self.means - mean
        z /= np.where(sd > 0, sd, 1)
        z *= (sd > 0) & (self.mass > 0)
        z.clip(-_LARGEST_Z, _LARGEST_Z, out=z)
        return np.asarray(np.square(z, out=z).sum(axis=0))

    def strongest(self, strengths: Array, most: int) -> list[int]:
        """Measures of positive strength, strongest first: one a column, and no two that agree."""
        chosen: list[int] = []
        for j in np.argsort(-strengths, kind="stable").tolist():
            if strengths[j] <= 0 or len(chosen) == most:
                break
            if not any(self.repeats(j, other) for other in chosen):
                chosen.append(j)
        return chosen

    def repeats(self, j: int, other: int) -> bool:
        """Whether one adds nothing to the other, as with a "No internet" under each service."""
        if self.columns[j].name == self.columns[other].name:
            return True
        if not (self.is_share[j] and self.is_share[other]):
            return False
        return bool(abs(self.means[:, j] - self.means[:, other]).max() < _SAME_SHARE)

    def rate_of(self, feature: str) -> int | None:
        """The one measure that sums up a column. A category of many values has none."""
        span = self.spans[feature]
        if len(span) > 2:
            return None
        return min(
            span, key=lambda j: (self.columns[j].level.lower() not in YES, self.overall[0][j])
        )
