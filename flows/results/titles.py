"""A short title for each cluster, unlike any other's: its name, or what sets it apart."""

from collections import defaultdict
from functools import cached_property
from string import ascii_uppercase

import numpy as np

from swarmcluster.clustering.core.sphere import to_places
from swarmcluster.flows.columns.names import is_amount, words
from swarmcluster.flows.results.measures import NO, NOTICEABLE, Measures
from swarmcluster.flows.results.phrases import Phrases, spoken
from swarmcluster.flows.results.traits import Traits
from swarmcluster.flows.results.wording import clip
from swarmcluster.storage.store.arrays import Array

_PARTS, _MORE_PARTS = 3, 2  # of a title; and added to tell equal titles apart
_MOST = 0.5  # a value is in a title only if it is true of most of the cluster
# What a cluster has makes a better title than what it lacks, and a value's own word is the best.
_LACKING, _LOW_MARKER, _OWN_WORD = 0.7, 0.5, 1.3
_OUTSHONE = 0.3  # a difference so much weaker than the first is left out of a title

_Words = dict[int, str]
"""The phrases of a title, by measure."""


def cluster_titles(traits: Traits, names: dict[int, str], truth: str | None) -> dict[int, str]:
    """By number, for the clusters that have rows. `truth` is the column of known classes."""
    numbers = traits.scores["numbers"].tolist()
    labels = sorted(np.flatnonzero(traits.scores["sizes"]).tolist(), key=numbers.__getitem__)
    # Named clusters take part, so that naming one leaves the others' titles as they were.
    if traits.topics:
        found = _by_keywords(traits, labels)
    elif traits.on_globe:
        found = _by_place(traits, labels)
    else:
        found = _by_columns(
            traits, sorted(traits.compared.tolist(), key=numbers.__getitem__), truth
        )
    plain = "All rows" if len(labels) == 1 and not traits.scores["metrics"]["noise"] else ""
    titles = {
        numbers[c]: _capitalised(found.get(c, "")) or plain or f"Cluster {numbers[c]}"
        for c in labels
    }
    titles |= {number: name for number, name in names.items() if number in titles}
    # Letters, since a second number beside the cluster's own would be taken for it.
    while repeated := {
        number: f"{titles[number]} ({_letters(place)})"
        for same in _equal(titles)
        for place, number in enumerate(same)
        if number not in names
    }:
        titles |= repeated
    return titles


def _by_keywords(traits: Traits, labels: list[int]) -> dict[int, str]:
    numbers = traits.scores["numbers"]
    keywords = {c: _varied(traits.topics[numbers[c]]["keywords"]) for c in labels}
    titles = {c: ", ".join(keywords[c][:_PARTS]) for c in labels}
    for more in range(1, _MORE_PARTS + 1):
        repeated = [c for same in _equal(titles) for c in same]
        titles |= {c: ", ".join(keywords[c][: _PARTS + more]) for c in repeated}
    return titles


def _by_place(traits: Traits, labels: list[int]) -> dict[int, str]:
    places = to_places(traits.scores["centres"][labels] + traits.space["offset"])
    for decimals in range(5):  # down to ten metres
        titles = {
            c: f"Around {abs(north):.{decimals}f}°{'NS'[north < 0]}, "
            f"{abs(east):.{decimals}f}°{'EW'[east < 0]}"
            for c, (north, east) in zip(labels, places.tolist(), strict=True)
        }
        if not _equal(titles):
            break
    return titles


def _by_columns(traits: Traits, labels: list[int], truth: str | None) -> dict[int, str]:
    own = Titler(traits.clustered) if traits.clustered else None
    titles = own.titles(labels) if own else {}
    if own and not own.phrases.are_anonymous:
        return titles
    # The clustered columns have no names worth reading, so whatever else is known comes first.
    known = Titler(traits.described).titles(labels) if traits.described else {}
    if (classes := traits.scores["classes"]) and truth:
        for c in labels:
            if classes["shares"][c] > _MOST:
                name = clip(classes["names"][c], 32)
                known[c] = f"mostly {spoken(truth)} {name}" if name.isdigit() else f"mostly {name}"
    return titles | {c: title for c, title in known.items() if title}


