"""What a run stores about its encoder. It is a part of the `Transform`."""

from typing import Literal, TypedDict

Pooling = Literal["mean", "mean_sqrt_len_tokens", "cls", "max", "lasttoken"]

TOKENIZER, ONNX, SAFETENSORS = (
    "tokenizer.json",
    ("onnx/model.onnx", "model.onnx"),
    "model.safetensors",
)
CONFIG = "config.json"


class Embedder(TypedDict):
    """Enough to find the same model again, and to use it in the same way."""

    name: str  # on the hub, or the absolute path of a folder
    revision: str  # the hub's commit, or a hash of the folder's `files`
    files: list[str]  # all that the vectors depend on
    weights: str  # which of them is run
    weight_bytes: int
    width: int
    n_heads: int
    most_tokens: int  # of one document; the rest is not read
    lower_case: bool
    prompt: str  # goes before each document
    pooling: Pooling | None  # None if the model does not say; the mean is then taken
    normalised: bool


def is_same(a: Embedder | None, b: Embedder | None) -> bool:
    """Whether two runs have the same model, wherever it lies, or both have none."""
    if a is None or b is None:
        return a is b
    return (a["revision"], a["weights"]) == (b["revision"], b["weights"])
