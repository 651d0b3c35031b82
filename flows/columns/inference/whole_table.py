"""Revise a sample's guesses by the whole table: which columns count, and which are places."""

from dataclasses import dataclass, field, replace

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.sphere import on_the_globe
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.inference.by_sample import MOST_DEFAULT_LEVELS, TEXT
from swarmcluster.flows.columns.inference.gap_codes import sample_without_codes
from swarmcluster.flows.columns.inference.measurements import weigh_columns, weigh_gaps
from swarmcluster.flows.columns.inference.scales import UNRELATED, weigh_scales
from swarmcluster.flows.columns.place import Place
from swarmcluster.flows.columns.sample import Sample
from swarmcluster.flows.job import Job
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.table.tally import MOST_CATEGORIES
from swarmcluster.storage.wording import listed

CONSTANT = "constant"
_MOSTLY = 0.5  # a column with a larger share of gaps is left out
_IN_RANGE = 0.95  # of a place's values; the others are stand-ins for a missing one, such as 999


@dataclass(frozen=True)
class Inferred:
    """The columns that are clustered, with a sample of their encoded rows."""

    encoding: Encoding
    sample: Sample
    metric: str
    left_out: dict[str, str] = field(default_factory=dict)  # with the reason for each

    def with_encoding(self, encoding: Encoding) -> "Inferred":
        """The same with an encoding that has fewer columns, or has them in another order."""
        columns = [j for name in encoding.spans for j in self.encoding.spans[name]]
        return replace(self, encoding=encoding, sample=self.sample.in_columns(columns))

    def without(self, reasons: dict[str, str]) -> "Inferred":
        """The same with some columns left out, each for its reason."""
        fewer = self.with_encoding(self.encoding.without(reasons))
        return replace(fewer, left_out=self.left_out | reasons)


def infer_columns(table: Table, encoding: Encoding, metric: str, job: Job) -> Inferred:
    """Leave out the columns that are of no use, find places, and weigh flags and categories.

    `metric` is the one for rows that call for no other.
    """
    left_out = _useless_categories(table, encoding, metric)
    encoding = encoding.without(left_out)
    if not encoding.encoders:
        causes = listed(f"{name!r} ({why})" for name, why in left_out.items())
        raise DataError(f"There is no column to cluster. Left out: {causes}.")
    found = Inferred(*sample_without_codes(table, encoding), metric, left_out)
    found = found.without(_mostly_empty(table, found))
    found = _with_places(found, job)
    found = _with_weights(found, job)
    return _with_gaps_off_the_globe(found)


def count_gaps(table: Table, encoding: Encoding, sample: Sample) -> dict[str, int]:
    """How many of the table's rows lack each input column."""
    return {
        name: int(sample.n_missing[span].min()) if span else table.n_rows
        for name, span in encoding.spans.items()
    }


def _is_named(name: str, encoding: Encoding) -> bool:
    """Whether the user has asked for a column, by `--columns` or by giving its kind."""
    return encoding.layout.chosen or name in encoding.layout.given


def _useless_categories(table: Table, encoding: Encoding, metric: str) -> dict[str, str]:
    """The columns that were taken for categories but are of no use, with the reason for each."""
    reasons = {}
    for name in encoding.layout.categories:
        n_levels = len(encoding.spans[name])
        if name in encoding.layout.given and not n_levels:  # too many are not stored
            raise DataError(f"The category {name!r} needs 1 to {MOST_CATEGORIES:,} values.")
        if _is_named(name, encoding):
            continue
        if not 2 <= n_levels <= MOST_DEFAULT_LEVELS:
            reasons[name] = CONSTANT if n_levels == 1 else TEXT
        elif metric == "cosine" and table.width:
            reasons[name] = "a category, under cosine"
    return reasons


def _mostly_empty(table: Table, found: Inferred) -> dict[str, str]:
    """The columns that most rows lack, unless the user named them, with their shares of gaps."""
    counts = count_gaps(table, found.encoding, found.sample)
    named = {name for name in counts if _is_named(name, found.encoding)}
    empty = [name for name, count in counts.items() if count == table.n_rows]
    if len(empty) == len(counts) or named.intersection(empty):
        found.encoding.advice(table)  # raises a better error for cells that cannot be read
        raise DataError(f"There are no values in {listed(map(repr, empty))}.")
    sparse = [n for n, count in counts.items() if count > _MOSTLY * table.n_rows and n not in named]
    dropped = empty if len(sparse) == len(counts) else sparse
    return {name: f"{100 * counts[name] // table.n_rows}% empty" for name in dropped}


