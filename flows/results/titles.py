"""Give each cluster a short, distinct title: its name, or what sets it apart."""

from collections import defaultdict
from functools import cached_property
from string import ascii_uppercase

import numpy as np

from swarmcluster.clustering.core.sphere import to_places
from swarmcluster.flows.columns.names import is_amount, words
from swarmcluster.flows.results.column_stats import NO, NOTICEABLE, ColumnStats
from swarmcluster.flows.results.phrases import Phrases, plain_name
from swarmcluster.flows.results.traits import Traits
from swarmcluster.flows.results.wording import clip
from swarmcluster.storage.store.arrays import Array

_PARTS = 3  # phrases or keywords in a title
_MORE_PARTS = 2  # so many may be added to tell equal titles apart
_MOST = 0.5  # a value is in a title only if it is true of most of the cluster
# What a cluster has makes a better title than what it lacks, and a value's own word is the best.
_LACKING = 0.7
_LOW_MARKER = 0.5
_OWN_WORD = 1.3
_BRIGHTER = 1.0  # in arcsinh: nearly three times as bright, or above the cofactor
_WEAKEST = 0.3  # a difference so much weaker than the first is left out of a title

_Words = dict[int, str]
"""The phrases of a title, by column."""


def cluster_titles(
    traits: Traits, names: dict[int, str], truth: str | None, noun: str = "Cluster"
) -> dict[int, str]:
    """Make a distinct title for each cluster that has rows, by cluster number.

    A title is the user's name for the cluster, or else comes from its keywords, its place or its
    columns. `truth` is the column of known classes. If nothing sets it apart, it is the `noun` and
    its number.
    """
    numbers = traits.scores["numbers"].tolist()
    labels = sorted(np.flatnonzero(traits.scores["sizes"]).tolist(), key=numbers.__getitem__)
    # Named clusters take part, so that naming one leaves the others' titles as they were.
    if traits.keywords:
        found = _by_keywords(traits, labels)
    elif traits.on_globe:
        found = _by_place(traits, labels)
    else:
        found = _by_columns(
            traits, sorted(traits.compared.tolist(), key=numbers.__getitem__), truth
        )
    plain = "All rows" if len(labels) == 1 and not traits.scores["metrics"]["noise"] else ""
    titles = {
        numbers[c]: _capitalised(found.get(c, "")) or plain or f"{noun} {numbers[c]}"
        for c in labels
    }
    titles |= {number: name for number, name in names.items() if number in titles}
    # Letters, since a second number beside the cluster's own would be taken for it.
    while repeated := {
        number: f"{titles[number]} ({_letters(place)})"
        for same in _equal_titles(titles)
        for place, number in enumerate(same)
        if number not in names
    }:
        titles |= repeated
    return titles


def _by_keywords(traits: Traits, labels: list[int]) -> dict[int, str]:
    """Title each cluster by its first keywords, with more of them where titles would be equal."""
    numbers = traits.scores["numbers"]
    keywords = {c: _without_repeats(traits.keywords[numbers[c]]) for c in labels}
    titles = {c: ", ".join(keywords[c][:_PARTS]) for c in labels}
    for more in range(1, _MORE_PARTS + 1):
        repeated = [c for same in _equal_titles(titles) for c in same]
        titles |= {c: ", ".join(keywords[c][: _PARTS + more]) for c in repeated}
    return titles


def _by_place(traits: Traits, labels: list[int]) -> dict[int, str]:
    """Title each cluster by its centre, as in "Around 44°N, 155°E".

    Decimals are added until the titles differ.
    """
    places = to_places(traits.scores["centres"][labels] + traits.space["offset"])
    for decimals in range(5):  # down to ten metres
        titles = {
            c: f"Around {abs(north):.{decimals}f}°{'NS'[north < 0]}, "
            f"{abs(east):.{decimals}f}°{'EW'[east < 0]}"
            for c, (north, east) in zip(labels, places.tolist(), strict=True)
        }
        if not _equal_titles(titles):
            break
    return titles


