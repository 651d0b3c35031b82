"""Leave the user's own stop words and phrases out of texts, in any case and word form."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.lexicon import stems
from swarmcluster.clustering.text.spans import Spans, cut_out, range_hashes
from swarmcluster.clustering.text.terms import cleaned


def without_stop_words(texts: Any, stop_words: Sequence[str], codes: Sequence[str]) -> Any:
    """The texts without these words and phrases, as any of some languages would stem them."""
    if not stop_words:
        return texts
    phrases = Spans([cleaned(one) for one in stop_words])
    plain = [cleaned(text) if isinstance(text, str) else "" for text in texts]
    return cut_out(plain, partial(_in_phrases, phrases, codes))


def _in_phrases(phrases: Spans, codes: Sequence[str], spans: Spans) -> Array:
    """Mark the words that lie in one of the phrases."""
    marked = np.zeros(len(spans.text), bool)
    lengths = np.bincount(phrases.text)
    ends = np.cumsum(lengths)
    for code in codes:
        wanted = range_hashes(_stem_hashes(phrases, code), ends - lengths, ends)
        stemmed = _stem_hashes(spans, code)
        for length in np.unique(lengths[lengths > 0]):
            firsts = np.arange(len(marked) - length + 1)
            is_found = pd.Index(range_hashes(stemmed, firsts, firsts + length)).isin(wanted)
            firsts = firsts[is_found & (spans.text[firsts] == spans.text[firsts + length - 1])]
            marked |= spans.within(firsts, firsts + length)
    return marked


def _stem_hashes(spans: Spans, code: str) -> Array:
    """A hash of each word's stem in one language."""
    _, firsts, kinds = np.unique(spans.hashes, return_index=True, return_inverse=True)
    places = zip(spans.starts[firsts].tolist(), spans.stops[firsts].tolist(), strict=True)
    words = [spans.joined[start:stop].casefold() for start, stop in places]
    return np.asarray(pd.util.hash_array(np.array(stems(words, code), object), categorize=False))[
        kinds
    ]
