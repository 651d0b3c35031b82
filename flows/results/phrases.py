"""A difference in one column as a few plain words: "two year contract", "high spend", "CD4+"."""

import re
from collections import defaultdict
from functools import cached_property

from swarmcluster.flows.columns.names import words
from swarmcluster.flows.results.measures import NO, YES, Measures
from swarmcluster.flows.results.wording import clip

_LONGEST = 32
# Low and high, for the few columns that have words of their own.
_ADJECTIVES = {
    "age": ("younger", "older"),
    "tenure": ("new", "long-standing"),
    "recency": ("recently active", "long inactive"),
}
_HIGHEST_MARK = 10  # a column with a lower mean may be a mark out of ten, and run the other way
_NOUNS = {"monetary": "spend"}
# Values that say nothing without their column.
_VAGUE = re.compile(
    r".{0,2}|[\W\d]+|(very )?(low|high|good|bad|poor)|medium|mid|small|large|normal|average|other"
    r"|unknown|missing|n/?a|default|standard|basic|never|sometimes|often|always|maybe|neutral"
    r"|(strongly )?(dis)?agree|positive|negative|off",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"(\d+|one|two|three|four|five|six|twelve)[ -][^\W\d]", re.IGNORECASE)
_MARKER, _FEWEST_MARKERS = re.compile(r"(?<![A-Za-z])CD\d"), 2
_NUMBERED, _MANY_NUMBERED = re.compile(r"[\d_\[\]]+$"), 8
_PLAIN_NAME = re.compile(r"[\w -]+")


def spoken(name: str) -> str:
    """A column's name inside a sentence: "MonthlyCharges" is "monthly charges"."""
    if not _PLAIN_NAME.fullmatch(name) or not words(name):
        return clip(name, _LONGEST)
    text = " ".join(w.lower() if w.istitle() and w.isalpha() and w[1:] else w for w in words(name))
    return clip(_NOUNS.get(text, text), _LONGEST)


class Phrases:
    """The words for some measures."""

    def __init__(self, measures: Measures) -> None:
        self.measures, names = measures, [column.name for column in measures.columns]
        self.are_markers = sum(bool(_MARKER.search(name)) for name in names) >= _FEWEST_MARKERS
        # Pixels, and the members of a vector, mean nothing to a reader one by one.
        stems = {_NUMBERED.sub("", name) for name in names}
        self.are_anonymous = not self.are_markers and (
            all(column.kind in ("vector", "sparse") for column in measures.columns)
            or (len(stems) == 1 and len(set(names)) >= _MANY_NUMBERED)
        )

    def of(self, j: int, higher: bool, *, very: bool = False) -> str:
        """For a cluster that is higher or lower than the others in measure j."""
        name, _, kind, level = self.measures.columns[j]
        noun = spoken(name)
        if kind == "category":
            return self._level(j, noun, clip(level, _LONGEST))
        if kind == "flag":
            return _yes_or_no(noun, higher)
        if self.are_markers:
            return clip(name, _LONGEST) + ("+" * (1 + very) if higher else " very" * very + " low")
        if noun in _ADJECTIVES and not very and self.measures.overall[0][j] > _HIGHEST_MARK:
            return _ADJECTIVES[noun][higher]
        return f"{'very ' * very}{'high' if higher else 'low'} {noun}"

    def middling(self, j: int) -> str:
        """For a cluster that has others well above and well below it."""
        name = self.measures.columns[j].name
        return f"{clip(name, _LONGEST)} mid" if self.are_markers else f"medium {spoken(name)}"

    def _level(self, j: int, noun: str, level: str) -> str:
        if (answer := level.lower()) in YES | NO and (not answer.isdigit() or self._is_binary(j)):
            return _yes_or_no(noun, answer in YES)
        if _VAGUE.fullmatch(level) or j in self._ambiguous:
            return f"{noun} {level}" if len(level) <= 2 or level.isdigit() else f"{noun}: {level}"
        # A capital on the first of several words only starts a sentence; "New York" keeps its own.
        if re.fullmatch(r"[A-Z][a-z]+[ -][^A-Z]+", level):
            level = level.lower()
        return f"{level} {noun}" if _QUANTITY.match(level) else level

    def _is_binary(self, j: int) -> bool:
        return len(self.measures.spans[self.measures.columns[j].feature]) <= 2

    @cached_property
    def _ambiguous(self) -> set[int]:
        """Values that mean one thing in one column and another in the next, as a city may."""
        places = defaultdict(list)
        for j, column in enumerate(self.measures.columns):
            if column.kind == "category":
                places[column.level].append(j)
        return {
            j
            for same in places.values()
            if not all(self.measures.repeats(same[0], other) for other in same)
            for j in same
        }


def _yes_or_no(noun: str, yes: bool) -> str:
    verb, _, rest = noun.partition(" ")
    if rest and verb in ("is", "has"):
        return rest if yes else f"{'not' if verb == 'is' else 'no'} {rest}"
    return noun if yes else f"{'not' if noun.endswith('ed') else 'no'} {noun}"
