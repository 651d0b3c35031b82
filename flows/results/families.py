"""The families that a run's clusters are shown under: its coarse clusters, each with a title."""

from collections import defaultdict
from typing import cast

import numpy as np

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.flows.record.declared import (
    CommonestClasses,
    Described,
    Family,
    Levels,
    Profiles,
    Scores,
    Space,
    Topics,
)
from swarmcluster.flows.record.levels import family_members
from swarmcluster.flows.results.markers import MarkerScale
from swarmcluster.flows.results.titles import cluster_titles
from swarmcluster.flows.results.traits import Traits
from swarmcluster.storage.store.arrays import Array

_FEWEST_CLUSTERS = 8  # fewer are read at a glance


def titled_families(
    levels: Levels | None,
    scores: Scores,
    topics: Topics | None,
    space: Space,
    truth: str | None,
    scale: MarkerScale | None,
) -> dict[int, Family]:
    """The coarse clusters that have rows, by number, largest first; none if they would not help.

    `truth` is the column of known classes, and `scale` that of any markers.
    """
    sizes = scores["sizes"]
    numbers = scores["numbers"]
    members = {
        number: labels[sizes[labels] > 0]
        for number, labels in family_members(levels, numbers).items()
        if sizes[labels].any()
    }
    n_clusters = np.count_nonzero(sizes)
    if n_clusters < _FEWEST_CLUSTERS or not 1 < len(members) < n_clusters:
        return {}
    keywords = {int(n): words for n, words in topics["families"].items()} if topics else {}
    traits = Traits(_pooled(scores, members), keywords, space, scale)
    titles = cluster_titles(traits, {}, truth, "Family")
    families = {
        number: Family(
            title=titles[number],
            rows=int(sizes[labels].sum()),
            clusters=numbers[labels[np.lexsort((numbers[labels], -sizes[labels]))]].tolist(),
        )
        for number, labels in members.items()
    }
    return dict(sorted(families.items(), key=lambda item: -item[1]["rows"]))


def _pooled(scores: Scores, members: dict[int, Array]) -> Scores:
    """The scores with families in place of clusters, in all that titles are made from."""
    groups = list(members.values())
    mass = scores["sizes"] if scores["weights"] is None else scores["weights"]
    profiles = scores["profiles"]
    described = scores["described"]
    classes = scores["classes"]
    filled = scores["filled"]
    if filled is not None:
        filled = np.array([_mean(filled[group], mass[group, None]) for group in groups])
    pooled = {
        "numbers": np.array(list(members)),
        "sizes": _sums(scores["sizes"], groups),
        "weights": _sums(mass, groups),
        "centres": np.array([_mean(scores["centres"][g], mass[g, None]) for g in groups]),
        "profiles": _pooled_profiles(profiles, mass[:, None], groups) if profiles else None,
        "filled": filled,
        "described": _pooled_described(described, groups) if described else None,
        "classes": _pooled_classes(classes, mass, groups) if classes else None,
    }
    return cast(Scores, {**scores, **pooled})


def _pooled_profiles(profiles: Profiles, mass: Array, groups: list[Array]) -> Profiles:
    """Each group's means and deviations, with the mean of its clusters' medians for a median."""
    means = []
    variances = []
    for group in groups:
        own = profiles["means"][group]
        means.append(_mean(own, mass[group]))
        variances.append(_mean(profiles["sds"][group] ** 2 + (own - means[-1]) ** 2, mass[group]))
    medians = profiles["medians"]
    if medians is not None:
        medians = np.array([_mean(medians[group], mass[group]) for group in groups])
    return profiles | {"means": np.array(means), "sds": np.sqrt(variances), "medians": medians}


def _pooled_described(described: Described, groups: list[Array]) -> Described:
    """The same for the columns that were not clustered, each by the rows that have a value."""
    widths = [width for _, _, width in described["features"]]
    pooled = _pooled_profiles(described, described["known"].repeat(widths, axis=1), groups)
    return cast(Described, {**pooled, "known": _sums(described["known"], groups)})


def _pooled_classes(
    classes: CommonestClasses, mass: Array, groups: list[Array]
) -> CommonestClasses:
    """Each group's commonest class, counted only in the clusters whose commonest class it is."""
    names = []
    held = []
    for group in groups:
        by_class: defaultdict[str, float] = defaultdict(float)
        for label in group:
            by_class[classes["names"][label]] += classes["shares"][label] * mass[label]
        names.append(max(by_class, key=by_class.__getitem__))
        held.append(by_class[names[-1]])
    return CommonestClasses(names=names, shares=safe_divide(np.array(held), _sums(mass, groups)))


def _sums(values: Array, groups: list[Array]) -> Array:
    """Add up the values of each group's clusters."""
    return np.array([values[group].sum(axis=0) for group in groups])


def _mean(values: Array, mass: Array) -> Array:
    """The weighted mean of each column. A value that weighs nothing may be NaN."""
    return safe_divide((np.where(mass > 0, values, 0) * mass).sum(axis=0), mass.sum(axis=0))
