"""TF-IDF over blocks of strings, with a vocabulary of bounded size."""

from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from sklearn.preprocessing import normalize

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.sparse import DEFAULT_COMPONENTS, MOST_COLUMNS
from swarmcluster.clustering.text.grammar import NOT_PLURALS
from swarmcluster.clustering.text.terms import count_terms

# Each merge of counts keeps this many terms. One that it drops is far too rare for the vocabulary.
_CANDIDATES = 4 * MOST_COLUMNS
# A term's mean count starts from 1, as if five more documents had used it once. One document adds
# at most ten uses, so that a long table cannot decide it.
_PRIOR_DOCUMENTS, _MOST_USES = 5, 10


class Vocabulary(TypedDict):
    """The known terms, the commonest first. A plural shares the column of its singular."""

    terms: list[str]
    columns: Array  # int32, for each term
    weights: Array  # float32, for each column


def fit_vocabulary(texts: Rows) -> Vocabulary:
    """The `MOST_COLUMNS` terms that most documents use, in one pass. Reads the column `text`."""
    n, counted = reduce_blocks("counting terms", texts, _count, combine=_merge)
    # A term used by one document links it to no other, so it is dropped, unless there are so few
    # documents that each can have a component of its own.
    least = 2 if n > DEFAULT_COMPONENTS else 1
    kept = _commonest(counted.filter(pc.field("documents") >= least), MOST_COLUMNS)
    if not len(kept):
        raise DataError(
            "No two documents share a word, so they have no topics."
            if n
            else "Every document is empty, or holds only numbers, signs and words such as 'the'."
        )
    terms = kept["term"].to_pylist()
    columns = _fold_plurals(terms)
    documents, uses = (np.bincount(columns, kept[by].to_numpy()) for by in ("documents", "uses"))
    idf = 1 + np.log((1 + n) / (1 + np.minimum(documents, n)))
    # A document repeats the words of its subject, while equally rare words of style come singly.
    burst = np.sqrt((uses + _PRIOR_DOCUMENTS) / (documents + _PRIOR_DOCUMENTS))
    return Vocabulary(terms=terms, columns=columns, weights=(idf * burst).astype(np.float32))


def _count(block: Block) -> tuple[int, pa.Table]:
    counts, terms = count_terms(block.columns["text"])
    documents = np.bincount(counts.indices, minlength=len(terms))
    uses = np.bincount(counts.indices, np.minimum(counts.data, _MOST_USES), len(terms))
    not_empty = int(np.count_nonzero(np.diff(counts.indptr)))
    return not_empty, pa.table({"term": terms, "documents": documents, "uses": uses.astype(float)})


def _merge(a: tuple[int, pa.Table], b: tuple[int, pa.Table]) -> tuple[int, pa.Table]:
    grouped = pa.concat_tables([a[1], b[1]]).group_by("term", use_threads=False)
    total = grouped.aggregate([("documents", "sum"), ("uses", "sum")])
    total = total.rename_columns({"documents_sum": "documents", "uses_sum": "uses"})
    return a[0] + b[0], _commonest(total, _CANDIDATES) if len(total) > _CANDIDATES else total


def _commonest(counted: pa.Table, count: int) -> pa.Table:
    order = pc.sort_indices(counted, [("documents", "descending"), ("term", "ascending")])
    return counted.take(order[:count])


def _fold_plurals(terms: list[str]) -> Array:
    """Each term's column. A plural joins its singular if that is a term too, so "texas" stays."""
    known, columns = set(terms), dict[str, int]()

    def singular(term: str) -> str:
        forms = [term[:-1], term[:-3] + "y"][: 1 + term.endswith("ies")]
        plural = len(term) > 3 and term[-1] == "s" != term[-2] and term not in NOT_PLURALS
        return next((form for form in forms if plural and form in known), term)

    return np.array([columns.setdefault(singular(term), len(columns)) for term in terms], np.int32)


def column_names(vocabulary: Vocabulary) -> list[str]:
    """The commonest term of each column."""
    return [vocabulary["terms"][i] for i in np.unique(vocabulary["columns"], return_index=True)[1]]


def tfidf(texts: Any, vocabulary: Vocabulary) -> Any:
    """(1 + ln count) · weight as float32 CSR rows of unit length; zero where no term is known."""
    counts, terms = count_terms(texts)
    listed = pa.array(vocabulary["terms"], pa.large_string())
    singulars = pc.replace_substring_regex(terms, "(..[^s])s$", r"\1")  # of plurals not listed
    place = pc.coalesce(pc.index_in(terms, listed), pc.index_in(singulars, listed))
    known = np.flatnonzero(place.is_valid())
    to_columns = scipy.sparse.csr_array(
        (np.ones(len(known), np.float32), (known, vocabulary["columns"][place.drop_null()])),
        shape=(len(terms), len(vocabulary["weights"])),
    )
    x = counts @ to_columns
    x.sort_indices()  # a document's sums then do not depend on the others in its block
    x.data = (1 + np.log(x.data)) * vocabulary["weights"][x.indices]
    return normalize(x, copy=False)
