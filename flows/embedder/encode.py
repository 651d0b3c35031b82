"""Texts to vectors, in the calling thread. A process loads a model once, for all its threads."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from swarmcluster.flows.embedder.bert import Array, Bert
from swarmcluster.flows.embedder.declared import (
    CONFIG,
    SAFETENSORS,
    TOKENIZER,
    Embedder,
    Pooling,
    is_same,
)
from swarmcluster.flows.embedder.libraries import library
from swarmcluster.flows.embedder.sources import cause_of, source_of
from swarmcluster.storage.errors import InputError

_BATCH_TOKENS = 512  # enough for fast matrix products, and few enough to stay in the cache
_CHARACTERS_A_TOKEN = 32  # far more than any language has; text beyond that is not even tokenised
_LIBRARY_BYTES = 128 * 2**20  # with a vocabulary
_WEIGHT_COPIES = 2  # while the file is read, or half precision is widened
_VALUES_A_TOKEN, _ATTENTION_COPIES = 32, 3  # alive in a layer: in widths, and in heads × tokens

_POOL: dict[Pooling, Callable[[Array], Array]] = {
    "mean": lambda x: x.mean(axis=1),
    "mean_sqrt_len_tokens": lambda x: x.sum(axis=1) / x.shape[1] ** 0.5,
    "cls": lambda x: x[:, 0],
    "max": lambda x: x.max(axis=1),
    "lasttoken": lambda x: x[:, -1],
}


def encode(texts: Sequence[str], encoder: Embedder) -> Array:
    """float32 (documents, width). A document without a token is a row of zeros.

    A batch holds documents of one length, so no time goes on padding, and the batches follow from
    the texts alone. Copies of a document are run once.
    """
    model = _loaded(encoder)
    by_length: dict[int, dict[tuple[int, ...], list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, text in enumerate(texts):
        if tokens := model.tokens(text):
            by_length[len(tokens)][tokens].append(row)
    vectors = np.zeros((len(texts), encoder["width"]), np.float32)
    for length, rows in by_length.items():
        documents, step = list(rows), max(_BATCH_TOKENS // length, 1)
        for start in range(0, len(documents), step):
            batch = documents[start : start + step]
            for tokens, vector in zip(batch, model.vectors(np.array(batch, np.int64)), strict=True):
                vectors[rows[tokens]] = vector
    return vectors


def model_bytes(encoder: Embedder) -> int:
    """What a process needs to load and hold the model."""
    return _LIBRARY_BYTES + _WEIGHT_COPIES * encoder["weight_bytes"]


def batch_bytes(encoder: Embedder) -> int:
    """What one thread needs to run a batch."""
    longest = encoder["most_tokens"]
    a_token = _VALUES_A_TOKEN * encoder["width"] + _ATTENTION_COPIES * encoder["n_heads"] * longest
    return 4 * a_token * max(longest, _BATCH_TOKENS)


class _Model:
    """A tokenizer and a network, both of which threads may share."""

    def __init__(self, encoder: Embedder) -> None:
        self.encoder, source = encoder, source_of(encoder)
        paths = {file: source.path(file) for file in encoder["files"]}
        tokenizers, weights = library("tokenizers"), str(paths[encoder["weights"]])
        self._network: Callable[[Array], Array]
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(paths[TOKENIZER]))
            tokenizer.padding = None
            tokenizer.truncation = tokenizers.Truncation(encoder["most_tokens"])
            tokenizers.set_max_threads(1)
            self._tokenizer = tokenizer.compile()
            self._n_special = len(self._tokenizer.encode("").ids)
            if encoder["weights"] == SAFETENSORS:
                config = json.loads(paths[CONFIG].read_bytes())
                self._network = Bert.of(config, library("safetensors.numpy").load_file(weights))
            else:
                self._network = partial(_run_onnx, _onnx_session(weights))
            shape = self._network(np.zeros((1, 2), np.int64)).shape
        except Exception as error:  # each library has errors of its own for a bad file
            raise InputError(f"Cannot run the model {source.name}: {cause_of(error)}") from None
        if shape != (1, 2, encoder["width"]):
            raise InputError(
                f"The model {source.name} gives no vector of {encoder['width']} values for each "
                "token. Give a sentence encoder, not a classifier or a language model."
            )

    def tokens(self, text: str) -> tuple[int, ...]:
        """The numbers of a document's first tokens, or none if it is empty."""
        text = text.strip()[: _CHARACTERS_A_TOKEN * self.encoder["most_tokens"]]
        if not text:
            return ()
        text = self.encoder["prompt"] + text
        tokens = self._tokenizer.encode(text.lower() if self.encoder["lower_case"] else text).ids
        return tuple(tokens) if len(tokens) > self._n_special else ()

    def vectors(self, tokens: Array) -> Array:
        """(documents, width) for token numbers (documents, tokens)."""
        x = self._network(tokens).astype(np.float32, copy=False)
        x = _POOL[self.encoder["pooling"] or "mean"](x)
        return x / np.linalg.norm(x, axis=1, keepdims=True) if self.encoder["normalised"] else x


_lock, _held = threading.Lock(), list[_Model]()


def _loaded(encoder: Embedder) -> _Model:
    """Only the latest model is kept, so that a worker that serves many jobs does not fill up."""
    with _lock:
        if not (_held and is_same(_held[0].encoder, encoder)):
            _held.clear()
            _held.append(_Model(encoder))
        return _held[0]


def _onnx_session(path: str) -> Any:
    runtime = library("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # it would keep its peak through all later stages
    return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _run_onnx(session: Any, tokens: Array) -> Array:
    known = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
        "position_ids": np.indices(tokens.shape, np.int64)[1],
    }
    given = {one.name: known[one.name] for one in session.get_inputs() if one.name in known}
    return np.asarray(session.run([session.get_outputs()[0].name], given)[0])