def _by_columns(traits: Traits, labels: list[int], truth: str | None) -> dict[int, str]:
    """Title each cluster by the columns in which it differs most, as in "new, low spend".

    If the clustered columns are anonymous, like pixels, its known class or its described columns
    are used where they set it apart.
    """
    own = TitleMaker(traits.clustered) if traits.clustered else None
    titles = own.titles(labels) if own else {}
    if own and not own.phrases.are_anonymous:
        return titles
    # The clustered columns have no names worth reading, so whatever else is known comes first.
    known = TitleMaker(traits.described).titles(labels) if traits.described else {}
    if (classes := traits.scores["classes"]) and truth:
        for c in labels:
            if classes["shares"][c] > _MOST:
                name = clip(classes["names"][c], 32)
                known[c] = (
                    f"mostly {plain_name(truth)} {name}" if name.isdigit() else f"mostly {name}"
                )
    return titles | {c: title for c, title in known.items() if title}


class TitleMaker:
    """Makes clusters' titles from the columns in which they differ most."""

    def __init__(self, stats: ColumnStats) -> None:
        """Keep the clusters' statistics, and set up the phrases for their columns."""
        self.stats = stats
        self.phrases = Phrases(stats)

    def titles(self, labels: list[int]) -> dict[int, str]:
        """Make a title for each cluster in `labels`, adding phrases where two would be equal."""
        parts = {c: self._parts(c) for c in labels}
        for _ in range(_MORE_PARTS):
            # The same phrases in another order are the same title.
            for same in _equal_titles({c: "\n".join(sorted(parts[c].values())) for c in labels}):
                for c in same:
                    self._tell_apart(c, np.array([o for o in same[:8] if o != c]), parts[c])
        return {c: ", ".join(dict.fromkeys(parts[c].values())) for c in labels}

    def defining(self, c: int, effects: Array) -> list[int]:
        """Pick up to three columns for cluster c's title, given its effect in each column."""
        if self._has[c].any():
            return self._markers(c)
        strengths = self._strengths(c, effects)
        strengths[strengths < _WEAKEST * strengths.max(initial=0)] = 0
        # "Monthly charges" adds little to "total charges".
        chosen: dict[str | int, int] = {}
        for j in self.stats.strongest(strengths, 2 * _PARTS):
            name = self.stats.columns[j].name
            last = "" if self.stats.is_tag[j] else "".join(words(name)[-1:])
            chosen.setdefault(last.lower() if is_amount(last) else j, j)
        return list(chosen.values())[:_PARTS]

    def _markers(self, c: int) -> list[int]:
        """Pick up to three markers for a cluster that has some. Those that it has come first.

        A marker counts by how far the others' medians lie below c's, or above if c lacks it.
        """
        stats, has = self.stats, self._has[c]
        others = stats.reference_clusters(c)
        others = others[stats.mass[others].any(axis=1)]
        gaps = (stats.means[c] - stats.means[others]) * np.where(has, 1, -_LACKING)
        # Neither the largest cluster nor a few stray cells should decide alone.
        weights = np.sqrt(stats.mass[others].max(axis=1))
        strengths = np.average(gaps.clip(0), axis=0, weights=weights)
        strengths *= has | self._has[others].any(axis=0)
        strengths[strengths < _WEAKEST * strengths[has].max()] = 0
        strengths[np.argmax(np.where(has, strengths, -1))] = np.inf
        return sorted(stats.strongest(strengths, _PARTS), key=lambda j: not has[j])

    @cached_property
    def _has(self) -> Array:
        """Mark, for each cluster, the markers whose median is well above the lowest cluster's."""
        stats = self.stats
        if stats.scale is None:
            return np.zeros(stats.means.shape, bool)
        lowest = np.min(stats.means, axis=0, where=stats.mass > 0, initial=np.inf).clip(0)
        has = (stats.means - lowest >= _BRIGHTER) & ~stats.is_share
        return np.asarray(has & (np.count_nonzero(stats.mass.any(axis=1)) > 1))

    def _parts(self, c: int) -> _Words:
        """The phrases of cluster c's title by column, such as "high spend" or "medium age"."""
        stats = self.stats
        effects = stats.effects(c)
        chosen = self.defining(c, effects)
        if self._has[c].any():
            return {j: self.phrases.of(j, bool(self._has[c, j])) for j in chosen}
        parts = {j: self.phrases.of(j, bool(effects[j] > 0)) for j in chosen}
        others = stats.reference_clusters(c)
        if len(others):
            pairwise = stats.pairwise_effects(c, others)
            between = np.minimum(pairwise.max(axis=0), -pairwise.min(axis=0)) * ~stats.is_share
            between[between < NOTICEABLE] = 0
            # A cluster is neither high nor low if clusters of some size lie on its other side.
            mass = stats.mass[others]
            beyond = (mass * (pairwise * np.sign(effects) < -NOTICEABLE)).sum(axis=0)
            for j in chosen:
                if between[j] and beyond[j] > mass[:, j].sum() / 4:
                    parts[j] = self.phrases.medium(j)
            parts = parts or {j: self.phrases.medium(j) for j in stats.strongest(between, 2)}
        return {j: self.phrases.at_value(c, j) or phrase for j, phrase in parts.items()}

    def _strengths(self, c: int, effects: Array) -> Array:
        """Score each column for cluster c's title by its effect; 0 if it would mislead."""
        shares = self.stats.means[c]
        higher = effects > 0
        is_share = self.stats.is_share
        is_level = self.stats.is_level
        true_of_most = np.where(higher, shares > _MOST, (shares < _MOST) & ~is_level)
        fit = (abs(effects) >= NOTICEABLE) & (
            true_of_most | ~is_share | (higher & self.stats.is_tag)
        )
        if self.stats.scale is not None:  # a marker is "+" only in a cluster that has it
            fit &= is_share | (higher == self._has[c]) | ~self._has.any()
        low = np.where(is_share, _LACKING, _LOW_MARKER if self.phrases.are_markers else 1)
        return np.asarray(abs(effects) * fit * self._readability * np.where(higher, 1, low))

    def _tell_apart(self, c: int, same_titled: Array, parts: _Words) -> None:
        """Change cluster c's phrases, `parts`, so that it differs from clusters with its title.

        The largest difference from them is added, or an existing phrase gets a "very".
        """
        effects = self.stats.pairwise_effects(c, same_titled).mean(axis=0)
        for j in self.stats.strongest(self._strengths(c, effects), len(parts) + 1):
            higher = bool(effects[j] > 0)
            phrase = self.phrases.of(j, higher)
            if not any(self.stats.repeats(j, other) for other in parts):
                # Above those, it may yet be low among all clusters, and the other way round.
                if self.stats.is_share[j] or higher == (self.stats.effects(c)[j] > 0):
                    parts[j] = self.phrases.at_value(c, j) or phrase
                    return
            elif parts.get(j) == phrase and not self.stats.is_share[j]:
                parts[j] = self.phrases.of(j, higher, very=True)
                return

    @cached_property
    def _readability(self) -> Array:
        """A factor for each column's score in a title: lower for a "no", higher for "Paris".

        A category's value reads best if it needs no column name in front of it. Beside other
        columns, a vector's member says little.
        """
        is_member = np.array([column.kind == "vector" for column in self.stats.columns])
        readability = np.where(is_member & ~is_member.all(), _LACKING, 1.0)
        for j in np.flatnonzero(self.stats.is_level).tolist():
            level = self.stats.columns[j].level.lower()
            if level in NO:
                readability[j] = _LACKING
            elif self.phrases.of(j, True).lower().startswith(level):
                readability[j] = _OWN_WORD
        return readability


def _without_repeats(keywords: list[str]) -> list[str]:
    """Drop the keywords that bring no new word, so that "oil" does not follow "crude oil"."""
    said = set[str]()
    kept = []
    for keyword in keywords:
        if not (its := set(keyword.lower().split())) <= said:
            kept.append(clip(keyword, 36))
            said |= its
    return kept


def _equal_titles(titles: dict[int, str]) -> list[list[int]]:
    """List the groups of two or more clusters that have the same title, ignoring case."""
    groups = defaultdict(list)
    for key, title in titles.items():
        groups[title.casefold()].append(key)
    return [same for same in groups.values() if len(same) > 1]


def _letters(place: int) -> str:
    """Turn a position from 0 into letters: A, B, … Z, AA, AB and so on."""
    before, last = divmod(place, len(ascii_uppercase))
    return (_letters(before - 1) if before else "") + ascii_uppercase[last]


def _capitalised(title: str) -> str:
    """Capitalise a title, unless its first word is a symbol, such as "pH" or "x1"."""
    first = title.replace("-", " ").split(" ")[0].rstrip(",:")
    return title[0].upper() + title[1:] if first.isalpha() and first.islower() else title
