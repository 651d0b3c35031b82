"""`--method auto`: topics for words, natural groups where there are any, and otherwise cuts.

A sample decides. The ant method looks for groups in it, and k-means for cuts.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import check_enough_rows
from swarmcluster.clustering.core.ordering import sample_by_content
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.sample_fit import SampleFit, sample_size
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import best_jaccard
from swarmcluster.clustering.metrics.separation import Segmentation, Separation
from swarmcluster.clustering.preprocessing.scaling import MANY_ALIKE
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.job import Job
from swarmcluster.flows.methods import FOR_CUTS, FOR_GROUPS, FOR_TOPICS, estimator_class
from swarmcluster.flows.preparation.steps.compress import Compress, EvenOutSkew
from swarmcluster.flows.preparation.steps.reduce import PrincipalComponents
from swarmcluster.flows.preparation.steps.scale import scaling_of
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import Choice, Finding

# Segments that people can use: a handful, none with most of the rows, and none too small to serve.
_HANDFUL, _AT_MOST, _LARGEST, _SMALLEST, _ROWS_A_SEGMENT = range(3, 9), 10, 0.5, 0.02, 5
# Groups are compact if they explain most of the variance, at a silhouette of the second. Records
# that fall into too many groups to use, or too small ones, must reach the third.
_EXPLAINED, _DISTINCT, _APART = 0.5, 0.25, 0.5
_NO_REMAINDER = 0.6  # a cluster with no more of the rows is not merely what the others leave
# A border is a valley if its density is half that of its sides. A cut along valleys may leave most
# rows in one group, but then needs a silhouette so many times that of the usual segments.
_VALLEY, _LARGEST_GROUP, _CLEARLY = 0.5, 0.8, 1.1
_BY_FAR = 1.5  # the same for two segments without a valley, which nearly always lead a little
_NO_GAIN = 0.05  # of the explained variance, beside what the sample's size leaves open
_A_SEGMENT = 0.005  # what one more must add to the silhouette
_AS_GOOD = 0.02  # silhouettes that differ by less are equal, given the sample's size
# Shapes lie apart if hardly any neighbours cross between them, and are more than a few outliers.
_CROSSING, _OUTSIDE = 0.03, 0.1
_ROUND, _SAME = 0.15, 0.85  # a silhouette that rings do not reach, and a Jaccard index
# Enough rows to show a hundred groups. Among records, more rows only sharpen the layers.
_ROWS, _MOST_ROWS, _VALUES = 5000, 2**15, 2**17


class RowType(Enum):
    """What rows are made of, which says how far a valley in their density can be trusted."""

    VECTORS = auto()  # also pixels and panels of markers
    MEASUREMENTS = auto()  # a few, or places
    RECORDS = auto()  # with categories, flags or skewed amounts, whose steps make valleys too


class NoWeight(DataError):
    """None of the sampled rows has any weight."""


class Chosen(NamedTuple):
    """A choice, with the centres to start from if it is of cuts."""

    choice: Choice
    centres: Array | None = None


def type_of_rows(transform: Transform) -> RowType:
    """Judge prepared rows by what they were made from."""
    encoding = transform.encoding
    roles = set(encoding.roles.values())
    if Role.VECTOR in roles:
        return RowType.VECTORS
    if Role.INDICATOR in roles or encoding.weights:
        return RowType.RECORDS
    compressed = transform.step(Compress)
    is_panel = compressed is not None and compressed.function == "arcsinh"
    if (is_panel or encoding.width >= MANY_ALIKE) and scaling_of(transform) == "none":
        return RowType.VECTORS
    has_skewed_among_others = transform.step(EvenOutSkew) is not None and encoding.width > 1
    return RowType.RECORDS if has_skewed_among_others else RowType.MEASUREMENTS


def deciding_rows(width: int, row_type: RowType = RowType.VECTORS) -> int:
    """The size of the sample from which the method is chosen."""
    return sample_size(width, _ROWS, _ROWS if row_type is RowType.RECORDS else _MOST_ROWS, _VALUES)


def for_words(job: Job) -> Chosen:
    """The choice for documents that are compared by their words."""
    return Chosen(new_choice(FOR_TOPICS, job.k, "topics", "documents can share topics"))


def for_rows(job: Job, rows: Rows, transform: Transform) -> Chosen:
    """The choice for the rows that a transform has prepared."""
    row_type = type_of_rows(transform)
    x, w, columns = sample_by_content(rows, deciding_rows(rows.width, row_type), job.seed)
    if not w.any():
        raise NoWeight("Nearly all weights are zero. Leave those rows out of the input.")
    sources, measured = (one[columns] for one in _origins(transform))
    trial = _Trial(Separation(x[w > 0], w[w > 0], job.seed), row_type, sources, measured)
    choice, centres = _choose(job, trial, is_all=len(w) == len(rows))
    if choice["method"] == FOR_CUTS and row_type is RowType.RECORDS:
        choice["parameters"] = estimator_class(FOR_CUTS).parameters_for["segments"]
    return Chosen(choice, None if centres is None else centres[:, np.argsort(columns)])


def _origins(transform: Transform) -> tuple[Array, Array]:
    """For each prepared column, a number for its input column, and whether it is a measurement.

    Components, and a vector's members, each count as a measurement of their own.
    """
    encoding = transform.encoding
    sources, measured = np.arange(transform.width), np.ones(transform.width, bool)
    if transform.width == encoding.width and transform.step(PrincipalComponents) is None:
        for name, span in encoding.spans.items():
            if encoding.roles[name] is not Role.VECTOR:
                sources[span] = span.start
                measured[span] = encoding.roles[name] is not Role.INDICATOR
                measured[span] &= name not in encoding.weights
    return sources, measured


@dataclass
class _Trial:
    """A sample, and the ways in which k-means cuts it."""

    sample: Separation
    row_type: RowType
    sources: Array  # as `_origins` gives them
    measured: Array

    @cached_property
    def n_distinct(self) -> int:
        """The number of different rows, among the first few thousand."""
        return len(np.unique(self.sample.x[:_ROWS], axis=0))

    @cached_property
    def most(self) -> int:
        """The most segments that the rows allow."""
        return min(_AT_MOST, len(self.sample.x) // _ROWS_A_SEGMENT, self.n_distinct)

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
            is_usable = cut.shares[0] <= _LARGEST_GROUP and cut.shares[-1] >= _SMALLEST
            is_better = cut.silhouette >= max(_CLEARLY * self.best_cut.silhouette, _DISTINCT)
            if is_usable and is_better and self.sample.highest_pass(cut, columns) <= _VALLEY:
                return cut
        return None

    def are_layers(self, labels: Array) -> bool:
        """Whether measurements are most of the variance, and the best cut parts them better."""
        variances = self.sample.x.var(axis=0)
        if self.measured.all() or 2 * variances[self.measured].sum() < variances.sum():
            return False
        silhouette = self.sample.in_columns(self.measured).silhouette
        return silhouette(labels) < silhouette(self.best_cut.labels) - _AS_GOOD

    def is_arbitrary(self, k: int) -> bool:
        """Whether k segments explain no more of the rows than those of shuffled columns do."""
        real, chance = (
            one.explained(one.segmentations([k])[0].labels)
            for one in (self.sample, self.sample.shuffled(self.sources))
        )
        margin = _NO_GAIN + 1 / np.sqrt(min(len(self.sample.x), _ROWS))
        return bool(real - chance <= margin * min(chance, 1 - chance))


def _choose(job: Job, trial: _Trial, *, is_all: bool) -> Chosen:
    """Take the ant method's groups, or else groups that k-means finds, or else cuts."""
    x, w, row_type, k = trial.sample.x, trial.sample.w, trial.row_type, job.k
    ants = SampleFit(job.new_estimator(FOR_GROUPS), x, w, n_clusters=None)
    if k is not None and is_all and len(x) <= _ROWS:
        check_enough_rows(int(np.min(k)), trial.n_distinct, "distinct rows")
    found = ants.estimator.n_clusters_
    reason = "no clear gaps divide the rows, so they are cut into segments"
    if _are_groups(trial, ants.labels()):
        if k is None or row_type is RowType.VECTORS or np.min(k) <= found:
            if k is None and row_type is RowType.RECORDS and not is_all:
                k = found
            return Chosen(new_choice(FOR_GROUPS, k, "groups", "the rows fall into natural groups"))
        reason = f"the rows fall into only {found} natural groups, so they are cut further"
    elif (cut := trial.valley_cut) and k in (None, len(cut.centres)):
        reason = "the rows fall into a few round groups"
        return Chosen(new_choice(FOR_CUTS, len(cut.centres), "groups", reason), cut.centres)
    if k is None and trial.most < 2:
        return Chosen(new_choice(FOR_GROUPS, None, None, "there are too few different rows to cut"))
    centres = None
    if k is None:
        two, best = trial.cuts[0], trial.best_cut
        are_two = two.shares[0] <= _LARGEST_GROUP and two.silhouette >= _BY_FAR * best.silhouette
        centres = (two if are_two else best).centres
        k = len(centres)
    tried = min(int(np.min(k)), trial.most)
    finding: Finding = "arbitrary cuts" if tried > 1 and trial.is_arbitrary(tried) else "cuts"
    return Chosen(new_choice(FOR_CUTS, k, finding, reason), centres)


