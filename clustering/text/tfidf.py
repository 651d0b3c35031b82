"""TF-IDF over blocks of strings, with a vocabulary of bounded size."""

import unicodedata
import zlib
from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import scipy.sparse
from sklearn.preprocessing import normalize

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.sparse import DEFAULT_COMPONENTS, MOST_COLUMNS
from swarmcluster.clustering.text.footers import find_passages, without_passages
from swarmcluster.clustering.text.languages import Language, find_languages, split_by_language
from swarmcluster.clustering.text.lexicon import common_words, function_fragments, stems
from swarmcluster.clustering.text.stop_words import without_stop_words
from swarmcluster.clustering.text.terms import count_terms

# Each merge of counts keeps this many terms. One that it drops is far too rare for the vocabulary.
_CANDIDATES = 4 * MOST_COLUMNS
# Every task is sent the list, so the rarest inflections are left out.
_MOST_TERMS = 2 * MOST_COLUMNS
# A term's mean count starts from 1, as if five more documents had used it once. One document adds
# at most ten uses, so that a long table cannot decide it.
_PRIOR_DOCUMENTS = 5
_MOST_USES = 10

_OPENING_WEIGHT = 3.0  # a text names its subject first, and digresses later
_COMMON_WEIGHT = 0.5  # of a word that only the broad stop list holds, and so may name a subject


class Vocabulary(TypedDict):
    """The known terms, the commonest first. The words of one stem share a column.

    It holds all that `tfidf` needs, so a newer stop list or stemmer cannot change a stored model.
    """

    terms: list[str]
    columns: Array  # int32, for each term
    weights: Array  # float32, for each column
    languages: list[Language]  # the commonest first
    opening_weight: float  # how often a use among a text's first words counts
    ignored: str | None  # a pattern to remove from texts first, which only older runs have
    passages: list[int]  # the hashes of those that many documents share, which are left out
    stop_words: list[str]  # the user's own words and phrases, likewise


def fit_vocabulary(texts: Rows, stop_words: Sequence[str] = ()) -> Vocabulary:
    """Choose and weigh the `MOST_COLUMNS` stems that most documents in the column `text` use."""
    passages = find_passages(texts)
    languages = find_languages(texts, passages)
    given = languages, passages, list(stop_words)
    n, counted = reduce_blocks("counting terms", texts, _count, *given, combine=_merge)
    counted = _commonest(counted, _CANDIDATES)
    terms, stem_of = _stem(counted, languages)
    documents, uses = (np.bincount(stem_of, counted[by].to_numpy()) for by in ("documents", "uses"))
    # A stem used by one document links it to no other, so it is dropped, unless there are so few
    # documents that each can have a component of its own.
    least = 2 if n > DEFAULT_COMPONENTS else 1
    kept = np.argsort(-documents, kind="stable")[: min((documents >= least).sum(), MOST_COLUMNS)]
    if not len(kept):
        raise DataError(
            "No two documents share a word, so they have no topics."
            if n
            else "Every document is empty, or holds only numbers, signs and words such as 'the'."
        )
    column_of = {stem: column for column, stem in enumerate(kept.tolist())}
    known = [term for term, stem in terms.items() if stem in column_of][:_MOST_TERMS]
    columns = np.array([column_of[terms[term]] for term in known], np.int32)
    documents = documents[kept]
    uses = uses[kept]
    idf = 1 + np.log((1 + n) / (1 + np.minimum(documents, n)))
    # A document repeats the words of its subject, while equally rare words of style come singly.
    burst = np.sqrt((uses + _PRIOR_DOCUMENTS) / (documents + _PRIOR_DOCUMENTS))
    weights = (idf * burst).astype(np.float32)
    # A stem is judged by its commonest word, in the language that uses that most.
    firsts = counted.take(np.unique(stem_of, return_index=True)[1][kept])
    words = zip(firsts["term"].to_pylist(), firsts["language"].to_pylist(), strict=True)
    weights[[word in common_words(languages[i]["code"]) for word, i in words]] *= _COMMON_WEIGHT
    return Vocabulary(
        terms=known,
        columns=columns,
        weights=weights,
        languages=languages,
        opening_weight=_OPENING_WEIGHT,
        ignored=None,
        passages=passages,
        stop_words=list(stop_words),
    )


def own_words(texts: Any, vocabulary: Vocabulary) -> Any:
    """The texts without a vocabulary's shared passages and the user's stop words."""
    return _own_words(
        texts, vocabulary["languages"], vocabulary["passages"], vocabulary["stop_words"]
    )


def _own_words(
    texts: Any, languages: list[Language], passages: list[int], stop_words: list[str]
) -> Any:
    """`own_words`, before there is a vocabulary."""
    codes = [language["code"] for language in languages]
    return without_stop_words(without_passages(texts, passages), stop_words, codes)


