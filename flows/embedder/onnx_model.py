"""Let sentence-transformers run a model whose network is an ONNX graph, on the CPU.

Its own ONNX backend needs Optimum, which cannot be installed beside transformers 5.
"""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnxruntime
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import InputModule, Pooling
from sentence_transformers.util import import_module_class
from transformers import PreTrainedTokenizerFast

from swarmcluster.flows.embedder.selection import MODULES


def load_onnx_model(folder: Path, graph: str) -> Any:
    """A SentenceTransformer with the graph in place of its first module."""
    first = _OnnxTransformer(folder, graph)
    later = [
        import_module_class(module["type"], str(folder)).load(str(folder), subfolder=module["path"])
        for module in list(_read(folder / MODULES))[1:]
    ]
    settings = _read(folder / "config_sentence_transformers.json")
    return SentenceTransformer(
        modules=[first, *(later or [Pooling(first.config.hidden_size, "mean")])],
        prompts=settings.get("prompts"),
        default_prompt_name=settings.get("default_prompt_name"),
        truncate_dim=settings.get("truncate_dim"),
        device="cpu",
        local_files_only=True,
    )


class _OnnxTransformer(InputModule):  # type: ignore[misc]
    """The module that turns texts into a vector for each token, with ONNX Runtime."""

    def __init__(self, folder: Path, graph: str) -> None:
        """Load a folder's tokenizer and graph."""
        super().__init__()
        self.config = _sizes(_read(folder / "config.json"))
        settings = _read(folder / "sentence_bert_config.json")
        self._lower_case = settings.get("do_lower_case", False)
        self.tokenizer = PreTrainedTokenizerFast(
            tokenizer_file=str(folder / "tokenizer.json"),
            model_max_length=settings.get("max_seq_length")
            or _read(folder / "tokenizer_config.json").get("model_max_length"),
        )
        self.graph_bytes = sum(file.stat().st_size for file in folder.glob(f"{graph}*"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # it would keep its peak through all later stages
        # The link is followed once, so that the graph's numbers are found in its own folder.
        self._session = onnxruntime.InferenceSession(
            str((folder / graph).readlink()), options, providers=["CPUExecutionProvider"]
        )

    def preprocess(self, inputs: list[str], prompt: str | None = None, **_: Any) -> dict[str, Any]:
        """The padded token numbers of the texts, each after the prompt."""
        prompt = prompt or ""
        features = self._tokenize([prompt + text for text in inputs])
        if prompt:  # a pooling may leave it out. Its closing special token does not count.
            features["prompt_length"] = self._tokenize([prompt])["input_ids"].shape[1] - 1
        return features

    def forward(self, features: dict[str, Any], **_: Any) -> dict[str, Any]:
        """Add `token_embeddings`, (texts, tokens, width), to the features."""
        tokens = features["input_ids"]
        known = {
            "input_ids": tokens,
            "attention_mask": features["attention_mask"],
            "token_type_ids": torch.zeros_like(tokens),
            "position_ids": torch.ones_like(tokens).cumsum(dim=1) - 1,
        }
        wanted = {one.name for one in self._session.get_inputs()}
        given = {name: values.numpy() for name, values in known.items() if name in wanted}
        (vectors,) = self._session.run([self._session.get_outputs()[0].name], given)
        if vectors.shape != (*tokens.shape, self.config.hidden_size):
            raise ValueError("it gives no vector for each token. Is it a classifier?")
        return features | {"token_embeddings": torch.from_numpy(vectors).float()}

    def save(self, *arguments: Any, **options: Any) -> None:
        """Refuse to save. Every module must have this method."""
        raise NotImplementedError

    def _tokenize(self, texts: list[str]) -> dict[str, Any]:
        """The texts' `input_ids` and `attention_mask`."""
        if self._lower_case:
            texts = [text.lower() for text in texts]
        return dict(self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt"))


def _sizes(config: dict[str, Any]) -> SimpleNamespace:
    """A network's sizes under BERT's names, from its config.json. DistilBERT and T5 have others."""
    heads = config.get("n_heads") or config.get("num_heads") or config["num_attention_heads"]
    return SimpleNamespace(
        hidden_size=config.get("dim") or config.get("d_model") or config["hidden_size"],
        num_attention_heads=heads,
        max_position_embeddings=config.get("max_position_embeddings") or -1,
    )


def _read(file: Path) -> Any:
    """What a JSON file holds, or nothing if it is absent."""
    return json.loads(file.read_bytes()) if file.exists() else {}
