"""Documents as dense rows that any method can cluster: TF-IDF, then its leading components."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypedDict

from swarmcluster.clustering.core.passes import materialise
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.sparse import Reduction, fit_reduction, reduce_rows
from swarmcluster.clustering.text.smoothing import smooth
from swarmcluster.clustering.text.tfidf import Vocabulary, fit_vocabulary, tfidf


class Embedding(TypedDict):
    """What `embed` needs to turn a document into a row."""

    vocabulary: Vocabulary
    reduction: Reduction


def fit_embedding(
    texts: Rows,
    workspace: Workspace,
    n_components: int | None = None,
    seed: int = 0,
    stop_words: Sequence[str] = (),
) -> Embedding:
    """Fit a vocabulary and each term's vector to rows whose column `text` holds strings."""
    vocabulary = fit_vocabulary(texts, stop_words)
    weighed = texts.viewed(partial(_weigh, vocabulary), len(vocabulary["weights"]))
    kept = materialise("weighing terms", weighed, workspace, "tfidf")
    reduction = smooth(kept, fit_reduction(kept, n_components, seed))
    workspace.discard("tfidf.x")
    workspace.discard("tfidf.w")
    return Embedding(vocabulary=vocabulary, reduction=reduction)


def _weigh(vocabulary: Vocabulary, block: Block) -> Block:
    """The block with the TF-IDF rows of its `text` column as its features."""
    return block._replace(x=tfidf(block.columns["text"], vocabulary))


def embed(texts: Any, embedding: Embedding) -> Array:
    """Turn documents into float32 rows (documents, components), by TF-IDF and a fitted SVD.

    A document with no known term is a row of zeros.
    """
    return reduce_rows(tfidf(texts, embedding["vocabulary"]), embedding["reduction"])
