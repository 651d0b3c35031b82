"""Turn texts into vectors in the calling thread, and say how much memory that takes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from swarmcluster.flows.embedder.loading import loaded
from swarmcluster.flows.embedder.model import Embedder
from swarmcluster.flows.embedder.passages import shared_passages, without_passages

_BATCH_TOKENS = 512  # enough for fast matrix products, and few enough to stay in the cache
_CHARACTERS_A_TOKEN = 32  # far more than any language has; text beyond that is not even tokenized
# PyTorch's CUDA build, transformers and a multilingual vocabulary. The CPU build takes 360 MB less.
_LIBRARY_BYTES = 1152 * 2**20
_WEIGHT_COPIES = 2  # the file's, and the one that is kept
_VALUES_A_TOKEN = 128  # alive in a layer, or freed but still held, in widths
_ATTENTION_COPIES = 8  # likewise, in heads × tokens


def encode(texts: Sequence[str], embedder: Embedder) -> NDArray[np.float32]:
    """The texts' vectors, float32 (texts, width). A text without a token is a row of zeros.

    The batches follow from the texts alone, so any thread or worker gives the same vectors. Copies
    of a text are run once.
    """
    most_characters = _CHARACTERS_A_TOKEN * embedder["most_tokens"]
    passages = frozenset(embedder["shared_passages"])
    openings = [without_passages(text, passages).strip()[:most_characters] for text in texts]
    distinct = list(dict.fromkeys(openings))
    vectors = loaded(embedder).encode(
        distinct, embedder["prompt"], embedder["width"], _BATCH_TOKENS
    )
    row_of = {text: row for row, text in enumerate(distinct)}
    return vectors[[row_of[text] for text in openings]]


def passages_to_skip(sample: Sequence[str], embedder: Embedder) -> list[int]:
    """The passages that many of these texts share, if they keep the model from reading the rest."""
    most_tokens = embedder["most_tokens"]
    distinct = list(dict.fromkeys(text for text in sample if text))

    def is_cut(text: str) -> bool:
        """Whether the model stops reading before a text's end."""
        opening = embedder["prompt"] + text[: _CHARACTERS_A_TOKEN * most_tokens]
        return loaded(embedder).count_tokens(opening) >= most_tokens

    # A word is one to two tokens, so the model reads about the first half as many words at least.
    return shared_passages(distinct, most_tokens // 2, is_cut)


def model_bytes(embedder: Embedder) -> int:
    """The most memory that a process needs to load and hold the model, libraries included."""
    return _LIBRARY_BYTES + _WEIGHT_COPIES * embedder["weight_bytes"]


def batch_bytes(embedder: Embedder) -> int:
    """The most memory that one thread needs to run a batch."""
    longest = embedder["most_tokens"]
    hidden_values = _VALUES_A_TOKEN * embedder["token_width"]
    attention_values = _ATTENTION_COPIES * embedder["n_heads"] * longest
    return 4 * (hidden_values + attention_values) * max(longest, _BATCH_TOKENS)
