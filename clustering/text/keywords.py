"""The words that set a group of documents apart from the others."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.grammar import korean_stem
from swarmcluster.clustering.text.terms import FRAGMENT_LENGTH, graphemes, runs, script_of

KEYWORDS = 10
_CANDIDATES = 6 * KEYWORDS  # several fragments may grow into one word
# Added to both mean weights, so that a rare term does not stand out by its absence elsewhere.
_SMOOTHING = 1e-3
# A fragment is extended while this share of its occurrences have the same next letter, up to four
# times its length.
_AGREEMENT, _MOST_GROWTH = 0.75, 4


def keywords(inside: Array, outside: Array, names: list[str], examples: Sequence[str]) -> list[str]:
    """The terms with the greatest p · ln(p / q), for mean TF-IDF weights p inside and q outside.

    Fragments are shown as the words that they are part of in the example documents.
    """
    used = np.flatnonzero(inside > outside)
    merit = inside[used] * np.log((inside[used] + _SMOOTHING) / (outside[used] + _SMOOTHING))
    terms = [names[column] for column in used[np.argsort(-merit, kind="stable")[:_CANDIDATES]]]
    contexts = (
        [run for text in examples for run in runs(text)] if any(map(script_of, terms)) else []
    )
    words: list[str] = []
    for term in terms:
        if not (script := script_of(term)):
            words.append(term)
        elif script != "hiragana" and not any(term in word for word in words):
            containing = [run for run, its in contexts if its == script and term in run]
            if containing:
                words.append(_word_around(term, script, containing))
    return list(dict.fromkeys(words))[:KEYWORDS]


def _word_around(fragment: str, script: str, containing: list[str]) -> str:
    if script == "hangul":  # spaces mark its words
        word = Counter(containing).most_common(1)[0][0]
        # A syllable that comes before another particle is no particle: 전문가는 shows 전문가.
        return next((run for run in containing if run != word == korean_stem(run)), word)
    if len(containing) == 1:
        return fragment
    word, longest = fragment, _MOST_GROWTH * FRAGMENT_LENGTH[script]
    for leftward in (False, True):
        while len(graphemes(word)) < longest:
            sides = [run.partition(word)[0 if leftward else 2] for run in containing if word in run]
            beside = Counter(graphemes(side)[-leftward] if side else "" for side in sides)
            unit, count = beside.most_common(1)[0]
            if not unit or count < _AGREEMENT * len(sides):
                break
            word = unit + word if leftward else word + unit
    return word
