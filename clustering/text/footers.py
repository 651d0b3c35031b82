"""Find and leave out the passages that many documents share, such as footers and openings.

A passage is known by its hash. It is a *run* of ten words, or else a *formula*: a clause or a few
words at one end of a document that tell nothing about the rest. "Sent from my phone" is one, and a
subject line is not.
"""

import zlib
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.ndimage
import scipy.sparse
from sklearn.preprocessing import normalize

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.spans import NEXT_COLUMN, Spans, cut_out, range_hashes

_SAMPLE_DOCUMENTS = 2048
_SAMPLE_CHARACTERS = 2**20
_END_CHARACTERS = 2**13  # of each document, at its start and at its end

_RUN_WORDS = 10  # more than two writers share by chance. In letters, it takes twice as many
_END_WORDS = range(3, _RUN_WORDS)  # of a formula that no punctuation sets off
# A passage is in a tenth of the documents, or in ten that are a hundredth of them.
_LARGE_SHARE = 0.1
_LEAST_SHARE = 0.01
_MANY_DOCUMENTS = 10
_FEWEST_DOCUMENTS = 4
# Documents without so many words of their own in a row are a form letter, which is their subject.
_OWN_WORDS = 4
# A formula tells nothing if the mean of its documents' own words is about as near to the mean of
# all as chance would have it, or nearer than any subject's is. Both are in squared distances.
_BEYOND_CHANCE = 1.5
_NEGLIGIBLE = 0.002


class _Ranges(NamedTuple):
    """Some ranges of words, and their hashes."""

    firsts: Array
    stops: Array
    hashes: Array

    def only(self, wanted: Array) -> "_Ranges":
        """The ranges that a mask selects."""
        return _Ranges(*(one[wanted] for one in self))

    def plus(self, other: "_Ranges") -> "_Ranges":
        """These ranges and some more."""
        return _Ranges(*map(np.append, self, other))


def find_passages(texts: Rows) -> list[int]:
    """Find the shared passages of the column `text`, in a sample that is the same in any order."""
    sample = reduce_blocks("finding shared passages", texts, _draw, combine=_merge)
    return shared_passages([text for _, text in sample])


def shared_passages(documents: Sequence[str]) -> list[int]:
    """The hashes of the passages that many documents share beside words of their own.

    Copies count once, and so do the copies of one column's text, such as a title.
    """
    spans = Spans(_distinct([part for text in documents for part in text.split(NEXT_COLUMN)]))
    many = max(_LEAST_SHARE * len(documents), _MANY_DOCUMENTS)
    tenth = max(_LARGE_SHARE * len(documents), _FEWEST_DOCUMENTS)
    clauses = _grouped(spans, spans.clause)
    ends = _end_words(spans)
    n_with_clause = _n_texts(spans, clauses)
    runs = _shared_runs(spans, min(many, tenth), clauses, n_with_clause)
    formulas = clauses.only(n_with_clause >= many)
    formulas = formulas.plus(ends.only(_n_texts(spans, ends) >= max(many, tenth)))

    in_runs = spans.within(runs.firsts, runs.stops)
    in_formulas = spans.within(formulas.firsts, formulas.stops) & ~in_runs
    is_own = ~(in_runs | in_formulas | spans.is_number)
    n_own = _longest_stretch(spans, is_own, ~(in_runs | in_formulas))
    has_own = n_own >= _OWN_WORDS
    runs = runs.only(_mostly(runs, has_own[spans.text[runs.firsts]]))
    # Where common clauses are most of a text, it is a list of items.
    is_prose = has_own & (2 * n_own >= np.bincount(spans.text, in_formulas, len(n_own)))
    may_be = is_prose[spans.text] & _near_an_end(spans, is_own)
    formulas = formulas.only(_mostly(formulas, may_be[formulas.firsts]))
    return sorted({*runs.hashes.tolist(), *_telling_nothing(spans, formulas, is_own).tolist()})


def without_passages(texts: Any, passages: Sequence[int]) -> Any:
    """The texts without the passages that have these hashes. A text of nothing else stays whole."""
    return (
        cut_out(texts, partial(_in_passages, np.array(passages, np.uint64))) if passages else texts
    )


def _in_passages(passages: Array, spans: Spans) -> Array:
    """Mark the words that lie in passages, in the texts that have other words too."""
    found = _runs(spans).plus(_grouped(spans, spans.clause)).plus(_end_words(spans))
    found = found.only(pd.Index(found.hashes).isin(passages))
    marked = spans.within(found.firsts, found.stops)
    n_others = np.bincount(spans.text, ~(marked | spans.is_number))
    return np.asarray(marked & (n_others[spans.text] > 0))


def _draw(block: Block) -> list[tuple[int, str]]:
    """The sample of one block: the ends of the documents with the lowest hashes, after those."""
    texts = {text for text in block.columns["text"] if isinstance(text, str) and text}
    drawn = sorted((zlib.crc32(text.encode(errors="replace")), text) for text in texts)
    return _merge([(key, _ends(text)) for key, text in drawn[:_SAMPLE_DOCUMENTS]], [])


def _ends(text: str) -> str:
    """A text without its middle, if it is long."""
    if len(text) <= 2 * _END_CHARACTERS:
        return text
    return f"{text[:_END_CHARACTERS]}\n{text[-_END_CHARACTERS:]}"