def _count(
    block: Block, languages: list[Language], passages: list[int], stop_words: list[str]
) -> tuple[int, pa.Table]:
    """Count a block's non-empty documents, and each term's documents and uses by language."""
    counts, terms = count_terms(_own_words(block.columns["text"], languages, passages, stop_words))
    wanted = ~pc.is_in(terms, pa.array(function_fragments(), terms.type)).to_numpy(False)
    counts = counts[:, wanted]
    terms = terms.filter(wanted)
    not_empty = 0
    tables = []
    for place, part in enumerate(split_by_language(counts, terms, languages)):
        not_empty += int(np.count_nonzero(np.diff(part.indptr)))
        documents = np.bincount(part.indices, minlength=len(terms))
        uses = np.bincount(part.indices, np.minimum(part.data, _MOST_USES), len(terms))
        keys = {"term": terms, "language": np.full(len(terms), place, np.int8)}
        table = pa.table(keys | {"documents": documents, "uses": uses.astype(float)})
        tables.append(table.filter(documents > 0))
    return not_empty, pa.concat_tables(tables)


def _merge(a: tuple[int, pa.Table], b: tuple[int, pa.Table]) -> tuple[int, pa.Table]:
    """Add two blocks' counts of documents and terms, keeping only the commonest terms."""
    grouped = pa.concat_tables([a[1], b[1]]).group_by(["term", "language"], use_threads=False)
    total = grouped.aggregate([("documents", "sum"), ("uses", "sum")])
    total = total.rename_columns({"documents_sum": "documents", "uses_sum": "uses"})
    return a[0] + b[0], _commonest(total, _CANDIDATES) if len(total) > _CANDIDATES else total


def _commonest(counted: pa.Table, count: int) -> pa.Table:
    """The `count` rows of a table of terms that have the most documents, in that order."""
    keys = [("documents", "descending"), ("term", "ascending"), ("language", "ascending")]
    return counted.take(pc.sort_indices(counted, keys)[:count])


def _stem(counted: pa.Table, languages: list[Language]) -> tuple[dict[str, int], Array]:
    """Stem the counted terms, and number the stems: by term, and for each row of the table.

    A term's first row gives its language.
    """
    terms = counted["term"].to_pylist()
    stemmed = np.empty(len(counted), object)
    for place, language in enumerate(languages):
        rows = np.flatnonzero(counted["language"].to_numpy() == place)
        stemmed[rows] = stems([terms[row] for row in rows], language["code"])
    numbers = dict[str, int]()
    by_term = dict[str, int]()
    for term, stem in zip(terms, stemmed, strict=True):
        if term not in by_term:
            by_term[term] = numbers.setdefault(stem, len(numbers))
    return by_term, np.array([by_term[term] for term in terms], np.int64)


def tfidf(texts: Any, vocabulary: Vocabulary, n_spare: int = 0) -> Any:
    """Turn texts into TF-IDF rows: (1 + ln count) · weight, as float32 CSR of unit length.

    Unknown terms are hashed into `n_spare` further columns, with the weight of a rare term. Without
    those they are dropped, and a text with no known term is a row of zeros.
    """
    if vocabulary["ignored"]:
        remove = partial(regex.compile(vocabulary["ignored"]).sub, "")
        texts = [text and remove(unicodedata.normalize("NFKC", text)) for text in texts]
    counts, terms = count_terms(own_words(texts, vocabulary), vocabulary["opening_weight"])
    if n_spare or len(vocabulary["languages"]) > 1:  # otherwise no function word has a column
        counts = reduce(add, split_by_language(counts, terms, vocabulary["languages"]))
    place = pc.index_in(terms, pa.array(vocabulary["terms"], pa.large_string()))
    known = np.flatnonzero(place.is_valid())
    columns = vocabulary["columns"][place.drop_null()]
    weights = vocabulary["weights"]
    if n_spare:
        unknown = np.flatnonzero(place.is_null())
        hashes = [zlib.crc32(term.encode()) for term in terms.take(unknown).to_pylist()]
        known = np.append(known, unknown)
        columns = np.append(columns, len(weights) + np.array(hashes, np.int64) % n_spare)
        weights = np.append(weights, np.full(n_spare, np.median(weights), np.float32))
    to_columns = scipy.sparse.csr_array(
        (np.ones(len(known), np.float32), (known, columns)), shape=(len(terms), len(weights))
    )
    x = counts @ to_columns
    x.sort_indices()  # a document's sums then do not depend on the others in its block
    x.data = (1 + np.log(x.data)) * weights[x.indices]
    return normalize(x, copy=False)
