"""The libraries of the extra `embed`, imported only when a model is used."""

import os
from typing import Any

from swarmcluster.storage.extras import import_extra

_MODULES = "huggingface_hub", "onnxruntime", "safetensors.numpy", "tokenizers"
# The hub's client and ONNX Runtime send usage data unless these are set before they are imported.
_NO_TELEMETRY = "HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"


def library(module: str) -> Any:
    """One of them, or an InputError that says how to install it."""
    for variable in _NO_TELEMETRY:
        os.environ.setdefault(variable, "1")
    return import_extra(module, "embed", "--embed")


def check_installed() -> None:
    """Raise InputError now for a library that a task would miss later."""
    for module in _MODULES:
        library(module)
