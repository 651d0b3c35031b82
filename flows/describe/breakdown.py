"""Break down by cluster what the method never saw: described columns, totals and files."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.prepared import Selection
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.moments import Moments
from swarmcluster.clustering.metrics.profiles import moments_with_gaps, weights_by_code
from swarmcluster.flows.columns.encoding import without_codes
from swarmcluster.flows.columns.names import is_amount
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import Amounts, Described
from swarmcluster.flows.runtime.notices import log
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.table.layout import Feature
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

MOST_CELLS = 2**20  # in a table of clusters × values, or of clusters × files: 8 MB
# Refunds may make some values negative. With more than this, shares of the total would mislead.
_MOST_NEGATIVE = 0.05


class Breakdown(NamedTuple):
    """The parts of `Scores` of the same names."""

    described: Described | None
    amounts: Amounts | None
    files: Array | None


class _Sums(NamedTuple):
    """Sums over some blocks. Each has a row for every cluster, and then one for noise."""

    mass: Array
    numbers: tuple[Moments, ...]
    negative: Array  # (numbers,) the size of each column's values below zero, summed
    categories: tuple[Any, ...]  # sparse, since most clusters lack most values of a long list
    files: Any


def break_down(
    table: Table, transform: Transform, selection: Selection, labels: Any, k: int
) -> Breakdown:
    """Profile the unclustered columns, amounts and files of the selected rows, by `labels`."""
    plain = [one for one in unclustered(table, transform) if one.name not in table.layout.kinds]
    described = _fitting(table, plain, k)
    levels = {name: table.levels(name) for name, kind, _ in described if kind == "category"}
    held = places_of_numbers(table)
    numbers = [name for name in held if is_amount(name) or (name, "number", 1) in described]
    n_files = len(table.sources)
    # In a folder of documents, each file is one row and has no mix.
    by_file = 1 < n_files <= table.n_rows / 2 and n_files * k <= MOST_CELLS
    if not (numbers or levels or by_file):
        return Breakdown(None, None, None)

    stored = {"features": table.features, "described": table.described}
    given: dict[str, Any] = {held[name][0]: stored[held[name][0]] for name in numbers}
    given |= {f"codes{place}": table.codes(name) for place, name in enumerate(levels)}
    if table.weights:
        given["w"] = table.weights
    if by_file:
        given["file"] = [_files_of_block(table, block) for block in range(len(table.sizes))]
    columns = {name: selection.select(blocks) for name, blocks in given.items()}
    codes = transform.encoding.codes
    fitted = match_names(numbers, codes)
    sums = reduce_blocks(
        "describing clusters",
        Rows.without_features(selection.sizes, labels=labels, **columns),
        _sums,
        k,
        [(*held[name], codes.get(fitted.get(name, ""), [])) for name in numbers],
        [len(values) for values in levels.values()],
        n_files,
    )
    return Breakdown(
        _described(described, numbers, levels, sums) if described else None,
        _amounts(numbers, sums),
        sums.files.toarray().astype(np.int64) if by_file else None,
    )


def unclustered(table: Table, transform: Transform) -> list[Feature]:
    """The columns to describe: the layout's, and the features that the preparation left out."""
    needed, features = set(transform.encoding.layout.features), table.layout.features
    # A prediction's table has just the needed features, though it may spell their names otherwise.
    if len(needed) == len(features):
        return table.layout.described
    dropped = (one for one in features if one not in needed)
    return [*table.layout.described, *(one for one in dropped if one.form != "vector")]


def _fitting(table: Table, columns: list[Feature], k: int) -> list[Feature]:
    """The columns whose profiles fit in memory for k clusters, with those profiles' widths."""
    kept, too_wide, room = [], [], MOST_CELLS // k
    for column in columns:
        width = 1 if column.form == "number" else len(table.levels(column.name))
        if 0 < width <= room:
            kept.append(column._replace(width=width))
            room -= width
        else:
            too_wide.append(column.name)
    if too_wide:
        log.info("Not profiled, for having no values or too many: %s.", listed(map(repr, too_wide)))
    return kept


def places_of_numbers(table: Table) -> dict[str, tuple[str, int]]:
    """For each numeric column, the table's array that holds it, and its place there."""
    places = {name: ("described", j) for j, name in enumerate(table.layout.described_numbers)}
    at = 0
    for name, kind, width in table.layout.features:
        if kind == "number":
            places[name] = "features", at
        at += width
    return places


def _files_of_block(table: Table, block: int) -> Any:
    """A small function that gives the number of each row's file, for one block."""
    start = table.starts[block]
    return partial(np.repeat, *table.sources_between(start, start + table.sizes[block]))


def _sums(
    block: Block,
    k: int,
    places: list[tuple[str, int, list[float]]],
    widths: list[int],
    n_files: int,
) -> _Sums:
    """Sum one block's numbers, categories and files by cluster."""
    given, w = block.columns, block.w
    labels = np.where(given["labels"] < 0, k, given["labels"])
    values = [without_codes(given[array][:, j], codes) for array, j, codes in places]
    codes = [given[f"codes{place}"][:, 0] for place in range(len(widths))]
    files = scipy.sparse.csr_array((k + 1, n_files))
    if "file" in given:
        files = weights_by_code(given["file"], np.ones(len(w)), labels, (k + 1, n_files))
    return _Sums(
        np.bincount(labels, w, k + 1),
        tuple(moments_with_gaps(x, w, labels, k + 1) for x in values),
        np.array([-(w * np.where(np.isfinite(x), x, 0).clip(max=0)).sum() for x in values]),
        tuple(
            weights_by_code(its, w, labels, (k + 1, width))
            for its, width in zip(codes, widths, strict=True)
        ),
        files,
    )


def _described(
    features: list[Feature], numbers: list[str], levels: dict[str, list[str]], sums: _Sums
) -> Described:
    """Turn the sums into each cluster's means and deviations of the described columns."""
    moments = dict(zip(numbers, sums.numbers, strict=True))
    weights = dict(zip(levels, sums.categories, strict=True))
    columns, means, variances, known = [], [], [], []
    for name, kind, _ in features:
        if kind == "number":
            columns.append(name)
            known.append(moments[name].mass)
            means.append(moments[name].means)
            variances.append(moments[name].variances)
        else:
            columns += [f"{name}={level}" for level in levels[name]]
            known.append(weights[name].sum(axis=1))
            means.append(safe_divide(weights[name].toarray(), known[-1][:, None]).clip(0, 1))
            variances.append(means[-1] * (1 - means[-1]))
    return Described(
        columns=columns,
        features=[(name, kind, width) for name, kind, width in features],
        means=np.hstack(means)[:-1],
        sds=np.sqrt(np.hstack(variances))[:-1],
        medians=None,
        known=np.column_stack(known)[:-1],
    )


def _amounts(numbers: list[str], sums: _Sums) -> Amounts | None:
    """Turn the sums into each cluster's share of the columns that add up; None if none does."""
    shares = {}
    for name, found, negative in zip(numbers, sums.numbers, sums.negative, strict=True):
        totals = found.mass * found.means[:, 0]
        if is_amount(name) and negative < _MOST_NEGATIVE * totals.sum():
            shares[name] = totals[:-1] / totals.sum()
    if not shares:
        return None
    return Amounts(
        columns=list(shares),
        shares=np.column_stack(list(shares.values())),
        weight_shares=sums.mass[:-1] / sums.mass.sum(),
    )
