"""Remember the clusters that a refit does not find, and know them again when they come back.

A cluster is known by its *point*: its mean, and its radius as one more coordinate, which tells a
ring from what it encloses.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import NOISE, SET_ASIDE
from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.clustering.core.rows import Readable
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.preparation.rows import open_prepared, prepared_rows
from swarmcluster.flows.previous.settled import radii, shapes_of
from swarmcluster.flows.record.declared import (
    Absent,
    PreparedBlocks,
    Shapes,
    Sighting,
    Split,
    StoredTransform,
    numbers_of,
)
from swarmcluster.flows.record.parts import Parts, load_estimator
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.exclusion import excluded_among
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.stored import Table

# Each sighting costs a transform's room in every run, and a pass whenever a cluster appears.
_MOST_WITHOUT_NAMES = 8

_Prepare = Callable[[StoredTransform, str], tuple[Table, PreparedBlocks]]


class Returned(NamedTuple):
    """The numbers of a refit's labels, once the clusters that are back have their own."""

    numbers: Array
    rows_of: dict[int, Prepared]  # for each of those, today's rows as they were prepared then

    def parts_of(self, split: Split, parts: Parts, cluster: int) -> list[Readable]:
        """The part that a split of a `cluster` that is back gives each of today's prepared rows."""
        then = self.rows_of[cluster]
        workspace = parts.generation.workspace(f"parts-of-{split['numbers'].max()}")
        labels = load_estimator(split["method"], split["model"]).label_rows(then.rows, workspace)
        in_table = then.selection.expand(labels["labels"], NOISE)
        return prepared_rows(parts).selection.select(in_table)


def recognise(before: Parts, parts: Parts, numbers: Array, prepare: _Prepare) -> Returned:
    """Give the clusters that have new `numbers` those of absent ones that they are like.

    `prepare` applies an earlier transform to today's input, and writes under the name that it gets.
    """
    numbers = numbers.copy()
    rows_of = {}
    first_new = before.numbering["next_number"]
    for place, sighting in enumerate(before.absent["sightings"] if before.absent else []):
        if (numbers < first_new).all():
            break
        transform = sighting["transform"] or before.transform
        try:
            table, blocks = prepare(transform, f"absent-{place}")
        except (InputError, DataError):  # today's input lacks its columns
            continue
        then = open_prepared(table, transform["offset"], blocks)
        label_of = dict(_likenesses(sighting, then, parts, f"absent-{place}"))
        known = {*before.unedited["numbers"].tolist(), *numbers.tolist()}
        for number in sorted(label_of.keys() - known):
            label = label_of[number]
            held = int(numbers[label])
            if held < first_new:
                # The previous model took its rows for a neighbour's, so that it got that number.
                if held not in label_of or numbers[label_of[held]] < first_new:
                    continue
                numbers[label_of[held]] = held
            numbers[label] = number
            rows_of[number] = then
    is_new = numbers >= first_new
    numbers[is_new] = first_new + np.arange(is_new.sum())
    return Returned(numbers, rows_of)


def still_absent(
    before: Parts, parts: Parts, numbers: Array, names: dict[int, str]
) -> Absent | None:
    """What to remember after a refit whose labels have these `numbers`, and that lacks `names`."""
    earlier = before.absent["sightings"] if before.absent else []
    latest = _sighting(before.unedited)
    for one in earlier:
        if one["transform"] is None:  # in the same coordinates
            for key in ("numbers", "points", "reaches"):
                latest[key] = np.concatenate([latest[key], one[key][one["is_absent"]]])
    latest["transform"] = None if parts.preparation["kept"] else before.transform
    latest["is_absent"] = ~np.isin(latest["numbers"], numbers)
    others = [
        one | {"is_absent": one["is_absent"] & ~np.isin(one["numbers"], numbers)}
        for one in earlier
        if one["transform"] is not None
    ]
    sightings = [s for s in [latest, *others] if s["is_absent"].any() and _is_allowed(s, parts)]
    named = set(names)
    for edit in map(numbers_of, reversed(before.edit_list)):
        if not named.isdisjoint(edit["to"]):
            named.update(edit["from"])
    sightings = [
        one
        for place, one in enumerate(sightings)
        if place < _MOST_WITHOUT_NAMES or not named.isdisjoint(one["numbers"][one["is_absent"]])
    ]
    if not sightings:
        return None
    return Absent(sightings=sightings, names={str(number): name for number, name in names.items()})


def _sighting(shapes: Shapes) -> Sighting:
    """Where a run's clusters lie. Each reaches as far as its radius, or halfway to the next."""
    has_rows = shapes["sizes"] > 0
    points = _points(shapes)[has_rows]
    reaches = radii(shapes["spreads"])[has_rows]
    if len(points) > 1:
        gaps = NearestNeighbors(n_neighbors=1).fit(points).kneighbors()[0][:, 0]
        reaches = np.minimum(reaches, gaps / 2)
    return Sighting(
        transform=None,
        numbers=shapes["numbers"][has_rows],
        points=points,
        reaches=reaches,
        is_absent=np.zeros(len(points), bool),
    )


def _points(shapes: Shapes) -> Array:
    """Each cluster's mean, followed by its radius."""
    return np.column_stack([shapes["centres"], shapes["spreads"]])


def _likenesses(
    sighting: Sighting, then: Prepared, parts: Parts, scope: str
) -> Iterator[tuple[int, int]]:
    """Yield the numbers of a sighting with the label that is like each, the best pair last."""
    labels = prepared_rows(parts).selection.expand(parts.labelled["outputs"]["labels"], SET_ASIDE)
    rows = then.rows.attach(labels=then.selection.select(labels))
    now = shapes_of(
        rows, np.arange(parts.labelled["n_clusters"]), parts.generation.workspace(scope)
    )
    filled = np.flatnonzero(now["sizes"])
    if not len(filled):
        return
    search = NearestNeighbors(n_neighbors=1).fit(sighting["points"])
    gaps, nearest = (one[:, 0] for one in search.kneighbors(_points(now)[filled]))
    for at in np.argsort(-gaps, kind="stable"):
        if gaps[at] <= sighting["reaches"][nearest[at]]:
            yield int(sighting["numbers"][nearest[at]]), int(filled[at])


def _is_allowed(sighting: Sighting, parts: Parts) -> bool:
    """Whether a sighting's transform knows nothing of a column that is excluded by now."""
    if sighting["transform"] is None:
        return True
    needed = Layout.from_json(sighting["transform"]["layout"]).needed
    return not excluded_among(needed, parts.job, nested=True)
