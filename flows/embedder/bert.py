"""BERT (Devlin et al. 2019) in NumPy, for models that are published without an ONNX file.

The libraries that run safetensors weights all need PyTorch.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_PLAIN = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
_USUAL_EPSILON = 1e-12


def is_plain_bert(config: dict[str, Any]) -> bool:
    """Whether `Bert` computes what a model's config.json describes."""
    is_varied = any(config.get(key, plain) != plain for key, plain in _PLAIN.items())
    return config.get("model_type") == "bert" and not is_varied and "auto_map" not in config


@dataclass(frozen=True)
class Bert:
    """Token numbers (documents, tokens), without padding, to (documents, tokens, width)."""

    config: dict[str, Any]
    weights: dict[str, Array]

    @classmethod
    def of(cls, config: dict[str, Any], stored: dict[str, Array]) -> "Bert":
        """From a checkpoint in any precision, which may have a head and the first BERT's names."""
        weights = {}
        for name, values in stored.items():
            name = name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
            weights[name] = values.astype(np.float32, copy=False)
        return cls(config, weights)

    def __call__(self, tokens: Array) -> Array:
        x = self.weights["embeddings.word_embeddings.weight"][tokens]
        x += self.weights["embeddings.position_embeddings.weight"][: tokens.shape[1]]
        x += self.weights["embeddings.token_type_embeddings.weight"][0]
        x = self._norm("embeddings", x)
        for number in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._attend(f"{layer}.attention.self", x)
            x = self._add(f"{layer}.attention.output", attended, x)
            x = self._add(
                f"{layer}.output", _gelu(self._dense(f"{layer}.intermediate.dense", x)), x
            )
        return x

    def _attend(self, name: str, x: Array) -> Array:
        by_head = (*x.shape[:2], self.config["num_attention_heads"], -1)
        query, key, value = (
            self._dense(f"{name}.{part}", x).reshape(by_head).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        shares = (query * query.shape[-1] ** -0.5) @ key.swapaxes(2, 3)
        shares -= shares.max(axis=-1, keepdims=True)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=-1, keepdims=True)
        return np.asarray(shares @ value).swapaxes(1, 2).reshape(x.shape)

    def _add(self, name: str, change: Array, x: Array) -> Array:
        return self._norm(name, self._dense(f"{name}.dense", change) + x)

    def _dense(self, name: str, x: Array) -> Array:
        # As one matrix, since BLAS is slow on a stack of small ones.
        flat: Array = x.reshape(-1, x.shape[-1]) @ self.weights[f"{name}.weight"].T
        flat += self.weights[f"{name}.bias"]
        return flat.reshape(*x.shape[:-1], -1)

    def _norm(self, name: str, x: Array) -> Array:
        x -= x.mean(axis=-1, keepdims=True)
        epsilon = self.config.get("layer_norm_eps", _USUAL_EPSILON)
        x /= np.sqrt(np.square(x).mean(axis=-1, keepdims=True) + epsilon)
        x *= self.weights[f"{name}.LayerNorm.weight"]
        x += self.weights[f"{name}.LayerNorm.bias"]
        return x


def _gelu(x: Array) -> Array:
    from scipy.special import ndtr  # planning a run must not wait for SciPy

    x *= ndtr(x)
    return x
