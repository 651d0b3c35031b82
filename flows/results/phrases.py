"""Word how a cluster differs in one column: "two year contract", "high spend", "CD4+"."""

import re
from collections import defaultdict
from functools import cached_property

import numpy as np

from swarmcluster.flows.columns.names import are_markers, words
from swarmcluster.flows.results.column_stats import NO, YES, ColumnStats
from swarmcluster.flows.results.wording import clip

_LONGEST = 32
# Low and high, for the few columns that have words of their own.
_ADJECTIVES = {
    "age": ("younger", "older"),
    "tenure": ("new", "long-standing"),
    "recency": ("recently active", "long inactive"),
}
_HIGHEST_MARK = 10  # a column with a lower mean may be a mark out of ten, and run the other way
_WIDEST_MARKS = 0.7  # their deviation over their mean: even marks from 0 to 10 have 0.63
_NOUNS = {"monetary": "spend"}
# Values that say nothing without their column.
_VAGUE = re.compile(
    r".{0,2}|[\W\d]+|(very )?(low|high|good|bad|poor)|medium|mid|small|large|normal|average|other"
    r"|unknown|missing|n/?a|default|standard|basic|never|sometimes|often|always|maybe|neutral"
    r"|(strongly )?(dis)?agree|positive|negative|off",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"(\d+|one|two|three|four|five|six|twelve)[ -][^\W\d]", re.IGNORECASE)
_NUMBERED = re.compile(r"[\d_\[\]]+$")
_MANY_NUMBERED = 8
_PLAIN_NAME = re.compile(r"[\w -]+")


def plain_name(name: str) -> str:
    """Turn a column's name into plain words: "MonthlyCharges" becomes "monthly charges"."""
    if not _PLAIN_NAME.fullmatch(name) or not words(name):
        return clip(name, _LONGEST)
    text = " ".join(w.lower() if w.istitle() and w.isalpha() and w[1:] else w for w in words(name))
    return clip(_NOUNS.get(text, text), _LONGEST)


class Phrases:
    """Makes the phrases of cluster titles, such as "high spend", for the columns of a profile."""

    def __init__(self, stats: ColumnStats) -> None:
        """Judge by their names whether the columns are cell markers, or anonymous like pixels."""
        self.stats = stats
        names = [column.name for column in stats.columns]
        self.are_markers = stats.scale is not None or are_markers(names)
        # Pixels, and the members of a vector, mean nothing to a reader one by one.
        stems = {_NUMBERED.sub("", name) for name in names}
        self.are_anonymous = not self.are_markers and (
            all(column.kind in ("vector", "sparse") for column in stats.columns)
            or (len(stems) == 1 and len(set(names)) >= _MANY_NUMBERED)
        )

    def of(self, j: int, higher: bool, *, very: bool = False) -> str:
        """The phrase for a cluster that is high or low in column j: "high spend", "CD4+"."""
        name, _, kind, level = self.stats.columns[j]
        noun = plain_name(name)
        if kind == "tags":
            return self._tag(j)
        if kind == "category":
            return self._level(j, noun, clip(level, _LONGEST))
        if kind == "flag":
            return _yes_or_no(noun, higher)
        if self.are_markers:
            marker = clip(name, _LONGEST)
            if higher:
                return f"{marker}++" if very else f"{marker}+"
            return f"{marker} very low" if very else f"{marker} low"
        phrase = f"high {noun}" if higher else f"low {noun}"
        mean, sd = (its[j] for its in self.stats.overall)
        is_no_mark = mean > _HIGHEST_MARK or sd > _WIDEST_MARKS * mean
        if (
            noun in _ADJECTIVES and is_no_mark and not (very and noun == "age")
        ):  # nobody is "very older"
            phrase = _ADJECTIVES[noun][higher]
        return f"very {phrase}" if very else phrase

    def at_value(self, c: int, j: int) -> str | None:
        """The phrase for cluster c's own value, as in "size: L" or "hour around 23:00".

        It is None for the columns of which "high" and "low" say more.
        """
        stats = self.stats
        noun = plain_name(stats.columns[j].name)
        notation = stats.notation(j)
        if "period" not in notation and "labels" not in notation:
            return None
        value = float(stats.means[c, j])
        if "labels" not in notation:
            return f"{noun} around {stats.text(j, np.round(value) % notation['period'])}"
        if "period" in notation:
            return f"{noun} around {stats.text(j, value)}"
        return f"{noun}: {stats.text(j, value)}"

    def _tag(self, j: int) -> str:
        """The phrase for a tag, with its column's name if it says nothing alone."""
        _, feature, _, tag = self.stats.columns[j]
        return f"{plain_name(feature)} {tag}" if _VAGUE.fullmatch(tag) else clip(tag, _LONGEST)

    def medium(self, j: int) -> str:
        """The phrase for a cluster that lies between the others in column j: "medium spend"."""
        name = self.stats.columns[j].name
        return f"{clip(name, _LONGEST)} mid" if self.are_markers else f"medium {plain_name(name)}"

    def _level(self, j: int, noun: str, level: str) -> str:
        """The phrase for a category's value, with the column's name `noun` where it is needed.

        "Yes" under "partner" gives "partner", and "low" under "risk" gives "risk: low", but "New
        York" stands alone.
        """
        if (answer := level.lower()) in YES | NO and (not answer.isdigit() or self._is_binary(j)):
            return _yes_or_no(noun, answer in YES)
        if _VAGUE.fullmatch(level) or j in self._ambiguous:
            return f"{noun} {level}" if len(level) <= 2 or level.isdigit() else f"{noun}: {level}"
        # A capital on the first of several words only starts a sentence; "New York" keeps its own.
        if re.fullmatch(r"[A-Z][a-z]+[ -][^A-Z]+", level):
            level = level.lower()
        return f"{level} {noun}" if _QUANTITY.match(level) else level

    def _is_binary(self, j: int) -> bool:
        """Whether column j belongs to a category of at most two values."""
        return len(self.stats.spans[self.stats.columns[j].feature]) <= 2

    @cached_property
    def _ambiguous(self) -> set[int]:
        """The positions of category values that also occur, with other shares, in another category.

        A city may be both an origin and a destination, so its phrase needs the column's name.
        """
        places = defaultdict(list)
        for j, column in enumerate(self.stats.columns):
            if column.kind == "category":
                places[column.level].append(j)
        return {
            j
            for same in places.values()
            if not all(self.stats.repeats(same[0], other) for other in same)
            for j in same
        }


def _yes_or_no(noun: str, yes: bool) -> str:
    """Phrase a yes/no column as true or false: "has pets" becomes "pets" or "no pets"."""
    verb, _, rest = noun.partition(" ")
    if rest and verb in ("is", "has"):
        return rest if yes else f"{'not' if verb == 'is' else 'no'} {rest}"
    return noun if yes else f"{'not' if noun.endswith('ed') else 'no'} {noun}"
