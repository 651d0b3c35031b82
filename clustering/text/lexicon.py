"""Each language's stop lists and stems. Codes are ISO 639-1.

There are two kinds of list. The strict ones, from NLTK, hold only pronouns, articles and the like.
Those of Stopwords ISO cover more languages, but the larger ones also hold "interest" and "world".
"""

import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import Stemmer
import stopwordsiso

from swarmcluster.clustering.text.terms import cleaned, script_of, terms_of

ENGLISH = "en"
UNSPACED = ("ja", "ko", "th", "zh")
"""The languages with a list whose terms are fragments. Their scripts tell them from all others."""

_STRICT_LISTS = Path(__file__).with_name("strict_stop_lists.toml")
_STRICT = {
    code: words.split() for code, words in tomllib.loads(_STRICT_LISTS.read_text("utf-8")).items()
}
_MALAY = "ms"  # its list holds "bank" and "shares"; the Indonesian one serves both languages


def spaced_languages() -> list[str]:
    """The languages with a list that are written with spaces. English leads, then strict lists."""
    codes = stopwordsiso.langs() - {*UNSPACED, _MALAY}
    return sorted(codes, key=lambda code: (code != ENGLISH, code not in _STRICT, code))


@cache
def function_words(code: str) -> frozenset[str]:
    """The words that never name a subject: the language's strict list, or else its only one."""
    return _folded(_STRICT.get(code) or stopwordsiso.stopwords(code), code)


@cache
def common_words(code: str) -> frozenset[str]:
    """The function words, and those that seldom name a subject."""
    return function_words(code) | _folded(stopwordsiso.stopwords(code), code)


@cache
def function_fragments() -> list[str]:
    """The function words of the `UNSPACED` languages that are a whole term."""
    words = frozenset().union(*map(common_words, UNSPACED))
    return sorted(word for word in words if script_of(word) and terms_of(word) == [word])


def stems(words: list[str], code: str) -> list[str]:
    """Snowball's stem of each word; the word itself in a language that has no stemmer."""
    try:
        stemmer = Stemmer.Stemmer(code, 0)  # no cache, since no word comes twice
    except KeyError:
        return words
    return list(stemmer.stemWords(words))


def _folded(words: Iterable[str], code: str) -> frozenset[str]:
    """The words in the form that terms have: normalised and case-folded."""
    forms = [cleaned(word) for word in words]
    if code == "tr":  # its two letters i have capitals that do not fold back to them
        forms += [word.replace("i", "\u0130", 1).replace("\u0131", "I") for word in forms]
        forms += [word.replace("\u0131", "I", 1) for word in words]
    return frozenset(form.casefold() for form in forms)
