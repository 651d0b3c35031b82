"""Numbers of clusters after which the branches' strength drops, from coarse to fine."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array

NEGLIGIBLE = 2.0  # the strength of a handful of nodes; ratios below it mean nothing
_OTHER_CUTS = 5
_APART = 1.25  # the least ratio between two cuts that are offered
_FINEST, _FINEST_OF_FEW = 4, 32  # times the best number of clusters, or this many if that is more


def strength_drops(strengths: Array, low: int, high: int) -> tuple[Array, Array]:
    """The candidate numbers of clusters k from `low` to `high`, and the drop after each.

    The drop is √k · ln(strength_k / strength_k+1), since successive ratios shrink as k grows.
    """
    levelled = np.append(strengths, 0) + NEGLIGIBLE
    notable = max(int(np.sum(strengths > NEGLIGIBLE)), low, 2)
    ks = np.arange(max(low, 2), min(high, notable, len(strengths)) + 1)
    return ks, np.sqrt(ks) * np.log(levelled[ks - 1] / levelled[ks])


def good_cuts(strengths: Array, best: int | None) -> list[int]:
    """`best`, then the sharpest drop in each of five bands from coarse to fine, sharpest first."""
    cuts = [best] if best else []
    finest = min(max(_FINEST * (best or 1), _FINEST_OF_FEW), len(strengths) - 1)
    ks, drops = strength_drops(strengths, 2, finest)
    if len(ks) > 1:
        bands = np.searchsorted(np.geomspace(2, ks[-1] + 1, _OTHER_CUTS + 1), ks, side="right")
        taken = set()
        for at in np.argsort(-drops, kind="stable"):
            k = int(ks[at])
            if bands[at] not in taken and all(max(k / cut, cut / k) >= _APART for cut in cuts):
                cuts.append(k)
                taken.add(bands[at])
    return cuts
