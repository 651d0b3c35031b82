"""What the choice of k must allow for when its candidates are cuts of a tree of topics."""

import numpy as np

# No k stands out if the best is in the last fifth of those tried and its silhouette is weak. A knee
# counts if it explains a tenth more of the error than an even decline would.
_LATE, _WEAK, _KNEE = 0.8, 0.5, 0.1


def without_strays(by_k: dict[str, list[float]], best: int) -> int:
    """The k up to `best` with the highest silhouette, of those with half its lead over noise.

    Past the right k, a tree splits off stray rows. That hardly lowers the silhouette while the
    noise's keeps falling, so the lead alone would overshoot.
    """
    ks, silhouette = np.array(by_k["k"]), np.array(by_k["silhouette"])
    lead = silhouette - by_k["baseline"]
    rivals = (ks <= best) & (lead >= np.interp(best, ks, lead) / 2) & (lead > 0)
    return int(ks[rivals][silhouette[rivals].argmax()]) if rivals.any() else best


def knee(by_k: dict[str, list[float]], best: int) -> int | None:
    """Where the error stops falling fast, if it has such a place and the `best` k is no peak."""
    ks, error = np.array(by_k["k"]), np.array(by_k["inertia"])
    if best <= max(_LATE * ks[-1], 2) or np.interp(best, ks, by_k["silhouette"]) >= _WEAK:
        return None
    lead = (error[0] - error) / (error[0] - error[-1]) - (ks - ks[0]) / (ks[-1] - ks[0])
    return int(ks[lead.argmax()]) if lead.max() > _KNEE else None
