"""Find and leave out the passages that many documents share, such as a disclaimer.

A model reads only a document's opening. If that is the same in many, so are their vectors.
"""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import compress

import numpy as np
import regex
from numpy.typing import NDArray

SAMPLE_DOCUMENTS = 256
SEARCHED_CHARACTERS = 2**15  # of each document; five pages

# Where no spaces mark the words, each letter counts as one. A word takes the spaces after it.
_WORD = regex.compile(r"(?:[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\S{1,40})\s*")
_LETTER = regex.compile(r"\p{L}")
_PASSAGE_WORDS = 12  # a longer run than any that two writers share by chance
_LEAST_SHARE = 0.1  # of the documents, so that up to ten different openings are found
_FEWEST_DOCUMENTS = 3


def shared_passages(texts: Sequence[str], n_read: int, is_cut: Callable[[str], bool]) -> list[int]:
    """The hashes of the passages that many distinct texts share, if they hide the rest of many.

    They do if they take up half of the first `n_read` words of a text that `is_cut` by the model.
    """
    hashes = [_hashes(_WORD.findall(text)) for text in texts]
    many = max(math.ceil(_LEAST_SHARE * len(texts)), _FEWEST_DOCUMENTS)
    counts = Counter(one for its in hashes for one in set(its))
    shared = {one for one, n in counts.items() if n >= many}
    n_hidden = sum(
        2 * _covered(its, shared)[:n_read].sum() >= n_read and is_cut(text)
        for text, its in zip(texts, hashes, strict=True)
        if its
    )
    return sorted(shared) if n_hidden >= many else []


def without_passages(text: str, passages: Collection[int]) -> str:
    """A text without the passages that have these hashes, unless no letter would remain."""
    if not passages:
        return text
    words = _WORD.findall(text[:SEARCHED_CHARACTERS])
    if not (hashes := _hashes(words)):
        return text
    rest = "".join(compress(words, ~_covered(hashes, passages))) + text[SEARCHED_CHARACTERS:]
    return rest if _LETTER.search(rest) else text


def _hashes(words: list[str]) -> list[int]:
    """A hash of each run of `_PASSAGE_WORDS` words, whatever their case and spacing."""
    plain = [word.rstrip().casefold().encode() for word in words]
    starts = range(len(words) - _PASSAGE_WORDS + 1)
    return [zlib.crc32(b" ".join(plain[at : at + _PASSAGE_WORDS])) for at in starts]


def _covered(hashes: list[int], passages: Collection[int]) -> NDArray[np.bool_]:
    """Mark a text's words that lie in one of the passages, given the hashes of its own."""
    starts = [one in passages for one in hashes]
    return np.convolve(starts, np.ones(_PASSAGE_WORDS)) > 0
