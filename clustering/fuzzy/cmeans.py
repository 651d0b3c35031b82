"""The first stage: standard fuzzy c-means, and a fuzzifier m that keeps its centres apart."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import Checkpoint, Totals, converge
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.fuzzy.kernels import fuzzy_sums
from swarmcluster.clustering.kernels.distances import two_nearest
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.pca import leading_axis

LEAST_M = 1.02  # below this the result is k-means in all but name
_MERGED = 0.1  # of the k-means radius: centres nearer than this have collapsed into one

Sums = tuple[Array, Array, float, float]


class Fit(NamedTuple):
    """The result of fuzzy c-means: its centres, and its objective by step."""

    centres: Array
    curve: list[float]  # the objective at the start and after each step
    squared_memberships: float  # Σ w u², the numerator of the partition coefficient


def sums_over_rows(rows: Rows, centres: Array, m: float) -> Sums:
    """Sum all rows by their fuzzy memberships in one pass: the work of one iteration."""
    return reduce_blocks("moving fuzzy centres", rows, _sums, centres, m)


def _sums(block: Block, centres: Array, m: float) -> Sums:
    """One block's membership-weighted sums, as `fuzzy_sums` gives them."""
    return fuzzy_sums(block.x, block.w, centres, m)


def iterate(
    sweep: Callable[[Array], Sums],
    centres: Array,
    max_iter: int,
    tol: float,
    checkpoint: Checkpoint | None = None,
) -> Fit:
    """Run fuzzy c-means until the centres move under `tol` of a cluster's radius.

    `sweep(centres)` sums the rows by their memberships.
    """
    squared_memberships = []

    def totals(centres: Array) -> Totals:
        """Sum the rows by membership for these centres, and record the squared memberships."""
        sums, mass, objective, squares = sweep(centres)
        squared_memberships.append(squares)
        return Totals(sums, mass, objective)

    found = converge(totals, centres, max_iter=max_iter, tol=tol**2, checkpoint=checkpoint)
    return Fit(found.centres, found.curve, squared_memberships[-1])


def fit_in_memory(sample: Coreset, centres: Array, m: float, max_iter: int, tol: float) -> Fit:
    """Run fuzzy c-means with fuzzifier m on a coreset, from the given centres."""
    return iterate(lambda centres: fuzzy_sums(*sample, centres, m), centres, max_iter, tol)


def safe_fuzzifier(sample: Coreset) -> float:
    """Choose the fuzzifier m: 2, or less if that would make the centres collapse.

    It is then halfway from 1 to the m at which all centres fall into the data's mean.

    That point is stable from m = 1/(1 − 2λ) on, with λ the top eigenvalue of the mean outer
    product of the centred rows at unit length.
    """
    centred = sample.x - np.average(sample.x, axis=0, weights=sample.w)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    if not lengths.any():
        return 2.0
    top = leading_axis(centred / np.where(lengths > 0, lengths, 1), sample.w)[0]
    return 2.0 if top >= 1 / 3 else 1 + top / (1 - 2 * top)


def least_squared_gap(centres: Array) -> float:
    """The least squared distance between two centres; infinite if there is only one."""
    return float(two_nearest(centres, centres)[2].min())


def has_collapsed(sample: Coreset, start: Array, centres: Array) -> bool:
    """Whether two fuzzy centres have all but merged.

    They are then far closer than the radius of the k-means clusters around `start`.
    """
    _, mass, error = Totals.of(*sample, start)
    return bool(least_squared_gap(centres) < _MERGED**2 * error / mass.sum())
