"""From a fragment back to the word that it is part of, given the runs of letters that hold it."""

from collections import Counter

from swarmcluster.clustering.text.terms import FRAGMENT_LENGTH, graphemes

# A fragment is extended while this share of its occurrences have the same next letter, up to four
# times its length.
_AGREEMENT = 0.75
_MOST_GROWTH = 4

_KOREAN_PREDICATE = "다"  # the last syllable of a verb or adjective in a statement


def southeast_word(fragment: str, runs: list[str]) -> str:
    """Extend a fragment of Thai or a like script by the letters that usually surround it.

    `runs` are the unspaced runs of letters that it occurs in.
    """
    if len(runs) == 1:
        return fragment
    word = fragment
    longest = _MOST_GROWTH * FRAGMENT_LENGTH["southeast"]
    for leftward in (False, True):
        while len(graphemes(word)) < longest:
            sides = [run.partition(word)[0 if leftward else 2] for run in runs if word in run]
            adjacent = -1 if leftward else 0
            unit = _dominant([graphemes(side)[adjacent] if side else "" for side in sides])
            if not unit:
                break
            word = unit + word if leftward else word + unit
    return word


def korean_word(fragment: str, words: list[str], all_words: Counter[str]) -> tuple[str, bool]:
    """Recover the Korean word that a fragment is part of, less its particle: 축구 for 축구를.

    Also returns whether it behaves as a noun does.

    A noun occurs both alone and with particles. The word is empty for a verb or a verb's stem.
    """
    heads = Counter(word[: word.index(fragment) + len(fragment)] for word in words)
    word = heads.most_common(1)[0][0]
    while unit := _dominant(_next_syllables(word, all_words)):
        word += unit
    if word.endswith(_KOREAN_PREDICATE) and _ends_there(word, all_words):
        return "", False
    starts = [word[:length] for length in range(len(word), FRAGMENT_LENGTH["hangul"] - 1, -1)]
    nouns = [one for one in starts if one in all_words and any(_next_syllables(one, all_words))]
    if nouns:  # a start that nearly always ends the word is the noun with a particle
        return next((one for one in nouns if not _ends_there(one, all_words)), nouns[-1]), True
    return word if word in all_words else "", False


def _ends_there(start: str, all_words: Counter[str]) -> bool:
    """Whether most words that begin with `start` are just `start`, with nothing after it."""
    return all_words[start] >= _AGREEMENT * len(_next_syllables(start, all_words))


def _next_syllables(start: str, all_words: Counter[str]) -> list[str]:
    """The syllable after `start` in each use of a word that begins with it; "" at the end."""
    uses = ((word, count) for word, count in all_words.items() if word.startswith(start))
    return [word[len(start) : len(start) + 1] for word, count in uses for _ in range(count)]


def _dominant(units: list[str]) -> str:
    """The string that makes up at least three quarters of `units`; "" if none does."""
    unit, count = Counter(units).most_common(1)[0]
    return unit if count >= _AGREEMENT * len(units) else ""
