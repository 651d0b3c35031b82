"""Documents as rows that are near only if their wording is, for finding duplicates.

Unlike the terms of topics, every word counts, also a number or "not", and so does their order.
"""

import unicodedata
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import regex
import scipy.sparse

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.sketch import sketch

# A letter of a script without spaces, a word, or a sign such as an emoji or a minus before a digit.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[^\W{_UNSPACED}]+|[\w\p{{S}}]|-(?=\d)")
_CHARACTERS = 2**18  # at a time, since a word takes far more memory than its letters


def shingle_rows(texts: Any) -> Array:
    """Sketch each text's words and pairs of adjacent words. A text without any gives zeros."""
    return np.concatenate([_sketched(batch) for batch in _batches(texts)])


def _batches(texts: Any) -> Iterator[Any]:
    """Divide texts into consecutive runs of bounded length."""
    ends = np.cumsum([len(text) for text in texts]) // _CHARACTERS
    yield from np.split(texts, np.flatnonzero(np.diff(ends)) + 1)


def _sketched(texts: Any) -> Array:
    """`shingle_rows` for one batch. A word or pair that comes c times counts 1 + ln c."""
    words = [_WORD.findall(unicodedata.normalize("NFKC", text).casefold()) for text in texts]
    hashes = np.fromiter(map(zlib.crc32, map(str.encode, chain.from_iterable(words))), np.uint64)
    rows = np.repeat(np.arange(len(words)), [len(one) for one in words])
    is_pair = rows[1:] == rows[:-1]
    pairs = (hashes[:-1] << np.uint64(32) | hashes[1:])[is_pair]
    keys, columns = np.unique(np.append(hashes, pairs), return_inverse=True)
    places = np.append(rows, rows[1:][is_pair]), columns
    counts = scipy.sparse.csr_array((np.ones(len(columns)), places), (len(words), len(keys)))
    counts.data = 1 + np.log(counts.data)
    return sketch(counts, keys)
