"""Learn the transform of a dense table: which columns count, how gaps are filled, and the scales.

What the user has set is done as set. Vectors are changed only by what the user has set.
"""

from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.prototypes import prototypes
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import choose_offset
from swarmcluster.clustering.core.rows import Block
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.pca import fit_pca
from swarmcluster.flows.columns.infer import MOST_DEFAULT_LEVELS, TEXT
from swarmcluster.flows.columns.measurements import judge_columns
from swarmcluster.flows.columns.place import find_places, only_place
from swarmcluster.flows.job import Job
from swarmcluster.flows.preparation import fit_scales
from swarmcluster.flows.preparation.sample import Sample, draw_sample, drop_features, in_columns
from swarmcluster.flows.preparation.transform import (
    as_directions,
    needed_layout,
    off_the_globe_as_gaps,
    spans,
    to_coordinates,
    usable,
    usable_rows,
)
from swarmcluster.flows.record.declared import Transform
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

_OFFSET_ROWS, _PROTOTYPE_ROWS = 1024, 4096
_MOSTLY = 0.5  # a row or a column with a larger share of gaps is not filled in
_FEWEST_WHOLE_ROWS = 64  # to take prototypes from; with fewer, rows filled with medians help out
_USUAL = 0.01, 0.99


class Dense(NamedTuple):
    """What fitting showed of a table."""

    left_out: dict[str, str]  # columns, with the reason for each
    largest: float | None  # the largest magnitude in the table, if all its values are finite


