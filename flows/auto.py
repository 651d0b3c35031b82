"""`--method auto`: topics for words, natural groups where there are any, and otherwise cuts.

A sample decides. The ant method looks for groups in it, and k-means for cuts.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import check_enough_rows
from swarmcluster.clustering.core.ordering import sample_by_content
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.sample_fit import SampleFit, sample_size
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import best_jaccard
from swarmcluster.clustering.metrics.separation import Separation
from swarmcluster.clustering.preprocessing.scaling import MANY_ALIKE
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.job import Job
from swarmcluster.flows.methods import FOR_CUTS, FOR_GROUPS, FOR_TOPICS, estimator_class
from swarmcluster.flows.preparation.steps.compress import Compress, EvenOutSkew
from swarmcluster.flows.preparation.steps.reduce import PrincipalComponents
from swarmcluster.flows.preparation.steps.scale import scaling_of
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import Choice, Finding
from swarmcluster.flows.trial_cuts import AS_GOOD, AT_MOST, DISTINCT, SMALLEST, TrialCuts

# Groups are compact if they explain most of the variance, and are distinct. Records that fall
# into too many groups to use, or too small ones, must reach this silhouette.
_EXPLAINED, _APART = 0.5, 0.5
_NO_REMAINDER = 0.6  # a cluster with no more of the rows is not merely what the others leave
# Shapes lie apart if hardly any neighbours cross between them, and are more than a few outliers.
_CROSSING, _OUTSIDE = 0.03, 0.1
_ROUND, _SAME = 0.15, 0.85  # a silhouette that rings do not reach, and a Jaccard index
# Among so many measurements, neighbours lie further apart than the steps of a few light columns.
_MANY_MEASUREMENTS, _MINOR = 8, 0.1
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
    if Role.VECTOR in encoding.roles.values():
        return RowType.VECTORS
    stepped = _with_steps(encoding)
    n_others = len(encoding.spans) - len(stepped)
    weight = sum(encoding.weights.get(name, 1) for name in stepped)
    if stepped and (n_others < _MANY_MEASUREMENTS or weight > _MINOR * n_others):
        return RowType.RECORDS
    compressed = transform.step(Compress)
    is_panel = compressed is not None and compressed.function == "arcsinh"
    if (is_panel or encoding.width >= MANY_ALIKE) and scaling_of(transform) == "none":
        return RowType.VECTORS
    has_skewed_among_others = transform.step(EvenOutSkew) is not None and encoding.width > 1
    return RowType.RECORDS if has_skewed_among_others else RowType.MEASUREMENTS


def _with_steps(encoding: Encoding) -> set[str]:
    """The input columns whose values come in steps, or that are weighed like those that do."""
    stepped = (one for one in encoding.encoders if one.has_steps or one.role is Role.INDICATOR)
    return {name for one in stepped for name in one.columns} | encoding.weights.keys()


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
    trial = TrialCuts(Separation(x[w > 0], w[w > 0], job.seed), sources, measured)
    choice, centres = _choose(job, trial, row_type, is_all=len(w) == len(rows))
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
        stepped = _with_steps(encoding)
        for name, span in encoding.spans.items():
            if encoding.roles[name] is not Role.VECTOR:
                sources[span] = span.start
                measured[span] = name not in stepped
    return sources, measured


def _choose(job: Job, trial: TrialCuts, row_type: RowType, *, is_all: bool) -> Chosen:
    """Take the ant method's groups, or else groups that k-means finds, or else cuts."""
    x, w, k = trial.sample.x, trial.sample.w, job.k
    ants = SampleFit(job.new_estimator(FOR_GROUPS), x, w, n_clusters=None)
    if k is not None and is_all and len(x) <= _ROWS:
        check_enough_rows(int(np.min(k)), trial.n_distinct, "distinct rows")
    found = ants.estimator.n_clusters_
    reason = "no clear gaps divide the rows, so they are cut into segments"
    if _are_groups(trial, ants.labels(), row_type):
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
        centres = trial.segments().centres
        k = len(centres)
    tried = min(int(np.min(k)), trial.most)
    finding: Finding = "arbitrary cuts" if tried > 1 and trial.is_arbitrary(tried) else "cuts"
    return Chosen(new_choice(FOR_CUTS, k, finding, reason), centres)


def _are_groups(trial: TrialCuts, labels: Array, row_type: RowType) -> bool:
    """Whether the ant method's clusters are the answer, rather than one of k-means' cuts."""
    sample = trial.sample
    largest, smallest = (shares := sample.shares(labels))[[0, -1]]
    if largest > 1 - SMALLEST:
        return False
    if row_type is RowType.VECTORS:
        return True
    silhouette = sample.silhouette(labels)
    is_compact = sample.explained(labels) >= _EXPLAINED and silhouette >= DISTINCT
    if row_type is RowType.RECORDS:
        is_usable = len(shares) <= AT_MOST and smallest >= SMALLEST
        if is_compact and (is_usable or silhouette >= _APART):
            return not trial.are_layers(labels)
        is_even = is_usable and largest <= _NO_REMAINDER
        return is_even and silhouette >= max(trial.best_cut.silhouette, DISTINCT)
    if is_compact:
        return True
    if largest <= _NO_REMAINDER:  # unless they only divide a few groups, with no valley between
        return sample.crossing(labels) <= _CROSSING or trial.valley_cut is None
    # One cluster holds most of the rows, and may be just what is left beside a few small groups.
    if largest > 1 - _OUTSIDE:
        return False
    cut = trial.best_cut
    if silhouette >= cut.silhouette - AS_GOOD:
        return True
    # If the groups are round, and the cut has the small ones too, it only adds to them.
    small = np.argsort(np.bincount(labels))[:-1]
    has_them = (best_jaccard(labels, cut.labels, int(labels.max()) + 1)[small] >= _SAME).all()
    return sample.crossing(labels) <= _CROSSING and not (has_them and silhouette >= _ROUND)


def new_choice(
    method: str, k: int | tuple[int, int] | None, finding: Finding | None = None, reason: str = ""
) -> Choice:
    """Make a `Choice` with no parameters of its own and no settled clusters."""
    return Choice(method=method, k=k, parameters={}, finding=finding, reason=reason, settled=None)
