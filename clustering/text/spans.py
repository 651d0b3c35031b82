"""The words of many texts as arrays, to find stretches of words and cut them out."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import regex

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.terms import UNSPACED_SCRIPTS, batches

NEXT_COLUMN = "\v"
"""Parts the columns of a document that has several."""

# The classes of characters. A pause ends a clause unless a word follows at once, as in 1.5.
_OTHER, _PAUSE, _STOP, _DIGIT, _LETTER, _UNSPACED = range(6)
_CLASSES = {
    _STOP: regex.compile("[\n\r|\u3001\u3002\uff01\uff0c\uff1a\uff1f]"),
    _PAUSE: regex.compile(r"[\p{Terminal_Punctuation}\p{Dash}\]]"),
    _UNSPACED: regex.compile(f"[{UNSPACED_SCRIPTS}]"),
    _LETTER: regex.compile(r"[\p{L}\p{M}]"),
    _DIGIT: regex.compile(r"\p{N}"),
}
_BASE = 0x9E3779B97F4A7C15  # of the hashes' polynomial. It is odd, so it has an inverse


class Spans:
    """Where each word of some texts is, with its hash, which ignores case.

    Where no spaces mark the words, each letter counts as one.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        """Find the words."""
        self.texts = texts
        self.joined = "\n".join([*texts, ""])
        self._offsets = np.cumsum([0, *(len(text) + 1 for text in texts)])
        codes = np.frombuffer(self.joined.encode("utf-32-le", "surrogatepass"), np.uint32)
        present = np.flatnonzero(np.bincount(codes))
        table = np.zeros((2, present.max(initial=0) + 1), np.uint32)
        table[:, present] = np.array([*map(_character, present.tolist())]).reshape(-1, 2).T
        self._classes = classes = table[0].astype(np.uint8)[codes]
        in_word = classes >= _DIGIT
        in_run = in_word & (classes != _UNSPACED)
        goes_on = in_run & np.roll(in_run, 1)
        self.starts = np.flatnonzero(in_word & ~goes_on)
        self.stops = np.flatnonzero(in_word & ~np.roll(goes_on, -1)) + 1
        self.hashes = range_hashes(table[1][codes], self.starts, self.stops)
        self.is_letter = classes[self.starts] == _UNSPACED
        self.is_number = (classes[self.starts] == _DIGIT) & (classes[self.stops - 1] == _DIGIT)
        self.text = np.searchsorted(self._offsets, self.starts, "right") - 1  # of each word
        self.column = self.text + np.searchsorted(
            np.flatnonzero(codes == ord(NEXT_COLUMN)), self.starts
        )

    @cached_property
    def clause(self) -> Array:
        """A rising number for each word's clause: what lies between punctuation or line ends."""
        classes = self._classes
        ends = (classes == _STOP) | ((classes == _PAUSE) & (np.roll(classes, -1) < _DIGIT))
        return np.searchsorted(np.flatnonzero(ends), self.starts)

    def within(self, firsts: Array, stops: Array) -> Array:
        """Mark the words that lie in any of some ranges of words."""
        n = len(self.starts) + 1
        depth = np.cumsum(np.bincount(firsts, minlength=n) - np.bincount(stops, minlength=n))
        return depth[:-1] > 0

    def without(self, marked: Array) -> list[str]:
        """The texts, with a line end for each stretch of marked words and the signs after it."""
        follows = np.append(False, marked[:-1]) & (np.diff(self.text, prepend=-1) == 0)
        firsts = np.flatnonzero(marked & ~follows)
        lasts = np.flatnonzero(marked & ~np.roll(marked & follows, -1))
        texts = self.text[firsts]
        ends = np.minimum(
            np.append(self.starts, len(self.joined))[lasts + 1], self._offsets[texts + 1] - 1
        )
        cuts = np.column_stack([self.starts[firsts], ends]) - self._offsets[texts, None]
        result = list(self.texts)
        for a, b in pairwise([*np.flatnonzero(np.diff(texts, prepend=-1)), len(texts)]):
            text = result[texts[a]]
            bounds = [0, *cuts[a:b].ravel().tolist(), len(text)]
            kept = zip(bounds[::2], bounds[1::2], strict=True)
            result[texts[a]] = "\n".join(text[start:stop] for start, stop in kept)
        return result


def cut_out(texts: Any, mark: Callable[[Spans], Array]) -> list[str]:
    """The texts without the words that a function marks. A missing text is empty."""
    result = []
    for some in batches(texts):
        spans = Spans([text if isinstance(text, str) else "" for text in some])
        result += spans.without(mark(spans))
    return result


def range_hashes(items: Array, starts: Array, stops: Array) -> Array:
    """A uint64 hash of each range of unsigned integers, which does not depend on where it lies."""
    powers = np.full(len(items) + 1, _BASE, np.uint64)
    sums = np.zeros(len(items) + 1, np.uint64)
    np.cumsum(np.cumprod(powers)[:-1] * items, out=sums[1:])
    powers[:] = pow(_BASE, -1, 2**64)
    hashes = (sums[stops] - sums[starts]) * np.cumprod(powers)[starts]
    return np.asarray((hashes ^ (hashes >> np.uint64(29))) * np.uint64(_BASE))


@cache
def _character(code: int) -> tuple[int, int]:
    """A character's class, and its code in lower case."""
    matching = (kind for kind, pattern in _CLASSES.items() if pattern.match(chr(code)))
    return next(matching, _OTHER), ord(chr(code).lower()[0])