def fit_dense(table: Table, transform: Transform, job: Job) -> Dense:
    """Fill in the steps of a transform that has none yet."""
    left_out = _unfit_categories(table, transform)
    drop_features(transform, set(left_out))
    if not transform["layout"]["features"]:
        causes = listed(f"{name!r} ({why})" for name, why in left_out.items())
        raise DataError(f"There is no column to cluster. Left out: {causes}.")
    sample = draw_sample(table, transform)
    for choose in (_mostly_empty, _beside_the_places, _unrelated):
        dropped = choose(table, transform, sample, job)
        sample, left_out = (
            in_columns(sample, drop_features(transform, set(dropped))),
            left_out | dropped,
        )
    if transform["places"]:
        sample = sample._replace(x=off_the_globe_as_gaps(transform, sample.x), is_whole=False)

    if job.impute is not False and transform["metric"] != "haversine":
        transform["fill"] = _medians(transform, sample, vectors_too=bool(job.impute))
        transform["most_gaps"] = 1.0 if job.impute else _MOSTLY
    whole = _usable_sample(table, transform, sample)
    _fit_scales(table, transform, sample, whole, job)
    if transform["fill"] is not None and not job.impute:
        transform["fill"] = _prototypes(transform, sample, whole)
    if job.components:
        rows = usable_rows(table, transform, to_coordinates)
        transform["components"] = fit_pca(as_directions(transform, rows), job.components, job.seed)
    few = whole.x[:: -(-len(whole.x) // _OFFSET_ROWS)]
    transform["offset"] = choose_offset(to_coordinates(transform, few), transform["metric"])
    transform["usual"] = usual_range(few)
    return Dense(left_out, largest_magnitude(sample))


def usual_range(x: Array) -> Array:
    """The values (2, d) between which nearly all of the finite rows x (n, d) lie."""
    return np.quantile(x.astype(np.float64), _USUAL, axis=0, method="nearest")


def largest_magnitude(sample: Sample) -> float | None:
    """That of the whole table, if all its values are finite."""
    return float(max(sample.highest.max(), -sample.lowest.min())) if sample.is_whole else None


def is_automatic(transform: Transform, job: Job) -> bool:
    """Whether skew and strays are left to us. Under cosine, no row's length may matter."""
    is_open = job.transform == job.scale == "auto" and not needed_layout(transform).is_cytometry
    return is_open and transform["metric"] == "euclidean"


def _unfit_categories(table: Table, transform: Transform) -> dict[str, str]:
    """The categories that were guessed from the first rows, and are of no use after all."""
    if table.layout.chosen:
        return {}
    reasons = {}
    for name, levels in zip(table.layout.categories, transform["levels"], strict=True):
        if not 2 <= len(levels) <= MOST_DEFAULT_LEVELS:
            reasons[name] = "constant" if len(levels) == 1 else TEXT
        elif transform["metric"] == "cosine" and table.width:
            reasons[name] = "a category, under cosine"
    return reasons


def _missing_by_name(table: Table, transform: Transform, sample: Sample) -> dict[str, int]:
    return {
        name: int(sample.n_missing[span].min()) if span else table.n_rows
        for name, span in spans(transform).items()
    }


def _mostly_empty(table: Table, transform: Transform, sample: Sample, job: Job) -> dict[str, str]:
    """The columns that most rows lack, unless the user named them."""
    counts, chosen = _missing_by_name(table, transform, sample), table.layout.chosen
    empty = [name for name, count in counts.items() if count == table.n_rows]
    if empty and (chosen or len(empty) == len(counts)):
        raise DataError(f"There are no values in {listed(map(repr, empty))}.")
    dropped = [name for name, n in counts.items() if n > _MOSTLY * table.n_rows and not chosen]
    dropped = empty if len(dropped) == len(counts) else dropped
    return {name: f"{100 * counts[name] // table.n_rows}% empty" for name in dropped}


def _beside_the_places(
    table: Table, transform: Transform, sample: Sample, job: Job
) -> dict[str, str]:
    """Note the places in the transform. If they are what is clustered, return the other columns."""
    if job.metric == "haversine":
        places = [only_place(transform, sample)]
    else:
        places = [] if job.metric else find_places(transform, sample)
    layout, inside = needed_layout(transform), {name for pair in places for name in pair}
    others = [feature.name for feature in layout.features if feature.name not in inside]
    alone = job.metric == "haversine" or (bool(places) and not others)
    if places and not alone and not layout.chosen:
        roles = judge_columns(transform, sample, inside)
        coded = {*roles.weights, *roles.left_out}
        n_measured = sum(feature.width for feature in layout.features if feature.name not in coded)
        alone = 2 * len(inside) >= n_measured
    if alone:
        is_plain = len(places) == 1 and not job.components
        transform["metric"] = "haversine" if is_plain else "euclidean"
    if transform["metric"] != "cosine":
        transform["places"], transform["place_scales"] = places, [1.0] * len(places)
    return dict.fromkeys(others if alone else [], "outweighed by the place")


def _unrelated(table: Table, transform: Transform, sample: Sample, job: Job) -> dict[str, str]:
    """Note the weights in the transform, and return the columns that get none."""
    are_given = table.layout.chosen or table.layout.is_cytometry
    if are_given or transform["metric"] == "cosine" or not len(sample.x):
        return {}
    places = {name for pair in transform["places"] for name in pair}
    transform["weights"], left_out = judge_columns(transform, sample, places)
    return left_out


def _medians(transform: Transform, sample: Sample, *, vectors_too: bool) -> Array | None:
    """One row of fills: medians, 0 for a category's levels, and NaN for what is not filled."""
    fill, at = np.zeros((1, sample.x.shape[1])), spans(transform)
    for name, kind, _ in needed_layout(transform).features:
        if kind == "vector" and not vectors_too:
            fill[0, at[name]] = np.nan
        elif kind != "category":
            known = map(sample.known, at[name])
            fill[0, at[name]] = [np.median(values) if len(values) else 0 for values in known]
    return None if np.isnan(fill).all() else fill


def _usable_sample(table: Table, transform: Transform, sample: Sample) -> Sample:
    """The sample's rows that will not be set aside, with their gaps filled."""
    _, _, x, w, _ = usable(transform, Block(0, 0, sample.x, sample.w, {}))
    if w.any():
        return sample._replace(x=x[w > 0], w=w[w > 0])
    counts = {name: n for name, n in _missing_by_name(table, transform, sample).items() if n}
    if transform["most_gaps"] == 1 or not counts:
        raise DataError(
            "There is nothing to cluster: every row, or nearly, has a missing or infinite value or "
            "a weight of zero."
        )
    worst = sorted(counts, key=lambda name: -counts[name])
    raise DataError(
        f"Every row, or nearly, has missing values: in {listed(map(repr, worst))}. "
        "Fill them with --impute, or leave columns out with --exclude."
    )


def _fit_scales(
    table: Table, transform: Transform, sample: Sample, whole: Sample, job: Job
) -> None:
    how, automatic = job.scale, is_automatic(transform, job)
    if automatic:
        fit_scales.fit_skew(transform, sample)
    if how == "auto":
        evened_out = automatic and transform["function"] != "none"
        if not evened_out and fit_scales.in_one_unit(transform, whole):
            how = "none"
    if automatic:
        fit_scales.fit_fences(table, transform, sample, one_unit=how == "none")
    fit_scales.fit_scaling(table, transform, how, whole, automatic=automatic)


def _prototypes(transform: Transform, sample: Sample, whole: Sample) -> Array:
    x = sample.x[np.isfinite(sample.x).all(axis=1)]
    x = x if len(x) >= _FEWEST_WHOLE_ROWS else whole.x
    x = x[:: -(-len(x) // _PROTOTYPE_ROWS)]
    assert transform["fill"] is not None
    found = prototypes(x, to_coordinates(transform, x), 0)
    return np.where(np.isnan(transform["fill"]), np.nan, found)
