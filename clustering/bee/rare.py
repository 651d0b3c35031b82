"""Give a small, distinct population its own centre.

Squared error does not: halving a cluster of a million rows gains more than a centre for a hundred
rows 16σ away, and a coreset may hold only one or two of those. So the rows farthest from any centre
are gathered from all blocks. If an empty valley separates a group of them from its cluster, the
group gets a centre, taken from two neighbouring clusters that have no valley between them.
"""

from collections.abc import Callable

import numpy as np

from swarmcluster.clustering.centres.colony import Assignment, assign_rows
from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import Ranked, farthest_rows, kmeans, lloyd
from swarmcluster.clustering.core.rows import Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.distances import nearest, squared_distances
from swarmcluster.clustering.kernels.jit import Array

FAR_ROWS = 2048
_FAR_VALUES = 2**19
_MOST_PASSES = 4  # one group may fill the far rows and hide another, so look again after a find
# Less than either is a few stray rows, not a population.
FEWEST_ROWS = 10
LEAST_SHARE = 2e-5
# A larger group gets a centre anyway if it is far. If near, it may be a step of a rounded column.
MOST_SHARE = 0.01
# Intervals on the line from one centre (0) to another (1). The valley before a small group is
# narrow, and lies nearer to it, since the large cluster's tail is longer.
_START = (-1 / 6, 1 / 6)
_MIDDLE = (1 / 3, 2 / 3)
_END = (5 / 6, 7 / 6)
_VALLEY = (0.52, 0.68)
# The weight between two centres over that around the lighter. Within one cluster it is about 1.
_EMPTY = 0.05
_FILLED = 0.5

_COMPACT = 0.75  # a Gaussian has this much of its weight within a sixth of 7σ
_GROUPS = 32
_MOST_SPARES = 32


def far_row_count(width: int) -> int:
    """How many of the rows farthest from any centre are searched for rare groups.

    Wide rows get fewer, since every task returns so many.
    """
    return max(min(FAR_ROWS, _FAR_VALUES // width), 10 * FEWEST_ROWS)


def add_rare_groups(
    rows: Rows, draw_sample: Callable[[], Coreset], centres: Array, most: int, seed: int
) -> Array:
    """Find small, distinct groups among the farthest rows, and give each a centre.

    A centre is added while there are fewer than `most`, and otherwise moved. Returns all centres.

    The coreset is drawn only if some of the far rows lie together.
    """
    sample = None
    for _ in range(_MOST_PASSES if most > 1 else 0):
        far = farthest_rows(rows, centres, far_row_count(rows.width))
        if len(far.w) < FEWEST_ROWS:
            break
        groups = kmeans(far.x, far.w, _GROUPS, block_rng(seed, Stream.RARE_GROUPS), max_iter=3)
        closer = squared_distances(groups.centres, far.x) < far.key / 2
        is_close = closer.sum(axis=1) >= FEWEST_ROWS
        places = groups.centres[is_close]
        if not len(places):
            break
        places = places[np.argsort(-groups.mass[is_close] * nearest(places, centres)[1])]
        x, w = sample or draw_sample()
        # The far rows are known exactly, so they replace the coreset's sample of them.
        near = nearest(x, centres)[1] < far.key.min()
        sample = Coreset(np.concatenate([x[near], far.x]), np.append(w[near], far.w))
        before = centres
        centres = _place_centres(sample, far, places, centres, most)
        if centres is before:
            break
    return centres


def _place_centres(sample: Coreset, far: Ranked, places: Array, centres: Array, most: int) -> Array:
    """Put a centre at each of the `places` where a small distinct group lies.

    It is added while there are fewer than `most`, and otherwise replaces a centre that can be
    spared. If nothing changes, `centres` itself is returned.
    """
    # In very large data a group overflows the far rows, and only that part of it may be known.
    least = min(LEAST_SHARE * sample.w.sum(), far.w.sum() / 4)
    assigned = assign_rows(sample, centres)
    for place in places[:, None]:
        if (gain := _gain_if_distinct(sample, assigned, centres, place, least)) is None:
            continue
        if len(centres) < most:
            centres = np.concatenate([centres, place])
        elif (spare := _spare_centre(sample, assigned, centres, gain)) is not None:
            centres = np.concatenate([centres[:spare], place, centres[spare + 1 :]])
        else:
            continue
        centres = lloyd(*sample, centres).centres
        assigned = assign_rows(sample, centres)
    return centres


def _gain_if_distinct(
    sample: Coreset, assigned: Assignment, centres: Array, place: Array, least: float
) -> float | None:
    """The error that a new centre at `place` (1, d) would save; None if no rare group is there.

    A rare group is small, weighs at least `least`, and is parted from its cluster by an empty
    valley.
    """
    home = nearest(place, centres)[0][0]
    after = nearest(sample.x, place)[1]
    # Scattered outliers in many dimensions are as far from their own mean as from the cluster.
    closer = after < assigned.squared / 2
    members = (assigned.labels == home) | closer  # a far group may be split among many clusters
    x = sample.x[members]
    w = sample.w[members]
    before = assigned.squared[members]
    after = after[members]
    closer = closer[members]
    if closer.sum() < FEWEST_ROWS or not least <= w[closer].sum() <= MOST_SHARE * sample.w.sum():
        return None
    at_home, middle, at_place = _profile(x, w, centres[home], place[0], _VALLEY)
    # If the cluster is wide beside the distance, an empty stretch is only chance.
    if at_home < _COMPACT * w[~closer].sum() or middle >= _EMPTY * min(at_home, at_place):
        return None
    return float(w @ np.maximum(before - after, 0))


def _spare_centre(sample: Coreset, assigned: Assignment, centres: Array, gain: float) -> int | None:
    """The number of a centre that can be removed to make room for another, or None.

    Either its removal adds less error than `gain`, or no valley parts its cluster from the nearest.
    """
    for spare in assigned.removal_costs.argsort()[:_MOST_SPARES].tolist():
        others = np.delete(np.arange(len(centres)), spare)
        neighbour = others[nearest(centres[[spare]], centres[others])[0][0]]
        pair = (assigned.labels == spare) | (assigned.labels == neighbour)
        a, middle, b = _profile(
            sample.x[pair], sample.w[pair], centres[spare], centres[neighbour], _MIDDLE
        )
        if assigned.removal_costs[spare] < gain or middle > _FILLED * min(a, b):
            return int(spare)
    return None


def _profile(x: Array, w: Array, a: Array, b: Array, between: tuple[float, float]) -> list[float]:
    """Project rows on the line from a to b, and sum their weight in three intervals.

    Those lie around a, at `between` (where a is 0 and b is 1), and around b.
    """
    line = (b - a).astype(np.float64)
    along = (x - a) @ line
    length = line @ line
    return [
        float(w @ ((along >= low * length) & (along <= high * length)))
        for low, high in (_START, between, _END)
    ]
