"""The steps that put a dense table's columns on one scale: skew, strays, units and weights."""

from itertools import chain

import numpy as np

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block
from swarmcluster.clustering.core.sphere import to_sphere
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing import scaling, tails
from swarmcluster.flows.preparation.sample import Sample
from swarmcluster.flows.preparation.transform import (
    compressed,
    needed_layout,
    rescaled,
    spans,
    usable_rows,
)
from swarmcluster.flows.record.declared import Transform
from swarmcluster.storage.table.stored import Table

_PANEL = 6  # so many columns in one unit are all skewed, or all left as they are
_LARGEST_LOGARITHM = 20  # a panel with no larger value has been transformed already
# Among columns in one unit, a value is a stray only so many standard deviations out, and only if
# there are too few like it to be a rare population.
_FAR, _POPULATION = 10, 10


def measured_columns(transform: Transform) -> list[int]:
    """The encoded columns that are single measurements, and no part of a place."""
    at, others = spans(transform), {*transform["weights"], *chain(*transform["places"])}
    features = needed_layout(transform).features
    return [at[name].start for name, kind, _ in features if kind == "number" and name not in others]


def fit_skew(transform: Transform, sample: Sample) -> None:
    """Take the arcsinh of the skewed amounts."""
    measured, cofactors = measured_columns(transform), np.zeros(sample.x.shape[1])
    cofactors[measured] = [tails.cofactor_of(sample.known(j)) for j in measured]
    if len(measured) >= _PANEL and scaling.share_a_unit(sample.x[:, measured], sample.w):
        mostly = 2 * np.count_nonzero(cofactors) > len(measured)
        cofactors *= mostly and sample.highest[measured].max() > _LARGEST_LOGARITHM
    if cofactors.any():
        transform["function"], transform["cofactors"] = "arcsinh", cofactors


def fit_fences(table: Table, transform: Transform, sample: Sample, *, one_unit: bool) -> None:
    """Fence in the measurements that have stray values, and no fence yet."""
    measured, width = measured_columns(transform), sample.x.shape[1]
    x = compressed(transform, sample.x)
    lowest, highest = compressed(transform, np.array([sample.lowest, sample.highest]))
    middle, sd = np.zeros((2, width))
    for j in measured:
        middle[j], sd[j] = tails.usual_spread(x[np.isfinite(x[:, j]), j].astype(np.float64))
    if one_unit:
        sd[measured] = sd.max()
    reach = np.maximum(highest - middle, middle - lowest)
    fenced = (sd > 0) & (reach > (_FAR if one_unit else tails.FENCE + 1) * sd)
    if one_unit and fenced.any():
        given = usable_rows(table, transform), _count_far, transform, middle, _FAR * sd
        fenced &= reduce_blocks("counting strays", *given) < _POPULATION
    fences = transform["fences"]
    fences = np.tile([[-np.inf], [np.inf], [1]], width) if fences is None else fences.copy()
    if (fenced := fenced & np.isinf(fences[0])).any():
        made = np.array([middle - tails.FENCE * sd, middle + tails.FENCE * sd, tails.ROOM * sd])
        fences[:, fenced] = made[:, fenced]
        transform["fences"] = fences


def _count_far(block: Block, transform: Transform, middle: Array, limit: Array) -> Array:
    far = np.abs(compressed(transform, block.x) - middle) > limit
    return np.asarray(far[block.w > 0].sum(axis=0))


def in_one_unit(transform: Transform, sample: Sample) -> bool:
    """Whether the measurements can be compared as they are."""
    measured, layout = measured_columns(transform), needed_layout(transform)
    if measured and len(measured) < len(layout.features):
        return False
    x = compressed(transform, sample.x)[:, measured]
    return scaling.share_a_unit(x, sample.w, transform["metric"])


def fit_scaling(
    table: Table, transform: Transform, how: str, sample: Sample, *, automatic: bool
) -> None:
    """Scale the numbers as `how` says, and the weighed columns and the places to match them.

    `sample` holds only usable rows. "auto" standardises single columns, but no vector's members.
    """
    layout, at, x = needed_layout(transform), spans(transform), rescaled(transform, sample.x)
    scaled = measured_columns(transform)
    members = [j for name, kind, _ in layout.features if kind == "vector" for j in at[name]]
    scaled += members * (how != "auto")
    centre, spread = np.zeros(x.shape[1]), np.ones(x.shape[1])
    if how != "none" and scaled:
        rows = usable_rows(table, transform, rescaled)
        found = scaling.robust(rows, x, sample.w) if how == "robust" else scaling.standard(rows, x)
        centre[scaled], spread[scaled] = (one[scaled] for one in found)
        if automatic:  # or the few values of a column that is nearly all zeros would lie far out
            reach = np.abs(x - centre).max(axis=0) / (tails.FENCE + 2 * tails.ROOM)
            spread[scaled] = np.maximum(spread, reach)[scaled]
        transform["scaling"] = "robust" if how == "robust" else "standard"
    elif not (transform["weights"] or transform["places"]):
        return

    variances = (x[:, scaled + members] / spread[scaled + members]).var(axis=0, dtype=np.float64)
    unit = float(np.sqrt(variances.mean())) if variances.any() else 1.0
    for name, weight in transform["weights"].items():
        spread[at[name]] = _spread_of_weighed(x[:, at[name]]) / (unit * np.sqrt(weight))
    if len(at) > 2 * len(transform["places"]):  # a place has the variance of two measurements
        for place, pair in enumerate(transform["places"]):
            points = to_sphere(x[:, [at[name].start for name in pair]])
            distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
            usual = np.hypot(*tails.usual_spread(distances))
            transform["place_scales"][place] = unit * np.sqrt(2) / (usual or 1)
    if (spread != 1).any() or centre.any():
        transform["centre"], transform["spread"] = centre, spread


def _spread_of_weighed(x: Array) -> float:
    """What makes two rows that differ in a column (n, levels) as far apart as in a measurement.

    That is √2 in standard deviations. A rare flag, if standardised, would put them much further.
    """
    if x.shape[1] > 1:
        return 1.0
    if len(np.unique(x)) <= 2:
        return float(np.ptp(x)) / np.sqrt(2) or 1.0
    return float(max(x.std(dtype=np.float64), np.abs(x - x.mean()).max() / tails.FENCE))
