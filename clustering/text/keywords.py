"""The words and phrases that set a group of documents apart from the others."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.fragments import korean_word, southeast_word
from swarmcluster.clustering.text.lexicon import ENGLISH, UNSPACED, common_words, function_words
from swarmcluster.clustering.text.passages import Passages, Word
from swarmcluster.clustering.text.phrases import usual_phrase, written
from swarmcluster.clustering.text.terms import script_of
from swarmcluster.clustering.text.tfidf import Vocabulary

KEYWORDS = 10
_CANDIDATES = 8 * KEYWORDS  # several terms may be one word or phrase
# Added to both mean weights, so that a rare term does not stand out by its absence elsewhere.
_SMOOTHING = 1e-3
# A word of the broad stop lists may name a subject, as "research" does, if the group uses it this
# many times as much as the others. Even then it comes after the leading keywords.
_LEAST_LIFT = 3.0
_LEADING = 5

_SHORT_WORD = 3  # letters. On those lists it is a function word, or in capitals a name such as AI
_LANGUAGE_SHARE = 0.1  # of a group's documents, for a language's stop lists to apply to it
# A Chinese word must hold this share of a fragment's uses, or the fragment mostly spans two words.
_WITHIN_WORD = 1 / 3


class _Keyword(NamedTuple):
    """A word or phrase as it is shown, and whether it may be among a group's first keywords."""

    text: str
    may_lead: bool
    columns: frozenset[int] = frozenset()  # those of its words


class Keywords:
    """Describes groups of documents in the words of one vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        """Index the vocabulary's terms and columns, in both directions."""
        terms = vocabulary["terms"]
        columns = vocabulary["columns"].tolist()
        self._columns = dict(zip(terms, columns, strict=True))
        self._names = dict(zip(columns[::-1], terms[::-1], strict=True))  # the commonest terms
        self._codes = [language["code"] for language in vocabulary["languages"]]

    def __call__(self, inside: Array, outside: Array, examples: Iterable[str]) -> list[str]:
        """The keywords of a group of documents: the terms that it uses most beyond the others.

        They have the greatest p · ln(p / q), for mean TF-IDF weights p `inside` and q `outside`.

        Each is shown as the word or phrase that the example documents usually have it in.
        """
        used = np.flatnonzero(inside > outside)
        merit = inside[used] * np.log((inside[used] + _SMOOTHING) / (outside[used] + _SMOOTHING))
        passages = Passages(examples, self._columns)
        distinctive = (inside > _LEAST_LIFT * outside) & outside.any()
        maker = _KeywordMaker(passages, self._columns, self._languages_of(passages), distinctive)
        found: list[_Keyword] = []
        for column in used[np.argsort(-merit, kind="stable")[:_CANDIDATES]].tolist():
            if any(column in one.columns for one in found):
                continue
            new = maker.keyword_for(column, self._names[column])
            if new and not any(_is_part(new, one) for one in found):
                found = _adding(found, new)
            if sum(one.may_lead for one in found) >= KEYWORDS:
                break
        leading = [one for one in found if one.may_lead][:_LEADING]
        return [one.text for one in leading + [o for o in found if o not in leading]][:KEYWORDS]

    def _languages_of(self, passages: Passages) -> list[str]:
        """The codes of the vocabulary's languages that enough of these texts are written in."""
        if len(self._codes) == 1:
            return self._codes
        counts = passages.language_counts([function_words(code) for code in self._codes])
        least = _LANGUAGE_SHARE * passages.n_documents
        return [code for place, code in enumerate(self._codes) if counts[place] >= least]


def _is_part(part: _Keyword, whole: _Keyword) -> bool:
    """Whether a keyword only repeats an earlier one: it lies within it, or shares two words."""
    if script_of(part.text):
        return part.text in whole.text
    shared = part.columns & whole.columns
    return len(shared) > 1 or (bool(shared) and shared == part.columns)


