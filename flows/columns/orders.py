"""The scales on which words and ranges have an order. Each scores a level, or gives NaN."""

import math
import re
from collections.abc import Callable, Collection
from functools import partial
from itertools import pairwise

from swarmcluster.flows.columns.duration import SECONDS, SPELLINGS
from swarmcluster.storage.readers.numbers import is_number

NO_ANSWER = {
    "unknown",
    "don't know",
    "don\u2019t know",
    "dont know",
    "do not know",
    "dk",
    "not sure",
}
NO_ANSWER |= {"unsure", "no answer", "no opinion", "not applicable", "refused", "not stated"}
NO_ANSWER |= {"prefer not to say", "prefer not to answer"}
"""Answers that stand beside a scale, and are gaps."""

# Each rung is a pattern.
_LADDERS = {
    "sizes": "xxxs|3xs < xxs|2xs < xs < s < m < l < xl < xxl|2xl < xxxl|3xl < xxxxl|4xl < 5xl",
    "letters": "vl < l < m < h < vh",
    "frequency": "never < almost never|very rarely < rarely|seldom < occasionally < sometimes "
    "< often|frequently|regularly < very often|very frequently|usually|most of the time "
    "< almost always < always",
    "intervals": "never < rarely < yearly|annually < quarterly|every 3 months < monthly "
    "< fortnightly|bi ?weekly < weekly < daily < hourly",
    "severity": "none|absent < trivial|minimal < mild|minor|slight|light < moderate|medium|normal "
    "< major|severe|serious|heavy < very severe|critical|extreme < blocker",
    "tiers": "none|basic|blue < bronze < silver < gold < platinum < diamond",
    "skill": "none < novice < beginner|basic < intermediate < advanced < expert",
    "seniority": "intern < entry( level)? < junior < mid( level)? < senior < lead < principal",
    "warmth": "freezing < cold < cool < mild < warm < hot",
    "degrees": "none < primary|elementary < secondary|high school < some college "
    "< associate'?s? < bachelor'?s? < master'?s? < phd|doctorate",
}

# The words of a scale with two ends, with their side of the middle.
_SIDES = {
    -4: "terrible|awful|lowest|tiny|none|not at all",
    -2: "low|small|short|slow|weak|light|cheap|poor|bad|worse|negative|difficult|hard|disagree"
    "|dissatisfied|oppose|un(satisfied|likely|important|happy|interested|comfortable|favou?rable)",
    -1: "below average|(low|lower) (mid|middle|medium)|medium low",
    0: "neutral|neither.*|undecided|medium|med|mid|middle|moderate|average|normal|fair|ok|okay"
    "|(about the )?same",
    1: "above average|upper (mid|middle|medium)|medium high",
    2: "high|large|big|long|tall|fast|strong|heavy|expensive|good|better|positive|easy|agree"
    "|satisfied|support|likely|important|happy|interested|comfortable|favou?rable|useful|familiar",
    4: "excellent|great|highest|huge|critical|urgent|extreme",
    5: "outstanding",
}
_STRENGTHS = {"not at all": -2, "not": -1, "not very": -0.5, "not so": -0.5, "slightly": 0.25}
_STRENGTHS |= dict.fromkeys(["somewhat", "rather", "tend to", "partly"], 0.5)
_STRENGTHS |= {"moderately": 0.6, "fairly": 0.7, "mostly": 0.8, "quite": 0.9, "": 1}
_STRENGTHS |= dict.fromkeys(["very", "v", "much", "extra", "x", "highly"], 1.5)
_STRENGTHS |= dict.fromkeys(["strongly", "extremely", "completely", "totally", "xx"], 1.75)

_NUMBER = r"[$€£¥₹]? ?(-?\d[\d,]*(?:\.\d+)?|-?inf) ?([km]\b)?"
_UNIT = r" ?([^\W\d]*|[%€$])"
_RANGE = re.compile(rf"[(\[]?{_NUMBER}{_UNIT} ?(?:-|–|—|to|, ) ?{_NUMBER}{_UNIT}[)\]]?")
_BELOW = r"<=?|≤|under|below|less than|fewer than|up to"
_ABOVE = r">=?|≥|over|above|more than|greater than|at least"
_OPEN = re.compile(
    rf"(?:({_BELOW})|({_ABOVE}))? ?{_NUMBER}(\+?){_UNIT} ?"
    r"(?:(?:or|and|&) (less|fewer|under|below|younger)|(\+|(?:or|and|&) \w+))?"
)
_NUMBERED = re.compile(r"(\d\d?)(?:(?:[.):=_-] ?| [-–=] | \()[^\W\d].*)?|(\d) [^\W\d]{4}.*")
_MULTIPLES = {None: 1, "k": 1e3, "m": 1e6}


