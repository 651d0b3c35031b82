"""A model in memory, which sentence-transformers loads and runs. Importing this takes seconds."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer

from swarmcluster.flows.embedder.onednn import use_onednn
from swarmcluster.flows.embedder.onnx_model import load_onnx_model
from swarmcluster.flows.embedder.selection import ONNX_GRAPHS

_MOST_TOKENS = 2048  # attention takes memory by the square of the length
_USUAL_TOKENS = 512  # for a transformer that names no limit
_LARGER_BATCHES = 32  # on a GPU and for static embeddings, where calls cost more than texts
_MEDIA = {"image", "audio", "video"}
# These overrule a model's settings, which could ask for kernels from the hub, or for a pickle.
_LOADING = {
    "allow_all_kernels": False,
    "attn_implementation": None,
    "use_kernels": False,
    "kernel_config": None,
    "use_safetensors": True,
    "weights_only": True,
}


class Network:
    """A loaded model that threads may share, on a GPU if PyTorch finds one."""

    def __init__(self, folder: Path) -> None:
        """Load the model in a folder, and try it on a text."""
        with _in_one_thread():
            model = _load(folder)
            if _MEDIA & set(model.modalities):
                raise ValueError("it also reads media, and would open a text that names a file.")
            self._model = model
            self._is_transformer = isinstance(model.tokenizer, transformers.PreTrainedTokenizerBase)
            self.most_tokens = _prepare_tokenizer(model) if self._is_transformer else _MOST_TOKENS
            # This first call also sets the tokenizer up, which two threads could not do at once.
            self.width = len(model.encode("text", show_progress_bar=False))
        self.own_prompt: str = model.prompts.get(model.default_prompt_name) or ""
        self.weight_bytes = getattr(model[0], "graph_bytes", 0) + _parameter_bytes(model)
        config = getattr(model[0], "config", None)
        self.token_width: int = getattr(config, "hidden_size", self.width)
        self.n_heads: int = getattr(config, "num_attention_heads", 0)

    def encode(
        self, texts: list[str], prompt: str, width: int, batch_tokens: int
    ) -> NDArray[np.float32]:
        """The first `width` values of each text's vector; zeros for a text without a token."""
        vectors = np.zeros((len(texts), width), np.float32)
        with _in_one_thread():
            for rows in self._batches(texts, prompt, batch_tokens):
                vectors[rows] = self._model.encode(
                    [texts[row] for row in rows],
                    prompt=prompt,
                    truncate_dim=width,
                    batch_size=len(rows),
                    show_progress_bar=False,
                )
        return vectors

    def _batches(self, texts: list[str], prompt: str, batch_tokens: int) -> Iterator[list[int]]:
        """The rows of the texts that are not empty, in groups to run at once."""
        if not self._is_transformer:
            lengths = [len(text) for text in texts]  # it has no more tokens than characters
            return _padded_batches(lengths, _LARGER_BATCHES * batch_tokens)
        lengths = self._lengths(texts, prompt)
        if self._model.device.type != "cpu":
            return _padded_batches(lengths, _LARGER_BATCHES * batch_tokens)
        return _even_batches(lengths, batch_tokens)

    def _lengths(self, texts: list[str], prompt: str) -> list[int]:
        """Each text's tokens with the prompt's, or 0 if it has none of its own."""
        n_special = self.count_tokens("")
        lengths = []
        for text in texts:
            length = self.count_tokens(text)
            if length == n_special:
                length = 0
            elif prompt:
                length = self.count_tokens(prompt + text)
            lengths.append(length)
        return lengths

    def count_tokens(self, text: str) -> int:
        """The tokens that are read of a text, with the special ones."""
        # Not by the tokenizer itself: other arguments would change it under another thread.
        return int(self._model.preprocess([text])["input_ids"].numel())


def _load(folder: Path) -> Any:
    """The SentenceTransformer in a folder, in float32 and independent of the folder's files."""
    for graph in ONNX_GRAPHS:
        if (folder / graph).exists():
            return load_onnx_model(folder, graph)
    with _without_progress_bars():
        model = SentenceTransformer(
            str(folder), local_files_only=True, trust_remote_code=False, model_kwargs=dict(_LOADING)
        )
    _check_all_weights_were_read(model)
    # Half precision is slow on a CPU, and a file that is mapped may be written over.
    for parameter in model.parameters():
        parameter.data = parameter.data.to(torch.float32, copy=True)
    if model.device.type == "cpu":
        use_onednn(model)
    return model.float()


def _check_all_weights_were_read(model: Any) -> None:
    """Raise if the files lack a weight, which transformers fills with random numbers.

    Only BERT's pooler may be missing, since sentence-transformers does not use it.
    """
    if model.transformers_model is None:
        return
    for name, parameter in model.transformers_model.named_parameters():
        if not getattr(parameter, "_is_hf_initialized", False) and "pooler" not in name:
            raise ValueError(f"its files lack the weight {name}.")


def _prepare_tokenizer(model: Any) -> int:
    """Let a transformer's tokenizer pad, limit the tokens that it reads, and return that limit."""
    tokenizer = model.tokenizer
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)  # any, since padding is masked
    positions = getattr(model[0].config, "max_position_embeddings", -1)
    limits = [n for n in (tokenizer.model_max_length, positions) if 0 < n < 2**31]
    tokenizer.model_max_length = min(min(limits, default=_USUAL_TOKENS), _MOST_TOKENS)
    return int(tokenizer.model_max_length)


def _parameter_bytes(model: Any) -> int:
    """The size of a model's weights in PyTorch."""
    return sum(parameter.nbytes for parameter in model.parameters())


def _even_batches(lengths: list[int], most_tokens: int) -> Iterator[list[int]]:
    """Group rows of one length, other than 0, into batches of `most_tokens` or a single row.

    Padding would cost time, and would make a text's last bits depend on the others in its batch.
    """
    rows_by_length = defaultdict(list)
    for row, length in enumerate(lengths):
        if length > 0:
            rows_by_length[length].append(row)
    for length, rows in rows_by_length.items():
        size = max(most_tokens // length, 1)
        for start in range(0, len(rows), size):
            yield rows[start : start + size]


def _padded_batches(lengths: list[int], most_tokens: int) -> Iterator[list[int]]:
    """Group rows of similar length, other than 0, into batches of `most_tokens` once padded."""
    rows = [row for row, length in enumerate(lengths) if length > 0]
    rows.sort(key=lambda row: -lengths[row])
    start = 0
    while start < len(rows):
        size = max(most_tokens // lengths[rows[start]], 1)
        yield rows[start : start + size]
        start += size


@contextmanager
def _in_one_thread() -> Iterator[None]:
    """Hold PyTorch to the calling thread. Its sums then do not depend on the number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    """Hide the bar that transformers shows as it reads weights."""
    before = transformers.logging.set_tqdm_hook(
        lambda bar, arguments, options: bar(*arguments, **options | {"disable": True})
    )
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(before)
