"""TF-IDF over blocks of strings, with a vocabulary of bounded size."""

from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from sklearn.preprocessing import normalize

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.jit import Array
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.reduction.sparse import DEFAULT_COMPONENTS, MOST_COLUMNS
from swarmcluster.clustering.text.terms import count_terms

# Each merge of counts keeps this many terms. One that it drops is far too rare for the vocabulary.
_CANDIDATES = 4 * MOST_COLUMNS


class Vocabulary(TypedDict):
    """The terms that are columns, the commonest first, and their inverse document frequencies."""

    terms: list[str]
    idf: Array


def fit_vocabulary(texts: Rows) -> Vocabulary:
    """The `MOST_COLUMNS` terms that most documents use, in one pass. Blocks' `x` are strings."""
    n, counted = reduce_blocks("counting terms", texts, _count, combine=_merge)
    # A term of one document links it to no other. A few documents are each kept whole even so.
    least = 2 if n > DEFAULT_COMPONENTS else 1
    kept = _commonest(counted.filter(pc.field("documents") >= least), MOST_COLUMNS)
    if not len(kept):
        raise DataError(
            "No two documents share a word, so they have no topics."
            if n
            else "Every document is empty, or holds only numbers, signs and words such as 'the'."
        )
    idf = 1 + np.log((1 + n) / (1 + kept["documents"].to_numpy()))
    return Vocabulary(terms=kept["term"].to_pylist(), idf=idf.astype(np.float32))


def _count(block: Block) -> tuple[int, pa.Table]:
    counts, terms = count_terms(block.x)
    documents = np.bincount(counts.indices, minlength=len(terms))
    not_empty = int(np.count_nonzero(np.diff(counts.indptr)))
    return not_empty, pa.table({"term": terms, "documents": documents})


def _merge(a: tuple[int, pa.Table], b: tuple[int, pa.Table]) -> tuple[int, pa.Table]:
    grouped = pa.concat_tables([a[1], b[1]]).group_by("term", use_threads=False)
    total = grouped.aggregate([("documents", "sum")]).rename_columns(["term", "documents"])
    return a[0] + b[0], _commonest(total, _CANDIDATES) if len(total) > _CANDIDATES else total


def _commonest(counted: pa.Table, count: int) -> pa.Table:
    order = pc.sort_indices(counted, [("documents", "descending"), ("term", "ascending")])
    return counted.take(order[:count])


def tfidf(texts: Any, vocabulary: Vocabulary) -> Any:
    """(1 + ln count) · idf as float32 CSR rows of unit length; zero where no term is known."""
    counts, terms = count_terms(texts)
    known = pa.array(vocabulary["terms"], pa.large_string())
    columns = pc.index_in(terms, known).fill_null(-1).to_numpy()[counts.indices]
    kept = columns >= 0
    starts = np.concatenate([[0], np.cumsum(kept)])[counts.indptr].astype(np.int32)
    values = (1 + np.log(counts.data[kept])) * vocabulary["idf"][columns[kept]]
    x = scipy.sparse.csr_array((values, columns[kept], starts), (counts.shape[0], len(known)))
    x.sort_indices()  # a document's sums then do not depend on the others in its block
    return normalize(x, copy=False)
