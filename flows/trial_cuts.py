"""Try k-means on a sample, and find the cuts that people can use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.separation import Segmentation, Separation
from swarmcluster.clustering.preprocessing.relatedness import FEW_VALUES

# Segments that people can use: a handful, none with most of the rows, and none too small to serve.
_HANDFUL, AT_MOST, _LARGEST, SMALLEST, _ROWS_A_SEGMENT = range(3, 9), 10, 0.5, 0.02, 5
DISTINCT = 0.25  # a silhouette
# A border is a valley if its density is half that of its sides. A cut along valleys may leave most
# rows in one group, but then needs a silhouette so many times that of the usual segments.
_VALLEY, _LARGEST_GROUP, _CLEARLY = 0.5, 0.8, 1.1
_BY_FAR = 1.5  # the same for two segments without a valley, which nearly always lead a little
_NO_GAIN = 0.05  # of the explained variance, beside what the sample's size leaves open
_A_SEGMENT = 0.005  # what one more must add to the silhouette
_FAR_WORSE, _MIXED = 0.1, 0.1  # a difference of silhouettes, and one of clusters that overlap
_NEARLY_ALL = 0.9
AS_GOOD = 0.02  # silhouettes that differ by less are equal, given the sample's size


@dataclass
class TrialCuts:
    """A sample in order by content, and the ways in which k-means cuts it."""

    sample: Separation
    sources: Array  # for each column, a number for the input column that it was made from
    measured: Array  # a mask of the columns that are measurements

    @cached_property
    def n_distinct(self) -> int:
        """The number of different rows."""
        return 1 + int(np.diff(self.sample.x, axis=0).any(axis=1).sum())

    @cached_property
    def most(self) -> int:
        """The most segments that the rows allow."""
        return min(AT_MOST, len(self.sample.x) // _ROWS_A_SEGMENT, self.n_distinct)

    @cached_property
    def cuts(self) -> list[Segmentation]:
        """The cuts into two and into a handful of segments."""
        return self.sample.segmentations([2, *(k for k in _HANDFUL if k <= self.most)])

    @cached_property
    def best_cut(self) -> Segmentation:
        """The best of a handful of segments, or of a few more if none of those has usable sizes."""
        cuts = self.cuts[1:] or self.cuts
        if all(map(_misfit, cuts)) and self.most > _HANDFUL[-1]:
            cuts = cuts + self.sample.segmentations([*range(_HANDFUL[-1] + 1, self.most + 1)])
        return max(cuts, key=lambda c: (-_misfit(c), c.silhouette - _A_SEGMENT * len(c.shares)))

    @cached_property
    def valley_cut(self) -> Segmentation | None:
        """The finest cut with a valley at every border, if it is clearly better than the best cut.

        Its segments may be two, or one of them large. Flags and categories always leave valleys, so
        those must show in the measurements, if there are any.
        """
        columns = self.measured if self.measured.any() else ~self.measured
        for cut in reversed(self.cuts if self.most > 1 else []):
            is_usable = cut.shares[0] <= _LARGEST_GROUP and cut.shares[-1] >= SMALLEST
            is_better = cut.silhouette >= max(_CLEARLY * self.best_cut.silhouette, DISTINCT)
            if is_usable and is_better and self.sample.highest_pass(cut, columns) <= _VALLEY:
                return cut
        return None

    def segments(self) -> Segmentation:
        """The cut for rows without groups: the best, unless two segments are better by far."""
        two, best = self.cuts[0], self.best_cut
        are_two = two.shares[0] <= _LARGEST_GROUP and two.silhouette >= _BY_FAR * best.silhouette
        return two if are_two else best

    def are_layers(self, labels: Array) -> bool:
        """Whether clusters only follow the steps of some columns, so that the best cut is better.

        The measurements judge that, if they are most of the variance.
        """
        if self._follow_one_count(labels):
            return True
        if self.measured.all():
            return False
        variances = self.sample.x.var(axis=0)
        if 2 * variances[self.measured].sum() < variances.sum():
            return self.sample.silhouette(labels) < self.best_cut.silhouette - _FAR_WORSE
        silhouette = self.sample.in_columns(self.measured).silhouette
        return silhouette(labels) < silhouette(self.best_cut.labels) - AS_GOOD

    def _follow_one_count(self, labels: Array) -> bool:
        """Whether clusters are the values of a count, such as 1, 2 and 3, and little else."""
        x = self.sample.x
        for j in np.flatnonzero(self.measured) if x.shape[1] > 1 else ():
            counts = np.sort(np.unique(x[:, j], return_counts=True)[1])
            if counts[-FEW_VALUES:].sum() > _NEARLY_ALL * len(x):
                others = self.sample.in_columns(np.arange(x.shape[1]) != j)
                if others.silhouette(labels) < _MIXED:
                    return True
        return False

    def is_arbitrary(self, k: int) -> bool:
        """Whether k segments explain no more of the rows than those of shuffled columns do."""
        real, chance = (
            one.explained(one.segmentations([k])[0].labels)
            for one in (self.sample, self.sample.shuffled(self.sources))
        )
        margin = _NO_GAIN + 1 / np.sqrt(len(self.sample.x))
        return bool(real - chance <= margin * min(chance, 1 - chance))


def _misfit(cut: Segmentation) -> float:
    """By what share of the rows a cut's largest segment is too large and its least too small."""
    return float(max(cut.shares[0] - _LARGEST, 0) + max(SMALLEST - cut.shares[-1], 0))
