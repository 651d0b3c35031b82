"""Compare clusters column by column, from the means and spreads that a run stores."""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from scipy.special import ndtr

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.flows.columns.positions import position
from swarmcluster.flows.record.declared import Described, Notation, Profiles
from swarmcluster.flows.results.markers import MarkerScale
from swarmcluster.flows.results.notations import in_input_terms, written
from swarmcluster.flows.results.profiles import feature_spans, level_of
from swarmcluster.flows.results.wording import clip, percent
from swarmcluster.storage.store.arrays import Array

YES = {"yes", "y", "true", "1"}
NO = {"no", "n", "false", "0", "none"}
# Half a standard deviation, the usual bound for a difference that one would notice, makes one row
# exceed the other in 64% of pairs.
NOTICEABLE = 0.14
# A cluster is compared with the largest others: with fewer, if there are very many pairs of values.
_MOST_REFERENCES = 100
_FEWEST_REFERENCES = 4
_MOST_PAIRS = 20_000_000
_LARGEST_Z = 2  # standard deviations; the cap keeps one rare cluster from deciding
_MOSTLY_KNOWN = 0.5  # with fewer values, those who gave one may be unlike the rest
_ALL_BUT_KNOWN = 0.95  # with fewer, a mean is shown with its count
_SAME_SHARE = 0.002  # two shares that are so close in every cluster say the same


class ProfileColumn(NamedTuple):
    """One column of a profile: a number, or the share of rows with one value of a category."""

    name: str  # as in "spend", "x[3]" or, for a category, "region"
    feature: str  # the input column
    kind: str  # as an encoder's `profiled` has it, or "flag" for a number of zeros and ones
    level: str = ""  # the category's value, or the tag

    @property
    def is_share(self) -> bool:
        """Whether the column's mean is a share of rows, as for a flag or a category's value."""
        return self.kind in ("category", "tags", "flag")