def _with_places(found: Inferred, job: Job) -> Inferred:
    """Take latitudes and longitudes as places. If they are the main thing, leave out the rest."""
    if job.metric == "haversine":
        pairs = [_only_place(found)]
    elif job.metric is not None or not (pairs := _find_places(found)):
        return found
    places = [Place.from_sample(pair, _degrees(found, pair)) for pair in pairs]
    placed = found.with_encoding(found.encoding.with_places(places))
    inside = {name for pair in pairs for name in pair}
    others = [one.name for one in found.encoding.layout.features if one.name not in inside]
    if job.metric == "haversine" or _places_outweigh(placed, others):
        metric = "haversine" if len(pairs) == 1 and not job.components else "euclidean"
        alone = placed.without(dict.fromkeys(others, "outweighed by the place"))
        return replace(alone, metric=metric)
    return found if found.metric == "cosine" else placed


def _places_outweigh(placed: Inferred, others: list[str]) -> bool:
    """Whether places are at least half of the measurements, and no other column was asked for."""
    encoding = placed.encoding
    if not others:
        return True
    if any(_is_named(name, encoding) for name in others):
        return False
    weights, left_out = weigh_columns(encoding, placed.sample, given=())
    measured = [name for name in others if name not in weights and name not in left_out]
    measured = [name for name in measured if encoding.roles[name] is not Role.FIXED]
    return 2 * len(encoding.places) >= sum(len(encoding.spans[name]) for name in measured)


def _find_places(found: Inferred) -> list[list[str]]:
    """The pairs of columns whose names and ranges are those of a latitude and a longitude."""
    layout = found.encoding.layout
    numbers = [n for n, form, _ in layout.features if form == "number" and n not in layout.given]
    return [pair for pair in names.place_pairs(numbers) if _are_degrees(found, pair)]


def _only_place(found: Inferred) -> list[str]:
    """The one pair of columns that `--metric haversine` can mean."""
    layout = found.encoding.layout
    pairs = _find_places(found)
    if len(pairs) == 1 and (len(layout.features) == 2 or not (layout.chosen or layout.given)):
        return pairs[0]
    numbers = [name for name, form, _ in layout.features if form == "number"]
    if len(numbers) == len(layout.features) == 2 and _are_degrees(found, numbers):
        return numbers
    raise DataError(
        "--metric haversine takes a latitude and a longitude in degrees. "
        "Name those two, in that order, with --columns."
    )


def _degrees(found: Inferred, pair: list[str]) -> Array:
    """The sample's values (n, 2) in two columns."""
    return found.sample.x[:, [found.encoding.spans[name].start for name in pair]]


def _are_degrees(found: Inferred, pair: list[str]) -> bool:
    """Whether nearly all values of two columns are in the ranges of a latitude and a longitude."""
    places = _degrees(found, pair)
    places = places[np.isfinite(places).all(axis=1)]
    return bool(len(places)) and bool(on_the_globe(places).mean() >= _IN_RANGE)


def _with_weights(found: Inferred, job: Job) -> Inferred:
    """Weigh the columns that are no measurements, and leave out those that get no weight."""
    layout = found.encoding.layout
    if layout.chosen or layout.is_cytometry or found.metric == "cosine" or not len(found.sample.x):
        return found
    scales = weigh_scales(found.encoding, found.sample)
    others = found.without(dict.fromkeys(scales, UNRELATED))  # weak scales set no standard
    weights, left_out = weigh_columns(others.encoding, others.sample, layout.given)
    weights |= {name: weight for name, weight in scales.items() if weight}
    left_out |= {name: UNRELATED for name, weight in scales.items() if not weight}
    found = replace(found, encoding=replace(found.encoding, weights=weights)).without(left_out)
    if job.impute is False:
        return found
    weights = weigh_gaps(found.encoding, found.sample)
    return replace(found, encoding=replace(found.encoding, weights=weights))


def _with_gaps_off_the_globe(found: Inferred) -> Inferred:
    """Encode the places in the sample, which was drawn while they were taken for numbers."""
    if not found.encoding.places:
        return found
    x = found.sample.x.copy()
    for place in found.encoding.encoders[-len(found.encoding.places) :]:
        columns = [found.encoding.spans[name].start for name in place.columns]
        x[:, columns] = place.transform(x[:, columns])
    return replace(found, sample=found.sample._replace(x=x, is_finite=False))
