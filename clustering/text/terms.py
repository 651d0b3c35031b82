"""The terms of a text, for scripts with spaces, Korean, and scripts without spaces.

Where spaces do not mark words, a term is a *fragment*: a short run of characters that overlaps
its neighbours. Fragments need no dictionary, so no upgrade can change a stored model's terms.
"""

import html
import unicodedata
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import scipy.sparse

_SOUTHEAST_ASIAN = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}" + _SOUTHEAST_ASIAN
RUN = regex.compile(
    rf"""(?P<hangul>\p{{Hangul}}+)
    | (?P<han>\p{{Han}}+)
    | (?P<hiragana>\p{{Hiragana}}+)
    | (?P<southeast>[[{_SOUTHEAST_ASIAN}]&&[\p{{L}}\p{{M}}]]+)
    | \p{{Katakana}}[\p{{Katakana}}ー]*
    | (?:[A-Za-z]\.){{2,}}  # initials, as in u.s.
    | [[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]+(?:'[Tt]\b)?""",
    regex.VERBOSE | regex.V1,
)
"""A run of letters in one script. The name of the group that matches is its `script_of`."""
_LETTER = regex.compile(r"\p{L}")
_GRAPHEME = regex.compile(r"\X")
_LINK = regex.compile(r"(?:https?://|www\.)[!-~]*", regex.IGNORECASE)

# Graphemes in a fragment: about a word's worth in each script.
FRAGMENT_LENGTH = {"hangul": 2, "han": 2, "hiragana": 3, "southeast": 3}
# Anything longer is a hash or encoded data.
_LONGEST_WORD = 40
_OPENING_WORDS = 30  # about a title and a first sentence
_CHARACTERS_AT_ONCE = 2**20


def cleaned(text: str) -> str:
    """The text in normal form, without links or HTML entities. Its case is kept."""
    text = unicodedata.normalize("NFKC", html.unescape(text))
    # That form takes apart the Thai and Lao vowel AM, which nobody types in two pieces.
    text = text.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")
    return str(_LINK.sub(" ", text)).replace("\u2019", "'")


def terms_of(text: str) -> list[str]:
    """The case-folded words and fragments of a text, less numbers and links."""
    if text.isascii() and text.isalpha():  # most calls, at a tenth of the cost
        return [text.lower()] if 1 < len(text) <= _LONGEST_WORD else []
    terms = []
    for found in RUN.finditer(cleaned(text).casefold()):
        if found.lastgroup:
            terms += _fragments(found[0], found.lastgroup)
        elif 1 < len(found[0]) <= _LONGEST_WORD and _LETTER.search(found[0]):
            terms.append(found[0])
    return terms


def _fragments(run: str, script: str) -> list[str]:
    """Cut a run of letters without spaces into overlapping pieces of about a word's length."""
    units = graphemes(run)
    length = FRAGMENT_LENGTH[script]
    if len(units) >= length:
        return ["".join(units[i : i + length]) for i in range(len(units) - length + 1)]
    # A short run of hiragana is a particle or an ending; in other scripts it is a word.
    return [] if script == "hiragana" else [run]


def graphemes(run: str) -> list[str]:
    """Split a run into letters, each with the marks that are written on it."""
    return list(run) if run.isalpha() else _GRAPHEME.findall(run)


def script_of(term: str) -> str:
    """The unspaced script that a term is in, as a key of `FRAGMENT_LENGTH`; "" for any other."""
    found = RUN.match(term)
    return (found.lastgroup or "") if found else ""


def batches(texts: Any) -> list[Any]:
    """Consecutive slices of the texts, each of about a million characters."""
    ends = np.cumsum([len(text) if isinstance(text, str) else 0 for text in texts])
    cuts = [0, *(1 + np.flatnonzero(np.diff(ends // _CHARACTERS_AT_ONCE))), len(ends)]
    return [texts[start:stop] for start, stop in pairwise(cuts)]


def count_terms(texts: Any, opening_weight: float = 1.0) -> tuple[Any, pa.Array]:
    """How often each term occurs in each text, as CSR (texts, terms), and those terms.

    A use in a text's opening counts `opening_weight` times.
    """
    parts = [_count_some(some, opening_weight) for some in batches(texts)]
    if len(parts) == 1:
        return parts[0]
    terms = pa.concat_arrays([its for _, its in parts]).dictionary_encode()
    places = np.split(terms.indices.to_numpy(), np.cumsum([len(its) for _, its in parts])[:-1])
    counts = [
        scipy.sparse.csr_array(
            (x.data, its[x.indices], x.indptr), shape=(x.shape[0], len(terms.dictionary))
        )
        for (x, _), its in zip(parts, places, strict=True)
    ]
    return scipy.sparse.vstack(counts, format="csr"), terms.dictionary


def _count_some(texts: Any, opening_weight: float) -> tuple[Any, pa.Array]:
    """Count the terms in a batch of texts: a CSR matrix (texts, terms), and those terms.

    Arrow splits at spaces and finds the distinct pieces, so Python sees each piece only once.
    """
    split = pc.utf8_split_whitespace(pa.array(texts, pa.large_string(), from_pandas=True))
    pieces = split.flatten().dictionary_encode()
    found = [terms_of(piece) for piece in pieces.dictionary.to_pylist()]
    terms = pa.array(chain.from_iterable(found), pa.large_string()).dictionary_encode()
    pieces_in_texts = _occurrences(pc.list_value_length(split).fill_null(0).to_numpy(), pieces)
    if opening_weight != 1:
        starts = pieces_in_texts.indptr
        places = np.arange(len(pieces)) - np.repeat(starts[:-1], np.diff(starts))
        pieces_in_texts.data[places < _OPENING_WORDS] = opening_weight
    return pieces_in_texts @ _occurrences([len(one) for one in found], terms), terms.dictionary


def _occurrences(lengths: Any, items: pa.DictionaryArray) -> Any:
    """A CSR matrix (groups, distinct items) with a 1 for each item in each group.

    `items` lists the groups one after another, and `lengths` are their sizes.
    """
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return scipy.sparse.csr_array(
        (np.ones(len(items), np.float32), items.indices.to_numpy(), starts),
        shape=(len(lengths), len(items.dictionary)),
    )
