"""Turn texts into vectors in the calling thread, and say how much memory that takes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from swarmcluster.flows.embedder.loading import loaded
from swarmcluster.flows.embedder.model import Embedder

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
    openings = [text.strip()[:most_characters] for text in texts]
    distinct = list(dict.fromkeys(openings))
    vectors = loaded(embedder).encode(
        distinct, embedder["prompt"], embedder["width"], _BATCH_TOKENS
    )
    row_of = {text: row for row, text in enumerate(distinct)}
    return vectors[[row_of[text] for text in openings]]


def model_bytes(embedder: Embedder) -> int:
    """The most memory that a process needs to load and hold the model, libraries included."""
    return _LIBRARY_BYTES + _WEIGHT_COPIES * embedder["weight_bytes"]


def batch_bytes(embedder: Embedder) -> int:
    """The most memory that one thread needs to run a batch."""
    longest = embedder["most_tokens"]
    hidden_values = _VALUES_A_TOKEN * embedder["token_width"]
    attention_values = _ATTENTION_COPIES * embedder["n_heads"] * longest
    return 4 * (hidden_values + attention_values) * max(longest, _BATCH_TOKENS)