def _rung(ladder: str, key: str) -> float:
    """A level's place on one of the `_LADDERS`."""
    places = (i for i, rung in enumerate(ladder.split(" < ")) if re.fullmatch(rung, _spaced(key)))
    return next(places, math.nan)


def _between_ends(key: str) -> float:
    """Score words such as "very low" and "somewhat agree" by their side and their strength."""
    for adverb, strength in _STRENGTHS.items():
        pattern = f"{adverb} ?({{0}})|({{0}}) {adverb}" if adverb else "{0}"
        for side, words in _SIDES.items():
            if re.fullmatch(pattern.format(words), _spaced(key)):
                return side * strength
    return math.nan


def _spaced(key: str) -> str:
    """A level with spaces for its hyphens and underscores."""
    return re.sub(r"[-_ ]+", " ", key)


def _bounds(key: str) -> tuple[float, float]:
    """The ends of a range such as "25-34k", "under 18", "5+" or "3"; NaN for anything else."""
    key = re.sub(r" (old|of age)\b", "", key)
    if found := _RANGE.fullmatch(key):
        low, low_multiple, low_unit, high, multiple, unit = found.groups()
        end = _amount(high, multiple, unit)
        start = _amount(low, low_multiple or multiple, low_unit or unit)
        if start > end:  # "500-1k"
            start = _amount(low, low_multiple, low_unit or unit)
        return (start, end) if start < end else (math.nan, math.nan)
    if found := _OPEN.fullmatch(key):
        below, above, digits, multiple, plus, unit, or_less, or_more = found.groups()
        amount = _amount(digits, multiple, unit)
        if below or or_less:
            return -math.inf, amount
        if above or plus or or_more:
            return amount, math.inf
        if not unit or key.endswith(f" {unit}"):  # "12a" is a code
            return amount, amount
    return (0, 0) if key in ("none", "never") else (math.nan, math.nan)


def _amount(digits: str, multiple: str | None, unit: str) -> float:
    """One end of a range, in seconds if it is a time, since scales mix months and years."""
    times = (SECONDS[name] for name, words in SPELLINGS.items() if re.fullmatch(words, unit))
    return float(digits.replace(",", "")) * _MULTIPLES[multiple] * next(times, 1)


def _in_range(key: str) -> float:
    """Score a range by its middle, and an open one by a value just past its end."""
    low, high = _bounds(key)
    if math.isinf(low):
        return math.nextafter(high, low)
    return math.nextafter(low, high) if math.isinf(high) else (low + high) / 2


def _by_number(key: str) -> float:
    """Score a level that starts with its number, as "1 - poor" does."""
    found = _NUMBERED.fullmatch(key)
    return float(found[1] or found[2]) if found else math.nan


SCALES: dict[str, Callable[[str], float]] = {
    "ends": _between_ends,
    **{name: partial(_rung, ladder) for name, ladder in _LADDERS.items()},
    "ranges": _in_range,
    "numbered": _by_number,
}
"""Stored runs hold these keys."""


def scale_of(keys: Collection[str]) -> str | None:
    """The first scale on which each of some levels, as `level_key` has them, has its own place."""
    for name, score in SCALES.items():
        if any(math.isnan(score(key)) for key in keys) or len({*map(score, keys)}) < len(keys):
            continue
        if name != "ranges" or _are_ranges(keys):
            return name
    return None


def _are_ranges(keys: Collection[str]) -> bool:
    """Whether levels are plain numbers, or ranges that do not overlap as matches' results do."""
    bounds = sorted(map(_bounds, keys))
    has_range = any(low < high for low, high in bounds) or all(map(is_number, keys))
    return has_range and all(one[1] <= following[0] for one, following in pairwise(bounds))