def _are_groups(trial: _Trial, labels: Array) -> bool:
    """Whether the ant method's clusters are the answer, rather than one of k-means' cuts."""
    sample, row_type = trial.sample, trial.row_type
    largest, smallest = (shares := sample.shares(labels))[[0, -1]]
    if largest > 1 - _SMALLEST:
        return False
    if row_type is RowType.VECTORS:
        return True
    silhouette = sample.silhouette(labels)
    is_compact = sample.explained(labels) >= _EXPLAINED and silhouette >= _DISTINCT
    if row_type is RowType.RECORDS:
        is_usable = len(shares) <= _AT_MOST and smallest >= _SMALLEST
        if is_compact and (is_usable or silhouette >= _APART):
            return not trial.are_layers(labels)
        is_even = is_usable and largest <= _NO_REMAINDER
        return is_even and silhouette >= max(trial.best_cut.silhouette, _DISTINCT)
    if is_compact:
        return True
    if largest <= _NO_REMAINDER:  # unless they only divide a few groups, with no valley between
        return sample.crossing(labels) <= _CROSSING or trial.valley_cut is None
    # One cluster holds most of the rows, and may be just what is left beside a few small groups.
    if largest > 1 - _OUTSIDE:
        return False
    cut = trial.best_cut
    if silhouette >= cut.silhouette - _AS_GOOD:
        return True
    # If the groups are round, and the cut has the small ones too, it only adds to them.
    small = np.argsort(np.bincount(labels))[:-1]
    has_them = (best_jaccard(labels, cut.labels, int(labels.max()) + 1)[small] >= _SAME).all()
    return sample.crossing(labels) <= _CROSSING and not (has_them and silhouette >= _ROUND)


def _misfit(cut: Segmentation) -> float:
    """By what share of the rows a cut's largest segment is too large and its least too small."""
    return float(max(cut.shares[0] - _LARGEST, 0) + max(_SMALLEST - cut.shares[-1], 0))


def new_choice(
    method: str, k: int | tuple[int, int] | None, finding: Finding | None = None, reason: str = ""
) -> Choice:
    """Make a `Choice` with no parameters of its own and no settled clusters."""
    return Choice(method=method, k=k, parameters={}, finding=finding, reason=reason, settled=None)
