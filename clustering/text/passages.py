"""A sample of a topic's texts as words in their order, to look up how each term is written."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from swarmcluster.clustering.text.terms import RUN, cleaned, terms_of

_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_SEPARATORS = ("", " ", "-", "'")  # anything else between two words ends a phrase


class Word(NamedTuple):
    """A word of a text; in Thai and its neighbours, a whole run of letters."""

    written: str
    script: str  # as `script_of` gives it
    separator: str | None  # what links it to the word before, if the two may be one phrase
    document: int

    @property
    def folded(self) -> str:
        """The word in case-folded form, for comparing."""
        return self.written.casefold()


class Passages:
    """The `words` of some texts, and the `places` among them that hold each column's terms."""

    def __init__(self, texts: Iterable[str], columns: dict[str, int]) -> None:
        """Split the distinct texts into words, and index those by their TF-IDF `columns`."""
        texts = [cleaned(text) for text in dict.fromkeys(texts)]  # copies would make false phrases
        self.text = "\n".join(texts)
        self.n_documents = len(texts)
        self.words = [word for place, text in enumerate(texts) for word in _words(text, place)]
        self.places: dict[int, list[int]] = defaultdict(list)
        columns_of = {
            written: {columns[term] for term in terms_of(written) if term in columns}
            for written in {word.written for word in self.words}
        }
        for place, word in enumerate(self.words):
            for column in columns_of[word.written]:
                self.places[column].append(place)

    def language_counts(self, lists: list[frozenset[str]]) -> Counter[int]:
        """Count the texts by which of the stop `lists` they use most words of."""
        used = defaultdict(set)
        for word in self.words:
            used[word.document].add(word.folded)
        hits = ([len(words & one) for one in lists] for words in used.values())
        return Counter(counts.index(max(counts)) for counts in hits)


def _words(text: str, document: int) -> Iterator[Word]:
    """Yield a text's words, each with its script and what separates it from the one before."""
    japanese = not text.isascii() and _KANA.search(text)
    end = 0
    for found in RUN.finditer(text):
        gap = text[end : found.start()] if end else None
        end = found.end()
        separator = gap if gap in _SEPARATORS else None
        script = found.lastgroup or ""
        if script != "han" or japanese:  # kana mark where Japanese words end
            yield Word(found[0], script, separator, document)
            continue
        import rjieba  # here, since it loads a dictionary that only Chinese needs

        for place, written in enumerate(rjieba.cut(found[0])):
            yield Word(written, script, "" if place else separator or None, document)