def _adding(found: list[_Keyword], new: _Keyword) -> list[_Keyword]:
    """The keywords with `new` added; a phrase replaces any of its own words found before."""
    parts = [one for one in found if one.columns and one.columns < new.columns]
    if not parts:
        return [*found, new]
    return [new if one is parts[0] else one for one in found if one not in parts[1:]]


class _KeywordMaker:
    """Turns a group's terms into the words and phrases that its texts write them in."""

    def __init__(
        self, passages: Passages, columns: dict[str, int], codes: list[str], distinctive: Array
    ) -> None:
        """Take the group's texts, and gather the stop lists of the languages in `codes`.

        `distinctive` marks the columns that the group uses far more than the others.
        """
        self._passages = passages
        self._columns = columns
        self._distinctive = distinctive
        self._links = frozenset().union(*map(function_words, codes))
        # Texts in any language quote English titles and names.
        self._barred = self._links.union(function_words(ENGLISH), *map(common_words, UNSPACED))
        self._common = frozenset().union(*map(common_words, codes))

    def keyword_for(self, column: int, term: str) -> _Keyword | None:
        """The word or phrase to show for a TF-IDF column, whose commonest term is `term`.

        It is None if that would make a poor keyword.
        """
        places = self._passages.places.get(column, [])
        script = script_of(term)
        if not script:
            return self._from_word(column, term, places)
        if not places or script == "hiragana":  # which mostly writes endings
            return None
        runs = [self._passages.words[place].written for place in places]
        if script == "han":
            return self._from_han(term, places, runs)
        if script == "hangul":
            text, may_lead = korean_word(term, runs, self._korean_words)
        else:
            text = southeast_word(term, runs)
            may_lead = True
        return _Keyword(text, may_lead) if len(text) > 1 and text not in self._barred else None

    def _from_word(self, column: int, term: str, places: list[int]) -> _Keyword | None:
        """The keyword for an ordinary word: its usual phrase, or None if it is too common."""
        phrase = self._phrase(places) if places else [Word(term, "", None, 0)]
        while phrase[1:] and phrase[-1].written in self._common:  # a phrase ends in its noun
            phrase.pop()
        text = written(phrase)
        folded = {word.folded for word in phrase}
        if {phrase[0].folded, phrase[-1].folded} & self._barred:
            return None
        may_lead = not folded <= self._common
        if not may_lead:
            short = len(text) <= _SHORT_WORD
            may_lead = short and text.isupper()
            if not self._distinctive[column] or (short and not may_lead):
                return None
        columns = frozenset(self._columns[word] for word in folded if word in self._columns)
        return _Keyword(text, may_lead, columns | {column})

    def _from_han(self, fragment: str, places: list[int], runs: list[str]) -> _Keyword | None:
        """The keyword for a fragment of Chinese characters: its usual word or phrase, or None."""
        word = Counter(runs).most_common(1)[0][0]
        spans_words = len(runs) < _WITHIN_WORD * self._passages.text.count(fragment)
        if len(word) < 2 or word in self._barred or spans_words:
            return None
        own = [place for place, run in zip(places, runs, strict=True) if run == word]
        return _Keyword(written(self._phrase(own)), may_lead=True)

    def _phrase(self, places: list[int]) -> list[Word]:
        """The phrase that the words at these places in the texts are usually part of."""
        return usual_phrase(self._passages.words, places, self._key_of, self._links)

    def _key_of(self, word: Word) -> int | None:
        """A word's TF-IDF column if it may join a phrase, else None: "New" may, "said" may not."""
        column = self._columns.get(word.folded)
        if column is None or word.folded in self._barred or word.script not in ("", "han"):
            return None
        idle = (
            word.folded in self._common and word.written.islower() and not self._distinctive[column]
        )
        return None if idle else column

    @cached_property
    def _korean_words(self) -> Counter[str]:
        """How often each Korean word occurs in the group's texts."""
        return Counter(word.written for word in self._passages.words if word.script == "hangul")
