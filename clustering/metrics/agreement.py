"""Agreement between clusters and known classes, where a row may have several of either.

A *cover* is an integer array (n, m) that lists each row's groups, padded with negative numbers. A
row without a class is left out of every figure. A row without a cluster is noise.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import is_lazy
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.kernels.jit import Array

# BCubed compares distinct combinations of classes and clusters in pairs. Past this many pairs it
# averages over a sample of rows.
_MOST_PAIRS = 2**25
_FEWEST_DRAWS = 512
_PAIRS_AT_ONCE = 2**20


class BCubed(NamedTuple):
    """BCubed precision and recall, and their harmonic mean."""

    precision: float
    recall: float
    f: float


class Contingency(NamedTuple):
    """The weight that classes and clusters share. The tables of two sets of rows add up."""

    shared: Any  # sparse (classes, clusters)
    classes: Array  # the weight of each class, noise included
    clusters: Array  # the weight of each cluster
    self_pairs: float  # the part of any sum of squared weights that pairs a row with itself


def f_measure(truth: Any, labels: Any, sample_weight: Any = None) -> float:
    """Each class's F-score with the cluster that matches it best, averaged by the classes' sizes.

    Parameters
    ----------
    truth : array-like of length n_samples
        Each row's class, or a list of its classes; or a 2-D array of class numbers, padded with
        −1. A row without a class is left out.
    labels : array-like of length n_samples
        Each row's cluster or clusters, in the same forms. A negative number is noise.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        The rows' weights. A weight of 3 counts as three copies.

    Returns
    -------
    f : float
        From 0 to 1, where 1 means that every class is exactly one of the clusters.

    Examples
    --------
    >>> from swarmcluster.clustering.metrics import f_measure
    >>> round(f_measure(["a", "a", "b", "b"], [0, 0, 0, 1]), 2)
    0.73
    >>> f_measure([["oil"], ["oil", "ships"], ["ships"]], [[0], [0, 1], [1]])
    1.0
    """
    return best_match_f(contingency(*_checked(truth, labels, sample_weight)))


def bcubed(truth: Any, labels: Any, sample_weight: Any = None) -> BCubed:
    """BCubed precision, recall and F of clusters against classes, either of which may overlap.

    A row's precision is the share of the rows in its cluster that have its class, and its recall
    the share of the rows of its class that are in its cluster.

    Parameters
    ----------
    truth : array-like of length n_samples
        Each row's class, or a list of its classes; or a 2-D array of class numbers, padded with
        −1. A row without a class is left out.
    labels : array-like of length n_samples
        Each row's cluster or clusters, in the same forms. A negative number is noise.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        The rows' weights. A weight of 3 counts as three copies.

    Returns
    -------
    scores : BCubed
        A named tuple of the rows' mean `precision`, their mean `recall`, and the harmonic mean `f`.

    Examples
    --------
    >>> from swarmcluster.clustering.metrics import bcubed
    >>> scores = bcubed(["a", "a", "b", "b"], [0, 0, 0, 0])
    >>> scores.precision, scores.recall, round(scores.f, 2)
    (0.5, 1.0, 0.67)
    """
    return cover_bcubed(*_checked(truth, labels, sample_weight))


def _checked(truth: Any, labels: Any, weights: Any) -> tuple[Array, Array, Array]:
    """Convert classes and labels to covers, with weights; DataError if they do not match up."""
    classes = as_cover(truth, noise=False)
    clusters = as_cover(labels, noise=True)
    w = np.ones(len(classes)) if weights is None else np.asarray(weights, np.float64)
    if not len(classes) == len(clusters) == len(w):
        raise DataError(
            f"There are {len(classes)} true values, {len(clusters)} labels and {len(w)} weights."
        )
    if not w[(classes >= 0).any(axis=1)].sum() > 0:
        raise DataError("No row has a true class to compare its cluster with.")
    return classes, clusters, w


def as_cover(values: Any, *, noise: bool) -> Array:
    """Convert one label, or a list of labels, for each row to an (n, m) array of group numbers.

    It is padded with −1. With `noise`, a negative label means no group.
    """
    import pandas as pd

    if getattr(values, "ndim", 1) == 2:
        return np.asarray(values, np.int64)
    column = pd.Series(np.asarray(values[:]) if is_lazy(values) else values)
    entries = column.reset_index(drop=True).explode().infer_objects()
    codes, names = pd.factorize(entries)
    if noise and names.dtype.kind in "if":
        codes[np.isin(codes, np.flatnonzero(names < 0))] = -1
    rows = entries.index.to_numpy()
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    cover = np.full((len(column), places.max(initial=0) + 1), -1)
    cover[rows, places] = codes
    cover.sort(axis=1)
    cover[:, :-1][cover[:, :-1] == cover[:, 1:]] = -1  # a group that a row names twice
    return cover


def _indicator(cover: Array, n_groups: int = 0) -> Any:
    """The sparse (rows, groups) matrix that is 1 where a row is in a group."""
    n_groups = n_groups or cover.max(initial=0) + 1
    row, place = np.nonzero(cover >= 0)
    return csr_array((np.ones(len(row)), (row, cover[row, place])), shape=(len(cover), n_groups))


def contingency(
    classes: Array, clusters: Array, w: Array, shape: tuple[int, int] = (0, 0)
) -> Contingency:
    """Tabulate the weight that each class shares with each cluster, from rows' lists of both.

    `shape` is the number of classes and of clusters, where 0 is as many as occur.
    """
    w = w * (classes >= 0).any(axis=1)
    in_class = _indicator(classes, shape[0])
    in_cluster = _indicator(clusters, shape[1])
    shared = csr_array(in_class.multiply(w[:, None]).T @ in_cluster)
    # A weight of 3 is three rows, of which each pairs with itself once.
    return Contingency(shared, w @ in_class, w @ in_cluster, float(w @ np.minimum(w, 1)))


def _cells(table: Contingency) -> tuple[Array, Array, Array, Array]:
    """The non-zero entries of a contingency table, as four arrays.

    They are each entry's weight, its class's total, its cluster's total, and its class's number.
    """
    cells = coo_array(table.shared)
    cells.eliminate_zeros()
    return cells.data, table.classes[cells.row], table.clusters[cells.col], cells.row


def best_match_f(table: Contingency) -> float:
    """The F-measure: each class's F with its best cluster, averaged by the classes' sizes.

    That is Σ_t (n_t / Σ n) max_c 2 n_tc / (n_t + n_c).
    """
    best = np.zeros(len(table.classes))
    shared, of_class, of_cluster, classes = _cells(table)
    np.maximum.at(best, classes, 2 * shared / (of_class + of_cluster))
    return float(np.average(best, weights=table.classes))


def adjusted_rand(table: Contingency) -> float:
    """The adjusted Rand index of two partitions."""
    both, by_class, by_cluster, every = (
        float(np.square(weights).sum()) - table.self_pairs
        for weights in (table.shared.data, table.classes, table.clusters, table.classes.sum())
    )
    if len({*map(np.count_nonzero, (table.shared.data, table.classes, table.clusters))}) == 1:
        return 1.0  # the same partition, for which the formula can give 0 / 0
    expected = by_class * by_cluster / every
    return (both - expected) / ((by_class + by_cluster) / 2 - expected)


def normalised_mutual_information(table: Contingency) -> float:
    """The mutual information of two partitions, over the mean of their entropies."""
    if np.count_nonzero(table.classes) == np.count_nonzero(table.clusters) == 1:
        return 1.0
    apart = _entropy(table.classes) + _entropy(table.clusters)
    return max(2 * (apart - _entropy(table.shared.data)) / apart, 0.0)


def _entropy(weights: Array) -> float:
    """The entropy, in nats, of the distribution that is proportional to these weights."""
    p = weights[weights > 0] / weights.sum()
    return float(-p @ np.log(p))


def partition_bcubed(table: Contingency) -> BCubed:
    """BCubed precision, recall and F from a table, if no row has two classes or clusters."""
    shared, of_class, of_cluster, _ = _cells(table)
    if not len(shared):
        return _with_f(0, 0)
    precision = np.average(shared / of_cluster, weights=shared)
    return _with_f(precision, shared @ (shared / of_class) / table.classes.sum())


def cover_bcubed(classes: Array, clusters: Array, w: Array) -> BCubed:
    """BCubed precision, recall and F where rows may have several classes and clusters.

    It is the extension by Amigó, Gonzalo, Artiles and Verdejo (2009).

    Two rows that share c clusters and t classes have precision min(c, t) / c and recall
    min(c, t) / t. A row's precision is the mean over the rows with c > 0, itself included, and its
    recall that over those with t > 0. Noise has no precision, and a recall of 0.
    """
    if classes.shape[1] == clusters.shape[1] == 1:
        return partition_bcubed(contingency(classes, clusters, w))
    known = (classes >= 0).any(axis=1) & (w > 0)
    both = np.hstack([np.sort(classes[known], axis=1), np.sort(clusters[known], axis=1)])
    kinds, kind_of = np.unique(both, axis=0, return_inverse=True)
    weight = np.bincount(kind_of.ravel(), w[known])
    in_class, in_cluster = map(_indicator, np.hsplit(kinds, [classes.shape[1]]))
    scored, shares = _rows_to_average(weight)
    precision, recall = np.zeros((2, len(scored)))
    step = max(_PAIRS_AT_ONCE // len(kinds), 1)
    for at in range(0, len(scored), step):
        part = scored[at : at + step]
        t, c = ((member @ member[part].T).toarray() for member in (in_class, in_cluster))
        right = np.minimum(t, c)
        precision[at : at + step] = _mean_share(right, c, weight)
        recall[at : at + step] = _mean_share(right, t, weight)
    clustered = shares @ (in_cluster[scored].sum(axis=1) > 0)
    return _with_f(shares @ precision / (clustered or 1), shares @ recall / shares.sum())


def _rows_to_average(weight: Array) -> tuple[Array, Array]:
    """Choose the combinations of classes and clusters that BCubed is averaged over.

    It is all of them, or a sample by `weight` if they are too many. Returns their numbers, and the
    weight of each in the mean.
    """
    draws = max(_MOST_PAIRS // len(weight), _FEWEST_DRAWS)
    if draws >= len(weight):
        return np.arange(len(weight)), weight
    drawn = block_rng(0).choice(len(weight), draws, p=weight / weight.sum())
    return np.unique(drawn, return_counts=True)


def _mean_share(right: Array, shared: Array, weight: Array) -> Array:
    """For each column, the weighted mean of right / shared over the rows where shared > 0."""
    return safe_divide(weight @ (right / np.maximum(shared, 1)), weight @ (shared > 0))


def _with_f(precision: Any, recall: Any) -> BCubed:
    """A `BCubed` of this precision and recall, with their harmonic mean as F."""
    f = 2 * precision * recall / (precision + recall) if precision else 0
    return BCubed(float(precision), float(recall), float(f))
