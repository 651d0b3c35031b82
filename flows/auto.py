"""`--method auto`: topics for words, natural groups where there are any, and otherwise cuts.

A sample decides. The ant method looks for groups in it, and k-means for cuts.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.estimator import check_enough_rows
from swarmcluster.clustering.core.sample_fit import SampleFit, sample_size
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import best_jaccard
from swarmcluster.clustering.metrics.separation import Segmentation, Separation
from swarmcluster.clustering.preprocessing.scaling import MANY_ALIKE
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.job import Job
from swarmcluster.flows.methods import FOR_CUTS, FOR_GROUPS, FOR_TOPICS, estimator_class
from swarmcluster.flows.preparation.steps.balance import Balance
from swarmcluster.flows.preparation.steps.compress import Compress, EvenOutSkew
from swarmcluster.flows.preparation.steps.scale import scaling_of
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import Choice, Finding

# Segments that people can use: a handful, none with most of the rows, and none too small to serve.
_HANDFUL, _AT_MOST, _LARGEST, _SMALLEST, _ROWS_A_SEGMENT = range(3, 9), 10, 0.5, 0.02, 5
# Groups are compact if they explain most of the variance, at a silhouette of the second. Records
# that fall into too many groups to use, or too small ones, must reach the third.
_EXPLAINED, _DISTINCT, _APART = 0.5, 0.25, 0.5
_NO_REMAINDER = 0.6  # a cluster with no more of the rows is not merely what the others leave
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
    if Role.INDICATOR in roles or encoding.weights or transform.step(Balance):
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


def for_rows(job: Job, x: Array, w: Array, row_type: RowType, *, is_all: bool) -> Chosen:
    """The choice for prepared rows, of which x with weights w are a sample, or all."""
    sample = Separation(x, w, job.seed)
    trial = SampleFit(job.new_estimator(FOR_GROUPS), x, w, n_clusters=None)
    n_distinct = len(np.unique(x[:_ROWS], axis=0))
    if job.k is not None and is_all and len(x) <= _ROWS:
        check_enough_rows(int(np.min(job.k)), n_distinct, "distinct rows")
    most = min(_AT_MOST, len(x) // _ROWS_A_SEGMENT, n_distinct)

    best_cut = cache(partial(_best_cut, sample, most))
    k, found = job.k, trial.estimator.n_clusters_
    if are_groups(sample, trial.labels(), row_type, best_cut):
        if k is None or row_type is RowType.VECTORS or np.min(k) <= found:
            if k is None and row_type is RowType.RECORDS and not is_all:
                k = found
            return Chosen(new_choice(FOR_GROUPS, k, "groups", "the rows fall into natural groups"))
        reason = f"the rows fall into only {found} natural groups, so they are cut further"
    else:
        reason = "no clear gaps divide the rows, so they are cut into segments"
    if k is None and most < 2:
        return Chosen(new_choice(FOR_GROUPS, None, None, "there are too few different rows to cut"))
    centres = None if k is not None else best_cut().centres
    choice = new_choice(FOR_CUTS, k if centres is None else len(centres), "cuts", reason)
    if row_type is RowType.RECORDS:
        choice["parameters"] = estimator_class(FOR_CUTS).parameters_for["segments"]
    return Chosen(choice, centres)


def are_groups(
    sample: Separation, labels: Array, row_type: RowType, best_cut: Callable[[], Segmentation]
) -> bool:
    """Whether the ant method's clusters are the answer, rather than k-means' best cut."""
    largest, smallest = (shares := sample.shares(labels))[[0, -1]]
    if largest > 1 - _SMALLEST:
        return False
    if row_type is RowType.VECTORS or (
        row_type is RowType.MEASUREMENTS and largest <= _NO_REMAINDER
    ):
        return True
    silhouette = sample.silhouette(labels)
    is_usable = row_type is not RowType.RECORDS or (
        len(shares) <= _AT_MOST and smallest >= _SMALLEST
    )
    if sample.explained(labels) >= _EXPLAINED and silhouette >= (
        _DISTINCT if is_usable else _APART
    ):
        return True
    if row_type is RowType.RECORDS:
        is_even = is_usable and largest <= _NO_REMAINDER
        return is_even and silhouette >= max(best_cut().silhouette, _DISTINCT)
    # One cluster holds most of the rows, and may be just what is left beside a few small groups.
    if largest > 1 - _OUTSIDE:
        return False
    cut = best_cut()
    if silhouette >= cut.silhouette - _AS_GOOD:
        return True
    # If the groups are round, and the cut has the small ones too, it only adds to them.
    small = np.argsort(np.bincount(labels))[:-1]
    has_them = (best_jaccard(labels, cut.labels, int(labels.max()) + 1)[small] >= _SAME).all()
    return sample.crossing(labels) <= _CROSSING and not (has_them and silhouette >= _ROUND)


def _best_cut(sample: Separation, most: int) -> Segmentation:
    """The best of a handful of segments, or of up to `most` if none of those has usable sizes."""
    cuts = sample.segmentations([k for k in _HANDFUL if k <= most] or [2])
    if all(map(_misfit, cuts)) and most > _HANDFUL[-1]:
        cuts += sample.segmentations(list(range(_HANDFUL[-1] + 1, most + 1)))
    return max(cuts, key=lambda cut: (-_misfit(cut), cut.silhouette - _A_SEGMENT * len(cut.shares)))


def _misfit(cut: Segmentation) -> float:
    """By what share of the rows a cut's largest segment is too large and its least too small."""
    return float(max(cut.shares[0] - _LARGEST, 0) + max(_SMALLEST - cut.shares[-1], 0))


def new_choice(
    method: str, k: int | tuple[int, int] | None, finding: Finding | None = None, reason: str = ""
) -> Choice:
    """Make a `Choice` with no parameters of its own and no settled clusters."""
    return Choice(method=method, k=k, parameters={}, finding=finding, reason=reason, settled=None)
