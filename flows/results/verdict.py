"""Say in plain words how far a run's clusters can be trusted."""

from typing import NamedTuple

import numpy as np

from swarmcluster.flows.record.declared import DOUBTFUL, STABLE, Finding, Scores
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.wording import listed

# The usual bands for the mean silhouette.
_FAR_APART = 0.5
_DISTINCT = 0.25
_MANY_COLUMNS = 16  # from here on, distances crowd together and every silhouette is low
_NEARLY_ALL = 0.95


class Verdict(NamedTuple):
    """How far to trust a run's clusters: a `label` such as "Cuts, stable", and a `text` on why."""

    label: str
    text: str


def verdict(scores: Scores, finding: Finding | None, stability: Array | None) -> Verdict:
    """Judge a run's clusters: how well they are separated, and how stable under resampling."""
    silhouette = scores["metrics"]["silhouette"]
    if silhouette is None:
        return Verdict("One cluster", "The rows are not divided, so there is nothing to compare.")
    label, separation = _describe_separation(finding, silhouette, scores["centres"].shape[1])
    if stability is None or not np.isfinite(stability[scores["sizes"] > 0]).any():
        return Verdict(label, f"{separation} Their stability was not measured.")
    sizes = scores["sizes"]
    numbers = scores["numbers"]
    known = (sizes > 0) & np.isfinite(stability)
    stable = known & (stability >= STABLE)
    doubtful = known & (stability < DOUBTFUL)
    share = sizes[stable].sum() / sizes[known].sum()
    grade = "stable" if share >= _NEARLY_ALL else "partly stable"
    if np.average(stability[known], weights=sizes[known]) < DOUBTFUL:
        grade = "unstable"
    if stable.sum() == known.sum():
        which = "of them" if known.sum() == np.count_nonzero(sizes) else "that were measured"
        repeats = f"All {which} come back when the rows are resampled."
    elif stable.any():
        verb = "comes" if stable.sum() == 1 else "come"
        repeats = (
            f"{stable.sum()} of {known.sum()}, with {min(share, 0.99):.0%} of the "
            f"rows, {verb} back when the rows are resampled."
        )
    else:
        repeats = "None of them comes back reliably when the rows are resampled."
    if doubtful.any() and stable.any():
        names = listed(np.sort(numbers[doubtful]).tolist())
        noun = "clusters" if doubtful.sum() > 1 else "cluster"
        repeats += f" Do not rely on {noun} {names}."
    if unknown := np.sort(numbers[(sizes > 0) & ~known]).tolist():
        repeats += f" Not measured, being edited or too small: {listed(unknown)}."
    return Verdict(f"{label}, {grade}", f"{separation} {repeats}")


def _describe_separation(finding: Finding | None, silhouette: float, width: int) -> tuple[str, str]:
    """A label and a sentence on how separate the clusters are, such as "Natural groups" or "Cuts".

    They follow from what `auto` found and from the mean silhouette. `width` is the number of
    columns.
    """
    if finding == "cuts":
        return "Cuts", (
            "These segments are cuts, not natural groups: rows near a border could as well lie "
            "on its other side."
        )
    if finding == "arbitrary cuts":
        return "Arbitrary cuts", (
            "These segments are no better than those of the same columns shuffled. See whether a "
            "column that matters was left out."
        )
    if finding == "groups":
        apart = (
            "stand well apart" if silhouette >= _FAR_APART else "have sparser regions between them"
        )
        return "Natural groups", f"The clusters {apart}."
    if silhouette >= _FAR_APART:
        return "Far apart", "The clusters stand well apart."
    if silhouette >= _DISTINCT:
        return "Distinct", "The clusters are distinct, but some rows lie between them."
    if finding == "topics":
        return "Topics", "The topics shade into each other, as those of most texts do."
    if silhouette < 0:
        return "Mixed up", (
            "Many rows are nearer to another cluster than to their own. That is a poor result, "
            "unless the map shows long or curved shapes."
        )
    excuse = ", as is usual with so many columns" if width >= _MANY_COLUMNS else ""
    return "Close", f"By distance alone, the clusters touch or overlap{excuse}."
