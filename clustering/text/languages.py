"""Find the languages of a collection, and of each document, by their function words.

A function word of one language names a subject in another, as "war" and "car" do. So it is dropped
only from documents in its own.
"""

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.footers import without_passages
from swarmcluster.clustering.text.lexicon import ENGLISH, function_words, spaced_languages
from swarmcluster.clustering.text.terms import count_terms

_SAMPLE_DOCUMENTS = 4096
_SAMPLE_CHARACTERS = 1000
# A word or two may be on a foreign list by chance. So a language must have this many function words
# more than those already found, in this share of the documents, and this many different ones.
_LEAD = 2
_LEAST_SHARE = 0.005
_FEWEST_WORDS = 4


class Language(TypedDict):
    """A language of a collection, with its stop list as it was at the fit."""

    code: str  # ISO 639-1
    function_words: list[str]


def find_languages(texts: Rows, passages: list[int]) -> list[Language]:
    """Detect the languages, of those written with spaces, in a sample of the column `text`.

    It is English if none shows. The shared `passages` do not count.
    """
    chosen = block_rng(0).choice(len(texts), min(_SAMPLE_DOCUMENTS, len(texts)), replace=False)
    sample = reduce_blocks("finding languages", texts, _openings, np.sort(chosen), passages)
    return [
        Language(code=code, function_words=sorted(function_words(code)))
        for code in languages_of(sample)
    ]


def _openings(block: Block, positions: Array, passages: list[int]) -> list[str]:
    """The first thousand characters of each of a block's texts at the sampled `positions`."""
    first, last = np.searchsorted(positions, [block.start, block.start + len(block.w)])
    texts = block.columns["text"][positions[first:last] - block.start]
    texts = without_passages(texts, passages)
    return [text[:_SAMPLE_CHARACTERS] for text in texts if isinstance(text, str)]


def languages_of(texts: list[str]) -> list[str]:
    """Detect the languages of some texts by their function words, and return their codes.

    Each is the one that explains most of the words that those before it do not.
    """
    counts, terms = count_terms(texts)
    codes = spaced_languages()
    used = counts.sign()
    listed = _listed(terms, [list(function_words(code)) for code in codes])
    hits = used @ listed
    found = list[int]()
    while True:
        lead = hits - hits[:, found].max(axis=1, initial=0, keepdims=True)
        # The first language has no rival to be mistaken for, and headlines have few such words.
        clear = lead >= (_LEAD if found else 1)
        new_words = ((used.T @ clear.astype(np.float32)) * listed)[~listed[:, found].any(axis=1)]
        enough = np.count_nonzero(new_words, axis=0) >= (_FEWEST_WORDS if found else _LEAD)
        enough &= clear.sum(axis=0) >= _LEAST_SHARE * len(texts)
        if not enough.any():
            return [codes[place] for place in found] or [ENGLISH]
        found.append(int(np.argmax((lead * clear).sum(axis=0) * enough)))


def split_by_language(counts: Any, terms: pa.Array, languages: list[Language]) -> Iterator[Any]:
    """Split term counts by the documents' language, dropping that language's function words.

    Yields a CSR matrix of the full shape for each language.

    A document is in the language that it has most function words of; the earlier in a tie.
    """
    listed = _listed(terms, [language["function_words"] for language in languages])
    spoken = np.repeat((counts.sign() @ listed).argmax(axis=1), np.diff(counts.indptr))
    for place in range(len(languages)):
        part = counts.copy()
        part.data[(spoken != place) | (listed[counts.indices, place] > 0)] = 0
        part.eliminate_zeros()
        yield part


def _listed(terms: pa.Array, lists: list[list[str]]) -> Array:
    """A float32 matrix (terms, lists) that is 1 where a term is on a list of words."""
    flags = [pc.is_in(terms, pa.array(words, terms.type)).to_numpy(False) for words in lists]
    return np.column_stack(flags).astype(np.float32)