class ColumnStats:
    """Each cluster's mean, spread and median in each column, and comparisons between clusters.

    Arrays are (clusters, columns). `c` is a cluster's label, and `j` a column's position. A
    category has a column for each of its values.
    """

    def __init__(
        self,
        profiles: Profiles | Described,
        mass: Array,
        n_compared: int,
        filled: Array | None = None,
        scale: MarkerScale | None = None,
    ) -> None:
        """Take stored profiles and each cluster's weight, and pick the clusters to compare with.

        `n_compared` is how many clusters will be compared with those. The more there are, the fewer
        are picked. `filled` is the share of each cluster's values that were filled in. With a
        `scale` of markers, `means` holds their transformed medians.
        """
        self.scale = None if profiles["medians"] is None else scale
        if self.scale is not None:
            profiles = self.scale.of_profiles(profiles)
        profiles, kept = in_input_terms(profiles)
        filled = None if filled is None else filled[:, kept]
        self._notations = profiles.get("notations", {})
        self.means = profiles["means"]
        self.sds = profiles["sds"]
        self.medians = profiles["medians"]
        self.mass = np.broadcast_to(mass[:, None], self.means.shape)  # of the rows with a value
        if "known" in profiles:
            widths = [width for _, _, width in profiles["features"]]
            self.mass = cast(Described, profiles)["known"].repeat(widths, axis=1)
            filled = 1 - safe_divide(self.mass, mass[:, None])
        self.known = np.broadcast_to(1.0 if filled is None else 1 - filled, self.means.shape)
        self.columns: list[ProfileColumn] = []
        for feature, kind, span in feature_spans(profiles):
            for j in span:
                name = profiles["columns"][j]
                if kind == "category":
                    column = ProfileColumn(feature, feature, kind, level_of(name, feature))
                elif kind == "tags":
                    column = ProfileColumn(name, feature, kind, level_of(name, feature))
                elif kind == "number" and feature not in self._notations and self._is_flag(j):
                    column = ProfileColumn(name, feature, "flag")
                else:
                    column = ProfileColumn(name, feature, kind)
                self.columns.append(column)
        self.spans = {name: span for name, _, span in feature_spans(profiles)}
        self.is_share = np.array([column.is_share for column in self.columns], bool)
        self.is_level = np.array([one.kind in ("category", "tags") for one in self.columns], bool)
        self.is_tag = np.array([column.kind == "tags" for column in self.columns], bool)
        self.circles = [j for j, column in enumerate(self.columns) if column.kind == "circle"]
        n_values = n_compared * len(self.columns)
        pairs = np.clip(_MOST_PAIRS // max(n_values, 1), _FEWEST_REFERENCES, _MOST_REFERENCES)
        self._largest = np.argsort(-mass, kind="stable")[:pairs]

    def _is_flag(self, j: int) -> bool:
        """Whether a column holds only zeros and ones, which alone have the variance p (1 − p)."""
        p = self.means[:, j]
        sds = self.sds[:, j]
        return bool(p.any() and (abs(sds**2 - p * (1 - p)) < 1e-6).all())

    def _averaged(self, *factors: Array) -> Array:
        """Multiply (clusters, columns) arrays, and take each column's mean by cluster weight.

        The product is never held in memory.
        """
        formula = ",".join(["ij"] * (1 + len(factors))) + "->j"
        return safe_divide(np.einsum(formula, self.mass, *factors), self.mass.sum(axis=0))

    @cached_property
    def overall(self) -> tuple[Array, Array]:
        """Each column's mean and standard deviation over the rows of all clusters."""
        mean = self._averaged(self.means)
        for j in self.circles:
            mean[j] = self._mean_direction(j, self.mass[:, j])
        gaps = self.around(self.means - mean)
        variance = self._averaged(self.sds, self.sds) + self._averaged(gaps, gaps)
        # What rounding leaves of a constant column is no variation.
        return mean, np.where(variance > (1e-13 * mean) ** 2, np.sqrt(variance), 0)

    def notation(self, j: int) -> Notation:
        """How the values of column j are written; empty for plain numbers."""
        return self._notations.get(self.columns[j].feature, Notation())

    def around(self, gaps: Array) -> Array:
        """Change differences (…, columns), in place, to go the shorter way round each circle."""
        for j in self.circles:
            period = self.notation(j)["period"]
            gaps[..., j] = (gaps[..., j] + period / 2) % period - period / 2
        return gaps

    def _mean_direction(self, j: int, mass: Array) -> float:
        """The mean on circle j of the rows of clusters with these weights."""
        to_radians = 2 * np.pi / self.notation(j)["period"]
        resultants = np.exp(
            1j * to_radians * self.means[:, j] - (to_radians * self.sds[:, j]) ** 2 / 2
        )
        return float(position(mass @ resultants, self.notation(j)))

    def label(self, j: int) -> str:
        """Column j's name for display, as in "spend" or, for a category, "region: north"."""
        name, feature, _, level = self.columns[j]
        return f"{clip(feature, 30)}: {clip(level, 30)}" if self.is_level[j] else clip(name, 40)

    def text(self, j: int, value: float) -> str:
        """Format a value of column j for display: a share as a percentage, else as its input."""
        if self.is_share[j]:
            return percent(value)
        if self.scale is not None and self.scale.cofactor and not self.notation(j):
            return f"{round(value, 1) + 0.0:.1f}".replace("-", "−")
        sd = self.overall[1][j]
        return written(0.0 if abs(value) < 1e-6 * sd else float(value), self.notation(j), sd)

    def speaks_for(self, c: int) -> Array:
        """Mark the columns in which enough of cluster c has a value to say what it is like."""
        return np.asarray(self.known[c] >= _MOSTLY_KNOWN)

    def basis(self, c: int, j: int, n_rows: int) -> str:
        """The words to follow a mean that rests on only some of cluster c's rows; else ""."""
        if (share := self.known[c, j]) >= _ALL_BUT_KNOWN:
            return ""
        return f" ({round(share * n_rows):,} of {n_rows:,} known)"

    def elsewhere(self, c: int, j: int) -> float:
        """The mean of column j over the rows of all clusters but c."""
        others = self.mass[:, j] * (np.arange(len(self.mass)) != c)
        if j in self.circles:
            return self._mean_direction(j, others)
        return float(safe_divide(others @ self.means[:, j], others.sum()))

    def pairwise_effects(self, c: int, others: Array) -> Array:
        """How far cluster c lies above each of `others` in each column, from about −0.5 to 0.5.

        An effect is the chance that a row of c exceeds a row of the other cluster, less a half.
        Numbers, or the logarithms of those with long tails, are taken to be normal in each cluster.
        On a circle, any difference counts as above. The result is (others, columns).
        """
        gaps = self.means[c] - self.means[others]
        sd = self.overall[1]
        middles, widths = self._normal_curves(np.append(c, others))
        z = safe_divide(self.around(middles[0] - middles[1:]), np.hypot(widths[0], widths[1:]))
        z[:, self.circles] = abs(z[:, self.circles])
        # Of many tags each is rare, and yet tells a cluster from those that never have it.
        larger = np.maximum(self.means[c, self.is_tag], self.means[others][:, self.is_tag])
        gaps[:, self.is_tag] = safe_divide(gaps[:, self.is_tag], np.sqrt(larger))
        # Where clusters do not overlap the chance is 1, and the wider gap decides.
        effects = np.where(self.is_share, gaps / 2, ndtr(z) - 0.5 + 1e-3 * np.tanh(z / 20))
        return np.asarray(effects * ((sd > 0) & self.speaks_for(c) & (self.mass[others] > 0)))

    def _normal_curves(self, clusters: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of a normal curve for each of `clusters` and column.

        A column with a long tail is modelled by its logarithm, since the tail would swamp a plain
        standard deviation.
        """
        means = self.means[clusters]
        middles = means.copy()
        widths = self.sds[clusters] + 1e-6 * self.overall[1]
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
        """Mark the positive columns whose standard deviation exceeds the mean in some cluster."""
        assert self.medians is not None
        is_positive = ~(self.medians <= 0) & (self.means > 0)
        positive = np.asarray((is_positive | (self.mass <= 0)).all(axis=0))
        positive[self.circles] = False
        return np.asarray(positive & (self.sds > self.means).any(axis=0) & ~self.is_share)

    def reference_clusters(self, c: int) -> Array:
        """The labels of the clusters that c is compared with: the largest ones, without c."""
        return np.asarray(self._largest[self._largest != c])

    def effects(self, c: int) -> Array:
        """How far cluster c lies above the other clusters in each column, from about −0.5 to 0.5.

        It is the weighted mean of c's `pairwise_effects`. Comparing cluster by cluster keeps a few
        huge values in one of them from hiding the differences among the rest. The overall mean
        would not do, since a large cluster dominates it.
        """
        others = self.reference_clusters(c)
        mass = self.mass[others]
        return safe_divide((self.pairwise_effects(c, others) * mass).sum(axis=0), mass.sum(axis=0))

    def differences(self, effects: Array, most: int, first: list[int]) -> list[int]:
        """Pick up to `most` columns in which a cluster differs noticeably, largest effect first.

        `effects` are that cluster's. The columns in `first` are picked before any other.
        """
        # It is more telling to say what a cluster is than what it is not.
        strengths = np.where(self.is_level, effects, abs(effects))
        strengths[strengths < NOTICEABLE] = 0
        strengths[first] += 1
        return sorted(self.strongest(strengths, most), key=lambda j: -abs(effects[j]))

    def distinguishing(self, most: int) -> list[int]:
        """Pick up to `most` columns that tell the clusters apart best, in input order.

        A small cluster counts as much as a large one.
        """
        # Of Yes and No, which stand out alike, it is Yes that is shown.
        noes = np.array([column.level.lower() in NO for column in self.columns])
        return sorted(self.strongest(self._separation * (1 - 1e-6 * noes) + 1e-12, most))

    @cached_property
    def _separation(self) -> Array:
        """Score each column by how far the clusters' means lie from its overall mean.

        The score is the sum of the clusters' squared and capped standard scores.
        """
        mean, sd = self.overall
        z = self.around(self.means - mean)
        z /= np.where(sd > 0, sd, 1)
        z *= (sd > 0) & (self.mass > 0)
        z.clip(-_LARGEST_Z, _LARGEST_Z, out=z)
        return np.asarray(np.square(z, out=z).sum(axis=0))

    def strongest(self, strengths: Array, most: int) -> list[int]:
        """Pick up to `most` columns of positive strength, strongest first.

        A column is skipped if it repeats one that is already picked.
        """
        chosen: list[int] = []
        for j in np.argsort(-strengths, kind="stable").tolist():
            if strengths[j] <= 0 or len(chosen) == most:
                break
            if not any(self.repeats(j, other) for other in chosen):
                chosen.append(j)
        return chosen

    def repeats(self, j: int, other: int) -> bool:
        """Whether two columns say the same, so that only one should be shown.

        They do if they belong to one category, or if their shares are equal in every cluster, as
        with a "No internet" under each of several services.
        """
        if self.columns[j].name == self.columns[other].name:
            return True
        if not (self.is_share[j] and self.is_share[other]) or self.is_tag[j]:
            return False
        return bool(abs(self.means[:, j] - self.means[:, other]).max() < _SAME_SHARE)

    def summary_column(self, feature: str) -> int | None:
        """The position of the one profile column that sums up the input column `feature`.

        Of a category's two values, that is the "yes", or else the rarer. With more values it is
        None.
        """
        span = self.spans[feature]
        if len(span) > 2:
            return None
        return min(
            span, key=lambda j: (self.columns[j].level.lower() not in YES, self.overall[0][j])
        )
