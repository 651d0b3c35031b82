"""Extend a keyword to the phrase that it is usually part of, such as "New York"."""

from collections import Counter, defaultdict
from collections.abc import Callable

from swarmcluster.clustering.text.passages import Word

# A neighbour joins if it stands beside more than half of the keyword's uses, in so many documents.
_LEAST_SHARE = 0.5
_FEWEST_DOCUMENTS = 3

_MOST_NEIGHBOURS = 2

_Span = tuple[int, int]  # the places of a phrase's first and last word


def usual_phrase(
    words: list[Word],
    places: list[int],
    key_of: Callable[[Word], int | None],
    links: frozenset[str],
) -> list[Word]:
    """Extend the word at these `places` to the longest phrase that most of them are in.

    Returns the phrase's commonest wording.

    `key_of` is the same for the forms of one word, and None for a word that may not join. One of
    the `links` may stand between two words, as in "Bank of England".
    """
    spans = [(place, place) for place in places]
    for _ in range(_MOST_NEIGHBOURS):
        longer: dict[tuple[int, int], list[_Span]] = defaultdict(list)
        for first, last in spans:
            for end, step in ((last, 1), (first, -1)):
                place = _neighbour(words, end, step, links)
                if place is not None and (key := key_of(words[place])) is not None:
                    longer[place - end, key].append((min(first, place), max(last, place)))
        best = max(longer.values(), key=len, default=[])
        documents = {words[first].document for first, _ in best}
        if len(best) <= _LEAST_SHARE * len(places) or len(documents) < _FEWEST_DOCUMENTS:
            break
        spans = best
    phrases = [words[first : last + 1] for first, last in spans]
    wordings = [written(phrase) for phrase in phrases]
    return phrases[wordings.index(Counter(wordings).most_common(1)[0][0])]


def written(phrase: list[Word]) -> str:
    """Join a phrase's words into a string, with the separators that its text has."""
    return phrase[0].written + "".join(f"{word.separator}{word.written}" for word in phrase[1:])


def _neighbour(words: list[Word], place: int, step: int, links: frozenset[str]) -> int | None:
    """The place of the next word in direction `step` (±1), skipping one of the `links`.

    It is None if punctuation or the text's end comes first.
    """
    for beside in (place + step, place + 2 * step):
        if not 0 <= beside < len(words) or words[max(beside, beside - step)].separator is None:
            break
        if words[beside].folded not in links:
            return beside
    return None