def _merge(a: list[tuple[int, str]], b: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """The documents of two samples that have the lowest hashes, as many as a sample holds."""
    drawn = sorted({*a, *b})[:_SAMPLE_DOCUMENTS]
    ends = accumulate(len(text) for _, text in drawn)
    return [one for one, end in zip(drawn, ends, strict=True) if end <= _SAMPLE_CHARACTERS]


def _distinct(texts: list[str]) -> list[str]:
    """One of each set of texts that differ only in case, signs and numbers."""
    spans = Spans(texts)
    whole = _grouped(spans, spans.text)
    firsts = whole.firsts[np.unique(whole.hashes, return_index=True)[1]]
    return [texts[place] for place in spans.text[firsts]]


def _runs(spans: Spans) -> _Ranges:
    """The run that starts at each word, if its text goes on for so long."""
    firsts = np.arange(len(spans.text))
    stops = firsts + np.where(spans.is_letter, 2 * _RUN_WORDS, _RUN_WORDS)
    fits = stops <= np.cumsum(np.bincount(spans.text))[spans.text]
    return _Ranges(firsts[fits], stops[fits], range_hashes(spans.hashes, firsts[fits], stops[fits]))


def _grouped(spans: Spans, groups: Array) -> _Ranges:
    """The range of each group of consecutive words."""
    bounds = _bounds(spans, groups)
    return _without_numbers(spans, bounds[:-1], bounds[1:])


def _end_words(spans: Spans) -> _Ranges:
    """The first few and the last few words of each column's text, in each of some lengths."""
    bounds = _bounds(spans, spans.column)
    column, which = np.nonzero(np.diff(bounds)[:, None] > _END_WORDS)
    lengths = np.array(_END_WORDS)[which]
    firsts = np.append(bounds[column], bounds[column + 1] - lengths)
    return _without_numbers(spans, firsts, firsts + np.tile(lengths, 2))


def _bounds(spans: Spans, groups: Array) -> Array:
    """Where each group starts and the last one ends, among the words that are no numbers."""
    return np.flatnonzero(np.diff(groups[~spans.is_number], prepend=-1, append=-1))


def _without_numbers(spans: Spans, firsts: Array, stops: Array) -> _Ranges:
    """Ranges that are given by places among the words that are no numbers, and hashed by those."""
    places = np.flatnonzero(~spans.is_number)
    hashes = ~range_hashes(spans.hashes[places], firsts, stops)  # unlike any run's
    return _Ranges(places[firsts], places[stops - 1] + 1, hashes)


def _shared_runs(spans: Spans, many: float, clauses: _Ranges, n_with_clause: Array) -> _Ranges:
    """The runs that `many` texts have, but for those that reach out of a far commoner passage.

    Such a run takes in a word with which the writers' own part often ends.
    """
    runs = _runs(spans)
    counts = np.zeros(len(spans.text))
    counts[runs.firsts] = _n_texts(spans, runs)
    runs = runs.only(counts[runs.firsts] >= many)
    nearby = scipy.ndimage.maximum_filter1d(counts, 2 * _RUN_WORDS - 1)
    by_clause = np.zeros(spans.clause.max(initial=0) + 1)
    by_clause[spans.clause[clauses.firsts]] = n_with_clause
    words = runs.firsts[:, None] + np.arange(_RUN_WORDS)
    inside = np.median(by_clause[spans.clause[words]], axis=1)
    is_whole = 2 * counts[runs.firsts] >= np.maximum(nearby[runs.firsts], inside)
    return runs.only(_mostly(runs, is_whole))


def _n_texts(spans: Spans, ranges: _Ranges) -> Array:
    """For each range, the number of texts that have its words."""
    pairs = pd.DataFrame({"hash": ranges.hashes, "text": spans.text[ranges.firsts]})
    return np.asarray(pairs.groupby("hash", sort=False)["text"].transform("nunique"))


def _mostly(ranges: _Ranges, holds: Array) -> Array:
    """For each range, whether something holds for at least half of those with its words."""
    kinds = pd.factorize(ranges.hashes)[0]
    return np.asarray((2 * np.bincount(kinds, holds) >= np.bincount(kinds))[kinds])


def _longest_stretch(spans: Spans, counted: Array, free: Array) -> Array:
    """For each text, the most `counted` words within one stretch of `free` ones."""
    stretch = np.cumsum(~free) + spans.text
    longest = np.zeros(len(spans.texts))
    np.maximum.at(longest, spans.text[free], np.bincount(stretch, counted)[stretch[free]])
    return longest


def _near_an_end(spans: Spans, is_own: Array) -> Array:
    """Mark the words that have hardly more than a name before them or after them in their text."""
    totals = np.bincount(spans.text, is_own)
    n_after = np.cumsum(totals)[spans.text] - np.cumsum(is_own)
    return np.asarray(np.minimum(n_after, totals[spans.text] - n_after) < _OWN_WORDS)


def _telling_nothing(spans: Spans, formulas: _Ranges, is_own: Array) -> Array:
    """The hashes of the formulas whose texts have much the same own words as all texts have."""
    kinds, hashes = pd.factorize(formulas.hashes)
    if not len(hashes):
        return np.asarray(hashes)
    n_texts = len(spans.texts)
    x = _incidence(spans.text[is_own], pd.factorize(spans.hashes[is_own])[0], n_texts)
    x = normalize(x * np.log((n_texts + 1) / x.sum(axis=0)))
    mean = x.mean(axis=0)
    members = _incidence(spans.text[formulas.firsts], kinds, n_texts).T
    means = normalize(members, "l1") @ x
    distances = (means * means).sum(axis=1) - 2 * (means @ mean) + mean @ mean
    by_chance = 1 / members.sum(axis=1) - 1 / n_texts
    return np.asarray(hashes[distances <= _BEYOND_CHANCE * by_chance + _NEGLIGIBLE])


def _incidence(texts: Array, items: Array, n_texts: int) -> Any:
    """A CSR matrix (texts, items) that is 1 for each pair that is given."""
    shape = n_texts, items.max() + 1
    return scipy.sparse.csr_array((np.ones(len(texts)), (texts, items)), shape).sign()
