"""Give a small, distinct population its own centre.

Squared error does not: halving a cluster of a million rows gains more than serving a hundred rows
16σ away, and a coreset may hold only one or two of those. So the rows farthest from any centre are
gathered from all blocks. A group of them that an empty valley parts from its cluster takes a centre
from two neighbours that have no valley between them.
"""

import numpy as np

from swarmcluster.clustering.bee.colony import Survey, survey
from swarmcluster.clustering.core.coreset import Coreset
from swarmcluster.clustering.core.distance_kernels import nearest
from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.kmeans import farthest_rows, kmeans, lloyd
from swarmcluster.clustering.core.rows import Rows, block_rng

FAR_ROWS = 2048
# Less than either is a few stray rows, not a population.
FEWEST_ROWS, LEAST_SHARE = 10, 2e-5
# Squared error serves a larger group if it is far. A near one is such as a step of a rounded column.
MOST_SHARE = 0.01
# A valley's depth is the weight midway between two centres over that around the lighter. It is
# about 1 or more within one cluster, and 0.07 between Gaussians 6σ apart.
_EMPTY, _FILLED = 0.05, 0.5
_COMPACT = 0.75  # a Gaussian has this much of its weight within a sixth of 7σ
_GROUPS, _MOST_DONORS, _STREAM = 32, 32, 122


def serve_rare_groups(rows: Rows, sample: Coreset, centres: Array, most: int, seed: int) -> Array:
    """The centres, with some moved to distinct groups, or added while there are under `most`."""
    far = farthest_rows(rows, centres, FAR_ROWS)
    if most == 1 or len(far.w) < FEWEST_ROWS:
        return centres
    # The far rows are all known, so they replace their stand-ins in the coreset.
    near = nearest(sample.x, centres)[1] < far.key.min()
    sample = Coreset(np.concatenate([sample.x[near], far.x]), np.append(sample.w[near], far.w))
    groups = kmeans(far.x, far.w, _GROUPS, block_rng(seed, _STREAM), max_iter=3)
    state = survey(sample, centres)
    for group in np.argsort(-groups.mass * nearest(groups.centres, centres)[1]):
        place = groups.centres[[group]]
        if (gain := _gain_if_distinct(sample, state, centres, place)) is None:
            continue
        if len(centres) < most:
            centres = np.concatenate([centres, place])
        elif (donor := _donor(sample, state, centres, gain)) is not None:
            centres = np.concatenate([centres[:donor], place, centres[donor + 1 :]])
        else:
            continue
        centres = lloyd(*sample, centres).centres
        state = survey(sample, centres)
    return centres


def _gain_if_distinct(sample: Coreset, state: Survey, centres: Array, place: Array) -> float | None:
    """The error that a centre at `place` (1, d) would save, if a population lies apart there."""
    home = nearest(place, centres)[0][0]
    members = np.flatnonzero(state.labels == home)
    x, w, before = sample.x[members], sample.w[members], state.squared[members]
    after = nearest(x, place)[1]
    # Scattered outliers in many dimensions are as far from their own mean as from the cluster.
    served = after < before / 2
    share = w[served].sum() / sample.w.sum()
    if served.sum() < FEWEST_ROWS or not LEAST_SHARE <= share <= MOST_SHARE:
        return None
    at_home, middle, at_place = _profile(x, w, centres[home], place[0])
    # If the cluster is wide beside the distance, an empty stretch is only chance.
    if at_home < _COMPACT * w[~served].sum() or middle >= _EMPTY * min(at_home, at_place):
        return None
    return float(w @ np.maximum(before - after, 0))


def _donor(sample: Coreset, state: Survey, centres: Array, gain: float) -> int | None:
    """The cheapest centre that costs less than `gain`, or shares its cluster with a neighbour."""
    for donor in state.losses.argsort()[:_MOST_DONORS].tolist():
        others = np.delete(np.arange(len(centres)), donor)
        neighbour = others[nearest(centres[[donor]], centres[others])[0][0]]
        pair = (state.labels == donor) | (state.labels == neighbour)
        a, middle, b = _profile(sample.x[pair], sample.w[pair], centres[donor], centres[neighbour])
        if state.losses[donor] < gain or middle > _FILLED * min(a, b):
            return int(donor)
    return None


def _profile(x: Array, w: Array, a: Array, b: Array) -> list[float]:
    """Along the line from a to b, the weight within a sixth of its length of a, midway and b."""
    line = (b - a).astype(np.float64)
    along = (x - a) @ line
    length = line @ line
    return [float(w @ (np.abs(along - t * length) <= length / 6)) for t in (0, 0.5, 1)]