class Titler:
    """Titles from the measures in which clusters differ most."""

    def __init__(self, measures: Measures) -> None:
        self.measures, self.phrases = measures, Phrases(measures)

    def titles(self, labels: list[int]) -> dict[int, str]:
        parts = {c: self._parts(c) for c in labels}
        for _ in range(_MORE_PARTS):
            # The same phrases in another order are the same title.
            for same in _equal({c: "\n".join(sorted(parts[c].values())) for c in labels}):
                for c in same:
                    self._tell_apart(c, np.array([o for o in same[:8] if o != c]), parts[c])
        return {c: ", ".join(dict.fromkeys(parts[c].values())) for c in labels}

    def defining(self, c: int, effects: Array) -> list[int]:
        """The measures that cluster c's title is made of, given its effects."""
        strengths = self._strengths(c, effects)
        strengths[strengths < _OUTSHONE * strengths.max(initial=0)] = 0
        # "Monthly charges" adds little to "total charges".
        chosen: dict[str | int, int] = {}
        for j in self.measures.strongest(strengths, 2 * _PARTS):
            name = self.measures.columns[j].name
            last = "".join(words(name)[-1:])
            chosen.setdefault(last.lower() if is_amount(last) else j, j)
        return list(chosen.values())[:_PARTS]

    def _parts(self, c: int) -> _Words:
        measures, effects = self.measures, self.measures.effects(c)
        chosen = self.defining(c, effects)
        parts = {j: self.phrases.of(j, bool(effects[j] > 0)) for j in chosen}
        others = measures.rivals(c)
        if len(others):
            leads = measures.leads(c, others)
            between = np.minimum(leads.max(axis=0), -leads.min(axis=0)) * ~measures.is_share
            between[between < NOTICEABLE] = 0
            # A cluster is neither high nor low if clusters of some size lie on its other side.
            mass = measures.mass[others]
            beyond = (mass * (leads * np.sign(effects) < -NOTICEABLE)).sum(axis=0)
            for j in chosen:
                if between[j] and beyond[j] > mass[:, j].sum() / 4:
                    parts[j] = self.phrases.middling(j)
            parts = parts or {j: self.phrases.middling(j) for j in measures.strongest(between, 2)}
        return parts

    def _strengths(self, c: int, effects: Array) -> Array:
        """How well each measure would serve in c's title; 0 if it would mislead."""
        shares, higher = self.measures.means[c], effects > 0
        is_share, is_level = self.measures.is_share, self.measures.is_level
        true_of_most = np.where(higher, shares > _MOST, (shares < _MOST) & ~is_level)
        fit = (abs(effects) >= NOTICEABLE) & (true_of_most | ~is_share)
        low = np.where(is_share, _LACKING, _LOW_MARKER if self.phrases.are_markers else 1)
        return np.asarray(abs(effects) * fit * self._appeal * np.where(higher, 1, low))

    def _tell_apart(self, c: int, twins: Array, parts: _Words) -> None:
        """Add the largest difference from clusters with the same title, or sharpen a phrase."""
        leads = self.measures.leads(c, twins).mean(axis=0)
        for j in self.measures.strongest(self._strengths(c, leads), len(parts) + 1):
            higher = bool(leads[j] > 0)
            phrase = self.phrases.of(j, higher)
            if not any(self.measures.repeats(j, other) for other in parts):
                # Above its twin, it may yet be low among all clusters, and the other way round.
                if self.measures.is_share[j] or higher == (self.measures.effects(c)[j] > 0):
                    parts[j] = phrase
                    return
            elif parts.get(j) == phrase and not self.measures.is_share[j]:
                parts[j] = self.phrases.of(j, higher, very=True)
                return

    @cached_property
    def _appeal(self) -> Array:
        """How well each measure reads in a title."""
        appeal = np.ones(len(self.measures.columns))
        for j in np.flatnonzero(self.measures.is_level).tolist():
            level = self.measures.columns[j].level.lower()
            if level in NO:
                appeal[j] = _LACKING
            elif self.phrases.of(j, True).lower().startswith(level):
                appeal[j] = _OWN_WORD
        return appeal


def _varied(keywords: list[str]) -> list[str]:
    """The keywords that bring a new word, so that "oil" does not follow "crude oil"."""
    said, kept = set[str](), []
    for keyword in keywords:
        if not (its := set(keyword.lower().split())) <= said:
            kept.append(clip(keyword, 36))
            said |= its
    return kept


def _equal(titles: dict[int, str]) -> list[list[int]]:
    """The groups of keys that have one title."""
    groups = defaultdict(list)
    for key, title in titles.items():
        groups[title.casefold()].append(key)
    return [same for same in groups.values() if len(same) > 1]


def _letters(place: int) -> str:
    """A, B, … Z, AA, AB and so on."""
    before, last = divmod(place, len(ascii_uppercase))
    return (_letters(before - 1) if before else "") + ascii_uppercase[last]


def _capitalised(title: str) -> str:
    """With a capital, unless its first word is a symbol, such as "pH" or "x1"."""
    first = title.replace("-", " ").split(" ")[0].rstrip(",:")
    return title[0].upper() + title[1:] if first.isalpha() and first.islower() else title
